//! The `kafring` command. It uses the library's public API only.

mod broker;
mod consume;
mod cores;
mod destination;
mod doctor;
mod failures;
mod firehose;
mod interrupt;
mod output;
mod produce;
mod settings;
mod spool;
mod text_file;

use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use clap::{ArgAction, Parser, Subcommand};
use tracing::Level;

/// A thread-per-core Kafka producer for Linux.
#[derive(Debug, Parser)]
#[command(name = "kafring", version, propagate_version = true, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log more than warnings to stderr; twice for still more
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Logging")]
    verbose: u8,
    /// Print errors only to stderr: no warnings, notes or progress
    #[arg(short, long, global = true, conflicts_with = "verbose", help_heading = "Logging")]
    quiet: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Measure throughput, CPU per record and latency, and check that nothing is lost
    Firehose(Box<firehose::Args>),
    /// Send the records in stdin or in files, as kcat -P does
    Produce(Box<produce::Args>),
    /// Print the records of topics, as kcat -C and -G do
    Consume(Box<consume::Args>),
    /// Show the records that wait in a spool, send them, or print them
    Spool(spool::Args),
    /// Run the embedded broker, which is for trying and testing
    Broker(broker::Args),
    /// Check this machine, and a cluster and its topics if they are given, and say what to change
    Doctor(doctor::Args),
}

/// Counts stay worth reporting after another thread has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    output::log_to_stderr(match (cli.quiet, cli.verbose) {
        (true, _) => Level::ERROR,
        (_, 0) => Level::WARN,
        (_, 1) => Level::INFO,
        _ => Level::DEBUG,
    });
    let result = match cli.command {
        Command::Firehose(args) => firehose::run(&args),
        Command::Produce(args) => produce::run(*args),
        Command::Consume(args) => consume::run(&args),
        Command::Spool(args) => spool::run(&args),
        Command::Broker(args) => broker::run(&args),
        Command::Doctor(args) => doctor::run(&args),
    };
    result.map_or_else(
        |error| {
            output::complain(output::with_causes(&error));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
