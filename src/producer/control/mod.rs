//! The control thread, as a state machine: metadata, the producer id, opening and closing topics, transactions, the
//! health, and the close.
//!
//! It has connections of its own, because a broker serves one request at a time on each, and a Produce request that
//! waits for replicas must not hold up the news that its leader has gone.

mod commands;
mod monitor;
mod producer_id;
mod readings;
mod topics;
mod transaction;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use monitor::Monitor;
use producer_id::ProducerIdFetcher;
use readings::Readings;
use topics::Topics;
use transaction::TransactionManager;
use warnings::Warnings;

use crate::client::{Brokers, Cause, ConnectionError, MetadataRefresh, Telemetry};
use crate::producer::error::Error;
use crate::producer::health::SharedStatus;
use crate::producer::message::spool::{SPOOL_CLOSE_MAX, ToSpooler};
use crate::producer::message::{Failures, Shards, ToControl, ToShard, broadcast};
use crate::producer::settings::ProducerSettings;
use crate::producer::topic::RefreshRequest;
use crate::protocol::Reply;
use crate::runtime::clock::WallClock;
use crate::runtime::sync::{Mailbox, Signal, WakeOn};
use crate::runtime::{Event, Instant, Io, Machine, Sleep, SocketId, earliest};

/// How long after its deadline a close still waits for the shards to let go of their sockets.
const CLOSE_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Control {
    settings: Arc<ProducerSettings>,
    mailbox: Arc<Mailbox<ToControl>>,
    shards: Shards,
    closed: Arc<Signal<Result<(), Error>>>,
    rng: fastrand::Rng,

    brokers: Brokers,
    topics: Topics,
    metadata: MetadataRefresh,
    producer_id: ProducerIdFetcher,
    transactions: Option<TransactionManager>,
    warnings: Warnings,
    monitor: Monitor,
    telemetry: Telemetry,
    readings: Readings,
    /// When the connections were last tried for the health's sake. From the first time on, the cluster is asked even if
    /// no topic is open.
    checked_at: Option<Instant>,

    /// The timeout of the close that is under way, and when it passes.
    closing: Option<(Duration, Instant)>,
    shards_running: usize,
    /// Until it has stopped.
    spooler: Option<Arc<Mailbox<ToSpooler>>>,
    /// What the shards that have stopped had to say.
    failures: Failures,
    is_orderly: bool,
}

impl Machine for Control {
    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io) {
        let broker = socket.connection;
        let handled = self.brokers.connection(broker).handle(socket, event, now, io);
        if let Err(error) = handled.and_then(|()| self.read_replies(broker, now, io)) {
            self.lose_connection(error, now);
        }
    }

    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Sleep> {
        for message in self.mailbox.drain() {
            self.handle_message(message, now);
        }
        let close_shards_at = self.close_shards_when_assigned(now);
        let grace = CLOSE_GRACE + self.spooler.as_ref().map_or(Duration::ZERO, |_| SPOOL_CLOSE_MAX);
        let give_up_at = self.closing.map(|(_, deadline)| deadline + grace);
        let is_ending = self.transactions.as_ref().is_some_and(|transactions| transactions.holds_up_close(now));
        let is_done = self.shards_running == 0 && self.spooler.is_none() && !is_ending;
        let deadline = self.closing.map_or(now, |(_, deadline)| deadline);
        if is_done && !self.telemetry.holds_up_close(deadline, now) || give_up_at.is_some_and(|at| at <= now) {
            self.brokers.close_all(io);
            return None;
        }
        for error in self.brokers.handle_time(now, io) {
            self.lose_connection(error, now);
        }
        if self.topics.take_refresh_request() {
            self.metadata.ask();
        }
        let outage = || self.brokers.obstacle(self.settings.call_timeout().1, now).map(Error::Connection);
        let obstacle = || self.producer_id.last_error().or_else(outage);
        self.topics.answer_requests(!self.producer_id.is_missing(), obstacle, now);
        let ask_at = self.ask_cluster(now, io).unwrap_or_else(|error| {
            self.lose_connection(error, now);
            Some(now)
        });
        let poll_at = self.transactions.as_mut().and_then(|transactions| transactions.poll(&mut self.brokers, now, io));
        if let Some(fatal) = self.transactions.as_ref().and_then(TransactionManager::fatal_error) {
            self.monitor.note_coordinator(Some(fatal.clone()), true, now);
        }
        let push_at = self.telemetry.poll(&mut self.brokers, || self.readings.take(&self.shards), now, io);
        let push_at = push_at.unwrap_or_else(|error| {
            self.lose_connection(error, now);
            Some(now)
        });
        let (warn_at, close_at) = (self.warnings.write(false, now), close_shards_at.or(give_up_at));
        let until =
            earliest([ask_at, poll_at, push_at, warn_at, self.brokers.deadline(), self.topics.deadline(), close_at]);
        Some(Sleep { until, wake_on: WakeOn::AnyWork })
    }

    /// Answers the close, and everyone else who waits.
    fn stop(&mut self, is_orderly: bool, now: Instant) {
        self.mailbox.close();
        self.warnings.write(true, now);
        broadcast(&self.shards, || ToShard::Close(Duration::ZERO, now));
        self.spooler.iter().for_each(|spooler| _ = spooler.post(ToSpooler::Close));
        self.monitor.note_cluster(Some(if self.closing.is_some() { Error::Closed } else { Error::Crashed }), now);
        let late = |last| self.closing.map(|(timeout, _)| Error::timed_out("the timeout of close", timeout, last));
        let ended = self.transactions.take().map(|it| it.stop(|last| late(last).unwrap_or(Error::Crashed)));
        self.closed.set(match late(None) {
            Some(error) if self.shards_running > 0 || self.spooler.is_some() => Err(error),
            _ if is_orderly && self.is_orderly => ended.unwrap_or(std::mem::take(&mut self.failures).into_result()),
            _ => Err(Error::Crashed),
        });
    }
}

impl Control {
    #[expect(clippy::too_many_arguments, reason = "one for each part that it shares with the producer")]
    pub fn new(
        settings: Arc<ProducerSettings>,
        mut brokers: Brokers,
        mailbox: Arc<Mailbox<ToControl>>,
        shards: Shards,
        status: Arc<SharedStatus>,
        closed: Arc<Signal<Result<(), Error>>>,
        clock: WallClock,
        mut rng: fastrand::Rng,
    ) -> Self {
        let (monitor, refresh) = (Monitor { status }, Arc::new(RefreshRequest::new(mailbox.doorbell().clone())));
        Self {
            transactions: TransactionManager::new(&settings, &mailbox, &shards, &mut brokers, &mut rng),
            brokers,
            topics: Topics::new(settings.clone(), shards.clone(), monitor.clone(), refresh, rng.fork()),
            monitor,
            telemetry: Telemetry::new(readings::PREFIX, settings.client.pushes_metrics, clock),
            readings: Readings::default(),
            checked_at: None,
            warnings: Warnings::new(&settings.client.connection.client_id),
            metadata: MetadataRefresh::new(&settings.client),
            producer_id: ProducerIdFetcher::new(&settings),
            closing: None,
            shards_running: shards.len(),
            spooler: shards[0].spooler.clone(),
            failures: Failures::default(),
            is_orderly: true,
            settings,
            mailbox,
            shards,
            closed,
            rng,
        }
    }

    /// Asks any broker for what is wanted and due. Returns when to look again.
    fn ask_cluster(&mut self, now: Instant, io: &mut Io) -> Result<Option<Instant>, ConnectionError> {
        if self.topics.is_empty() && self.checked_at.is_none() {
            return Ok(None);
        }
        let metadata_at = self.metadata.due_at(now);
        let due_at = earliest([Some(metadata_at), self.producer_id.due_at(now)]);
        if due_at.is_some_and(|at| now < at) {
            return Ok(due_at);
        }
        match self.brokers.pick(now, io) {
            Ok(broker) if metadata_at <= now => {
                let (topics, may_create) = self.topics.next_request();
                self.metadata.send(topics, may_create, broker, &mut self.brokers, now, io)?
            }
            Ok(broker) => self.producer_id.send(self.brokers.connection(broker), now, io)?,
            Err(retry_at) => return Ok(retry_at),
        }
        Ok(Some(now))
    }

    fn read_replies(&mut self, broker: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        while let Some(reply) = self.brokers.connection(broker).next_reply(now, io)? {
            self.handle_reply(reply, broker, now, io)
                .map_err(|error| self.brokers.connection(broker).fail(error, now, io))?;
            self.warnings.note_answer(self.brokers.connection(broker).address());
        }
        Ok(())
    }

    fn handle_reply(&mut self, reply: Reply, broker: usize, now: Instant, io: &mut Io) -> Result<(), Cause> {
        match (reply.key, &mut self.transactions) {
            (ApiKey::Metadata, _) => {
                if let Some(metadata) =
                    self.metadata.handle_reply(reply, broker, &mut self.brokers, &mut self.rng, now, io)?
                {
                    self.warnings.note_brokers(&metadata.brokers);
                    self.topics.update(metadata, self.metadata.last_answered(), now);
                    if self.topics.needs_more() {
                        self.metadata.ask();
                    }
                }
            }
            (ApiKey::GetTelemetrySubscriptions | ApiKey::PushTelemetry, _) => {
                self.telemetry.handle_reply(reply, &mut self.rng, now);
            }
            (key, Some(transactions)) => {
                transactions.handle_reply(reply, broker, &mut self.brokers, now, io)?;
                if key != ApiKey::FindCoordinator && transactions.fatal_error().is_none() {
                    self.monitor.note_coordinator(None, false, now);
                }
            }
            (_, None) => match self.producer_id.handle_reply(reply, &mut self.brokers, &mut self.rng, now)? {
                Ok(Some(id)) => broadcast(&self.shards, || ToShard::ProducerId(Some(id))),
                Err(code) if !code.is_retriable() => self.topics.refuse_all(&code.into()),
                _ => {}
            },
        }
        if self.closing.is_none() && !self.brokers.has_outage() {
            self.monitor.note_cluster(self.producer_id.last_error(), now);
        }
        Ok(())
    }

    fn lose_connection(&mut self, error: ConnectionError, now: Instant) {
        tracing::debug!("{error}");
        let error = Arc::new(error);
        if self.brokers.note_failure(&error) {
            self.warnings.note_failure(error.clone(), now);
            broadcast(&self.shards, || ToShard::ClusterOutage(Error::Connection(error.clone())));
            if self.closing.is_none() {
                self.monitor.note_cluster(Some(Error::Connection(error.clone())), now);
            }
        }
        if let Some(transactions) = &mut self.transactions {
            if transactions.needs_coordinator() {
                self.monitor.note_coordinator(Some(Error::Connection(error.clone())), false, now);
            }
            transactions.note_outage(&error);
        }
        if error.is_permanent() {
            self.topics.refuse_all(&Error::Connection(error));
        }
    }
}
