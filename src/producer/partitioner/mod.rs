//! Which partition a record goes to.

mod hash;
mod murmur2;
mod sticky;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use hash::hash_key;
pub(crate) use murmur2::java_hash;
pub(crate) use sticky::StickyChoice;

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

/// A user's own choice of partition. It runs on the sending thread, for each record that names no partition.
///
/// ```
/// // Keep alerts on partition 0, and leave the rest to the built-in rules.
/// let builder = kafring::Producer::builder("localhost:9092")
///     .partitioner(|_topic: &str, key: Option<&[u8]>, _partitions: u32| key?.starts_with(b"alert").then_some(0));
/// ```
pub trait Partitioner: Send + Sync + 'static {
    /// Returns a partition below `partitions`, or `None` to leave the choice to [`KeyHash`] and [`Keyless`].
    fn partition(&self, topic: &str, key: Option<&[u8]>, partitions: u32) -> Option<u32>;
}

impl<F: Fn(&str, Option<&[u8]>, u32) -> Option<u32> + Send + Sync + 'static> Partitioner for F {
    fn partition(&self, topic: &str, key: Option<&[u8]>, partitions: u32) -> Option<u32> {
        self(topic, key, partitions)
    }
}

/// Threads that are not shards share this many sticky choices, so that they seldom meet on one partition.
const THREAD_CHOICES: usize = 8;

/// One topic's memory of where records without a key have been going.
pub(crate) struct KeylessPartitioner {
    /// Those of other threads, and then each shard's.
    choices: Box<[StickyChoice]>,
    turn: NextPartition,
    next_seed: AtomicU64,
}

/// The counter of `Keyless::RoundRobin`.
#[repr(align(64))]
struct NextPartition(AtomicU64);

impl KeylessPartitioner {
    pub fn new(shards: usize, rng: &mut fastrand::Rng) -> Self {
        Self {
            choices: (0..THREAD_CHOICES + shards).map(|_| StickyChoice::new(rng.u64(..))).collect(),
            turn: NextPartition(AtomicU64::new(rng.u32(..).into())),
            next_seed: AtomicU64::new(rng.u64(..)),
        }
    }

    /// For a writer.
    pub fn new_choice(&self) -> StickyChoice {
        StickyChoice::new(fastrand::Rng::with_seed(self.next_seed.fetch_add(1, Relaxed)).u64(..))
    }

    /// Which of the [`choices`](Self::choices) is a thread's.
    #[inline]
    pub fn choice_number(shard: Option<usize>, thread: usize) -> usize {
        shard.map_or(thread % THREAD_CHOICES, |shard| THREAD_CHOICES + shard)
    }

    #[inline]
    pub fn choices(&self) -> &[StickyChoice] {
        &self.choices
    }

    pub fn take_turn(&self, partitions: u32) -> u32 {
        (self.turn.0.fetch_add(1, Relaxed) % u64::from(partitions)) as u32
    }

    /// A record that was refused gives its turn back, so that the counts stay even.
    pub fn return_turn(&self) {
        self.turn.0.fetch_sub(1, Relaxed);
    }
}
