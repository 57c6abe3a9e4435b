//! Keeps a partition whose batches cannot leave from taking the whole pool.
//!
//! Batches leave in order, so all those behind one with an uncommitted claim wait for that sender. Senders watch for
//! this themselves, because they can fill the pool before the shard has looked. All of it is a hint: a lost or stale
//! update, or a count that is still in the lone word, only moves the point at which a record is refused.

use crate::accumulator::memory::{Head, Size, flag};
use crate::accumulator::{Pool, SLAB_BYTES};
use crate::runtime::sync::primitives::AtomicU32;
use crate::runtime::sync::primitives::Ordering::Relaxed;

#[derive(Default)]
pub(in crate::accumulator) struct Stall {
    /// One more than the head of a sealed batch that lacked a commit, or 0.
    suspect: AtomicU32,
}

impl Stall {
    /// For whoever has just sealed the batch at `head`.
    pub fn note_sealed(&self, head: u32, size: Size, slot: u32, pool: &Pool) {
        match self.stalled(slot, pool) {
            Some(stalled) => _ = stalled.slabs_behind.fetch_add(size.bytes().div_ceil(SLAB_BYTES) as u32, Relaxed),
            None if lacks_commit(&pool.slab(head).head) => self.suspect.store(head + 1, Relaxed),
            None => {}
        }
    }

    /// For the shard, which sees a stall that began while an earlier one lasted.
    pub fn suspect(&self, head: u32, pool: &Pool) {
        if self.stalled(pool.slab(head).slot.load(Relaxed), pool).is_none() {
            self.suspect.store(head + 1, Relaxed);
        }
    }

    pub fn forget(&self) {
        self.suspect.store(0, Relaxed);
    }

    /// Whether what waits behind the stall is as much as the pool has left.
    pub fn has_used_its_share(&self, slot: u32, pool: &Pool) -> bool {
        self.stalled(slot, pool)
            .is_some_and(|it| it.slabs_behind.load(Relaxed) as usize * SLAB_BYTES >= pool.free_bytes())
    }

    /// The suspect's head, while it still lacks a commit.
    fn stalled<'a>(&self, slot: u32, pool: &'a Pool) -> Option<&'a Head> {
        let suspect = self.suspect.load(Relaxed);
        let slab = pool.slab(suspect.checked_sub(1)?);
        // The slab may head another batch by now. If that is ours and is stalled too, it will do.
        let lasts = slab.slot.load(Relaxed) == slot && lacks_commit(&slab.head);
        if !lasts {
            let _ = self.suspect.compare_exchange(suspect, 0, Relaxed, Relaxed);
        }
        lasts.then_some(&slab.head)
    }
}

fn lacks_commit(head: &Head) -> bool {
    let commits = head.commits.load(Relaxed);
    commits & flag::EXCLUSIVE == 0 && commits & flag::COUNT_MASK < Size(head.size.load(Relaxed)).records()
}
