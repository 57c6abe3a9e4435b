//! Keeps a partition whose batches cannot leave from taking the whole pool.
//!
//! Batches leave in order, so all those behind one with an uncommitted claim wait for that sender. Senders watch for
//! this themselves, because they can fill the pool before the shard has looked. All of it is a hint: a lost or stale
//! update only moves the point at which a record is refused.

use super::PartitionQueue;
use crate::accumulator::SLAB_BYTES;
use crate::accumulator::memory::{Head, Size, flag};
use crate::runtime::sync::primitives::AtomicU32;
use crate::runtime::sync::primitives::Ordering::Relaxed;

#[derive(Default)]
pub(in crate::accumulator) struct Stall {
    /// One more than the head of a sealed batch that lacked a commit, or 0.
    suspect: AtomicU32,
}

impl Stall {
    /// For whoever has just sealed the batch at `head`.
    pub fn note_sealed(&self, head: u32, size: Size, queue: &PartitionQueue) {
        match self.stalled(queue) {
            Some(stalled) => _ = stalled.slabs_behind.fetch_add(size.bytes().div_ceil(SLAB_BYTES) as u32, Relaxed),
            None if lacks_commit(head, queue) => self.suspect.store(head + 1, Relaxed),
            None => {}
        }
    }

    /// For the shard, which sees a stall that began while an earlier one lasted.
    pub fn suspect(&self, head: u32, queue: &PartitionQueue) {
        if self.stalled(queue).is_none() {
            self.suspect.store(head + 1, Relaxed);
        }
    }

    pub fn forget(&self) {
        self.suspect.store(0, Relaxed);
    }

    /// Whether what waits behind the stall is as much as the pool has left.
    pub fn has_used_its_share(&self, queue: &PartitionQueue) -> bool {
        let bytes_behind = |stalled: &Head| stalled.slabs_behind.load(Relaxed) as usize * SLAB_BYTES;
        self.stalled(queue).is_some_and(|stalled| bytes_behind(stalled) >= queue.pool().free_bytes())
    }

    /// The suspect's head, while it still lacks a commit.
    fn stalled<'a>(&self, queue: &'a PartitionQueue) -> Option<&'a Head> {
        let head = self.suspect.load(Relaxed).checked_sub(1)?;
        let slab = queue.pool().slab(head);
        // The slab may head another batch by now. If that is ours and is stalled too, it will do.
        let lasts = slab.slot.load(Relaxed) as usize == queue.slot() && lacks_commit(head, queue);
        if !lasts {
            let _ = self.suspect.compare_exchange(head + 1, 0, Relaxed, Relaxed);
        }
        lasts.then_some(&slab.head)
    }
}

fn lacks_commit(head: u32, queue: &PartitionQueue) -> bool {
    let description = &queue.pool().slab(head).head;
    let (commits, records) = (description.commits.load(Relaxed), Size(description.size.load(Relaxed)).records());
    // As a rule the head has them all, and the lone word need not be read.
    commits & flag::EXCLUSIVE == 0 && commits & flag::COUNT_MASK < records && queue.committed(head) < records
}
