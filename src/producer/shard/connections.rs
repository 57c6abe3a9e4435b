//! A shard's connections to the leaders, each with the partitions that wait for it and the requests that it carries.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Index, IndexMut, Range, RangeInclusive};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

use super::partitions::Partitions;
use super::request::Request;
use super::request_limit::RequestLimit;
use crate::accumulator::Account;
use crate::client::{Cause, Connection, ConnectionError, Connector};
use crate::producer::message::OpeningTopic;
use crate::protocol::Address;
use crate::protocol::produce::TopicKey;
use crate::runtime::{Io, earliest};

pub(super) struct BrokerConnections {
    connector: Connector,
    per_broker: usize,
    rng: fastrand::Rng,
    all: Vec<BrokerConnection>,
    /// The index of each broker's first connection. Its others follow that one.
    first_of_node: BTreeMap<i32, usize>,
    /// Topics that are handed to their users once nothing is connecting any more.
    warm_ups: Vec<Arc<OpeningTopic>>,
}

pub(super) struct BrokerConnection {
    pub connection: Connection,
    /// The slots of the partitions that have a batch to send. One that has moved away since is skipped.
    pub ready: VecDeque<usize>,
    /// In flight, oldest first.
    pub requests: VecDeque<Request>,
    pub limit: RequestLimit,
    /// Kept for their capacity.
    unused_requests: Vec<Request>,
    requests_sent: u32,
    was_ready: bool,
    /// Why the connection is down, if it failed while it was needed.
    outage: Option<Arc<ConnectionError>>,
}

impl BrokerConnections {
    pub fn new(connector: Connector, per_broker: usize, rng: fastrand::Rng) -> Self {
        Self { connector, per_broker, rng, all: Vec::new(), first_of_node: BTreeMap::new(), warm_ups: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Does nothing for a known broker. A connection costs no socket until it has something to send.
    pub fn add_broker(&mut self, node: i32, address: &Address) {
        let first = *self.first_of_node.entry(node).or_insert(self.all.len());
        for index in self.all.len()..first + self.per_broker {
            let connection = self.connector.connection(index, address.clone(), &mut self.rng);
            let (ready, requests, limit, unused_requests) = Default::default();
            self.all.push(BrokerConnection {
                connection,
                ready,
                requests,
                limit,
                unused_requests,
                requests_sent: 0,
                was_ready: false,
                outage: None,
            });
        }
    }

    pub fn of_broker(&self, node: i32) -> Range<usize> {
        self.first_of_node.get(&node).map_or(0..0, |&first| first..first + self.per_broker)
    }

    /// Which of a broker's connections the partition in `slot` uses, and the account that its slabs are charged to.
    pub fn assign(&self, slot: usize, node: i32, is_compressed: bool) -> Option<(usize, Account)> {
        let first = *self.first_of_node.get(&node)?;
        // Slots and leaders both go round in turn, so a plain remainder could put a broker's partitions on one
        // connection.
        let index = first + (slot.wrapping_mul(0x9e37_79b9) >> 16) % self.per_broker;
        Some((index, Account::of_broker(first / self.per_broker, is_compressed)))
    }

    pub fn pop_ready(&mut self, index: usize, partitions: &mut Partitions) -> Option<usize> {
        std::iter::from_fn(|| self.all[index].ready.pop_front()).find(|&slot| partitions[slot].unlist_from(index))
    }

    /// Connects if a partition waits. Returns when the connection needs attention again.
    pub fn keep_open(&mut self, index: usize, partitions: &Partitions, now: Instant, io: &mut Io) -> Option<Instant> {
        let BrokerConnection { connection, ready, .. } = &mut self.all[index];
        if connection.is_down() {
            ready.retain(|&slot| partitions[slot].is_listed && partitions[slot].connection == Some(index));
        }
        let reopen_at = if ready.is_empty() { None } else { connection.open(now, io) };
        earliest([reopen_at, connection.deadline()])
    }

    pub fn warm_up(&mut self, opening: Arc<OpeningTopic>, partitions: &Partitions, now: Instant, io: &mut Io) {
        for index in
            partitions.topics[opening.topic.number].slots.iter().filter_map(|&slot| partitions[slot].connection)
        {
            self.all[index].connection.open(now, io);
        }
        self.warm_ups.push(opening);
    }

    pub fn finish_warm_ups(&mut self) {
        self.warm_ups.retain(|_| self.all.iter().any(|it| !it.connection.is_ready() && !it.connection.is_down()));
    }

    pub fn close_all(&mut self, io: &mut Io) {
        self.all.iter_mut().for_each(|it| it.connection.close(io));
    }
}

impl BrokerConnection {
    /// An empty request, if there is something to send and the connection can take it. Pass it to
    /// [`Self::await_reply`].
    pub fn new_request(
        &mut self,
        versions: RangeInclusive<i16>,
        has_topic_ids: bool,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<Request>, ConnectionError> {
        if self.ready.is_empty() || !self.connection.can_send() {
            return Ok(None);
        }
        let (oldest, newest) = versions.into_inner();
        let newest = if has_topic_ids { newest } else { newest.min(TopicKey::FIRST_VERSION_WITH_IDS - 1) };
        let version = self.connection.versions().pick(ApiKey::Produce as i16, oldest..=newest);
        let version = version.map_err(|unsupported| self.connection.fail(unsupported, now, io))?;
        Ok(Some(Request { number: self.requests_sent, version, ..self.unused_requests.pop().unwrap_or_default() }))
    }

    /// A request without batches was not sent.
    pub fn await_reply(&mut self, request: Request) {
        if request.batches.is_empty() {
            return self.recycle(request);
        }
        self.requests.push_back(request);
        self.requests_sent = self.requests_sent.wrapping_add(1);
    }

    pub fn recycle(&mut self, mut request: Request) {
        request.batches.clear();
        request.topics.clear();
        self.unused_requests.push(request);
    }

    /// Fails if that ends a connection to another address.
    pub fn set_address(&mut self, address: &Address, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        if self.connection.address() == address {
            return Ok(());
        }
        let ended = if self.connection.is_down() { Ok(()) } else { Err(self.connection.fail(Cause::Moved, now, io)) };
        self.connection.set_address(address.clone());
        ended
    }

    /// Returns whether the connection was needed.
    pub fn note_failure(&mut self, error: &Arc<ConnectionError>) -> bool {
        if let (Cause::RequestTimeout(_), Some(oldest)) = (error.cause(), self.requests.front()) {
            self.limit.note_timeout(oldest.bytes);
        }
        let was_needed = !(self.requests.is_empty() && self.ready.is_empty());
        self.outage = was_needed.then(|| error.clone());
        was_needed
    }

    pub fn has_just_connected(&mut self) -> bool {
        let is_ready = self.connection.is_ready();
        self.outage.take_if(|_| is_ready);
        !std::mem::replace(&mut self.was_ready, is_ready) && is_ready
    }

    /// What has kept a batch that waited for `timeout` from its answer, if it was the connection.
    pub fn obstacle(&self, timeout: Duration, now: Instant) -> Option<Arc<ConnectionError>> {
        self.outage.clone().or_else(|| self.connection.hindrance(timeout, now).map(Arc::new))
    }
}

impl Index<usize> for BrokerConnections {
    type Output = BrokerConnection;

    fn index(&self, index: usize) -> &BrokerConnection {
        &self.all[index]
    }
}

impl IndexMut<usize> for BrokerConnections {
    fn index_mut(&mut self, index: usize) -> &mut BrokerConnection {
        &mut self.all[index]
    }
}
