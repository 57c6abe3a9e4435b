//! When to ask for metadata, and which answer to believe.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiKey, MetadataRequest};

use super::settings::{Backoff, ClientSettings};
use super::{Brokers, Cause, ConnectionError, FAILOVER_TIMEOUT};
use crate::protocol::{ClusterMetadata, ErrorCode, Reply, topic_name};
use crate::runtime::{Instant, Io};

/// After this many refreshes in quick succession, another broker is asked.
const STREAK_PER_BROKER: u32 = 3;
/// Refreshes further apart than this, on top of the backoff, do not count as a streak.
const STREAK_GAP: Duration = Duration::from_secs(2);
/// Users can have this many refreshes within this time.
const RECENT_ASKS_MAX: usize = 10;
const RECENT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct MetadataRefresh {
    max_age: Duration,
    backoff: Backoff,
    /// Someone needs metadata that is newer than the last request.
    is_wanted: bool,
    /// And a user waits for it, so there is no backoff.
    is_urgent: bool,
    /// When the request that has had no answer yet was sent.
    unanswered_since: Option<Instant>,
    answered_at: Option<Instant>,
    not_before: Option<Instant>,
    streak: u32,
    recent_asks: Vec<Instant>,
    /// Requests are numbered, so that a slow broker's late answer cannot undo a newer one.
    requests: u64,
    request_to_broker: BTreeMap<usize, u64>,
    newest_answered: u64,
}

impl MetadataRefresh {
    pub fn new(&ClientSettings { metadata_max_age, retry_backoff, .. }: &ClientSettings) -> Self {
        Self { max_age: metadata_max_age, backoff: retry_backoff, ..Self::default() }
    }

    pub fn ask(&mut self) {
        self.is_wanted = true;
    }

    /// Without a backoff: for a user who waits.
    pub fn ask_at_once(&mut self) {
        (self.is_wanted, self.is_urgent, self.not_before) = (true, true, None);
    }

    /// Asks at once, unless users have done that so often that what is known must be recent. Returns the number of the
    /// last request that is too old for this caller, or 0.
    pub fn ask_for_recent(&mut self, now: Instant) -> u64 {
        self.recent_asks.retain(|&at| now < at + RECENT);
        if self.recent_asks.len() == RECENT_ASKS_MAX {
            return 0;
        }
        self.recent_asks.push(now);
        self.ask_at_once();
        self.requests
    }

    /// The number of the last request.
    pub fn last_asked(&self) -> u64 {
        self.requests
    }

    /// The number of the request whose answer is the newest.
    pub fn last_answered(&self) -> u64 {
        self.newest_answered
    }

    pub fn due_at(&self, now: Instant) -> Instant {
        let not_before = self.not_before.unwrap_or(now);
        match (self.unanswered_since, self.answered_at) {
            (Some(since), _) => since + FAILOVER_TIMEOUT,
            (None, Some(at)) if !self.is_wanted => not_before.max(at + self.max_age),
            _ => not_before,
        }
    }

    /// `broker` is one that [`Brokers::pick`] gave.
    pub fn send<'a>(
        &mut self,
        topics: impl Iterator<Item = &'a str>,
        may_create: bool,
        broker: usize,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        let topics = topics.map(|name| MetadataRequestTopic::default().with_name(Some(topic_name(name))));
        self.send_about(Some(topics.collect()), may_create, broker, brokers, now, io)
    }

    /// As [`Self::send`], where `None` asks about every topic.
    pub fn send_about(
        &mut self,
        topics: Option<Vec<MetadataRequestTopic>>,
        may_create: bool,
        broker: usize,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        let request = MetadataRequest::default().with_topics(topics);
        let connection = brokers.connection(broker);
        // Before v4 a request cannot decline to have its topics created.
        let can_decline = connection.versions().pick(ApiKey::Metadata as i16, 4..=i16::MAX).is_ok();
        connection.request(&request.with_allow_auto_topic_creation(may_create || !can_decline), now, io)?;
        self.requests += 1;
        self.request_to_broker.insert(broker, self.requests);
        (self.is_wanted, self.is_urgent, self.unanswered_since) = (false, false, Some(now));
        Ok(())
    }

    /// Brings `brokers` up to date, and returns the metadata unless it is outdated or of no use.
    pub fn handle_reply(
        &mut self,
        reply: Reply,
        broker: usize,
        brokers: &mut Brokers,
        rng: &mut fastrand::Rng,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<ClusterMetadata>, Cause> {
        let (metadata, request) = (ClusterMetadata::decode(reply)?, self.request_to_broker[&broker]);
        brokers.connection(broker).check_cluster(&metadata)?;
        if request < self.newest_answered {
            return Ok(None);
        }
        let is_streak = self.not_before.is_some_and(|at| now < at + STREAK_GAP);
        self.streak = if is_streak { self.streak + 1 } else { 1 };
        self.not_before = (!self.is_urgent).then(|| now + self.backoff.pause(self.streak, rng));
        (self.unanswered_since, self.answered_at, self.newest_answered) = (None, Some(now), request);

        brokers.note_answer();
        if self.streak.is_multiple_of(STREAK_PER_BROKER) {
            brokers.move_on();
        }
        if metadata.error == Some(ErrorCode::REBOOTSTRAP_REQUIRED) {
            tracing::info!("a broker asked us to start again from the bootstrap servers");
            brokers.rebootstrap(io);
        }
        // A broker that has only just started may know of no brokers at all.
        if metadata.error.is_some() || metadata.brokers.is_empty() {
            self.ask();
            return Ok(None);
        }
        brokers.update(&metadata.brokers, io);
        Ok(Some(metadata))
    }
}
