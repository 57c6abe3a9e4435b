//! When each partition gets the shard's attention: at once, after lingering, after a backoff, or at its deadline.

use std::time::{Duration, Instant};

use super::batch::Batch;
use super::partition::Next;
use super::settle::Unfinished;
use super::{DOZE_MAX, Shard};
use crate::error::Error;
use crate::machine::earliest;
use crate::message::ToControl;

/// A sweep visits every partition, so sweeps keep at least this far apart.
const SWEEP_INTERVAL: Duration = Duration::from_millis(5);

/// The lists that a partition is on.
#[derive(Default)]
pub(super) struct Listing {
    /// The link whose ready list has it.
    pub ready_on: Option<usize>,
    published_backlog: u32,
    is_lingering: bool,
    is_stalled: bool,
    /// The open batch has lingered enough. It keeps growing until a request can take it.
    pub is_due: bool,
}

#[derive(Default)]
pub(super) struct Agenda {
    /// Partitions with an open batch. When the oldest is due they all are, so that they share a request.
    lingering: Vec<usize>,
    linger_until: Option<Instant>,
    /// Partitions with a sealed batch in which someone still writes.
    stalled: Vec<usize>,
    /// No backoff ends and no batch expires before this.
    sweep_at: Option<Instant>,
    spare: Vec<usize>,
}

impl Agenda {
    pub fn deadline(&self) -> Option<Instant> {
        earliest([self.linger_until, self.sweep_at])
    }
}

fn lower(deadline: &mut Option<Instant>, to: Instant) {
    *deadline = Some(deadline.map_or(to, |at| at.min(to)));
}

impl Shard {
    pub(super) fn schedule_all(&mut self, now: Instant) {
        (0..self.partitions.len()).for_each(|slot| self.schedule(slot, now));
    }

    /// Call after anything about a partition has changed. Puts it on the lists that it now belongs on.
    pub(super) fn schedule(&mut self, slot: usize, now: Instant) {
        self.take_sealed(slot, now);
        self.discard_if_doomed(slot, now);
        let open_since = self.intake.front(slot).filter(|front| !front.is_sealed).map(|front| front.opened_at);
        let partition = &mut self.partitions[slot];
        // The queue's cache line is the writers', so it is touched only when there is news.
        let backlog = partition.batches.len().saturating_sub(1) as u32;
        if std::mem::replace(&mut partition.listing.published_backlog, backlog) != backlog {
            self.intake.queue(slot).set_backlog(backlog);
        }

        if let Some(since) = open_since.filter(|_| !partition.listing.is_due) {
            let until = since + self.config.linger;
            partition.listing.is_due = until <= now;
            if !self.config.linger.is_zero() && !std::mem::replace(&mut partition.listing.is_lingering, true) {
                self.agenda.lingering.push(slot);
                lower(&mut self.agenda.linger_until, until);
            }
        }

        let oldest = partition.batches.front().map(|batch| batch.opened_at);
        let Some(oldest) = oldest.or(self.intake.front(slot).map(|front| front.opened_at)) else {
            partition.retry_at = None;
            return;
        };
        let expiry = oldest + self.config.delivery_timeout;
        lower(&mut self.agenda.sweep_at, partition.retry_at.map_or(expiry, |at| at.min(expiry)));

        match partition.link {
            None => self.ask_for_routes(),
            Some(link) if partition.listing.ready_on == Some(link) => {}
            Some(link) => {
                if self.sendable(slot, now).is_some() {
                    self.partitions[slot].listing.ready_on = Some(link);
                    self.links[link].ready.push_back(slot);
                }
            }
        }
    }

    /// The position of the batch that may be sent now. One past the end stands for the open batch.
    pub(super) fn sendable(&mut self, slot: usize, now: Instant) -> Option<usize> {
        if !self.transaction_admits(slot) {
            return None;
        }
        let identity = self.config.is_idempotent().then_some(self.identity);
        let next = self.partitions[slot].next(identity, now, &mut self.settled);
        self.settle(slot);
        let partition = &self.partitions[slot];
        match next {
            Next::Position(position) => {
                (position < partition.batches.len() || partition.listing.is_due).then_some(position)
            }
            Next::NeedsIdentity => {
                if let Some(worn_out) = self.identity.filter(|_| !self.awaits_identity) {
                    self.awaits_identity = self.control.post(ToControl::ReplaceIdentity(worn_out.id));
                }
                None
            }
            Next::Wait => None,
        }
    }

    /// Moves the batches that writers have finished with to the partition's queue.
    pub(super) fn take_sealed(&mut self, slot: usize, now: Instant) {
        let partition = &mut self.partitions[slot];
        while self.intake.front(slot).is_some_and(|front| front.is_sealed) {
            partition.listing.is_due = false;
            let Some(filled) = self.intake.take(slot) else {
                if !std::mem::replace(&mut partition.listing.is_stalled, true) {
                    self.agenda.stalled.push(slot);
                }
                return;
            };
            partition.batches.extend(Batch::new(filled, now, &mut self.workbench));
        }
    }

    pub(super) fn work_agenda(&mut self, now: Instant) {
        self.revisit(|agenda| &mut agenda.stalled, |listing| listing.is_stalled = false, now);
        if self.is_starved() || self.agenda.linger_until.is_some_and(|until| until <= now) {
            self.end_linger(now);
        }
        if self.agenda.sweep_at.take_if(|at| *at <= now).is_some() {
            (0..self.partitions.len()).for_each(|slot| self.sweep(slot, now));
            self.agenda.sweep_at = self.agenda.sweep_at.map(|at| at.max(now + SWEEP_INTERVAL));
        }
    }

    fn end_linger(&mut self, now: Instant) {
        let opened = self.agenda.lingering.iter().filter_map(|&slot| self.intake.front(slot));
        let until = opened.map(|front| front.opened_at + self.config.linger).min();
        // The batch that set the timer may have filled and left, and the others may be younger.
        if until.is_some_and(|until| now < until) && !self.is_starved() {
            self.agenda.linger_until = until;
            return;
        }
        // Under a steady flow, keeping the timer going spares the senders from waking us for each new batch.
        let keeps_beat = until.is_some() && self.config.linger <= DOZE_MAX;
        self.agenda.linger_until = keeps_beat.then(|| now + self.config.linger);
        for &slot in &self.agenda.lingering {
            self.partitions[slot].listing.is_due = self.intake.front(slot).is_some();
        }
        self.revisit(|agenda| &mut agenda.lingering, |listing| listing.is_lingering = false, now);
    }

    /// Empties one of the agenda's lists, and schedules each partition on it anew.
    fn revisit(&mut self, list: impl Fn(&mut Agenda) -> &mut Vec<usize>, unlist: impl Fn(&mut Listing), now: Instant) {
        let mut slots = std::mem::take(&mut self.agenda.spare);
        slots.append(list(&mut self.agenda));
        for slot in slots.drain(..) {
            unlist(&mut self.partitions[slot].listing);
            self.schedule(slot, now);
        }
        self.agenda.spare = slots;
    }

    fn sweep(&mut self, slot: usize, now: Instant) {
        self.partitions[slot].retry_at.take_if(|at| *at <= now);
        let timeout = self.config.delivery_timeout;
        let cause = |last: Option<&Error>| Error::timed_out("delivery.timeout.ms", timeout, last);
        self.fail_oldest(slot, |opened_at| opened_at + timeout <= now, cause, Unfinished::Abandon, now);
        self.schedule(slot, now);
    }
}
