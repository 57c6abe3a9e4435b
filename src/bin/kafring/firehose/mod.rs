//! `kafring firehose`: the bundled benchmark.
//!
//! The flags become a [`Plan`]. Each of its shard counts gives one [`Run`], with a producer of its own.

mod args;
mod embedded;
mod hdr_log;
mod latency;
mod monitor;
mod pace;
mod payloads;
mod perf_test;
mod phase;
mod placement;
mod plan;
mod report;
mod run;
mod sender;
mod summary;
mod text;
mod transactions;
mod verify;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use kafring::Properties;
use signal_hook::consts::{SIGINT, SIGTERM};

pub use args::Args;
use embedded::EmbeddedBroker;
use plan::Plan;
use run::Run;

use crate::output::{note, say};
use crate::settings;

const EMBEDDED_PARTITIONS: usize = 12;
/// With `--verify`, the embedded broker holds a whole run in memory.
const EMBEDDED_BYTES_MAX: f64 = 4e9;

pub fn run(args: &Args) -> Result<()> {
    let mut properties = args.settings.properties(&args.command_property)?;
    if let Some(cores) = &args.cores {
        properties.set("cores", cores);
    }
    if let Some(id) = &args.transactional_id {
        properties.set("transactional.id", id);
    } else if args.transaction_duration_ms.is_some() && !settings::is_transactional(&settings::builder(&properties)?) {
        properties.set("transactional.id", format!("firehose-{:016x}", fastrand::u64(..)));
    }
    let mut builder = settings::builder(&properties)?;
    if args.settings.print_if_asked(&builder)? {
        return Ok(());
    }
    let plan = Arc::new(Plan::new(args, &properties, &builder)?);
    // A path that cannot be written should show now, not after an hour's run.
    let report_file = args.report.as_deref().map(create).transpose()?;
    let log_file = args.hdr_log.as_deref().map(create).transpose()?;

    let embedded = properties.get("bootstrap.servers").is_none().then(|| start_embedded(args, &plan)).transpose()?;
    if let Some(broker) = &embedded {
        builder = builder.properties(Properties::new().set("bootstrap.servers", &broker.address))?;
    }

    if cfg!(debug_assertions) {
        note("This is a debug build, and many times slower than one made with --release.");
    }

    let stop = stop_on_signal()?;
    let mut runs = Vec::new();
    for &shards in &plan.shard_counts {
        let run = Run::execute(&plan, builder.clone(), shards, embedded.is_some(), &stop)?;
        if !args.json {
            say(text::of_run(&run.summary))?;
        }
        if plan.prints_perf_test_lines {
            say(perf_test::summary_lines(&run.whole, (plan.warmup_records > 0).then_some(&run.measured)))?;
        }
        runs.push(run);
        if stop.load(Relaxed) {
            break;
        }
    }

    let summaries: Vec<_> = runs.iter().map(|run| &run.summary).collect();
    if args.json {
        say(summary::to_json(&summaries, plan.shard_counts.len() > 1)?)?;
    } else if runs.len() > 1 {
        say(text::of_sweep(&summaries))?;
    }
    if let Some(mut file) = report_file {
        file.write_all(report::page(&runs, &builder.dump()).as_bytes()).context("cannot write the report")?;
    }
    if let Some(file) = log_file {
        hdr_log::write(BufWriter::new(file), &runs).context("cannot write the HdrHistogram log")?;
    }
    runs.iter().try_for_each(Run::check)?;
    ensure!(runs.len() == plan.shard_counts.len(), "interrupted before the end of the sweep");
    Ok(())
}

fn create(path: &Path) -> Result<File> {
    File::create(path).with_context(|| format!("cannot write {}", path.display()))
}

fn start_embedded(args: &Args, plan: &Plan) -> Result<EmbeddedBroker> {
    let partitions = plan.shard_counts.iter().copied().fold(EMBEDDED_PARTITIONS, usize::max) as u32;
    // Room for a key, the header, and a batch of its own for each record.
    let bytes = plan.records as f64 * (plan.values.mean_size() + 200.0);
    ensure!(
        !plan.verifies || bytes <= EMBEDDED_BYTES_MAX,
        "with --verify the embedded broker keeps the run in memory, at most 4 GB; send fewer records, or use a cluster"
    );
    let broker = EmbeddedBroker::start(
        args.partitions.unwrap_or(partitions),
        plan.verifies.then_some(2 * bytes as u64 + (1 << 20)),
    )?;
    let fate = if plan.verifies { "keeps records in memory" } else { "discards records" };
    note(format_args!("No --bootstrap-server: started the embedded broker at {}, which {fate}.", broker.address));
    Ok(broker)
}

/// The first Ctrl-C ends the sending, and the results are still printed. The second ends the process.
fn stop_on_signal() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, stop.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}
