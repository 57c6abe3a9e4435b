//! The topics that the consumer needs to know of, and what the cluster last said of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use uuid::Uuid;

use crate::client::{Brokers, Cause, ConnectionError, MetadataRefresh};
use crate::consumer::commit_metadata::CommitMetadata;
use crate::consumer::error::Error;
use crate::consumer::message::{Layout, Notice, Promise, Subscription, UserInbox};
use crate::consumer::settings::ConsumerSettings;
use crate::protocol::{ErrorCode, Reply};
use crate::runtime::{Instant, Io, earliest};

/// Kafka's own, which no pattern matches.
const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];

struct Inquiry {
    topic: Arc<str>,
    promise: Promise<u32>,
    /// The number of the last request that is too old to answer it.
    after: u64,
    deadline: Instant,
}

pub(super) struct Topics {
    settings: Arc<ConsumerSettings>,
    user: Arc<UserInbox>,
    rng: fastrand::Rng,
    pub refresh: MetadataRefresh,
    pub layout: Arc<Layout>,
    /// Counts the changes of `layout`.
    pub version: u64,
    /// Those of which a partition has been read.
    watched: BTreeSet<String>,
    subscription: Option<Subscription>,
    /// The number of the last request that was made before the subscription.
    subscribed_after: u64,
    /// What the members of a group that we lead subscribe to.
    led: BTreeSet<String>,
    /// The number of the last request that is too old for someone who has called `refresh_now`.
    awaited_after: Option<u64>,
    /// With the number of the request that first gave each.
    names_by_id: BTreeMap<Uuid, (Arc<str>, u64)>,
    inquiries: Vec<Inquiry>,
}

impl Topics {
    pub fn new(settings: Arc<ConsumerSettings>, user: Arc<UserInbox>, rng: fastrand::Rng) -> Self {
        let (layout, version, watched, subscription, subscribed_after, led, names_by_id, inquiries) =
            Default::default();
        let refresh = MetadataRefresh::new(&settings.client);
        Self {
            settings,
            user,
            rng,
            refresh,
            layout,
            version,
            watched,
            subscription,
            subscribed_after,
            led,
            awaited_after: None,
            names_by_id,
            inquiries,
        }
    }

    pub fn watch(&mut self, topic: &str) {
        if self.watched.insert(topic.into()) && !self.layout.topics.contains_key(topic) {
            self.refresh.ask_at_once();
        }
    }

    pub fn subscribe(&mut self, subscription: Option<Subscription>) {
        (self.subscription, self.subscribed_after) = (subscription, self.refresh.last_asked());
        self.version += 1;
        self.refresh.ask_at_once();
    }

    /// The topics that the subscription stands for; or `None` while a pattern waits for the cluster's list.
    pub fn subscribed(&self) -> Option<BTreeSet<String>> {
        match &self.subscription {
            None => Some(BTreeSet::new()),
            Some(Subscription::Topics(names)) => Some(names.clone()),
            Some(Subscription::Pattern(_)) if !self.is_newer_than(self.subscribed_after) => None,
            Some(Subscription::Pattern(pattern)) => {
                let matches = |name: &&String| pattern.is_match(name) && !INTERNAL_TOPICS.contains(&name.as_str());
                Some(self.layout.topics.keys().filter(matches).cloned().collect())
            }
        }
    }

    /// Returns the number of the last request that is too old to assign by.
    pub fn lead(&mut self, topics: BTreeSet<String>) -> u64 {
        self.led = topics;
        if !self.led.is_empty() {
            self.refresh.ask_at_once();
        }
        self.refresh.last_asked()
    }

    /// A topic that does not exist has none.
    pub fn led_counts(&self) -> BTreeMap<String, u32> {
        self.led.iter().map(|topic| (topic.clone(), self.layout.partition_count(topic).unwrap_or(0))).collect()
    }

    pub fn is_newer_than(&self, request: u64) -> bool {
        self.layout.request > request
    }

    pub fn name_of(&self, id: Uuid) -> Option<&Arc<str>> {
        self.names_by_id.get(&id).map(|(name, _)| name)
    }

    /// Whether the topic has been seen with this id, and then with another.
    pub fn has_replaced(&self, topic: &str, id: Uuid) -> bool {
        let seen_at = |id: Uuid| self.names_by_id.get(&id).filter(|_| !id.is_nil()).map(|&(_, request)| request);
        seen_at(id).zip(seen_at(self.layout.topic_id(topic))).is_some_and(|(own, current)| own < current)
    }

    /// Returns the number of the last request that is too old for the caller.
    pub fn refresh_now(&mut self) -> u64 {
        self.refresh.ask_at_once();
        *self.awaited_after.insert(self.refresh.last_asked())
    }

    pub fn count_partitions(&mut self, topic: Arc<str>, promise: Promise<u32>, now: Instant) {
        let (after, deadline) = (self.refresh.last_asked(), now + self.settings.api_timeout);
        self.inquiries.push(Inquiry { topic, promise, after, deadline });
        self.refresh.ask_at_once();
    }

    pub fn refuse_all(&mut self, error: &Error) {
        self.inquiries.drain(..).for_each(|inquiry| inquiry.promise.keep(Err(error.clone())));
    }

    /// Asks for metadata if that is due. Returns when to call again.
    pub fn poll(
        &mut self,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<Instant>, ConnectionError> {
        for late in self.inquiries.extract_if(.., |inquiry| inquiry.deadline <= now) {
            let (timeout, topic) = (self.settings.api_timeout, late.topic);
            let code = self.layout.topics.get(&*topic).and_then(|it| it.leaders.as_ref().err().copied());
            let last =
                brokers.obstacle(timeout, now).map(Error::Connection).or(code.map(|code| Error::Topic { topic, code }));
            late.promise.keep(Err(Error::timed_out("default.api.timeout.ms", timeout, last)));
        }
        let is_awaited = !self.inquiries.is_empty() || self.awaited_after.is_some_and(|it| !self.is_newer_than(it));
        if self.watched.is_empty() && self.subscription.is_none() && !is_awaited {
            return Ok(None);
        }
        let due_at = self.refresh.due_at(now);
        let ask_at = match (due_at <= now).then(|| brokers.pick(now, io)) {
            Some(Ok(broker)) => self.ask(broker, brokers, now, io).map(|()| Some(now))?,
            Some(Err(retry_at)) => retry_at,
            None => Some(due_at),
        };
        Ok(earliest([ask_at, self.inquiries.first().map(|inquiry| inquiry.deadline)]))
    }

    /// Returns the new layout, if the reply gave one.
    pub fn handle_reply(
        &mut self,
        reply: Reply,
        broker: usize,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<Arc<Layout>>, Cause> {
        let Some(metadata) = self.refresh.handle_reply(reply, broker, brokers, &mut self.rng, now, io)? else {
            return Ok(None);
        };
        self.user.commit_metadata.get_or_init(|| CommitMetadata::new(metadata.cluster_id.as_deref().unwrap_or("")));
        let topics = metadata.topics.into_iter().map(|topic| (topic.name.clone(), topic)).collect();
        let layout = Layout { request: self.refresh.last_answered(), brokers: metadata.brokers, topics };
        let former = std::mem::replace(&mut self.layout, Arc::new(layout));
        self.version += 1;
        for topic in self.layout.topics.values() {
            match topic.leaders {
                Ok(_) => {
                    let first_seen = || (topic.name.as_str().into(), self.layout.request);
                    self.names_by_id.entry(topic.id).or_insert_with(first_seen);
                }
                Err(code) if self.is_read(&topic.name) => {
                    if code.is_retriable() {
                        self.refresh.ask();
                    }
                    if former.topics.get(&topic.name).is_none_or(|it| it.leaders.as_ref().err() != Some(&code)) {
                        self.report(&topic.name, code);
                    }
                }
                Err(_) => {}
            }
        }
        self.answer_inquiries();
        Ok(Some(self.layout.clone()))
    }

    fn ask(&mut self, broker: usize, brokers: &mut Brokers, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        let subscribed = match &self.subscription {
            Some(Subscription::Pattern(_)) => return self.refresh.send_about(None, false, broker, brokers, now, io),
            Some(Subscription::Topics(names)) => Some(names),
            None => None,
        };
        let named = self.watched.iter().chain(&self.led).chain(subscribed.into_iter().flatten()).map(String::as_str);
        let names: BTreeSet<_> = named.chain(self.inquiries.iter().map(|inquiry| &*inquiry.topic)).collect();
        self.refresh.send(names.into_iter(), self.settings.client.auto_create_topics, broker, brokers, now, io)
    }

    fn is_read(&self, topic: &str) -> bool {
        match &self.subscription {
            Some(Subscription::Topics(names)) => names.contains(topic),
            Some(Subscription::Pattern(_)) => false,
            None => self.watched.contains(topic),
        }
    }

    fn report(&self, topic: &str, code: ErrorCode) {
        let error = Error::Topic { topic: topic.into(), code };
        if code.is_retriable() {
            tracing::warn!(client_id = self.settings.client.connection.client_id, "{error}; waiting for it");
        } else {
            self.user.notify(Notice::Failed(error));
        }
    }

    fn answer_inquiries(&mut self) {
        let (layout, may_create) = (&self.layout, self.settings.client.auto_create_topics);
        self.inquiries.retain(|Inquiry { topic, promise, after, .. }| {
            const UNKNOWN: ErrorCode = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
            let answer = match layout.topics.get(&**topic).map_or(Err(&UNKNOWN), |it| it.leaders.as_ref()) {
                _ if layout.request <= *after => return true,
                Ok(leaders) => Ok(leaders.len() as u32),
                Err(&code) if code.is_retriable() && (code != UNKNOWN || may_create) => return true,
                Err(&code) => Err(Error::Topic { topic: topic.clone(), code }),
            };
            promise.keep(answer);
            false
        });
        if !self.inquiries.is_empty() {
            self.refresh.ask();
        }
    }
}
