//! Measures kafring beside its peers: `cargo bench --bench compare -- --help`.
//!
//! Each client runs in a driver process of its own (`driver/`, `benches/peers/`). For each workload the drivers are
//! started and warmed up, and then take turns, round after round, so that a slow minute hits them all alike.

mod contenders;
#[allow(dead_code, reason = "the floors checksum as kafring does, and need only a part")]
#[path = "../../src/crc/mod.rs"]
mod crc;
mod driver;
#[allow(dead_code, reason = "the tests share it, and each uses a part")]
#[path = "../../tests/kafka/harness/mod.rs"]
mod harness;
mod load;
mod measure;
#[path = "../../src/producer/partitioner/murmur2.rs"]
mod murmur2;
mod payloads;
#[allow(dead_code, unused_imports, reason = "a floor asks for cache lines as kafring does, and needs only a part")]
#[path = "../../src/prefetch/mod.rs"]
mod prefetch;
mod programs;
#[path = "../../tests/relay.rs"]
mod relay;
mod report;
mod results;
mod sink;
mod stock;
mod subprocesses;
mod targets;
mod workloads;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use contenders::Contender;
use measure::Bench;
use report::markdown;
use workloads::{WORKLOADS, Workload};

/// Measures kafring beside its peers, prints the tables, and writes comparison.md, .svg and .jsonl.
///
/// The peers need Go, a JDK, Maven, kcat, a C compiler and the headers of OpenSSL and zlib.
#[derive(Debug, Parser)]
#[command(name = "compare", bin_name = "cargo bench --bench compare --", after_help = workloads::list())]
struct Options {
    /// Runs only the workloads with a part of their name that starts with one of these
    filters: Vec<String>,
    /// Runs only these, separated by commas
    #[arg(long, value_delimiter = ',')]
    clients: Vec<Contender>,
    /// How often each client is measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long each round lasts
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// A setting for kafring alone; the report names it
    #[arg(short = 'X', value_name = "NAME=VALUE")]
    settings: Vec<String>,
    /// The directory for the three files
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/compare"))]
    out: PathBuf,
    /// Measures nothing, but takes this comparison.jsonl into docs/performance.jsonl, and rewrites the README's figures
    /// and the manual's tables and charts from that
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["filters", "clients", "rounds", "seconds", "settings", "out"])]
    publish: Option<PathBuf>,
    /// Cargo passes this to a benchmark, and leaves it out under `cargo test --all-targets`.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn selects(&self, workload: &Workload) -> bool {
        let matches = |filter| format!("-{}", workload.name).contains(&format!("-{filter}"));
        self.filters.is_empty() || self.filters.iter().any(matches)
    }
}

fn main() -> ExitCode {
    if subprocesses::run_if_asked() {
        return ExitCode::SUCCESS;
    }
    let options = Options::parse();
    if !options.bench {
        return ExitCode::SUCCESS;
    }
    if let Some(file) = &options.publish {
        let published = report::documents::publish(file).inspect_err(|error| eprintln!("Cannot publish: {error:#}"));
        return if published.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let workloads: Vec<&Workload> = WORKLOADS.iter().filter(|workload| options.selects(workload)).collect();
    if workloads.is_empty() {
        eprintln!("No workload matches {:?}.\n\n{}", options.filters, workloads::list());
        return ExitCode::FAILURE;
    }

    let bench = Bench::prepare(&options, &workloads);
    let measured = workloads.iter().map(|workload| bench.measure(workload));
    let results: Vec<_> = measured.inspect(|result| println!("## {}\n", markdown::workload(result))).collect();
    markdown::targets(&results).inspect(|table| println!("## Targets\n\n{table}\n"));

    fs::create_dir_all(&options.out).unwrap();
    fs::write(options.out.join("comparison.md"), markdown::page(&results)).unwrap();
    fs::write(options.out.join("comparison.svg"), report::chart(&results)).unwrap();
    fs::write(options.out.join("comparison.jsonl"), results::to_json_lines(&results)).unwrap();
    eprintln!("Wrote comparison.md, comparison.svg and comparison.jsonl in {}", options.out.display());
    if results.iter().flat_map(|result| &result.clients).any(|client| client.failed()) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}
