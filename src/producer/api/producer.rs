//! The producer's own handle.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::{Builder, Pending, Topic};
use crate::client::Connector;
use crate::client::settings::{DURATION_MAX, Secret};
use crate::producer::error::Error;
use crate::producer::health::SharedStatus;
use crate::producer::message::{Failures, Goal, Promise, ShardHandle, Shards, ToControl, ToShard};
use crate::producer::send::Partitioning;
use crate::producer::settings::ProducerSettings;
use crate::producer::topic::SharedTopic;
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
    /// Those that were opened at the start, because the spool had records for them.
    pub spooled_topics: Vec<Listener<Result<Arc<SharedTopic>, Error>>>,
    pub status: Arc<SharedStatus>,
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

    /// Begins a flush, and gives each shard's answer. Unassigned records take two rounds: the first waits until they
    /// have their partitions, on any shard, and the second for their outcomes.
    pub fn flush_shards<T: Clone + Send + Sync, M: Fn(Promise<T>) -> ToShard + Send>(
        &self,
        has_unassigned: bool,
        opening: Vec<Listener<Result<Arc<SharedTopic>, Error>>>,
        message: M,
    ) -> impl Future<Output = Result<Vec<T>, Error>> + Send + use<T, M> {
        let shards = self.shards.clone();
        let ask = move || -> Vec<_> {
            let ask = |shard: &Arc<ShardHandle>| {
                let (promise, answer) = Promise::new();
                shard.mailbox.post(message(promise));
                answer
            };
            shards.iter().map(ask).collect()
        };
        let mut round = ask();
        async move {
            // The first round must find the topics that the spool has records for.
            if !opening.is_empty() {
                for topic in opening {
                    topic.value().await?;
                }
                round = ask();
            }
            if has_unassigned {
                // What these say is not passed on, and so is said again.
                for answer in round {
                    answer.value().await?;
                }
                round = ask();
            }
            let mut answers = Vec::new();
            for answer in round {
                answers.push(answer.value().await?);
            }
            Ok(answers)
        }
    }

    /// The answer of a flush whose second round has come after a close, which has done its work.
    pub fn flushed_by_close(&self, goal: Goal) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (closed, status) = (Listener::new(self.closed.clone()), self.status.clone());
        async move {
            let result = closed.value().await;
            let is_spooled = status.lock().spooled.as_ref().is_some_and(|(spool, _)| spool.batches > 0);
            if is_spooled && goal == Goal::Outcome { Err(Error::Spooled) } else { result }
        }
    }
}

impl Drop for ProducerShared {
    fn drop(&mut self) {
        self.control.post(ToControl::Close(self.settings.longest_delivery_timeout()));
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
        self.open_topic(name, ToControl::OpenTopic)
    }

    /// As [`topic`](Self::topic), but it waits for no broker, so a service can start while Kafka is down.
    ///
    /// Until a broker has described the topic, it has no partitions, and its records wait in [`Topic::UNASSIGNED`]:
    /// within three quarters of one shard's memory, for `delivery.timeout.ms` or until their deadlines. Then they go to
    /// their partitions in order, and that timeout starts again.
    ///
    /// A producer with a `transactional.id` refuses this, since it cannot begin without a cluster anyway.
    pub fn topic_now(&self, name: &str) -> Pending<Topic> {
        if self.shared.settings.transactional_id.is_some() {
            let error = Error::Misuse("a producer with a transactional.id opens its topics with topic()");
            return Pending::new(std::future::ready(Err(error)));
        }
        self.open_topic(name, ToControl::OpenTopicNow)
    }

    fn open_topic(&self, name: &str, message: fn(String, Promise<Arc<SharedTopic>>) -> ToControl) -> Pending<Topic> {
        if !is_topic_name(name) {
            return Pending::new(std::future::ready(Err(Error::invalid_topic(name))));
        }
        let (promise, answer) = Promise::new();
        self.shared.control.post(message(name.into(), promise));
        let shared = self.shared.clone();
        self.shared.pending(async move { Ok(Topic::new(answer.value().await?, shared)) })
    }

    /// Sends all records that were accepted before this call without lingering, and waits for their outcomes.
    ///
    /// It fails with [`Error::Undelivered`] if any of them failed, unless an earlier flush of the producer has already
    /// said so, to whoever called that. So where several tasks flush, each should use [`Topic::flush`].
    ///
    /// With a [spool](Builder::spool) it waits for an earlier producer's records too, and for as long as an outage
    /// lasts.
    pub fn flush(&self) -> Pending<()> {
        self.flush_until(Goal::Outcome)
    }

    /// As [`flush`](Self::flush), but a record that is safe in the [spool](Builder::spool) need not be delivered. So
    /// this works while the cluster is down. Calls that overlap share their writes to the disk.
    pub fn sync(&self) -> Pending<()> {
        self.flush_until(Goal::Disk)
    }

    fn flush_until(&self, goal: Goal) -> Pending<()> {
        let opening: Vec<_> = self.shared.spooled_topics.iter().filter(|it| it.get().is_none()).cloned().collect();
        let has_unassigned = !opening.is_empty() || self.shared.status.unassigned_topics.load(Ordering::Acquire) > 0;
        let answers = self.shared.flush_shards(has_unassigned, opening, move |promise| ToShard::Flush(goal, promise));
        let closed = self.shared.flushed_by_close(goal);
        self.shared.pending(async move {
            match answers.await {
                Err(Error::Closed) if has_unassigned => closed.await,
                answers => answers?.into_iter().fold(Failures::default(), Failures::merged).into_result(),
            }
        })
    }

    /// Refuses new records, flushes, and stops the producer's threads. Records that have no outcome after `timeout`
    /// fail, unless a [spool](Builder::spool) takes them: those stay there for the next start, which is no failure.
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
