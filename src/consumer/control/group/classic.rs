//! A member under the classic protocol.
//!
//! ```text
//! Joining --JoinGroup--> (Assigning, as the leader) --> Syncing --SyncGroup--> Stable --Heartbeat--> Stable
//!    ^------------ Revoking, once the group or the subscription has changed ------'
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::assignors::{self, Applicant};
use super::membership::{Context, Member, Verdict};
use super::ownership::{Ownership, PartitionSet};
use super::{group_id, text};
use crate::client::{Connection, ConnectionError};
use crate::consumer::error::Error;
use crate::consumer::partition::{TopicPartition, by_topic};
use crate::consumer::settings::{Assignor, ConsumerSettings};
use crate::protocol::group::{Assignment, Subscription};
use crate::protocol::{ErrorCode, Malformed, Reply, is_topic_name};
use crate::runtime::{Instant, Io};

const PROTOCOL_TYPE: &str = "consumer";
const FIRST_VERSION_WITH_INSTANCES: i16 = 5;

#[derive(Default)]
enum Phase {
    /// It joins once the user has given up what must go, and sends heartbeats until then.
    Revoking,
    #[default]
    Joining,
    /// It waits for metadata that is newer than this request. Without applicants, the assignment stands.
    Assigning(u64, Vec<Applicant>),
    Syncing(Vec<SyncGroupRequestAssignment>),
    Stable,
}

#[derive(Default)]
pub(super) struct ClassicMember {
    phase: Phase,
    id: String,
    generation: Option<i32>,
    /// The assignor that the group has chosen.
    protocol: StrBytes,
    subscribed: BTreeSet<String>,
    /// What it last joined with.
    joined_with: BTreeSet<String>,
    /// As the leader: the partition counts by which it assigned, and the last request for metadata that is too old to
    /// compare them with.
    assigned_by: Option<(BTreeMap<String, u32>, u64)>,
    /// As the leader, if it has held partitions back until their owners let go: when to start the second round itself.
    /// An owner that is static may restart in between, and then does not know that it owes one.
    follow_up_at: Option<Instant>,
    heartbeat_at: Option<Instant>,
    /// A join has gone unanswered, so a heartbeat must show that the session lasts before the next one.
    is_in_doubt: bool,
}

impl Member for ClassicMember {
    fn identity(&self) -> (&str, i32) {
        (&self.id, self.generation.unwrap_or(-1))
    }

    fn follow(&mut self, subscribed: BTreeSet<String>, context: &mut Context<'_>) {
        self.subscribed = subscribed;
        match &self.phase {
            Phase::Assigning(after, applicants) if context.topics.is_newer_than(*after) => {
                let counts = context.topics.led_counts();
                let assignor = context.settings.assignors.iter().find(|it| it.name() == self.protocol.as_str());
                let shares = assignor.map(|&it| assignors::assign(it, applicants, &counts)).unwrap_or_default();
                let given: usize = shares.iter().flat_map(BTreeMap::values).map(Vec::len).sum();
                let is_partial = !shares.is_empty() && given < counts.values().map(|&count| count as usize).sum();
                self.follow_up_at = is_partial.then(|| context.now + context.settings.session_timeout);
                // Should this leader restart before then, wrong counts make it start that round.
                let noted =
                    || counts.iter().map(|(topic, &it)| (topic.clone(), if is_partial { 0 } else { it })).collect();
                let assignments = applicants.iter().zip(shares).map(|(applicant, partitions)| {
                    // Kafka does not upgrade a group to KIP-848 while any assignment has such data.
                    let may_return = applicant.id == self.id && context.settings.instance_id.is_some();
                    let share = Assignment { partitions, counts: may_return.then(noted) };
                    let assignment = SyncGroupRequestAssignment::default().with_member_id(text(&applicant.id));
                    assignment.with_assignment(share.encode())
                });
                (self.phase, self.assigned_by) = (Phase::Syncing(assignments.collect()), Some((counts, *after)));
            }
            Phase::Stable if self.is_outdated(context) => self.rejoin(context),
            _ => {}
        }
    }

    fn due_at(&self, ownership: &Ownership, now: Instant) -> Option<Instant> {
        match self.phase {
            Phase::Revoking if ownership.is_settled() => Some(now),
            Phase::Joining | Phase::Syncing(_) => Some(now),
            Phase::Assigning(..) => None,
            Phase::Revoking | Phase::Stable => self.heartbeat_at.or(Some(now)),
        }
    }

    fn can_commit(&self) -> bool {
        matches!(self.phase, Phase::Revoking | Phase::Stable)
    }

    fn is_served_by(&self, coordinator: &Connection, settings: &ConsumerSettings) -> bool {
        let with_instances =
            coordinator.versions().pick(ApiKey::JoinGroup as i16, FIRST_VERSION_WITH_INSTANCES..=i16::MAX);
        settings.instance_id.is_none() || with_instances.is_ok()
    }

    fn send(
        &mut self,
        to: &mut Connection,
        context: &mut Context<'_>,
        io: &mut Io,
    ) -> Result<Duration, ConnectionError> {
        if matches!(self.phase, Phase::Revoking) && context.ownership.is_settled() {
            self.phase = Phase::Joining;
        }
        let Context { settings, group, now, .. } = *context;
        let (instance, generation) = (settings.instance_id.as_deref().map(text), self.identity().1);
        self.is_in_doubt &= !context.ownership.owned.is_empty();
        match &self.phase {
            Phase::Joining if !self.is_in_doubt => {
                self.joined_with = self.subscribed.clone();
                to.request(&self.join_request(context).with_group_instance_id(instance), now, io)?;
            }
            Phase::Syncing(assignments) => {
                let request = SyncGroupRequest::default()
                    .with_group_id(group_id(group))
                    .with_generation_id(generation)
                    .with_member_id(text(&self.id))
                    .with_group_instance_id(instance)
                    .with_protocol_type(Some(PROTOCOL_TYPE.into()))
                    .with_protocol_name(Some(self.protocol.clone()));
                to.request(&request.with_assignments(assignments.clone()), now, io)?;
            }
            _ => {
                let request = HeartbeatRequest::default().with_group_id(group_id(group)).with_member_id(text(&self.id));
                to.request(&request.with_generation_id(generation).with_group_instance_id(instance), now, io)?;
                return Ok(Duration::ZERO);
            }
        }
        // The coordinator waits for the slowest member, whose limit we do not know, so a timeout only joins again.
        Ok(settings.max_poll_interval)
    }

    fn handle_reply(&mut self, reply: Reply, context: &mut Context<'_>) -> Result<Verdict, Malformed> {
        let code = match reply.key {
            ApiKey::JoinGroup => match reply.decode::<JoinGroupRequest>()? {
                joined if joined.error_code == 0 => return Ok(self.handle_join(joined, context)),
                refused if refused.error_code == ErrorCode::MEMBER_ID_REQUIRED.number() => {
                    self.id = refused.member_id.to_string();
                    return Ok(Verdict::Proceed);
                }
                refused => refused.error_code,
            },
            ApiKey::SyncGroup => match reply.decode::<SyncGroupRequest>()? {
                synced if synced.error_code == 0 => return self.handle_sync(&synced.assignment, context),
                refused => {
                    self.phase = Phase::Joining;
                    refused.error_code
                }
            },
            _ => reply.decode::<HeartbeatRequest>()?.error_code,
        };
        Ok(match ErrorCode::new(code) {
            None | Some(ErrorCode::REBALANCE_IN_PROGRESS) if self.is_in_doubt => {
                self.is_in_doubt = false;
                Verdict::Alive
            }
            // The round has ended meanwhile, and a join fetches its result.
            Some(ErrorCode::ILLEGAL_GENERATION) if self.is_in_doubt => {
                self.is_in_doubt = false;
                Verdict::Proceed
            }
            None | Some(ErrorCode::REBALANCE_IN_PROGRESS) if self.can_commit() => {
                self.heartbeat_at = Some(context.now + context.settings.heartbeat_interval);
                if code != 0 || self.follow_up_at.is_some_and(|at| at <= context.now) {
                    self.rejoin(context);
                }
                Verdict::Alive
            }
            Some(code) if self.handle_group_error(code, context) => Verdict::Retry(code),
            Some(code) => Verdict::of(code, None),
            None => Verdict::Proceed,
        })
    }

    fn note_lost_request(&mut self) {
        (self.phase, self.is_in_doubt) = (Phase::Joining, true);
    }

    fn handle_commit_error(&mut self, code: ErrorCode, context: &mut Context<'_>) -> bool {
        match code {
            // Between the two joins of a cooperative rebalance that need not mean that the partitions are lost.
            ErrorCode::ILLEGAL_GENERATION => self.heartbeat_at = None,
            _ => _ = self.handle_group_error(code, context),
        }
        false
    }

    fn start_over(&mut self, context: &mut Context<'_>) {
        context.ownership.lose();
        (self.phase, self.generation) = (Phase::Joining, None);
    }

    fn send_leave(&self, to: &mut Connection, context: &mut Context<'_>, io: &mut Io) -> Result<bool, ConnectionError> {
        // A static member's place is kept for its session, so that a restart moves nothing.
        if context.settings.instance_id.is_some() {
            return Ok(false);
        }
        let request = LeaveGroupRequest::default().with_group_id(group_id(context.group));
        to.request(&request.with_member_id(text(&self.id)), context.now, io).map(|()| true)
    }

    fn has_joined(&self) -> bool {
        !self.id.is_empty()
    }
}

impl ClassicMember {
    fn is_outdated(&self, context: &Context<'_>) -> bool {
        let has_changed =
            |(counts, after): &(_, u64)| context.topics.is_newer_than(*after) && *counts != context.topics.led_counts();
        self.subscribed != self.joined_with || self.assigned_by.as_ref().is_some_and(has_changed)
    }

    fn rejoin(&mut self, context: &mut Context<'_>) {
        if let Phase::Stable = self.phase {
            let is_cooperative = context.settings.assignors.iter().all(|&it| it == Assignor::CooperativeSticky);
            context.ownership.keep_only(|partition| is_cooperative && self.subscribed.contains(partition.topic()));
            self.phase = Phase::Revoking;
        }
    }

    /// Returns whether the code is one of those that have a member join again.
    fn handle_group_error(&mut self, code: ErrorCode, context: &mut Context<'_>) -> bool {
        match code {
            ErrorCode::REBALANCE_IN_PROGRESS => self.rejoin(context),
            ErrorCode::ILLEGAL_GENERATION => self.start_over(context),
            ErrorCode::UNKNOWN_MEMBER_ID => {
                self.id.clear();
                self.start_over(context);
            }
            _ => return false,
        }
        true
    }

    fn join_request(&self, context: &Context<'_>) -> JoinGroupRequest {
        let owned = context.ownership.owned.iter().map(|it| (it, it.partition));
        let subscription = Subscription {
            topics: self.subscribed.iter().cloned().collect(),
            owned: by_topic(owned, |topic, numbers| (topic.into(), numbers)).into_iter().collect(),
            generation: self.identity().1,
            rack: context.settings.rack.clone(),
        };
        let protocol = JoinGroupRequestProtocol::default().with_metadata(subscription.encode());
        let protocols = context.settings.assignors.iter().map(|it| protocol.clone().with_name(it.name().into()));
        JoinGroupRequest::default()
            .with_group_id(group_id(context.group))
            .with_session_timeout_ms(context.settings.session_timeout.as_millis() as i32)
            .with_rebalance_timeout_ms(context.settings.max_poll_interval.as_millis() as i32)
            .with_member_id(text(&self.id))
            .with_protocol_type(PROTOCOL_TYPE.into())
            .with_protocols(protocols.collect())
    }

    fn handle_join(&mut self, joined: JoinGroupResponse, context: &mut Context<'_>) -> Verdict {
        let applicants = joined.members.iter().map(|member| {
            let mut subscription = Subscription::decode(&member.metadata)?;
            subscription.topics.retain(|topic| is_topic_name(topic));
            let instance = member.group_instance_id.as_ref().map(ToString::to_string);
            Ok(Applicant { id: member.member_id.to_string(), instance, subscription })
        });
        let applicants: Vec<_> = match applicants.collect() {
            Ok(applicants) => applicants,
            Err(Malformed(reason)) => {
                let message = Some(format!("another member's subscription is malformed: {reason}").into());
                return Verdict::Fatal(Error::Group { code: ErrorCode::INCONSISTENT_GROUP_PROTOCOL, message });
            }
        };
        (self.id, self.generation) = (joined.member_id.to_string(), Some(joined.generation_id));
        (self.protocol, self.assigned_by, self.follow_up_at) = (joined.protocol_name.unwrap_or_default(), None, None);
        let led: BTreeSet<_> = applicants.iter().flat_map(|it| it.subscription.topics.iter().cloned()).collect();
        let leads = !led.is_empty();
        let after = context.topics.lead(led);
        let applicants = if joined.skip_assignment { Vec::new() } else { applicants };
        self.phase = if leads { Phase::Assigning(after, applicants) } else { Phase::Syncing(Vec::new()) };
        Verdict::Alive
    }

    fn handle_sync(&mut self, assignment: &[u8], context: &mut Context<'_>) -> Result<Verdict, Malformed> {
        let Assignment { partitions, counts } = Assignment::decode(assignment)?;
        // A static leader that has come back gets its old assignment, and nobody has watched the topics meanwhile.
        let is_news =
            |it: &_| self.follow_up_at.is_none() && self.assigned_by.as_ref().is_none_or(|(known, _)| known != it);
        if let Some(counts) = counts.filter(is_news) {
            let led = counts.keys().chain(&self.joined_with).filter(|topic| is_topic_name(topic)).cloned().collect();
            self.assigned_by = Some((counts, context.topics.lead(led)));
        }
        let topics = partitions.into_iter().filter(|(topic, _)| self.joined_with.contains(topic));
        let named = topics.flat_map(|(topic, numbers)| {
            let topic = Arc::<str>::from(topic);
            numbers.into_iter().map(move |number| TopicPartition::new(topic.clone(), number))
        });
        context.ownership.note_generation(&self.id, self.identity().1);
        context.ownership.aim_at(named.collect::<PartitionSet>());
        (self.phase, self.heartbeat_at) = (Phase::Stable, Some(context.now + context.settings.heartbeat_interval));
        // What a cooperative member gives up goes to nobody until it has joined again without it.
        if !context.ownership.is_settled() || self.is_outdated(context) {
            self.rejoin(context);
        }
        Ok(Verdict::Alive)
    }
}
