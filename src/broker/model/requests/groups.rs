//! The requests of a group's members: JoinGroup, SyncGroup, Heartbeat, LeaveGroup, ConsumerGroupHeartbeat and
//! OffsetCommit.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::offset_commit_response::*;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::transactions::TxnHandler;
use super::{Context, Outcome, error_code};
use crate::broker::model::groups::{ClassicGroup, Committer, Groups};
use crate::broker::model::nodes::Nodes;
use crate::broker::model::storage::{PartitionId, Topics};
use crate::broker::model::transactions::{Coordinator, CoordinatorType, GroupOffset, OffsetKey};
use crate::broker::model::{Millis, Settings};

pub(super) struct GroupHandler<'a> {
    pub context: Context,
    pub groups: &'a mut Groups,
    pub coordinator: &'a mut Coordinator,
    pub nodes: &'a Nodes,
    pub topics: &'a Topics,
}

impl GroupHandler<'_> {
    /// `held` is the member's id, once the request has had its effect and only waits for the other members.
    pub fn join(&mut self, request: &JoinGroupRequest, held: &mut Option<StrBytes>) -> Outcome {
        let (context, refusal) = (self.context, JoinGroupResponse::default().with_protocol_name(Some("".into())));
        let answer = context.with_fault(|| {
            let group = self.classic(&request.group_id, request.member_id.is_empty())?;
            let id = match held
                .clone()
                .map_or_else(|| group.join(request, context.version, context.now), |id| Ok((id, true)))?
            {
                (id, true) => held.insert(id),
                (id, false) => {
                    return Ok(Ok(refusal.clone().with_error_code(MemberIdRequired.code()).with_member_id(id)));
                }
            };
            Ok(group.joined(id)?.ok_or(group.next_deadline()))
        });
        match answer {
            Ok(Ok(response)) => context.reply(&response),
            Ok(Err(until)) => Outcome::Wait { until },
            Err::<_, ResponseError>(error) => context.reply(&refusal.with_error_code(error.code())),
        }
    }

    pub fn sync(&mut self, request: &SyncGroupRequest, held: &mut Option<StrBytes>) -> Outcome {
        let context = self.context;
        *held = Some(request.member_id.clone());
        let answer = context.with_fault(|| {
            let group = self.classic(&request.group_id, false)?;
            Ok(group.sync(request, context.now)?.ok_or(group.next_deadline()))
        });
        let response = SyncGroupResponse::default()
            .with_error_code(error_code(&answer))
            .with_protocol_type(request.protocol_type.clone())
            .with_protocol_name(request.protocol_name.clone());
        match answer.unwrap_or(Ok(Default::default())) {
            Ok(assignment) => context.reply(&response.with_assignment(assignment)),
            Err(until) => Outcome::Wait { until },
        }
    }

    pub fn heartbeat(&mut self, request: &HeartbeatRequest) -> HeartbeatResponse {
        let (context, instance) = (self.context, request.group_instance_id.as_deref());
        let result = context.with_fault(|| {
            self.classic(&request.group_id, false)?.heartbeat(
                &request.member_id,
                instance,
                request.generation_id,
                context.now,
            )
        });
        HeartbeatResponse::default().with_error_code(error_code(&result))
    }

    pub fn leave(&mut self, request: &LeaveGroupRequest) -> LeaveGroupResponse {
        let context = self.context;
        let result =
            context.with_fault(|| self.classic(&request.group_id, false)?.leave(&request.member_id, context.now));
        LeaveGroupResponse::default().with_error_code(error_code(&result))
    }

    pub fn incremental_heartbeat(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
        settings: &Settings,
        number: u64,
    ) -> ConsumerGroupHeartbeatResponse {
        let context = self.context;
        let id =
            if request.member_id.is_empty() { format!("member-{number}").into() } else { request.member_id.clone() };
        let times: (Millis, Millis) = (context.now, context.now.saturating_add(settings.consumer_session));
        let result = context.with_fault(|| {
            self.check_node()?;
            self.groups.incremental(&request.group_id, request.member_epoch == 0)?.heartbeat(
                &id,
                request,
                self.topics,
                times,
            )
        });
        let response = ConsumerGroupHeartbeatResponse::default().with_error_code(error_code(&result));
        let Ok((epoch, assigned)) = result else { return response };
        let assigned: Vec<PartitionId> = assigned.into_iter().collect();
        let topics = assigned.chunk_by(|a, b| a.topic == b.topic).map(|run| {
            TopicPartitions::default()
                .with_topic_id(run[0].topic)
                .with_partitions(run.iter().map(|it| it.index).collect())
        });
        response
            .with_member_id(Some(id))
            .with_member_epoch(epoch)
            .with_heartbeat_interval_ms(settings.consumer_heartbeat.try_into().unwrap_or(i32::MAX))
            .with_assignment((epoch > 0).then(|| Assignment::default().with_topic_partitions(topics.collect())))
    }

    pub fn commit(&mut self, request: &OffsetCommitRequest) -> OffsetCommitResponse {
        let (context, group) = (self.context, request.group_id.as_str());
        let committer = Committer {
            member: &request.member_id,
            instance: request.group_instance_id.as_deref(),
            generation: request.generation_id_or_member_epoch,
            is_transactional: false,
        };
        let admitted = self.check_node().and_then(|()| self.groups.check_commit(group, &committer));
        let results = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|sent| {
                let result = context.with_fault(|| {
                    admitted?;
                    let partition =
                        self.topics.partition_id(&topic.name, sent.partition_index).ok_or(UnknownTopicOrPartition)?;
                    let metadata = sent.committed_metadata.as_deref();
                    let offset = GroupOffset::new(sent.committed_offset, sent.committed_leader_epoch, metadata)?;
                    self.coordinator.commit_offset(OffsetKey { group: group.to_owned(), partition }, offset)
                });
                let answer = OffsetCommitResponsePartition::default().with_partition_index(sent.partition_index);
                answer.with_error_code(error_code(&result))
            });
            OffsetCommitResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        OffsetCommitResponse::default().with_topics(results.collect())
    }

    pub fn transactions(&mut self) -> TxnHandler<'_> {
        let Self { context, groups, coordinator, nodes, topics } = self;
        TxnHandler { context: *context, groups, coordinator, nodes, topics }
    }

    fn classic(&mut self, id: &str, create: bool) -> Result<&mut ClassicGroup, ResponseError> {
        self.check_node().and_then(|()| self.groups.classic(id, create))
    }

    fn check_node(&self) -> Result<(), ResponseError> {
        let is_here = self.coordinator.node(CoordinatorType::Group, self.nodes) == Some(self.context.node);
        if is_here { Ok(()) } else { Err(NotCoordinator) }
    }
}
