//! The producer's own handle.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::{Builder, Pending, Topic};
use crate::client::Connector;
use crate::client::settings::{DURATION_MAX, Secret};
use crate::producer::error::Error;
use crate::producer::message::{Failures, Promise, ShardHandle, Shards, ToControl, ToShard};
use crate::producer::metrics::Metrics;
use crate::producer::send::Partitioning;
use crate::producer::settings::ProducerSettings;
use crate::protocol::is_topic_name;
use crate::runtime::process::Process;
use crate::runtime::sync::{Listener, Mailbox, Signal};
use crate::runtime::{IoDriver, Spawner};

/// What all of the user's handles share. No thread of the producer holds it, so it goes with the last handle.
pub(super) struct ProducerShared {
    pub settings: Arc<ProducerSettings>,
    pub connector: Connector,
    pub partitioning: Partitioning,
    pub control: Arc<Mailbox<ToControl>>,
    pub shards: Shards,
    pub closed: Arc<Signal<Result<(), Error>>>,
    /// The outcome of the newest commit. Only the user's threads lock it.
    pub last_commit: Mutex<Option<Listener<Result<(), Error>>>>,
    /// One for each shard, if all use io_uring, without which glommio cannot run.
    pub spawners: OnceLock<Vec<Spawner>>,
    pub process: Process,
}

impl ProducerShared {
    /// For a result that the producer's threads give, and for which a forked child would wait for ever.
    pub fn pending<T>(&self, future: impl Future<Output = Result<T, Error>> + Send + 'static) -> Pending<T> {
        Pending::from_threads_of(self.process, future)
    }

    pub fn ask_shards<T>(&self, message: impl Fn(Promise<T>) -> ToShard) -> Vec<Listener<Result<T, Error>>> {
        let ask = |shard: &Arc<ShardHandle>| {
            let (promise, answer) = Promise::new();
            shard.mailbox.post(message(promise));
            answer
        };
        self.shards.iter().map(ask).collect()
    }
}

impl Drop for ProducerShared {
    fn drop(&mut self) {
        self.control.post(ToControl::Close(self.settings.delivery_timeout));
    }
}

/// A Kafka producer: a set of shards, and a control thread.
///
/// Clones are cheap, and share everything. Dropping the last one, and the last [`Topic`], starts a
/// [`close`](Self::close) without waiting for it; a process that then exits loses what was not yet sent.
#[derive(Clone)]
pub struct Producer {
    pub(super) shared: Arc<ProducerShared>,
}

impl Producer {
    /// Starts from the default settings. `bootstrap_servers` is a list like `"kafka-1:9092,kafka-2:9092"`.
    pub fn builder(bootstrap_servers: impl Into<String>) -> Builder {
        Builder::new(bootstrap_servers.into())
    }

    /// Opens a topic for sending: learns its partitions, and connects to their leaders.
    ///
    /// This fails after `default.api.timeout.ms`, with the reason why no broker could describe the topic.
    ///
    /// Keep the handle, because a call asks a broker. That is also the way to learn of new partitions at once: all
    /// handles of the topic see them. For a topic that is open already, what is known has to do if no broker answers
    /// within two seconds, and after ten such calls in a second.
    pub fn topic(&self, name: &str) -> Pending<Topic> {
        if !is_topic_name(name) {
            return Pending::new(std::future::ready(Err(Error::invalid_topic(name))));
        }
        let (promise, answer) = Promise::new();
        self.shared.control.post(ToControl::OpenTopic(name.into(), promise));
        let shared = self.shared.clone();
        self.shared.pending(async move { Ok(Topic::new(answer.value().await?, shared)) })
    }

    /// Sends all records that were accepted before this call without lingering, and waits for their outcomes.
    ///
    /// It fails with [`Error::Undelivered`] if any of them failed, unless an earlier flush of the producer has already
    /// said so, to whoever called that. So where several tasks flush, each should use [`Topic::flush`].
    pub fn flush(&self) -> Pending<()> {
        let answers = self.shared.ask_shards(ToShard::Flush);
        self.shared.pending(async move {
            let mut failures = Failures::default();
            for answer in answers {
                failures.merge(answer.value().await?);
            }
            failures.into_result()
        })
    }

    /// Refuses new records, flushes, and stops the producer's threads. Records that have no outcome after `timeout`
    /// fail.
    ///
    /// It closes the producer for every clone, and fails as [`flush`](Self::flush) does. It aborts an open
    /// [`Transaction`](super::Transaction), lets a commit that is under way finish, and fails if the coordinator has
    /// confirmed neither in time.
    pub fn close(&self, timeout: Duration) -> Pending<()> {
        self.shared.control.post(ToControl::Close(timeout.min(DURATION_MAX)));
        self.shared.pending(Listener::new(self.shared.closed.clone()).value())
    }

    /// Changes the user and password of PLAIN or SCRAM. Connections that are open stay so, and every authentication
    /// from now on uses the new ones.
    ///
    /// It fails if either is empty, or if the producer does not authenticate by password.
    pub fn set_credentials(&self, username: impl Into<String>, password: impl Into<String>) -> Result<(), Error> {
        Ok(self.shared.connector.credentials.set_password(username.into(), Secret::new(password))?)
    }

    /// Reads every shard's counters and histograms, without disturbing the shards. It works after a close too.
    pub fn metrics(&self) -> Metrics {
        let shards = self.shared.shards.iter();
        Metrics {
            client_id: self.shared.settings.client.connection.client_id.clone(),
            shards: shards
                .map(|shard| shard.metrics.read(shard.pool.capacity_bytes(), shard.pool.used_bytes()))
                .collect(),
        }
    }

    /// How many shards there are.
    pub fn shard_count(&self) -> usize {
        self.shared.shards.len()
    }

    /// The driver that the shards use: never [`IoDriver::Auto`], and epoll if any of them has fallen back to that.
    pub fn io_driver(&self) -> IoDriver {
        self.shared.spawners.get().map_or(IoDriver::Epoll, |_| IoDriver::IoUring)
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer")
            .field("bootstrap_servers", &self.shared.settings.client.bootstrap_servers)
            .field("shards", &self.shard_count())
            .finish_non_exhaustive()
    }
}
