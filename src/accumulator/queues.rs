//! One topic's partitions, as senders find them.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::PartitionQueue;
use crate::prefetch;

/// It only grows, so that a sender never sees a queue disappear.
pub(crate) struct Queues {
    id: u64,
    /// Those that the topic was opened with. They lie flat, so that a send finds all it needs in one cache line.
    first: OnceLock<Box<[PartitionQueue]>>,
    added: boxcar::Vec<PartitionQueue>,
}

impl Default for Queues {
    fn default() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), first: OnceLock::new(), added: boxcar::Vec::new() }
    }
}

impl Queues {
    /// Not 0. Unlike their address, no others ever have it.
    #[inline(always)]
    pub(super) fn id(&self) -> u64 {
        self.id
    }

    /// For one thread only.
    pub fn extend(&self, queues: Vec<PartitionQueue>) {
        for queue in self.first.set(queues.into()).err().into_iter().flatten() {
            self.added.push(queue);
        }
    }

    pub fn count(&self) -> u32 {
        (self.first.get().map_or(0, |first| first.len()) + self.added.count()) as u32
    }

    #[inline(always)]
    pub fn get(&self, partition: u32) -> Option<&PartitionQueue> {
        let first = self.first.get()?;
        first.get(partition as usize).or_else(|| self.get_added(partition as usize - first.len()))
    }

    /// For a partition that is about to be used.
    #[inline(always)]
    pub fn prefetch(&self, partition: u32) {
        self.get(partition).inspect(|&queue| prefetch::value(queue));
    }

    #[inline(never)]
    fn get_added(&self, index: usize) -> Option<&PartitionQueue> {
        self.added.get(index)
    }
}

impl std::ops::Index<u32> for Queues {
    type Output = PartitionQueue;

    #[inline]
    fn index(&self, partition: u32) -> &PartitionQueue {
        self.get(partition).expect("a partition that the topic has had")
    }
}

/// Keeps one queue alive.
#[derive(Clone)]
pub(crate) struct QueueRef {
    pub queues: Arc<Queues>,
    pub partition: u32,
}

impl Deref for QueueRef {
    type Target = PartitionQueue;

    #[inline]
    fn deref(&self) -> &PartitionQueue {
        &self.queues[self.partition]
    }
}
