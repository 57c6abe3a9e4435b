//! A member under KIP-848, where the broker assigns and one kind of request does everything.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{ApiKey, ConsumerGroupHeartbeatRequest};
use uuid::Uuid;

use super::membership::{Context, Member, Verdict};
use super::ownership::{Ownership, PartitionSet};
use super::{group_id, text};
use crate::client::{Connection, ConnectionError};
use crate::consumer::partition::{TopicPartition, by_topic};
use crate::consumer::settings::ConsumerSettings;
use crate::protocol::{ApiRequest, ErrorCode, Malformed, Reply, topic_name};
use crate::runtime::{Instant, Io};

const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;
/// The broker keeps the member's partitions for its session.
const STATIC_LEAVE_EPOCH: i32 = -2;
const INTERVAL_MIN: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct IncrementalMember {
    id: String,
    epoch: i32,
    has_asked: bool,
    subscribed: BTreeSet<String>,
    /// As the broker gave it, perhaps with topics that our metadata lacks.
    assignment: Vec<(Uuid, Vec<i32>)>,
    /// The ids by which the owned partitions were assigned.
    topic_ids: BTreeMap<String, Uuid>,
    /// What the last heartbeat said was subscribed to, and owned.
    announced: BTreeSet<String>,
    reported: PartitionSet,
    interval: Duration,
    heartbeat_at: Option<Instant>,
}

impl Member for IncrementalMember {
    fn identity(&self) -> (&str, i32) {
        (&self.id, self.epoch)
    }

    fn follow(&mut self, subscribed: BTreeSet<String>, context: &mut Context<'_>) {
        self.subscribed = subscribed;
        self.resolve(context);
    }

    fn due_at(&self, ownership: &Ownership, now: Instant) -> Option<Instant> {
        let has_news = self.announced != self.subscribed || self.reported != ownership.owned;
        self.heartbeat_at.filter(|_| !has_news).or(Some(now))
    }

    fn can_commit(&self) -> bool {
        self.epoch != JOIN_EPOCH
    }

    fn is_served_by(&self, coordinator: &Connection, _: &ConsumerSettings) -> bool {
        let versions = ConsumerGroupHeartbeatRequest::VERSIONS_SPOKEN;
        coordinator.versions().pick(ApiKey::ConsumerGroupHeartbeat as i16, versions).is_ok()
    }

    /// Every heartbeat says everything, so one that is lost leaves nothing to make up for.
    fn send(
        &mut self,
        to: &mut Connection,
        context: &mut Context<'_>,
        io: &mut Io,
    ) -> Result<Duration, ConnectionError> {
        (self.reported, self.heartbeat_at, self.has_asked) = (context.ownership.owned.clone(), None, true);
        self.announced.clone_from(&self.subscribed);
        let owned = by_topic(self.reported.iter().map(|it| (it, it.partition as i32)), |topic, numbers| {
            let id = self.topic_ids.get(topic).copied().unwrap_or_default();
            TopicPartitions::default().with_topic_id(id).with_partitions(numbers)
        });
        let request = self
            .heartbeat(self.epoch, context)
            .with_rack_id(context.settings.rack.as_deref().map(text))
            .with_rebalance_timeout_ms(context.settings.max_poll_interval.as_millis() as i32)
            .with_subscribed_topic_names(Some(self.subscribed.iter().map(|name| topic_name(name)).collect()))
            .with_server_assignor(context.settings.remote_assignor.as_deref().map(text))
            .with_topic_partitions(Some(owned));
        to.request(&request, context.now, io).map(|()| Duration::ZERO)
    }

    fn handle_reply(&mut self, reply: Reply, context: &mut Context<'_>) -> Result<Verdict, Malformed> {
        let reply = reply.decode::<ConsumerGroupHeartbeatRequest>()?;
        match ErrorCode::new(reply.error_code) {
            None => {}
            Some(code @ (ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID)) => {
                self.start_over(context);
                return Ok(Verdict::Retry(code));
            }
            Some(code @ ErrorCode::GROUP_ID_NOT_FOUND) if self.epoch != JOIN_EPOCH => {
                self.start_over(context);
                return Ok(Verdict::Retry(code));
            }
            Some(code) => return Ok(Verdict::of(code, reply.error_message.as_deref())),
        }
        self.id = reply.member_id.map_or(self.id.clone(), |id| id.to_string());
        if std::mem::replace(&mut self.epoch, reply.member_epoch) != self.epoch {
            context.ownership.note_generation(&self.id, self.epoch);
        }
        self.interval = Duration::from_millis(reply.heartbeat_interval_ms.max(0) as u64).max(INTERVAL_MIN);
        self.heartbeat_at = Some(context.now + self.interval);
        if let Some(assignment) = reply.assignment {
            self.assignment = assignment.topic_partitions.into_iter().map(|it| (it.topic_id, it.partitions)).collect();
        }
        self.resolve(context);
        Ok(Verdict::Alive)
    }

    fn handle_commit_error(&mut self, code: ErrorCode, context: &mut Context<'_>) -> bool {
        match code {
            ErrorCode::STALE_MEMBER_EPOCH => self.heartbeat_at = None,
            ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_MEMBER_EPOCH => self.start_over(context),
            _ => {}
        }
        code == ErrorCode::STALE_MEMBER_EPOCH
    }

    /// The broker has the real one, and does not say what it is.
    fn session_timeout(&self, settings: &ConsumerSettings) -> Duration {
        settings.session_timeout.max(2 * self.interval)
    }

    fn start_over(&mut self, context: &mut Context<'_>) {
        context.ownership.lose();
        (self.epoch, self.assignment, self.heartbeat_at) = (JOIN_EPOCH, Vec::new(), None);
    }

    fn send_leave(&self, to: &mut Connection, context: &mut Context<'_>, io: &mut Io) -> Result<bool, ConnectionError> {
        let epoch = if context.settings.instance_id.is_some() { STATIC_LEAVE_EPOCH } else { LEAVE_EPOCH };
        to.request(&self.heartbeat(epoch, context), context.now, io).map(|()| true)
    }

    fn has_joined(&self) -> bool {
        self.has_asked
    }
}

impl IncrementalMember {
    pub fn new(id: Uuid) -> Self {
        Self { id: id.to_string(), ..Self::default() }
    }

    fn heartbeat(&self, epoch: i32, context: &Context<'_>) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(group_id(context.group))
            .with_member_id(text(&self.id))
            .with_member_epoch(epoch)
            .with_instance_id(context.settings.instance_id.as_deref().map(text))
    }

    /// Aims at as much of the assignment as has a name.
    fn resolve(&mut self, context: &mut Context<'_>) {
        let mut target = PartitionSet::new();
        for (id, numbers) in &self.assignment {
            // The shards would follow the name into a new topic, whose partitions may be another member's.
            let is_current = |name: &&Arc<str>| [*id, Uuid::nil()].contains(&context.topics.layout.topic_id(name));
            let Some(topic) = context.topics.name_of(*id).filter(is_current) else {
                context.topics.refresh.ask();
                continue;
            };
            let owns_some = || context.ownership.owned.iter().any(|owned| owned.topic == *topic);
            // Of a topic that was made again, the old partitions are given up before the new are taken.
            if self.topic_ids.get(&**topic).is_some_and(|known| known != id) && owns_some() {
                continue;
            }
            self.topic_ids.insert(topic.to_string(), *id);
            let numbers = numbers.iter().filter_map(|&number| u32::try_from(number).ok());
            target.extend(numbers.map(|number| TopicPartition::new(topic.clone(), number)));
        }
        context.ownership.aim_at(target);
    }
}
