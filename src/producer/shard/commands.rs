//! What a shard does with its messages, and how it finishes those that take a while.

use std::sync::Arc;

use super::assignment::{Assignment, RETRY_AFTER};
use super::flush::Watermarks;
use super::{Shard, routing};
use crate::producer::error::Error;
use crate::producer::message::transaction::TransactionCommand;
use crate::producer::message::{ReleasedTopic, ToControl, ToShard};
use crate::producer::topic::{SharedTopic, UNASSIGNED};
use crate::runtime::{Instant, Io};

impl Shard {
    pub(super) fn handle_message(&mut self, message: ToShard, now: Instant, io: &mut Io) {
        let unnoticed_since = self.timers.unnoticed_since(now);
        match message {
            ToShard::AddPartitions(topic, partitions) => return self.add_partitions(topic, &partitions),
            ToShard::WarmUp(topic) => return self.connections.warm_up(topic, &self.partitions, now, io),
            ToShard::CheckConnections(unreachable) => return self.connections.check(&unreachable, &self.partitions),
            ToShard::ClusterOutage(error) => return self.control.outage = Some(error),
            ToShard::Spool(reply) => return self.handle_spool_reply(reply, now),
            ToShard::WaitForMemory(_) if self.closing.is_some() => return,
            ToShard::WaitForMemory(request) => return self.waiters.add(request, now),
            ToShard::Transaction(TransactionCommand::PartitionsAdded(added)) => {
                let slots = self.transaction.note_added(&added, &self.handle.pool);
                return slots.into_iter().for_each(|slot| self.schedule(slot, now));
            }
            ToShard::Transaction(TransactionCommand::Begin(epoch)) => {
                self.transaction.begin(epoch.protocol);
                // The end of the last transaction has told of its failures, and a flush in this one must not.
                self.reporter.flushes.forget_failures();
                if self.control.set_producer_id(Some(epoch.producer)) {
                    self.partitions.iter_mut().for_each(|partition| partition.forget_sequences());
                }
                return;
            }
            // These can change what any partition may do.
            ToShard::Transaction(TransactionCommand::Discard(cause)) => self.transaction.discard(cause),
            ToShard::Transaction(TransactionCommand::Drain(drain)) => {
                let watermarks = self.partitions.intake.seal_all(unnoticed_since, now);
                self.transaction.drain(Watermarks::new(watermarks), drain);
            }
            ToShard::Resume(topic, partition, promise) => {
                // A writer may have opened a batch just as the partition stopped.
                self.partitions.intake.catch_up(unnoticed_since);
                self.resuming.push((topic, partition, promise));
            }
            ToShard::ProducerId(id) => _ = self.control.set_producer_id(id),
            ToShard::Flush(goal, promise) => {
                let watermarks = self.partitions.intake.seal_all(unnoticed_since, now);
                self.store_for(goal, &watermarks);
                self.reporter.flushes.begin(Watermarks::new(watermarks), goal, promise);
            }
            ToShard::FlushTopic(topic, goal, promise) => {
                let Some(known) = self.partitions.topics.find(&topic) else { return promise.keep(Ok(None)) };
                let watermarks = self.partitions.intake.seal_some(&known.all_slots(), unnoticed_since, now);
                self.store_for(goal, &watermarks);
                self.reporter.flushes.begin_of_topic(topic.number, Watermarks::new(watermarks), goal, promise);
            }
            ToShard::Metadata(update) => {
                self.control.note_metadata();
                update.brokers.iter().for_each(|(&node, address)| self.locate_broker(node, address, now, io));
                routing::apply_metadata(&update.topics, &mut self.partitions, &self.connections, now);
                self.report();
            }
            ToShard::CloseTopic(number) => {
                let slots = self.partitions.topics[number].all_slots();
                let ends = self.partitions.intake.close_some(&slots, unnoticed_since, now);
                self.closing_topics.push((number, Watermarks::new(ends)));
            }
            ToShard::CloseAssignedTopics => {
                let assigned = self.partitions.topics.iter().filter(|topic| topic.shared.partition_count() > 0);
                let slots: Vec<_> = assigned.flat_map(|topic| &topic.slots).copied().collect();
                self.partitions.intake.close_some(&slots, unnoticed_since, now);
            }
            ToShard::Close(timeout, deadline) => {
                if self.closing.is_none_or(|(_, earlier)| deadline < earlier) {
                    self.closing = Some((timeout, deadline));
                }
                self.waiters.dismiss();
                let ends = self.partitions.intake.close(unnoticed_since, now);
                self.reporter.flushes.begin_close(Watermarks::new(ends));
            }
        }
        self.partitions.slots().for_each(|slot| self.schedule(slot, now));
    }

    pub(super) fn add_partitions(&mut self, topic: Arc<SharedTopic>, partitions: &[u32]) {
        if self.partitions.topics.get(topic.number).is_none() {
            self.partitions.topics.add(topic.clone(), self.timers.add_topic(&topic.policy));
        }
        for &partition in partitions {
            let slot = self.partitions.add(topic.number, partition);
            self.attach_to_spool(slot);
        }
        if let Some(slot) = self.partitions.topics[topic.number].unassigned_slot.filter(|_| partitions == [UNASSIGNED])
        {
            self.assignments.push(Assignment::new(topic, slot));
        }
    }

    /// Returns when to look again, if no event comes first.
    pub(super) fn finish_resumes(&mut self, now: Instant) -> Option<Instant> {
        for (topic, partition, promise) in std::mem::take(&mut self.resuming) {
            if topic.is_closed() {
                promise.keep(Err(Error::TopicClosed));
            } else if self.try_resume(&topic, partition, now) {
                promise.keep(Ok(()));
            } else {
                self.resuming.push((topic, partition, promise));
            }
        }
        self.resuming.iter().any(|(topic, ..)| topic.partition_count() == 0).then(|| now + RETRY_AFTER)
    }

    /// A partition goes on once all that was accepted for it before has an outcome, unassigned records too.
    fn try_resume(&mut self, topic: &Arc<SharedTopic>, partition: u32, now: Instant) -> bool {
        let slot = self.partitions.topics.find(topic).and_then(|known| match partition {
            UNASSIGNED => known.unassigned_slot,
            _ => self.partitions.slot_of(topic.number, partition),
        });
        let Some(slot) = slot.filter(|&slot| self.partitions[slot].stopped_by.is_some()) else { return true };
        let may_get_more = topic.partition_count() == 0 && topic.queue(UNASSIGNED).is_some_and(|it| !it.is_stopped());
        let watermark = self.partitions.enforce_stop(slot, now);
        self.report();
        if may_get_more || !self.partitions.has_reached(slot, watermark) {
            return false;
        }
        self.partitions[slot].stopped_by = None;
        self.partitions.intake.queue(slot).set_stopped(false);
        self.refusals.clear(slot, topic, partition);
        // An unassigned partition may be free to close now.
        self.handle.mailbox.ring();
        true
    }

    /// Lets go of the closed topics that nothing refers to any more. Call it after finishing the flushes.
    pub(super) fn release_topics(&mut self) {
        for (number, mut ends) in std::mem::take(&mut self.closing_topics) {
            let partitions = &self.partitions;
            let slots = partitions.topics[number].all_slots();
            let is_idle = |&slot: &usize| partitions[slot].is_idle() && partitions.intake.is_at_rest(slot);
            if !ends.are_reached(|slot, watermark| partitions.has_reached(slot, watermark))
                || !slots.iter().all(is_idle)
            {
                self.closing_topics.push((number, ends));
                continue;
            }
            let used = slots.iter().filter_map(|&slot| partitions[slot].producer());
            let current = used.filter(|used| self.control.producer_id().is_some_and(|current| current.id == used.id));
            let last_epoch = current.max_by_key(|producer| producer.epoch);
            slots.iter().for_each(|&slot| self.refusals.forget(slot));
            let topic = self.partitions.remove_topic(number);
            self.timers.remove_topic(&topic);
            self.spool.forget_removed(&self.partitions);
            self.back_pressure.forget_removed(&self.partitions);
            let (name, failure) = (topic.shared.name.clone(), self.reporter.flushes.take_topic_failure(number));
            self.control.tell(ToControl::TopicReleased(ReleasedTopic { name, failure, last_epoch }));
        }
    }
}
