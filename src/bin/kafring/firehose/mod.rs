//! `kafring firehose`: the bundled benchmark.
//!
//! The flags become a [`Plan`]. Each of its shard counts gives one [`Run`], with a producer of its own.

mod args;
mod embedded;
mod hdr_log;
mod latency;
mod monitor;
mod output_file;
mod pace;
mod payloads;
mod perf_test;
mod phase;
mod placement;
mod plan;
mod report;
mod run;
mod sender;
mod stop;
mod summary;
mod text;
mod transactions;
mod verify;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use kafring::Properties;

pub use args::Args;
use embedded::EmbeddedBroker;
use output_file::OutputFile;
use plan::Plan;
use run::Run;
use stop::Stop;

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
    let report_file = args.report.as_deref().map(OutputFile::check).transpose()?;
    let log_file = args.hdr_log.as_deref().map(OutputFile::check).transpose()?;

    let embedded = properties.get("bootstrap.servers").is_none().then(|| start_embedded(args, &plan)).transpose()?;
    if let Some(broker) = &embedded {
        builder = builder.properties(Properties::new().set("bootstrap.servers", &broker.address))?;
    }

    if cfg!(debug_assertions) {
        note("This is a debug build, and many times slower than one made with --release.");
    }

    let stop = Arc::new(Stop::on_signal()?);
    let mut runs = Vec::new();
    for &shards in &plan.shard_counts {
        let run = match Run::execute(&plan, builder.clone(), shards, embedded.is_some(), &stop) {
            // What failed is then a step of the set-up, which the signal has cut short.
            Err(_) if stop.is_interrupted() && !runs.is_empty() => break,
            Err(_) if stop.is_interrupted() => bail!("interrupted before the first record was sent"),
            run => run?,
        };
        if !args.json {
            say(text::of_run(&run.summary))?;
        }
        if plan.prints_perf_test_lines {
            say(perf_test::summary_lines(&run.whole, (plan.warmup_records > 0).then_some(&run.measured)))?;
        }
        runs.push(run);
        if stop.is_due() {
            break;
        }
    }

    let summaries: Vec<_> = runs.iter().map(|run| &run.summary).collect();
    if args.json {
        say(summary::to_json(&summaries, plan.shard_counts.len() > 1)?)?;
    } else if runs.len() > 1 {
        say(text::of_sweep(&summaries))?;
    }
    if let Some(file) = report_file {
        file.replace(report::page(&runs, &builder.dump()).as_bytes())?;
    }
    if let Some(file) = log_file {
        let mut log = Vec::new();
        hdr_log::write(&mut log, &runs)?;
        file.replace(&log)?;
    }
    runs.iter().try_for_each(Run::check)?;
    ensure!(runs.len() == plan.shard_counts.len(), "interrupted before the end of the sweep");
    Ok(())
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
