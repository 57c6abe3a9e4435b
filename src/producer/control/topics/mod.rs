//! The topics that users have asked for: opening them, keeping them up to date, and closing them.

mod dealer;
mod requests;
mod topic;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};
use std::time::Duration;

use dealer::Dealer;
use requests::TopicRequests;
use topic::{OpenTopic, Topic};

use super::monitor::Monitor;
use crate::producer::error::Error;
use crate::producer::message::{MetadataUpdate, OpeningTopic, Promise, ReleasedTopic, Shards, ToShard, broadcast};
use crate::producer::settings::ProducerSettings;
use crate::producer::topic::{Admission, RefreshRequest, SharedTopic};
use crate::protocol::{ClusterMetadata, TopicMetadata};
use crate::runtime::Instant;

/// A topic is handed to its user after this long even if a leader has not answered, since the others are usable.
const WARM_UP_MAX: Duration = Duration::from_secs(1);

pub(super) struct Topics {
    settings: Arc<ProducerSettings>,
    shards: Shards,
    monitor: Monitor,
    dealer: Dealer,
    rng: fastrand::Rng,
    by_name: BTreeMap<String, Topic>,
    warm_ups: Vec<(Weak<OpeningTopic>, Instant)>,
    /// The last request left some topics out.
    was_partial: bool,
    /// The shards are closing, and take no more partitions.
    pub is_closed: bool,
}

impl Topics {
    pub fn new(
        settings: Arc<ProducerSettings>,
        shards: Shards,
        monitor: Monitor,
        refresh: Arc<RefreshRequest>,
        rng: fastrand::Rng,
    ) -> Self {
        let (by_name, warm_ups, was_partial, is_closed) = Default::default();
        let dealer = Dealer::new(settings.clone(), shards.clone(), refresh);
        Self { settings, shards, monitor, dealer, rng, by_name, warm_ups, was_partial, is_closed }
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// Whether a sender has asked for fresh metadata since the last call.
    pub fn take_refresh_request(&self) -> bool {
        self.dealer.refresh.take()
    }

    /// The topics of the next Metadata request, and whether it may create them. That holds for a whole request, so
    /// those that someone needs are asked for apart, and take turns with the rest.
    pub fn next_request(&mut self) -> (impl Iterator<Item = &str>, bool) {
        let creatable = self.by_name.values().filter(|topic| topic.may_be_created()).count();
        let may_create = self.settings.client.auto_create_topics && creatable > 0 && !self.was_partial;
        self.was_partial = may_create && creatable < self.by_name.len();
        let asked = self.by_name.iter_mut().filter(move |(_, topic)| !may_create || topic.may_be_created());
        let names = asked.map(move |(name, topic)| {
            topic.is_sent_to &= !may_create;
            name.as_str()
        });
        (names, may_create)
    }

    /// Whether to ask again, although nothing new has happened.
    pub fn needs_more(&self) -> bool {
        self.was_partial || self.by_name.values().any(Topic::is_sought)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let waiting = self.by_name.values().filter_map(|topic| topic.requests.deadline());
        waiting.chain(self.warm_ups.first().map(|&(_, deadline)| deadline)).min()
    }

    pub fn is_known(&self, name: &str) -> bool {
        self.by_name.get(name).and_then(Topic::usable).is_some()
    }

    pub fn requests_for(&mut self, name: &str) -> &mut TopicRequests {
        &mut self.by_name.entry(name.to_owned()).or_default().requests
    }

    pub fn note_waiting_records(&mut self, name: &str) {
        self.by_name.get_mut(name).into_iter().for_each(|topic| topic.is_sent_to = topic.last_error.is_some());
    }

    pub fn refuse_all(&mut self, error: &Error) {
        self.by_name.values_mut().for_each(|topic| topic.requests.refuse(error));
        self.by_name.retain(|_, topic| topic.open.is_some());
    }

    /// Hands out the topics that are ready, and times out the requests for others. `obstacle` says what may be to
    /// blame.
    pub fn answer_requests(&mut self, can_send: bool, obstacle: impl Fn() -> Option<Error>, now: Instant) {
        let (setting, timeout) = self.settings.call_timeout();
        for topic in self.by_name.values_mut().filter(|topic| topic.requests.deadline().is_some()) {
            let usable = topic.usable().filter(|_| can_send).cloned();
            let late = || Error::timed_out(setting, timeout, topic.last_error.clone().or_else(&obstacle));
            let promises = topic.requests.answer(usable.is_some(), late, now);
            if let Some(topic) = usable.filter(|_| !promises.is_empty()) {
                let opening = Arc::new(OpeningTopic { topic, promises });
                broadcast(&self.shards, || ToShard::WarmUp(opening.clone()));
                self.warm_ups.push((Arc::downgrade(&opening), now + WARM_UP_MAX));
            }
        }
        self.by_name.retain(|_, topic| topic.open.is_some() || topic.requests.is_being_opened());
        let overdue =
            self.warm_ups.extract_if(.., |(opening, deadline)| *deadline <= now || opening.strong_count() == 0);
        overdue.filter_map(|(opening, _)| opening.upgrade()).for_each(|opening| opening.finish());
    }

    /// Answers without waiting for a broker.
    pub fn open_now(&mut self, name: &str, promise: Promise<Arc<SharedTopic>>, now: Instant) {
        if self.by_name.get(name).is_none_or(|topic| topic.open.is_none()) {
            self.open(name, true, now);
        }
        let topic = self.by_name.entry(name.to_owned()).or_default();
        match topic.open.as_ref().filter(|open| !open.shared.is_closed()) {
            Some(open) => promise.keep(Ok(open.shared.clone())),
            None => topic.reopens.push(promise),
        }
    }

    fn open(&mut self, name: &str, has_unassigned: bool, now: Instant) {
        let (closed, listener) = Promise::new();
        let shared = self.dealer.make_topic(name, has_unassigned, listener, &mut self.rng);
        self.monitor.add_topic(&shared, now);
        self.by_name.entry(name.to_owned()).or_default().open = Some(OpenTopic::new(shared, closed));
    }

    /// Takes in the answer to the request with this number, and passes it on to the shards.
    pub fn update(&mut self, metadata: ClusterMetadata, request: u64, now: Instant) {
        let ClusterMetadata { brokers, topics, .. } = metadata;
        let numbered = |topic| Some((self.update_topic(&topic, request, now)?, topic));
        let topics = topics.into_iter().filter_map(numbered).collect();
        let update = Arc::new(MetadataUpdate { brokers, topics });
        self.monitor.note_metadata(&update, now);
        broadcast(&self.shards, || ToShard::Metadata(update.clone()));
    }

    /// Returns the topic's number, if the shards have it.
    fn update_topic(&mut self, metadata: &TopicMetadata, request: u64, now: Instant) -> Option<usize> {
        let (TopicMetadata { name, id, leaders }, topic) = (metadata, self.by_name.get_mut(&metadata.name)?);
        topic.requests.described_by = request;
        let count = match *leaders {
            Ok(ref leaders) => leaders.len() as u32,
            Err(code) => {
                let error = Error::refusal(code, format!("topic {name}"));
                if !code.is_retriable() {
                    topic.requests.refuse(&error);
                }
                topic.last_error = Some(error);
                return topic.open.as_ref().map(|open| open.shared.number);
            }
        };
        (topic.last_error, topic.is_sent_to) = (None, false);
        if topic.open.is_none() && !self.is_closed {
            self.open(name, false, now);
        }
        let open = self.by_name.get_mut(name)?.open.as_mut()?;
        if !self.is_closed && open.releases.is_none() {
            self.dealer.add_partitions(&open.shared, count);
            open.set_partition_count(count, *id, now);
        }
        Some(open.shared.number)
    }

    /// The shards hear of it once no record of the topic is unassigned, because those need its partitions.
    pub fn close_topic(&mut self, shared: &Arc<SharedTopic>) {
        if !shared.is_closed.swap(true, Release) {
            self.end_admission(shared);
            self.tell_shards_if_closed(&shared.name);
        }
    }

    /// For the producer's close.
    pub fn refuse_records_and_calls(&mut self) {
        self.refuse_all(&Error::Closed);
        self.by_name.values_mut().for_each(|topic| topic.reopens.clear());
        self.by_name.values().filter_map(|topic| topic.open.as_ref()).for_each(|it| self.end_admission(&it.shared));
    }

    pub fn have_unassigned(&self) -> bool {
        self.monitor.status.unassigned_topics.load(Acquire) > 0
    }

    pub fn note_assigned(&mut self, name: &str) {
        if let Some(open) = self.by_name.get_mut(name).and_then(|topic| topic.open.as_mut()) {
            open.has_unassigned = false;
            self.monitor.status.unassigned_topics.fetch_sub(1, Release);
            self.tell_shards_if_closed(name);
        }
    }

    /// Returns whether that was the last shard, and users wait to open the topic anew.
    pub fn note_release(&mut self, ReleasedTopic { name, failure, .. }: ReleasedTopic, now: Instant) -> bool {
        let Some(topic) = self.by_name.get_mut(&*name) else { return false };
        let is_last = |open: &mut OpenTopic| {
            open.releases.get_or_insert_default().push(failure);
            open.releases.as_ref().is_some_and(|releases| releases.len() == open.shared.shards)
        };
        let Some(OpenTopic { shared, closed, releases, .. }) = topic.open.take_if(is_last) else { return false };
        self.dealer.take_back(&shared);
        self.monitor.remove_topic(&name);
        closed.keep(Ok(releases.into_iter().flatten().flatten().collect()));
        let is_wanted = topic.requests.is_being_opened() || !topic.reopens.is_empty();
        std::mem::take(&mut topic.reopens).into_iter().for_each(|promise| self.open_now(&name, promise, now));
        is_wanted
    }

    fn end_admission(&self, topic: &SharedTopic) {
        if let Some(unassigned) = &topic.unassigned {
            unassigned.restrict(Admission::Closing);
            self.shards[topic.first_shard].mailbox.ring();
        }
    }

    fn tell_shards_if_closed(&mut self, name: &str) {
        let open = self.by_name.get_mut(name).and_then(|topic| topic.open.as_mut());
        if let Some(open) = open.filter(|open| open.shared.is_closed() && !open.has_unassigned) {
            open.releases = Some(Vec::new());
            broadcast(&self.shards, || ToShard::CloseTopic(open.shared.number));
        }
    }
}
