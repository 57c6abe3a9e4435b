//! The settings that are a choice among a few values.

use std::time::Duration;

/// Who must have a batch before it counts as delivered (`acks`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Acks {
    /// `0`: nobody. A batch counts as delivered once the kernel has taken it, and gets no offset.
    None,
    /// `1`: the partition's leader.
    Leader,
    /// `all`: every in-sync replica.
    #[default]
    All,
}

/// How batches are compressed (`compression.type`). A batch that does not shrink is sent plain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    #[default]
    None,
    /// gzip at level 6.
    Gzip,
    /// gzip at a level from 1 to 9.
    GzipLevel(i32),
    /// Snappy.
    Snappy,
    /// LZ4's fast coder, which has no levels.
    Lz4,
    /// Zstandard at level 3. Needs the `zstd` feature.
    Zstd,
    /// Zstandard at a level from -131072 to 22. Needs the `zstd` feature.
    ZstdLevel(i32),
}

/// How a record's key picks its partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KeyHash {
    /// murmur2, as in Kafka's Java client.
    #[default]
    Murmur2,
    /// CRC-32, as in librdkafka's default `consistent_random`. An empty key counts as no key.
    Crc32,
    /// FNV-1a, as in librdkafka's `fnv1a_random` and in Sarama.
    Fnv1a,
    /// Keys play no part: every record is placed as if it had none.
    Ignore,
}

/// How a record without a key picks its partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Keyless {
    /// Stay on one partition for `batch.size` bytes, then draw another, favouring short queues (KIP-794).
    #[default]
    Adaptive,
    /// As `Adaptive`, but every partition that has a leader is equally likely.
    Sticky,
    /// Each record goes to the next partition. Even to the record, at the price of smaller batches.
    RoundRobin,
    /// Treat a missing key as an empty one, and hash that, as librdkafka's `consistent`, `murmur2` and `fnv1a` do.
    HashAsEmpty,
}

/// What a shard does when it has no work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Idle {
    /// Sleep in the kernel. The send that wakes the shard pays for one system call.
    #[default]
    Park,
    /// Poll for this long after the last work, then sleep.
    SpinThenPark(Duration),
    /// Never sleep. This takes a whole core, and sends make no system call at all.
    BusyPoll,
}

/// How shards reach their sockets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IoDriver {
    /// io_uring where the kernel allows it; otherwise epoll, with one warning.
    #[default]
    Auto,
    /// io_uring, or an error from `build`.
    IoUring,
    /// epoll, on plain threads.
    Epoll,
}
