//! The control thread, as a state machine: metadata, the group, and the close.
//!
//! It has connections of its own, since a fetch that waits for records holds up all else on its connection.

mod group;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use group::Group;
use topics::Topics;

use super::error::Error;
use super::message::{Notice, Promise, Shards, ToControl, ToShard, UserInbox};
use super::settings::ConsumerSettings;
use crate::client::{Brokers, Cause, ConnectionError, Connector};
use crate::protocol::{Address, Reply};
use crate::runtime::sync::{Mailbox, WakeOn};
use crate::runtime::{Event, Instant, Io, Machine, Sleep, SocketId, earliest};

/// The least time between two reports of one broker's failures.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

struct Closing {
    timeout: Duration,
    deadline: Instant,
    promise: Option<Promise<()>>,
}

pub(super) struct Control {
    settings: Arc<ConsumerSettings>,
    mailbox: Arc<Mailbox<ToControl>>,
    shards: Shards,
    user: Arc<UserInbox>,
    brokers: Brokers,
    topics: Topics,
    group: Option<Group>,
    /// When each address's failure was last reported.
    reported: BTreeMap<String, Instant>,
    closing: Option<Closing>,
    shards_running: usize,
}

impl Machine for Control {
    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io) {
        let handled = self.brokers.connection(socket.connection).handle(socket, event, now, io);
        if let Err(error) = handled.and_then(|()| self.read_replies(socket.connection, now, io)) {
            self.lose_connection(error, now);
        }
    }

    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Sleep> {
        for message in self.mailbox.drain() {
            self.handle_message(message, now);
        }
        for error in self.brokers.handle_time(now, io) {
            self.lose_connection(error, now);
        }
        let group = self.group.as_mut().map(|group| group.poll(&mut self.topics, &mut self.brokers, now, io));
        let topics = self.topics.poll(&mut self.brokers, now, io);
        let mut until = earliest([self.brokers.deadline(), self.closing.as_ref().map(|closing| closing.deadline)]);
        for polled in group.into_iter().chain([topics]) {
            let due = polled.unwrap_or_else(|error| {
                self.lose_connection(error, now);
                Some(now)
            });
            until = earliest([until, due]);
        }
        if self.closing.as_ref().is_some_and(|closing| self.is_done() || closing.deadline <= now) {
            self.brokers.close_all(io);
            return None;
        }
        Some(Sleep { until, wake_on: WakeOn::AnyWork })
    }

    fn stop(&mut self, is_orderly: bool, now: Instant) {
        self.mailbox.close();
        self.shards.iter().for_each(|shard| _ = shard.post(ToShard::Close));
        self.user.notify(Notice::Stopped);
        if let Some(Closing { timeout, promise: Some(promise), .. }) = self.closing.take().filter(|_| is_orderly) {
            let obstacle = self.brokers.obstacle(timeout, now).map(Error::Connection);
            let late = (!self.is_done()).then(|| Error::timed_out("the timeout of close", timeout, obstacle));
            promise.keep(self.group.as_mut().and_then(Group::take_close_error).or(late).map_or(Ok(()), Err));
        }
    }
}

impl Control {
    pub fn new(
        settings: Arc<ConsumerSettings>,
        connector: Connector,
        bootstrap: Vec<Address>,
        (mailbox, shards, user): (Arc<Mailbox<ToControl>>, Shards, Arc<UserInbox>),
        mut rng: fastrand::Rng,
    ) -> Self {
        let mut brokers = Brokers::new(bootstrap, connector, rng.fork());
        Self {
            group: Group::new(&settings, &user, &mut brokers, rng.fork()),
            topics: Topics::new(settings.clone(), user.clone(), rng),
            reported: BTreeMap::new(),
            closing: None,
            shards_running: shards.len(),
            settings,
            mailbox,
            shards,
            user,
            brokers,
        }
    }

    fn is_done(&self) -> bool {
        self.shards_running == 0 && self.group.as_ref().is_none_or(Group::is_done)
    }

    fn handle_message(&mut self, message: ToControl, now: Instant) {
        match (message, &mut self.group) {
            (ToControl::Watch(topic), _) => self.topics.watch(&topic),
            (ToControl::RefreshMetadata, _) => self.topics.refresh.ask(),
            (ToControl::Warn(text), _) => {
                tracing::warn!(client_id = self.settings.client.connection.client_id, "{text}")
            }
            (ToControl::ConnectionFailed(error), _) => {
                self.topics.refresh.ask();
                self.report(Arc::new(error), now);
            }
            (ToControl::CountPartitions(topic, promise), _) => self.topics.count_partitions(topic, promise, now),
            (ToControl::Close(timeout, promise), _) => self.begin_close(timeout, promise, now),
            (ToControl::ShardStopped, _) => {
                self.shards_running -= 1;
                // With one shard dead, its partitions are better off with another member.
                self.begin_close(self.settings.client.connection.request_timeout, None, now);
            }
            (ToControl::Subscribe(subscription), Some(group)) => group.subscribe(subscription, &mut self.topics, now),
            (ToControl::Commit(commit), Some(group)) => group.commit(commit, now),
            (ToControl::FindStarts(partitions), Some(group)) => {
                group.queries.find_starts(partitions, self.topics.refresh_now())
            }
            (ToControl::FetchOffsets(partitions, promise), Some(group)) => {
                group.queries.fetch(partitions, promise, self.topics.refresh_now(), now)
            }
            (_, None) => {}
        }
    }

    fn begin_close(&mut self, timeout: Duration, promise: Option<Promise<()>>, now: Instant) {
        if self.closing.is_none() {
            self.closing = Some(Closing { timeout, deadline: now + timeout, promise });
            self.group.iter_mut().for_each(Group::close);
            self.shards.iter().for_each(|shard| _ = shard.post(ToShard::Close));
        }
    }

    fn read_replies(&mut self, broker: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        while let Some(reply) = self.brokers.connection(broker).next_reply(now, io)? {
            self.handle_reply(reply, broker, now, io)
                .map_err(|cause| self.brokers.connection(broker).fail(cause, now, io))?;
        }
        Ok(())
    }

    fn handle_reply(&mut self, reply: Reply, broker: usize, now: Instant, io: &mut Io) -> Result<(), Cause> {
        match (reply.key, &mut self.group) {
            (ApiKey::Metadata, _) => {
                if let Some(layout) = self.topics.handle_reply(reply, broker, &mut self.brokers, now, io)? {
                    self.shards.iter().for_each(|shard| _ = shard.post(ToShard::Layout(layout.clone())));
                }
            }
            (_, Some(group)) => group.handle_reply(reply, broker, &mut self.topics, &mut self.brokers, now, io)?,
            (_, None) => {}
        }
        Ok(())
    }

    fn lose_connection(&mut self, error: ConnectionError, now: Instant) {
        tracing::debug!("{error}");
        let error = Arc::new(error);
        if error.is_permanent() {
            self.topics.refuse_all(&Error::Connection(error.clone()));
        }
        if self.brokers.note_failure(&error) || !matches!(error.cause(), Cause::Lost(_)) {
            self.report(error, now);
        }
    }

    /// The user hears of what will not pass by itself, and the log of the rest.
    fn report(&mut self, error: Arc<ConnectionError>, now: Instant) {
        self.reported.retain(|_, at| now < *at + REPORT_INTERVAL);
        let key = format!("{} {}", error.address(), error.is_permanent());
        if self.reported.contains_key(&key) {
            return;
        }
        self.reported.insert(key, now);
        if error.is_permanent() {
            self.user.notify(Notice::Failed(Error::Connection(error)));
        } else {
            tracing::warn!(client_id = self.settings.client.connection.client_id, "{error}");
        }
    }
}
