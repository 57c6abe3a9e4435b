//! Hands a snapshot to the `metrics` crate, whose exporters serve Prometheus and others.

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::{Metrics, ShardMetrics};

const QUANTILES: [f64; 3] = [0.5, 0.99, 0.999];

impl Metrics {
    /// Gives these figures to the installed [`metrics`](https://docs.rs/metrics/0.25) recorder. Call it before each
    /// scrape, or on a timer; the shards never touch the recorder themselves.
    ///
    /// Each field of [`ShardMetrics`] becomes `kafring_FIELD`, labelled with `client_id` and `shard`, so give each
    /// producer in a process its own `client.id`. Counters end in `_total`. A distribution becomes a gauge for each
    /// `quantile` since the start, and the counters `_sum` and `_count`.
    pub fn publish(&self) {
        for (number, shard) in self.shards.iter().enumerate() {
            shard.publish(vec![
                Label::new("client_id", self.client_id.clone()),
                Label::new("shard", number.to_string()),
            ]);
        }
    }
}

impl ShardMetrics {
    fn publish(&self, labels: Vec<Label>) {
        let set_counter = |name: String, meaning: &'static str, value| {
            describe_counter!(name.clone(), meaning.trim());
            counter!(name, labels.clone()).absolute(value);
        };
        let set_gauge = |name: &str, meaning: &'static str, labels: Vec<Label>, value: u64| {
            describe_gauge!(format!("kafring_{name}"), meaning.trim());
            gauge!(format!("kafring_{name}"), labels).set(value as f64);
        };
        for (name, meaning, value) in self.counters() {
            set_counter(format!("kafring_{name}_total"), meaning, value);
        }
        set_gauge("buffer_bytes", "The shard's share of buffer.memory.", labels.clone(), self.buffer_bytes);
        set_gauge("buffer_bytes_used", "How much of its share is in use.", labels.clone(), self.buffer_bytes_used);
        for (name, meaning, distribution) in self.distributions() {
            for quantile in QUANTILES {
                let labels = [&labels[..], &[Label::new("quantile", quantile.to_string())]].concat();
                set_gauge(name, meaning, labels, distribution.quantile(quantile));
            }
            let count = distribution.count();
            set_counter(format!("kafring_{name}_sum"), meaning, (distribution.mean() * count as f64).round() as u64);
            set_counter(format!("kafring_{name}_count"), meaning, count);
        }
    }
}
