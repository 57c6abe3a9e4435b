//! Counters and histograms. Each shard writes its own, once a batch; any thread can read them without a lock.

mod distribution;
#[cfg(feature = "metrics")]
mod publish;

use std::sync::atomic::{AtomicU64, Ordering};

pub use distribution::Distribution;
use distribution::Recorder;

/// A counter with one writer, which therefore needs no atomic read-modify-write.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.0.load(Ordering::Relaxed) + amount, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

macro_rules! metrics {
    (counters { $(#[doc = $counter_doc:literal] $counter:ident,)* } distributions { $(#[doc = $doc:literal] $name:ident,)* }) => {
        #[derive(Default)]
        #[repr(align(128))]
        pub(crate) struct LiveMetrics {
            $(pub $counter: Counter,)*
            $(pub $name: Recorder,)*
        }

        /// What one shard has done since the producer was built.
        #[derive(Clone, Debug, Default)]
        #[non_exhaustive]
        pub struct ShardMetrics {
            $(#[doc = $counter_doc] pub $counter: u64,)*
            /// The shard's share of `buffer.memory`.
            pub buffer_bytes: u64,
            /// How much of that is in use now.
            pub buffer_bytes_used: u64,
            $(#[doc = $doc] pub $name: Distribution,)*
        }

        impl LiveMetrics {
            pub fn read(&self, buffer_bytes: usize, buffer_bytes_used: usize) -> ShardMetrics {
                ShardMetrics {
                    $($counter: self.$counter.get(),)*
                    buffer_bytes: buffer_bytes as u64,
                    buffer_bytes_used: buffer_bytes_used as u64,
                    $($name: self.$name.read(),)*
                }
            }
        }

        impl ShardMetrics {
            fn add(mut self, other: &Self) -> Self {
                $(self.$counter += other.$counter;)*
                self.buffer_bytes += other.buffer_bytes;
                self.buffer_bytes_used += other.buffer_bytes_used;
                $(self.$name.add(&other.$name);)*
                self
            }

            /// Each with its name and meaning.
            #[cfg(feature = "metrics")]
            fn counters(&self) -> impl Iterator<Item = (&'static str, &'static str, u64)> {
                [$((stringify!($counter), $counter_doc, self.$counter)),*].into_iter()
            }

            #[cfg(feature = "metrics")]
            fn distributions(&self) -> impl Iterator<Item = (&'static str, &'static str, &Distribution)> {
                [$((stringify!($name), $doc, &self.$name)),*].into_iter()
            }
        }
    };
}

metrics! {
    counters {
        /// Records that were acknowledged.
        records_delivered,
        /// Records that were accepted and then not delivered.
        records_failed,
        /// Batches that were acknowledged.
        batches,
        /// Produce requests that were sent.
        requests,
        /// The encoded records of the acknowledged batches, before compression.
        bytes_plain,
        /// The encoded records of the acknowledged batches, as they were sent.
        bytes_sent,
        /// Attempts at a batch after its first.
        retries,
        /// Batches that were cut in two because a broker found them too large.
        splits,
        /// Connections that failed or could not be made.
        connection_errors,
        /// Milliseconds for which brokers have asked for a pause, to enforce a quota.
        throttle_ms,
        /// Writes that the kernel took only in part, because the socket's buffer was full.
        short_sends,
        /// Times that the shard went to sleep and was woken.
        wakeups,
    }
    distributions {
        /// Microseconds from a batch's first record until it was sealed, weighted by records.
        batching_us,
        /// Microseconds from the sealing of a batch until its last attempt began, weighted by records.
        queued_us,
        /// Microseconds from a batch's last attempt until its acknowledgement, weighted by records.
        on_wire_us,
        /// The size of the acknowledged batches as they were sent.
        batch_bytes,
    }
}

impl ShardMetrics {
    /// Plain bytes for each byte sent: 1 without compression.
    pub fn compression_ratio(&self) -> f64 {
        if self.bytes_sent == 0 { 1.0 } else { self.bytes_plain as f64 / self.bytes_sent as f64 }
    }
}

/// A snapshot of a producer's metrics. The shards do not stop for it, so its figures may be a batch apart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metrics {
    /// The producer's `client.id`.
    pub client_id: String,
    /// One for each shard, in order.
    pub shards: Vec<ShardMetrics>,
}

impl Metrics {
    /// All shards added up.
    pub fn total(&self) -> ShardMetrics {
        self.shards.iter().fold(ShardMetrics::default(), ShardMetrics::add)
    }
}
