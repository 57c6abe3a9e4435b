//! Hands a snapshot to the `metrics` crate, whose exporters serve Prometheus and others.

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::{Distribution, Metrics};
use crate::protocol::ErrorCode;

const QUANTILES: [f64; 3] = [0.5, 0.99, 0.999];
const OLDEST_RECORD: &str = "The age in microseconds of the oldest record that has no outcome yet.";

type Distributions<'a> = Vec<(&'static str, &'static str, &'a Distribution)>;

impl Metrics {
    /// Gives these figures to the installed [`metrics`](https://docs.rs/metrics/0.25) recorder. Call it before each
    /// scrape, or on a timer; the shards never touch the recorder themselves.
    ///
    /// | Each field of | Becomes | Labelled with `client_id` and |
    /// |---|---|---|
    /// | [`ShardMetrics`](super::ShardMetrics) | `kafring_FIELD` | `shard` |
    /// | [`TopicMetrics`](super::TopicMetrics) | `kafring_topic_FIELD` | `topic` |
    /// | [`BrokerMetrics`](super::BrokerMetrics) | `kafring_broker_FIELD` | `broker` |
    /// | [`SpoolMetrics`](super::SpoolMetrics) | `kafring_spool_FIELD` | |
    ///
    /// So give each producer in a process its own `client.id`. Counters end in `_total`, and errors have a `code`. A
    /// distribution becomes a gauge for each `quantile` since the start, and the counters `_sum` and `_count`.
    pub fn publish(&self) {
        self.publish_with_quantiles_of(self);
    }

    /// As [`publish`](Self::publish), but with the quantiles of the time [`since`](Self::since) an earlier snapshot.
    pub fn publish_since(&self, earlier: &Self) {
        self.publish_with_quantiles_of(&self.since(earlier));
    }

    fn publish_with_quantiles_of(&self, interval: &Self) {
        let client_id = Label::new("client_id", self.client_id.clone());
        let series =
            |prefix, label, value: String| Series { prefix, labels: vec![client_id.clone(), Label::new(label, value)] };
        for (number, (shard, recent)) in self.shards.iter().zip(&interval.shards).enumerate() {
            let series = series("kafring", "shard", number.to_string());
            series.set_all(shard.counters(), shard.distributions(), recent.distributions());
            series.set_gauge("buffer_bytes", "The shard's share of buffer.memory.", shard.buffer_bytes);
            series.set_gauge("buffer_bytes_used", "How much of its share is in use.", shard.buffer_bytes_used);
        }
        for (topic, recent) in self.topics.iter().zip(&interval.topics) {
            let series = series("kafring_topic", "topic", topic.name.clone());
            series.set_all(topic.counters(), topic.distributions(), recent.distributions());
            series.set_errors(&topic.errors);
            series.set_counter("sends_refused_total", "Sends that were refused.", topic.sends_refused);
            series.set_gauge("oldest_record_us", OLDEST_RECORD, topic.oldest_record_us);
            series.set_gauge(
                "budget_linger_us",
                "The linger that a latency budget has chosen.",
                topic.budget_linger_us,
            );
        }
        for (broker, recent) in self.brokers.iter().zip(&interval.brokers) {
            let series = series("kafring_broker", "broker", broker.node_id.to_string());
            series.set_all(broker.counters(), broker.distributions(), recent.distributions());
            series.set_errors(&broker.errors);
            series.set_gauge("oldest_record_us", OLDEST_RECORD, broker.oldest_record_us);
        }
        if let Some(spool) = &self.spool {
            let series = Series { prefix: "kafring_spool", labels: vec![client_id] };
            series.set_gauge("bytes", "The size of the spool's segments.", spool.bytes);
            series.set_gauge("bytes_limit", "spool.max.bytes.", spool.bytes_limit);
            series.set_gauge("batches", "Spooled batches that have no outcome yet.", spool.batches);
            series.set_gauge("records", "Spooled records that have no outcome yet.", spool.records);
            series.set_gauge("oldest_record_us", OLDEST_RECORD, spool.oldest_record_us);
            series.set_counter("damaged_total", "Damaged batches, or stretches of them.", spool.damaged);
        }
    }
}

/// The metrics of one shard, topic or broker.
struct Series {
    prefix: &'static str,
    labels: Vec<Label>,
}

impl Series {
    fn set_all(
        &self,
        counters: impl Iterator<Item = (&'static str, &'static str, u64)>,
        distributions: Distributions<'_>,
        recent: Distributions<'_>,
    ) {
        counters.for_each(|(name, meaning, value)| self.set_counter(&format!("{name}_total"), meaning, value));
        for ((name, meaning, all), (.., recent)) in distributions.into_iter().zip(recent) {
            for quantile in QUANTILES {
                self.with("quantile", quantile.to_string()).set_gauge(name, meaning, recent.quantile(quantile));
            }
            self.set_counter(&format!("{name}_sum"), meaning, (all.mean() * all.count() as f64).round() as u64);
            self.set_counter(&format!("{name}_count"), meaning, all.count());
        }
    }

    fn set_errors(&self, errors: &[(ErrorCode, u64)]) {
        for &(code, count) in errors {
            let series = self.with("code", code.number().to_string());
            series.set_counter("errors_total", "Batches that were answered with this error code.", count);
        }
    }

    fn set_counter(&self, name: &str, meaning: &'static str, value: u64) {
        let name = format!("{}_{name}", self.prefix);
        describe_counter!(name.clone(), meaning.trim());
        counter!(name, self.labels.clone()).absolute(value);
    }

    fn set_gauge(&self, name: &str, meaning: &'static str, value: u64) {
        let name = format!("{}_{name}", self.prefix);
        describe_gauge!(name.clone(), meaning.trim());
        gauge!(name, self.labels.clone()).set(value as f64);
    }

    fn with(&self, label: &'static str, value: String) -> Self {
        Self { labels: [&self.labels[..], &[Label::new(label, value)]].concat(), ..*self }
    }
}
