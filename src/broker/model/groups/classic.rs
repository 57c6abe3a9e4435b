//! A group under the classic protocol, whose leader assigns.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse, SyncGroupRequest};
use kafka_protocol::protocol::StrBytes;

use super::Committer;
use crate::broker::model::{Millis, limits};

const FIRST_VERSION_THAT_NEEDS_AN_ID: i16 = 4;
const FIRST_VERSION_THAT_SKIPS_ASSIGNMENT: i16 = 9;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Stable,
    /// Members that have not joined by then are removed.
    Joining(Millis),
    Syncing,
}

#[derive(Default)]
struct Member {
    instance: Option<StrBytes>,
    protocols: Vec<JoinGroupRequestProtocol>,
    session: Millis,
    rebalance_timeout: Millis,
    expires_at: Millis,
    /// It has a JoinGroup or a SyncGroup waiting, and so does not expire.
    is_waiting: bool,
    joined: Option<JoinGroupResponse>,
    assignment: Bytes,
}

#[derive(Default)]
pub(in crate::broker::model) struct ClassicGroup {
    state: State,
    generation: i32,
    protocol_type: StrBytes,
    protocol: StrBytes,
    leader: StrBytes,
    members: BTreeMap<StrBytes, Member>,
    ids_given: u64,
    /// Ids that have been given out, and until when they can join.
    invited: BTreeMap<StrBytes, Millis>,
}

impl ClassicGroup {
    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    /// Returns the member's id, and whether it has joined or must come again with that.
    pub fn join(
        &mut self,
        request: &JoinGroupRequest,
        version: i16,
        now: Millis,
    ) -> Result<(StrBytes, bool), ResponseError> {
        let (mut id, instance) = (request.member_id.clone(), &request.group_instance_id);
        let former = self.id_of(instance.as_deref());
        let others = || self.members.iter().filter(|(it, _)| **it != id && Some(*it) != former.as_ref()).map(|it| it.1);
        let is_shared = request.protocols.iter().any(|protocol| others().all(|it| it.offers(&protocol.name)));
        if request.session_timeout_ms <= 0 {
            return Err(InvalidSessionTimeout);
        } else if !is_shared || others().next().is_some() && request.protocol_type != self.protocol_type {
            return Err(InconsistentGroupProtocol);
        }
        let is_new = id.is_empty();
        if is_new {
            if self.members.len() + self.invited.len() >= limits::MEMBERS {
                return Err(GroupMaxSizeReached);
            }
            self.ids_given += 1;
            id = format!("member-{}", self.ids_given).into();
            if instance.is_none() && version >= FIRST_VERSION_THAT_NEEDS_AN_ID {
                self.invited.insert(id.clone(), now + Millis::from(request.session_timeout_ms));
                return Ok((id, false));
            }
        } else if self.invited.remove(&id).is_none() {
            self.member(&id, instance.as_deref())?;
        }
        let former = former.filter(|_| is_new);
        let returning = former.as_ref().and_then(|former| self.members.remove(former));
        let fits = request.protocols.iter().any(|protocol| protocol.name == self.protocol);
        let takes_its_place = returning.is_some() && fits && self.state == State::Stable;
        let member = self.members.entry(id.clone()).or_insert(returning.unwrap_or_default());
        let is_unchanged =
            !is_new && member.protocols == request.protocols && (id != self.leader || self.state == State::Syncing);
        (member.instance, member.protocols) = (instance.clone(), request.protocols.clone());
        (member.session, member.rebalance_timeout) =
            (request.session_timeout_ms.into(), request.rebalance_timeout_ms.into());
        (member.expires_at, member.joined) = (now + member.session, None);
        self.protocol_type = request.protocol_type.clone();
        // A static leader that returns must not assign. If it cannot be told so, it is not told that it leads.
        let leads_again = former.as_ref() == Some(&self.leader);
        let skips = leads_again && version >= FIRST_VERSION_THAT_SKIPS_ASSIGNMENT;
        if skips {
            self.leader = id.clone();
        }
        let joined = (takes_its_place || is_unchanged && !matches!(self.state, State::Joining(_)))
            .then(|| self.result_for(&id).with_skip_assignment(skips));
        if leads_again {
            self.leader = id.clone();
        }
        if joined.is_none() {
            self.begin_rebalance(now);
        }
        self.members
            .entry(id.clone())
            .and_modify(|member| (member.is_waiting, member.joined) = (joined.is_none(), joined));
        self.advance(now);
        Ok((id, true))
    }

    /// `None` while the rebalance goes on.
    pub fn joined(&self, id: &StrBytes) -> Result<Option<JoinGroupResponse>, ResponseError> {
        Ok(self.members.get(id).ok_or(UnknownMemberId)?.joined.clone())
    }

    /// `None` until the leader has assigned. It can be called again.
    pub fn sync(&mut self, request: &SyncGroupRequest, now: Millis) -> Result<Option<Bytes>, ResponseError> {
        self.heartbeat(&request.member_id, request.group_instance_id.as_deref(), request.generation_id, now)?;
        if self.state == State::Syncing && request.member_id == self.leader {
            for (id, member) in &mut self.members {
                let given = request.assignments.iter().find(|assignment| assignment.member_id == *id);
                member.assignment = given.map(|it| Bytes::copy_from_slice(&it.assignment)).unwrap_or_default();
                (member.is_waiting, member.expires_at) = (false, now + member.session);
            }
            self.state = State::Stable;
        }
        let member = self.members.get_mut(&request.member_id).ok_or(UnknownMemberId)?;
        member.is_waiting = self.state == State::Syncing;
        Ok((!member.is_waiting).then(|| member.assignment.clone()))
    }

    pub fn heartbeat(
        &mut self,
        id: &StrBytes,
        instance: Option<&str>,
        generation: i32,
        now: Millis,
    ) -> Result<(), ResponseError> {
        self.member(id, instance)?;
        if generation != self.generation {
            return Err(IllegalGeneration);
        }
        self.members.entry(id.clone()).and_modify(|member| member.expires_at = now + member.session);
        if let State::Joining(_) = self.state { Err(RebalanceInProgress) } else { Ok(()) }
    }

    pub fn leave(&mut self, id: &StrBytes, now: Millis) -> Result<(), ResponseError> {
        if self.invited.remove(id).is_none() {
            self.members.remove(id).ok_or(UnknownMemberId)?;
            self.begin_rebalance(now);
            self.advance(now);
        }
        Ok(())
    }

    pub fn check_commit(&self, committer: &Committer<'_>) -> Result<(), ResponseError> {
        self.member(&committer.member.to_owned().into(), committer.instance)?;
        if committer.generation != self.generation {
            return Err(IllegalGeneration);
        }
        if self.state == State::Syncing && !committer.is_transactional { Err(RebalanceInProgress) } else { Ok(()) }
    }

    /// When a waiting request may next have its answer, if nothing else happens.
    pub fn next_deadline(&self) -> Millis {
        let round = if let State::Joining(deadline) = self.state { deadline } else { Millis::MAX };
        self.members.values().filter(|it| !it.is_waiting).map(|it| it.expires_at).fold(round, Millis::min)
    }

    pub fn advance(&mut self, now: Millis) {
        self.invited.retain(|_, until| now < *until);
        let (count, is_over) = (self.members.len(), matches!(self.state, State::Joining(deadline) if deadline <= now));
        self.members.retain(|_, member| member.is_waiting || !is_over && now < member.expires_at);
        if self.members.len() < count {
            self.begin_rebalance(now);
        }
        if matches!(self.state, State::Joining(_)) && self.members.values().all(|member| member.is_waiting) {
            self.end_round(now);
        }
    }

    fn begin_rebalance(&mut self, now: Millis) {
        if !matches!(self.state, State::Joining(_)) {
            let longest = self.members.values().map(|member| member.rebalance_timeout).max();
            self.state = State::Joining(now + longest.unwrap_or(0).max(1));
            for member in self.members.values_mut().filter(|member| member.is_waiting) {
                (member.is_waiting, member.expires_at) = (false, now + member.session);
            }
        }
    }

    fn end_round(&mut self, now: Millis) {
        self.generation += 1;
        let Some((leader, its)) = self.members.get_key_value(&self.leader).or(self.members.first_key_value()) else {
            self.state = State::Stable;
            return;
        };
        let shared = its.protocols.iter().find(|protocol| self.members.values().all(|it| it.offers(&protocol.name)));
        (self.leader, self.protocol) = (leader.clone(), shared.map(|it| it.name.clone()).unwrap_or_default());
        self.state = State::Syncing;
        let results: Vec<_> = self.members.keys().map(|id| self.result_for(id)).collect();
        for (member, result) in self.members.values_mut().zip(results) {
            (member.joined, member.is_waiting, member.expires_at) = (Some(result), false, now + member.session);
        }
    }

    fn result_for(&self, id: &StrBytes) -> JoinGroupResponse {
        let members = self.members.iter().filter(|_| *id == self.leader).map(|(id, member)| {
            let offer = member.protocols.iter().find(|protocol| protocol.name == self.protocol);
            JoinGroupResponseMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance.clone())
                .with_metadata(offer.map(|it| it.metadata.clone()).unwrap_or_default())
        });
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(Some(self.protocol.clone()))
            .with_leader(self.leader.clone())
            .with_member_id(id.clone())
            .with_members(members.collect())
    }

    fn id_of(&self, instance: Option<&str>) -> Option<StrBytes> {
        let is_it = |member: &Member| instance.is_some() && member.instance.as_deref() == instance;
        self.members.iter().find(|(_, member)| is_it(member)).map(|(id, _)| id.clone())
    }

    fn member(&self, id: &StrBytes, instance: Option<&str>) -> Result<&Member, ResponseError> {
        match self.id_of(instance) {
            Some(holder) if holder != *id => Err(FencedInstanceId),
            _ => self.members.get(id).ok_or(UnknownMemberId),
        }
    }
}

impl Member {
    fn offers(&self, protocol: &StrBytes) -> bool {
        self.protocols.iter().any(|offer| offer.name == *protocol)
    }
}
