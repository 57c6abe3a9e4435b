//! A record's place in an exclusive batch. The writer is inside the batch for as long as this lives.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::ExclusiveWriter;
use super::own_batch::OwnBatch;
use crate::accumulator::memory::{Extent, Size};
use crate::accumulator::{Claim, ClaimError, Cursor, OutcomeSignal, Pool, ReservedSlabs, Tag, checksum};
use crate::protocol::batch::Placement;
use crate::runtime::sync::Doorbell;

/// Nothing changes until the commit, so a claim that is dropped leaves no trace.
pub(crate) struct ExclusiveClaim<'a> {
    writer: &'a mut ExclusiveWriter,
    partition: u32,
    placement: Placement,
    timestamp: i64,
    /// `None` for a claim in the tail.
    growth: Option<Growth<'a>>,
}

pub(super) struct Growth<'a> {
    /// The extent in which the record ends, as part of the batch; and as part of `reserved`, if it is new.
    pub tail: Extent,
    pub added: Option<Extent>,
    pub reserved: ReservedSlabs<'a>,
}

impl<'a> ExclusiveClaim<'a> {
    #[inline(always)]
    pub(super) fn new(
        writer: &'a mut ExclusiveWriter,
        partition: u32,
        placement: Placement,
        timestamp: i64,
        growth: Option<Growth<'a>>,
    ) -> Self {
        Self { writer, partition, placement, timestamp, growth }
    }

    #[inline(always)]
    fn batch(&self) -> &OwnBatch {
        &self.writer.batches[self.partition as usize]
    }

    fn pool(&self) -> &Pool {
        self.writer.queues[self.partition].pool()
    }
}

impl Claim for ExclusiveClaim<'_> {
    #[inline(always)]
    fn placement(&self) -> Placement {
        self.placement
    }

    #[inline(always)]
    fn first_part(&mut self) -> &mut [u8] {
        let batch = self.batch();
        // SAFETY: the room is within the last extent and not published, and the shard leaves the slabs while we are in.
        unsafe { std::slice::from_raw_parts_mut(batch.next(), self.placement.record_bytes().min(batch.room())) }
    }

    fn cursor(&mut self) -> Cursor<'_> {
        let batch = self.batch();
        let offset = batch.size.bytes() - batch.tail_start as usize;
        // SAFETY: as in `first_part`, and any further extents are reserved and linked.
        unsafe { Cursor::over_slabs(self.pool(), batch.head, batch.tail, offset, self.placement.record_bytes()) }
    }

    #[inline(always)]
    fn shorten(&mut self, placement: Placement) {
        assert!(self.growth.is_none() && placement.record_bytes() <= self.placement.record_bytes());
        self.placement = placement;
    }

    #[inline]
    fn put_tag(&mut self, tag: Tag, spare: &mut ReservedSlabs<'_>) {
        let (pool, index) = (self.pool(), self.placement.index);
        // SAFETY: this is the claim with that index.
        unsafe { pool.put_tag(pool.ensure_tag_page(self.batch().head, index, spare), index, tag) };
    }

    fn track(&self) -> Arc<OutcomeSignal> {
        // SAFETY: the shard renews the signal only once the writer has left the batch for good.
        unsafe { self.pool().track(self.batch().head) }
    }

    #[inline(always)]
    fn commit(self) -> Result<(), ClaimError> {
        let mut claim = ManuallyDrop::new(self);
        let (partition, bytes, timestamp) = (claim.partition, claim.placement.record_bytes(), claim.timestamp);
        let (growth, writer) = (claim.growth.take(), &mut *claim.writer);
        let batch = &mut writer.batches[partition as usize];
        // SAFETY: we are in the batch.
        unsafe { batch.note_timestamp(timestamp) };
        batch.prefetch_behind(bytes, batch.room().saturating_sub(bytes));
        batch.size = batch.size.plus(Size::new(1, bytes));
        // SAFETY: we are in the batch, and the caller has written the record.
        unsafe { batch.publish() };
        if let Some(growth) = growth {
            return writer.finish_growth(partition, growth);
        }
        if writer.handshake.leave(partition) { Ok(()) } else { writer.end(partition, Doorbell::ring) }
    }
}

impl Drop for ExclusiveClaim<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.writer.abort(self.partition);
    }
}

impl ExclusiveWriter {
    /// The record is published.
    fn finish_growth(
        &mut self,
        partition: u32,
        Growth { tail, added, mut reserved }: Growth<'_>,
    ) -> Result<(), ClaimError> {
        let (queue, batch) = (&self.queues[partition], &mut self.batches[partition as usize]);
        batch.set_tail(tail, queue);
        if let Some(added) = added {
            reserved.hand_over(added);
            queue.pool().slab(tail.index).tail.set_before_and_capacity(Size::new(0, tail.start), tail.capacity);
            if self.handshake.is_checksummed && queue.wants_checksum(batch.size.bytes(), batch.last_bytes) {
                // SAFETY: our record reaches into the new extent, and this writer has written all before it.
                unsafe { checksum::advance(queue.pool(), batch.head, tail.index) };
            }
        }
        // A record that fills a batch has nothing to linger for.
        if batch.size.bytes() >= queue.batch_bytes_max() || !self.handshake.leave(partition) {
            return self.end(partition, Doorbell::ring);
        } else if batch.size.records() == 1 {
            queue.pool().doorbell.ring_lazily();
        }
        Ok(())
    }

    #[cold]
    fn abort(&mut self, partition: u32) {
        if self.batches[partition as usize].size.records() == 0 || !self.handshake.leave(partition) {
            let _ = self.end(partition, Doorbell::ring_lazily);
        }
    }
}
