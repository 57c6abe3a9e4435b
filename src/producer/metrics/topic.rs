//! What has become of one topic's records.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Counter;
use super::errors::ErrorCounts;
use super::group::group;
use crate::protocol::ErrorCode;

group! {
    struct ShardsPart {
        pub errors: ErrorCounts,
        pub budget_linger_us: Counter,
    }

    /// What has become of one topic's records since it was opened, on all shards.
    pub struct TopicMetrics {
        /// The topic's name.
        pub name: String,
        /// Sends that were refused, for any reason. A call for many records counts once.
        pub sends_refused: u64,
        /// How many batches the brokers have answered with each error, whether or not a retry helped.
        pub errors: Vec<(ErrorCode, u64)>,
        /// The age in microseconds of the oldest record that has no outcome yet, or 0.
        pub oldest_record_us: u64,
        /// The linger that a latency budget has chosen last, in microseconds: the shortest of any shard's.
        pub budget_linger_us: u64,
        /// Tells it from a topic of the same name that was closed.
        pub(super) opening: u64,
    }

    counters {
        /// Records that were acknowledged.
        records_delivered,
        /// Records that were accepted and then not delivered.
        records_failed,
        /// Those of the failed records whose deadline had passed.
        records_expired,
        /// Batches that were acknowledged.
        batches,
        /// Those of the batches that did not linger, because the latency budget could not be met.
        batches_over_budget,
        /// The encoded records of the acknowledged batches, before compression.
        bytes_plain,
        /// The encoded records of the acknowledged batches, as they were sent.
        bytes_sent,
        /// Attempts at a batch after its first.
        retries,
        /// Microseconds that sends have waited for memory.
        memory_wait_us,
    }
    distributions<5> {
        /// Microseconds from a batch's opening until its acknowledgement, weighted by records; up to 3% high.
        latency_us,
    }
}

/// Senders write it, so it has a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Refusals(AtomicU64);

pub(crate) struct LiveTopicMetrics {
    pub shards: Box<[ShardsPart]>,
    refusals: Box<Refusals>,
    opening: u64,
}

impl LiveTopicMetrics {
    /// `opening` counts the topics that the producer has opened.
    pub fn new(shards: usize, opening: u64) -> Self {
        Self { shards: (0..shards).map(|_| ShardsPart::default()).collect(), refusals: Box::default(), opening }
    }

    pub fn count_refusal(&self) {
        self.refusals.0.fetch_add(1, Relaxed);
    }

    pub fn read(&self, name: &str, oldest_record_us: u64) -> TopicMetrics {
        let lingers = self.shards.iter().filter(|it| it.batches.get() > 0).map(|it| it.budget_linger_us.get());
        let mut snapshot = TopicMetrics {
            name: name.into(),
            sends_refused: self.refusals.0.load(Relaxed),
            oldest_record_us,
            budget_linger_us: lingers.min().unwrap_or(0),
            opening: self.opening,
            ..TopicMetrics::default()
        };
        for part in &self.shards {
            part.add_counts_to(&mut snapshot);
            part.errors.add_to(&mut snapshot.errors);
        }
        snapshot
    }
}
