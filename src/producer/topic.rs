//! A topic as all the producer's threads see it. The control thread makes it; senders and shards read it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use crate::accumulator::Queues;
use crate::producer::partitioner::KeylessPartitioner;
use crate::protocol::batch::Compression;
use crate::runtime::sync::Doorbell;

/// It lives as long as the producer.
pub(crate) struct SharedTopic {
    pub name: Arc<str>,
    /// Topics are numbered in the order in which they were opened.
    pub number: usize,
    pub compression: Compression,
    pub limits: Limits,
    pub keyless: KeylessPartitioner,
    /// Partitions go to the shards in turn, starting with this one, and stay there for life.
    pub first_shard: usize,
    pub shards: usize,
    pub queues: Arc<Queues>,
    /// At most `queues.count()`; less, if the topic was made again with fewer partitions.
    pub partitions: AtomicU32,
    /// How many of its accepted records have failed.
    pub failed_records: AtomicU64,
    pub refresh: Arc<RefreshRequest>,
}

/// Lets a sender ask for fresh metadata, however often, without allocating.
pub(crate) struct RefreshRequest {
    is_made: AtomicBool,
    control: Arc<Doorbell>,
}

impl RefreshRequest {
    pub fn new(control: Arc<Doorbell>) -> Self {
        Self { is_made: AtomicBool::new(false), control }
    }

    pub fn make(&self) {
        self.is_made.store(true, Ordering::Relaxed);
        self.control.ring();
    }

    pub fn take(&self) -> bool {
        self.is_made.swap(false, Ordering::Relaxed)
    }
}

/// Sizes in bytes that follow from the settings.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub batch: usize,
    /// Of a record's key, value and headers.
    pub content: usize,
    /// The setting that `content` follows from.
    pub content_setting: &'static str,
}

impl SharedTopic {
    #[inline]
    pub fn partition_count(&self) -> u32 {
        self.partitions.load(Ordering::Acquire)
    }

    pub fn shard_of(&self, partition: u32) -> usize {
        (self.first_shard + partition as usize) % self.shards
    }
}
