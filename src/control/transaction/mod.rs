//! The life of the producer's transactions, one after another. Three rules carry the guarantees:
//!
//! 1. A commit is sent only after every shard has drained with no failure. Once one may have arrived, no abort is.
//! 2. The classic protocol keeps its epoch from one transaction to the next. So after a request that got no answer, or
//!    a batch that failed, the next transaction waits for a new epoch, which a late copy cannot touch.
//! 3. A producer that is told that it is fenced never asks for the id again.

mod calls;
mod coordinators;
mod current;
mod replies;

use std::sync::Arc;
use std::time::Instant;

use calls::Call;
use coordinators::Coordinators;
use current::{Current, Ending, OffsetsJob};

use super::peers::Peers;
use super::topics::opening_timeout;
use crate::config::Config;
use crate::error::{Error, Recovery};
use crate::handoff::Mailbox;
use crate::machine::{Io, earliest};
use crate::message::transaction::{Drain, Epoch, News, Order, Ticket, Verdict};
use crate::message::{Promise, ShardPort, ToControl, ToShard};

/// A call of the user's that has not been answered.
struct Waiter {
    promise: Promise<()>,
    deadline: Instant,
}

pub(super) struct Transactions {
    id: String,
    config: Arc<Config>,
    mailbox: Arc<Mailbox<ToControl>>,
    shards: Arc<[Arc<ShardPort>]>,
    coordinators: Coordinators,
    /// One at a time, to either coordinator.
    in_flight: Option<Call>,

    epoch: Option<Epoch>,
    /// The next transaction may not use `epoch`.
    is_epoch_spent: bool,
    current: Option<Current>,
    next: Option<(Ticket, Waiter)>,
    /// Why there will be no more transactions.
    fatal: Option<Error>,
    close_by: Option<Instant>,
}

impl Transactions {
    pub fn new(
        config: &Arc<Config>,
        mailbox: &Arc<Mailbox<ToControl>>,
        shards: &Arc<[Arc<ShardPort>]>,
        peers: &mut Peers,
        rng: &mut fastrand::Rng,
    ) -> Option<Self> {
        Some(Self {
            id: config.transactional_id.clone()?,
            config: config.clone(),
            mailbox: mailbox.clone(),
            shards: shards.clone(),
            coordinators: Coordinators::new(config.retry_backoff, peers, rng.fork()),
            in_flight: None,
            epoch: None,
            is_epoch_spent: false,
            current: None,
            next: None,
            fatal: None,
            close_by: None,
        })
    }

    pub fn hear(&mut self, news: News, now: Instant) {
        // First, so that after a long stall a leader's refusal is put down to the timeout, and not to a rival.
        self.enforce_deadlines(now);
        let waiter = |promise| Waiter { promise, deadline: now + opening_timeout(&self.config).1 };
        let is_taken = self.next.is_some() || self.current.as_ref().is_some_and(Current::is_held);
        match (news, &mut self.current) {
            (News::Begin(..), _) if self.close_by.is_some() => {}
            (News::Begin(_, promise), _) if is_taken => {
                promise.keep(Err(Error::Misuse("a transaction is open: commit, abort or drop it before begin()")));
            }
            (News::Begin(ticket, promise), _) => self.next = Some((ticket, waiter(promise))),
            (News::End(ticket, verdict, promise), Some(current)) if current.is_held_by(&ticket) => {
                let waiter = promise.map(waiter);
                self.end(Ending { verdict, waiter });
            }
            (News::End(ticket, ..), _) => drop(self.next.take_if(|(next, _)| Arc::ptr_eq(next, &ticket))),
            (News::AddOffsets(ticket, offsets, promise), Some(current)) if current.is_held_by(&ticket) => {
                let validity = offsets.validate();
                if validity.is_ok() && offsets.topics.is_empty() {
                    return promise.keep(ticket.get().cloned().map_or(Ok(()), Err));
                }
                current.offsets.push_back(OffsetsJob { offsets, is_enrolled: false, waiter: waiter(promise) });
                current.refuse_offsets();
                validity.unwrap_or_else(|error| self.doom(error));
            }
            (News::Enrol(participants), Some(current)) => current.to_enrol.extend(participants),
            (News::Started, Some(current)) => current.start(self.config.transaction_timeout, now),
            (News::Failed(cause), Some(current)) if current.doom.is_none() => self.fail_by(cause),
            (News::Drained { is_complete, has_gap }, Some(current)) => {
                current.drains -= 1;
                current.has_gap |= has_gap;
                if !is_complete {
                    self.doom(Error::Crashed);
                }
            }
            _ => {}
        }
    }

    /// Does all that is due. Returns when to look again.
    pub fn poll(&mut self, peers: &mut Peers, now: Instant, io: &mut Io) -> Option<Instant> {
        if self.coordinators.notice_losses(peers, now) {
            self.in_flight = None;
            self.is_epoch_spent = true;
        }
        self.enforce_deadlines(now);
        self.finish_current();
        self.begin_next();
        let call_at = self.make_call(peers, now, io);
        let next_by = self.next.as_ref().map(|(_, waiter)| waiter.deadline);
        let close_by = self.close_by.filter(|&by| now < by);
        earliest([call_at, next_by, self.current.as_ref().and_then(Current::deadline), close_by])
    }

    /// Any of the control thread's connections has failed.
    pub fn note_outage(&mut self, error: &Error, is_lasting: bool) {
        self.coordinators.last_error = Some(error.clone());
        if let Some((_, waiter)) = self.next.take_if(|_| is_lasting) {
            waiter.promise.keep(Err(Recovery::GiveUp.because(error.clone())));
        }
    }

    /// Aborts a transaction that is still held. One that is ending has until `deadline`.
    pub fn close(&mut self, deadline: Instant) {
        (self.close_by, self.next) = (Some(deadline), None);
        if self.current.as_ref().is_some_and(Current::is_held) {
            self.doom(Error::Closed);
            self.end(Ending { verdict: Verdict::Abort, waiter: None });
        }
    }

    pub fn holds_up_close(&self, now: Instant) -> bool {
        self.current.as_ref().is_some_and(|current| !current.is_over()) && self.close_by.is_some_and(|by| now < by)
    }

    /// Answers a commit or abort that still waits, and fails if the transaction is left open.
    pub fn stop(mut self, cause: impl FnOnce(Option<&Error>) -> Error) -> Result<(), Error> {
        self.finish_current();
        let Some(mut current) = self.current.take() else { return Ok(()) };
        let cause = cause(self.coordinators.last_error.as_ref());
        current.answer(Some(&cause)).and(Err(Recovery::GiveUp.because(cause)))
    }

    fn end(&mut self, ending: Ending) {
        let Some(current) = &mut self.current else { return };
        let was_doomed = current.doom.is_some();
        match current.ending.insert(ending).verdict {
            Verdict::Abort if !was_doomed => self.doom(Error::TransactionAborted),
            _ => self.drain_shards(),
        }
    }

    /// The transaction is aborted at once, so that it holds up no consumer while its handle lives on.
    fn doom(&mut self, cause: Error) {
        let Some(current) = self.current.as_mut().filter(|current| current.can_be_doomed()) else { return };
        if !matches!(cause, Error::TransactionAborted) {
            tracing::warn!(transactional_id = self.id, "the transaction is aborted: {cause}");
        }
        let recovery = if self.fatal.is_some() { Recovery::GiveUp } else { Recovery::Abort };
        let _ = current.ticket.set(recovery.because(cause.clone()));
        current.doom = Some(cause);
        current.refuse_offsets();
        self.tell_shards(|| Order::Discard(Error::TransactionAborted));
        self.drain_shards();
    }

    fn give_up(&mut self, cause: Error) {
        tracing::error!(transactional_id = self.id, "no more transactions: {cause}");
        self.fatal = Some(cause.clone());
        self.doom(cause);
        if let Some(current) = &mut self.current {
            current.has_ended = true;
        }
    }

    fn drain_shards(&mut self) {
        let Some(current) = &mut self.current else { return };
        current.drains += 1;
        let drain = Drain::new(self.mailbox.clone(), self.shards.len());
        self.tell_shards(|| Order::Drain(drain.clone()));
    }

    fn tell_shards(&self, order: impl Fn() -> Order) {
        self.shards.iter().for_each(|shard| _ = shard.mailbox.post(ToShard::Transaction(order())));
    }

    fn enforce_deadlines(&mut self, now: Instant) {
        let (setting, timeout) = opening_timeout(&self.config);
        let late = |setting, timeout| Error::timed_out(setting, timeout, self.coordinators.last_error.as_ref());
        if let Some((_, waiter)) = self.next.take_if(|(_, waiter)| waiter.deadline <= now) {
            waiter.promise.keep(Err(Recovery::Retry.because(late(setting, timeout))));
        }
        let Some(current) = self.current.as_mut().filter(|current| current.deadline().is_some_and(|at| at <= now))
        else {
            return;
        };
        let cause = match current.abort_at.take_if(|at| *at <= now) {
            Some(_) => late("transaction.timeout.ms", self.config.transaction_timeout),
            None => late(setting, timeout),
        };
        current.miss_deadline(&cause, now);
        self.doom(cause);
    }

    fn finish_current(&mut self) {
        let Some(mut current) = self.current.take_if(|current| current.is_over() && self.in_flight.is_none()) else {
            return;
        };
        let _ = current.answer(self.fatal.as_ref());
        // Under v2 the end has brought a new epoch already.
        self.is_epoch_spent |= current.has_gap && self.epoch.is_some_and(|epoch| epoch.producer == current.producer);
    }

    fn begin_next(&mut self) {
        if let Some(fatal) = &self.fatal {
            if let Some((_, waiter)) = self.next.take() {
                waiter.promise.keep(Err(Recovery::GiveUp.because(fatal.clone())));
            }
        } else if let Some(epoch) = self.usable_epoch().filter(|_| self.current.is_none() && self.in_flight.is_none())
            && let Some((ticket, waiter)) = self.next.take()
        {
            self.tell_shards(|| Order::Begin(epoch));
            self.current = Some(Current::new(ticket, epoch.producer));
            waiter.promise.keep(Ok(()));
        }
    }

    /// The protocol changes only together with the epoch.
    fn usable_epoch(&self) -> Option<Epoch> {
        self.epoch.filter(|epoch| !self.is_epoch_spent && epoch.protocol == self.coordinators.protocol())
    }
}
