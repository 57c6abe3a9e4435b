//! When to ask for metadata, and what to make of the reply.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};

use super::Control;
use super::peers::PATIENCE;
use crate::cluster::{Leader, Routes};
use crate::config::{Address, Config};
use crate::error::{ConnectionError, Error, ErrorCode, Malformed};
use crate::machine::Io;
use crate::message::ToShard;

/// Before this version, a broker could report a leader epoch that was already stale.
const FIRST_VERSION_WITH_TRUE_EPOCHS: i16 = 9;
/// After this many refreshes in quick succession, another broker is asked.
const STREAK_PER_PEER: u32 = 3;
/// Refreshes further apart than this, on top of the backoff, do not count as a streak.
const STREAK_GAP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Refresh {
    /// Someone needs metadata that is newer than the last request.
    is_wanted: bool,
    /// When the request that has had no answer yet was sent.
    unanswered_since: Option<Instant>,
    answered_at: Option<Instant>,
    not_before: Option<Instant>,
    streak: u32,
    /// Requests are numbered, so that a slow broker's late answer cannot undo a newer one.
    requests: u64,
    request_of_peer: BTreeMap<usize, u64>,
    newest_answered: u64,
}

impl Refresh {
    pub fn ask(&mut self) {
        self.is_wanted = true;
    }

    /// For a topic that no request has named yet.
    pub fn ask_at_once(&mut self) {
        (self.is_wanted, self.not_before) = (true, None);
    }

    pub fn due_at(&self, config: &Config, now: Instant) -> Instant {
        let not_before = self.not_before.unwrap_or(now);
        match (self.unanswered_since, self.answered_at) {
            (Some(since), _) => since + PATIENCE,
            (None, Some(at)) if !self.is_wanted => not_before.max(at + config.metadata_max_age),
            _ => not_before,
        }
    }
}

impl Control {
    pub(super) fn request_metadata(&mut self, peer: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        let topic = |name: &str| MetadataRequestTopic::default().with_name(Some(TopicName(name.to_owned().into())));
        let request = MetadataRequest::default()
            .with_topics(Some(self.topics.names().map(topic).collect()))
            .with_allow_auto_topic_creation(self.config.auto_create_topics);
        self.peers.connection(peer).request(&request, now, io)?;
        let refresh = &mut self.refresh;
        refresh.requests += 1;
        refresh.request_of_peer.insert(peer, refresh.requests);
        (refresh.is_wanted, refresh.unanswered_since) = (false, Some(now));
        Ok(())
    }

    pub(super) fn apply_metadata(
        &mut self,
        peer: usize,
        reply: MetadataResponse,
        version: i16,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Malformed> {
        let request = self.refresh.request_of_peer[&peer];
        if request < self.refresh.newest_answered {
            return Ok(());
        }
        let topics = reply.topics.iter().filter_map(|topic| Some((topic.name.as_ref()?.as_str(), topic)));
        let topics = topics.map(|(name, topic)| Ok((name, topic.topic_id, leaders(topic, version)?)));
        let topics = topics.collect::<Result<Vec<_>, Malformed>>()?;
        let located = reply.brokers.iter().filter_map(|b| Some((b.node_id.0, Address::advertised(&b.host, b.port)?)));
        let brokers: BTreeMap<_, _> = located.collect();

        self.note_metadata_answer(request, now);
        if ErrorCode::new(reply.error_code) == Some(ErrorCode::REBOOTSTRAP_REQUIRED) {
            tracing::info!("a broker asked us to start again from the bootstrap servers");
            self.peers.rebootstrap(io);
        }
        // A broker that has only just started may know of no brokers at all.
        if reply.error_code != 0 || brokers.is_empty() {
            self.refresh.ask();
            return Ok(());
        }
        self.peers.update(&brokers, io);
        let topics = topics.into_iter().filter_map(|(name, id, leaders)| self.learn_topic(name, id, leaders)).collect();
        let routes = Arc::new(Routes { brokers, topics });
        self.tell_shards(|| ToShard::Routes(routes.clone()));
        if self.topics.has_unknown() {
            self.refresh.ask();
        }
        Ok(())
    }

    fn note_metadata_answer(&mut self, request: u64, now: Instant) {
        let refresh = &mut self.refresh;
        let is_streak = refresh.not_before.is_some_and(|at| now < at + STREAK_GAP);
        let is_urgent = refresh.is_wanted && refresh.not_before.is_none();
        refresh.streak = if is_streak { refresh.streak + 1 } else { 1 };
        refresh.not_before = (!is_urgent).then(|| now + self.config.retry_backoff.pause(refresh.streak, &mut self.rng));
        (refresh.unanswered_since, refresh.answered_at, refresh.newest_answered) = (None, Some(now), request);
        self.peers.note_answer();
        if refresh.streak.is_multiple_of(STREAK_PER_PEER) {
            self.peers.move_on();
        }
    }
}

/// Each partition's leader, in order; or why the broker gave none.
fn leaders(topic: &MetadataResponseTopic, version: i16) -> Result<Result<Vec<Option<Leader>>, Error>, Malformed> {
    let code =
        ErrorCode::new(topic.error_code).or(topic.partitions.is_empty().then_some(ErrorCode::LEADER_NOT_AVAILABLE));
    if let Some(code) = code {
        return Ok(Err(code.into()));
    }
    let mut leaders = vec![None; topic.partitions.len()];
    for partition in &topic.partitions {
        let place = leaders.get_mut(partition.partition_index as usize);
        let epoch = if version >= FIRST_VERSION_WITH_TRUE_EPOCHS { partition.leader_epoch } else { -1 };
        *place.ok_or(Malformed("a topic's partitions are not numbered from 0"))? =
            Leader::new(partition.leader_id.0, epoch);
    }
    Ok(Ok(leaders))
}
