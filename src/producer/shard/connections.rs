//! A shard's connections to the leaders, each with the partitions that wait for it and the requests that it carries.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Index, IndexMut, Range, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use super::partition::Partition;
use super::partitions::Partitions;
use super::pipelining::Pipelining;
use super::request::Request;
use super::request_limit::RequestLimit;
use super::send_queue::SendQueue;
use crate::client::{Cause, Connection, ConnectionError, Connector};
use crate::producer::message::{OpeningTopic, ShardHandle};
use crate::producer::metrics::LiveBrokerMetrics;
use crate::producer::settings::{Priority, ProducerSettings};
use crate::protocol::Address;
use crate::protocol::produce::TopicKey;
use crate::runtime::{Event, Instant, Io, SocketId, earliest};

/// So many keep busy a broker that serves one at a time: that one, one in its socket, and one whose reply is on its way.
const ENOUGH_REQUESTS: usize = 3;
/// A connection or a queue that has not moved for so long has stopped. It outlasts a broker's usual pauses.
pub(super) const STOPPED_AFTER: Duration = Duration::from_secs(1);

pub(super) struct BrokerConnections {
    connector: Connector,
    handle: Arc<ShardHandle>,
    /// For topics of normal priority. If any has a high one, each broker has one more connection, for those.
    normal_per_broker: usize,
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
    pub priority: Priority,
    pub metrics: Arc<LiveBrokerMetrics>,
    /// The slots of the partitions that have a batch to send. One that has moved away since is skipped.
    pub ready: VecDeque<usize>,
    /// In flight, oldest first.
    pub requests: VecDeque<Request>,
    pub limit: RequestLimit,
    pub pipelining: Pipelining,
    /// Checked only under `max.backlog.bytes`.
    send_queue: SendQueue,
    /// Kept for their capacity.
    unused_requests: Vec<Request>,
    requests_sent: u32,
    was_ready: bool,
    /// It is to be tried for the sake of the health, whether or not records wait.
    is_checked: bool,
    /// Why the connection is down, if it failed while it was needed.
    outage: Option<Arc<ConnectionError>>,
}

impl BrokerConnections {
    pub fn new(
        connector: Connector,
        handle: Arc<ShardHandle>,
        settings: &ProducerSettings,
        rng: fastrand::Rng,
    ) -> Self {
        let (normal_per_broker, (all, first_of_node, warm_ups)) = (settings.connections_per_broker, Default::default());
        let per_broker = normal_per_broker + usize::from(settings.has_priorities());
        Self { connector, handle, normal_per_broker, per_broker, rng, all, first_of_node, warm_ups }
    }

    pub fn have_priorities(&self) -> bool {
        self.per_broker > self.normal_per_broker
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &BrokerConnection> {
        self.all.iter()
    }

    /// Whether a request would gain little by going before the next reply, on any of the open connections.
    pub fn are_all_busy(&self, now: Instant) -> bool {
        let mut open = self.all.iter().filter(|it| !it.connection.is_down()).peekable();
        open.peek().is_some() && open.all(|it| it.pipelining.is_busy(it.requests.len(), now))
    }

    /// The partition's connection, if its broker is taking its batches.
    pub fn answering(&self, partition: &Partition, now: Instant) -> Option<&BrokerConnection> {
        let broker = &self[partition.connection.filter(|_| !partition.is_retrying())?];
        let unanswered_since = broker.requests.front().and_then(|request| request.sent_at);
        let has_stopped = unanswered_since.is_some_and(|since| since + STOPPED_AFTER <= now);
        (broker.connection.is_ready() && !has_stopped).then_some(broker)
    }

    /// Does nothing for a known broker. A connection costs no socket until it has something to send.
    pub fn add_broker(&mut self, node: i32, address: &Address) {
        let first = *self.first_of_node.entry(node).or_insert(self.all.len());
        if first < self.all.len() {
            return;
        }
        let metrics = Arc::new(LiveBrokerMetrics { node_id: node, ..LiveBrokerMetrics::default() });
        self.handle.broker_metrics.push(metrics.clone());
        for index in first..first + self.per_broker {
            let connection = self.connector.connection(index, address.clone(), &mut self.rng);
            let (ready, requests, limit, pipelining, send_queue, unused_requests) = Default::default();
            self.all.push(BrokerConnection {
                connection,
                priority: if index - first < self.normal_per_broker { Priority::Normal } else { Priority::High },
                metrics: metrics.clone(),
                ready,
                requests,
                limit,
                pipelining,
                send_queue,
                unused_requests,
                requests_sent: 0,
                was_ready: false,
                is_checked: false,
                outage: None,
            });
        }
    }

    pub fn of_broker(&self, node: i32) -> Range<usize> {
        self.first_of_node.get(&node).map_or(0..0, |&first| first..first + self.per_broker)
    }

    /// Which of a broker's connections the partition in `slot` uses, and the broker's place among those that are known.
    pub fn assign(&self, slot: usize, node: i32, priority: Priority) -> Option<(usize, usize)> {
        let first = *self.first_of_node.get(&node)?;
        let nth = match priority {
            // Slots and leaders both go round in turn, so a plain remainder could put a broker's partitions on one
            // connection.
            Priority::Normal => (slot.wrapping_mul(0x9e37_79b9) >> 16) % self.normal_per_broker,
            Priority::High => self.normal_per_broker,
        };
        Some((first + nth, first / self.per_broker))
    }

    pub fn pop_ready(&mut self, index: usize, partitions: &mut Partitions) -> Option<usize> {
        std::iter::from_fn(|| self.all[index].ready.pop_front()).find(|&slot| partitions[slot].unlist_from(index))
    }

    /// Connects if a partition waits. Returns when the connection needs attention again.
    pub fn keep_open(&mut self, index: usize, partitions: &Partitions, now: Instant, io: &mut Io) -> Option<Instant> {
        let BrokerConnection { connection, ready, is_checked, .. } = &mut self.all[index];
        if connection.is_down() {
            ready.retain(|&slot| partitions[slot].is_listed && partitions[slot].connection == Some(index));
        }
        let reopen_at = if ready.is_empty() && !*is_checked { None } else { connection.open(now, io) };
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

    /// Tries the connections that are down, if partitions use them or they have failed to reach an `unreachable`
    /// broker.
    pub fn check(&mut self, unreachable: &[i32], partitions: &Partitions) {
        for index in partitions.iter().filter_map(|partition| partition.connection) {
            self.all[index].is_checked = true;
        }
        for it in &mut self.all {
            it.is_checked |= it.outage.is_some() && unreachable.contains(&it.metrics.node_id);
        }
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
        if self.ready.is_empty() || !self.connection.can_send() || self.pipelining.should_wait(self.requests.len()) {
            return Ok(None);
        }
        let (oldest, newest) = versions.into_inner();
        let newest = if has_topic_ids { newest } else { newest.min(TopicKey::FIRST_VERSION_WITH_IDS - 1) };
        let version = self.connection.versions().pick(ApiKey::Produce as i16, oldest..=newest);
        let version = version.map_err(|unsupported| self.connection.fail(unsupported, now, io))?;
        Ok(Some(Request { number: self.requests_sent, version, ..self.unused_requests.pop().unwrap_or_default() }))
    }

    /// Whether the requests in flight are a backlog of `bytes` themselves. More would hide from `max.backlog.bytes`.
    pub fn has_backlog_in_flight(&self, bytes: usize, now: Instant) -> bool {
        self.requests.len() >= ENOUGH_REQUESTS
            && (self.pipelining.is_very_near(now) || self.send_queue.is_backed_up())
            && self.bytes_in_flight() >= bytes
    }

    /// Whether the time of a round trip is what limits the connection, as with a far broker or an object store.
    pub fn is_bound_by_latency(&self, now: Instant) -> bool {
        !self.pipelining.is_near(now) && self.send_queue.is_known_to_flow()
    }

    /// Passes an event to the connection, unless it is the kernel's answer to [`Self::check_send_queue`].
    pub fn handle(
        &mut self,
        socket: SocketId,
        event: Event<'_>,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        match event {
            Event::Progress(progress) if self.send_queue.end_check(progress) => Ok(()),
            _ => self.connection.handle(socket, event, now, io),
        }
    }

    /// Call after a reply, while `max.backlog.bytes` is set.
    pub fn check_send_queue(&mut self, answered: &Request, settings: &ProducerSettings, now: Instant, io: &mut Io) {
        // Small requests would fit the broker's socket whatever it does.
        let is_loaded = || answered.uncompressed_bytes() + self.bytes_in_flight() >= settings.max_backlog / 2;
        if !self.pipelining.is_very_near(now)
            && is_loaded()
            && self.send_queue.begin_check(answered, &self.requests, settings.client.connection.max_in_flight, now)
        {
            self.connection.ask_for_progress(io);
        }
    }

    /// Before compression, as the backlog is counted.
    fn bytes_in_flight(&self) -> usize {
        self.requests.iter().map(Request::uncompressed_bytes).sum()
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
        let was_needed = std::mem::take(&mut self.is_checked) || !(self.requests.is_empty() && self.ready.is_empty());
        (self.outage, self.send_queue) = (was_needed.then(|| error.clone()), SendQueue::default());
        was_needed
    }

    pub fn has_just_connected(&mut self) -> bool {
        let is_ready = self.connection.is_ready();
        self.outage.take_if(|_| is_ready);
        self.is_checked &= !is_ready;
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
