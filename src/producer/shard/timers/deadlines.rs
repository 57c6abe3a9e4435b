//! When to look for records whose deadlines have passed. None is sent late whatever these timers do, since each batch
//! is checked as it joins a request. They make records leave in time, and tell the user early of those that cannot.
//!
//! The tags of an open batch cannot be read, so all that is known of open batches is the earliest deadline among them.
//! They stop lingering well before it, and those that are still open at it are sealed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use crate::accumulator::Pool;
use crate::producer::shard::partition::Partition;
use crate::runtime::{Instant, earliest};

/// A linger may take this part of the time until a deadline. The rest is for waiting behind other batches.
const LINGER_DIVISOR: u32 = 4;
/// Dividing a batch reads all of it. So records that expire one after another are failed in groups, which are this far
/// apart, or this part of their batch's age if that is longer.
const DIVISION_INTERVAL_MIN: Duration = Duration::from_millis(1);
const DIVISION_INTERVAL_DIVISOR: u32 = 16;

#[derive(Clone, Copy, Default)]
struct Watch {
    /// Its entry in the heap. Others for the slot are outdated.
    due_at: Option<Instant>,
    not_before: Option<Instant>,
    divided_at: Option<Instant>,
}

#[derive(Default)]
pub(in crate::producer::shard) struct Deadlines {
    lingers_end_at: Option<Instant>,
    /// A deadline in batches that had opened by some time, and that time.
    seals: BinaryHeap<Reverse<(Instant, Instant)>>,
    /// When to look at the queue in a slot.
    expiries: BinaryHeap<Reverse<(Instant, usize)>>,
    by_slot: Vec<Watch>,
}

impl Deadlines {
    /// A deadline, if open batches must stop lingering for it now. Call it before collecting the announcements, so that
    /// those include its batch.
    #[inline]
    pub fn take_urgent(&mut self, pool: &Pool, now: Instant) -> Option<Instant> {
        let left = pool.earliest_deadline()? - now;
        self.lingers_end_at = earliest([self.lingers_end_at, Some(now + left / LINGER_DIVISOR)]);
        self.lingers_end_at.take_if(|at| *at <= now).and_then(|_| pool.take_earliest_deadline())
    }

    /// For the batches that are open now.
    pub fn seal_at(&mut self, deadline: Instant, now: Instant) {
        self.seals.push(Reverse((deadline, now)));
    }

    /// The batches that had opened by this time must be sealed.
    #[inline]
    pub fn pop_seal(&mut self, now: Instant) -> Option<Instant> {
        self.seals.peek().filter(|it| it.0.0 <= now)?;
        self.seals.pop().map(|it| it.0.1)
    }

    /// Makes sure that the partition's queue is looked at by its earliest deadline.
    pub fn track(&mut self, slot: usize, partition: &Partition) {
        let waiting = partition.batches.iter().filter(|batch| batch.request.is_none());
        let Some(deadline) = waiting.filter_map(|batch| batch.deadline).min() else { return };
        let watch = self.watch(slot);
        let due_at = watch.not_before.map_or(deadline, |at| at.max(deadline));
        if watch.due_at.is_none_or(|known| due_at < known) {
            watch.due_at = Some(due_at);
            self.expiries.push(Reverse((due_at, slot)));
        }
        if self.expiries.len() > 2 * self.by_slot.len() {
            self.expiries.clear();
            let watched = self.by_slot.iter().enumerate().filter_map(|(slot, watch)| Some((watch.due_at?, slot)));
            self.expiries.extend(watched.map(Reverse));
        }
    }

    /// A slot whose queue may have expired records. [Track](Self::track) it anew afterwards.
    #[inline]
    pub fn pop_expiry(&mut self, now: Instant) -> Option<usize> {
        while let Some(&Reverse((at, slot))) = self.expiries.peek().filter(|it| it.0.0 <= now) {
            self.expiries.pop();
            if self.by_slot[slot].due_at.take_if(|due_at| *due_at == at).is_some() {
                return Some(slot);
            }
        }
        None
    }

    pub fn note_division(&mut self, slot: usize, opened_at: Instant, now: Instant) {
        let interval = ((now - opened_at) / DIVISION_INTERVAL_DIVISOR).max(DIVISION_INTERVAL_MIN);
        let watch = self.watch(slot);
        (watch.divided_at, watch.not_before) = (Some(now), Some(now + interval));
    }

    /// When a batch in the slot was last divided, if that is later than `time`.
    pub fn divided_after(&self, slot: usize, time: Instant) -> Option<Instant> {
        self.by_slot.get(slot)?.divided_at.filter(|&at| at > time)
    }

    #[inline]
    pub fn due_at(&self) -> Option<Instant> {
        earliest([self.lingers_end_at, self.seals.peek().map(|it| it.0.0), self.expiries.peek().map(|it| it.0.0)])
    }

    fn watch(&mut self, slot: usize) -> &mut Watch {
        self.by_slot.resize(self.by_slot.len().max(slot + 1), Watch::default());
        &mut self.by_slot[slot]
    }
}
