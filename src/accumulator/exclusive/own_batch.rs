//! A writer's place in one partition's open batch.

use std::ptr;
use std::sync::Arc;

use super::handshake::{Handshake, State};
use crate::accumulator::announcements::{Announcement, Event};
use crate::accumulator::memory::{Extent, Size, Slab};
use crate::accumulator::{ClaimError, ClaimRequest, PartitionQueue, Queues};
use crate::prefetch;
use crate::protocol::batch::Placement;
use crate::runtime::sync::Doorbell;
use crate::runtime::sync::primitives::Ordering::{Relaxed, Release};
use crate::runtime::table::Zeroable;

/// All that a record needs of its partition, in one cache line that no other thread touches.
#[repr(align(64))]
pub(super) struct OwnBatch {
    /// Where the batch would start if it were in one piece with its last extent.
    origin: *mut u8,
    /// How many bytes it may have without another extent. 0, if no batch is open.
    bytes_max: u32,
    pub size: Size,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    /// The head's description, or null if no batch is open.
    pub description: *const Slab,
    pub head: u32,
    /// The last extent, and how many of the batch's bytes lie before it.
    pub tail: u32,
    pub tail_start: u32,
    /// The size of the batch before, as a guess at that of this one.
    pub last_bytes: u32,
}

impl OwnBatch {
    fn none(last_bytes: u32) -> Self {
        Self {
            origin: ptr::null_mut(),
            bytes_max: 0,
            size: Size::default(),
            base_timestamp: 0,
            max_timestamp: 0,
            description: ptr::null(),
            head: 0,
            tail: 0,
            tail_start: 0,
            last_bytes,
        }
    }

    /// A batch that has its first extent, and no record yet.
    pub fn open(head: Extent, timestamp: i64, last_bytes: u32, queue: &PartitionQueue) -> Self {
        let (description, none) = (queue.pool().slab(head.index), Self::none(last_bytes));
        let mut batch =
            Self { base_timestamp: timestamp, max_timestamp: timestamp, description, head: head.index, ..none };
        batch.set_tail(head, queue);
        batch
    }

    /// Where the next record goes.
    #[inline(always)]
    pub fn next(&self) -> *mut u8 {
        self.origin.wrapping_add(self.size.bytes())
    }

    /// How many bytes it may have there.
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.bytes_max as usize - self.size.bytes()
    }

    #[inline(always)]
    pub fn place(&self, request: ClaimRequest) -> Placement {
        Placement::new(request.content_bytes, self.size.records(), request.timestamp - self.base_timestamp)
    }

    /// For the records behind the next, which has `bytes` and leaves `room`.
    #[inline(always)]
    pub fn prefetch_behind(&self, bytes: usize, room: usize) {
        prefetch::after_record(self.next().wrapping_add(bytes), bytes, room, self.bytes_max as usize);
    }

    /// Release pairs with the shard's acquiring read of the size, and so publishes the records' bytes.
    ///
    /// # Safety
    ///
    /// The writer must be in the batch, and all the records that it has counted must be written.
    #[inline(always)]
    pub unsafe fn publish(&self) {
        // SAFETY: an open batch has a description, in a pool that the writer keeps alive.
        unsafe { &*self.description }.head.size.store(self.size.0, Release);
    }

    /// Ends the batch, if one is open. Fails if the shard has closed and left its last record behind.
    ///
    /// It takes the `Arc`s, so that the usual send need not find what they point to.
    #[cold]
    pub fn end(
        &mut self,
        handshake: &Arc<Handshake>,
        queues: &Arc<Queues>,
        partition: u32,
        ring: fn(&Doorbell),
    ) -> Result<(), ClaimError> {
        if self.description.is_null() {
            return Ok(());
        }
        // The swap holds back all that follows it, so these lines would come one after the other.
        prefetch::value(self.description);
        prefetch::line_to_read(ptr::from_ref(&queues[partition]).cast());
        let Self { head, size, .. } = std::mem::replace(self, Self::none(self.size.bytes() as u32));
        let state = handshake.give_up(partition);
        if state != State::Revoked {
            let pool = queues[partition].pool();
            Announcement { head, event: Event::Sealed }.push(pool);
            ring(&pool.doorbell);
        }
        match state {
            State::Shut { records } if records < size.records() => Err(ClaimError::Closed),
            _ => Ok(()),
        }
    }

    /// Of the next record. The shard may read it and yet take the batch without that record; the index lets it tell.
    ///
    /// # Safety
    ///
    /// The writer must be in the batch.
    #[inline(always)]
    pub unsafe fn note_timestamp(&mut self, timestamp: i64) {
        if timestamp > self.max_timestamp {
            // SAFETY: as in `publish`.
            let description = unsafe { &*self.description };
            self.max_timestamp = timestamp;
            description.latest_record().store(self.size.records().into(), Relaxed);
            description.head.max_timestamp.store(timestamp as u64, Release);
        }
    }

    /// Moves on to `tail`, whose `start` counts from that of the batch. The size must reach into it, or be 0.
    pub fn set_tail(&mut self, tail: Extent, queue: &PartitionQueue) {
        self.origin = queue.pool().bytes(tail.index).wrapping_sub(tail.start);
        self.bytes_max = tail.end().min(queue.batch_bytes_max()).max(self.size.bytes()) as u32;
        (self.tail, self.tail_start) = (tail.index, tail.start as u32);
    }
}

impl Default for OwnBatch {
    fn default() -> Self {
        Self::none(0)
    }
}

// SAFETY: integers and raw pointers only, all of which `none(0)` leaves at zero.
unsafe impl Zeroable for OwnBatch {}
