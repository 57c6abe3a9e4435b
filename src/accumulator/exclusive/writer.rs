//! The writer's side: opening each partition's batch, and adding records to it.

use std::alloc::{Layout, handle_alloc_error};
use std::sync::Arc;

use super::claim::{ExclusiveClaim, Growth};
use super::handshake::Handshake;
use super::own_batch::OwnBatch;
use crate::accumulator::announcements::{Announcement, Event};
use crate::accumulator::memory::{Chain, Extent, flag};
use crate::accumulator::{
    Appended, Appender, ClaimError, ClaimRequest, PartitionQueue, Queues, ReservedSlabs, checksum,
};
use crate::prefetch;
use crate::protocol::batch::{Placement, PutShort};
use crate::runtime::sync::Doorbell;
use crate::runtime::sync::primitives::Ordering::Relaxed;
use crate::runtime::table::Table;

/// One owner's open batches in one topic. Dropping it seals them.
pub(crate) struct ExclusiveWriter {
    pub(super) queues: Arc<Queues>,
    pub(super) handshake: Arc<Handshake>,
    /// By partition. A forked child finds none of them open, so the usual send needs no check for that.
    pub(super) batches: Table<OwnBatch>,
}

// SAFETY: the pointers lead into pools that `queues` keeps alive, and are followed only through `&mut self`.
unsafe impl Send for ExclusiveWriter {}
// SAFETY: as above.
unsafe impl Sync for ExclusiveWriter {}

impl ExclusiveWriter {
    pub fn new(queues: Arc<Queues>) -> Self {
        let partitions = queues.count();
        let batches = Table::new(partitions as usize).unwrap_or_else(|_| handle_alloc_error(Layout::new::<OwnBatch>()));
        let is_checksummed = queues.get(0).is_some_and(PartitionQueue::is_checksummed);
        Self { queues, handshake: Arc::new(Handshake::new(partitions, is_checksummed)), batches }
    }

    #[cold]
    pub(super) fn end(&mut self, partition: u32, ring: fn(&Doorbell)) -> Result<(), ClaimError> {
        self.batches[partition as usize].end(&self.handshake, &self.queues, partition, ring)
    }

    /// Checksums the last extent first, while it is in this core's cache.
    #[cold]
    fn end_full(&mut self, partition: u32) -> Result<(), ClaimError> {
        let (queue, batch) = (&self.queues[partition], &self.batches[partition as usize]);
        let is_wanted = self.handshake.is_checksummed && queue.wants_checksum(batch.size.bytes(), 0);
        if is_wanted && !batch.description.is_null() && self.handshake.enter(partition) {
            // SAFETY: we are in the batch, and end it next.
            unsafe { checksum::finish(queue.pool(), batch.head) };
        }
        self.end(partition, Doorbell::ring_unless_about_to_wake)
    }

    /// Opens a batch in the first extent of `reserved`, once that has room for a whole first record, and enters it.
    fn open(
        &mut self,
        partition: u32,
        request: ClaimRequest,
        reserved: &mut ReservedSlabs<'_>,
    ) -> Result<(), ClaimError> {
        let (queue, batch) = (&self.queues[partition], &mut self.batches[partition as usize]);
        if queue.is_closed() {
            return Err(ClaimError::Closed);
        } else if queue.is_stopped() {
            return Err(ClaimError::Stopped);
        } else if !request.may_open {
            return Err(ClaimError::WouldOpen);
        }
        let bytes = Placement::new(request.content_bytes, 0, 0).record_bytes();
        let (pool, head) = (queue.pool(), queue.reserve(reserved, bytes, 0, batch.last_bytes)?);
        let (extent, slab, timestamp) = (pool.extent(head, 0), pool.slab(head), request.timestamp);
        prefetch::value(pool.side_data(head));
        reserved.hand_over(extent);
        slab.start_batch(queue.slot() as u32, timestamp, flag::EXCLUSIVE);
        slab.serial.store(partition, Relaxed);
        slab.latest_record().store(0, Relaxed);
        pool.side_data(head).handshake.replace(Some(self.handshake.clone()));
        *batch = OwnBatch::open(extent, timestamp, batch.last_bytes, queue);

        self.handshake.open(partition, head);
        Announcement { head, event: Event::Opened }.push(pool);
        // A closing shard marks the queue and then collects announcements, so one of us sees the other.
        if queue.is_closed() {
            self.end(partition, Doorbell::ring_lazily)?;
            return Err(ClaimError::Closed);
        }
        Ok(())
    }
}

impl Appender for ExclusiveWriter {
    type Claim<'a> = ExclusiveClaim<'a>;

    const CAN_SHORTEN: bool = true;

    #[inline(always)]
    fn prefetch(&self, partition: u32) {
        prefetch::value(self.batches.as_ptr().wrapping_add(partition as usize));
    }

    #[inline(always)]
    fn append_short(
        &mut self,
        partition: u32,
        request: ClaimRequest,
        is_tracked: bool,
        record: impl PutShort,
    ) -> Option<Result<Appended, ClaimError>> {
        // One test here spares the two halves of the handshake theirs. Real fences cost more than the longer way.
        if !self.handshake.fence.is_asymmetric() {
            return None;
        }
        self.run(partition, request.timestamp, 1)?.append_one(request, is_tracked, record)
    }

    #[inline(always)]
    fn claim_in_tail(&mut self, partition: u32, request: ClaimRequest) -> Option<ExclusiveClaim<'_>> {
        let batch = self.batches.get(partition as usize)?;
        let placement = batch.place(request);
        let lacks_page = || self.queues[partition].pool().tag_page(batch.head, placement.index).is_none();
        if placement.record_bytes() > batch.room() || !request.tag.is_empty() && lacks_page() {
            return None;
        } else if !self.handshake.enter(partition) {
            // The batch's records were all answered as their calls left.
            let _ = self.end(partition, Doorbell::ring_lazily);
            return None;
        }
        Some(ExclusiveClaim::new(self, partition, placement, request.timestamp, None))
    }

    fn claim<'a>(
        &'a mut self,
        partition: u32,
        request: ClaimRequest,
        mut reserved: ReservedSlabs<'a>,
    ) -> Result<ExclusiveClaim<'a>, ClaimError> {
        if partition as usize >= self.batches.len() {
            // The topic has grown.
            *self = Self::new(self.queues.clone());
        }
        let batch = &self.batches[partition as usize];
        let is_full =
            batch.size.bytes() + batch.place(request).record_bytes() > self.queues[partition].batch_bytes_max();
        if batch.description.is_null() || is_full || !self.handshake.enter(partition) {
            if is_full { self.end_full(partition) } else { self.end(partition, Doorbell::ring_lazily) }?;
            self.open(partition, request, &mut reserved)?;
        }

        let (queue, batch) = (&self.queues[partition], &self.batches[partition as usize]);
        let (placement, pool) = (batch.place(request), queue.pool());
        let mut tail = pool.extent(batch.tail, batch.tail_start as usize);
        let needed = (batch.size.bytes() + placement.record_bytes()).saturating_sub(tail.end());
        let mut added = None;
        if needed > 0 {
            let first = match queue.reserve(&mut reserved, needed, tail.end(), batch.last_bytes) {
                Ok(first) => first,
                Err(refusal) if self.handshake.leave(partition) => return Err(refusal),
                Err(refusal) => return self.end(partition, Doorbell::ring_lazily).and(Err(refusal)),
            };
            pool.link(tail.index, first);
            let last = pool.last_extent(Chain { first, bytes: needed });
            (tail, added) = (Extent { start: tail.end() + last.start, ..last }, Some(last));
        }
        Ok(ExclusiveClaim::new(self, partition, placement, request.timestamp, Some(Growth { tail, added, reserved })))
    }
}

impl Drop for ExclusiveWriter {
    fn drop(&mut self) {
        (0..self.batches.len() as u32).for_each(|partition| _ = self.end(partition, Doorbell::ring));
    }
}
