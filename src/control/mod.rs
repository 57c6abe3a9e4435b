//! The control thread, as a state machine: metadata, the producer id, opening topics, transactions, and the close.
//!
//! It has connections of its own, because a broker serves one request at a time on each, and a Produce request that
//! waits for replicas must not hold up the news that its leader has gone.

mod identity;
mod metadata;
mod peers;
mod probe;
mod topics;
mod transaction;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::{ApiKey, InitProducerIdRequest, MetadataRequest};

use identity::Identity;
use metadata::Refresh;
use peers::Peers;
pub(crate) use probe::Probe;
pub use probe::{BrokerInfo, BrokerProbe};
use topics::Topics;
use transaction::Transactions;

use crate::config::{Address, Config};
use crate::connection::Reply;
use crate::error::{ConnectionError, Error, Malformed};
use crate::handoff::{Mailbox, Signal, Sleep};
use crate::machine::{Event, Io, Machine, Rest, SocketId, earliest};
use crate::message::{Failures, ShardPort, ToControl, ToShard};
use crate::security::Keyring;

/// How long after its deadline a close still waits for the shards to let go of their sockets.
const CLOSE_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Seed {
    pub config: Arc<Config>,
    pub keyring: Keyring,
    pub seeds: Vec<Address>,
    pub mailbox: Arc<Mailbox<ToControl>>,
    pub shards: Arc<[Arc<ShardPort>]>,
    pub closed: Arc<Signal<Result<(), Error>>>,
    pub rng: fastrand::Rng,
}

pub(crate) struct Control {
    config: Arc<Config>,
    mailbox: Arc<Mailbox<ToControl>>,
    shards: Arc<[Arc<ShardPort>]>,
    closed: Arc<Signal<Result<(), Error>>>,
    rng: fastrand::Rng,

    peers: Peers,
    topics: Topics,
    refresh: Refresh,
    identity: Identity,
    transactions: Option<Transactions>,

    /// The timeout of the close that is under way, and when to stop waiting for the shards.
    closing: Option<(Duration, Instant)>,
    shards_running: usize,
    failures: Failures,
    is_orderly: bool,
}

impl Control {
    pub fn new(Seed { config, keyring, seeds, mailbox, shards, closed, mut rng }: Seed) -> Self {
        let mut peers = Peers::new(seeds, config.clone(), keyring, rng.fork());
        Self {
            transactions: Transactions::new(&config, &mailbox, &shards, &mut peers, &mut rng),
            peers,
            topics: Topics::new(shards.len()),
            refresh: Refresh::default(),
            identity: Identity::default(),
            closing: None,
            shards_running: shards.len(),
            failures: Failures::default(),
            is_orderly: true,
            config,
            mailbox,
            shards,
            closed,
            rng,
        }
    }

    /// Must be called however the loop ends. It answers the close, and everyone else who waits.
    pub fn stop(mut self, is_orderly: bool) {
        self.mailbox.close();
        self.tell_shards(|| ToShard::Close(Duration::ZERO));
        let ended = self.transactions.take().map(|transactions| {
            let late = |last: Option<&Error>, (timeout, _)| Error::timed_out("the timeout of close", timeout, last);
            transactions.stop(|last| self.closing.map_or(Error::Crashed, |closing| late(last, closing)))
        });
        let result = match self.closing {
            Some((timeout, _)) if self.shards_running > 0 => {
                Err(Error::timed_out("the timeout of close", timeout, None))
            }
            _ if is_orderly && self.is_orderly => ended.unwrap_or(std::mem::take(&mut self.failures).into_result()),
            _ => Err(Error::Crashed),
        };
        self.closed.set(result);
    }

    fn tell_shards(&self, message: impl Fn() -> ToShard) {
        self.shards.iter().for_each(|shard| _ = shard.mailbox.post(message()));
    }

    fn obey(&mut self, message: ToControl, now: Instant) {
        match message {
            ToControl::OpenTopic(name, promise) if self.closing.is_none() => self.ask_for_topic(name, promise, now),
            ToControl::OpenTopic(..) => {}
            ToControl::RefreshMetadata => self.refresh.ask(),
            ToControl::ReplaceIdentity(worn_out) => self.identity.retire(worn_out),
            ToControl::Transaction(news) => {
                if let Some(transactions) = &mut self.transactions {
                    transactions.hear(news, now);
                }
            }
            ToControl::Close(timeout) => self.begin_close(timeout, now),
            ToControl::ShardStopped { failures, is_orderly } => {
                self.shards_running -= 1;
                self.failures.merge(failures);
                self.is_orderly &= is_orderly;
                // With one shard's partitions dead, the others finish their work and stop too.
                if self.closing.is_none() {
                    self.begin_close(self.config.delivery_timeout, now);
                }
            }
        }
    }

    fn begin_close(&mut self, timeout: Duration, now: Instant) {
        let give_up_at = now + timeout + CLOSE_GRACE;
        if self.closing.is_none_or(|(_, earlier)| give_up_at < earlier) {
            self.closing = Some((timeout, give_up_at));
            self.topics.refuse_all(&Error::Closed);
            self.transactions.iter_mut().for_each(|transactions| transactions.close(now + timeout));
            self.tell_shards(|| ToShard::Close(timeout));
        }
    }

    fn read_replies(&mut self, peer: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        while let Some(reply) = self.peers.connection(peer).next_reply(now, io)? {
            if let Err(malformed) = self.apply_reply(peer, reply, now, io) {
                return Err(self.peers.connection(peer).fail(malformed.into(), now, io));
            }
        }
        Ok(())
    }

    fn apply_reply(&mut self, peer: usize, reply: Reply, now: Instant, io: &mut Io) -> Result<(), Malformed> {
        let version = reply.version;
        match (reply.key, &mut self.transactions) {
            (ApiKey::Metadata, _) => self.apply_metadata(peer, reply.decode::<MetadataRequest>()?, version, now, io),
            (_, Some(transactions)) => transactions.apply_reply(peer, reply, &mut self.peers, now, io),
            (ApiKey::InitProducerId, None) => self.apply_identity(&reply.decode::<InitProducerIdRequest>()?, now),
            _ => Ok(()),
        }
    }

    fn lose_peer(&mut self, error: ConnectionError) {
        let is_lasting = error.is_lasting();
        let error = self.peers.note_failure(error);
        self.transactions.iter_mut().for_each(|transactions| transactions.note_outage(&error, is_lasting));
        if is_lasting {
            self.topics.refuse_all(&error);
        }
    }

    /// Asks any broker for what is wanted and due. Returns when to look again.
    fn ask_cluster(&mut self, now: Instant, io: &mut Io) -> Result<Option<Instant>, ConnectionError> {
        if self.topics.is_empty() {
            return Ok(None);
        }
        let metadata_at = self.refresh.due_at(&self.config, now);
        let identity_at = self.identity.due_at(&self.config, now);
        let due_at = earliest([Some(metadata_at), identity_at]);
        if due_at.is_some_and(|at| now < at) {
            return Ok(due_at);
        }
        match self.peers.pick(now, io) {
            Ok(peer) if metadata_at <= now => self.request_metadata(peer, now, io)?,
            Ok(peer) => self.request_identity(peer, now, io)?,
            Err(retry_at) => return Ok(retry_at),
        }
        Ok(Some(now))
    }
}

impl Machine for Control {
    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io) {
        let peer = socket.connection;
        let handled = self.peers.connection(peer).handle(socket, event, now, io);
        if let Err(error) = handled.and_then(|()| self.read_replies(peer, now, io)) {
            self.lose_peer(error);
        }
    }

    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Rest> {
        for message in self.mailbox.drain() {
            self.obey(message, now);
        }
        let give_up_at = self.closing.map(|(_, at)| at);
        let is_ending = self.transactions.as_ref().is_some_and(|transactions| transactions.holds_up_close(now));
        if self.shards_running == 0 && !is_ending || give_up_at.is_some_and(|at| at <= now) {
            self.peers.close_all(io);
            return None;
        }
        for error in self.peers.handle_time(now, io) {
            self.lose_peer(error);
        }
        self.answer_topic_requests(now);
        let ask_at = self.ask_cluster(now, io).unwrap_or_else(|error| {
            self.lose_peer(error);
            Some(now)
        });
        let call_at = self.transactions.as_mut().and_then(|transactions| transactions.poll(&mut self.peers, now, io));
        let until = earliest([ask_at, call_at, self.peers.deadline(), self.topics.deadline(), give_up_at]);
        Some(Rest { until, sleep: Sleep::Park })
    }
}
