//! What one shard has done, and what waits in it.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use super::Counter;
use super::group::group;
use crate::prefetch;
use crate::runtime::Instant;

const CHUNK_SLOTS: usize = 32;

group! {
    struct LiveMetrics {}

    /// What one shard has done since the producer was built.
    pub struct ShardMetrics {
        /// The shard's share of `buffer.memory`.
        pub buffer_bytes: u64,
        /// How much of that is in use now.
        pub buffer_bytes_used: u64,
    }

    counters {
        /// Records that were acknowledged.
        records_delivered,
        /// Records that were accepted and then not delivered.
        records_failed,
        /// Records that were written to the spool.
        records_spooled,
        /// Spooled records that were acknowledged, and may have been in the log before.
        records_possibly_repeated,
        /// Batches that were acknowledged.
        batches,
        /// Produce requests that were sent.
        requests,
        /// The encoded records of the acknowledged batches, before compression.
        bytes_plain,
        /// The encoded records of the acknowledged batches, as they were sent.
        bytes_sent,
        /// Attempts at a batch after its first.
        retries,
        /// Batches that were cut in two because a broker found them too large.
        splits,
        /// Connections that failed or could not be made.
        connection_errors,
        /// Milliseconds for which brokers have asked for a pause, to enforce a quota.
        throttle_ms,
        /// Writes that the kernel took only in part, because the socket's buffer was full.
        short_sends,
        /// Times that the shard went to sleep and was woken.
        wakeups,
    }
    distributions<7> {
        /// Microseconds from a batch's opening until it was sealed, weighted by records.
        batching_us,
        /// Microseconds from the sealing of a batch until its last attempt began, weighted by records.
        queued_us,
        /// Microseconds from a batch's last attempt until its acknowledgement, weighted by records.
        on_wire_us,
        /// The size of the acknowledged batches as they were sent.
        batch_bytes,
    }
}

impl LiveMetrics {
    pub fn read(&self, buffer_bytes: usize, buffer_bytes_used: usize) -> ShardMetrics {
        let (buffer_bytes, buffer_bytes_used) = (buffer_bytes as u64, buffer_bytes_used as u64);
        let mut snapshot = ShardMetrics { buffer_bytes, buffer_bytes_used, ..ShardMetrics::default() };
        self.add_counts_to(&mut snapshot);
        snapshot
    }
}

impl ShardMetrics {
    /// Plain bytes for each byte sent: 1 without compression.
    pub fn compression_ratio(&self) -> f64 {
        if self.bytes_sent == 0 { 1.0 } else { self.bytes_plain as f64 / self.bytes_sent as f64 }
    }

    pub(super) fn add(mut self, other: &Self) -> Self {
        self.add_counts(other);
        self.buffer_bytes += other.buffer_bytes;
        self.buffer_bytes_used += other.buffer_bytes_used;
        self
    }
}

/// Since when each of a shard's partitions has had records without an outcome, and for which broker. By slot.
#[derive(Default)]
pub(crate) struct Backlogs {
    /// In chunks, so that a slot's address is known without waiting for its cache line.
    chunks: boxcar::Vec<Box<[Backlog; CHUNK_SLOTS]>>,
}

#[derive(Default)]
struct Backlog {
    oldest: Counter,
    leader: AtomicI32,
}

impl Backlogs {
    pub fn set_leader(&self, slot: usize, node: Option<i32>) {
        while self.get(slot).is_none() {
            self.chunks.push(Default::default());
        }
        self.get(slot).inspect(|backlog| backlog.leader.store(node.unwrap_or(-1), Relaxed));
    }

    /// The slot must have been given its leader, or none.
    pub fn set_oldest(&self, slot: usize, opened_at: Option<Instant>) {
        self.get(slot).inspect(|backlog| backlog.oldest.set(Instant::to_bits(opened_at)));
    }

    #[inline]
    pub fn prefetch(&self, slot: usize) {
        self.get(slot).inspect(|&backlog| prefetch::value(backlog));
    }

    /// The leader, and the age in microseconds, if any record waits.
    pub fn read(&self, slot: usize, now: Instant) -> Option<(i32, u64)> {
        let (oldest, node) = self.get(slot).map(|backlog| (backlog.oldest.get(), backlog.leader.load(Relaxed)))?;
        Some((node, (now - Instant::from_bits(oldest)?).as_micros() as u64))
    }

    #[inline]
    fn get(&self, slot: usize) -> Option<&Backlog> {
        self.chunks.get(slot / CHUNK_SLOTS).map(|chunk| &chunk[slot % CHUNK_SLOTS])
    }
}
