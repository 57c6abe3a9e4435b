//! When a partition needs the shard's attention: at the end of its linger, of a backoff, or of a batch's deadline.
//!
//! There are only two timers, however many partitions there are. One ends the linger of all open batches together, so
//! that they share requests. The other starts a *sweep*, which visits every partition for its backoff and deadlines.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::partitions::Partitions;
use crate::runtime::sync::WakeOn;
use crate::runtime::{Sleep, earliest};

const SWEEP_INTERVAL_MIN: Duration = Duration::from_millis(5);
/// The longest that a new batch may go unnoticed. Its linger and its deadline can be early by as much.
const UNNOTICED_MAX: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Timers {
    linger: Duration,
    delivery_timeout: Duration,
    /// The slots of the partitions with an open batch; and, by slot, whether each is among them.
    lingering: VecDeque<usize>,
    is_lingering: Vec<bool>,
    linger_until: Option<Instant>,
    /// No backoff ends and no batch expires before this.
    sweep_at: Option<Instant>,
    /// When the shard began a sleep that a new batch does not end.
    asleep_since: Option<Instant>,
}

impl Timers {
    pub fn new(linger: Duration, delivery_timeout: Duration) -> Self {
        Self { linger, delivery_timeout, ..Self::default() }
    }

    /// Makes sure that the timers cover the partition's batches. Returns whether it has any.
    pub fn track(&mut self, slot: usize, partitions: &mut Partitions, now: Instant) -> bool {
        let (open_since, oldest) = (partitions.intake.open_since(slot), partitions.intake.oldest(slot));
        if self.is_lingering.len() <= slot {
            self.is_lingering.resize(partitions.len(), false);
        }
        let partition = &mut partitions[slot];
        if let Some(opened_at) = open_since.filter(|_| !partition.has_lingered) {
            let until = opened_at + self.linger;
            partition.has_lingered = until <= now;
            if !self.linger.is_zero() && !std::mem::replace(&mut self.is_lingering[slot], true) {
                self.lingering.push_back(slot);
                self.linger_until = earliest([self.linger_until, Some(until)]);
            }
        }
        let oldest = earliest([oldest, partition.batches.front().map(|batch| batch.opened_at)]);
        match oldest {
            Some(oldest) => self.cover(oldest, partition.retry_at),
            None => partition.retry_at = None,
        }
        oldest.is_some()
    }

    /// Makes sure of a sweep by the deadline of a batch that opened then, and by `retry_at`.
    pub fn cover(&mut self, opened_at: Instant, retry_at: Option<Instant>) {
        self.sweep_at = earliest([self.sweep_at, retry_at, Some(opened_at + self.delivery_timeout)]);
    }

    /// Ends the linger if it is time, or if memory is short. Returns how often to call [`Self::pop_lingering`].
    pub fn end_linger(&mut self, is_short_of_memory: bool, partitions: &mut Partitions, now: Instant) -> usize {
        if !is_short_of_memory && self.linger_until.is_none_or(|until| now < until) {
            return 0;
        }
        let oldest = self.lingering.iter().filter_map(|&slot| partitions.intake.oldest(slot)).min();
        let until = oldest.map(|opened_at| opened_at + self.linger);
        // The batch that set the timer may have filled and left, and the others may be younger.
        if until.is_some_and(|until| now < until) && !is_short_of_memory {
            self.linger_until = until;
            return 0;
        }
        // Under a steady flow, keeping the timer going spares the senders from waking us for each new batch.
        self.linger_until = (until.is_some() && self.linger <= UNNOTICED_MAX).then(|| now + self.linger);
        for &slot in &self.lingering {
            partitions[slot].has_lingered = partitions.intake.open_since(slot).is_some();
        }
        self.lingering.len()
    }

    pub fn pop_lingering(&mut self) -> usize {
        let slot = self.lingering.pop_front().expect("`end_linger` counted them");
        self.is_lingering[slot] = false;
        slot
    }

    /// If this returns true, [track](Self::track) every partition anew and call [`Self::end_sweep`].
    pub fn begin_sweep(&mut self, now: Instant) -> bool {
        self.sweep_at.take_if(|at| *at <= now).is_some()
    }

    pub fn end_sweep(&mut self, now: Instant) {
        self.sweep_at = self.sweep_at.map(|at| at.max(now + SWEEP_INTERVAL_MIN));
    }

    /// If a timer is due within the linger time anyway, a batch that opens meanwhile need not wake the shard.
    pub fn sleep(&mut self, other: Option<Instant>, is_short_of_memory: bool, now: Instant) -> Sleep {
        let until = earliest([other, self.linger_until, self.sweep_at]);
        let is_brief = !is_short_of_memory && until.is_some_and(|until| until <= now + self.linger.min(UNNOTICED_MAX));
        self.asleep_since = is_brief.then_some(now);
        Sleep { until, wake_on: if is_brief { WakeOn::UrgentWork } else { WakeOn::AnyWork } }
    }

    /// The earliest that a batch which the shard hears of now can have opened.
    pub fn unnoticed_since(&self, now: Instant) -> Instant {
        self.asleep_since.unwrap_or(now)
    }
}
