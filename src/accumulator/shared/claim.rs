//! A place in a shared batch, from the moment it is reserved until it is committed.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::PartitionQueue;
use super::commits::Words;
use super::lone::LoneTimestamp;
use super::word::OpenBatch;
use crate::accumulator::memory::flag;
use crate::accumulator::{Claim, ClaimError, Cursor, OutcomeSignal, ReservedSlabs, Tag, checksum};
use crate::prefetch;
use crate::protocol::batch::Placement;
use crate::runtime::sync::primitives::Ordering::Relaxed;

/// The sole right to a range of a batch's bytes, for one record or a run of them. The shard cannot take the batch until
/// it is committed.
pub(super) struct ClaimedRange<'a> {
    pub queue: &'a PartitionQueue,
    /// The batch before the claim. The range starts where its last extent is used up to, which may be at its very end.
    pub batch: OpenBatch,
    pub records: u32,
    pub bytes: usize,
    pub max_timestamp: i64,
    /// As the claim has left them, unless it has installed an extent. Its record then counts as one before that extent, which
    /// the lone word knows nothing of, so it commits in the head.
    pub words: Option<Words>,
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

    #[inline(always)]
    fn head(&self) -> u32 {
        self.queue.pool().head_of(self.batch.tail)
    }

    /// The whole range must have been written.
    #[inline(always)]
    pub fn commit(self) {
        let Self { queue, max_timestamp, .. } = self;
        let end = self.start().wrapping_add(self.bytes);
        match self.words {
            Some(Words { word, lone: Some(mut count) }) => {
                match LoneTimestamp::new(max_timestamp - self.batch.base_timestamp) {
                    Some(timestamp) => count = count.raised_to(timestamp),
                    None => queue.pool().slab(self.head()).head.raise_timestamp(max_timestamp),
                }
                queue.commit_held(count.plus(self.records), word);
            }
            _ => queue.commit_in_head(self.batch.tail, self.records, max_timestamp),
        }
        if self.records == 1 {
            prefetch::after_record(end, self.bytes, self.batch.room.saturating_sub(self.bytes), self.batch.capacity());
        }
    }
}

/// One record's range. If it is dropped without a commit, its bytes are marked, and the shard cuts them out.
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
        let ClaimedRange { queue, batch, bytes, .. } = self.range;
        // SAFETY: the range is ours alone, its extents are linked, and the cursor borrows the claim.
        unsafe { Cursor::over_slabs(queue.pool(), self.range.head(), batch.tail, batch.used, bytes) }
    }

    #[inline]
    fn put_tag(&mut self, tag: Tag, spare: &mut ReservedSlabs<'_>) {
        let (pool, index) = (self.range.queue.pool(), self.placement.index);
        // SAFETY: this is the claim with that index.
        unsafe { pool.put_tag(pool.ensure_tag_page(self.range.head(), index, spare), index, tag) };
    }

    #[inline]
    fn track(&self) -> Arc<OutcomeSignal> {
        // SAFETY: the shard renews the signal only after every claim, this one too, has been counted.
        unsafe { self.range.queue.pool().track(self.range.head()) }
    }

    #[inline(always)]
    fn commit(self) -> Result<(), ClaimError> {
        let claim = ManuallyDrop::new(self);
        if let Some(tail) = claim.checksum_to {
            // SAFETY: our record reaches into `tail` and is written, and all before it are committed.
            unsafe { checksum::advance(claim.range.queue.pool(), claim.range.head(), tail) };
        }
        ClaimedRange { ..claim.range }.commit();
        Ok(())
    }
}

impl Drop for SharedClaim<'_> {
    #[cold]
    fn drop(&mut self) {
        let placement = self.placement;
        placement.put_aborted(&mut self.cursor());
        self.range.queue.pool().slab(self.range.head()).head.commits.fetch_or(flag::ABORTED, Relaxed);
        ClaimedRange { ..self.range }.commit();
    }
}
