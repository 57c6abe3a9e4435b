//! A writer's short records that follow each other into the last extent of one batch. A single send is a run of one.

use super::ExclusiveWriter;
use super::handshake::{Gate, Handshake};
use super::own_batch::OwnBatch;
use crate::accumulator::{Appended, ClaimError, ClaimRequest, Queues};
use crate::protocol::batch::{PutShort, ShortRun};

/// The writer is outside the batch between two records, so it may wait there for as long as it likes.
pub(crate) struct ExclusiveRun<'a> {
    batch: &'a mut OwnBatch,
    gate: Gate<'a>,
    placements: ShortRun,
    handshake: &'a Handshake,
    queues: &'a Queues,
    partition: u32,
}

impl ExclusiveWriter {
    /// The partition need not exist.
    #[inline(always)]
    pub fn run(&mut self, partition: u32) -> Option<ExclusiveRun<'_>> {
        let Self { queues, handshake, batches } = self;
        let (batch, gate) = (batches.get_mut(partition as usize)?, handshake.gate(partition)?);
        Some(ExclusiveRun { batch, gate, placements: ShortRun::default(), handshake, queues, partition })
    }
}

impl ExclusiveRun<'_> {
    /// As [`Appender::append_short`](crate::accumulator::Appender::append_short).
    #[inline(always)]
    pub fn append(
        &mut self,
        request: ClaimRequest,
        is_tracked: bool,
        record: impl PutShort,
    ) -> Option<Result<Appended, ClaimError>> {
        let Self { ref mut batch, gate, ref mut placements, handshake, queues, partition } = *self;
        let index = batch.size.records();
        let placement = placements.place(request.content_bytes, index, request.timestamp - batch.base_timestamp)?;
        let bytes = placement.record_bytes;
        let pool = || queues[partition].pool();
        let page = if request.tag.is_empty() { None } else { Some(pool().tag_page(batch.head, index)?) };
        if bytes > batch.room() {
            return None;
        } else if !gate.enter() {
            // The batch's records were all answered as their calls left.
            let _ = batch.end(handshake, queues, partition, false);
            return None;
        }
        if request.timestamp > batch.max_timestamp {
            batch.raise_max_timestamp(request.timestamp, queues, partition);
        }
        // SAFETY: we are in the batch, so the shard leaves its signal alone.
        let signal = is_tracked.then(|| unsafe { pool().track(batch.head) });
        if let Some(page) = page {
            // SAFETY: the batch is still open, so the page is its own.
            unsafe { pool().put_tag(page, index, request.tag) };
        }
        let place = batch.next();
        batch.advance(bytes);
        placements.advance();
        // SAFETY: the room is within the last extent and not published, and the shard leaves the slabs while we are in.
        record.put(placement, unsafe { std::slice::from_raw_parts_mut(place, bytes) });
        // SAFETY: as above.
        unsafe { batch.publish() };
        let left = if gate.leave() { Ok(()) } else { batch.end(handshake, queues, partition, true) };
        Some(left.map(|()| Appended { index, bytes, signal }))
    }
}
