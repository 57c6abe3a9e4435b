//! A place in a shared batch, from the moment it is reserved until it is committed.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::word::OpenBatch;
use crate::accumulator::memory::flag;
use crate::accumulator::{Claim, ClaimError, ClaimRequest, Cursor, OutcomeSignal, Pool, checksum, prefetch};
use crate::protocol::batch::{Placement, put_aborted};
use crate::runtime::sync::primitives::Ordering::{Relaxed, Release};

/// The sole right to a range of a batch's bytes, for one record or a run of them. The shard cannot take the batch while
/// this lives. If it is dropped without a commit, its bytes are marked, and the shard cuts them out.
pub(crate) struct ClaimedRange<'a> {
    pub(super) pool: &'a Pool,
    /// The batch before the claim. The range starts where its last extent is used up to, which may be at its very end.
    pub(super) batch: OpenBatch,
    pub(super) records: u32,
    pub(super) bytes: usize,
    pub(super) max_timestamp: i64,
}

impl ClaimedRange<'_> {
    /// Gives the place of the range's nth record.
    #[inline(always)]
    pub fn placer(&self) -> impl Fn(u32, ClaimRequest) -> Placement + use<> {
        let OpenBatch { records, base_timestamp, .. } = self.batch;
        move |nth, request| Placement::new(request.content_bytes, records + nth, request.timestamp - base_timestamp)
    }

    pub fn records(&self) -> u32 {
        self.records
    }

    /// The part of the range that lies in its first extent.
    #[inline(always)]
    pub fn first_part(&mut self) -> &mut [u8] {
        // SAFETY: the exchange that made this claim gave the range to nobody else, and it lies within the extent.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.bytes.min(self.batch.room)) }
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        self.pool.bytes(self.batch.tail).wrapping_add(self.batch.used)
    }

    fn cursor(&mut self) -> Cursor<'_> {
        // SAFETY: the range is ours alone, its extents are linked, and the cursor borrows the claim.
        unsafe { Cursor::over_slabs(self.pool, self.batch.head, self.batch.tail, self.batch.used, self.bytes) }
    }

    /// The whole range must have been written.
    #[inline(always)]
    pub fn commit(self) {
        let range = ManuallyDrop::new(self);
        let max_timestamp = &range.pool.slab(range.batch.head).head.max_timestamp;
        if range.max_timestamp as u64 > max_timestamp.load(Relaxed) {
            max_timestamp.fetch_max(range.max_timestamp as u64, Relaxed);
        }
        range.count();
        prefetch::after_record(range.start().wrapping_add(range.bytes), range.bytes);
    }

    /// Release pairs with the shard's acquiring read of the count, and so publishes the bytes.
    #[inline(always)]
    fn count(&self) {
        if self.pool.slab(self.batch.head).head.commits.fetch_add(self.records, Release) & flag::WATCHED != 0 {
            self.pool.doorbell.ring();
        }
    }

    #[cold]
    fn abort(&mut self) {
        put_aborted(self.bytes, &mut self.cursor());
        self.pool.slab(self.batch.head).head.commits.fetch_or(flag::ABORTED, Relaxed);
        self.count();
    }
}

impl Drop for ClaimedRange<'_> {
    /// Working on a copy keeps the claim's address from escaping, so that the usual path can hold it in registers.
    #[inline(always)]
    fn drop(&mut self) {
        ManuallyDrop::new(Self { ..*self }).abort();
    }
}

/// One record's range.
pub(crate) struct SharedClaim<'a> {
    pub(super) range: ClaimedRange<'a>,
    pub(super) placement: Placement,
    /// The batch's new last extent, if this claim added it and found all earlier claims committed.
    pub(super) checksum_to: Option<u32>,
}

impl Claim for SharedClaim<'_> {
    #[inline(always)]
    fn placement(&self) -> Placement {
        self.placement
    }

    #[inline(always)]
    fn first_part(&mut self) -> &mut [u8] {
        self.range.first_part()
    }

    fn cursor(&mut self) -> Cursor<'_> {
        self.range.cursor()
    }

    #[inline]
    fn track(&self) -> Arc<OutcomeSignal> {
        // SAFETY: the shard renews the signal only after every claim, this one too, has been counted.
        unsafe { self.range.pool.track(self.range.batch.head) }
    }

    #[inline(always)]
    fn commit(self) -> Result<(), ClaimError> {
        if let Some(tail) = self.checksum_to {
            // SAFETY: our record reaches into `tail` and is written, and all before it are committed.
            unsafe { checksum::advance(self.range.pool, self.range.batch.head, tail) };
        }
        self.range.commit();
        Ok(())
    }
}
