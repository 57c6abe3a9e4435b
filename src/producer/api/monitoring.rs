//! Metrics and health, read on the user's thread.

use std::collections::BTreeMap;

use super::Producer;
use crate::producer::error::Error;
use crate::producer::health::{Fault, Health};
use crate::producer::message::ToControl;
use crate::producer::metrics::{BrokerMetrics, Metrics};
use crate::runtime::clock;

impl Producer {
    /// Reads the counters and histograms of every shard, topic and broker, without disturbing the shards. It works
    /// after a close too.
    pub fn metrics(&self) -> Metrics {
        let (shards, now) = (&self.shared.shards, clock::now());
        let mut brokers = BTreeMap::<i32, BrokerMetrics>::new();
        for (_, live) in shards.iter().flat_map(|shard| shard.broker_metrics.iter()) {
            live.add_to(brokers.entry(live.node_id).or_default());
        }
        let (mut open_topics, mut spool) = (Vec::new(), None);
        // In a forked child the lock may be held for good.
        if !self.shared.process.is_left_behind() {
            let status = self.shared.status.lock();
            brokers.values_mut().for_each(|broker| broker.address = status.address_of(broker.node_id));
            open_topics.extend(status.topics.values().map(|topic| topic.shared.clone()));
            spool = status.spooled_at(now);
        }
        let mut topics = Vec::new();
        for topic in open_topics {
            let mut oldest = 0;
            for (leader, age) in topic.slots().filter_map(|(shard, slot)| shards[shard].backlogs.read(slot, now)) {
                brokers.entry(leader).and_modify(|broker| broker.oldest_record_us = broker.oldest_record_us.max(age));
                oldest = oldest.max(age);
            }
            topics.push(topic.metrics.read(&topic.name, oldest));
        }
        Metrics {
            client_id: self.shared.settings.client.connection.client_id.clone(),
            shards: shards.iter().map(|it| it.metrics.read(it.pool.capacity_bytes(), it.pool.used_bytes())).collect(),
            topics,
            brokers: brokers.into_values().collect(),
            spool,
        }
    }

    /// The simulation asks at every step, and the histograms of [`Self::metrics`] would take most of its time.
    #[cfg(all(test, feature = "broker"))]
    pub(crate) fn buffer_bytes_used(&self) -> usize {
        self.shared.shards.iter().map(|shard| shard.pool.used_bytes()).sum()
    }

    /// Which brokers and partitions cannot be written to, since when, and why. It answers at once from what is known,
    /// so it suits a readiness probe.
    ///
    /// It also makes the producer try its connections, once a second at most. So later calls see an outage begin and
    /// end even while nothing is sent.
    pub fn health(&self) -> Health {
        let now = clock::now();
        if self.shared.process.is_left_behind() {
            return Health { cluster: Some(Fault { since: now.into(), cause: Error::Forked }), ..Health::default() };
        }
        self.shared.control.post(ToControl::CheckHealth);
        self.shared.status.lock().health(now)
    }
}
