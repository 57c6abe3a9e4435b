//! `kafring spool`: shows what waits in a spool, sends it, or prints it.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_lite::future::{block_on, poll_once};
use indicatif::{HumanBytes, HumanCount};
use jiff::Timestamp;
use kafring::spool::{Spool, SpooledPartition};
use kafring::{Builder, FailedRecord};
use serde::Serialize;
use serde_json::json;

use crate::failures::Failures;
use crate::interrupt;
use crate::output::{note, say, unless_closed};
use crate::settings::{self, Settings};

/// How often a drain looks at its progress.
const TICK: Duration = Duration::from_millis(20);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The spool's directory
    directory: PathBuf,
    /// Show what waits as one JSON object
    #[arg(long, conflicts_with_all = ["drain", "export"])]
    json: bool,
    /// Print each record that waits as a line of JSON, and leave the spool as it is
    #[arg(long, conflicts_with = "drain")]
    export: bool,
    /// Send what waits to the cluster
    #[arg(long)]
    drain: bool,
    /// End the drain when nothing has been delivered for this long
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    #[arg(requires = "drain")]
    patience: Duration,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: &Args) -> Result<()> {
    let properties = args.settings.properties(&[])?;
    if args.settings.print_if_asked(&settings::builder(&properties)?)? {
        return Ok(());
    }
    let spool =
        Spool::open(&args.directory).with_context(|| format!("cannot open {} as a spool", args.directory.display()))?;
    if args.export {
        export(spool)
    } else if args.drain {
        ensure!(properties.get("bootstrap.servers").is_some(), "name the brokers with -b, or as bootstrap.servers");
        drain(settings::builder(&properties)?, &args.directory, args.patience)
    } else if args.json {
        say(summary(&spool))
    } else {
        say(table(&spool))
    }
}

fn summary(spool: &Spool) -> serde_json::Value {
    let row = |SpooledPartition { topic, partition, batches, records, bytes, oldest, .. }| json!({"topic": topic, "partition": partition, "batches": batches, "records": records, "bytes": bytes, "oldest": oldest});
    let partitions: Vec<_> = spool.partitions().into_iter().map(row).collect();
    let (cluster_id, bytes, kept_aside) = (spool.cluster_id(), spool.bytes(), spool.files_kept_aside());
    json!({"cluster_id": cluster_id, "bytes": bytes, "partitions": partitions, "kept_aside": kept_aside})
}

fn table(spool: &Spool) -> String {
    let partitions = spool.partitions();
    let records = HumanCount(partitions.iter().map(|it| it.records).sum());
    let cluster = spool.cluster_id().map_or(String::new(), |id| format!(" for cluster {}", id.escape_debug()));
    let mut lines = vec![format!("{records} records wait{cluster}, in {} of segments", HumanBytes(spool.bytes()))];
    let width = partitions.iter().map(|it| it.topic.len()).fold("Topic".len(), usize::max);
    let line = |[topic, partition, records, size, oldest]: [String; 5]| {
        format!("{topic:width$}  {partition:>9}  {records:>13}  {size:>11}  {oldest}")
    };
    lines.extend(
        partitions.first().map(|_| line(["Topic", "Partition", "Records", "Size", "Oldest"].map(String::from))),
    );
    for SpooledPartition { topic, partition, records, bytes, oldest, .. } in partitions {
        let partition = partition.map_or("none yet".into(), |index| index.to_string());
        let oldest =
            oldest.and_then(|it| Timestamp::from_millisecond(it).ok()).map_or(String::new(), |it| format!("{it:.0}"));
        lines.push(line([topic, partition, HumanCount(records).to_string(), HumanBytes(bytes).to_string(), oldest]));
    }
    lines.extend(
        spool.files_kept_aside().iter().map(|name| format!("Damaged bytes are kept in {}", name.escape_debug())),
    );
    lines.join("\n")
}

/// Text as a string, and other bytes so that none is lost.
#[derive(Serialize)]
#[serde(untagged)]
enum Field {
    Text(String),
    Binary { base64: String },
}

/// The field names are the keys of `--export`.
#[derive(Serialize)]
struct Exported {
    topic: String,
    partition: Option<u32>,
    timestamp: i64,
    token: Option<u64>,
    headers: Vec<(String, Option<Field>)>,
    key: Option<Field>,
    value: Option<Field>,
}

impl From<FailedRecord> for Exported {
    fn from(FailedRecord { topic, partition, token, key, value, headers, timestamp, .. }: FailedRecord) -> Self {
        let binary =
            |error: std::string::FromUtf8Error| Field::Binary { base64: BASE64_STANDARD.encode(error.as_bytes()) };
        let field = |bytes: Option<Vec<u8>>| Some(String::from_utf8(bytes?).map_or_else(binary, Field::Text));
        let headers = headers.into_iter().map(|(name, value)| (name, field(value))).collect();
        Self { topic: topic.to_string(), partition, timestamp, token, headers, key: field(key), value: field(value) }
    }
}

fn export(mut spool: Spool) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for record in spool.records() {
        let line = serde_json::to_string(&Exported::from(record?))?;
        if let Err(error) = writeln!(out, "{line}") {
            return unless_closed(Err(error));
        }
    }
    unless_closed(out.flush())?;
    ensure!(spool.damaged() == 0, "{} damaged batches, or stretches of them, were left out", spool.damaged());
    Ok(())
}

fn drain(builder: Builder, directory: &Path, patience: Duration) -> Result<()> {
    let (failures, limit) = (Arc::<Failures>::default(), settings::number_in_effect(&builder, "spool.max.bytes")?);
    let noted = failures.clone();
    let builder = builder.spool(directory, limit as u64).resident_memory(false);
    let producer = builder.on_delivery(move |report| noted.add_if_failed(report)).build()?;
    let (is_interrupted, mut flush) = (interrupt::watch(|| ())?, producer.flush());
    let waiting = || producer.metrics().spool.map_or(0, |spool| spool.records);
    let (mut last, mut idle) = (waiting(), Duration::ZERO);
    // The callback has counted whatever makes it fail.
    while block_on(poll_once(&mut flush)).is_none() && idle < patience && !is_interrupted.load(Relaxed) {
        std::thread::sleep(TICK);
        idle = if std::mem::replace(&mut last, waiting()) == last { idle + TICK } else { Duration::ZERO };
    }
    let health = producer.health();
    _ = producer.close(Duration::ZERO).wait();
    let (total, left) = (producer.metrics().total(), waiting());
    let mut lines = vec![match failures.count() {
        0 => format!("{} records were delivered", HumanCount(total.records_delivered)),
        _ => failures.describe(total.records_delivered),
    }];
    if total.records_possibly_repeated > 0 {
        lines.push(format!("{} of them may be in the log twice", HumanCount(total.records_possibly_repeated)));
    }
    if left > 0 {
        let reason = match is_interrupted.load(Relaxed) {
            true => "it was interrupted".into(),
            false if health.is_healthy() => "their partitions do not answer, or no longer exist".into(),
            false => health.to_string(),
        };
        lines.push(format!("{} records are still in the spool: {reason}", HumanCount(left)));
    }
    if left + failures.count() > 0 {
        bail!("{}", lines.join("\nkafring: "));
    }
    note(lines.join("\n"));
    Ok(())
}
