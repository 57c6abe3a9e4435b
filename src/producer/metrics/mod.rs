//! Counters and histograms. Each shard writes its own, once a batch; any thread can read them without a lock.

mod broker;
mod distribution;
mod errors;
mod group;
#[cfg(feature = "metrics")]
mod publish;
mod shard;
mod spool;
mod topic;

use std::sync::atomic::{AtomicU64, Ordering};

pub use broker::BrokerMetrics;
pub(crate) use broker::LiveBrokerMetrics;
pub use distribution::Distribution;
pub use shard::ShardMetrics;
pub(crate) use shard::{Backlogs, LiveMetrics};
pub use spool::SpoolMetrics;
pub(crate) use topic::LiveTopicMetrics;
pub use topic::TopicMetrics;

/// A number with one writer, which therefore needs no atomic read-modify-write.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.set(self.get() + amount);
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// A snapshot of a producer's metrics. The shards do not stop for it, so its figures may be a batch apart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metrics {
    /// The producer's `client.id`.
    pub client_id: String,
    /// One for each shard, in order.
    pub shards: Vec<ShardMetrics>,
    /// One for each open topic, by name.
    pub topics: Vec<TopicMetrics>,
    /// One for each broker that the cluster has named, by id.
    pub brokers: Vec<BrokerMetrics>,
    /// If the producer has a spool.
    pub spool: Option<SpoolMetrics>,
}

impl Metrics {
    /// All shards added up.
    pub fn total(&self) -> ShardMetrics {
        self.shards.iter().fold(ShardMetrics::default(), ShardMetrics::add)
    }

    /// What has happened since an `earlier` snapshot of the same producer: its counts and distributions are taken off
    /// these. Figures that describe a moment, such as the memory in use, stay.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut interval = self.clone();
        interval.shards.iter_mut().zip(&earlier.shards).for_each(|(shard, before)| shard.subtract(before));
        for topic in &mut interval.topics {
            let before = earlier.topics.binary_search_by(|it| it.name.cmp(&topic.name)).map(|at| &earlier.topics[at]);
            // One that was closed and opened again has started from nothing.
            if let Some(before) = before.ok().filter(|before| before.opening == topic.opening) {
                topic.subtract(before);
                topic.sends_refused = topic.sends_refused.saturating_sub(before.sends_refused);
                errors::subtract(&mut topic.errors, &before.errors);
            }
        }
        for broker in &mut interval.brokers {
            if let Some(before) = earlier.brokers.iter().find(|before| before.node_id == broker.node_id) {
                broker.subtract(before);
                errors::subtract(&mut broker.errors, &before.errors);
            }
        }
        if let Some((spool, before)) = interval.spool.as_mut().zip(earlier.spool.as_ref()) {
            spool.damaged = spool.damaged.saturating_sub(before.damaged);
        }
        interval
    }
}
