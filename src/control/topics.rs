//! The topics that users have asked for: making their tables, dealing out their partitions, and answering the users.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::Control;
use crate::accumulator::Queue;
use crate::batch::Placement;
use crate::cluster::{Leader, Limits, TopicRoute, TopicTable};
use crate::config::Config;
use crate::error::Error;
use crate::message::{Opening, Promise, ToShard};
use crate::partition::Chooser;
use crate::wire::ProduceEncoder;

/// A topic is handed to its user after this long even if a leader has not answered, since the others are usable.
const WARM_UP_MAX: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Topic {
    /// `None` until a broker has described the topic.
    table: Option<Arc<TopicTable>>,
    id: Uuid,
    waiting: Vec<(Promise<Arc<TopicTable>>, Instant)>,
    last_error: Option<Error>,
}

pub(super) struct Topics {
    by_name: BTreeMap<String, Topic>,
    tables: usize,
    /// How many partitions each shard has.
    slots: Vec<u32>,
    warm_ups: Vec<(Weak<Opening>, Instant)>,
}

impl Topics {
    pub fn new(shards: usize) -> Self {
        Self { by_name: BTreeMap::new(), tables: 0, slots: vec![0; shards], warm_ups: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub fn has_unknown(&self) -> bool {
        self.by_name.values().any(|topic| topic.table.is_none())
    }

    pub fn deadline(&self) -> Option<Instant> {
        let waiting = self.by_name.values().filter_map(|topic| topic.waiting.first()).map(|&(_, deadline)| deadline);
        waiting.chain(self.warm_ups.first().map(|&(_, deadline)| deadline)).min()
    }

    pub fn refuse_all(&mut self, error: &Error) {
        self.by_name.values_mut().for_each(|topic| topic.refuse(error));
        self.by_name.retain(|_, topic| topic.table.is_some());
    }
}

impl Topic {
    fn refuse(&mut self, error: &Error) {
        self.waiting.drain(..).for_each(|(promise, _)| promise.keep(Err(error.clone())));
    }
}

impl Control {
    pub(super) fn ask_for_topic(&mut self, name: String, promise: Promise<Arc<TopicTable>>, now: Instant) {
        let topic = self.topics.by_name.entry(name).or_insert_with(|| {
            self.refresh.ask_at_once();
            Topic::default()
        });
        topic.waiting.push((promise, now + opening_timeout(&self.config).1));
    }

    pub(super) fn answer_topic_requests(&mut self, now: Instant) {
        let (setting, timeout) = opening_timeout(&self.config);
        let has_identity = !self.identity.is_missing(&self.config);
        for topic in self.topics.by_name.values_mut().filter(|topic| !topic.waiting.is_empty()) {
            if let Some(table) = topic.table.clone().filter(|_| has_identity) {
                let opening = Arc::new(Opening { table, promises: topic.waiting.drain(..).map(|(p, _)| p).collect() });
                self.shards.iter().for_each(|shard| _ = shard.mailbox.post(ToShard::WarmUp(opening.clone())));
                self.topics.warm_ups.push((Arc::downgrade(&opening), now + WARM_UP_MAX));
            }
            let last = topic.last_error.as_ref().or(self.identity.last_error.as_ref()).or(self.peers.last_error());
            for (promise, _) in
                topic.waiting.extract_if(.., |(promise, deadline)| *deadline <= now || promise.is_unwanted())
            {
                promise.keep(Err(Error::timed_out(setting, timeout, last)));
            }
        }
        self.topics.by_name.retain(|_, topic| topic.table.is_some() || !topic.waiting.is_empty());
        let overdue = self.topics.warm_ups.extract_if(.., |(_, deadline)| *deadline <= now);
        overdue.filter_map(|(opening, _)| opening.upgrade()).for_each(|opening| opening.finish());
    }

    /// Takes in what a broker said of one topic. Returns what the shards must hear, if they have the topic.
    pub(super) fn learn_topic(
        &mut self,
        name: &str,
        id: Uuid,
        leaders: Result<Vec<Option<Leader>>, Error>,
    ) -> Option<TopicRoute> {
        let Topics { by_name, tables, slots, .. } = &mut self.topics;
        let topic = by_name.get_mut(name)?;
        topic.last_error = leaders.as_ref().err().map(|error| about_topic(name, error));
        let table = match (&leaders, &topic.table) {
            (Ok(_), None) => {
                // Starting where the last topic left off spreads small topics over the shards.
                let first_shard = (0..slots.len()).min_by_key(|&shard| slots[shard]).unwrap_or(0);
                let pool_bytes = self.shards[0].pool.capacity_bytes();
                let table = TopicTable {
                    name: name.into(),
                    number: std::mem::replace(tables, *tables + 1),
                    compression: self.config.compression_of(name),
                    limits: limits(&self.config, name, pool_bytes),
                    chooser: Chooser::new(slots.len(), &mut self.rng),
                    first_shard,
                    shards: slots.len(),
                    queues: boxcar::Vec::new(),
                    partitions: AtomicU32::new(0),
                };
                topic.table.insert(Arc::new(table)).clone()
            }
            (Err(error), None) if error.code().is_some_and(|code| !code.is_retriable()) => {
                topic.refuse(&about_topic(name, error));
                return None;
            }
            (_, table) => table.clone()?,
        };
        // A closing shard takes no more partitions.
        if let (Ok(leaders), None) = (&leaders, self.closing) {
            let is_new = !id.is_nil() && std::mem::replace(&mut topic.id, id) != id;
            let count = leaders.len() as u32;
            self.add_partitions(&table, count);
            // Stale metadata must not take partitions away, but a new topic of the same name may have fewer.
            table.partitions.store(if is_new { count } else { count.max(table.partition_count()) }, Ordering::Release);
        }
        Some(TopicRoute { table, id, leaders })
    }

    fn add_partitions(&mut self, table: &Arc<TopicTable>, count: u32) {
        let new = table.queues.count() as u32..count;
        if new.is_empty() {
            return;
        }
        let mut dealt = vec![Vec::new(); self.shards.len()];
        for partition in new {
            let shard = table.shard_of(partition);
            let slot = &mut self.topics.slots[shard];
            let queue = Arc::new(Queue::new(self.shards[shard].pool.clone(), *slot, table.limits.batch));
            *slot += 1;
            table.queues.push(queue.clone());
            dealt[shard].push((partition, queue));
        }
        for (shard, queues) in self.shards.iter().zip(dealt) {
            if !shard.mailbox.post(ToShard::AddPartitions(table.clone(), queues.clone())) {
                queues.iter().for_each(|(_, queue)| queue.close_unused());
            }
        }
    }
}

/// No record could wait longer for its topic than these allow. `max.block.ms=0` is about sends, which need no metadata.
pub(super) fn opening_timeout(config: &Config) -> (&'static str, Duration) {
    if config.max_block.is_zero() || config.delivery_timeout < config.max_block {
        ("delivery.timeout.ms", config.delivery_timeout)
    } else {
        ("max.block.ms", config.max_block)
    }
}

fn about_topic(name: &str, error: &Error) -> Error {
    error
        .code()
        .map_or_else(|| error.clone(), |code| Error::Broker { code, message: Some(format!("topic {name}").into()) })
}

fn limits(config: &Config, name: &str, pool_bytes: usize) -> Limits {
    let overhead =
        ProduceEncoder::REQUEST_OVERHEAD + ProduceEncoder::topic_overhead(name) + ProduceEncoder::BATCH_OVERHEAD;
    let in_request = config.request_bytes_max() - overhead;
    let (room, content_setting) =
        if in_request <= pool_bytes { (in_request, "max.request.size") } else { (pool_bytes, "buffer.memory") };
    // With a quarter of the pool at most, one batch can fill while others are on their way.
    let batch = config.batch_size.min(room).min(pool_bytes / 4);
    Limits { batch, content: room - Placement::BYTES_MAX, content_setting }
}
