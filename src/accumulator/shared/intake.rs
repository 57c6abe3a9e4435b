//! The shard's side of one partition's shared batches: sealing them, and taking them in order.
//!
//! Their announcements can arrive out of order, when a sender is preempted between its exchange and its push. The
//! batches' serials put that right.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use super::PartitionQueue;
use crate::accumulator::announcements::{Announcement, Event};
use crate::accumulator::memory::{Size, flag};
use crate::accumulator::payload::{LocalPool, Payload};
use crate::accumulator::{Pool, SealedBatch, Tracking};
use crate::protocol::batch::Timestamps;
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed};

/// A batch that the shard knows of but has not taken.
#[derive(Clone, Copy, Default)]
struct AnnouncedBatch {
    head: u32,
    opened_at: Option<Instant>,
    is_sealed: bool,
}

#[derive(Default)]
pub(crate) struct SharedIntake {
    /// The serial of `front`. Every earlier batch has been taken.
    taken: u64,
    /// There is seldom more than this one, so it has its own place.
    front: AnnouncedBatch,
    behind: VecDeque<AnnouncedBatch>,
}

impl SharedIntake {
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// Any slab's index, if there is no batch.
    pub fn front_head(&self) -> u32 {
        self.front.head
    }

    pub fn note(&mut self, Announcement { head, event }: Announcement, pool: &Pool, opened_at: Instant) {
        let announced = self.announced(pool.slab(head).serial.load(Relaxed));
        announced.head = head;
        match event {
            Event::Opened => announced.opened_at = Some(opened_at),
            Event::Sealed => announced.is_sealed = true,
        }
    }

    /// When the front batch opened, if it is still open.
    pub fn open_since(&self) -> Option<Instant> {
        self.front.opened_at.filter(|_| !self.front.is_sealed)
    }

    /// When the front batch opened, if it is sealed and both its announcements have been read.
    pub fn sealed_since(&self) -> Option<Instant> {
        self.front.opened_at.filter(|_| self.front.is_sealed)
    }

    pub fn seal_front(&mut self, queue: &PartitionQueue) {
        self.seal(queue, Some(self.taken as u32), false);
    }

    /// Seals the open batch, and returns a serial above those of all records accepted so far. With `close`, no record
    /// is accepted afterwards.
    pub fn seal_all(&mut self, queue: &PartitionQueue, close: bool) -> u64 {
        self.taken + u64::from(self.seal(queue, None, close).wrapping_sub(self.taken as u32))
    }

    fn seal(&mut self, queue: &PartitionQueue, only: Option<u32>, close: bool) -> u32 {
        let (next_serial, sealed) = queue.seal(only, close);
        if let Some(head) = sealed {
            let announced = self.announced(next_serial.wrapping_sub(1));
            (announced.head, announced.is_sealed) = (head, true);
        }
        next_serial
    }

    /// Takes the front batch if it is sealed and committed. If only commits are missing, they will ring the doorbell.
    pub fn take(&mut self, pool: &Rc<LocalPool>) -> Option<SealedBatch> {
        // SAFETY: the front batch is sealed, and leaves our list if it is taken.
        let sealed = unsafe { Self::take_if_committed(pool, self.front.head, self.sealed_since()?) }?;
        self.pop();
        Some(sealed)
    }

    /// Forgets the sealed front batch without waiting for its senders, and returns its head.
    pub fn abandon(&mut self) -> Option<u32> {
        self.sealed_since().map(|_| self.pop())
    }

    /// # Safety
    ///
    /// `head` must start a sealed batch whose announcements have been read, and which has not been taken before.
    pub unsafe fn take_if_committed(pool: &Rc<LocalPool>, head: u32, opened_at: Instant) -> Option<SealedBatch> {
        let slab = pool.slab(head);
        let size = Size(slab.head.size.load(Relaxed));
        let complete = |commits: u32| (commits & flag::COUNT_MASK == size.records()).then_some(commits);
        let flags = complete(slab.head.commits.load(Acquire))
            .or_else(|| complete(slab.head.commits.fetch_or(flag::WATCHED, Acquire)))?;
        let signal = (flags & flag::TRACKED != 0).then(|| pool.side_data(head).renew_signal()).flatten();
        let (base, max) = (slab.base_timestamp.load(Relaxed) as i64, slab.head.max_timestamp.load(Relaxed) as i64);
        Some(SealedBatch {
            // SAFETY: every claim has been counted.
            payload: unsafe { Payload::new(pool.clone(), head, 0..size.bytes(), flags, false) },
            opened_at,
            records: size.records(),
            needs_rewrite: flags & flag::ABORTED != 0,
            timestamps: Timestamps { base, max },
            tracking: signal.map(|signal| Tracking { signal, rest: None }),
        })
    }

    fn announced(&mut self, serial: u32) -> &mut AnnouncedBatch {
        let Some(position) = (serial.wrapping_sub(self.taken as u32) as usize).checked_sub(1) else {
            return &mut self.front;
        };
        if self.behind.len() <= position {
            self.behind.resize(position + 1, AnnouncedBatch::default());
        }
        &mut self.behind[position]
    }

    fn pop(&mut self) -> u32 {
        self.taken += 1;
        std::mem::replace(&mut self.front, self.behind.pop_front().unwrap_or_default()).head
    }
}
