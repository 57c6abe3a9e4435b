//! The workloads of the comparison. Each gives one table.

use clap::ValueEnum;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::contenders::Contender::{
    self, Bare, Codec, Floor, FourConnections, OnShard, Polling, Resident, SerdeJson, Spinning, TopicBatch, Writer,
    WriterBatch,
};
use crate::driver::Pace;
use crate::payloads::Content;
use crate::results::Metric;

/// Where a workload's records go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The embedded broker, discarding. This shows the client's own cost.
    Discard,
    /// One Apache Kafka broker. This shows what a user gets.
    Kafka,
    /// The same over TLS 1.3 with AES-128-GCM. Only kafring and librdkafka take part.
    KafkaTls,
    /// The discarding broker behind a relay that delays each way by 30 ms.
    LongLink,
    /// Three brokers, each with a replica of every partition.
    KafkaCluster,
}

/// A zstd topic that another thread floods, through the producer that is measured.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub content: Content,
    pub value_bytes: usize,
    pub partitions: u32,
}

#[derive(Debug)]
pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub destination: Destination,
    pub content: Content,
    pub value_bytes: usize,
    /// Whether each value is a struct, which the send serializes.
    pub serializes: bool,
    pub keyed: bool,
    pub partitions: u32,
    pub threads: u32,
    pub codec: &'static str,
    pub linger_ms: u32,
    /// How often a transaction commits, if there are any. Only kafring and the Java client take part then.
    pub commit_ms: Option<u32>,
    /// The batch size and the buffer's size in bytes, or `None` for each client's defaults.
    pub memory: Option<(usize, usize)>,
    /// If not, each client may have 100 requests in flight, of one partition too.
    pub is_idempotent: bool,
    pub pace: Pace,
    /// Records a second, if the pace is steady.
    pub rate: u32,
    pub neighbour: Option<Neighbour>,
    /// Whether other clients take part.
    pub has_peers: bool,
    /// What is measured beside the clients, to show the least that the work can cost.
    pub floors: &'static [Contender],
    /// The other calls and settings of kafring that are measured too.
    pub variants: &'static [Contender],
}

const EVERY_CALL: &[Contender] = &[Writer, TopicBatch, WriterBatch, OnShard];
const EVERY_CALL_AND_POOL: &[Contender] = &[Writer, TopicBatch, WriterBatch, OnShard, Resident];

const PLAIN: Workload = Workload {
    name: "plain-100b",
    title: "100 B, no key",
    destination: Destination::Discard,
    content: Content::Random,
    value_bytes: 100,
    serializes: false,
    keyed: false,
    partitions: 12,
    threads: 1,
    codec: "none",
    linger_ms: 5,
    commit_ms: None,
    // The Java client holds a whole batch for each partition, so the buffer has room for 100 of them twice over.
    memory: Some((256 << 10, 64 << 20)),
    is_idempotent: true,
    pace: Pace::Flood,
    rate: 0,
    neighbour: None,
    has_peers: true,
    floors: &[],
    variants: &[],
};
const JSON: Workload = Workload {
    name: "json-none",
    title: "500 B of JSON, uncompressed",
    content: Content::Json,
    value_bytes: 500,
    floors: &[Floor],
    variants: EVERY_CALL,
    ..PLAIN
};
const LZ4: Workload = Workload {
    name: "json-lz4",
    title: "500 B of JSON, lz4",
    codec: "lz4",
    floors: &[Codec],
    variants: &[Writer],
    ..JSON
};
const SERIALIZED: Workload = Workload {
    name: "plain-300b",
    title: "300 B of JSON, already serialized",
    value_bytes: 300,
    has_peers: false,
    variants: &[Writer],
    ..JSON
};
const SPREAD: Workload = Workload {
    name: "spread-12",
    title: "100 B, random keys, 12 partitions, default memory",
    keyed: true,
    memory: None,
    floors: &[Floor],
    variants: EVERY_CALL,
    ..PLAIN
};
const CALLS: Workload = Workload {
    name: "call-100k",
    title: "Time inside the send call at 100,000 records/s",
    partitions: 1,
    pace: Pace::TimeCalls,
    rate: 100_000,
    variants: &[Writer],
    ..PLAIN
};
const ACKS: Workload = Workload {
    name: "ack-100k",
    title: "Due to acknowledged, linger 0, 100,000 records/s",
    linger_ms: 0,
    pace: Pace::TimeToAck,
    variants: &[Spinning, Polling],
    ..CALLS
};
const SMALL: Workload = Workload {
    name: "small-alone",
    title: "Due to acknowledged, linger 0: a small topic alone",
    rate: 1000,
    has_peers: false,
    variants: &[],
    ..ACKS
};
const LONG: Workload = Workload {
    name: "long-1",
    title: "30 ms each way, one partition",
    destination: Destination::LongLink,
    partitions: 1,
    ..PLAIN
};

pub const WORKLOADS: &[Workload] = &[
    Workload { floors: &[Floor], variants: EVERY_CALL_AND_POOL, ..PLAIN },
    Workload {
        name: "keyed-100b",
        title: "100 B, keyed, 100 partitions, two sending threads",
        keyed: true,
        partitions: 100,
        threads: 2,
        floors: &[Floor],
        variants: &[Writer, TopicBatch, WriterBatch],
        ..PLAIN
    },
    Workload {
        name: "plain-1kb",
        title: "1,000 B, no key",
        value_bytes: 1000,
        floors: &[Floor, Bare],
        variants: EVERY_CALL_AND_POOL,
        ..PLAIN
    },
    JSON,
    LZ4,
    Workload { name: "json-zstd", title: "500 B of JSON, zstd level 3", codec: "zstd", ..LZ4 },
    SERIALIZED,
    Workload {
        name: "json-struct",
        title: "A struct, sent as 300 B of JSON",
        serializes: true,
        floors: &[SerdeJson],
        ..SERIALIZED
    },
    SPREAD,
    Workload {
        name: "spread-5000",
        title: "100 B, random keys, 5,000 partitions, default memory",
        partitions: 5000,
        ..SPREAD
    },
    Workload {
        name: "spread-10000",
        title: "100 B, random keys, 10,000 partitions, default memory",
        partitions: 10_000,
        ..SPREAD
    },
    CALLS,
    Workload { name: "ack-1k", title: "Due to acknowledged, linger 0, 1,000 records/s", rate: 1000, ..ACKS },
    ACKS,
    SMALL,
    Workload {
        name: "small-beside-zstd",
        title: "The small topic beside a flat-out zstd topic, on one shard",
        neighbour: Some(Neighbour {
            content: JSON.content,
            value_bytes: JSON.value_bytes,
            partitions: JSON.partitions,
        }),
        ..SMALL
    },
    Workload { name: "commit-100b", title: "100 B, no key, a commit every 100 ms", commit_ms: Some(100), ..PLAIN },
    Workload { name: "idle", title: "Connected and idle", pace: Pace::Idle, ..PLAIN },
    LONG,
    Workload { name: "long-12", title: "30 ms each way, twelve partitions", partitions: 12, ..LONG },
    Workload {
        name: "long-1-unordered",
        title: "30 ms each way, one partition, no idempotence",
        is_idempotent: false,
        ..LONG
    },
    Workload {
        name: "long-12-unordered",
        title: "30 ms each way, twelve partitions, no idempotence",
        partitions: 12,
        is_idempotent: false,
        ..LONG
    },
    Workload {
        name: "kafka-100b",
        title: "Apache Kafka: 100 B, no key",
        destination: Destination::Kafka,
        variants: EVERY_CALL,
        ..PLAIN
    },
    Workload { name: "kafka-tls", title: "Apache Kafka over TLS: 100 B", destination: Destination::KafkaTls, ..PLAIN },
    Workload {
        name: "kafka-lz4",
        title: "Apache Kafka: 500 B of JSON, lz4",
        destination: Destination::Kafka,
        floors: &[],
        variants: &[],
        ..LZ4
    },
    Workload {
        name: "kafka-three",
        title: "Three Kafka brokers, replication 3: 100 B, no key",
        destination: Destination::KafkaCluster,
        variants: &[FourConnections],
        ..PLAIN
    },
    Workload {
        name: "kafka-commit",
        title: "Apache Kafka: time to commit, 10,000 keyed records/s",
        destination: Destination::Kafka,
        keyed: true,
        commit_ms: Some(100),
        pace: Pace::TimeCalls,
        rate: 10_000,
        ..PLAIN
    },
];

impl Workload {
    /// Who takes part in it.
    pub fn contenders(&self) -> impl Iterator<Item = Contender> {
        Contender::value_variants().iter().copied().filter(|&contender| match contender {
            Contender::Kafring => true,
            _ if contender.is_floor() => self.floors.contains(&contender),
            _ if !contender.is_peer() => self.variants.contains(&contender),
            _ if !self.has_peers => false,
            Contender::Barnabas if !self.is_idempotent => false,
            _ if self.destination == Destination::KafkaTls => contender == Contender::Librdkafka,
            _ => self.commit_ms.is_none() || contender == Contender::Java,
        })
    }

    /// The columns of its table. The chart shows the first.
    pub fn metrics(&self) -> &'static [Metric] {
        match (self.pace, self.destination) {
            (Pace::Flood, Destination::Discard) => &[Metric::Cpu, Metric::Rate, Metric::Wire, Metric::Memory],
            (Pace::Flood, Destination::LongLink) => &[Metric::Rate, Metric::Cpu],
            (Pace::Flood, _) => &[Metric::Cpu, Metric::Rate, Metric::Memory],
            (Pace::TimeCalls, _) if self.commit_ms.is_some() => &[Metric::P50, Metric::P99],
            (Pace::TimeCalls, _) => &[Metric::P99, Metric::P999, Metric::P50],
            (Pace::TimeToAck, _) => &[Metric::P99, Metric::P50, Metric::Load],
            (Pace::Idle, _) => &[Metric::Load],
        }
    }
}

/// A results file holds only the name.
impl Serialize for Workload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for &'static Workload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        WORKLOADS.iter().find(|it| it.name == name).ok_or_else(|| D::Error::custom(format!("no workload is {name}")))
    }
}

/// The workloads, for `--help`.
pub fn list() -> String {
    let lines: String =
        WORKLOADS.iter().map(|workload| format!("\n  {:18} {}", workload.name, workload.title)).collect();
    format!("Workloads:{lines}")
}
