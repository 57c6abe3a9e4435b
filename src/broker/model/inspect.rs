//! Looking inside the cluster without changing it.

use super::storage::Partition;
use super::{Api, Cluster, Isolation, NodeId, StoredRecord};

/// Totals of what producers have sent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Records appended.
    pub records: u64,
    /// Batches appended.
    pub batches: u64,
    /// The size of those batches as they were sent.
    pub bytes: u64,
    /// Batches that were recognized as retries, and so not appended again.
    pub duplicate_batches: u64,
}

impl Cluster {
    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn request_count(&self, api: Api) -> u64 {
        self.request_counts[api as usize]
    }

    pub fn partition_count(&self, topic: &str) -> Option<u32> {
        self.topics.named(topic).map(|topic| topic.partitions.len() as u32)
    }

    pub fn leader(&self, topic: &str, partition: u32) -> Option<NodeId> {
        self.partition(topic, partition).map(|partition| partition.leader)
    }

    pub fn records(&self, topic: &str, partition: u32, isolation: Isolation) -> Vec<StoredRecord> {
        self.partition(topic, partition).map(|partition| partition.records(isolation)).unwrap_or_default()
    }

    fn partition(&self, topic: &str, partition: u32) -> Option<&Partition> {
        self.topics.named(topic)?.partitions.get(partition as usize)
    }
}
