//! What the benchmark asks a driver to do.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{env, fs};

use super::records::{KEY_BYTES, Records};

/// When records are sent, and what is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// As fast as the client takes them.
    Flood,
    /// At a steady rate, timing each send call.
    TimeCalls,
    /// At a steady rate, timing each record from when it was due until it is acknowledged.
    TimeToAck,
    /// Never.
    Idle,
    /// As `TimeToAck`, but until the same client's consumer has read it.
    TimeToRead,
    /// The stored records are read, lap after lap. With transactions they are sent on, and otherwise nothing is sent.
    Read,
}

/// The latency budget of a job that has one.
pub const BUDGET: Duration = Duration::from_millis(2);

/// What a job uses beyond plain sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// Each record of a flood has a number, which comes back to its sender with its outcome.
    Tokens,
    /// [`BUDGET`] takes the linger's place, and a record is timed from its send. Only kafring does this.
    Budget,
    /// The steady records that find no memory at once are counted. Only kafring does this.
    Orders,
}

/// One stretch of sending.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub length: Duration,
    /// Records a second, if the pace is steady.
    pub rate: u32,
}

impl Span {
    /// When each record is due, if the span begins now.
    pub fn schedule(self) -> impl ExactSizeIterator<Item = Instant> + Clone {
        let (start, interval) = (Instant::now() + Duration::from_millis(1), Duration::from_secs(1) / self.rate);
        (0..self.length.div_duration_f64(interval) as u32).map(move |index| start + interval * index)
    }
}

/// The records that the broker holds for [`Pace::Read`]. They are in the first partitions of a topic of their own.
#[derive(Debug)]
pub struct Stored {
    pub topic: String,
    pub partitions: u32,
    pub records: usize,
}

/// Every job also has acks=all, and zstd at level 3.
#[derive(Debug)]
pub struct Job {
    pub bootstrap: String,
    /// The certificate to trust, if the connection is over TLS.
    pub ca: Option<String>,
    pub topic: String,
    #[allow(dead_code, reason = "only a driver that picks partitions itself needs it")]
    pub partitions: usize,
    pub threads: usize,
    pub pace: Pace,
    pub feature: Option<Feature>,
    /// `none`, `lz4` or `zstd`.
    pub codec: String,
    pub linger_ms: u64,
    /// How long each transaction is sent to before its commit, if there are transactions.
    #[allow(dead_code, reason = "of the Rust drivers, only kafring's runs transactions")]
    pub commit_ms: Option<u64>,
    /// The batch size and the buffer's size in bytes, or `None` for the client's defaults.
    pub memory: Option<(usize, usize)>,
    /// The largest request, if a client's default is to be raised to that.
    #[allow(dead_code, reason = "of the Rust drivers, only kafring's puts several batches in a request")]
    pub request_bytes: Option<usize>,
    /// How many requests may be in flight, without idempotence. `None` stands for idempotence, and five.
    pub unordered_in_flight: Option<usize>,
    pub value_bytes: usize,
    /// Whether each value is parsed into a struct beforehand, and serialized as it is sent. Only kafring does this.
    pub serializes: bool,
    /// What another thread floods another topic with meanwhile. Only kafring does this.
    pub neighbour: Option<Records>,
    pub neighbour_has_zstd: bool,
    stored: Option<Stored>,
    values: &'static [u8],
    /// Empty if records have no key.
    keys: &'static [u8],
}

impl Job {
    pub fn from_arguments() -> Job {
        let pair = |argument: String| argument.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
        let arguments: HashMap<String, String> = env::args().filter_map(pair).collect();
        let number = |name: &str| arguments.get(name).map(|value| value.parse::<usize>().unwrap());
        let file = |name: &str| arguments.get(name).map_or(&[][..], |path| fs::read(path).unwrap().leak());
        Job {
            bootstrap: arguments["bootstrap"].clone(),
            ca: arguments.get("ca").cloned(),
            topic: arguments["topic"].clone(),
            partitions: number("partitions").unwrap(),
            threads: number("threads").unwrap(),
            pace: match arguments["pace"].as_str() {
                "Flood" => Pace::Flood,
                "TimeCalls" => Pace::TimeCalls,
                "TimeToAck" => Pace::TimeToAck,
                "Idle" => Pace::Idle,
                "TimeToRead" => Pace::TimeToRead,
                "Read" => Pace::Read,
                other => panic!("unknown pace {other}"),
            },
            feature: arguments.get("feature").map(|feature| match feature.as_str() {
                "Tokens" => Feature::Tokens,
                "Budget" => Feature::Budget,
                "Orders" => Feature::Orders,
                other => panic!("unknown feature {other}"),
            }),
            codec: arguments["codec"].clone(),
            linger_ms: number("linger").unwrap() as u64,
            commit_ms: number("commit").map(|millis| millis as u64),
            memory: number("batch").zip(number("buffer")),
            request_bytes: number("request"),
            unordered_in_flight: number("unordered_in_flight"),
            value_bytes: number("size").unwrap(),
            serializes: arguments.contains_key("serializes"),
            neighbour: number("neighbour_size").map(|bytes| Records::new(&[], file("neighbour_values"), bytes)),
            neighbour_has_zstd: arguments.contains_key("neighbour_zstd"),
            stored: arguments.get("stored_topic").map(|topic| Stored {
                topic: topic.clone(),
                partitions: number("stored_partitions").unwrap() as u32,
                records: number("stored_records").unwrap(),
            }),
            values: file("values"),
            keys: file("keys"),
        }
    }

    pub fn stored(&self) -> &Stored {
        self.stored.as_ref().expect("this job reads no stored records")
    }

    pub fn is_keyed(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Keys and values without end. Each sending thread starts at another place in the files.
    pub fn records(&self, sender: usize) -> Records {
        Records::new(self.keys, self.values, self.value_bytes).starting_at(sender, self.threads)
    }

    /// How many records there are before the values repeat.
    pub fn distinct_values(&self) -> usize {
        self.values.len() / self.value_bytes
    }

    /// About how many of the job's records fill a batch of `bytes`.
    pub fn records_per_batch(&self, bytes: usize) -> usize {
        const FRAMING: usize = 10;
        bytes / (self.value_bytes + FRAMING + if self.is_keyed() { KEY_BYTES } else { 0 })
    }
}
