//! The control thread, as a state machine: metadata, the producer id, opening topics, transactions, and the close.
//!
//! It has connections of its own, because a broker serves one request at a time on each, and a Produce request that
//! waits for replicas must not hold up the news that its leader has gone.

mod producer_id;
mod topic_requests;
mod topics;
mod transaction;
mod warnings;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

use producer_id::ProducerIdFetcher;
use topics::Topics;
use transaction::TransactionManager;
use warnings::Warnings;

use crate::client::{Brokers, Cause, ConnectionError, Connector, MetadataRefresh};
use crate::producer::error::Error;
use crate::producer::message::{Failures, Shards, ToControl, ToShard, broadcast};
use crate::producer::settings::ProducerSettings;
use crate::producer::topic::RefreshRequest;
use crate::protocol::{Address, Reply};
use crate::runtime::sync::{Mailbox, Signal, WakeOn};
use crate::runtime::{Event, Io, Machine, Sleep, SocketId, earliest};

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

    /// The timeout of the close that is under way, and when to stop waiting for the shards.
    closing: Option<(Duration, Instant)>,
    shards_running: usize,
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
        let give_up_at = self.closing.map(|(_, at)| at);
        let is_ending = self.transactions.as_ref().is_some_and(|transactions| transactions.holds_up_close(now));
        if self.shards_running == 0 && !is_ending || give_up_at.is_some_and(|at| at <= now) {
            self.brokers.close_all(io);
            return None;
        }
        for error in self.brokers.handle_time(now, io) {
            self.lose_connection(error, now);
        }
        if self.topics.refresh.take() {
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
        let warn_at = self.warnings.write(false, now);
        let until = earliest([ask_at, poll_at, warn_at, self.brokers.deadline(), self.topics.deadline(), give_up_at]);
        Some(Sleep { until, wake_on: WakeOn::AnyWork })
    }

    /// Answers the close, and everyone else who waits.
    fn stop(&mut self, is_orderly: bool, now: Instant) {
        self.mailbox.close();
        self.warnings.write(true, now);
        broadcast(&self.shards, || ToShard::Close(Duration::ZERO));
        let late = |last| self.closing.map(|(timeout, _)| Error::timed_out("the timeout of close", timeout, last));
        let ended = self.transactions.take().map(|it| it.stop(|last| late(last).unwrap_or(Error::Crashed)));
        self.closed.set(match late(None) {
            Some(error) if self.shards_running > 0 => Err(error),
            _ if is_orderly && self.is_orderly => ended.unwrap_or(std::mem::take(&mut self.failures).into_result()),
            _ => Err(Error::Crashed),
        });
    }
}

impl Control {
    pub fn new(
        settings: Arc<ProducerSettings>,
        connector: Connector,
        bootstrap: Vec<Address>,
        mailbox: Arc<Mailbox<ToControl>>,
        shards: Shards,
        closed: Arc<Signal<Result<(), Error>>>,
        mut rng: fastrand::Rng,
    ) -> Self {
        let mut brokers = Brokers::new(bootstrap, connector, rng.fork());
        Self {
            transactions: TransactionManager::new(&settings, &mailbox, &shards, &mut brokers, &mut rng),
            brokers,
            topics: Topics::new(
                settings.clone(),
                shards.clone(),
                Arc::new(RefreshRequest::new(mailbox.doorbell().clone())),
            ),
            warnings: Warnings::new(&settings.client.connection.client_id),
            metadata: MetadataRefresh::new(&settings.client),
            producer_id: ProducerIdFetcher::new(&settings),
            closing: None,
            shards_running: shards.len(),
            failures: Failures::default(),
            is_orderly: true,
            settings,
            mailbox,
            shards,
            closed,
            rng,
        }
    }

    fn handle_message(&mut self, message: ToControl, now: Instant) {
        match message {
            ToControl::OpenTopic(..) | ToControl::DescribeTopic(..) if self.closing.is_some() => {}
            ToControl::OpenTopic(name, promise) => {
                let (after, timeout) = (self.ask_about(&name, now), self.settings.call_timeout().1);
                self.topics.requests_for(&name).add_open(promise, after, timeout, now);
            }
            ToControl::DescribeTopic(name, timeout, promise) => {
                let after = self.ask_about(&name, now);
                self.topics.requests_for(&name).add_description(promise, after, timeout, now);
            }
            ToControl::RefreshMetadata => self.metadata.ask(),
            ToControl::CreateTopic(name) => {
                self.topics.note_waiting_records(&name);
                self.metadata.ask();
            }
            ToControl::ConnectionFailed(error) => self.warnings.note_failure(error, now),
            ToControl::Connected(address) => self.warnings.note_answer(&address),
            ToControl::BatchesFailed(batches) => batches.into_iter().for_each(|it| self.warnings.note_batch(it, now)),
            ToControl::ReplaceProducerId(exhausted) => self.producer_id.retire(exhausted),
            ToControl::Transaction(event) => {
                if let Some(transactions) = &mut self.transactions {
                    transactions.handle_event(event, now);
                }
            }
            ToControl::Close(timeout) => self.begin_close(timeout, now),
            ToControl::ShardStopped { failures, is_orderly } => {
                self.shards_running -= 1;
                self.failures.merge(failures);
                self.is_orderly &= is_orderly;
                // With one shard's partitions dead, the others finish their work and stop too.
                if self.closing.is_none() {
                    self.begin_close(self.settings.delivery_timeout, now);
                }
            }
        }
    }

    /// Returns the number of the last Metadata request that is too old to answer a user's call, or 0.
    fn ask_about(&mut self, topic: &str, now: Instant) -> u64 {
        if !self.topics.is_known(topic) {
            self.metadata.ask_at_once();
            self.metadata.last_asked()
        } else if self.brokers.has_outage() {
            self.metadata.ask();
            0
        } else {
            self.metadata.ask_for_recent(now)
        }
    }

    fn begin_close(&mut self, timeout: Duration, now: Instant) {
        let give_up_at = now + timeout + CLOSE_GRACE;
        if self.closing.is_none_or(|(_, earlier)| give_up_at < earlier) {
            self.closing = Some((timeout, give_up_at));
            self.topics.close();
            self.transactions.iter_mut().for_each(|transactions| transactions.close(now + timeout));
            broadcast(&self.shards, || ToShard::Close(timeout));
        }
    }

    /// Asks any broker for what is wanted and due. Returns when to look again.
    fn ask_cluster(&mut self, now: Instant, io: &mut Io) -> Result<Option<Instant>, ConnectionError> {
        if self.topics.is_empty() {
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
                    self.topics.update(metadata, self.metadata.last_answered(), &mut self.rng, now);
                    if self.topics.needs_more() {
                        self.metadata.ask();
                    }
                }
            }
            (_, Some(transactions)) => transactions.handle_reply(reply, broker, &mut self.brokers, now, io)?,
            (_, None) => match self.producer_id.handle_reply(reply, &mut self.brokers, &mut self.rng, now)? {
                Ok(Some(id)) => broadcast(&self.shards, || ToShard::ProducerId(id)),
                Err(code) if !code.is_retriable() => self.topics.refuse_all(&code.into()),
                _ => {}
            },
        }
        Ok(())
    }

    fn lose_connection(&mut self, error: ConnectionError, now: Instant) {
        tracing::debug!("{error}");
        let error = Arc::new(error);
        if self.brokers.note_failure(&error) {
            self.warnings.note_failure(error.clone(), now);
            broadcast(&self.shards, || ToShard::ClusterOutage(Error::Connection(error.clone())));
        }
        self.transactions.iter_mut().for_each(|transactions| transactions.note_outage(&error));
        if error.is_permanent() {
            self.topics.refuse_all(&Error::Connection(error));
        }
    }
}
