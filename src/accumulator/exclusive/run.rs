//! A writer's short records that follow each other into the last extent of one batch. A single send is a run of one.

use std::sync::Arc;

use super::ExclusiveWriter;
use super::handshake::{Gate, Handshake};
use super::own_batch::OwnBatch;
use crate::accumulator::memory::Size;
use crate::accumulator::{Appended, ClaimError, ClaimRequest, Queues};
use crate::protocol::batch::{PutShort, ShortPlacement, ShortRun};
use crate::runtime::sync::{AsymmetricFence, Doorbell};

/// The writer is outside the batch between two records, so it may wait there for as long as it likes.
pub(crate) struct ExclusiveRun<'a> {
    batch: &'a mut OwnBatch,
    /// The batch's size before the run, and after its last record. `batch.size` is reset if the batch ends.
    size_before: Size,
    size: Size,
    /// The batch's count of records at which the run is full.
    records_max: u32,
    placements: ShortRun,
    gate: &'a Gate,
    fence: AsymmetricFence,
    handshake: &'a Arc<Handshake>,
    queues: &'a Arc<Queues>,
    partition: u32,
}

/// A record's room in a batch that the writer has entered.
struct Place {
    start: *mut u8,
    placement: ShortPlacement,
}

impl ExclusiveWriter {
    /// For up to `most` records. `timestamp` is for those that bring none. There is no run if it would raise the
    /// batch's greatest, or if the partition does not exist.
    #[inline(always)]
    pub fn continue_batch(&mut self, partition: u32, timestamp: i64, most: u32) -> Option<ExclusiveRun<'_>> {
        self.run(partition, timestamp, most).filter(|run| timestamp <= run.batch.max_timestamp)
    }

    #[inline(always)]
    pub(super) fn run(&mut self, partition: u32, timestamp: i64, most: u32) -> Option<ExclusiveRun<'_>> {
        let Self { queues, handshake, batches } = self;
        let (batch, gate) = (batches.get_mut(partition as usize)?, handshake.gate(partition));
        let (size, fence) = (batch.size, handshake.fence);
        let placements = ShortRun::starting_at(size.records(), timestamp - batch.base_timestamp)?;
        let records_max = placements.end.min(size.records() + most);
        Some(ExclusiveRun {
            batch,
            size_before: size,
            size,
            records_max,
            placements,
            gate,
            fence,
            handshake,
            queues,
            partition,
        })
    }
}

impl ExclusiveRun<'_> {
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.size.records() >= self.records_max
    }

    /// How many records it has accepted, and their bytes.
    #[inline(always)]
    pub fn accepted(&self) -> (usize, usize) {
        ((self.size.records() - self.size_before.records()) as usize, self.size.bytes() - self.size_before.bytes())
    }

    /// For a run that is not full, and a record without a tag. Either all of a run's records bring a `timestamp`, which
    /// is not negative, or none does. `None`, or an error, ends the run.
    #[inline(always)]
    pub fn append(&mut self, record: impl PutShort, timestamp: Option<i64>) -> Option<Result<(), ClaimError>> {
        debug_assert!(!self.is_full());
        if let Some(timestamp) = timestamp {
            self.placements.set_timestamp_delta(self.size.records(), timestamp - self.batch.base_timestamp)?;
        }
        let place = self.enter(record.content_bytes())?;
        if let Some(timestamp) = timestamp {
            // SAFETY: we are in the batch.
            unsafe { self.batch.note_timestamp(timestamp) };
        }
        Some(self.put_and_leave(place, record))
    }

    /// As [`Appender::append_short`](crate::accumulator::Appender::append_short).
    #[inline(always)]
    pub(super) fn append_one(
        mut self,
        request: ClaimRequest,
        is_tracked: bool,
        record: impl PutShort,
    ) -> Option<Result<Appended, ClaimError>> {
        let (queues, partition, index) = (self.queues, self.partition, self.size.records());
        let pool = || queues[partition].pool();
        let page = if request.tag.is_empty() { None } else { Some(pool().tag_page(self.batch.head, index)?) };
        let place = self.enter(record.content_bytes())?;
        // SAFETY: we are in the batch.
        unsafe { self.batch.note_timestamp(request.timestamp) };
        // SAFETY: we are in the batch, so the shard leaves its signal alone.
        let signal = is_tracked.then(|| unsafe { pool().track(self.batch.head) });
        if let Some(page) = page {
            // SAFETY: the batch is still open, so the page is its own.
            unsafe { pool().put_tag(page, index, request.tag) };
        }
        let bytes = place.placement.record_bytes;
        Some(self.put_and_leave(place, record).map(|()| Appended { index, bytes, signal }))
    }

    /// Enters the batch, if it is open and the record fits.
    #[inline(always)]
    fn enter(&mut self, content_bytes: usize) -> Option<Place> {
        let (start, placement) = (self.batch.next(), self.placements.place(content_bytes));
        let room_behind = self.batch.room().checked_sub(placement.record_bytes)?;
        self.batch.prefetch_behind(placement.record_bytes, room_behind);
        if !self.gate.enter(self.fence) {
            // The batch's records were all answered as their calls left.
            let _ = self.batch.end(self.handshake, self.queues, self.partition, Doorbell::ring_lazily);
            return None;
        }
        Some(Place { start, placement })
    }

    #[inline(always)]
    fn put_and_leave(&mut self, Place { start, placement }: Place, record: impl PutShort) -> Result<(), ClaimError> {
        let size = self.size.plus(Size::new(1, placement.record_bytes));
        self.placements.advance();
        // SAFETY: the place is in the last extent and not published, and the shard leaves the slabs while we are in.
        record.put(placement, unsafe { std::slice::from_raw_parts_mut(start, placement.record_bytes) });
        self.batch.size = size;
        // SAFETY: we are in the batch, and the record is written.
        unsafe { self.batch.publish() };
        if !self.gate.leave(self.fence) {
            self.batch.end(self.handshake, self.queues, self.partition, Doorbell::ring)?;
        }
        self.size = size;
        Ok(())
    }
}
