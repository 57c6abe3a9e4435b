//! The topics that users have asked for: setting them up, dealing their partitions out to the shards, and answering.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::topic_requests::TopicRequests;
use crate::accumulator::PartitionQueue;
use crate::producer::error::Error;
use crate::producer::message::{MetadataUpdate, OpeningTopic, Shards, ToShard, broadcast};
use crate::producer::partitioner::KeylessPartitioner;
use crate::producer::settings::ProducerSettings;
use crate::producer::topic::{Limits, RefreshRequest, SharedTopic};
use crate::protocol::batch::{Compression, HEADER_BYTES, Placement};
use crate::protocol::produce::ProduceEncoder;
use crate::protocol::{ClusterMetadata, TopicMetadata};

/// A topic is handed to its user after this long even if a leader has not answered, since the others are usable.
const WARM_UP_MAX: Duration = Duration::from_secs(1);

/// Without topic ids, a broker that lags cannot be told from a topic that was made again with fewer partitions. The
/// smaller count is believed once no broker has contradicted it for this long.
const SHRINK_PATIENCE: Duration = Duration::from_secs(5);
/// What Java's producer counts against `max.request.size`, besides a record's key, value and headers.
const RECORD_OVERHEAD: usize = HEADER_BYTES + Placement::BYTES_MAX;

#[derive(Default)]
struct Topic {
    /// `None` until a broker has described the topic.
    shared: Option<Arc<SharedTopic>>,
    id: Uuid,
    requests: TopicRequests,
    /// Why the last metadata did not describe it.
    last_error: Option<Error>,
    /// It is missing, and records wait for it.
    is_sent_to: bool,
    is_smaller_since: Option<Instant>,
}

impl Topic {
    /// Whether a user waits to open it, and the cluster is not known to have it.
    fn is_sought(&self) -> bool {
        self.requests.is_being_opened() && (self.shared.is_none() || self.last_error.is_some())
    }

    fn may_be_created(&self) -> bool {
        self.is_sent_to || self.is_sought()
    }
}

pub(super) struct Topics {
    settings: Arc<ProducerSettings>,
    shards: Shards,
    pub refresh: Arc<RefreshRequest>,
    by_name: BTreeMap<String, Topic>,
    next_number: usize,
    /// How many partitions each shard has.
    slots: Vec<u32>,
    warm_ups: Vec<(Weak<OpeningTopic>, Instant)>,
    /// The last request left some topics out.
    was_partial: bool,
    is_closed: bool,
}

impl Topics {
    pub fn new(settings: Arc<ProducerSettings>, shards: Shards, refresh: Arc<RefreshRequest>) -> Self {
        let (slots, (by_name, warm_ups, was_partial, is_closed)) = (vec![0; shards.len()], Default::default());
        Self { settings, shards, refresh, by_name, next_number: 0, slots, warm_ups, was_partial, is_closed }
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The topics of the next Metadata request, and whether it may create them. That holds for a whole request, so
    /// those that someone needs are asked for apart, and take turns with the rest.
    pub fn next_request(&mut self) -> (impl Iterator<Item = &str>, bool) {
        let creatable = self.by_name.values().filter(|topic| topic.may_be_created()).count();
        let may_create = self.settings.client.auto_create_topics && creatable > 0 && !self.was_partial;
        self.was_partial = may_create && creatable < self.by_name.len();
        let asked = self.by_name.iter_mut().filter(move |(_, topic)| !may_create || topic.may_be_created());
        let names = asked.map(move |(name, topic)| {
            topic.is_sent_to &= !may_create;
            name.as_str()
        });
        (names, may_create)
    }

    /// Whether to ask again, although nothing new has happened.
    pub fn needs_more(&self) -> bool {
        self.was_partial || self.by_name.values().any(Topic::is_sought)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let waiting = self.by_name.values().filter_map(|topic| topic.requests.deadline());
        waiting.chain(self.warm_ups.first().map(|&(_, deadline)| deadline)).min()
    }

    pub fn is_known(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|topic| topic.shared.is_some() && topic.last_error.is_none())
    }

    pub fn requests_for(&mut self, name: &str) -> &mut TopicRequests {
        &mut self.by_name.entry(name.to_owned()).or_default().requests
    }

    pub fn note_waiting_records(&mut self, name: &str) {
        self.by_name.get_mut(name).into_iter().for_each(|topic| topic.is_sent_to = topic.last_error.is_some());
    }

    pub fn refuse_all(&mut self, error: &Error) {
        self.by_name.values_mut().for_each(|topic| topic.requests.refuse(error));
        self.by_name.retain(|_, topic| topic.shared.is_some());
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.refuse_all(&Error::Closed);
    }

    /// Hands out the topics that are ready, and times out the requests for others. `obstacle` says what may be to
    /// blame.
    pub fn answer_requests(&mut self, can_send: bool, obstacle: impl Fn() -> Option<Error>, now: Instant) {
        let (setting, timeout) = self.settings.call_timeout();
        for Topic { shared, requests, last_error, .. } in self.by_name.values_mut() {
            let late = || Error::timed_out(setting, timeout, last_error.clone().or_else(&obstacle));
            let promises = requests.answer(can_send && shared.is_some() && last_error.is_none(), late, now);
            if let Some(topic) = shared.as_ref().filter(|_| !promises.is_empty()) {
                let opening = Arc::new(OpeningTopic { topic: topic.clone(), promises });
                broadcast(&self.shards, || ToShard::WarmUp(opening.clone()));
                self.warm_ups.push((Arc::downgrade(&opening), now + WARM_UP_MAX));
            }
        }
        self.by_name.retain(|_, topic| topic.shared.is_some() || topic.requests.is_being_opened());
        let overdue = self.warm_ups.extract_if(.., |(_, deadline)| *deadline <= now);
        overdue.filter_map(|(opening, _)| opening.upgrade()).for_each(|opening| opening.finish());
    }

    /// Takes in the answer to the request with this number, and passes it on to the shards.
    pub fn update(&mut self, metadata: ClusterMetadata, request: u64, rng: &mut fastrand::Rng, now: Instant) {
        let ClusterMetadata { brokers, topics, .. } = metadata;
        let numbered = |topic| Some((self.update_topic(&topic, request, rng, now)?, topic));
        let topics = topics.into_iter().filter_map(numbered).collect();
        let update = Arc::new(MetadataUpdate { brokers, topics });
        broadcast(&self.shards, || ToShard::Metadata(update.clone()));
    }

    /// Returns the topic's number, if the shards have it.
    fn update_topic(
        &mut self,
        TopicMetadata { name, id, leaders }: &TopicMetadata,
        request: u64,
        rng: &mut fastrand::Rng,
        now: Instant,
    ) -> Option<usize> {
        let topic = self.by_name.get_mut(name)?;
        topic.requests.described_by = request;
        let count = match *leaders {
            Ok(ref leaders) => leaders.len() as u32,
            Err(code) => {
                let error = Error::refusal(code, format!("topic {name}"));
                if !code.is_retriable() {
                    topic.requests.refuse(&error);
                }
                topic.last_error = Some(error);
                return topic.shared.as_ref().map(|shared| shared.number);
            }
        };
        (topic.last_error, topic.is_sent_to) = (None, false);
        let shared = topic.shared.get_or_insert_with(|| {
            self.next_number += 1;
            Arc::new(SharedTopic {
                name: name.as_str().into(),
                number: self.next_number - 1,
                compression: self.settings.compression_of(name),
                limits: limits(&self.settings, name, self.shards[0].pool.capacity_bytes()),
                keyless: KeylessPartitioner::new(self.shards.len(), rng),
                // Starting where the last topic left off spreads small topics over the shards.
                first_shard: (0..self.slots.len()).min_by_key(|&shard| self.slots[shard]).unwrap_or(0),
                shards: self.shards.len(),
                queues: Arc::default(),
                partitions: AtomicU32::new(0),
                failed_records: AtomicU64::new(0),
                refresh: self.refresh.clone(),
            })
        });
        let shared = shared.clone();
        // A closing shard takes no more partitions.
        if !self.is_closed {
            let is_new = !id.is_nil() && std::mem::replace(&mut topic.id, *id) != *id;
            // Stale metadata must not take partitions away, but a new topic of the same name may have fewer.
            let is_smaller = count < shared.partition_count();
            topic.is_smaller_since = (is_smaller && id.is_nil()).then(|| topic.is_smaller_since.unwrap_or(now));
            let has_shrunk = topic.is_smaller_since.take_if(|since| *since + SHRINK_PATIENCE <= now).is_some();
            let is_believed = !is_smaller || is_new || has_shrunk;
            self.add_partitions(&shared, count);
            shared.partitions.store(if is_believed { count } else { shared.partition_count() }, Ordering::Release);
        }
        Some(shared.number)
    }

    fn add_partitions(&mut self, topic: &Arc<SharedTopic>, count: u32) {
        let new = topic.queues.count()..count;
        if new.is_empty() {
            return;
        }
        let mut dealt = vec![Vec::new(); self.shards.len()];
        let queue = |partition| {
            let shard = topic.shard_of(partition);
            dealt[shard].push(partition);
            self.slots[shard] += 1;
            let (pool, is_checksummed) = (self.shards[shard].pool.clone(), topic.compression == Compression::None);
            PartitionQueue::new(pool, self.slots[shard] - 1, topic.limits.batch, is_checksummed)
        };
        topic.queues.extend(new.map(queue).collect());
        for (shard, partitions) in self.shards.iter().zip(dealt) {
            if !shard.mailbox.post(ToShard::AddPartitions(topic.clone(), partitions.clone())) {
                partitions.iter().for_each(|&partition| topic.queues[partition].close_unused());
            }
        }
    }
}

fn limits(settings: &ProducerSettings, name: &str, pool_bytes: usize) -> Limits {
    let overhead =
        ProduceEncoder::REQUEST_OVERHEAD + ProduceEncoder::topic_overhead(name) + ProduceEncoder::BATCH_OVERHEAD;
    // With a quarter of the pool at most, one batch can fill while others are on their way.
    let batch = settings.batch_size.min(settings.request_bytes_max() - overhead).min(pool_bytes / 4);
    let in_request = (settings.request_bytes_max() - RECORD_OVERHEAD, "max.request.size");
    let (content, content_setting) = in_request.min((pool_bytes - Placement::BYTES_MAX, "buffer.memory"));
    Limits { batch, content, content_setting }
}
