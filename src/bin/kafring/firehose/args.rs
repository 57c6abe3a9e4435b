//! The firehose's flags. Those that kafka-producer-perf-test has keep its names and meanings.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{ValueEnum, value_parser};
use regex_lite::Regex;

use super::payloads::PAYLOAD_BYTES_MAX;
use super::plan::{Api, SendersOn};
use crate::settings::{Setting, Settings};

const RECORDS: &str = "Records";
const THREADS: &str = "Threads";
const RESULTS: &str = "Results";

#[derive(Debug, clap::Args)]
#[command(after_help = "Without brokers to send to, the firehose starts the embedded broker.")]
pub struct Args {
    /// The topic to send to [default: firehose]
    #[arg(short, long)]
    pub topic: Option<String>,
    /// How many records to send [default: as many as take a few seconds]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(..=1 << 60))]
    pub num_records: Option<u64>,
    /// Records a second, or -1 for no limit [default: -1]
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = parse_throughput)]
    pub throughput: Option<f64>,
    /// Leave this many of the first records out of the rates, the CPU time and the latency
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub warmup_records: u64,
    /// How many partitions the embedded broker gives the topic [default: 12, or as many as there are shards]
    #[arg(long, value_name = "N")]
    pub partitions: Option<u32>,
    /// Send in transactions, under this transactional.id
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub transactional_id: Option<String>,
    /// Send in transactions, and commit each after this many milliseconds [default: 3000]
    #[arg(long, value_name = "MS", value_parser = value_parser!(u32).range(1..))]
    pub transaction_duration_ms: Option<u32>,

    /// The size of each value
    #[arg(short = 's', long, value_name = "BYTES", default_value_t = 100, help_heading = RECORDS)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(..=PAYLOAD_BYTES_MAX as u64))]
    pub record_size: usize,
    /// What the values look like
    #[arg(long, value_name = "KIND", default_value = "random", ignore_case = true, help_heading = RECORDS)]
    pub payload: Payload,
    /// Draw the values at random from this text file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["record_size", "payload"], help_heading = RECORDS)]
    pub payload_file: Option<PathBuf>,
    /// The regular expression that parts the values in --payload-file
    #[arg(long, value_name = "REGEX", default_value = r"\r\n|\n|\r", value_parser = parse_delimiter)]
    #[arg(allow_hyphen_values = true, help_heading = RECORDS)]
    pub payload_delimiter: Regex,
    /// Make each value the record's number, from 0
    #[arg(long, conflicts_with_all = ["record_size", "payload", "payload_file"], help_heading = RECORDS)]
    pub payload_monotonic: bool,
    /// Give records keys: short for --key-distribution random
    #[arg(long, conflicts_with = "key_distribution", help_heading = RECORDS)]
    pub keyed: bool,
    /// How keys are chosen
    #[arg(long, value_name = "HOW", default_value = "none", ignore_case = true, help_heading = RECORDS)]
    pub key_distribution: KeyDistribution,
    /// Keys are the decimal numbers below this [default: 1000000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = RECORDS)]
    pub record_key_range: Option<u32>,
    /// The seed for random keys and values
    #[arg(long, value_name = "SEED", default_value_t = 0, allow_negative_numbers = true, help_heading = RECORDS)]
    pub random_seed: i64,

    /// How many shards; a list such as 1,2,4 makes one run with each [default: 1, or one for each of --cores]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = thread_count(), help_heading = THREADS)]
    pub shards: Vec<usize>,
    /// The cores for the shards, such as 2,3 or 4-7 [default: the last ones of the cpuset]
    #[arg(long, value_name = "LIST", help_heading = THREADS)]
    pub cores: Option<String>,
    /// Pin neither shards nor senders
    #[arg(long, conflicts_with = "cores", help_heading = THREADS)]
    pub no_pin: bool,
    /// How many senders [default: one for each shard]
    #[arg(long, value_name = "N", value_parser = thread_count(), help_heading = THREADS)]
    pub senders: Option<usize>,
    /// Where the senders run
    #[arg(long, value_name = "WHERE", default_value = "threads", ignore_case = true, help_heading = THREADS)]
    pub senders_on: SendersOn,
    /// Which of the library's calls the senders make
    #[arg(long, value_name = "CALLS", default_value = "batch", ignore_case = true, help_heading = THREADS)]
    pub api: Api,

    /// Read the run back, and report lost, repeated and reordered records
    #[arg(long, help_heading = RESULTS)]
    pub verify: bool,
    /// Print one JSON object, and nothing else, to stdout
    #[arg(long, help_heading = RESULTS)]
    pub json: bool,
    /// Write a self-contained page with charts
    #[arg(long, value_name = "FILE.html", help_heading = RESULTS)]
    pub report: Option<PathBuf>,
    /// Write the latency of each reporting interval as an HdrHistogram log
    #[arg(long, value_name = "FILE", help_heading = RESULTS)]
    pub hdr_log: Option<PathBuf>,
    /// Milliseconds between progress lines
    #[arg(long, value_name = "MS", default_value_t = 5000, value_parser = value_parser!(u64).range(1..))]
    #[arg(help_heading = RESULTS)]
    pub reporting_interval: u64,
    /// Print the producer's counters too
    #[arg(long, help_heading = RESULTS)]
    pub print_metrics: bool,

    #[command(flatten)]
    pub settings: Settings,
    /// Settings as kafka-producer-perf-test takes them; -X beats them
    #[arg(long, visible_alias = "producer-props", value_name = "NAME=VALUE", num_args = 1..)]
    pub command_property: Vec<Setting>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Payload {
    /// Letters from A to Z
    Random,
    /// JSON objects, which compress as events do
    Json,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum KeyDistribution {
    /// No keys
    None,
    /// Each key in turn
    Range,
    /// Keys at random
    Random,
}

fn thread_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1024)
}

fn parse_throughput(text: &str) -> Result<f64, &'static str> {
    let is_usable = |rate: &f64| rate.is_finite() && (*rate < 0.0 || *rate >= 0.001);
    text.parse().ok().filter(is_usable).ok_or("it must be at least 0.001 records a second, or -1 for no limit")
}

fn parse_delimiter(text: &str) -> Result<Regex, String> {
    let regex = Regex::new(text).map_err(|error| format!("it is not a regular expression: {error}"))?;
    if regex.is_match("") {
        return Err(r"as a regular expression it matches empty text; write \| for a bar, \* for a star".into());
    }
    Ok(regex)
}
