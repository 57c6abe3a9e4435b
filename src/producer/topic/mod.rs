//! A topic as all the producer's threads see it. The control thread makes it; senders and shards read it.

mod unassigned;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

pub(crate) use unassigned::{Admission, Unassigned};

use crate::accumulator::{PartitionQueue, Queues};
use crate::producer::error::Error;
use crate::producer::metrics::LiveTopicMetrics;
use crate::producer::outcome::{OutcomeQueue, TopicFailure};
use crate::producer::partitioner::KeylessPartitioner;
use crate::producer::settings::TopicPolicy;
use crate::protocol::batch::ShortLimit;
pub(crate) use crate::protocol::batch::UNASSIGNED;
use crate::runtime::sync::{Doorbell, Listener};

pub(crate) struct SharedTopic {
    pub name: Arc<str>,
    /// Its place in each shard's list of topics. Once it is closed, another gets that.
    pub number: usize,
    pub policy: TopicPolicy,
    pub limits: Limits,
    pub keyless: KeylessPartitioner,
    /// Partitions go to the shards in turn, starting with this one, and stay there for life.
    pub first_shard: usize,
    pub shards: usize,
    pub queues: Arc<Queues>,
    /// At most `queues.count()`; less, if the topic was made again with fewer partitions. It is 0 while
    /// records go to `unassigned`.
    pub partitions: AtomicU32,
    pub unassigned: Option<Unassigned>,
    /// Whether any of its records has had a deadline.
    pub has_deadlines: AtomicBool,
    pub is_closed: AtomicBool,
    /// Each shard's last failure, once all have let go of the topic.
    pub closed: Listener<Result<Vec<TopicFailure>, Error>>,
    /// How many of its accepted records have failed.
    pub failed_records: AtomicU64,
    pub refresh: Arc<RefreshRequest>,
    pub outcomes: Arc<OutcomeQueue>,
    pub metrics: LiveTopicMetrics,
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
    /// As `content`, for a record with a tag, whose page needs memory too.
    pub tagged_content: usize,
    /// Of a record on the short path: `content` at most, and 0 if no record may take that.
    pub short_content: ShortLimit,
}

impl SharedTopic {
    #[inline]
    pub fn partition_count(&self) -> u32 {
        self.partitions.load(Ordering::Acquire)
    }

    pub fn shard_of(&self, partition: u32) -> usize {
        if partition == UNASSIGNED { self.first_shard } else { (self.first_shard + partition as usize) % self.shards }
    }

    /// `None` if the topic has never had that partition.
    pub fn queue(&self, partition: u32) -> Option<&PartitionQueue> {
        if partition == UNASSIGNED { self.unassigned.as_ref()?.queues.get(0) } else { self.queues.get(partition) }
    }

    /// Each queue's shard, and its slot there.
    pub fn slots(&self) -> impl Iterator<Item = (usize, usize)> {
        let partitions = (0..self.queues.count()).chain([UNASSIGNED]);
        partitions.filter_map(|partition| Some((self.shard_of(partition), self.queue(partition)?.slot())))
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    pub fn invalid_partition(&self, partition: u32, partitions: u32) -> Error {
        Error::InvalidPartition { topic: self.name.clone(), partition, partitions }
    }
}
