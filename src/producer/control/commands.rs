//! What the control thread does with its messages.

use std::sync::Arc;
use std::time::Duration;

use super::Control;
use crate::producer::error::Error;
use crate::producer::message::spool::ToSpooler;
use crate::producer::message::{Promise, ReleasedTopic, ToControl, ToShard, broadcast};
use crate::producer::topic::SharedTopic;
use crate::runtime::Instant;

const HEALTH_CHECK_INTERVAL_MIN: Duration = Duration::from_secs(1);

impl Control {
    pub(super) fn handle_message(&mut self, message: ToControl, now: Instant) {
        match message {
            ToControl::OpenTopic(..) | ToControl::OpenTopicNow(..) | ToControl::DescribeTopic(..)
                if self.closing.is_some() => {}
            ToControl::CloseTopic(..) | ToControl::CheckHealth if self.closing.is_some() => {}
            ToControl::OpenTopic(name, promise) => {
                let (after, timeout) = (self.ask_about(&name, now), self.settings.call_timeout().1);
                self.topics.requests_for(&name).add_open(promise, after, timeout, now);
            }
            ToControl::OpenTopicNow(name, promise) => {
                self.ask_about(&name, now);
                self.topics.open_now(&name, promise, now);
            }
            ToControl::DescribeTopic(name, timeout, promise) => {
                let after = self.ask_about(&name, now);
                self.topics.requests_for(&name).add_description(promise, after, timeout, now);
            }
            ToControl::CloseTopic(topic, promise) => self.close_topic(&topic, promise),
            ToControl::Assigned(name) => {
                self.topics.note_assigned(&name);
                if self.closing.is_some() && self.topics.have_unassigned() {
                    broadcast(&self.shards, || ToShard::CloseAssignedTopics);
                }
            }
            ToControl::TopicReleased(released) => self.note_release(released, now),
            ToControl::RefreshMetadata => self.metadata.ask(),
            ToControl::CreateTopic(name) => {
                self.topics.note_waiting_records(&name);
                self.metadata.ask();
            }
            ToControl::ConnectionFailed(node, error) => {
                self.monitor.note_broker(node, Some(Error::Connection(error.clone())), now);
                self.warnings.note_failure(error, now);
            }
            ToControl::Connected(node, address) => {
                self.monitor.note_broker(node, None, now);
                self.warnings.note_answer(&address);
            }
            ToControl::Refusals(refusals) => self.monitor.note_refusals(refusals, now),
            ToControl::CheckHealth => self.check_health(now),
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
                    self.begin_close(self.settings.longest_delivery_timeout(), now);
                }
                if let Some(spooler) = self.spooler.as_ref().filter(|_| self.shards_running == 0) {
                    spooler.post(ToSpooler::Close);
                }
            }
            ToControl::SpoolerStopped { is_orderly } => {
                (self.spooler, self.is_orderly) = (None, self.is_orderly && is_orderly);
                if self.closing.is_none() {
                    self.begin_close(self.settings.longest_delivery_timeout(), now);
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

    fn close_topic(&mut self, topic: &Arc<SharedTopic>, promise: Promise<()>) {
        if let Some(transactions) = self.transactions.as_mut().filter(|_| !topic.is_closed()) {
            if !transactions.is_between_transactions() {
                return promise.keep(Err(Error::Misuse("a transaction is open: end it before closing a topic")));
            }
            // The shards forget the topic's sequences, which the leaders remember.
            transactions.require_new_epoch();
        }
        self.topics.close_topic(topic);
        promise.keep(Ok(()));
    }

    fn note_release(&mut self, released: ReleasedTopic, now: Instant) {
        if let Some(used) = released.last_epoch.filter(|_| self.transactions.is_none()) {
            let producer_id = self.producer_id.pass(used);
            broadcast(&self.shards, || ToShard::ProducerId(producer_id));
        }
        if self.topics.note_release(released, now) {
            self.metadata.ask_at_once();
        }
    }

    fn check_health(&mut self, now: Instant) {
        if self.checked_at.is_some_and(|at| now < at + HEALTH_CHECK_INTERVAL_MIN) {
            return;
        }
        self.checked_at = Some(now);
        let health = self.monitor.status.lock().health(now);
        if !health.is_healthy() || !self.brokers.has_connection() {
            self.metadata.ask();
        }
        broadcast(&self.shards, || ToShard::CheckConnections(health.brokers.iter().map(|it| it.node_id).collect()));
    }

    fn begin_close(&mut self, timeout: Duration, now: Instant) {
        if self.closing.is_none_or(|(_, earlier)| now + timeout < earlier) {
            self.closing = Some((timeout, now + timeout));
            self.monitor.note_cluster(Some(Error::Closed), now);
            self.topics.refuse_records_and_calls();
            self.transactions.iter_mut().for_each(|transactions| transactions.close(now + timeout));
            if self.topics.is_closed {
                broadcast(&self.shards, || ToShard::Close(timeout, now + timeout));
            } else if self.close_shards_when_assigned(now).is_some() {
                broadcast(&self.shards, || ToShard::CloseAssignedTopics);
            }
        }
    }

    /// Unassigned records may yet go to any shard, so those stay open for them. Returns until when at most.
    pub(super) fn close_shards_when_assigned(&mut self, now: Instant) -> Option<Instant> {
        let (timeout, deadline) = self.closing.filter(|_| !self.topics.is_closed)?;
        if now < deadline && self.topics.have_unassigned() && self.shards_running == self.shards.len() {
            return Some(deadline);
        }
        self.topics.is_closed = true;
        broadcast(&self.shards, || ToShard::Close(timeout, deadline));
        None
    }
}
