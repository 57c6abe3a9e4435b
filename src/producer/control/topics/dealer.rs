//! Makes a topic's shared state, and deals its partitions out to the shards. What a closed topic had is used again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::accumulator::{Bottleneck, PartitionQueue, Pool, Queues, SLAB_BYTES};
use crate::producer::error::Error;
use crate::producer::message::{Shards, ToShard};
use crate::producer::metrics::LiveTopicMetrics;
use crate::producer::outcome::TopicFailure;
use crate::producer::partitioner::KeylessPartitioner;
use crate::producer::settings::{ProducerSettings, TopicPolicy};
use crate::producer::topic::{Limits, RefreshRequest, SharedTopic, UNASSIGNED, Unassigned};
use crate::protocol::batch::{Compression, HEADER_BYTES, Placement, ShortLimit};
use crate::protocol::produce::ProduceEncoder;
use crate::runtime::sync::Listener;

/// What Java's producer counts against `max.request.size`, besides a record's key, value and headers.
const RECORD_OVERHEAD: usize = HEADER_BYTES + Placement::BYTES_MAX;

/// Gives out numbers from 0, and those that have been given back first.
#[derive(Clone, Default)]
struct Numbers {
    next: usize,
    free: Vec<usize>,
}

impl Numbers {
    fn take(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }

    fn in_use(&self) -> usize {
        self.next - self.free.len()
    }
}

pub(super) struct Dealer {
    settings: Arc<ProducerSettings>,
    shards: Shards,
    pub refresh: Arc<RefreshRequest>,
    topic_numbers: Numbers,
    /// By shard.
    slots: Vec<Numbers>,
    openings: u64,
}

impl Dealer {
    pub fn new(settings: Arc<ProducerSettings>, shards: Shards, refresh: Arc<RefreshRequest>) -> Self {
        let slots = vec![Numbers::default(); shards.len()];
        Self { settings, shards, refresh, topic_numbers: Numbers::default(), slots, openings: 0 }
    }

    /// It has no partitions yet, except perhaps the unassigned one.
    pub fn make_topic(
        &mut self,
        name: &str,
        has_unassigned: bool,
        closed: Listener<Result<Vec<TopicFailure>, Error>>,
        rng: &mut fastrand::Rng,
    ) -> Arc<SharedTopic> {
        let (policy, shards) = (self.settings.policy_of(name), self.shards.len());
        self.openings += 1;
        let topic = Arc::new(SharedTopic {
            name: name.into(),
            number: self.topic_numbers.take(),
            limits: limits(&self.settings, &policy, name, &self.shards[0].pool),
            policy,
            keyless: KeylessPartitioner::new(shards, rng),
            // Starting where the last topic left off spreads small topics over the shards.
            first_shard: (0..shards).min_by_key(|&shard| self.slots[shard].in_use()).unwrap_or(0),
            shards,
            queues: Arc::default(),
            partitions: AtomicU32::new(0),
            unassigned: has_unassigned.then(Unassigned::default),
            has_deadlines: AtomicBool::new(policy.deadline.is_some()),
            is_closed: AtomicBool::new(false),
            closed,
            failed_records: AtomicU64::new(0),
            refresh: self.refresh.clone(),
            outcomes: self.shards[0].outcomes.clone(),
            metrics: LiveTopicMetrics::new(shards, self.openings),
        });
        match &topic.unassigned {
            Some(unassigned) => {
                self.shards[topic.first_shard].pool.add_unassigned();
                self.deal(&topic, &unassigned.queues, [UNASSIGNED].into_iter());
            }
            None => self.deal(&topic, &topic.queues, std::iter::empty()),
        }
        topic
    }

    /// Gives the topic `count` partitions, unless it has had as many.
    pub fn add_partitions(&mut self, topic: &Arc<SharedTopic>, count: u32) {
        if topic.queues.count() < count {
            self.deal(topic, &topic.queues, topic.queues.count()..count);
        }
    }

    /// For a topic that all shards have released.
    pub fn take_back(&mut self, topic: &SharedTopic) {
        self.topic_numbers.free.push(topic.number);
        topic.slots().for_each(|(shard, slot)| self.slots[shard].free.push(slot));
    }

    fn deal(&mut self, topic: &Arc<SharedTopic>, queues: &Queues, partitions: impl Iterator<Item = u32>) {
        let (mut dealt, policy) = (vec![Vec::new(); self.shards.len()], &topic.policy);
        let queue = |partition| {
            let shard = topic.shard_of(partition);
            dealt[shard].push(partition);
            let (pool, slot) = (self.shards[shard].pool.clone(), self.slots[shard].take() as u32);
            let is_checksummed = policy.compression == Compression::None && partition != UNASSIGNED;
            let queue = PartitionQueue::new(pool, slot, topic.limits.batch, is_checksummed);
            queue.set_account(queue.pool().reservations.account(policy.reservation, None, Bottleneck::Leader));
            queue
        };
        let new: Vec<_> = partitions.map(queue).collect();
        if !new.is_empty() {
            queues.extend(new);
        }
        for (shard, partitions) in self.shards.iter().zip(dealt) {
            if !shard.mailbox.post(ToShard::AddPartitions(topic.clone(), partitions.clone())) {
                partitions.into_iter().filter_map(|it| topic.queue(it)).for_each(PartitionQueue::close_unused);
            }
        }
    }
}

fn limits(settings: &ProducerSettings, policy: &TopicPolicy, name: &str, pool: &Pool) -> Limits {
    let pool_bytes = pool.capacity_bytes() - pool.reservations.bytes_of_others(policy.reservation);
    let overhead =
        ProduceEncoder::REQUEST_OVERHEAD + ProduceEncoder::topic_overhead(name) + ProduceEncoder::BATCH_OVERHEAD;
    // With a quarter of the pool at most, one batch can fill while others are on their way.
    let batch = policy.batch_size.min(settings.request_bytes_max() - overhead).min(pool_bytes / 4);
    let in_request = (settings.request_bytes_max() - RECORD_OVERHEAD, "max.request.size");
    let (content, content_setting) = in_request.min((pool_bytes - Placement::BYTES_MAX, "buffer.memory"));
    let tagged_content = content.min(pool_bytes.saturating_sub(Placement::BYTES_MAX + SLAB_BYTES));
    let short_content = ShortLimit::at_most(if policy.deadline.is_some() { 0 } else { content });
    Limits { batch, content, content_setting, tagged_content, short_content }
}
