//! When a partition needs the shard's attention: at the end of its linger, of a backoff, or of a batch's deadline.
//!
//! There are only two timers, however many partitions there are. One ends the linger of all open batches together, so
//! that they share requests. The other starts a *sweep*, which visits every partition for its backoff and deadlines.
//! A sweep is never far off, because nothing else finds a batch whose sender has stopped before announcing it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::partitions::Partitions;
use crate::runtime::sync::WakeOn;
use crate::runtime::{Sleep, earliest};

const SWEEP_INTERVAL_MIN: Duration = Duration::from_millis(5);
/// A batch's records share the deadline of its first. So it takes records for only this part of `delivery.timeout.ms`,
/// which leaves each of them nine tenths even if the sweep is late.
const GROWING_DIVISOR: u32 = 12;
/// An idle shard sweeps at the end of each such part, but no more often than this.
const IDLE_SWEEP_INTERVAL_MIN: Duration = Duration::from_millis(100);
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
    /// The accounts whose batches do not linger, because senders need their memory.
    short_accounts: u64,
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
        let is_short =
            self.short_accounts != 0 && self.short_accounts & partitions.intake.queue(slot).account().bit() != 0;
        let seal_at = partitions.intake.growing_since(slot).map(|opened_at| opened_at + self.growing_max());
        let partition = &mut partitions[slot];
        if let Some(opened_at) = open_since.filter(|_| !partition.has_lingered) {
            let until = opened_at + self.linger;
            partition.has_lingered = until <= now || is_short;
            if !self.linger.is_zero() && !std::mem::replace(&mut self.is_lingering[slot], true) {
                self.lingering.push_back(slot);
                self.linger_until = earliest([self.linger_until, Some(until)]);
            }
        }
        let oldest = earliest([oldest, partition.batches.front().map(|batch| batch.opened_at)]);
        match oldest {
            Some(oldest) => self.cover(oldest, earliest([partition.retry_at, seal_at])),
            None => partition.retry_at = None,
        }
        oldest.is_some()
    }

    /// Makes sure of a sweep by the deadline of a batch that opened then, and by `other`.
    pub fn cover(&mut self, opened_at: Instant, other: Option<Instant>) {
        self.sweep_at = earliest([self.sweep_at, other, Some(opened_at + self.delivery_timeout)]);
    }

    /// For how long a batch may take records.
    pub fn growing_max(&self) -> Duration {
        self.delivery_timeout / GROWING_DIVISOR
    }

    /// Ends the linger if it is time. Returns how often to call [`Self::pop_lingering`], and to [track](Self::track)
    /// that partition anew, which ends its linger if its account is short of memory.
    pub fn end_linger(&mut self, short_accounts: u64, partitions: &mut Partitions, now: Instant) -> usize {
        let is_newly_short = short_accounts & !std::mem::replace(&mut self.short_accounts, short_accounts) != 0;
        let unless_due = if is_newly_short { self.lingering.len() } else { 0 };
        if self.linger_until.is_none_or(|until| now < until) {
            return unless_due;
        }
        let oldest = self.lingering.iter().filter_map(|&slot| partitions.intake.oldest(slot)).min();
        let until = oldest.map(|opened_at| opened_at + self.linger);
        // The batch that set the timer may have filled and left, and the others may be younger.
        if until.is_some_and(|until| now < until) {
            self.linger_until = until;
            return unless_due;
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
    pub fn sleep(&mut self, other: Option<Instant>, short_accounts: u64, now: Instant) -> Sleep {
        self.sweep_at = earliest([self.sweep_at, Some(now + self.growing_max().max(IDLE_SWEEP_INTERVAL_MIN))]);
        let newly_short = (short_accounts & !self.short_accounts != 0).then_some(now);
        let until = earliest([other, self.linger_until, self.sweep_at, newly_short]);
        let is_brief = short_accounts == 0 && until.is_some_and(|until| until <= now + self.linger.min(UNNOTICED_MAX));
        self.asleep_since = is_brief.then_some(now);
        Sleep { until, wake_on: if is_brief { WakeOn::UrgentWork } else { WakeOn::AnyWork } }
    }

    /// The earliest that a batch which the shard hears of now can have opened.
    pub fn unnoticed_since(&self, now: Instant) -> Instant {
        self.asleep_since.unwrap_or(now)
    }
}
