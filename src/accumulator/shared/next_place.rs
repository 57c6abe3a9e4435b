//! How a short record joins a shared batch: find where the next one goes, and claim that place with one exchange.

use std::ptr;

use super::PartitionQueue;
use super::commits::Words;
use super::lone::{LoneCount, LoneTimestamp};
use super::word::{OpenBatch, Word};
use crate::accumulator::{Appended, ClaimRequest};
use crate::prefetch;
use crate::protocol::batch::{PutShort, ShortRun};

/// Where a partition's next short record goes, for as long as its word stays the same.
///
/// What changes with each record comes first, to share one cache line.
#[repr(C)]
pub(super) struct NextPlace {
    word: u64,
    /// The lone word, if a claim here would hold it; with the records' timestamp already.
    lone: Option<LoneCount>,
    start: *mut u8,
    room: usize,
    index: u32,
    tail: u32,
    placements: ShortRun,
    queue: *const PartitionQueue,
}

impl NextPlace {
    /// It has not been found, so none of the unsafe methods may be called.
    pub const NONE: Self = Self {
        queue: ptr::null(),
        word: 0,
        tail: 0,
        lone: None,
        index: 0,
        start: ptr::null_mut(),
        room: 0,
        placements: ShortRun::ENDED,
    };

    /// For records with this timestamp, given the queue's [open batch](PartitionQueue::open_batch).
    #[inline(always)]
    pub fn find(
        queue: &PartitionQueue,
        (Words { word, lone }, batch): (Words, OpenBatch),
        timestamp: i64,
    ) -> Option<Self> {
        let delta = timestamp - batch.base_timestamp;
        let (placements, lone_timestamp) = (ShortRun::starting_at(batch.records, delta)?, LoneTimestamp::new(delta)?);
        Some(Self {
            queue,
            word,
            tail: batch.tail,
            lone: lone.map(|count| count.raised_to(lone_timestamp)),
            index: batch.records,
            start: queue.pool().bytes(batch.tail).wrapping_add(batch.used),
            room: batch.room.min(queue.batch_bytes_max().checked_sub(batch.bytes)?),
            placements,
        })
    }

    /// Whether a place that was found a while ago is still worth a try.
    ///
    /// # Safety
    ///
    /// The place must have been found in a queue that is still alive.
    #[inline(always)]
    pub unsafe fn is_current(&self) -> bool {
        // SAFETY: the caller's promise.
        let queue = unsafe { &*self.queue };
        // As in `open_batch`, for the exchange that follows.
        prefetch::value(queue);
        queue.word() == self.word && self.index < self.placements.end
    }

    /// Claims the place, writes the record and commits, and so becomes the place behind that. A sender that does not
    /// keep to this batch gives its `capacity`, for [`prefetch::after_record`].
    ///
    /// # Safety
    ///
    /// The place must have been found for the request's timestamp, in a queue that is still alive; and since the last
    /// record, it must have been found or seen to be current.
    #[inline(always)]
    pub unsafe fn append(
        &mut self,
        request: ClaimRequest,
        is_tracked: bool,
        record: impl PutShort,
        capacity: Option<usize>,
    ) -> Option<Appended> {
        // SAFETY: the caller's promise.
        let queue = unsafe { &*self.queue };
        let Self { word, tail, index, start, .. } = *self;
        let placement = self.placements.place(record.content_bytes());
        let bytes = placement.record_bytes;
        let room = self.room.checked_sub(bytes)?;
        let page =
            if request.tag.is_empty() { None } else { Some(queue.pool().tag_page(queue.pool().head_of(tail), index)?) };

        let ours = Word::add(word, 1, bytes);
        (self.word, self.index, self.start, self.room) = (ours, index + 1, start.wrapping_add(bytes), room);
        self.placements.advance();
        match capacity {
            Some(capacity) => prefetch::after_record(self.start, bytes, room, capacity),
            None => prefetch::far_ahead(self.start, bytes, room),
        }
        if !queue.exchange(word, ours) {
            // What was read for the place may have been garbage.
            self.placements.end = 0;
            return None;
        }

        // SAFETY: the exchange gave the range to nobody else, and it lies within the extent.
        record.put(placement, unsafe { std::slice::from_raw_parts_mut(start, bytes) });
        if let Some(page) = page {
            // SAFETY: the exchange has shown that the page is our batch's.
            unsafe { queue.pool().put_tag(page, index, request.tag) };
        }
        // SAFETY: we hold a claim in the batch.
        let signal = is_tracked.then(|| unsafe { queue.pool().track(queue.pool().head_of(tail)) });
        match &mut self.lone {
            Some(count) => {
                *count = count.plus(1);
                queue.commit_held(*count, ours);
            }
            None => queue.commit_in_head(self.tail, 1, request.timestamp),
        }
        Some(Appended { index, bytes, signal })
    }
}
