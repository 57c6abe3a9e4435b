//! A shard's traffic: making requests for its connections, and acting on their replies and failures.

use std::sync::Arc;

use super::request::RequestBuilder;
use super::{Shard, routing};
use crate::client::ConnectionError;
use crate::prefetch;
use crate::producer::error::Error;
use crate::producer::message::ToControl;
use crate::producer::settings::Priority;
use crate::protocol::produce::{Acks, ErrorDetail, ProduceReply};
use crate::protocol::{Address, ErrorCode, Remedy};
use crate::runtime::{Instant, Io, earliest};

/// While the kernel copies a request, the shard cannot turn to one of a higher priority. A larger batch goes alone.
const YIELDING_REQUEST_BYTES_MAX: usize = 128 << 10;

impl Shard {
    /// Lets each connection connect, send and time out. Returns when to do so again.
    pub(super) fn serve_connections(&mut self, now: Instant, io: &mut Io) -> Option<Instant> {
        let mut due = None;
        if self.connections.have_priorities() {
            let requests_before = self.handle.metrics.requests.get();
            due = self.serve_priority(Priority::High, true, now, io);
            // That request should leave without waiting for others to be made; but they never stand back twice in a
            // row.
            self.has_yielded = self.handle.metrics.requests.get() != requests_before && !self.has_yielded;
        }
        earliest([due, self.serve_priority(Priority::Normal, !self.has_yielded, now, io)])
    }

    fn serve_priority(&mut self, priority: Priority, may_send: bool, now: Instant, io: &mut Io) -> Option<Instant> {
        let mut due = None;
        for index in 0..self.connections.len() {
            if self.connections[index].priority != priority {
                continue;
            }
            let timed = self.connections[index].connection.handle_time(now, io);
            if let Err(error) = timed.and_then(|()| if may_send { self.send_request(index, now, io) } else { Ok(()) }) {
                self.lose_connection(index, error, now);
                // Its partitions may have moved to a connection that has already been served.
                due = Some(now);
            }
            let broker = &mut self.connections[index];
            if broker.has_just_connected() {
                self.control.tell(ToControl::Connected(broker.metrics.node_id, broker.connection.address().clone()));
            }
            let stood_back = (!may_send && !broker.ready.is_empty()).then_some(now);
            due = earliest([due, stood_back, self.connections.keep_open(index, &self.partitions, now, io)]);
        }
        due
    }

    /// Does one step of compression. Returns when to come back: at once, if there is more to compress or to send.
    pub(super) fn compress(&mut self, has_sent: bool, now: Instant) -> Option<Instant> {
        let was_busy = !self.compressions.is_empty();
        self.compressions.step(has_sent, &mut self.partitions);
        while let Some(slot) = self.compressions.pop_finished() {
            self.schedule(slot, now);
        }
        was_busy.then_some(now)
    }

    /// Takes a batch from each partition, in the order in which they became ready, until the request is full.
    fn send_request(&mut self, index: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        let limit = self.handle.pool.backlog_limit.as_ref();
        if limit.is_some_and(|limit| self.connections[index].has_backlog_in_flight(limit.bytes, now)) {
            return Ok(());
        }
        let (versions, has_ids) = (self.transaction.produce_versions(), self.partitions.topics.have_ids());
        let Some(request) = self.connections[index].new_request(versions, has_ids, now, io)? else { return Ok(()) };
        let must_yield = self.connections.have_priorities() && self.connections[index].priority == Priority::Normal;
        let bytes_max =
            self.settings.request_bytes_max().min(if must_yield { YIELDING_REQUEST_BYTES_MAX } else { usize::MAX });
        let mut builder = RequestBuilder::new(request, &self.connections[index].limit, bytes_max);
        while let Some(slot) = self.connections.pop_ready(index, &mut self.partitions) {
            let upcoming = |turns| self.connections[index].ready.get(turns).copied();
            self.partitions.prefetch_ahead(upcoming);
            self.partitions.intake.prefetch_for_seals(upcoming);
            let Some(position) = self.next_batch(slot, now, io) else { continue };
            if !builder.add(slot, position, &mut self.partitions, &mut self.compressions, now) {
                self.partitions[slot].is_listed = true;
                self.connections[index].ready.push_front(slot);
                break;
            }
        }
        let broker = &mut self.connections[index];
        let request = builder.send(&mut broker.connection, &mut self.partitions, &self.settings, now, io);
        if !request.batches.is_empty() {
            self.handle.metrics.requests.add(1);
            self.handle.metrics.retries.add(request.retries);
            broker.metrics.requests.add(1);
            broker.metrics.retries.add(request.retries);
            broker.metrics.records_sent.add(request.records as u64);
            broker.metrics.bytes_sent.add(request.bytes as u64);
            let is_all_sent = |slot: usize| self.partitions[slot].batches.back().is_none_or(|it| it.request.is_some());
            broker.pipelining.note_request(request.bytes, || {
                broker.ready.is_empty() && self.compressions.is_empty() && request.slots().all(is_all_sent)
            });
            self.transaction.note_request();
            for (nth, slot) in request.slots().enumerate() {
                request.slot_at(nth + 4).inspect(|&later| prefetch::value(&self.partitions[later]));
                self.list_if_sendable(slot, now);
            }
        }
        self.connections[index].await_reply(request);
        Ok(())
    }

    /// The position of the batch that the partition gives to a request now.
    fn next_batch(&mut self, slot: usize, now: Instant, io: &Io) -> Option<usize> {
        self.spool.note_change(slot, &mut self.partitions[slot]);
        let position = self.sendable(slot, now)?;
        // The linger's end only makes a batch due. It is sealed here, when a request can take it, so back pressure
        // makes batches grow.
        if position == self.partitions[slot].batches.len() {
            self.partitions.take_due(slot, |_| true, now);
            self.open_ahead(slot, position);
            self.report();
        }
        // There is no batch if someone still writes in it, or if it has ended without a record.
        let Some(batch) = self.partitions[slot].batches.get(position) else {
            self.handle.backlogs.set_oldest(slot, self.partitions.oldest(slot));
            return None;
        };
        if batch.deadline.is_some() {
            // The turn may have begun before the record was sent, or have spent long in a callback. But what is left
            // of a divided batch is judged as of the division, or its records could expire as fast as it is divided.
            let now = self.deadlines.divided_after(slot, now).unwrap_or_else(|| io.now());
            if batch.has_expired(now) {
                // That lists the partition again, if anything is left.
                self.expire(slot, now);
                return None;
            }
        }
        Some(position)
    }

    pub(super) fn read_replies(&mut self, index: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        while let Some(reply) = self.connections[index].connection.next_reply(now, io)? {
            if self.settings.acks != Acks::None {
                let broker = &mut self.connections[index];
                let matched = self.replies.read(&reply, &mut broker.requests[0], &self.partitions);
                let ProduceReply { throttle, endpoints } =
                    matched.map_err(|error| broker.connection.fail(error, now, io))?;
                if !throttle.is_zero() {
                    // A pause that no record could outlast would let one wrong reply silence the broker for weeks.
                    let pause = throttle.min(self.settings.longest_delivery_timeout());
                    broker.connection.throttle(pause, now);
                    broker.limit.note_throttle(now + pause);
                    broker.metrics.throttle_ms.add(throttle.as_millis() as u64);
                    self.handle.metrics.throttle_ms.add(throttle.as_millis() as u64);
                }
                endpoints.iter().for_each(|(node, address)| self.connections.add_broker(*node, address));
            }
            let broker = &mut self.connections[index];
            let request = broker.requests.pop_front().expect("a reply is matched to a request");
            let (sent_at, timeout) = (request.sent_at.unwrap_or(now), self.settings.client.connection.request_timeout);
            broker.limit.note_reply(request.bytes, sent_at, timeout, now);
            let round_trip = now - sent_at;
            broker.metrics.round_trip_us.record_micros(round_trip, 1);
            // A refusal is quicker than a write, and would make any broker look near.
            let mut was_written = self.settings.acks != Acks::None;
            for (nth, slot) in request.slots().enumerate() {
                self.partitions.prefetch_ahead(|turns| request.slot_at(nth + turns));
                request
                    .slot_at(nth + 1)
                    .and_then(|it| self.partitions[it].batches.front())
                    .inspect(|it| it.prefetch_head());
                let answer = self.replies.take(slot);
                if let Some((code, detail)) = self.partitions.apply_reply(slot, index, request.number, answer, now) {
                    self.note_refusal(slot, index, code, &detail, now);
                    was_written = false;
                }
                self.report();
                self.schedule(slot, now);
            }
            if was_written {
                self.connections[index].pipelining.note_reply(request.bytes, round_trip, now);
            }
            if self.handle.pool.backlog_limit.is_some() {
                self.connections[index].check_send_queue(&request, &self.settings, now, io);
            }
            self.connections[index].recycle(request);
        }
        Ok(())
    }

    fn note_refusal(&mut self, slot: usize, index: usize, code: ErrorCode, detail: &ErrorDetail, now: Instant) {
        let topic = self.partitions.topic_of(slot);
        topic.metrics.shards[self.handle.index].errors.count(code);
        self.connections[index].metrics.errors.count(code);
        // These are one batch's fault, and say nothing of the next.
        if !matches!(code.remedy(), Remedy::Split | Remedy::DropInvalidRecords | Remedy::Resequence) {
            let error = Error::Broker { code, message: detail.message.clone() };
            self.refusals.note_answer(slot, topic, self.partitions[slot].index, error, now);
        }
        if code.remedy() == Remedy::Reroute {
            self.control.ask_for_metadata();
            routing::follow_hint(slot, detail.leader_hint, &mut self.partitions, &self.connections);
        }
    }

    pub(super) fn locate_broker(&mut self, node: i32, address: &Address, now: Instant, io: &mut Io) {
        self.connections.add_broker(node, address);
        for index in self.connections.of_broker(node) {
            if let Err(error) = self.connections[index].set_address(address, now, io) {
                self.lose_connection(index, error, now);
            }
        }
    }

    /// The connection is down. Nobody knows what became of the requests on it.
    pub(super) fn lose_connection(&mut self, index: usize, error: ConnectionError, now: Instant) {
        tracing::debug!("{error}");
        let (error, broker) = (Arc::new(error), &mut self.connections[index]);
        if broker.note_failure(&error) {
            self.control.tell(ToControl::ConnectionFailed(broker.metrics.node_id, error.clone()));
        }
        broker.metrics.connection_errors.add(1);
        self.handle.metrics.connection_errors.add(1);
        self.partitions.iter_mut().for_each(|partition| partition.doubts_leader |= partition.connection == Some(index));
        self.control.ask_for_metadata();
        for request in std::mem::take(&mut self.connections[index].requests) {
            for slot in request.slots() {
                let (partition, context) = self.partitions.with_context(slot);
                partition.lose(request.number, Error::Connection(error.clone()), now, context);
                self.report();
                self.schedule(slot, now);
            }
        }
        // What waited for this connection may have expired meanwhile, and then there is no reason to reconnect.
        for slot in std::mem::take(&mut self.connections[index].ready) {
            self.partitions[slot].unlist_from(index);
            self.schedule(slot, now);
        }
    }
}
