//! What a shard does as time passes: it ends lingers and backoffs, and fails what is overdue.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::partitions::Unfinished;
use super::timers::growing_max;
use super::{Shard, routing};
use crate::producer::error::Error;
use crate::runtime::Instant;

impl Shard {
    /// `urgent` is a deadline for which open batches must stop lingering.
    pub(super) fn handle_time(&mut self, urgent: Option<Instant>, now: Instant) {
        for _ in 0..self.partitions.stalled_count() {
            let slot = self.partitions.pop_stalled();
            self.schedule(slot, now);
        }
        self.timers.end_lingers(self.short_accounts(), &mut self.partitions, now);
        while let Some(slot) = self.timers.pop_ended() {
            self.partitions.prefetch_ahead(|turns| self.timers.upcoming_ended(turns));
            if self.partitions[slot].has_lingered { self.list_if_sendable(slot, now) } else { self.schedule(slot, now) }
        }
        if let Some(deadline) = urgent
            && self.visit_open_batches(now, |shard, slot| shard.partitions[slot].has_lingered = true)
        {
            self.deadlines.seal_at(deadline, now);
        }
        while let Some(opened_by) = self.deadlines.pop_seal(now) {
            self.visit_open_batches(now, |shard, slot| shard.partitions.take_due(slot, |at| at <= opened_by, now));
        }
        while let Some(slot) = self.deadlines.pop_expiry(now) {
            self.expire(slot, now);
        }
        if self.timers.begin_sweep(now) {
            self.partitions.slots().for_each(|slot| self.sweep(slot, now));
            self.timers.end_sweep(now);
            self.free_failed_requests();
        }
    }

    /// A spliced request would keep the memory of batches that have timed out, for as long as its reply takes.
    fn free_failed_requests(&mut self) {
        for index in 0..self.connections.len() {
            let broker = &mut self.connections[index];
            let carries =
                |slot: usize, number| self.partitions[slot].batches.iter().any(|it| it.request == Some(number));
            if !broker.requests.iter().all(|request| request.slots().all(|slot| carries(slot, request.number))) {
                broker.connection.drop_loans();
            }
        }
    }

    /// Visits and schedules the partitions whose open batch may have a deadline. Returns whether there are any.
    fn visit_open_batches(&mut self, now: Instant, visit: impl Fn(&mut Self, usize)) -> bool {
        let mut has_any = false;
        for number in self.partitions.topics.numbers() {
            let topic = self.partitions.topics.get(number).filter(|topic| topic.shared.has_deadlines.load(Relaxed));
            for nth in 0..topic.map_or(0, |topic| topic.slots.len() + 1) {
                let topic = &self.partitions.topics[number];
                let slot = topic.slots.get(nth).copied().or(topic.unassigned_slot);
                if let Some(slot) = slot.filter(|&slot| self.partitions.intake.growing_since(slot).is_some()) {
                    visit(self, slot);
                    self.schedule(slot, now);
                    has_any = true;
                }
            }
        }
        has_any
    }

    /// Fails the partition's records whose deadlines have passed.
    pub(super) fn expire(&mut self, slot: usize, now: Instant) {
        if let Some(oldest) = self.partitions[slot].batches.iter().find(|batch| batch.has_expired(now)) {
            let (partition, waited) = (&self.partitions[slot], now - oldest.opened_at);
            let obstacle = routing::obstacle(partition.connection, &self.connections, &self.control, waited, now);
            let cause = Error::Expired { last: obstacle.or(partition.last_error().cloned()).map(Into::into) };
            let (partition, context) = self.partitions.with_context(slot);
            if let Some(opened_at) = partition.expire(&cause, now, context) {
                self.deadlines.note_division(slot, opened_at, now);
            }
        }
        self.schedule(slot, now);
    }

    fn sweep(&mut self, slot: usize, now: Instant) {
        if !self.partitions[slot].is_in_use {
            return;
        }
        self.partitions.lift_restraints(slot, now);
        if self.handle.pool.used_bytes() == 0 && self.partitions[slot].is_in_memory() {
            return;
        }
        let timeout = self.partitions.topic_of(slot).policy.delivery_timeout;
        self.partitions.intake.seal_unannounced(slot, now);
        self.partitions.take_due(slot, |at| at + growing_max(timeout) <= now, now);
        let (connection, of_spool) = (self.partitions[slot].connection, self.spool_obstacle(slot));
        let obstacle = || {
            of_spool.clone().or_else(|| routing::obstacle(connection, &self.connections, &self.control, timeout, now))
        };
        let cause = |last| Error::timed_out("delivery.timeout.ms", timeout, obstacle().or(last));
        self.partitions.fail_old(slot, |at| at + timeout <= now, cause, Unfinished::Abandon, now);
        self.report();
        self.schedule(slot, now);
        let unstored = self.partitions[slot].batches.iter().filter(|batch| batch.stored.is_none());
        self.timers.sweep_by(unstored.map(|batch| batch.opened_at + timeout).min());
    }

    /// Partitions that still have the spool are left to that.
    pub(super) fn fail_everything(&mut self, cause: impl Fn(Option<Error>) -> Error, waited: Duration, now: Instant) {
        for (slot, end) in self.partitions.intake.close(now, now).into_iter().enumerate() {
            if self.partitions[slot].spooled.is_some() {
                continue;
            }
            let (connection, of_spool) = (self.partitions[slot].connection, self.spool_obstacle(slot));
            let obstacle = || {
                of_spool
                    .clone()
                    .or_else(|| routing::obstacle(connection, &self.connections, &self.control, waited, now))
            };
            self.partitions.fail_all(slot, end, |last| cause(obstacle().or(last)), now);
            self.report();
            self.handle.backlogs.set_oldest(slot, None);
        }
    }
}
