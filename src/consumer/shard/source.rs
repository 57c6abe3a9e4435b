//! One broker that a shard reads from: its connection, and the one request at a time that it is asked.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::{ApiKey, FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest, TopicName};
use kafka_protocol::protocol::Encodable;
use uuid::Uuid;

use super::partition::{Need, Question};
use super::partitions::Partitions;
use super::session::FetchSession;
use crate::client::{Cause, Connection, ConnectionError, Expected};
use crate::consumer::partition::by_topic;
use crate::consumer::settings::{ConsumerSettings, Isolation};
use crate::protocol::fetch::{FETCH_VERSIONS, FIRST_VERSION_WITH_IDS, FIRST_VERSION_WITH_SESSIONS};
use crate::protocol::{ApiRequest, topic_name};
use crate::runtime::{Instant, Io};

/// The replica id of whoever is no broker.
const CONSUMER: i32 = -1;
/// What a reply may need for each partition besides records: a topic's name, offsets, and some aborted transactions.
const OVERHEAD_PER_PARTITION: usize = 512;

/// A reply of this size is still in the cache when it is checked, and is worth the wake-ups that it costs.
const SMALL_REPLY_BYTES: usize = 2 << 20;
/// A distant broker is asked for what a link of this speed carries in a round trip.
const LINK_BYTES_PER_SECOND: f64 = (1000 << 20) as f64;

pub(super) enum Awaited {
    Lookups(BTreeMap<usize, Question>),
    Fetch {
        /// The bytes of records that were asked for, and the most that a reply within that limit should have.
        limit: usize,
        reply_bytes: usize,
        /// The reply's length, once that has come.
        length: Option<usize>,
        sent_at: Instant,
    },
}

pub(super) struct Source {
    pub node: i32,
    pub connection: Connection,
    pub session: FetchSession,
    /// The questions that are not for records, by slot.
    lookups: BTreeMap<usize, Question>,
    pub awaited: Option<Awaited>,
    /// The shortest time that a fetch's reply has taken to begin.
    pub round_trip: Option<Duration>,
    pub retry_at: Option<Instant>,
    /// When it has been silent for so long that its partitions may have moved.
    pub suspect_at: Option<Instant>,
}

impl Source {
    pub fn new(node: i32, connection: Connection) -> Self {
        let (session, lookups) = Default::default();
        Self { node, connection, session, lookups, awaited: None, round_trip: None, retry_at: None, suspect_at: None }
    }

    pub fn set(&mut self, slot: usize, question: Option<Question>) {
        let is_fetch = |question: &Question| matches!(question.need, Need::Records(_));
        self.session.set(slot, question.filter(is_fetch));
        match question.filter(|question| !is_fetch(question)) {
            Some(question) => self.lookups.insert(slot, question),
            None => self.lookups.remove(&slot),
        };
    }

    pub fn has_lookups(&self) -> bool {
        !self.lookups.is_empty()
    }

    pub fn is_needed(&self) -> bool {
        self.has_lookups() || self.session.slots().len() > 0
    }

    /// How much is worth asking for at once.
    pub fn useful_bytes(&self, settings: &ConsumerSettings) -> usize {
        let by_distance = (self.round_trip.unwrap_or_default().as_secs_f64() * LINK_BYTES_PER_SECOND) as usize;
        by_distance.max(SMALL_REPLY_BYTES).max(settings.partition_max_bytes).max(settings.fetch_min_bytes)
    }

    /// The memory that its reply has yet to take.
    pub fn promised_bytes(&self) -> usize {
        if let Some(Awaited::Fetch { limit, length: None, .. }) = self.awaited { limit } else { 0 }
    }

    /// Sends the lookups of one kind.
    pub fn look_up(
        &mut self,
        partitions: &mut Partitions,
        settings: &ConsumerSettings,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        let is_validation = |question: &Question| matches!(question.need, Need::EpochEnd(_));
        let validates = self.lookups.values().any(is_validation);
        let mut asked = self.lookups.clone();
        asked.retain(|_, question| is_validation(question) == validates);
        let versions = OffsetForLeaderEpochRequest::VERSIONS_SPOKEN;
        if validates && self.connection.versions().pick(ApiKey::OffsetForLeaderEpoch as i16, versions).is_err() {
            asked.into_keys().for_each(|slot| partitions.skip_validation(slot));
            return Ok(());
        }
        let mut named: Vec<_> = asked.iter().map(|(&slot, &question)| (partitions.name(slot), question)).collect();
        named.sort_by_key(|&(name, _)| name);
        if validates {
            let items = named.into_iter().filter_map(|(name, question)| {
                let Need::EpochEnd(epoch) = question.need else { return None };
                let item = OffsetForLeaderPartition::default().with_partition(name.partition as i32);
                Some((name, item.with_current_leader_epoch(question.leader_epoch).with_leader_epoch(epoch)))
            });
            let topic =
                |name, items| OffsetForLeaderTopic::default().with_topic(topic_name(name)).with_partitions(items);
            let request = OffsetForLeaderEpochRequest::default().with_replica_id(CONSUMER.into());
            self.connection.request(&request.with_topics(by_topic(items, topic)), now, io)?;
        } else {
            let items = named.into_iter().filter_map(|(name, question)| {
                let Need::Offset(time) = question.need else { return None };
                let item = ListOffsetsPartition::default().with_partition_index(name.partition as i32);
                Some((name, item.with_current_leader_epoch(question.leader_epoch).with_timestamp(time)))
            });
            let topic = |name, items| ListOffsetsTopic::default().with_name(topic_name(name)).with_partitions(items);
            let request = ListOffsetsRequest::default().with_replica_id(CONSUMER.into());
            let request = request.with_isolation_level(isolation_level(settings)).with_topics(by_topic(items, topic));
            self.connection.request(&request, now, io)?;
        }
        self.awaited = Some(Awaited::Lookups(asked));
        Ok(())
    }

    /// Asks for up to `limit` bytes of records.
    pub fn fetch(
        &mut self,
        limit: usize,
        partitions: &Partitions,
        settings: &ConsumerSettings,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        let newest = if self.session.knows_all_ids() { *FETCH_VERSIONS.end() } else { FIRST_VERSION_WITH_IDS - 1 };
        let version = self.connection.versions().pick(ApiKey::Fetch as i16, *FETCH_VERSIONS.start()..=newest);
        let version = version.map_err(|cause| self.connection.fail(cause, now, io))?;
        let plan = self.session.plan(version >= FIRST_VERSION_WITH_IDS);
        let wait = if plan.has_newcomer { Duration::ZERO } else { settings.fetch_max_wait };
        let listed = topic_runs(&plan.listed, partitions).map(|(name, id, run)| {
            let items = run.iter().filter_map(|&(slot, question)| {
                let Need::Records(offset) = question.need else { return None };
                let item = FetchPartition::default()
                    .with_partition(partitions.name(slot).partition as i32)
                    .with_current_leader_epoch(question.leader_epoch)
                    .with_fetch_offset(offset);
                Some(item.with_partition_max_bytes(settings.partition_max_bytes as i32))
            });
            FetchTopic::default().with_topic(name).with_topic_id(id).with_partitions(items.collect())
        });
        let forgotten = topic_runs(&plan.forgotten, partitions).map(|(name, id, run)| {
            let numbers = run.iter().map(|&(slot, _)| partitions.name(slot).partition as i32);
            ForgottenTopic::default().with_topic(name).with_topic_id(id).with_partitions(numbers.collect())
        });
        let request = FetchRequest::default()
            .with_max_wait_ms(wait.as_millis() as i32)
            .with_min_bytes(settings.fetch_min_bytes.min(limit.max(1)) as i32)
            .with_max_bytes(limit as i32)
            .with_isolation_level(isolation_level(settings))
            .with_session_id(plan.id)
            .with_session_epoch(if version >= FIRST_VERSION_WITH_SESSIONS { plan.epoch } else { -1 })
            .with_rack_id(settings.rack.clone().unwrap_or_default().into())
            .with_topics(listed.collect())
            .with_forgotten_topics_data(forgotten.collect());
        let mut frame = self.connection.begin_request(ApiKey::Fetch, version, io);
        if request.encode(&mut frame.bytes, version).is_err() {
            return Err(self.connection.fail(Cause::Unsupported(ApiKey::Fetch as i16), now, io));
        }
        self.connection.send(frame, Expected::LargeReply, now, io);
        self.connection.allow_wait(wait);
        let reply_bytes = limit + self.session.slots().len() * OVERHEAD_PER_PARTITION;
        self.awaited = Some(Awaited::Fetch { limit, reply_bytes, length: None, sent_at: now });
        Ok(())
    }
}

/// The neighbours that have the same topic, with its name and its id. A request has whichever its version takes.
fn topic_runs<'a>(
    questions: &'a [(usize, Question)],
    partitions: &'a Partitions,
) -> impl Iterator<Item = (TopicName, Uuid, &'a [(usize, Question)])> {
    let topic = move |&(slot, question): &(usize, Question)| (partitions.name(slot).topic(), question.topic_id);
    questions.chunk_by(move |a, b| topic(a) == topic(b)).map(move |run| {
        let (name, id) = topic(&run[0]);
        (topic_name(name), id, run)
    })
}

fn isolation_level(settings: &ConsumerSettings) -> i8 {
    (settings.isolation == Isolation::ReadCommitted).into()
}
