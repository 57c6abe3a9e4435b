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
use super::queue::PartitionQueue;
use super::slab::{OutcomeSignal, flag};
use crate::protocol::batch::Timestamps;
use crate::runtime::sync::Signal;
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed, Release};
use crate::runtime::sync::primitives::yield_now;

#[derive(Clone, Copy)]
pub(super) enum Announcement {
    Opened = 0,
    Sealed = 1,
}

pub(super) fn announce(pool: &Pool, head: u32, event: Announcement) {
    let link = &pool.slab(head).head.older_announcement[event as usize];
    let _ = pool.newest_announcement().fetch_update(Release, Relaxed, |newest| {
        link.store(newest, Relaxed);
        Some(1 + 2 * head + event as u32)
    });
}

/// A batch that the shard knows of but has not taken.
#[derive(Clone, Copy, Default)]
struct AnnouncedBatch {
    head: Option<u32>,
    opened_at: Option<Instant>,
    is_sealed: bool,
}

struct PartitionIntake {
    queue: Arc<PartitionQueue>,
    /// The serial of `announced[0]`. Every earlier batch has been taken.
    serial: u64,
    announced: VecDeque<AnnouncedBatch>,
}

impl PartitionIntake {
    fn announced_mut(&mut self, serial: u64) -> &mut AnnouncedBatch {
        let position = (serial - self.serial) as usize;
        if self.announced.len() <= position {
            self.announced.resize(position + 1, AnnouncedBatch::default());
        }
        &mut self.announced[position]
    }
}

/// A partition's oldest batch that has not been taken.
#[derive(Clone, Copy)]
pub(crate) struct Front {
    pub opened_at: Instant,
    pub is_sealed: bool,
}

/// A batch that no writer touches any more.
pub(crate) struct SealedBatch {
    pub payload: Payload,
    pub serial: u64,
    pub opened_at: Instant,
    /// Aborted ones included.
    pub records: u32,
    pub has_aborted: bool,
    pub timestamps: Timestamps,
    pub outcome: Option<Arc<OutcomeSignal>>,
}

/// A batch that was given up while a writer was still at work in it.
pub(crate) struct AbandonedBatch {
    pub serial: u64,
    pub records: u32,
    pub outcome: Arc<OutcomeSignal>,
}

/// A *slot* is a partition's place in its shard, and a *serial* is a batch's place in its partition. Both count from 0.
pub(crate) struct Intake {
    pool: LocalPool,
    partitions: Vec<PartitionIntake>,
    /// The announcements that `collect` took off the stack.
    collected: u32,
    /// The heads of abandoned batches, whose slabs are freed when their writers have finished.
    abandoned: Vec<u32>,
}

impl Intake {
    /// A pool must have only one intake.
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool: Rc::new(pool), partitions: Vec::new(), collected: 0, abandoned: Vec::new() }
    }

    pub fn add(&mut self, queue: Arc<PartitionQueue>) {
        assert!(
            queue.slot() == self.partitions.len() && Arc::ptr_eq(queue.pool(), &self.pool),
            "a queue of another intake"
        );
        self.partitions.push(PartitionIntake { queue, serial: 0, announced: VecDeque::with_capacity(2) });
    }

    pub fn queue(&self, slot: usize) -> &PartitionQueue {
        &self.partitions[slot].queue
    }

    /// Takes the announcements so far. Their queues were posted to the shard before, so drain its mailbox between
    /// this and [`Self::next_changed`].
    pub fn collect(&mut self) {
        if self.collected == 0 && self.pool.newest_announcement().load(Relaxed) != 0 {
            self.collected = self.pool.newest_announcement().swap(0, Acquire);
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
        self.collected = head.older_announcement[kind].load(Relaxed);
        let slot = head.slot.load(Relaxed) as usize;
        let announced = self.partitions[slot].announced_mut(self.pool.slab(index).serial.load(Relaxed));
        announced.head = Some(index);
        if kind == Announcement::Opened as usize {
            announced.opened_at = Some(opened_at);
        } else {
            announced.is_sealed = true;
        }
        Some(slot)
    }

    pub fn front(&self, slot: usize) -> Option<Front> {
        let announced = self.partitions[slot].announced.front()?;
        Some(Front { opened_at: announced.opened_at?, is_sealed: announced.is_sealed })
    }

    /// Every batch below this serial has been taken.
    pub fn taken(&self, slot: usize) -> u64 {
        self.partitions[slot].serial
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
        let partition = &mut self.partitions[slot];
        let (next_serial, sealed) = partition.queue.seal(up_to, close);
        if sealed.is_some() {
            let announced = partition.announced_mut(next_serial - 1);
            (announced.head, announced.is_sealed) = (sealed, true);
        }
        next_serial
    }

    /// Takes the front batch if it is sealed and committed. If only commits are missing, they will ring the doorbell.
    pub fn take(&mut self, slot: usize) -> Option<SealedBatch> {
        let (index, opened_at) = self.sealed_front(slot)?;
        let commits = self.commits(index)?;
        let serial = self.pop(slot);
        let slab = self.pool.slab(index);
        let (base, max) = (slab.base_timestamp.load(Relaxed) as i64, slab.head.max_timestamp.load(Relaxed) as i64);
        let (payload, outcome) = self.own(index, commits);
        let (records, has_aborted) = (commits & flag::COUNT_MASK, commits & flag::ABORTED != 0);
        Some(SealedBatch {
            payload,
            serial,
            opened_at,
            records,
            has_aborted,
            timestamps: Timestamps { base, max },
            outcome,
        })
    }

    /// Gives up the sealed front batch without waiting for its writers, so that one who is stuck cannot break a
    /// deadline.
    pub fn abandon(&mut self, slot: usize) -> Option<AbandonedBatch> {
        let (head, _) = self.sealed_front(slot)?;
        self.abandoned.push(head);
        // SAFETY: only `own` replaces the signal, on this thread; writers at most clone it.
        let outcome = unsafe { &*self.pool.side_data(head).outcome.get() }.clone();
        Some(AbandonedBatch {
            serial: self.pop(slot),
            records: self.pool.slab(head).head.records.load(Relaxed),
            outcome,
        })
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
        let announced = self.partitions[slot].announced.front().filter(|announced| announced.is_sealed)?;
        announced.head.zip(announced.opened_at)
    }

    fn pop(&mut self, slot: usize) -> u64 {
        let partition = &mut self.partitions[slot];
        partition.announced.pop_front();
        partition.serial += 1;
        partition.serial - 1
    }

    /// The count and flags of a sealed batch, once every claim has been counted.
    fn commits(&self, head: u32) -> Option<u32> {
        let head = &self.pool.slab(head).head;
        let complete = |commits: u32| (commits & flag::COUNT_MASK == head.records.load(Relaxed)).then_some(commits);
        complete(head.commits.load(Acquire)).or_else(|| complete(head.commits.fetch_or(flag::WATCHED, Acquire)))
    }

    /// Takes over a sealed batch whose `commits` are complete. Its head has left `announced` or `abandoned`.
    fn own(&self, head: u32, commits: u32) -> (Payload, Option<Arc<OutcomeSignal>>) {
        let signal = self.pool.side_data(head).outcome.get();
        // SAFETY: no claim is left that could read the signal.
        let outcome = (commits & flag::TRACKED != 0).then(|| unsafe { signal.replace(Signal::new()) });
        let bytes = self.pool.slab(head).head.bytes.load(Relaxed);
        // SAFETY: the batch is sealed and committed, and each head is taken off our lists once.
        (unsafe { Payload::new(self.pool.clone(), head, bytes, commits & flag::ATTACHED != 0) }, outcome)
    }
}
