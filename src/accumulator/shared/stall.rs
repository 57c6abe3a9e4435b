//! Keeps a partition whose batches cannot leave from taking the whole pool.
//!
//! Batches leave in order, so all those behind one with an uncommitted claim wait for that sender. Senders watch for
//! this themselves, because they can fill the pool before the shard has looked. All of it is a hint: a lost or stale
//! update only moves the point at which a record is refused.

use crate::accumulator::memory::{Size, flag};
use crate::accumulator::{Pool, SLAB_BYTES};
use crate::runtime::sync::primitives::Ordering::Relaxed;
use crate::runtime::sync::primitives::{AtomicU32, AtomicU64};

#[derive(Default)]
pub(in crate::accumulator) struct Stall {
    /// The serial of a sealed batch that lacked a commit, above one more than its head; or 0.
    suspect: AtomicU64,
    /// The slabs of the batches that have been sealed behind it.
    slabs_behind: AtomicU32,
}

impl Stall {
    /// For whoever has just sealed the batch at `head`.
    pub fn note_sealed(&self, head: u32, size: Size, slot: u32, pool: &Pool) {
        if self.lasts(slot, pool) {
            self.slabs_behind.fetch_add(size.bytes().div_ceil(SLAB_BYTES) as u32, Relaxed);
        } else if lacks_commit(head, pool) {
            self.watch(head, pool);
        }
    }

    /// For the shard, which sees a stall that began while an earlier one lasted.
    pub fn suspect(&self, head: u32, pool: &Pool) {
        if !self.lasts(pool.slab(head).slot.load(Relaxed), pool) {
            self.watch(head, pool);
        }
    }

    pub fn forget(&self) {
        self.suspect.store(0, Relaxed);
    }

    /// Whether what waits behind the stall is as much as the pool has left.
    pub fn has_used_its_share(&self, slot: u32, pool: &Pool) -> bool {
        self.lasts(slot, pool) && self.slabs_behind.load(Relaxed) as usize * SLAB_BYTES >= pool.free_bytes()
    }

    fn watch(&self, head: u32, pool: &Pool) {
        self.slabs_behind.store(0, Relaxed);
        self.suspect.store(u64::from(pool.slab(head).serial.load(Relaxed)) << 32 | u64::from(head + 1), Relaxed);
    }

    fn lasts(&self, slot: u32, pool: &Pool) -> bool {
        let suspect = self.suspect.load(Relaxed);
        let Some(head) = (suspect as u32).checked_sub(1) else { return false };
        // The slab may belong to another batch by now.
        let is_same = pool.slab(head).serial.load(Relaxed) == (suspect >> 32) as u32
            && pool.slab(head).slot.load(Relaxed) == slot;
        let lasts = is_same && lacks_commit(head, pool);
        if !lasts {
            let _ = self.suspect.compare_exchange(suspect, 0, Relaxed, Relaxed);
        }
        lasts
    }
}

fn lacks_commit(head: u32, pool: &Pool) -> bool {
    let head = &pool.slab(head).head;
    let (committed, flags) = head.committed();
    flags & flag::EXCLUSIVE == 0 && committed < Size(head.size.load(Relaxed)).records()
}
