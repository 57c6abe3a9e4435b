//! The producer's metrics by the names that KIP-714 and Java give them. Averages and maxima are of the time since the
//! last push.

use std::collections::BTreeMap;

use crate::client::{Reading, Value};
use crate::producer::message::Shards;
use crate::producer::metrics::{BrokerMetrics, Distribution, Metrics};

pub(super) const PREFIX: &str = "org.apache.kafka.producer.";

#[derive(Default)]
pub(super) struct Readings {
    last: Option<Metrics>,
}

impl Readings {
    pub fn take(&mut self, shards: &Shards) -> Vec<Reading> {
        let now = snapshot(shards);
        let interval = self.last.as_ref().map_or_else(|| now.clone(), |last| now.since(last));
        let (all, lately) = (self.last.insert(now).total(), interval.total());

        let totals = [
            ("record.send.total", all.records_delivered),
            ("record.error.total", all.records_failed),
            ("request.total", all.requests),
        ];
        let (batching, queued) = (millis(&lately.batching_us), millis(&lately.queued_us));
        let gauges = [
            ("buffer.total.bytes", Some(all.buffer_bytes as f64)),
            ("buffer.available.bytes", Some(all.buffer_bytes.saturating_sub(all.buffer_bytes_used) as f64)),
            ("batch.size.avg", (lately.batches > 0).then(|| lately.batch_bytes.mean())),
            (
                "produce.throttle.time.avg",
                (lately.requests > 0).then(|| lately.throttle_ms as f64 / lately.requests as f64),
            ),
            ("record.queue.time.avg", batching.zip(queued).map(|(batching, queued)| batching.0 + queued.0)),
            // A bound, since the two may be of different batches.
            ("record.queue.time.max", batching.zip(queued).map(|(batching, queued)| batching.1 + queued.1)),
            ("request.latency.avg", millis(&lately.on_wire_us).map(|(mean, _)| mean)),
            ("request.latency.max", millis(&lately.on_wire_us).map(|(_, max)| max)),
        ];

        let mut readings =
            Vec::from(totals.map(|(name, count)| Reading { name, node: None, value: Value::Total(count) }));
        let mut add = |name, node, value| readings.push(Reading { name, node, value: Value::Gauge(value) });
        gauges
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| add(name, None, value));
        for broker in &interval.brokers {
            if let Some((mean, max)) = millis(&broker.round_trip_us) {
                add("node.request.latency.avg", Some(broker.node_id), mean);
                add("node.request.latency.max", Some(broker.node_id), max);
            }
        }
        readings
    }
}

/// Without the topics, which are not pushed.
fn snapshot(shards: &Shards) -> Metrics {
    let mut brokers = BTreeMap::<i32, BrokerMetrics>::new();
    for (_, live) in shards.iter().flat_map(|shard| shard.broker_metrics.iter()) {
        live.add_to(brokers.entry(live.node_id).or_default());
    }
    let shards = shards.iter().map(|it| it.metrics.read(it.pool.capacity_bytes(), it.pool.used_bytes())).collect();
    Metrics {
        spool: None,
        client_id: String::new(),
        shards,
        topics: Vec::new(),
        brokers: brokers.into_values().collect(),
    }
}

/// The mean and the maximum, unless nothing was measured.
fn millis(micros: &Distribution) -> Option<(f64, f64)> {
    (micros.count() > 0).then(|| (micros.mean() / 1e3, micros.max() as f64 / 1e3))
}
