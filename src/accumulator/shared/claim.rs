//! A place in a shared batch, from the moment it is reserved until it is committed.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;

use super::word::OpenBatch;
use super::{PartitionQueue, preemption};
use crate::accumulator::memory::{Head, flag};
use crate::accumulator::{Claim, ClaimError, Cursor, OutcomeSignal, ReservedSlabs, Tag, checksum};
use crate::prefetch;
use crate::protocol::batch::Placement;
use crate::runtime::sync::primitives::Ordering::{Relaxed, Release};

/// The sole right to a range of a batch's bytes, for one record or a run of them. The shard cannot take the batch until
/// it is committed.
pub(super) struct ClaimedRange<'a> {
    pub queue: &'a PartitionQueue,
    /// The batch before the claim. The range starts where its last extent is used up to, which may be at its very end.
    pub batch: OpenBatch,
    pub records: u32,
    pub bytes: usize,
    pub max_timestamp: i64,
}

impl PartitionQueue {
    /// Counts the records with these indexes, which must have been written. Release pairs with the shard's acquiring
    /// read of the counts.
    ///
    /// With the `word` that its claim left, a sender can find that it has the batch to itself, and then needs no locked
    /// instruction.
    #[inline(always)]
    pub(super) fn commit(&self, head: &Head, indexes: Range<u32>, word: Option<u64>) {
        let records = indexes.end - indexes.start;
        if word.is_some_and(|word| self.is_only_claim(head, indexes.start, word)) {
            // Until this store every later sender finds our claim uncommitted, and so leaves `lone_commits` alone. A
            // shard that seals the batch just now gets no wake-up, and looks again by itself.
            preemption::may_happen_here();
            head.lone_commits.store(head.lone_commits.load(Relaxed) + records, Release);
        } else if head.commits.fetch_add(records, Release) & flag::WATCHED != 0 {
            self.pool().doorbell.ring();
        }
    }
}

impl ClaimedRange<'_> {
    /// The part of the range that lies in its first extent.
    #[inline(always)]
    pub fn first_part(&mut self) -> &mut [u8] {
        // SAFETY: the exchange that made this claim gave the range to nobody else, and it lies within the extent.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.bytes.min(self.batch.room)) }
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        self.queue.pool().bytes(self.batch.tail).wrapping_add(self.batch.used)
    }

    /// The whole range must have been written. See [`PartitionQueue::commit`].
    #[inline(always)]
    pub fn commit(self, word: Option<u64>) {
        let (head, end) = (&self.queue.pool().slab(self.batch.head).head, self.start().wrapping_add(self.bytes));
        head.raise_timestamp(self.max_timestamp);
        self.queue.commit(head, self.batch.records..self.batch.records + self.records, word);
        if self.records == 1 {
            prefetch::after_record(end, self.bytes, self.batch.room.saturating_sub(self.bytes), self.batch.capacity());
        }
    }
}

/// One record's range. If it is dropped without a commit, its bytes are marked, and the shard cuts them out.
pub(crate) struct SharedClaim<'a> {
    pub(super) range: ClaimedRange<'a>,
    pub(super) placement: Placement,
    /// The word that `claim_in_tail` left. A claim that opens a batch often races with its seal, and must ring the
    /// doorbell.
    pub(super) word: Option<u64>,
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
        let ClaimedRange { queue, batch, bytes, .. } = self.range;
        // SAFETY: the range is ours alone, its extents are linked, and the cursor borrows the claim.
        unsafe { Cursor::over_slabs(queue.pool(), batch.head, batch.tail, batch.used, bytes) }
    }

    #[inline]
    fn put_tag(&mut self, tag: Tag, spare: &mut ReservedSlabs<'_>) {
        let (pool, index) = (self.range.queue.pool(), self.placement.index);
        // SAFETY: this is the claim with that index.
        unsafe { pool.put_tag(pool.ensure_tag_page(self.range.batch.head, index, spare), index, tag) };
    }

    #[inline]
    fn track(&self) -> Arc<OutcomeSignal> {
        // SAFETY: the shard renews the signal only after every claim, this one too, has been counted.
        unsafe { self.range.queue.pool().track(self.range.batch.head) }
    }

    #[inline(always)]
    fn commit(self) -> Result<(), ClaimError> {
        let claim = ManuallyDrop::new(self);
        if let Some(tail) = claim.checksum_to {
            // SAFETY: our record reaches into `tail` and is written, and all before it are committed.
            unsafe { checksum::advance(claim.range.queue.pool(), claim.range.batch.head, tail) };
        }
        ClaimedRange { ..claim.range }.commit(claim.word);
        Ok(())
    }
}

impl Drop for SharedClaim<'_> {
    #[cold]
    fn drop(&mut self) {
        let placement = self.placement;
        placement.put_aborted(&mut self.cursor());
        self.range.queue.pool().slab(self.range.batch.head).head.commits.fetch_or(flag::ABORTED, Relaxed);
        ClaimedRange { ..self.range }.commit(None);
    }
}
