//! Which partition a record goes to.

mod hash;
mod sticky;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use hash::hash_key;
pub(crate) use sticky::Lane;

/// A user's own choice of partition. It runs on the sending thread, for each record that names no partition.
///
/// ```
/// // Keep alerts on partition 0, and leave the rest to the built-in rules.
/// let builder = kafring::Producer::builder("localhost:9092")
///     .partitioner(|_topic: &str, key: Option<&[u8]>, _partitions: u32| key?.starts_with(b"alert").then_some(0));
/// ```
pub trait Partitioner: Send + Sync + 'static {
    /// Returns a partition below `partitions`, or `None` to leave the choice to [`KeyHash`](crate::KeyHash) and
    /// [`Keyless`](crate::Keyless).
    fn partition(&self, topic: &str, key: Option<&[u8]>, partitions: u32) -> Option<u32>;
}

impl<F: Fn(&str, Option<&[u8]>, u32) -> Option<u32> + Send + Sync + 'static> Partitioner for F {
    fn partition(&self, topic: &str, key: Option<&[u8]>, partitions: u32) -> Option<u32> {
        self(topic, key, partitions)
    }
}

/// Threads that are not shards share this many lanes, so that they seldom meet on one partition.
const THREAD_LANES: usize = 8;

/// One topic's memory of where records without a key have been going.
pub(crate) struct Chooser {
    thread_lanes: [Lane; THREAD_LANES],
    shard_lanes: Box<[Lane]>,
    turn: Turn,
}

#[repr(align(64))]
struct Turn(AtomicU64);

impl Chooser {
    pub fn new(shards: usize, rng: &mut fastrand::Rng) -> Self {
        Self {
            thread_lanes: std::array::from_fn(|_| Lane::new(rng.u64(..))),
            shard_lanes: (0..shards).map(|_| Lane::new(rng.u64(..))).collect(),
            turn: Turn(AtomicU64::new(rng.u32(..).into())),
        }
    }

    #[inline]
    pub fn lane(&self, shard: Option<usize>, thread: usize) -> &Lane {
        shard.map_or(&self.thread_lanes[thread % THREAD_LANES], |shard| &self.shard_lanes[shard])
    }

    pub fn take_turn(&self, partitions: u32) -> u32 {
        (self.turn.0.fetch_add(1, Relaxed) % u64::from(partitions)) as u32
    }

    /// A record that was refused gives its turn back, so that the counts stay even.
    pub fn return_turn(&self) {
        self.turn.0.fetch_sub(1, Relaxed);
    }
}
