//! Makes a Produce request from one batch of each of several partitions.

use kafka_protocol::messages::ApiKey;
use uuid::Uuid;

use super::batch::Target;
use super::compression::CompressionQueue;
use super::partitions::Partitions;
use super::request_limit::RequestLimit;
use crate::client::{Connection, Expected};
use crate::prefetch;
use crate::producer::settings::ProducerSettings;
use crate::protocol::produce::{Acks, ProduceEncoder, TopicKey};
use crate::runtime::{Instant, Io};

#[derive(Default)]
pub(super) struct Request {
    /// Counted for each connection.
    pub number: u32,
    pub version: i16,
    pub bytes: usize,
    /// Of its batches, before compression.
    pub plain_bytes: usize,
    pub records: usize,
    /// How many of its batches have been sent before.
    pub retries: u64,
    pub sent_at: Option<Instant>,
    /// Each partition's slot, and the position of its batch when the request was made.
    pub batches: Vec<(usize, usize)>,
    /// Each topic's number, and the id that it had then.
    pub topics: Vec<(usize, Uuid)>,
}

impl Request {
    pub fn uncompressed_bytes(&self) -> usize {
        self.bytes.max(self.plain_bytes)
    }

    pub fn slots(&self) -> impl Iterator<Item = usize> {
        self.batches.iter().map(|&(slot, _)| slot)
    }

    pub fn slot_at(&self, nth: usize) -> Option<usize> {
        self.batches.get(nth).map(|&(slot, _)| slot)
    }
}

pub(super) struct RequestBuilder {
    request: Request,
    room: usize,
    /// On a slow link, the size beyond which a batch is divided.
    batch_bytes_max: Option<usize>,
    last_topic: Option<usize>,
}

impl RequestBuilder {
    pub fn new(request: Request, limit: &RequestLimit, bytes_max: usize) -> Self {
        let room = limit.bytes().min(bytes_max - ProduceEncoder::REQUEST_OVERHEAD);
        let request = Request { plain_bytes: 0, records: 0, retries: 0, ..request };
        Self { request, room, batch_bytes_max: limit.is_link_slow().then_some(limit.bytes()), last_topic: None }
    }

    /// Returns false if the batch does not fit.
    pub fn add(
        &mut self,
        slot: usize,
        position: usize,
        partitions: &mut Partitions,
        compressions: &mut CompressionQueue,
        now: Instant,
    ) -> bool {
        let topic = partitions.topic_of(slot);
        let (number, compression, overhead) =
            (topic.number, topic.policy.compression, ProduceEncoder::topic_overhead(&topic.name));
        if !compressions.prepare(slot, position, compression, partitions) {
            return true;
        }
        let (partition, context) = partitions.with_context(slot);
        // A stored batch has been trimmed already, before its checkpoint.
        if let Some(bytes) = self.batch_bytes_max.filter(|_| partition.batches[position].stored.is_none()) {
            partition.trim_unsent(position, bytes, &mut context.scratch);
        }
        let batch = &partition.batches[position];

        let topic_bytes = if self.last_topic.replace(number) == Some(number) { 0 } else { overhead };
        let bytes = topic_bytes + ProduceEncoder::BATCH_OVERHEAD + batch.sent_bytes;
        if bytes > self.room && !self.request.batches.is_empty() {
            return false;
        }
        self.room = self.room.saturating_sub(bytes);
        self.request.plain_bytes += batch.plain_bytes;
        self.request.records += batch.records as usize;
        let is_retry = batch.attempts > 0;
        partition.mark_sent(position, self.request.number, now);
        if is_retry {
            self.request.retries += 1;
            partitions.topic_of(slot).metrics.shards[partitions.handle().index].retries.add(1);
        }
        self.request.batches.push((slot, position));
        true
    }

    /// Sends nothing if there are no batches.
    pub fn send(
        self,
        connection: &mut Connection,
        partitions: &mut Partitions,
        settings: &ProducerSettings,
        now: Instant,
        io: &mut Io,
    ) -> Request {
        let Self { mut request, .. } = self;
        if request.batches.is_empty() {
            return request;
        }
        request.batches.sort_unstable_by_key(|&(slot, _)| partitions[slot].topic);
        let by_topic = request.batches.chunk_by(|a, b| partitions[a.0].topic == partitions[b.0].topic);
        let numbers = by_topic.map(|batches| partitions[batches[0].0].topic);
        request.topics.extend(numbers.map(|number| (number, partitions.topics[number].id)));

        let mut frame = connection.begin_request(ApiKey::Produce, request.version, io);
        let (encoder, transactional_id) = (ProduceEncoder::new(request.version), settings.transactional_id.as_deref());
        let timeout = settings.client.connection.request_timeout;
        encoder.begin(&mut frame.bytes, transactional_id, settings.acks, timeout, request.topics.len());
        let mut rest = &request.batches[..];
        for &(number, id) in &request.topics {
            let (topic, of_topic) = (
                &partitions.topics[number].shared,
                rest.partition_point(|&(slot, _)| partitions[slot].topic == number),
            );
            encoder.begin_topic(&mut frame.bytes, TopicKey::new(request.version, &topic.name, id), of_topic);
            let (compression, transactional) = (topic.policy.compression, transactional_id.is_some());
            let batches = rest.split_off(..of_topic).unwrap_or_default();
            for (nth, &(slot, position)) in batches.iter().enumerate() {
                batches.get(nth + 5).inspect(|&&(slot, _)| prefetch::value(&partitions[slot].batches));
                batches.get(nth + 3).inspect(|&&(slot, position)| prefetch::value(&partitions[slot].batches[position]));
                batches.get(nth + 1).inspect(|&&(slot, position)| partitions[slot].batches[position].prefetch());
                let (partition, context) = partitions.with_context(slot);
                let target = Target { partition: partition.index, compression, transactional };
                partition.batches[position].encode(target, encoder, &mut frame, &mut context.scratch);
            }
            encoder.end(&mut frame.bytes);
        }
        encoder.end(&mut frame.bytes);
        let expected =
            if settings.acks == Acks::None { Expected::Nothing } else { Expected::ReplyAbout(request.records) };
        (request.bytes, request.sent_at) = (frame.len(), Some(now));
        connection.send(frame, expected, now, io);
        request
    }
}
