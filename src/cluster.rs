//! What the producer knows of the cluster. The control thread learns it; senders and shards read it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use uuid::Uuid;

use crate::accumulator::Queue;
use crate::config::{Address, Compression};
use crate::error::Error;
use crate::partition::Chooser;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub node: i32,
    /// -1 if the broker gave none that can be trusted.
    pub epoch: i32,
}

impl Leader {
    pub fn new(node: i32, epoch: i32) -> Option<Self> {
        (node >= 0).then_some(Self { node, epoch })
    }
}

/// One metadata reply.
pub(crate) struct Routes {
    pub brokers: BTreeMap<i32, Address>,
    pub topics: Vec<TopicRoute>,
}

pub(crate) struct TopicRoute {
    pub table: Arc<TopicTable>,
    /// Nil before Kafka 2.8.
    pub id: Uuid,
    pub leaders: Result<Vec<Option<Leader>>, Error>,
}

/// A topic as senders see it. It lives as long as the producer.
pub(crate) struct TopicTable {
    pub name: Arc<str>,
    /// Topics are numbered in the order in which they were opened.
    pub number: usize,
    pub compression: Compression,
    pub limits: Limits,
    pub chooser: Chooser,
    /// Partitions go to the shards in turn, starting with this one, and stay there for life.
    pub first_shard: usize,
    pub shards: usize,
    /// Only grows, so that a sender never sees a queue disappear.
    pub queues: boxcar::Vec<Arc<Queue>>,
    /// At most `queues.count()`; less, if the topic was made again with fewer partitions.
    pub partitions: AtomicU32,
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

impl TopicTable {
    #[inline]
    pub fn partition_count(&self) -> u32 {
        self.partitions.load(Ordering::Acquire)
    }

    pub fn shard_of(&self, partition: u32) -> usize {
        (self.first_shard + partition as usize) % self.shards
    }

    #[inline]
    pub fn queue(&self, partition: u32) -> &Queue {
        &self.queues[partition as usize]
    }
}

pub(crate) fn is_topic_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=249).contains(&name.len()) && name.bytes().all(is_allowed) && name != "." && name != ".."
}
