//! The topics that users have asked for: setting them up, dealing their partitions out to the shards, and answering.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use uuid::Uuid;

use crate::accumulator::PartitionQueue;
use crate::producer::error::Error;
use crate::producer::message::{MetadataUpdate, OpeningTopic, Promise, Shards, ToShard, broadcast};
use crate::producer::partitioner::KeylessPartitioner;
use crate::producer::settings::ProducerSettings;
use crate::producer::topic::{Limits, SharedTopic};
use crate::protocol::batch::{Compression, Placement};
use crate::protocol::produce::ProduceEncoder;
use crate::protocol::{ClusterMetadata, TopicMetadata};

/// A topic is handed to its user after this long even if a leader has not answered, since the others are usable.
const WARM_UP_MAX: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Topic {
    /// `None` until a broker has described the topic.
    shared: Option<Arc<SharedTopic>>,
    id: Uuid,
    /// Users that wait for it, with their deadlines.
    waiting: Vec<(Promise<Arc<SharedTopic>>, Instant)>,
    last_error: Option<Error>,
}

impl Topic {
    fn refuse(&mut self, error: &Error) {
        self.waiting.drain(..).for_each(|(promise, _)| promise.keep(Err(error.clone())));
    }
}

pub(super) struct Topics {
    settings: Arc<ProducerSettings>,
    shards: Shards,
    by_name: BTreeMap<String, Topic>,
    next_number: usize,
    /// How many partitions each shard has.
    slots: Vec<u32>,
    warm_ups: Vec<(Weak<OpeningTopic>, Instant)>,
    is_closed: bool,
}

impl Topics {
    pub fn new(settings: Arc<ProducerSettings>, shards: Shards) -> Self {
        let (slots, (by_name, warm_ups)) = (vec![0; shards.len()], Default::default());
        Self { settings, shards, by_name, next_number: 0, slots, warm_ups, is_closed: false }
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub fn has_unknown(&self) -> bool {
        self.by_name.values().any(|topic| topic.shared.is_none())
    }

    pub fn deadline(&self) -> Option<Instant> {
        let waiting = self.by_name.values().filter_map(|topic| topic.waiting.first()).map(|&(_, deadline)| deadline);
        waiting.chain(self.warm_ups.first().map(|&(_, deadline)| deadline)).min()
    }

    /// Returns whether the topic is a new one.
    pub fn request(&mut self, name: String, promise: Promise<Arc<SharedTopic>>, now: Instant) -> bool {
        let is_new = !self.by_name.contains_key(&name);
        self.by_name.entry(name).or_default().waiting.push((promise, now + self.settings.call_timeout().1));
        is_new
    }

    pub fn refuse_all(&mut self, error: &Error) {
        self.by_name.values_mut().for_each(|topic| topic.refuse(error));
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
        for Topic { shared, waiting, last_error, .. } in self.by_name.values_mut().filter(|it| !it.waiting.is_empty()) {
            if let Some(topic) = shared.clone().filter(|_| can_send) {
                let opening = Arc::new(OpeningTopic { topic, promises: waiting.drain(..).map(|(p, _)| p).collect() });
                broadcast(&self.shards, || ToShard::WarmUp(opening.clone()));
                self.warm_ups.push((Arc::downgrade(&opening), now + WARM_UP_MAX));
            }
            for (promise, _) in waiting.extract_if(.., |(promise, deadline)| *deadline <= now || promise.is_unwanted())
            {
                promise.keep(Err(Error::timed_out(setting, timeout, last_error.clone().or_else(&obstacle))));
            }
        }
        self.by_name.retain(|_, topic| topic.shared.is_some() || !topic.waiting.is_empty());
        let overdue = self.warm_ups.extract_if(.., |(_, deadline)| *deadline <= now);
        overdue.filter_map(|(opening, _)| opening.upgrade()).for_each(|opening| opening.finish());
    }

    /// Takes in what a broker said, and passes it on to the shards.
    pub fn update(&mut self, ClusterMetadata { brokers, topics, .. }: ClusterMetadata, rng: &mut fastrand::Rng) {
        let topics = topics.into_iter().filter_map(|topic| Some((self.update_topic(&topic, rng)?, topic))).collect();
        let update = Arc::new(MetadataUpdate { brokers, topics });
        broadcast(&self.shards, || ToShard::Metadata(update.clone()));
    }

    /// Returns the topic's number, if the shards have it.
    fn update_topic(
        &mut self,
        TopicMetadata { name, id, leaders }: &TopicMetadata,
        rng: &mut fastrand::Rng,
    ) -> Option<usize> {
        let topic = self.by_name.get_mut(name)?;
        let count = match *leaders {
            Ok(ref leaders) => leaders.len() as u32,
            Err(code) => {
                let error = Error::Broker { code, message: Some(format!("topic {name}").into()) };
                if topic.shared.is_none() && !code.is_retriable() {
                    topic.refuse(&error);
                }
                topic.last_error = Some(error);
                return topic.shared.as_ref().map(|shared| shared.number);
            }
        };
        topic.last_error = None;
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
            })
        });
        let shared = shared.clone();
        // A closing shard takes no more partitions.
        if !self.is_closed {
            let is_new = !id.is_nil() && std::mem::replace(&mut topic.id, *id) != *id;
            self.add_partitions(&shared, count);
            // Stale metadata must not take partitions away, but a new topic of the same name may have fewer.
            shared
                .partitions
                .store(if is_new { count } else { count.max(shared.partition_count()) }, Ordering::Release);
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
    let in_request = settings.request_bytes_max() - overhead;
    let (room, content_setting) =
        if in_request <= pool_bytes { (in_request, "max.request.size") } else { (pool_bytes, "buffer.memory") };
    // With a quarter of the pool at most, one batch can fill while others are on their way.
    let batch = settings.batch_size.min(room).min(pool_bytes / 4);
    Limits { batch, content: room - Placement::BYTES_MAX, content_setting }
}
