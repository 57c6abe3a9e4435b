//! Cuts writers' batches, and follows up on those whose writers have not answered.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Intake, PartitionIntake};
use crate::accumulator::PartitionQueue;
use crate::accumulator::exclusive::{ExclusiveIntake, Revocation};
use crate::runtime::sync::AsymmetricFence;
use crate::runtime::{Instant, earliest};

/// A cut batch is looked at again after this long, for a straggler that neither side noticed.
const SECOND_LOOK_AFTER: Duration = Duration::from_millis(10);
/// A silent writer keeps the slabs of a cut batch this long, since taking them back interrupts the process's threads.
const REVOKE_AFTER: Duration = Duration::from_secs(10);
/// The same, while memory is short or more than half of it is in use.
const REVOKE_AFTER_UNDER_PRESSURE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Cuts {
    /// The slots that may have a cut batch whose writer has not answered.
    slots: Vec<usize>,
    /// When those were last reviewed, or the first was cut; and a time before which none of their batches was cut.
    reviewed_at: Option<Instant>,
    oldest_at: Option<Instant>,
    /// The slots that await a second look, each with the time of its cut, and when the next of them get it together.
    recent: VecDeque<(usize, Instant)>,
    second_look_at: Option<Instant>,
}

impl Intake {
    /// When [`Self::watch_cuts`] has something to do.
    pub fn cuts_due(&self, is_short_of_memory: bool) -> Option<Instant> {
        earliest([self.cuts.second_look_at, self.review_due(is_short_of_memory)])
    }

    /// Follows up on the cut batches whose writers are silent: takes their stragglers, and at last their slabs.
    pub fn watch_cuts(&mut self, is_short_of_memory: bool, now: Instant) {
        if self.cuts.second_look_at.is_some_and(|due| due <= now) {
            self.take_second_looks(now);
        }
        if self.review_due(is_short_of_memory).is_some_and(|due| due <= now) {
            self.review_cuts(is_short_of_memory, now);
        }
    }

    fn take_second_looks(&mut self, now: Instant) {
        let count = self.cuts.recent.partition_point(|&(_, cut_at)| cut_at + SECOND_LOOK_AFTER <= now);
        for position in 0..count {
            self.prefetch_ahead(|turns| self.cuts.recent.get(position + turns).map(|&(slot, _)| slot));
            self.take_stragglers(self.cuts.recent[position].0, now);
        }
        self.cuts.recent.drain(..count);
        self.cuts.second_look_at = self.cuts.recent.front().map(|_| now + SECOND_LOOK_AFTER);
    }

    fn take_stragglers(&mut self, slot: usize, now: Instant) {
        self.cut_due(slot, |_| false, now);
        self.changed.extend(self.partitions[slot].exclusive.as_ref().filter(|it| it.has_ready()).map(|_| slot));
    }

    fn review_due(&self, is_short_of_memory: bool) -> Option<Instant> {
        if self.is_under_pressure(is_short_of_memory) {
            self.cuts.reviewed_at.map(|at| at + REVOKE_AFTER_UNDER_PRESSURE)
        } else {
            self.cuts.oldest_at.map(|at| at + REVOKE_AFTER)
        }
    }

    /// Visits all of them, to take back the slabs of those that have waited long enough.
    fn review_cuts(&mut self, is_short_of_memory: bool, now: Instant) {
        let patience =
            if self.is_under_pressure(is_short_of_memory) { REVOKE_AFTER_UNDER_PRESSURE } else { REVOKE_AFTER };
        if self.cut_times().any(|at| at + patience <= now) {
            // Sparing only the newest keeps the interruptions rare.
            self.revoke(|_| true, now - patience / 2, false, now);
        }
        self.cuts.slots.retain(|&slot| {
            let PartitionIntake { exclusive: Some(exclusive), is_cut, .. } = &mut self.partitions[slot] else {
                return false;
            };
            self.changed.extend(exclusive.has_ready().then_some(slot));
            *is_cut = exclusive.has_cut_batches();
            *is_cut
        });
        self.cuts.oldest_at = self.cut_times().min();
        self.cuts.reviewed_at = self.cuts.oldest_at.map(|_| now);
        if self.cuts.slots.is_empty() {
            self.cuts.recent.clear();
            self.cuts.second_look_at = None;
        }
    }

    pub(super) fn is_under_pressure(&self, is_short_of_memory: bool) -> bool {
        is_short_of_memory || !self.cuts.slots.is_empty() && self.pool.used_bytes() > self.pool.capacity_bytes() / 2
    }

    pub(super) fn cut_due(&mut self, slot: usize, is_due: impl Fn(Instant) -> bool, now: Instant) {
        let PartitionIntake { exclusive: Some(exclusive), is_cut, .. } = &mut self.partitions[slot] else {
            return;
        };
        if exclusive.cut(is_due, &self.pool, now) {
            let cuts = &mut self.cuts;
            cuts.slots.extend((!std::mem::replace(is_cut, true)).then_some(slot));
            cuts.reviewed_at.get_or_insert(now);
            cuts.oldest_at.get_or_insert(now);
            cuts.recent.push_back((slot, now));
            cuts.second_look_at.get_or_insert_with(|| now + SECOND_LOOK_AFTER);
        }
    }

    fn cut_times(&self) -> impl Iterator<Item = Instant> {
        self.cut_writers().flat_map(ExclusiveIntake::cut_times)
    }

    fn cut_writers(&self) -> impl Iterator<Item = &ExclusiveIntake> {
        self.cuts.slots.iter().filter_map(|&slot| self.partitions[slot].exclusive.as_deref())
    }

    pub(super) fn revoke(
        &mut self,
        is_meant: fn(&PartitionQueue) -> bool,
        cut_by: Instant,
        is_closing: bool,
        now: Instant,
    ) {
        // One fence serves all writers.
        let fence = self.cut_writers().find_map(ExclusiveIntake::fence);
        let revocation = Revocation { cut_by, is_fenced: fence.is_some_and(AsymmetricFence::heavy), is_closing };
        for &slot in &self.cuts.slots {
            let PartitionIntake { queue, exclusive, .. } = &mut self.partitions[slot];
            exclusive.iter_mut().filter(|_| is_meant(queue)).for_each(|it| it.revoke(revocation, &self.pool, now));
        }
    }
}
