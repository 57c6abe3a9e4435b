//! The public handles: the builder, the producer, its topics, records and their deliveries.

mod assembly;
mod builder;
mod delivery;
mod pending;
mod probe;
mod record;
mod route;
mod security;
mod sending;
mod serializer;
#[cfg(feature = "glommio")]
mod tasks;
mod topic;
mod transaction;
mod write;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[cfg(test)]
pub(crate) use assembly::Assembly;
use assembly::Core;
pub use builder::Builder;
pub use delivery::Delivery;
pub use pending::Pending;
pub use record::{Record, SendError};
pub use sending::Sending;
#[cfg(feature = "json")]
pub use serializer::Json;
pub use serializer::{InPlace, Null, Serializer};
pub use topic::Topic;
pub use transaction::Transaction;

use crate::cluster::is_topic_name;
use crate::config::{DURATION_MAX, IoDriver};
use crate::error::Error;
use crate::handoff::Listener;
use crate::message::{Failures, Promise, ToControl, ToShard};
use crate::metrics::Metrics;

/// A Kafka producer: a set of shards, and a control thread.
///
/// Clones are cheap, and share everything. Dropping the last one, and the last [`Topic`], starts a
/// [`close`](Self::close) without waiting for it; a process that then exits loses what was not yet sent.
#[derive(Clone)]
pub struct Producer {
    core: Arc<Core>,
}

impl Producer {
    /// Starts from the default settings. `bootstrap_servers` is a list like `"kafka-1:9092,kafka-2:9092"`.
    pub fn builder(bootstrap_servers: impl Into<String>) -> Builder {
        Builder::new(bootstrap_servers.into())
    }

    /// Opens a topic for sending: learns its partitions, and connects to their leaders.
    ///
    /// This fails after `max.block.ms`, or `delivery.timeout.ms` if that is shorter, with the reason why no broker could
    /// describe the topic. Keep the handle: each call asks the control thread.
    pub fn topic(&self, name: &str) -> Pending<Topic> {
        if !is_topic_name(name) {
            return Pending::new(std::future::ready(Err(Error::invalid_topic(name))));
        }
        let (promise, answer) = Promise::new();
        self.core.control.post(ToControl::OpenTopic(name.into(), promise));
        let core = self.core.clone();
        Pending::new(async move { Ok(Topic::new(answer.value().await?, core)) })
    }

    /// Sends all records that were accepted before this call without lingering, and waits for their outcomes.
    ///
    /// It fails with [`Error::Undelivered`] if any of them failed, unless an earlier flush has already said so.
    pub fn flush(&self) -> Pending<()> {
        let ask = |shard: &Arc<crate::message::ShardPort>| {
            let (promise, answer) = Promise::new();
            shard.mailbox.post(ToShard::Flush(promise));
            answer
        };
        let answers: Vec<_> = self.core.shards.iter().map(ask).collect();
        Pending::new(async move {
            let mut failures = Failures::default();
            for answer in answers {
                failures.merge(answer.value().await?);
            }
            failures.into_result()
        })
    }

    /// Refuses new records, flushes, and stops the producer's threads. Records that have no outcome after `timeout` fail.
    ///
    /// It closes the producer for every clone, and fails as [`flush`](Self::flush) does. It aborts an open [`Transaction`],
    /// lets a commit that is under way finish, and fails if the coordinator has confirmed neither in time.
    pub fn close(&self, timeout: Duration) -> Pending<()> {
        self.core.control.post(ToControl::Close(timeout.min(DURATION_MAX)));
        Pending::new(Listener::new(self.core.closed.clone()).value())
    }

    /// Reads every shard's counters and histograms, without disturbing the shards. It works after a close too.
    pub fn metrics(&self) -> Metrics {
        let shards = self.core.shards.iter();
        Metrics {
            client_id: self.core.config.client_id.clone(),
            shards: shards
                .map(|shard| shard.meters.read(shard.pool.capacity_bytes(), shard.pool.used_bytes()))
                .collect(),
        }
    }

    /// How many shards there are.
    pub fn shard_count(&self) -> usize {
        self.core.shards.len()
    }

    /// The driver that the shards use: never [`IoDriver::Auto`].
    pub fn io_driver(&self) -> IoDriver {
        self.core.config.io_driver
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer")
            .field("bootstrap_servers", &self.core.config.bootstrap_servers)
            .field("shards", &self.shard_count())
            .finish_non_exhaustive()
    }
}
