//! The shard's side of the accumulator: learning of batches, sealing them and taking them in order.
//!
//! Writers announce that they opened or sealed a batch on a stack that is linked through the batches' first slabs. So
//! announcing allocates nothing, and the shard never scans idle partitions. Announcements of one partition can arrive
//! out of order, when a writer is preempted between its exchange and its push; the batches' serials put that right.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::payload::{LocalPool, Payload};
use super::pool::Pool;
use super::queue::Queue;
use super::slab::flag;
use crate::batch::Timestamps;
use crate::handoff::Signal;
use crate::outcome::Verdicts;
use crate::primitives::Ordering::{Acquire, Relaxed, Release};
use crate::primitives::yield_now;

#[derive(Clone, Copy)]
pub(super) enum Event {
    Opened = 0,
    Sealed = 1,
}

pub(super) fn announce(pool: &Pool, head: u32, event: Event) {
    let link = &pool.slab(head).head.older_event[event as usize];
    let _ = pool.newest_event().fetch_update(Release, Relaxed, |newest| {
        link.store(newest, Relaxed);
        Some(1 + 2 * head + event as u32)
    });
}

/// A batch that the shard knows of but has not taken.
#[derive(Clone, Copy, Default)]
struct Known {
    head: Option<u32>,
    opened_at: Option<Instant>,
    is_sealed: bool,
}

struct Lane {
    queue: Arc<Queue>,
    /// The serial of `known[0]`. Every earlier batch has been taken.
    serial: u64,
    known: VecDeque<Known>,
}

impl Lane {
    fn known_mut(&mut self, serial: u64) -> &mut Known {
        let position = (serial - self.serial) as usize;
        if self.known.len() <= position {
            self.known.resize(position + 1, Known::default());
        }
        &mut self.known[position]
    }
}

/// A partition's oldest batch that has not been taken.
#[derive(Clone, Copy)]
pub(crate) struct Front {
    pub opened_at: Instant,
    pub is_sealed: bool,
}

/// A batch that no writer touches any more.
pub(crate) struct Filled {
    pub payload: Payload,
    pub serial: u64,
    pub opened_at: Instant,
    /// Void ones included.
    pub records: u32,
    pub has_void: bool,
    pub timestamps: Timestamps,
    pub outcome: Option<Arc<Signal<Verdicts>>>,
}

/// A batch that was given up while a writer was still at work in it.
pub(crate) struct Abandoned {
    pub serial: u64,
    pub records: u32,
    pub outcome: Arc<Signal<Verdicts>>,
}

pub(crate) struct Intake {
    pool: LocalPool,
    lanes: Vec<Lane>,
    /// The announcements that `collect` took off the stack.
    collected: u32,
    /// The heads of abandoned batches, whose slabs are freed when their writers have finished.
    abandoned: Vec<u32>,
}

impl Intake {
    /// A pool must have only one intake.
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool: Rc::new(pool), lanes: Vec::new(), collected: 0, abandoned: Vec::new() }
    }

    pub fn add(&mut self, queue: Arc<Queue>) {
        assert!(queue.slot() == self.lanes.len() && Arc::ptr_eq(queue.pool(), &self.pool), "a queue of another intake");
        self.lanes.push(Lane { queue, serial: 0, known: VecDeque::with_capacity(2) });
    }

    pub fn queue(&self, slot: usize) -> &Queue {
        &self.lanes[slot].queue
    }

    /// Takes the announcements so far. Their queues were posted to the shard before, so read the mail in between
    /// this and [`Self::next_changed`].
    pub fn collect(&mut self) {
        if self.collected == 0 && self.pool.newest_event().load(Relaxed) != 0 {
            self.collected = self.pool.newest_event().swap(0, Acquire);
        }
        for head in std::mem::take(&mut self.abandoned) {
            match self.commits(head) {
                Some(commits) => drop(self.own(head, commits | flag::TRACKED)),
                None => self.abandoned.push(head),
            }
        }
    }

    /// Notes one collected announcement, and returns its partition's slot.
    pub fn next_changed(&mut self, opened_at: Instant) -> Option<usize> {
        let event = self.collected.checked_sub(1)?;
        let (index, kind) = (event / 2, event as usize % 2);
        let head = &self.pool.slab(index).head;
        self.collected = head.older_event[kind].load(Relaxed);
        let slot = head.slot.load(Relaxed) as usize;
        let known = self.lanes[slot].known_mut(self.pool.slab(index).serial.load(Relaxed));
        known.head = Some(index);
        if kind == Event::Opened as usize {
            known.opened_at = Some(opened_at);
        } else {
            known.is_sealed = true;
        }
        Some(slot)
    }

    pub fn front(&self, slot: usize) -> Option<Front> {
        let known = self.lanes[slot].known.front()?;
        Some(Front { opened_at: known.opened_at?, is_sealed: known.is_sealed })
    }

    /// Every batch below this serial has been taken.
    pub fn taken(&self, slot: usize) -> u64 {
        self.lanes[slot].serial
    }

    pub fn seal_front(&mut self, slot: usize) {
        self.seal(slot, self.taken(slot), false);
    }

    /// Seals the open batch, and returns a serial above those of all records accepted so far.
    pub fn seal_all(&mut self, slot: usize) -> u64 {
        self.seal(slot, u64::MAX, false)
    }

    /// As [`Self::seal_all`], and no record is accepted afterwards.
    pub fn close(&mut self, slot: usize) -> u64 {
        self.seal(slot, u64::MAX, true)
    }

    fn seal(&mut self, slot: usize, up_to: u64, close: bool) -> u64 {
        let lane = &mut self.lanes[slot];
        let (next_serial, sealed) = lane.queue.seal(up_to, close);
        if sealed.is_some() {
            let known = lane.known_mut(next_serial - 1);
            (known.head, known.is_sealed) = (sealed, true);
        }
        next_serial
    }

    /// Takes the front batch if it is sealed and committed. If only commits are missing, they will ring the doorbell.
    pub fn take(&mut self, slot: usize) -> Option<Filled> {
        let (index, opened_at) = self.sealed_front(slot)?;
        let commits = self.commits(index)?;
        let serial = self.pop(slot);
        let slab = self.pool.slab(index);
        let (base, max) = (slab.base_timestamp.load(Relaxed) as i64, slab.head.max_timestamp.load(Relaxed) as i64);
        let (payload, outcome) = self.own(index, commits);
        let (records, has_void) = (commits & flag::COUNT_MASK, commits & flag::VOID != 0);
        Some(Filled { payload, serial, opened_at, records, has_void, timestamps: Timestamps { base, max }, outcome })
    }

    /// Gives up the sealed front batch without waiting for its writers, so that one who is stuck cannot break a deadline.
    pub fn abandon(&mut self, slot: usize) -> Option<Abandoned> {
        let (head, _) = self.sealed_front(slot)?;
        self.abandoned.push(head);
        // SAFETY: only `own` replaces the signal, on this thread; writers at most clone it.
        let outcome = unsafe { &*self.pool.extras(head).outcome.get() }.clone();
        Some(Abandoned { serial: self.pop(slot), records: self.pool.slab(head).head.records.load(Relaxed), outcome })
    }

    /// Waits until the front batch, which must be sealed, has been announced. No user code runs between a writer's
    /// exchange and its announcement, so this waits only for the scheduler.
    pub fn await_front(&mut self, slot: usize, now: Instant) {
        loop {
            self.collect();
            while self.next_changed(now).is_some() {}
            if self.sealed_front(slot).is_some() {
                return;
            }
            yield_now();
        }
    }

    /// Both announcements must have been read before the slab that links them can be freed.
    fn sealed_front(&self, slot: usize) -> Option<(u32, Instant)> {
        let known = self.lanes[slot].known.front().filter(|known| known.is_sealed)?;
        known.head.zip(known.opened_at)
    }

    fn pop(&mut self, slot: usize) -> u64 {
        let lane = &mut self.lanes[slot];
        lane.known.pop_front();
        lane.serial += 1;
        lane.serial - 1
    }

    /// The count and flags of a sealed batch, once every claim has been counted.
    fn commits(&self, head: u32) -> Option<u32> {
        let head = &self.pool.slab(head).head;
        let complete = |commits: u32| (commits & flag::COUNT_MASK == head.records.load(Relaxed)).then_some(commits);
        complete(head.commits.load(Acquire)).or_else(|| complete(head.commits.fetch_or(flag::WATCHED, Acquire)))
    }

    /// Takes over a sealed batch whose `commits` are complete. Its head has left `known` or `abandoned`.
    fn own(&self, head: u32, commits: u32) -> (Payload, Option<Arc<Signal<Verdicts>>>) {
        let signal = self.pool.extras(head).outcome.get();
        // SAFETY: no claim is left that could read the signal.
        let outcome = (commits & flag::TRACKED != 0).then(|| unsafe { signal.replace(Signal::new()) });
        let bytes = self.pool.slab(head).head.bytes.load(Relaxed);
        // SAFETY: the batch is sealed and committed, and each head is taken off our lists once.
        (unsafe { Payload::new(self.pool.clone(), head, bytes, commits & flag::ATTACHED != 0) }, outcome)
    }
}
