//! Every workload, in the order of the report.

use super::{Destination, Feature, Neighbour, Workload};
use crate::contenders::Contender::{
    self, Bare, BareCopy, BareReceive, Codec, Copying, DefaultPool, Floor, FourConnections, FromC, FromCStatic,
    NoTokens, OnShard, PartitionedFloor, Polling, Priority, PriorityNoLinger, SerdeJson, SmallBacklog, Spinning,
    TopicBatch, Writer, WriterBatch,
};
use crate::contenders::FIXED_LINGERS;
use crate::driver::Pace;
use crate::payloads::Content;

const EVERY_CALL: &[Contender] = &[Writer, TopicBatch, WriterBatch, OnShard];
const EVERY_CALL_AND_POOL: &[Contender] = &[Writer, TopicBatch, WriterBatch, OnShard, DefaultPool, Copying];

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
    feature: None,
    loads_file: false,
    stored_partitions: None,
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
    variants: EVERY_CALL_AND_POOL,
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
    floors: &[Floor, PartitionedFloor],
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
const LOGS: Neighbour =
    Neighbour { content: JSON.content, value_bytes: JSON.value_bytes, partitions: JSON.partitions, has_zstd: false };
const BUDGET: Workload = Workload {
    name: "service-budget-1k",
    title: "Send to acknowledged, a 2 ms budget, 1,000 records/s",
    feature: Some(Feature::Budget),
    linger_ms: PLAIN.linger_ms,
    variants: FIXED_LINGERS,
    ..SMALL
};
const ORDERS: Workload = Workload {
    name: "service-orders",
    title: "Due to acknowledged: 1,000 orders/s alone",
    feature: Some(Feature::Orders),
    linger_ms: PLAIN.linger_ms,
    variants: &[Priority, PriorityNoLinger],
    ..SMALL
};

const READ: Workload =
    Workload { name: "read-100b", title: "Reading 100 B", pace: Pace::Read, stored_partitions: Some(12), ..PLAIN };

const READ_JSON: Workload = Workload {
    name: "read-json",
    title: "Reading 500 B of JSON, uncompressed",
    content: JSON.content,
    value_bytes: JSON.value_bytes,
    ..READ
};

const READ_50: Workload = Workload {
    name: "read-50",
    title: "Reading 100 B from 50 partitions",
    partitions: 50,
    stored_partitions: Some(50),
    ..READ
};

const ROUND_TRIP: Workload = Workload {
    name: "kafka-read-100k",
    title: "Apache Kafka: due to read, linger 0, 100,000 records/s",
    destination: Destination::Kafka,
    pace: Pace::TimeToRead,
    variants: &[],
    ..ACKS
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
    Workload { variants: &[Writer, TopicBatch, WriterBatch, OnShard, SmallBacklog], ..SPREAD },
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
    Workload { floors: &[BareCopy], ..CALLS },
    Workload { name: "ack-1k", title: "Due to acknowledged, linger 0, 1,000 records/s", rate: 1000, ..ACKS },
    ACKS,
    SMALL,
    Workload {
        name: "small-beside-zstd",
        title: "The small topic beside a flat-out zstd topic, on one shard",
        neighbour: Some(Neighbour { has_zstd: true, ..LOGS }),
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
        variants: &[Writer, TopicBatch, WriterBatch, OnShard, Copying],
        ..PLAIN
    },
    Workload { name: "kafka-tls", title: "Apache Kafka over TLS: 100 B", destination: Destination::KafkaTls, ..PLAIN },
    Workload {
        name: "kafka-lz4",
        title: "Apache Kafka: 500 B of JSON, lz4",
        destination: Destination::Kafka,
        floors: &[],
        variants: &[SmallBacklog],
        ..LZ4
    },
    Workload {
        name: "kafka-three",
        title: "Three Kafka brokers, replication 3: 100 B, no key",
        destination: Destination::KafkaCluster,
        variants: &[FourConnections, SmallBacklog],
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
    Workload {
        name: "service-tokens",
        title: "100 B with a token on each record, all polled",
        feature: Some(Feature::Tokens),
        variants: &[NoTokens],
        ..PLAIN
    },
    Workload {
        name: "service-c",
        title: "100 B, no key, from Rust and from C",
        has_peers: false,
        variants: &[FromC, FromCStatic],
        ..PLAIN
    },
    BUDGET,
    Workload {
        name: "service-budget-100k",
        title: "Send to acknowledged, a 2 ms budget, 100,000 records/s",
        rate: 100_000,
        ..BUDGET
    },
    Workload {
        name: "service-budget-1m",
        title: "Send to acknowledged, a 2 ms budget, 1,000,000 records/s",
        rate: 1_000_000,
        ..BUDGET
    },
    ORDERS,
    Workload {
        name: "service-orders-logs",
        title: "The orders beside flat-out logs, on one shard",
        neighbour: Some(LOGS),
        ..ORDERS
    },
    Workload {
        name: "service-orders-zstd",
        title: "The orders beside flat-out zstd logs, on one shard",
        neighbour: Some(Neighbour { has_zstd: true, ..LOGS }),
        ..ORDERS
    },
    Workload {
        name: "spool-100b",
        title: "100 B, no key, with a spool",
        floors: &[Contender::BareDisk, Contender::BareDiskRead],
        variants: &[Contender::Overflow, Contender::Durable, Contender::Draining, Contender::DrainingUncached],
        ..PLAIN
    },
    Workload {
        name: "load-jsonl",
        title: "A file of 300 B JSON lines: with a key field, and kcat with no key",
        loads_file: true,
        floors: &[],
        variants: &[],
        ..SERIALIZED
    },
    Workload { variants: &[OnShard], ..READ },
    Workload {
        name: "read-1kb",
        title: "Reading 1,000 B",
        value_bytes: 1000,
        floors: &[BareReceive],
        variants: &[OnShard],
        ..READ
    },
    READ_JSON,
    Workload { name: "read-lz4", title: "Reading 500 B of JSON, lz4", codec: "lz4", floors: &[Codec], ..READ_JSON },
    Workload { name: "read-zstd", title: "Reading 500 B of JSON, zstd", codec: "zstd", floors: &[Codec], ..READ_JSON },
    READ_50,
    Workload { name: "read-5000", title: "Reading 100 B from 50 of 5,000 partitions", partitions: 5000, ..READ_50 },
    Workload {
        name: "kafka-read-1k",
        title: "Apache Kafka: due to read, linger 0, 1,000 records/s",
        rate: 1000,
        variants: &[Contender::OnShard],
        ..ROUND_TRIP
    },
    ROUND_TRIP,
    Workload {
        name: "kafka-copy",
        title: "Apache Kafka: copying 100 B exactly once, a commit every 100 ms",
        destination: Destination::Kafka,
        commit_ms: Some(100),
        ..READ
    },
];
