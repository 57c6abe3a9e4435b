//! Makes a Produce request from a batch of each partition that is ready for a link.

use std::time::Instant;

use kafka_protocol::messages::ApiKey;

use super::Shard;
use super::link::Request;
use crate::config::Acks;
use crate::error::ConnectionError;
use crate::machine::Io;
use crate::wire::{Frame, ProduceEncoder, TopicKey};

impl Shard {
    pub(super) fn send_request(&mut self, index: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        let (oldest, newest) = self.produce_versions().into_inner();
        let link = &mut self.links[index];
        if link.ready.is_empty() || !link.connection.can_send() {
            return Ok(());
        }
        let newest = if self.knows_all_topic_ids { newest } else { newest.min(TopicKey::FIRST_VERSION_WITH_IDS - 1) };
        let version = link.connection.versions().pick(ApiKey::Produce as i16, oldest..=newest);
        let version = version.map_err(|problem| link.connection.fail(problem, now, io))?;

        let mut request = link.spare_requests.pop().unwrap_or_default();
        request.number = link.requests_sent;
        self.choose_batches(index, &mut request, now);
        if request.batches.is_empty() {
            self.links[index].recycle(request);
            return Ok(());
        }
        let mut frame = self.links[index].connection.begin_request(ApiKey::Produce, version, io);
        self.encode(&mut request, version, &mut frame);
        self.note_transactional_request();
        request.batches.iter().for_each(|&(slot, _)| self.schedule(slot, now));

        let link = &mut self.links[index];
        link.connection.send(frame, self.config.acks != Acks::None, now, io);
        link.requests.push_back(request);
        link.requests_sent = link.requests_sent.wrapping_add(1);
        self.port.meters.requests.add(1);
        Ok(())
    }

    /// Takes partitions in the order in which they became ready, until the request is full.
    fn choose_batches(&mut self, link: usize, request: &mut Request, now: Instant) {
        let mut room = self.config.request_bytes_max() - ProduceEncoder::REQUEST_OVERHEAD;
        let mut last_topic = None;
        while let Some(slot) = self.links[link].ready.pop_front() {
            let partition = &mut self.partitions[slot];
            if partition.listing.ready_on.take_if(|listed| *listed == link).is_none() || partition.link != Some(link) {
                continue;
            }
            let Some(position) = self.next_batch(slot, now) else { continue };
            let partition = &mut self.partitions[slot];
            let table = &self.topics[partition.topic].table;
            let batch = &mut partition.batches[position];
            batch.compress(table.compression, &mut self.workbench);

            let is_new_topic = last_topic.replace(partition.topic) != Some(partition.topic);
            let topic_bytes = if is_new_topic { ProduceEncoder::topic_overhead(&table.name) } else { 0 };
            let bytes = topic_bytes + ProduceEncoder::BATCH_OVERHEAD + batch.sent_bytes;
            if bytes > room && !request.batches.is_empty() {
                partition.listing.ready_on = Some(link);
                return self.links[link].ready.push_front(slot);
            }
            room = room.saturating_sub(bytes);
            self.port.meters.retries.add((batch.attempts > 0).into());
            partition.launch(position, request.number, now);
            request.batches.push((slot, position));
        }
    }

    /// An open batch is sealed only here, when a request can take it. So back pressure makes batches grow.
    fn next_batch(&mut self, slot: usize, now: Instant) -> Option<usize> {
        let position = self.sendable(slot, now)?;
        if position == self.partitions[slot].batches.len() {
            self.intake.seal_front(slot);
            self.take_sealed(slot, now);
        }
        (position < self.partitions[slot].batches.len()).then_some(position)
    }

    fn encode(&mut self, request: &mut Request, version: i16, frame: &mut Frame) {
        request.batches.sort_unstable_by_key(|&(slot, _)| self.partitions[slot].topic);
        for &(slot, _) in &request.batches {
            let number = self.partitions[slot].topic;
            if request.topics.last().is_none_or(|&(last, _)| last != number) {
                request.topics.push((number, self.topics[number].id));
            }
        }

        let mut out = ProduceEncoder::new(frame, version);
        let transactional_id = self.config.transactional_id.as_deref();
        out.begin(transactional_id, self.config.acks, self.config.request_timeout, request.topics.len());
        let mut rest = &request.batches[..];
        for &(number, id) in &request.topics {
            let table = &self.topics[number].table;
            let of_topic;
            (of_topic, rest) = rest.split_at(rest.partition_point(|&(slot, _)| self.partitions[slot].topic == number));
            out.begin_topic(TopicKey::new(version, &table.name, id), of_topic.len());
            for &(slot, position) in of_topic {
                let partition = &mut self.partitions[slot];
                let (batch, bench) = (&mut partition.batches[position], &mut self.workbench);
                batch.encode(partition.index, table.compression, transactional_id.is_some(), &mut out, bench);
            }
            out.end();
        }
        out.end();
    }
}
