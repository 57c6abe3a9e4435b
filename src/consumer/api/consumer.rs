//! The consumer's handle: what it reads, and from where.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::slots::{Slots, State};
use super::{Builder, Event, Pending};
use crate::client::Connector;
use crate::client::settings::{ConfigError, DURATION_MAX, Secret};
use crate::consumer::error::Error;
use crate::consumer::message::*;
use crate::consumer::partition::{Start, TopicPartition};
use crate::consumer::settings::ConsumerSettings;
use crate::protocol::is_topic_name;
use crate::runtime::process::Process;
use crate::runtime::sync::Mailbox;

/// How long a consumer that was dropped goes on trying to leave its group.
const DROP_TIMEOUT: Duration = Duration::from_secs(5);
const NO_GROUP: Error = Error::Misuse("subscriptions and committed offsets need a group.id");

/// Reads partitions that you [assign](Self::assign), or that its group does once you [subscribe](Self::subscribe).
///
/// Take its events with [`poll`](Self::poll), with [`recv`](Self::recv), or as a `Stream`. A partition's *position* is
/// the offset after the last record that you were given.
///
/// Dropping it leaves the group, but commits nothing, since the last batch may not have been processed.
pub struct Consumer {
    pub(crate) settings: Arc<ConsumerSettings>,
    connector: Connector,
    pub(super) process: Process,
    pub(super) control: Arc<Mailbox<ToControl>>,
    pub(super) inbox: Arc<UserInbox>,
    pub(super) slots: Slots,
    /// Taken from the inbox, and not dealt with yet.
    pub(super) notices: VecDeque<Notice>,
    pub(super) deliveries: VecDeque<(Reading, Delivery)>,
    pub(super) errors: VecDeque<Error>,
    /// An end that follows the batch that the last poll gave.
    pub(super) next_end: Option<(Reading, Event)>,
    pub(super) has_subscribed: bool,
    /// The last poll gave [`Event::Revoked`].
    pub(super) is_revoking: bool,
    pub(super) losses: u64,
    /// Its id and generation in the group, as of the last poll.
    pub(crate) member: Option<(String, i32)>,
    pub(super) has_stopped: bool,
}

impl Consumer {
    /// Starts on the settings of a consumer. `bootstrap_servers` is a list like `host:9092,[::1]:9093`.
    pub fn builder(bootstrap_servers: impl Into<String>) -> Builder {
        Builder { settings: ConsumerSettings::new(bootstrap_servers) }
    }

    pub(super) fn new(
        settings: Arc<ConsumerSettings>,
        connector: Connector,
        control: Arc<Mailbox<ToControl>>,
        shards: Shards,
        inbox: Arc<UserInbox>,
    ) -> Self {
        Self {
            slots: Slots::new(control.clone(), shards),
            process: Process::current(),
            settings,
            connector,
            control,
            inbox,
            notices: VecDeque::new(),
            deliveries: VecDeque::new(),
            errors: VecDeque::new(),
            next_end: None,
            has_subscribed: false,
            is_revoking: false,
            losses: 0,
            member: None,
            has_stopped: false,
        }
    }

    /// Joins the group, for a share of these topics, in place of any earlier subscription. A topic that does not exist
    /// is waited for.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item = impl Into<String>>) -> Result<(), Error> {
        let topics: BTreeSet<String> = topics.into_iter().map(Into::into).collect();
        topics.iter().try_for_each(|topic| check_topic(topic))?;
        if topics.is_empty() {
            return Err(Error::Misuse("a subscription needs a topic"));
        }
        self.set_subscription(Subscription::Topics(topics))
    }

    /// As [`subscribe`](Self::subscribe), for the topics whose whole names match a regular expression. New ones are
    /// found within `metadata.max.age.ms`.
    pub fn subscribe_pattern(&mut self, pattern: &str) -> Result<(), Error> {
        // By itself first, or `a)|(b` would break out of the group around it.
        let whole = regex_lite::Regex::new(pattern).and_then(|_| regex_lite::Regex::new(&format!("^(?:{pattern})$")));
        let invalid = |error| ConfigError::invalid("the pattern", pattern, format!("a regular expression: {error}"));
        self.set_subscription(Subscription::Pattern(whole.map_err(invalid)?))
    }

    /// Leaves the group, once polls have [revoked](Event::Revoked) the partitions.
    pub fn unsubscribe(&mut self) {
        self.control.post(ToControl::Subscribe(None));
    }

    /// Adds a partition to those that are read, with no say of any group. One that does not exist is waited for.
    pub fn assign(&mut self, partition: &TopicPartition, start: Start) -> Result<(), Error> {
        self.check_unsubscribed()?;
        check_partition(partition)?;
        self.check_start(start).map(|()| self.slots.assign(partition, start))
    }

    /// Undoes [`assign`](Self::assign). It commits nothing.
    pub fn unassign(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.check_unsubscribed()?;
        let (index, _) = self.slots.find(partition)?;
        self.slots.enter(index, State::Unassigned);
        Ok(())
    }

    /// The partitions that are this consumer's, in order.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.slots.assigned().map(|(_, slot)| slot.partition.clone()).collect()
    }

    /// Moves a partition's position. No record from the old one comes after this. A paused partition stays paused.
    pub fn seek(&mut self, partition: &TopicPartition, to: Start) -> Result<(), Error> {
        let (index, _) = self.slots.find(partition)?;
        self.check_start(to).map(|()| self.slots.seek(index, to))
    }

    /// Gives no more of a partition's records until [`resume`](Self::resume), and frees those that were fetched.
    pub fn pause(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.switch(partition, [State::Reading, State::Failed], State::Paused)
    }

    /// Goes on from the position of a partition that is paused, or that an error has stopped.
    pub fn resume(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.switch(partition, [State::Paused, State::Failed], State::Reading)
    }

    /// `None` if the partition is not assigned, or no poll has learned where it starts.
    pub fn position(&self, partition: &TopicPartition) -> Option<i64> {
        Some(self.slots.find(partition).ok()?.1.position?.offset)
    }

    /// How many offsets lay between the position and the partition's end, when its last batch was fetched.
    pub fn lag(&self, partition: &TopicPartition) -> Option<u64> {
        let (_, slot) = self.slots.find(partition).ok()?;
        Some(slot.end?.saturating_sub(slot.position?.offset).max(0) as u64)
    }

    /// Asks the cluster for a topic's partitions. It fails if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Pending<Vec<TopicPartition>> {
        let name = Arc::<str>::from(topic);
        let count = self.ask(check_topic(topic).map(|()| |promise| ToControl::CountPartitions(name.clone(), promise)));
        Pending::from_threads_of(self.process, async move {
            Ok((0..count.await?).map(|it| TopicPartition::new(name.clone(), it)).collect())
        })
    }

    /// Changes the credentials of PLAIN or SCRAM, for the connections and renewals from now on.
    pub fn set_password(&self, username: impl Into<String>, password: impl Into<String>) -> Result<(), Error> {
        Ok(self.connector.credentials.set_password(username.into(), Secret::new(password))?)
    }

    /// Commits the positions if `enable.auto.commit` is on, leaves the group and ends the threads. Batches that you
    /// hold stay valid.
    pub fn close(self, timeout: Duration) -> Pending<()> {
        if self.settings.auto_commit && self.settings.group_id.is_some() {
            self.post_commit(self.slots.offsets(|_| true), CommitPurpose::Close);
        }
        self.leave(timeout)
    }

    /// As [`close`](Self::close), but commits nothing: for when the last batch could not be processed.
    pub fn leave(self, timeout: Duration) -> Pending<()> {
        self.ask(Ok(|promise| ToControl::Close(timeout.min(DURATION_MAX), Some(promise))))
    }

    pub(super) fn ask<T: Clone + Send + Sync + 'static>(
        &self,
        message: Result<impl FnOnce(Promise<T>) -> ToControl, Error>,
    ) -> Pending<T> {
        let (promise, answer) = Promise::new();
        match message {
            Ok(message) => _ = self.control.post(message(promise)),
            Err(error) => promise.keep(Err(error)),
        }
        Pending::from_threads_of(self.process, answer.value())
    }

    fn set_subscription(&mut self, subscription: Subscription) -> Result<(), Error> {
        self.check_start(Start::Committed)?;
        if !self.has_subscribed && self.slots.assigned().next().is_some() {
            return Err(Error::Misuse("a consumer that has been assigned partitions cannot subscribe"));
        }
        self.has_subscribed = true;
        self.control.post(ToControl::Subscribe(Some(subscription)));
        Ok(())
    }

    fn switch(&mut self, partition: &TopicPartition, from: [State; 2], to: State) -> Result<(), Error> {
        let (index, slot) = self.slots.find(partition)?;
        if from.contains(&slot.state) {
            self.slots.enter(index, to);
        }
        Ok(())
    }

    fn check_unsubscribed(&self) -> Result<(), Error> {
        let misuse = Error::Misuse("a consumer that has subscribed gets its partitions from its group");
        if self.has_subscribed { Err(misuse) } else { Ok(()) }
    }

    pub(super) fn check_start(&self, start: Start) -> Result<(), Error> {
        match start {
            Start::Offset(..0) | Start::Time(..0) => Err(Error::Misuse("an offset or a time cannot be negative")),
            Start::Committed if self.settings.group_id.is_none() => Err(NO_GROUP),
            _ => Ok(()),
        }
    }
}

fn check_topic(name: &str) -> Result<(), Error> {
    let allowed = "1 to 249 of a-z, A-Z, 0-9, '.', '_' and '-', other than \".\" and \"..\"";
    if is_topic_name(name) { Ok(()) } else { Err(ConfigError::invalid("a topic's name", name, allowed).into()) }
}

pub(super) fn check_partition(partition: &TopicPartition) -> Result<(), Error> {
    check_topic(partition.topic())?;
    i32::try_from(partition.partition)
        .map(drop)
        .map_err(|_| Error::Misuse("a partition's number is 2147483647 at most"))
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.inbox.deliveries.close();
        self.inbox.notices.close();
        self.inbox.waker.take();
        if !self.process.is_left_behind() {
            self.control.post(ToControl::Close(DROP_TIMEOUT, None));
        }
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("group", &self.settings.group_id).finish_non_exhaustive()
    }
}
