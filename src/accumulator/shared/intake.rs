//! The shard's side of one partition's shared batches: sealing them, and taking them in order.
//!
//! A sender can be preempted between its exchange and its announcement. Announcements then arrive out of order, which
//! the batches' serials put right; and until they do, the shard goes by the partition's word, so that deadlines hold.

use std::collections::VecDeque;
use std::rc::Rc;

use super::PartitionQueue;
use crate::accumulator::announcements::{Announcement, Event};
use crate::accumulator::memory::{Size, flag};
use crate::accumulator::payload::{LocalPool, Payload};
use crate::accumulator::{Pool, SealedBatch, Tracking};
use crate::protocol::batch::Timestamps;
use crate::runtime::Instant;
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed};

/// A batch that the shard knows of but has not taken.
#[derive(Clone, Copy, Default)]
pub(crate) struct KnownBatch {
    /// Meaningful once it has its opening or its size.
    head: u32,
    opened_at: Option<Instant>,
    is_sealed: bool,
    /// Whether the announcement of its opening has been read.
    has_opening: bool,
    /// Whether the shard has sealed it, or read the announcement of the sender who did.
    has_size: bool,
    opened_empty: bool,
}

impl KnownBatch {
    pub fn head(&self) -> u32 {
        self.head
    }

    pub fn note(&mut self, Announcement { head, event }: Announcement, opened_at: Instant) {
        self.head = head;
        self.opened_at.get_or_insert(opened_at);
        match event {
            Event::Opened => self.has_opening = true,
            Event::Sealed => (self.is_sealed, self.has_size) = (true, true),
        }
    }

    /// Without its size, that is those that are committed; or the stopped sender's, if it is the only one.
    pub fn records(&self, queue: &PartitionQueue) -> u32 {
        match self.has_size {
            true => Size(queue.pool().slab(self.head).head.size.load(Relaxed)).records(),
            false => queue.committed(self.head).max(1),
        }
    }

    /// If only commits are missing, they will ring the doorbell, all but a lone one that raced with the seal.
    ///
    /// # Safety
    ///
    /// The batch must be the queue's, and must not have been taken before.
    #[inline(always)]
    pub unsafe fn take_if_committed(&self, queue: &PartitionQueue, pool: &Rc<LocalPool>) -> Option<SealedBatch> {
        let (head, opened_at) = (self.head, self.opened_at.filter(|_| self.has_opening && self.has_size)?);
        let slab = pool.slab(head);
        let size = Size(slab.head.size.load(Relaxed));
        if !queue.settle(head, size.records()) {
            slab.head.commits.fetch_or(flag::WATCHED, Acquire);
            queue.settle(head, size.records()).then_some(())?;
        }
        let flags = slab.head.commits.load(Acquire);
        let signal = (flags & flag::TRACKED != 0).then(|| pool.side_data(head).renew_signal()).flatten();
        let (base, max) = (slab.tail.base_timestamp(), slab.head.max_timestamp.load(Relaxed) as i64);
        Some(SealedBatch {
            // SAFETY: every claim has been counted.
            payload: unsafe { Payload::new(pool.clone(), head, 0..size.bytes(), flags, false) },
            opened_at,
            records: size.records(),
            needs_rewrite: flags & flag::ABORTED != 0,
            timestamps: Timestamps { base, max },
            opened_empty: self.opened_empty,
            tracking: signal.map(|signal| Tracking { signal, rest: None }),
        })
    }

    fn open_since(&self) -> Option<Instant> {
        self.opened_at.filter(|_| !self.is_sealed)
    }
}

#[derive(Default)]
pub(crate) struct SharedIntake {
    /// The serial of `front`. Every earlier batch has been taken.
    taken: u64,
    /// There is seldom more than this one, so it has its own place.
    front: KnownBatch,
    behind: VecDeque<KnownBatch>,
}

impl SharedIntake {
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// For a new queue in the same slot. Its serials start at 0, and ours must not go back.
    pub fn restart(&mut self) {
        *self = Self { taken: self.taken.next_multiple_of(1 << u32::BITS), ..Self::default() };
    }

    /// Any slab's index, if there is no batch.
    pub fn front_head(&self) -> u32 {
        self.front.head
    }

    pub fn note(&mut self, announcement: Announcement, pool: &Pool, opened_at: Instant) {
        self.known(pool.slab(announcement.head).serial.load(Relaxed)).note(announcement, opened_at);
    }

    /// When the front batch opened, if it is still open.
    pub fn open_since(&self) -> Option<Instant> {
        self.front.open_since()
    }

    /// When the newest batch opened, if it is open behind others.
    pub fn open_behind_since(&self) -> Option<Instant> {
        self.behind.back()?.open_since()
    }

    /// When the front batch opened, if it is sealed.
    pub fn sealed_since(&self) -> Option<Instant> {
        self.front.opened_at.filter(|_| self.front.is_sealed)
    }

    /// Whether the front batch lacks nothing but, perhaps, commits.
    pub fn awaits_commits(&self) -> bool {
        self.front.has_opening && self.front.has_size
    }

    pub fn open_empty(&mut self, queue: &PartitionQueue, base_timestamp: i64) {
        if let Some(serial) = queue.open_empty(base_timestamp) {
            self.known(serial).opened_empty = true;
        }
    }

    /// Returns whether it has sealed the front batch, for having no claim.
    #[inline]
    pub fn seal_if_empty(&mut self, queue: &PartitionQueue) -> bool {
        let is_sealed =
            self.front.opened_empty && self.open_since().is_some() && queue.seal_if_empty(self.taken as u32);
        if is_sealed {
            (self.front.is_sealed, self.front.has_size) = (true, true);
        }
        is_sealed
    }

    /// Seals the open batch if it is due, by the time at which it opened.
    pub fn seal_due(&mut self, queue: &PartitionQueue, is_due: impl Fn(Instant) -> bool) {
        for position in [0, self.behind.len() as u32] {
            let serial = (self.taken as u32).wrapping_add(position);
            if self.known(serial).open_since().is_some_and(&is_due) {
                self.seal(queue, Some(serial), false);
                // If we did not seal it, a sender has.
                self.known(serial).is_sealed = true;
            }
        }
    }

    /// Seals the open batch, and returns a serial above those of all records accepted so far. With `close`, no record
    /// is accepted afterwards.
    pub fn seal_all(&mut self, queue: &PartitionQueue, close: bool, now: Instant) -> u64 {
        let count = self.seal(queue, None, close).wrapping_sub(self.taken as u32);
        for position in 0..count {
            let batch = self.known((self.taken as u32).wrapping_add(position));
            (batch.is_sealed, batch.opened_at) = (true, batch.opened_at.or(Some(now)));
        }
        self.taken + u64::from(count)
    }

    /// Whether the partition has a batch that nobody has announced.
    pub fn has_unannounced(&self, queue: &PartitionQueue) -> bool {
        let announced = std::iter::once(&self.front).chain(&self.behind).filter(|batch| batch.opened_at.is_some());
        announced.count() < queue.next_serial().wrapping_sub(self.taken as u32) as usize
    }

    fn seal(&mut self, queue: &PartitionQueue, only: Option<u32>, close: bool) -> u32 {
        let (next_serial, sealed) = queue.seal(only, close);
        if let Some(head) = sealed {
            let batch = self.known(next_serial.wrapping_sub(1));
            (batch.head, batch.has_size) = (head, true);
        }
        next_serial
    }

    /// Takes the front batch if it is sealed and committed.
    #[inline(always)]
    pub fn take(&mut self, queue: &PartitionQueue, pool: &Rc<LocalPool>) -> Option<SealedBatch> {
        // SAFETY: the front batch leaves our list if it is taken.
        let sealed = unsafe { self.front.take_if_committed(queue, pool) };
        match sealed {
            Some(_) => _ = self.pop(),
            None if self.front.has_size && !self.behind.is_empty() => queue.stall.suspect(self.front.head, queue),
            None => {}
        }
        sealed
    }

    /// Forgets the sealed front batch without waiting for its senders. That takes its head, which is unknown while both
    /// the sender who opened it and the one who sealed it are silent.
    pub fn abandon(&mut self) -> Option<KnownBatch> {
        (self.front.is_sealed && (self.front.has_opening || self.front.has_size)).then(|| self.pop())
    }

    fn known(&mut self, serial: u32) -> &mut KnownBatch {
        let Some(position) = (serial.wrapping_sub(self.taken as u32) as usize).checked_sub(1) else {
            return &mut self.front;
        };
        if self.behind.len() <= position {
            self.behind.resize(position + 1, KnownBatch::default());
        }
        &mut self.behind[position]
    }

    fn pop(&mut self) -> KnownBatch {
        self.taken += 1;
        std::mem::replace(&mut self.front, self.behind.pop_front().unwrap_or_default())
    }
}
