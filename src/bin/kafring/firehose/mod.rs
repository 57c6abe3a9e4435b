//! `kafring firehose`: the bundled benchmark.
//!
//! The flags become one [`Plan`], or one for each case of a sweep. Each gives one [`Run`], with a producer of its own.
//! With `--find-max`, that is the best of several.

mod args;
mod baseline;
mod calls;
mod consuming;
mod embedded;
mod end_to_end;
mod find_max;
mod hdr_log;
mod invocation;
mod latency;
mod latency_over_time;
mod monitor;
mod output_file;
mod pace;
mod payloads;
mod perf_test;
mod phase;
mod placement;
mod plan;
mod reader;
mod report;
mod run;
mod sender;
mod sizes;
mod stop;
mod summary;
mod sweep;
mod tables;
mod text;
mod topics;
mod transactions;
mod verify;
mod waiting;
mod weights;
mod zipf;

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use kafring::{Builder, Properties};

pub use args::Args;
use baseline::Baseline;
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
/// With `--end-to-end` it holds this much, which is how far the reader can fall behind.
const END_TO_END_BYTES: u64 = 1 << 30;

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
    let builder = settings::builder(&properties)?;
    if args.settings.print_if_asked(&builder)? {
        return Ok(());
    }
    if args.consume {
        return consuming::run(args, properties);
    }
    let cases = sweep::cases(args, &builder)?;
    let has_brokers = properties.get("bootstrap.servers").is_some();
    let plans = Plan::for_each(&cases, has_brokers, &invocation::command_line(args, &builder))?;
    let baselines = args.baseline.as_deref().map(|path| Baseline::read(path, &args.threshold, &plans)).transpose()?;
    let report_file = args.report.as_deref().map(OutputFile::check).transpose()?;
    let log_file = args.hdr_log.as_deref().map(OutputFile::check).transpose()?;
    let embedded = plans[0].is_embedded.then(|| start_embedded(args, &plans)).transpose()?;

    if cfg!(debug_assertions) {
        note("This is a debug build, and many times slower than one made with --release.");
    }

    let stop = Arc::new(Stop::on_signal()?);
    let mut runs = Vec::new();
    let ending = plans.iter().zip(cases).enumerate().try_for_each(|(index, (plan, case))| {
        ensure!(index == 0 || !stop.is_due(), "interrupted before the end of the sweep");
        let mut run = match execute(plan, case.builder, &properties, embedded.as_ref(), &stop) {
            // What failed is then a step of the set-up, which the signal has cut short.
            Err(_) if stop.is_interrupted() => Err(anyhow!("interrupted before the first record was sent")),
            run => run,
        }
        .map_err(|error| in_case(plan, error))?;
        run.summary.baseline = baselines.as_ref().map(|all| all[index].compare(&run.summary)).transpose()?;
        print_run(args, plan, &run)?;
        runs.push(run);
        Ok(())
    });
    if runs.is_empty() {
        return ending;
    }

    let summaries: Vec<_> = runs.iter().map(|run| &run.summary).collect();
    if args.json {
        say(summary::to_json(&summaries)?)?;
    } else if runs.len() > 1 {
        say(tables::aligned(&tables::of_sweep(&summaries)))?;
    }
    if let Some(file) = report_file {
        file.replace(report::page(&runs).as_bytes())?;
    }
    if let Some(file) = log_file {
        let mut log = Vec::new();
        hdr_log::write(&mut log, &runs)?;
        file.replace(&log)?;
    }
    plans.iter().zip(&runs).try_for_each(|(plan, run)| run.check().map_err(|error| in_case(plan, error)))?;
    ending?;
    // To a search, it is an answer that some cases of a sweep have no rate.
    if args.find_max && runs.iter().any(|run| run.summary.rate().is_some()) {
        return Ok(());
    }
    plans.iter().zip(&runs).try_for_each(|(plan, run)| run.check_latency().map_err(|error| in_case(plan, error)))
}

fn in_case(plan: &Plan, error: anyhow::Error) -> anyhow::Error {
    if plan.swept.is_empty() { error } else { error.context(format!("with {}", plan.swept.label())) }
}

fn execute(
    plan: &Plan,
    mut builder: Builder,
    properties: &Properties,
    embedded: Option<&EmbeddedBroker>,
    stop: &Arc<Stop>,
) -> Result<Run> {
    if let Some(broker) = embedded {
        builder = builder.properties(Properties::new().set("bootstrap.servers", &broker.address))?;
    }
    let mut plan = plan.clone();
    plan.reader = (plan.verifies || plan.is_end_to_end).then(|| reader::settings(properties, &builder)).transpose()?;
    match plan.p99_limit.filter(|_| plan.finds_max) {
        Some(limit) => find_max::execute(&plan, limit, &builder, stop),
        None => Run::execute(&Arc::new(plan), builder, stop),
    }
}

fn print_run(args: &Args, plan: &Plan, run: &Run) -> Result<()> {
    if !args.json {
        say(text::of_run(&run.summary))?;
        tables::of_run(&run.summary).iter().try_for_each(|(_, table)| say(tables::aligned(table) + "\n"))?;
    }
    if plan.prints_perf_test_lines {
        say(perf_test::summary_lines(&run.whole, (plan.warmup_records > 0).then_some(&run.measured)))?;
    }
    Ok(())
}

fn start_embedded(args: &Args, plans: &[Plan]) -> Result<EmbeddedBroker> {
    let partitions = plans.iter().map(|plan| plan.shards).fold(EMBEDDED_PARTITIONS, usize::max) as u32;
    // Room for a key, the header, and a batch of its own for each record.
    let bytes = plans.iter().map(|plan| plan.records as f64 * (plan.values.mean_size() + 200.0)).fold(0.0, f64::max);
    ensure!(
        !args.verify || bytes <= EMBEDDED_BYTES_MAX,
        "with --verify the embedded broker keeps the run in memory, at most 4 GB; \
         send fewer records with --num-records, or use a cluster"
    );
    let broker = EmbeddedBroker::start(
        args.partitions.unwrap_or(partitions),
        args.verify.then(|| 2 * bytes as u64 + (1 << 20)).or(args.end_to_end.then_some(END_TO_END_BYTES)),
    )?;
    let fate = if args.verify || args.end_to_end { "keeps records in memory" } else { "discards records" };
    note(format_args!("No --bootstrap-server: started the embedded broker at {}, which {fate}.", broker.address));
    Ok(broker)
}
