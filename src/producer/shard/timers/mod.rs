//! When a partition needs the shard's attention: at the end of its linger, of a backoff, or of a batch's timeout.
//!
//! The timers do not grow in number with the partitions. Each [`LingerGroup`] has one, which ends the linger of all its
//! open batches together, so that they share requests. Another starts a *sweep*, which visits every partition for its
//! backoff and timeouts. A sweep is never far off, because nothing else finds a batch whose sender has stopped before
//! announcing it.

mod budget;
mod deadlines;
mod gathering;
mod linger;

use std::collections::VecDeque;
use std::time::Duration;

pub(super) use budget::Budget;
pub(super) use deadlines::Deadlines;
pub(super) use gathering::FullBatches;
use gathering::Gathering;
use linger::LingerGroup;

use super::partitions::Partitions;
use super::topics::ShardTopic;
use crate::producer::settings::TopicPolicy;
use crate::runtime::sync::WakeOn;
use crate::runtime::{Instant, Sleep, earliest};

const SWEEP_INTERVAL_MIN: Duration = Duration::from_millis(5);
/// A batch's records share the timeout of its first. So it takes records for only this part of `delivery.timeout.ms`,
/// which leaves each of them nine tenths even if the sweep is late.
const GROWING_DIVISOR: u32 = 12;
/// An idle shard sweeps at the end of each such part, but no more often than this.
const IDLE_SWEEP_INTERVAL_MIN: Duration = Duration::from_millis(100);
/// The longest that a new batch may go unnoticed. Its linger and its timeout can end early by as much.
const UNNOTICED_MAX: Duration = Duration::from_millis(10);

/// For how long a batch may take records.
pub(super) fn growing_max(delivery_timeout: Duration) -> Duration {
    delivery_timeout / GROWING_DIVISOR
}

#[derive(Default)]
pub(super) struct Timers {
    groups: Vec<LingerGroup>,
    /// By slot, whether it is in its group's list.
    is_lingering: Vec<bool>,
    /// The slots that have left those lists, and await the shard.
    ended: VecDeque<usize>,
    /// The accounts whose batches do not linger, because senders need their memory.
    short_accounts: u64,
    idle_sweep_interval: Duration,
    /// No backoff ends and no batch times out before this.
    sweep_at: Option<Instant>,
    /// When the shard began a sleep that a new batch does not end.
    asleep_since: Option<Instant>,
    gathering: Gathering,
}

impl Timers {
    pub fn new(shortest_delivery_timeout: Duration, pool_bytes: usize) -> Self {
        let idle_sweep_interval = growing_max(shortest_delivery_timeout).max(IDLE_SWEEP_INTERVAL_MIN);
        Self { idle_sweep_interval, gathering: Gathering::new(pool_bytes), ..Self::default() }
    }

    /// Returns the topic's linger group.
    pub fn add_topic(&mut self, policy: &TopicPolicy) -> usize {
        let group = self.groups.iter().position(|group| group.suits(policy)).unwrap_or_else(|| {
            self.groups.push(LingerGroup::new(policy));
            self.groups.len() - 1
        });
        self.groups[group].topics += 1;
        group
    }

    pub fn remove_topic(&mut self, topic: &ShardTopic) {
        let group = &mut self.groups[topic.linger_group];
        group.topics -= 1;
        topic.all_slots().into_iter().for_each(|slot| _ = self.is_lingering.get_mut(slot).map(std::mem::take));
        group.slots.retain(|&slot| self.is_lingering[slot]);
    }

    #[inline]
    pub fn budget_of(&mut self, topic: &ShardTopic) -> Option<&mut Budget> {
        self.groups[topic.linger_group].budget.as_deref_mut()
    }

    /// The topic's linger, if it is one whose timer keeps going under a steady flow.
    pub fn brief_linger_of(&self, topic: &ShardTopic) -> Option<Duration> {
        Some(self.groups[topic.linger_group].linger()).filter(|linger| !linger.is_zero() && *linger <= UNNOTICED_MAX)
    }

    /// Makes sure that the timers cover the partition's batches. Returns when the oldest opened, if it has any.
    pub fn track(&mut self, slot: usize, partitions: &mut Partitions, now: Instant) -> Option<Instant> {
        let Some(oldest) = partitions.oldest(slot) else {
            partitions[slot].retry_at = None;
            return None;
        };
        if let Some(opened_at) = partitions.intake.open_since(slot).filter(|_| !partitions[slot].has_lingered) {
            self.track_linger(slot, opened_at, partitions, now);
        }
        let timeout = partitions.topic_of(slot).policy.delivery_timeout;
        let seal_at = partitions.intake.growing_since(slot).map(|opened_at| opened_at + growing_max(timeout));
        let timed = if partitions[slot].spooled.is_some() { partitions.oldest_unstored(slot) } else { Some(oldest) };
        self.sweep_by(earliest([timed.map(|at| at + timeout), partitions[slot].retry_at, seal_at]));
        Some(oldest)
    }

    fn track_linger(&mut self, slot: usize, opened_at: Instant, partitions: &mut Partitions, now: Instant) {
        if self.is_lingering.len() <= slot {
            self.is_lingering.resize(partitions.len(), false);
        }
        let is_short =
            self.short_accounts != 0 && self.short_accounts & partitions.intake.queue(slot).account().bit() != 0;
        let group = &mut self.groups[partitions.topics[partitions[slot].topic].linger_group];
        let until = opened_at + group.linger();
        partitions[slot].has_lingered = until <= now || is_short;
        if !group.linger().is_zero() && !std::mem::replace(&mut self.is_lingering[slot], true) {
            group.add(slot, until);
        }
    }

    pub fn sweep_by(&mut self, at: Option<Instant>) {
        self.sweep_at = earliest([self.sweep_at, at]);
    }

    /// Ends the lingers whose time has come. A slot from [`Self::pop_ended`] that has not lingered must be
    /// [tracked](Self::track) anew, which ends its linger if its account is short of memory.
    pub fn end_lingers(&mut self, short_accounts: u64, partitions: &mut Partitions, now: Instant) {
        let is_newly_short = short_accounts & !std::mem::replace(&mut self.short_accounts, short_accounts) != 0;
        for group in &mut self.groups {
            if group.end_if_due(partitions, now) || is_newly_short {
                self.ended.extend(group.slots.drain(..).inspect(|&slot| self.is_lingering[slot] = false));
            }
        }
    }

    pub fn pop_ended(&mut self) -> Option<usize> {
        self.ended.pop_front()
    }

    pub fn upcoming_ended(&self, turns: usize) -> Option<usize> {
        self.ended.get(turns).copied()
    }

    /// If this returns true, [track](Self::track) every partition anew and call [`Self::end_sweep`].
    pub fn begin_sweep(&mut self, now: Instant) -> bool {
        self.sweep_at.take_if(|at| *at <= now).is_some()
    }

    pub fn end_sweep(&mut self, now: Instant) {
        self.sweep_at = self.sweep_at.map(|at| at.max(now + SWEEP_INTERVAL_MIN));
    }

    /// As [`Gathering::until`], by the shortest linger.
    pub fn gather_until(&mut self, full: FullBatches, now: Instant) -> Option<Instant> {
        self.gathering.until(full, self.unnoticed_max(), now)
    }

    /// If a timer is due within the shortest linger anyway, a batch that opens meanwhile need not wake the shard. Nor
    /// need one that fills, if it `may_leave_full` ones until it wakes anyway.
    pub fn sleep(&mut self, other: Option<Instant>, short_accounts: u64, may_leave_full: bool, now: Instant) -> Sleep {
        self.sweep_by(Some(now + self.idle_sweep_interval));
        let newly_short = (short_accounts & !self.short_accounts != 0).then_some(now);
        let linger_ends = self.groups_in_use().filter_map(|group| group.until).min();
        let until = earliest([other, self.sweep_at, newly_short, linger_ends]);
        let is_brief = short_accounts == 0 && until.is_some_and(|until| until <= now + self.unnoticed_max());
        self.asleep_since = is_brief.then_some(now);
        let wake_on = match (is_brief, may_leave_full) {
            (false, _) => WakeOn::AnyWork,
            (true, false) => WakeOn::UrgentWork,
            (true, true) => WakeOn::WorkThatCannotWait,
        };
        Sleep { until, wake_on }
    }

    /// The shortest linger, or less.
    fn unnoticed_max(&self) -> Duration {
        self.groups_in_use().map(LingerGroup::linger).fold(UNNOTICED_MAX, Duration::min)
    }

    fn groups_in_use(&self) -> impl Iterator<Item = &LingerGroup> {
        self.groups.iter().filter(|group| group.topics > 0)
    }

    /// The earliest that a batch which the shard hears of now can have opened.
    pub fn unnoticed_since(&self, now: Instant) -> Instant {
        self.asleep_since.unwrap_or(now)
    }
}
