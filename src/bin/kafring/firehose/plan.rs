//! The flags, checked and with their defaults filled in.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use kafring::{Builder, Properties};
use serde::Serialize;

use super::args::{Args, KeyDistribution, Payload};
use super::payloads::{Keys, Values};
use super::placement::Placement;
use super::verify;
use crate::cores::cpuset;
use crate::settings::{cores_in_effect, in_effect, is_transactional, number_in_effect};

const TRANSACTION_MS: u32 = 3000;
const KEY_RANGE: u32 = 1_000_000;
/// What a run sends by default to a broker that discards it, and to one that must store it.
const DISCARDED_BYTES: f64 = 1e9;
const STORED_BYTES: f64 = 1e8;
const DEBUG_SLOWDOWN: f64 = 20.0;
const SECONDS_AT_A_SET_RATE: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum SendersOn {
    /// Each on a thread of its own
    Threads,
    /// As tasks on the shards' executors
    #[cfg(all(feature = "glommio", target_env = "gnu"))]
    Shards,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// Topic::try_send for each record
    Topic,
    /// Writer::try_send for each record, with a writer for each sender
    Writer,
    /// Writer::try_send_all for many records at a time
    Batch,
}

pub struct Plan {
    pub topic: String,
    pub records: u64,
    pub warmup_records: u64,
    pub records_per_second: Option<f64>,
    pub values: Values,
    pub keys: Keys,
    pub seed: u64,
    /// One run for each.
    pub shard_counts: Vec<usize>,
    /// `None` if nothing is to be pinned; empty if the user left the choice.
    cores: Option<Vec<usize>>,
    pub senders: Option<usize>,
    pub senders_on: SendersOn,
    pub api: Api,
    /// How long each transaction stays open, if there are any.
    pub transaction_duration: Option<Duration>,
    pub verifies: bool,
    pub reporting_interval: Duration,
    pub keeps_intervals: bool,
    pub prints_perf_test_lines: bool,
    pub prints_metrics: bool,
}

impl Plan {
    pub fn new(args: &Args, properties: &Properties, builder: &Builder) -> Result<Self> {
        let is_embedded = properties.get("bootstrap.servers").is_none();
        ensure!(
            is_embedded || args.partitions.is_none(),
            "--partitions is for the embedded broker; on a cluster, create the topic with the partitions that you want"
        );
        let seed = args.random_seed as u64;
        let values = values(args, &mut fastrand::Rng::with_seed(seed))?;
        let records_per_second = args.throughput.filter(|&rate| rate > 0.0);
        let records = args.num_records.unwrap_or_else(|| {
            let bytes = if is_embedded && !args.verify { DISCARDED_BYTES } else { STORED_BYTES };
            let bytes = if cfg!(debug_assertions) { bytes / DEBUG_SLOWDOWN } else { bytes };
            let by_time = records_per_second.map_or(f64::MAX, |rate| rate * SECONDS_AT_A_SET_RATE);
            let measured = (bytes / values.mean_size().max(100.0)).min(by_time).ceil() as u64;
            measured.saturating_add(args.warmup_records).min(1 << 60)
        });
        ensure!(args.warmup_records < records.max(1), "--warmup-records must be less than --num-records");
        if args.verify {
            ensure!(records <= verify::RECORDS_MAX, "--verify can check at most {} records", verify::RECORDS_MAX);
        }
        let protocol = in_effect(builder, "security.protocol").filter(|protocol| protocol != "PLAINTEXT");
        if let Some(protocol) = protocol {
            ensure!(!is_embedded, "the embedded broker does not speak {protocol}; name your brokers with -b");
            ensure!(!args.verify, "--verify does not support TLS or SASL, and security.protocol is {protocol}");
        }

        Ok(Self {
            topic: args.topic.clone().unwrap_or_else(|| "firehose".into()),
            records,
            warmup_records: args.warmup_records,
            records_per_second,
            values,
            keys: keys(args)?,
            seed,
            shard_counts: if args.shards.is_empty() {
                vec![number_in_effect(builder, "shards")?]
            } else {
                args.shards.clone()
            },
            cores: (!args.no_pin).then_some(cores_in_effect(builder)?),
            senders: args.senders,
            senders_on: args.senders_on,
            api: args.api,
            transaction_duration: is_transactional(builder)
                .then(|| Duration::from_millis(args.transaction_duration_ms.unwrap_or(TRANSACTION_MS).into())),
            verifies: args.verify,
            reporting_interval: Duration::from_millis(args.reporting_interval),
            keeps_intervals: args.hdr_log.is_some(),
            // These three are the flags that kafka-producer-perf-test requires.
            prints_perf_test_lines: args.topic.is_some()
                && args.num_records.is_some()
                && args.throughput.is_some()
                && !args.json,
            prints_metrics: args.print_metrics,
        })
    }

    pub fn placement(&self, shards: usize) -> Placement {
        self.cores.as_ref().map_or_else(Placement::default, |cores| Placement::new(shards, cores, &cpuset()))
    }
}

fn values(args: &Args, rng: &mut fastrand::Rng) -> Result<Values> {
    Ok(match (&args.payload_file, args.payload) {
        (Some(path), _) => Values::read(path, &args.payload_delimiter, rng)
            .with_context(|| format!("cannot use --payload-file {}", path.display()))?,
        _ if args.payload_monotonic => Values::Monotonic,
        (None, Payload::Random) => Values::random(args.record_size, rng),
        (None, Payload::Json) => Values::json(args.record_size, rng),
    })
}

fn keys(args: &Args) -> Result<Keys> {
    let range = args.record_key_range.unwrap_or(KEY_RANGE);
    Ok(match if args.keyed { KeyDistribution::Random } else { args.key_distribution } {
        KeyDistribution::Random => Keys::Random(range),
        KeyDistribution::Range => Keys::Sequential(range),
        KeyDistribution::None => {
            ensure!(args.record_key_range.is_none(), "--record-key-range needs --keyed or --key-distribution");
            Keys::None
        }
    })
}
