//! The shard's side of the accumulator: learning of batches of both kinds, ending them, and taking them in order.

mod commits;
mod cuts;
mod prefetching;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use commits::AwaitedCommits;
use cuts::Cuts;

use super::announcements::{self, Announcement};
use super::exclusive::ExclusiveIntake;
use super::memory::flag;
use super::payload::LocalPool;
use super::shared::{KnownBatch, SharedIntake};
use super::{AbandonedBatch, PartitionQueue, Pool, QueueRef, Queues, SealedBatch, Serial, Watermark};
use crate::runtime::sync::primitives::Ordering::Relaxed;
use crate::runtime::{Instant, earliest};

struct PartitionIntake {
    queue: QueueRef,
    shared: SharedIntake,
    /// Made when a writer first comes.
    exclusive: Option<Box<ExclusiveIntake>>,
    /// Whether the slot is in [`Intake::cuts`].
    is_cut: bool,
    /// Its topic is closed, and `queue` only stands in.
    is_vacant: bool,
}

/// A *slot* is a partition's place in its shard. They count from 0.
pub(crate) struct Intake {
    pool: Rc<LocalPool>,
    partitions: Vec<PartitionIntake>,
    collected: VecDeque<Announcement>,
    /// Slots that have changed other than by an announcement in `collected`.
    changed: Vec<usize>,
    /// Each with its slot. Their slabs are freed when their senders have finished.
    abandoned: Vec<(usize, KnownBatch)>,
    /// Each with its slot.
    late_tokens: Vec<(usize, Vec<u64>)>,
    cuts: Cuts,
    awaited: AwaitedCommits,
    /// Whether one has ever come.
    has_writers: bool,
}

impl Intake {
    /// A pool must have only one intake.
    pub fn new(pool: Arc<Pool>) -> Self {
        let (partitions, collected, changed, abandoned, late_tokens, cuts, awaited) = Default::default();
        let pool = Rc::new(LocalPool(pool));
        Self { pool, partitions, collected, changed, abandoned, late_tokens, cuts, awaited, has_writers: false }
    }

    pub fn add(&mut self, queue: QueueRef) {
        let slot = queue.slot();
        let is_free = self.partitions.get(slot).map_or(slot == self.partitions.len(), |it| it.is_vacant);
        assert!(is_free && Arc::ptr_eq(queue.pool(), &self.pool), "a queue of another intake");
        if let Some(partition) = self.partitions.get_mut(slot) {
            (partition.queue, partition.is_vacant) = (queue, false);
            // Its first batches may have been noted already.
            return self.changed.push(slot);
        }
        let shared = SharedIntake::default();
        self.partitions.push(PartitionIntake { queue, shared, exclusive: None, is_cut: false, is_vacant: false });
    }

    /// Lets go of queues that are closed and [at rest](Self::is_at_rest), so that their slots can be given to others.
    pub fn vacate(&mut self, slots: &[usize]) {
        let queues = Arc::new(Queues::default());
        queues.extend(vec![PartitionQueue::new(self.pool.0.clone(), 0, 0, false)]);
        queues[0].close_unused();
        for &slot in slots {
            let partition = &mut self.partitions[slot];
            (partition.queue, partition.is_vacant) = (QueueRef { queues: queues.clone(), partition: 0 }, true);
            partition.shared.restart();
        }
    }

    /// Whether no record of the slot's abandoned batches is still to be heard of.
    pub fn is_at_rest(&self, slot: usize) -> bool {
        self.abandoned.iter().all(|it| it.0 != slot) && self.late_tokens.iter().all(|it| it.0 != slot)
    }

    pub fn queue(&self, slot: usize) -> &PartitionQueue {
        &self.partitions[slot].queue
    }

    /// Takes the announcements so far. Their queues were posted to the shard before, so drain its mailbox between
    /// this and [`Self::next_changed`].
    pub fn collect(&mut self) {
        if announcements::are_waiting(&self.pool) {
            announcements::collect(&self.pool, &mut self.collected);
        }
        self.free_abandoned();
    }

    fn free_abandoned(&mut self) {
        self.abandoned.retain(|&(slot, batch)| {
            // SAFETY: a batch leaves this list if it is taken.
            let Some(_held) = (unsafe { batch.take_if_committed(&self.partitions[slot].queue, &self.pool) }) else {
                return true;
            };
            // SAFETY: we hold it.
            let tokens = unsafe { self.pool.take_tokens(batch.head()) };
            self.late_tokens.extend((!tokens.is_empty()).then_some((slot, tokens)));
            false
        });
    }

    /// The tokens of records that were finished only after their batch had been abandoned, and their slot.
    #[inline]
    pub fn pop_late_tokens(&mut self) -> Option<(usize, Vec<u64>)> {
        self.late_tokens.pop()
    }

    /// Notes one collected announcement, and returns a slot that has changed.
    pub fn next_changed(&mut self, opened_at: Instant) -> Option<usize> {
        let is_known = |announcement: &Announcement| self.slot_of(*announcement) < self.partitions.len();
        let Some(position) = self.collected.iter().position(is_known) else { return self.changed.pop() };
        let announcement = self.collected.remove(position)?;
        let slot = self.slot_of(announcement);
        let partition = &mut self.partitions[slot];
        if let Some((_, abandoned)) = self.abandoned.iter_mut().find(|(_, batch)| batch.head() == announcement.head) {
            abandoned.note(announcement, opened_at);
            self.free_abandoned();
        } else if self.pool.slab(announcement.head).head.commits.load(Relaxed) & flag::EXCLUSIVE == 0 {
            partition.shared.note(announcement, &self.pool, opened_at);
        } else {
            partition.exclusive.get_or_insert_default().note(announcement, &self.pool, opened_at);
            self.has_writers = true;
            self.collected.get(1).inspect(|later| self.pool.prefetch_writers_head(later.head));
        }
        Some(slot)
    }

    fn slot_of(&self, announcement: Announcement) -> usize {
        self.pool.slab(announcement.head).slot.load(Relaxed) as usize
    }

    /// Notes every announcement up to this moment, for a caller who will look at all slots afterwards.
    pub fn catch_up(&mut self, opened_at: Instant) {
        announcements::collect(&self.pool, &mut self.collected);
        while self.next_changed(opened_at).is_some() {}
    }

    /// When the partition's oldest open batch opened.
    #[inline]
    pub fn open_since(&self, slot: usize) -> Option<Instant> {
        let PartitionIntake { shared, exclusive, .. } = &self.partitions[slot];
        earliest([shared.open_since(), exclusive.as_ref().and_then(|it| it.open_since())])
    }

    /// As [`Self::open_since`], counting a batch behind a stalled one too.
    #[inline]
    pub fn growing_since(&self, slot: usize) -> Option<Instant> {
        earliest([self.open_since(slot), self.partitions[slot].shared.open_behind_since()])
    }

    /// When each of the partition's open batches opened, and its bytes. That reads the senders' cache lines.
    pub fn open_batches(&self, slot: usize) -> impl Iterator<Item = (Instant, usize)> {
        let PartitionIntake { queue, shared, exclusive, .. } = &self.partitions[slot];
        let of_writers = exclusive.iter().flat_map(|it| it.open_batches(&self.pool));
        shared.open_since().and_then(|since| Some((since, queue.open_bytes()?))).into_iter().chain(of_writers)
    }

    /// When the batch opened that is next to be taken, if it is sealed but a sender may still be at work in it.
    pub fn stalled_since(&self, slot: usize) -> Option<Instant> {
        self.partitions[slot].shared.sealed_since()
    }

    /// When the partition's oldest batch opened that is open or stalled.
    #[inline]
    pub fn oldest(&self, slot: usize) -> Option<Instant> {
        earliest([self.open_since(slot), self.stalled_since(slot)])
    }

    /// The batches that have been taken.
    pub fn taken(&self, slot: usize) -> Watermark {
        let PartitionIntake { shared, exclusive, .. } = &self.partitions[slot];
        Watermark { shared: shared.taken(), exclusive: exclusive.as_ref().map_or(0, |it| it.taken()), restored: false }
    }

    /// Takes a batch that has been sealed or cut. If only commits are missing, they will ring the doorbell, all but
    /// those for which there is [`Self::plan_look_for_commits`].
    #[inline(always)]
    pub fn take(&mut self, slot: usize) -> Option<(Serial, SealedBatch)> {
        let (taken, partition) = (self.taken(slot), &mut self.partitions[slot]);
        if partition.is_vacant {
            return None;
        }
        if let Some(sealed) = partition.exclusive.as_mut().and_then(|it| it.take()) {
            return Some((Serial::Exclusive(taken.exclusive), sealed));
        }
        let Some(sealed) = partition.shared.take(&partition.queue, &self.pool) else {
            if partition.shared.awaits_commits() {
                self.awaited.add(slot, taken.shared);
            }
            return None;
        };
        Some((Serial::Shared(taken.shared), sealed))
    }

    /// Opens a shared batch without a record, if none is open, so that the next sender need not.
    pub fn open_empty(&mut self, slot: usize, base_timestamp: i64) {
        let PartitionIntake { queue, shared, .. } = &mut self.partitions[slot];
        shared.open_empty(queue, base_timestamp);
    }

    /// Seals such a batch if no record has come, and returns whether it did.
    #[inline]
    pub fn seal_if_empty(&mut self, slot: usize) -> bool {
        let PartitionIntake { queue, shared, .. } = &mut self.partitions[slot];
        shared.seal_if_empty(queue)
    }

    /// Seals or cuts the partition's open batches that are due, by the time at which they opened.
    pub fn seal_due(&mut self, slot: usize, is_due: impl Fn(Instant) -> bool, now: Instant) {
        let PartitionIntake { queue, shared, .. } = &mut self.partitions[slot];
        shared.seal_due(queue, &is_due);
        self.cut_due(slot, is_due, now);
    }

    /// Seals, and so starts the deadline of, a batch whose sender has stopped before announcing it.
    pub fn seal_unannounced(&mut self, slot: usize, now: Instant) {
        let PartitionIntake { queue, shared, .. } = &mut self.partitions[slot];
        if shared.has_unannounced(queue) {
            shared.seal_all(queue, false, now);
        }
    }

    /// Seals or cuts all that the partition is known to have, and returns a watermark that covers it.
    pub fn seal(&mut self, slot: usize, now: Instant) -> Watermark {
        self.cut_due(slot, |_| true, now);
        let PartitionIntake { queue, shared, exclusive, .. } = &mut self.partitions[slot];
        Watermark {
            shared: shared.seal_all(queue, false, now),
            exclusive: exclusive.as_ref().map_or(0, |it| it.next_serial()),
            restored: true,
        }
    }

    /// Seals or cuts everything. Returns, by slot, a watermark that covers all records accepted so far.
    pub fn seal_all(&mut self, opened_at: Instant, now: Instant) -> Vec<Watermark> {
        self.catch_up(opened_at);
        (0..self.partitions.len()).for_each(|slot| self.cut_due(slot, |_| true, now));
        // Whoever flushes expects the memory back.
        if self.is_under_pressure(false) {
            self.revoke(|_| true, now, false, now);
        }
        (0..self.partitions.len()).map(|slot| self.seal(slot, now)).collect()
    }

    /// As [`Self::seal_all`] for some slots. The watermarks of the others cover nothing.
    pub fn seal_some(&mut self, slots: &[usize], opened_at: Instant, now: Instant) -> Vec<Watermark> {
        self.catch_up(opened_at);
        let mut watermarks = vec![Watermark::default(); self.partitions.len()];
        slots.iter().for_each(|&slot| watermarks[slot] = self.seal(slot, now));
        watermarks
    }

    /// As [`Self::seal_all`], and no record is accepted afterwards.
    pub fn close(&mut self, opened_at: Instant, now: Instant) -> Vec<Watermark> {
        self.partitions.iter_mut().for_each(|it| _ = it.shared.seal_all(&it.queue, true, now));
        self.seal_all(opened_at, now);
        self.revoke(|_| true, now, true, now);
        (0..self.partitions.len()).map(|slot| self.seal(slot, now)).collect()
    }

    /// As [`Self::close`] for some slots. The watermarks of the others cover nothing.
    pub fn close_some(&mut self, slots: &[usize], opened_at: Instant, now: Instant) -> Vec<Watermark> {
        for &slot in slots {
            let PartitionIntake { queue, shared, .. } = &mut self.partitions[slot];
            shared.seal_all(queue, true, now);
        }
        self.seal_some(slots, opened_at, now);
        self.revoke(PartitionQueue::is_closed, now, true, now);
        self.seal_some(slots, opened_at, now)
    }

    /// Closes a queue that has no writers, if all its batches have been taken. Returns whether this call did.
    pub fn close_if_empty(&mut self, slot: usize) -> bool {
        let PartitionIntake { queue, shared, .. } = &self.partitions[slot];
        queue.close_if_empty(shared.taken() as u32)
    }

    /// Gives up the stalled batch without waiting for its senders, so that one who is stuck cannot break a deadline.
    pub fn abandon(&mut self, slot: usize) -> Option<AbandonedBatch> {
        let serial = Serial::Shared(self.taken(slot).shared);
        let batch = self.partitions[slot].shared.abandon()?;
        self.queue(slot).stall.forget();
        self.abandoned.push((slot, batch));
        // SAFETY: only this thread renews the signal and frees the batch, once it takes that.
        let (outcome, tokens) = unsafe { (self.pool.track(batch.head()), self.pool.take_tokens(batch.head())) };
        Some(AbandonedBatch { serial, records: batch.records(self.queue(slot)), outcome, tokens })
    }
}
