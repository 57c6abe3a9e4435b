//! Acts on a Produce reply, but only after all of it has been found to match its request.

use std::time::Instant;

use super::Shard;
use super::link::Request;
use crate::config::Acks;
use crate::connection::Reply;
use crate::error::{ConnectionError, Malformed, Remedy};
use crate::machine::Io;
use crate::outcome::Acknowledgement;
use crate::wire::{PartitionReply, ProduceReply, TopicKey};

const MISMATCH: Malformed = Malformed("its partitions are not those of the request");

impl Shard {
    pub(super) fn read_replies(&mut self, link: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        while let Some(reply) = self.links[link].connection.next_reply(now, io)? {
            let mut request = self.links[link].requests.pop_front().expect("a reply is matched to a request");
            if self.config.acks != Acks::None {
                match self.collect_answers(&mut request, &reply) {
                    Ok(rest) => self.heed(link, rest, now, io),
                    Err(malformed) => {
                        self.answers.fill_with(|| None);
                        self.links[link].requests.push_front(request);
                        return Err(self.links[link].connection.fail(malformed.into(), now, io));
                    }
                }
            }
            for &(slot, _) in &request.batches {
                let unanswered = PartitionReply { error: None, base_offset: -1, log_append_time: -1, detail: None };
                let answer = self.answers[slot].take().unwrap_or(unanswered);
                self.apply_answer(link, slot, request.number, answer, now);
                self.settle(slot);
                self.schedule(slot, now);
            }
            self.links[link].recycle(request);
        }
        Ok(())
    }

    /// Puts each partition's answer at its slot in `answers`.
    fn collect_answers(&mut self, request: &mut Request, reply: &Reply) -> Result<ProduceReply, Malformed> {
        let key = |&(number, id): &(usize, _)| TopicKey::new(reply.version, &self.topics[number].table.name, id);
        request.topics.sort_unstable_by_key(key);
        let mut count = 0;
        let rest = ProduceReply::decode(&reply.body, reply.version, |topic, partition, answer| {
            let (number, _) = request.topics[request.topics.binary_search_by_key(&topic, key).map_err(|_| MISMATCH)?];
            self.answers[self.topics[number].slot_of(partition).ok_or(MISMATCH)?] = Some(answer);
            count += 1;
            Ok(())
        })?;
        let is_complete = request.batches.iter().all(|&(slot, _)| self.answers[slot].is_some());
        if is_complete && count == request.batches.len() { Ok(rest) } else { Err(MISMATCH) }
    }

    fn heed(&mut self, link: usize, reply: ProduceReply, now: Instant, io: &mut Io) {
        if !reply.throttle.is_zero() {
            // A pause that no record could outlast would let one wrong reply silence the broker for weeks.
            self.links[link].connection.throttle(reply.throttle.min(self.config.delivery_timeout), now);
            self.port.meters.throttle_ms.add(reply.throttle.as_millis() as u64);
        }
        for (node, address) in &reply.endpoints {
            if !self.first_link.contains_key(node) {
                self.locate_broker(*node, address, now, io);
            }
        }
    }

    fn apply_answer(&mut self, link: usize, slot: usize, request: u32, answer: PartitionReply, now: Instant) {
        let position = self.partitions[slot].land(request);
        let Some(code) = answer.error.filter(|code| code.remedy() != Remedy::AlreadyDelivered) else {
            let known = |value: i64| (value >= 0 && answer.error.is_none()).then_some(value);
            let (partition, turn) = self.partition_and_turn(slot, now);
            if let Some(position) = position {
                // For a retry that it recognises, a leader reports the batch's greatest timestamp in this field.
                let is_echo = partition.batches[position].is_resent_with_max_timestamp(answer.log_append_time);
                let log_append_time = known(answer.log_append_time).filter(|_| !is_echo);
                let ack = Acknowledgement { base_offset: known(answer.base_offset), log_append_time, at: now };
                partition.deliver(position, ack, partition.link == Some(link), turn.settled);
            }
            return;
        };

        let detail = answer.detail.unwrap_or_default();
        let partition = &self.partitions[slot];
        tracing::debug!(topic = %self.topics[partition.topic].table.name, partition = partition.index, "answered {code}");
        if let Some(position) = position {
            let batch = &partition.batches[position];
            if code.remedy() == Remedy::Split && batch.records > 1 {
                self.intake.queue(slot).limit_batches_to(batch.plain_bytes * 3 / 4);
                self.port.meters.splits.add(1);
            }
            let (partition, mut turn) = self.partition_and_turn(slot, now);
            partition.refuse(position, code, &detail, &mut turn);
        }
        if code.remedy() == Remedy::Reroute {
            self.partitions[slot].doubts_leader |= self.partitions[slot].link == Some(link);
            self.ask_for_routes();
            if let Some(leader) = detail.leader_hint.filter(|leader| leader.epoch > self.partitions[slot].leader_epoch)
            {
                self.set_leader(slot, Some(leader));
            }
        }
    }
}
