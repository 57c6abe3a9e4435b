//! One record's place in a batch, from the moment it is reserved until it is committed.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::SLAB_BYTES;
use super::cursor::Cursor;
use super::pool::Pool;
use super::prefetch;
use super::slab::{OpenBatch, OutcomeSignal, flag};
use crate::protocol::batch::Placement;
use crate::runtime::sync::primitives::Ordering::{Relaxed, Release};

const PREFETCH_AHEAD_BYTES: usize = 320;
const PREFETCH_BYTES_MAX: usize = 1024;

/// The sole right to a range of a batch's bytes. The shard cannot take the batch while this lives.
///
/// Dropping a claim without committing it, as a failed or panicking serializer does, aborts it: its bytes are marked,
/// and the shard cuts them out.
pub(crate) struct Claim<'a> {
    pool: &'a Pool,
    head: u32,
    /// Where the range starts. The offset may be the slab's very end.
    slab: u32,
    offset: usize,
    pub placement: Placement,
    timestamp: i64,
}

impl<'a> Claim<'a> {
    #[inline]
    pub(super) fn new(
        pool: &'a Pool,
        batch: OpenBatch,
        slab: u32,
        offset: usize,
        placement: Placement,
        timestamp: i64,
    ) -> Self {
        Self { pool, head: batch.head, slab, offset, placement, timestamp }
    }

    /// The part of the range that lies in its first slab: all of it, for a claim in the tail.
    #[inline(always)]
    pub fn first_part(&mut self) -> &mut [u8] {
        let length = self.placement.record_bytes().min(SLAB_BYTES - self.offset);
        // SAFETY: the exchange that made this claim gave the range to nobody else, and it lies within the slab.
        unsafe { std::slice::from_raw_parts_mut(self.pool.bytes(self.slab).add(self.offset), length) }
    }

    pub fn cursor(&mut self) -> Cursor<'_> {
        // SAFETY: the range is ours alone, its slabs are linked, and the cursor borrows the claim.
        unsafe { Cursor::over_slabs(self.pool, self.head, self.slab, self.offset, self.placement.record_bytes()) }
    }

    /// The signal that will carry the batch's outcome.
    pub fn track(&self) -> Arc<OutcomeSignal> {
        let commits = &self.pool.slab(self.head).head.commits;
        if commits.load(Relaxed) & flag::TRACKED == 0 {
            commits.fetch_or(flag::TRACKED, Relaxed);
        }
        // SAFETY: the shard replaces the signal only after every claim, this one too, has been counted.
        unsafe { &*self.pool.side_data(self.head).outcome.get() }.clone()
    }

    /// The whole range must have been written.
    #[inline(always)]
    pub fn commit(self) {
        let max_timestamp = &self.pool.slab(self.head).head.max_timestamp;
        if self.timestamp as u64 > max_timestamp.load(Relaxed) {
            max_timestamp.fetch_max(self.timestamp as u64, Relaxed);
        }
        self.count();
        // The records that follow are likely to be of the same size, and the next slab is often the neighbour.
        let length = self.placement.record_bytes();
        let ahead = self.pool.bytes(self.slab).wrapping_add(self.offset + length + PREFETCH_AHEAD_BYTES);
        prefetch::for_writing(ahead, length.min(PREFETCH_BYTES_MAX));
        std::mem::forget(self);
    }

    /// Release pairs with the shard's acquiring read of the count, and so publishes the record's bytes.
    #[inline]
    fn count(&self) {
        if self.pool.slab(self.head).head.commits.fetch_add(1, Release) & flag::WATCHED != 0 {
            self.pool.doorbell.ring();
        }
    }

    #[cold]
    fn abort(&mut self) {
        let placement = self.placement;
        placement.put_aborted(&mut self.cursor());
        self.pool.slab(self.head).head.commits.fetch_or(flag::ABORTED, Relaxed);
        self.count();
    }
}

impl Drop for Claim<'_> {
    /// Working on a copy keeps the claim's address from escaping, so that the usual path can hold it in registers.
    #[inline(always)]
    fn drop(&mut self) {
        ManuallyDrop::new(Self { ..*self }).abort();
    }
}
