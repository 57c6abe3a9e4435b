//! The life of the producer's transactions, one after another. Three rules carry the guarantees:
//!
//! 1. A commit is sent only after every shard has drained with no failure. Once one may have arrived, no abort is.
//! 2. The classic protocol keeps its epoch from one transaction to the next. So after a request that got no answer, or
//!    a batch that failed, the next transaction waits for a new epoch, which a late copy cannot touch.
//! 3. A producer that is told that it is fenced never asks for the id again.

mod offset_fetch;
mod open;
mod requests;

use std::sync::Arc;

use kafka_protocol::messages::ApiKey;

use offset_fetch::OffsetFetcher;
use open::{Ending, OpenTransaction, PendingOffsets, Waiter};
use requests::Request;

use crate::client::{Brokers, ClientError, ConnectionError, CoordinatorKind, Coordinators, Lookup};
use crate::producer::error::{Error, Recovery};
use crate::producer::message::transaction::{
    Drain, TransactionCommand, TransactionEpoch, TransactionEvent, TransactionProtocol, TransactionResult,
    TransactionStatus,
};
use crate::producer::message::{Shards, ToControl, ToShard, broadcast};
use crate::producer::settings::ProducerSettings;
use crate::protocol::{ErrorCode, Malformed, Reply};
use crate::runtime::sync::Mailbox;
use crate::runtime::{Instant, Io, earliest};

const FENCED: [ErrorCode; 2] = [ErrorCode::PRODUCER_FENCED, ErrorCode::INVALID_PRODUCER_EPOCH];
/// Besides those, no abort mends these.
const FATAL: [ErrorCode; 3] = [
    ErrorCode::INVALID_PRODUCER_ID_MAPPING,
    ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
];

pub(super) struct TransactionManager {
    id: String,
    settings: Arc<ProducerSettings>,
    mailbox: Arc<Mailbox<ToControl>>,
    shards: Shards,
    coordinators: Coordinators,
    /// One at a time, to either coordinator.
    in_flight: Option<Request>,
    /// It asks only between transactions, and while no other request is in flight.
    fetcher: OffsetFetcher,

    /// From the newest finalized features that a coordinator has listed: their epoch, and the protocol that they call
    /// for.
    cluster_protocol: (i64, TransactionProtocol),
    epoch: Option<TransactionEpoch>,
    /// The next transaction may not use `epoch`.
    is_epoch_spent: bool,
    /// A transaction has begun in `epoch`.
    is_epoch_used: bool,
    current: Option<OpenTransaction>,
    next: Option<(TransactionStatus, Waiter)>,
    /// Why there will be no more transactions.
    fatal: Option<Error>,
    close_by: Option<Instant>,
}

impl TransactionManager {
    pub fn new(
        settings: &Arc<ProducerSettings>,
        mailbox: &Arc<Mailbox<ToControl>>,
        shards: &Shards,
        brokers: &mut Brokers,
        rng: &mut fastrand::Rng,
    ) -> Option<Self> {
        Some(Self {
            id: settings.transactional_id.clone()?,
            settings: settings.clone(),
            mailbox: mailbox.clone(),
            shards: shards.clone(),
            coordinators: Coordinators::new(settings.client.retry_backoff, brokers, rng.fork()),
            in_flight: None,
            fetcher: OffsetFetcher::default(),
            cluster_protocol: (-1, TransactionProtocol::Classic),
            epoch: None,
            is_epoch_spent: false,
            is_epoch_used: false,
            current: None,
            next: None,
            fatal: None,
            close_by: None,
        })
    }

    pub fn handle_event(&mut self, event: TransactionEvent, now: Instant) {
        // First, so that after a long stall a leader's refusal is put down to the timeout, and not to a rival.
        self.enforce_deadlines(now);
        let deadline = now + self.settings.call_timeout().1;
        let waiter = |promise| Waiter { promise, deadline };
        let is_taken = self.next.is_some() || self.current.as_ref().is_some_and(OpenTransaction::is_held);
        match (event, &mut self.current) {
            (TransactionEvent::Begin(..) | TransactionEvent::FetchOffsets(..), _) if self.close_by.is_some() => {}
            (TransactionEvent::FetchOffsets(_, promise), _) if is_taken => {
                promise.keep(Err(Error::Misuse("a transaction is open: end it before committed_offsets()")));
            }
            (TransactionEvent::FetchOffsets(wanted, promise), _) => self.fetcher.add(wanted, promise, deadline),
            (TransactionEvent::Begin(_, promise), _) if is_taken => {
                promise.keep(Err(Error::Misuse("a transaction is open: commit, abort or drop it before begin()")));
            }
            (TransactionEvent::Begin(status, promise), _) => self.next = Some((status, waiter(promise))),
            (TransactionEvent::End(status, result, promises), Some(current)) if current.is_held_by(&status) => {
                let (waiter, outcome) = promises.map(|it| (waiter(it.answer), it.outcome)).unzip();
                self.end(Ending { result, waiter, outcome });
            }
            (TransactionEvent::Refused(status, cause), Some(current)) if current.is_held_by(&status) => {
                self.abort(cause)
            }
            (TransactionEvent::End(status, ..), _) => drop(self.next.take_if(|(next, _)| Arc::ptr_eq(next, &status))),
            (TransactionEvent::AddOffsets(status, offsets, promise), Some(current)) if current.is_held_by(&status) => {
                let validity = offsets.validate();
                if validity.is_ok() && offsets.topics.is_empty() {
                    return promise.keep(status.get().cloned().map_or(Ok(()), Err));
                }
                current.offsets.push_back(PendingOffsets { offsets, is_group_added: false, waiter: waiter(promise) });
                current.refuse_offsets();
                validity.unwrap_or_else(|error| self.abort(error));
            }
            (TransactionEvent::AddPartitions(partitions), Some(current)) => current.to_add.extend(partitions),
            (TransactionEvent::Started, Some(current)) => current.start(self.settings.transaction_timeout, now),
            (TransactionEvent::Failed(cause), Some(current)) if current.failure.is_none() => self.handle_failure(cause),
            (TransactionEvent::Drained { is_complete, has_gap }, Some(current)) => {
                current.drains -= 1;
                current.has_gap |= has_gap;
                if !is_complete {
                    self.abort(Error::Crashed);
                }
            }
            _ => {}
        }
    }

    /// Does all that is due. Returns when to look again.
    pub fn poll(&mut self, brokers: &mut Brokers, now: Instant, io: &mut Io) -> Option<Instant> {
        if self.coordinators.notice_losses(brokers, now) {
            self.in_flight = None;
            // A late copy of a read can do no harm.
            self.is_epoch_spent |= !std::mem::take(&mut self.fetcher.is_in_flight);
        }
        if self.coordinators.last_error.is_none() {
            self.coordinators.last_error =
                brokers.obstacle(self.settings.call_timeout().1, now).map(ClientError::Connection);
        }
        self.enforce_deadlines(now);
        self.finish_current();
        self.begin_next();
        let retry_at = if self.fetcher.has_calls() && self.idle_epoch().is_some() {
            self.fetcher.send(&mut self.coordinators, brokers, now, io)
        } else {
            self.send_request(brokers, now, io)
        };
        let next_by = earliest([self.next.as_ref().map(|(_, waiter)| waiter.deadline), self.fetcher.deadline()]);
        let close_by = self.close_by.filter(|&by| now < by);
        earliest([retry_at, next_by, self.current.as_ref().and_then(OpenTransaction::deadline), close_by])
    }

    pub fn handle_reply(
        &mut self,
        reply: Reply,
        broker: usize,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Malformed> {
        if reply.key == ApiKey::FindCoordinator {
            let refusal = self.coordinators.handle_reply(broker, reply, brokers, now, io)?;
            refusal.into_iter().for_each(|(kind, code)| self.lose_coordinator(kind, code.into()));
            return Ok(());
        } else if reply.key == ApiKey::OffsetFetch {
            return self.fetcher.handle_reply(reply, &mut self.coordinators, now);
        }
        let Some(request) = self.in_flight else { return Ok(()) };
        let answer = requests::decode(request, reply)?;
        let new_protocol = match request {
            Request::InitProducerId => Some(self.cluster_protocol.1),
            Request::End(_) => Some(self.protocol()).filter(|&protocol| protocol == TransactionProtocol::V2),
            _ => None,
        };
        if let (Ok(producer), Some(protocol)) = (answer, new_protocol) {
            self.epoch = Some(TransactionEpoch { producer: producer?, protocol });
            (self.is_epoch_spent, self.is_epoch_used) = (false, false);
        }
        self.in_flight = None;
        self.coordinators.note_reply(request.kind());
        match answer {
            Ok(_) => self.handle_success(request),
            Err(code) => self.handle_refusal(request, code, now),
        }
        Ok(())
    }

    /// Any of the control thread's connections has failed.
    pub fn note_outage(&mut self, error: &Arc<ConnectionError>) {
        self.coordinators.last_error = Some(ClientError::Connection(error.clone()));
        if error.is_permanent() {
            self.refuse_waiting(Error::Connection(error.clone()));
        }
    }

    /// The next transaction that begins gets an epoch in which no other has begun, so its sequences start from 0.
    pub fn require_new_epoch(&mut self) {
        self.is_epoch_spent |= self.is_epoch_used;
    }

    /// No transaction is open or ending, so no shard holds records. A `begin` may be waiting.
    pub fn is_between_transactions(&self) -> bool {
        self.current.is_none()
    }

    /// Whether a coordinator is wanted for anything now.
    pub fn needs_coordinator(&self) -> bool {
        self.in_flight.is_some() || self.fetcher.has_calls() || self.next_request().is_some()
    }

    /// Why there will be no more transactions.
    pub fn fatal_error(&self) -> Option<&Error> {
        self.fatal.as_ref()
    }

    /// Aborts a transaction that is still held. One that is ending has until `deadline`.
    pub fn close(&mut self, deadline: Instant) {
        self.close_by = Some(deadline);
        self.refuse_waiting(Error::Closed);
        if self.current.as_ref().is_some_and(OpenTransaction::is_held) {
            self.abort(Error::Closed);
            self.end(Ending { result: TransactionResult::Abort, waiter: None, outcome: None });
        }
    }

    pub fn holds_up_close(&self, now: Instant) -> bool {
        self.current.as_ref().is_some_and(|current| !current.is_over()) && self.close_by.is_some_and(|by| now < by)
    }

    /// Answers a commit or abort that still waits, and fails if the transaction is left open.
    pub fn stop(mut self, cause: impl FnOnce(Option<Error>) -> Error) -> Result<(), Error> {
        self.finish_current();
        let Some(mut current) = self.current.take() else { return Ok(()) };
        let cause = cause(self.coordinators.last_error.clone().map(Error::from));
        current.answer(Some(&cause)).and(Err(Recovery::GiveUp.because(cause)))
    }

    /// Returns when to try again, if no event comes first.
    fn send_request(&mut self, brokers: &mut Brokers, now: Instant, io: &mut Io) -> Option<Instant> {
        let request = self.next_request()?;
        let pending = self.current.as_ref().and_then(|current| current.offsets.front());
        let key = pending.filter(|_| request.kind() == CoordinatorKind::Group).map_or(&self.id, |it| &it.offsets.group);
        let sent = match self.coordinators.find(request.kind(), key, brokers, now, io) {
            Ok(Lookup::Wait(until)) => return until,
            Ok(Lookup::Ready(broker)) => {
                let connection = brokers.connection(broker);
                let (epoch, level) = connection.versions().finalized("transaction.version");
                if epoch > self.cluster_protocol.0 {
                    let protocol = if level >= 2 { TransactionProtocol::V2 } else { TransactionProtocol::Classic };
                    self.cluster_protocol = (epoch, protocol);
                }
                request.send(&self.settings, self.epoch, self.current.as_ref(), connection, now, io)
            }
            Err(error) => Err(error),
        };
        if let Err(error) = sent {
            // The broker is too old for the request.
            self.lose_coordinator(request.kind(), error.into());
            return Some(now);
        }
        self.in_flight = Some(request);
        self.coordinators.note_request(request.kind());
        if let Some(current) = &mut self.current {
            current.start(self.settings.transaction_timeout, now);
            current.possible_commits += u32::from(request == Request::End(TransactionResult::Commit));
        }
        None
    }

    fn next_request(&self) -> Option<Request> {
        if self.in_flight.is_some() || self.fetcher.is_in_flight || self.fatal.is_some() {
            return None;
        } else if let Some(current) = &self.current {
            return current.next_request(self.protocol());
        }
        // A spent epoch is renewed at once: asked later, the coordinator might abort a successor's transaction.
        let is_wanted =
            self.next.is_some() || self.fetcher.has_calls() || self.epoch.is_some() && self.close_by.is_none();
        (is_wanted && self.usable_epoch().is_none()).then_some(Request::InitProducerId)
    }

    fn handle_success(&mut self, request: Request) {
        self.coordinators.note_progress();
        let Some(current) = &mut self.current else { return };
        match request {
            Request::InitProducerId => {}
            Request::AddPartitions(count) => {
                let added: Arc<[_]> = current.to_add.drain(..count).collect();
                self.tell_shards(|| TransactionCommand::PartitionsAdded(added.clone()));
            }
            Request::AddGroup => current.offsets.iter_mut().take(1).for_each(|pending| pending.is_group_added = true),
            Request::CommitOffsets(_) => _ = current.offsets.pop_front().inspect(|it| it.waiter.promise.keep(Ok(()))),
            Request::End(result) => {
                (current.has_ended, current.is_committed) = (true, result == TransactionResult::Commit)
            }
        }
    }

    /// Decides whether to ask again, to abort, or to give up.
    fn handle_refusal(&mut self, request: Request, code: ErrorCode, now: Instant) {
        use TransactionResult::{Abort, Commit};
        tracing::debug!(transactional_id = self.id, "a coordinator answered {code}");
        // A coordinator can lose its place while it waits for the replicas of its own log.
        let has_moved = [ErrorCode::NOT_COORDINATOR, ErrorCode::COORDINATOR_NOT_AVAILABLE].contains(&code);
        if let Some(current) = self.current.as_mut().filter(|_| request == Request::End(Commit)) {
            current.possible_commits -= u32::from(!has_moved && !code.may_have_written());
        }
        let can_abort = self.current.as_ref().is_some_and(|current| current.possible_commits == 0);
        let is_classic = self.protocol() == TransactionProtocol::Classic;
        match (request, code) {
            _ if code.is_retriable() => self.coordinators.retry(request.kind(), code, now),
            // The coordinator had not heard of the transaction, so there is nothing to abort.
            (Request::End(Abort), ErrorCode::INVALID_TXN_STATE) if is_classic => self.handle_success(request),
            (Request::End(Commit), ErrorCode::TRANSACTION_ABORTABLE) if can_abort => self.abort(code.into()),
            // Under v2, that is the answer if the coordinator has aborted for a successor or a timeout.
            (Request::End(_), ErrorCode::INVALID_TXN_STATE) => self.give_up(self.explain_fence(code)),
            (Request::InitProducerId, ErrorCode::INVALID_TRANSACTION_TIMEOUT) => {
                let timeout = self.settings.transaction_timeout.as_millis();
                self.give_up(Error::refusal(code, format!("transaction.timeout.ms is {timeout}")));
            }
            (Request::InitProducerId | Request::End(_), _) if !FENCED.contains(&code) => self.give_up(code.into()),
            _ => {
                self.is_epoch_spent |= code == ErrorCode::UNKNOWN_PRODUCER_ID;
                self.handle_failure(code.into());
            }
        }
    }

    /// A batch or a request of the transaction has failed.
    fn handle_failure(&mut self, cause: Error) {
        match cause.code() {
            // Under v2 an abort could succeed while a successor waits for the id, and the two would take turns for
            // ever.
            Some(code) if FENCED.contains(&code) => self.give_up(self.explain_fence(code)),
            Some(code) if FATAL.contains(&code) => self.give_up(cause),
            _ => self.abort(cause),
        }
    }

    /// A coordinator is out of reach for good. Without a group's, there can still be other transactions.
    fn lose_coordinator(&mut self, kind: CoordinatorKind, cause: Error) {
        match kind {
            CoordinatorKind::Group if self.current.is_none() => {
                self.fetcher.lose_group(self.coordinators.group(), cause)
            }
            CoordinatorKind::Group => self.abort(cause),
            CoordinatorKind::Transaction => self.give_up(cause),
        }
    }

    fn explain_fence(&self, code: ErrorCode) -> Error {
        let is_overdue = self.current.as_ref().is_some_and(|current| current.has_started && current.abort_at.is_none());
        let reason = if is_overdue {
            "the transaction outlasted transaction.timeout.ms"
        } else {
            "a newer producer has taken this transactional.id"
        };
        Error::refusal(code, reason.into())
    }

    fn end(&mut self, ending: Ending) {
        let Some(current) = &mut self.current else { return };
        let had_failed = current.failure.is_some();
        match current.ending.insert(ending).result {
            TransactionResult::Abort if !had_failed => self.abort(Error::TransactionAborted),
            _ => self.drain_shards(),
        }
    }

    /// The transaction is aborted at once, so that it holds up no consumer while its handle lives on.
    fn abort(&mut self, cause: Error) {
        let Some(current) = self.current.as_mut().filter(|current| current.can_fail()) else { return };
        if !matches!(cause, Error::TransactionAborted) {
            tracing::warn!(transactional_id = self.id, "the transaction is aborted: {cause}");
        }
        let recovery = if self.fatal.is_some() { Recovery::GiveUp } else { Recovery::Abort };
        let _ = current.status.set(recovery.because(cause.clone()));
        current.failure = Some(cause);
        current.refuse_offsets();
        self.tell_shards(|| TransactionCommand::Discard(Error::TransactionAborted));
        self.drain_shards();
    }

    fn give_up(&mut self, cause: Error) {
        tracing::error!(transactional_id = self.id, "no more transactions: {cause}");
        self.fatal = Some(cause.clone());
        self.abort(cause);
        if let Some(current) = &mut self.current {
            current.has_ended = true;
        }
    }

    fn drain_shards(&mut self) {
        let Some(current) = &mut self.current else { return };
        current.drains += 1;
        let drain = Drain::new(self.mailbox.clone(), self.shards.len());
        self.tell_shards(|| TransactionCommand::Drain(drain.clone()));
    }

    fn tell_shards(&self, command: impl Fn() -> TransactionCommand) {
        broadcast(&self.shards, || ToShard::Transaction(command()));
    }

    fn enforce_deadlines(&mut self, now: Instant) {
        let (setting, timeout) = self.settings.call_timeout();
        let late = |setting, timeout| {
            Error::timed_out(setting, timeout, self.coordinators.last_error.clone().map(Error::from))
        };
        self.fetcher.fail_overdue(now, || Recovery::Retry.because(late(setting, timeout)));
        if let Some((_, waiter)) = self.next.take_if(|(_, waiter)| waiter.deadline <= now) {
            waiter.promise.keep(Err(Recovery::Retry.because(late(setting, timeout))));
        }
        let Some(current) = self.current.as_mut().filter(|current| current.deadline().is_some_and(|at| at <= now))
        else {
            return;
        };
        let cause = match current.abort_at.take_if(|at| *at <= now) {
            Some(_) => late("transaction.timeout.ms", self.settings.transaction_timeout),
            None => late(setting, timeout),
        };
        current.miss_deadline(&cause, now);
        self.abort(cause);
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
            self.refuse_waiting(fatal.clone());
        } else if let Some(epoch) = self.idle_epoch().filter(|_| !self.fetcher.has_calls())
            && let Some((status, waiter)) = self.next.take()
        {
            self.tell_shards(|| TransactionCommand::Begin(epoch));
            (self.current, self.is_epoch_used) = (Some(OpenTransaction::new(status, epoch.producer)), true);
            waiter.promise.keep(Ok(()));
        }
    }

    /// Fails the calls that wait for their turn.
    fn refuse_waiting(&mut self, cause: Error) {
        let error = || Recovery::GiveUp.because(cause.clone());
        self.next.take().into_iter().for_each(|(_, waiter)| waiter.promise.keep(Err(error())));
        self.fetcher.fail_all(error);
    }

    /// The epoch, if the id is ours and nothing is under way.
    fn idle_epoch(&self) -> Option<TransactionEpoch> {
        let is_idle = self.current.is_none() && self.in_flight.is_none() && !self.fetcher.is_in_flight;
        self.usable_epoch().filter(|_| is_idle)
    }

    fn protocol(&self) -> TransactionProtocol {
        self.epoch.map(|epoch| epoch.protocol).unwrap_or_default()
    }

    /// The protocol changes only together with the epoch.
    fn usable_epoch(&self) -> Option<TransactionEpoch> {
        self.epoch.filter(|epoch| !self.is_epoch_spent && epoch.protocol == self.cluster_protocol.1)
    }
}
