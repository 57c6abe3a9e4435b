//! Which request a coordinator gets next, and in which version. The version is what chooses the protocol.

use std::collections::BTreeMap;
use std::time::Instant;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, GroupId, InitProducerIdRequest, TopicName,
    TransactionalId, TxnOffsetCommitRequest,
};

use super::Transactions;
use super::coordinators::{Reach, Role};
use crate::batch::ProducerId;
use crate::connection::Connection;
use crate::control::peers::Peers;
use crate::error::ConnectionError;
use crate::machine::Io;
use crate::message::GroupOffsets;
use crate::message::transaction::{Participant, Protocol, Verdict};

/// Of EndTxn and TxnOffsetCommit.
const FIRST_VERSION_OF_V2: i16 = 5;
/// Of InitProducerId. An older one cannot say which epoch it has, so it would take the id back from a successor.
const FIRST_VERSION_THAT_RENEWS: i16 = 3;
/// Of TxnOffsetCommit.
const FIRST_VERSION_WITH_MEMBERS: i16 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    NewEpoch,
    /// This many of those that wait.
    EnrolPartitions(usize),
    EnrolGroup,
    /// For this many partitions.
    CommitOffsets(usize),
    End(Verdict),
}

impl Call {
    pub fn role(self) -> Role {
        if matches!(self, Self::CommitOffsets(_)) { Role::Group } else { Role::Transaction }
    }
}

impl Transactions {
    /// Returns when to try again, if no event comes first.
    pub(super) fn make_call(&mut self, peers: &mut Peers, now: Instant, io: &mut Io) -> Option<Instant> {
        let call = self.next_call()?;
        let job = self.current.as_ref().and_then(|current| current.offsets.front());
        let key = job.filter(|_| call.role() == Role::Group).map_or(&self.id, |job| &job.offsets.group);
        let sent = match self.coordinators.reach(call.role(), key, peers, now, io) {
            Ok(Reach::Wait(until)) => return until,
            Ok(Reach::Ready(peer)) => self.send(call, peers.connection(peer), now, io),
            Err(error) => Err(error),
        };
        if let Err(error) = sent {
            // The broker is too old for the request.
            self.fail_at(call.role(), error.into());
            return Some(now);
        }
        self.in_flight = Some(call);
        self.coordinators.note_call(call.role());
        if let Some(current) = &mut self.current {
            current.start(self.config.transaction_timeout, now);
            current.possible_commits += u32::from(call == Call::End(Verdict::Commit));
        }
        None
    }

    fn next_call(&self) -> Option<Call> {
        if self.in_flight.is_some() || self.fatal.is_some() {
            return None;
        }
        let Some(current) = &self.current else {
            // A spent epoch is renewed at once: asked later, the coordinator might abort a successor's transaction.
            let is_wanted = self.next.is_some() || self.epoch.is_some() && self.close_by.is_none();
            return (is_wanted && self.usable_epoch().is_none()).then_some(Call::NewEpoch);
        };
        match (current.verdict(), current.offsets.front()) {
            (Some(verdict), _) => (current.has_started && !current.has_ended).then_some(Call::End(verdict)),
            _ if current.doom.is_some() => None,
            _ if !current.to_enrol.is_empty() => Some(Call::EnrolPartitions(current.to_enrol.len())),
            (_, Some(job)) if !job.is_enrolled && self.protocol() == Protocol::Classic => Some(Call::EnrolGroup),
            (_, job) => Some(Call::CommitOffsets(job?.offsets.topics.values().map(BTreeMap::len).sum())),
        }
    }

    pub(super) fn protocol(&self) -> Protocol {
        self.epoch.map_or(Protocol::Classic, |epoch| epoch.protocol)
    }

    fn send(&self, call: Call, connection: &mut Connection, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        let name = TransactionalId(self.id.clone().into());
        let ProducerId { id, epoch } = self.epoch.map_or(ProducerId { id: -1, epoch: -1 }, |epoch| epoch.producer);
        let of_protocol = |oldest| match self.protocol() {
            Protocol::Classic => oldest..=FIRST_VERSION_OF_V2 - 1,
            Protocol::V2 => FIRST_VERSION_OF_V2..=FIRST_VERSION_OF_V2,
        };
        let current = || self.current.as_ref().expect("the call was chosen for a transaction");
        match call {
            Call::NewEpoch => {
                let request = InitProducerIdRequest::default()
                    .with_transactional_id(Some(name))
                    .with_transaction_timeout_ms(self.config.transaction_timeout.as_millis() as i32)
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch);
                let oldest = if self.epoch.is_some() { FIRST_VERSION_THAT_RENEWS } else { 0 };
                connection.request_within(&request, oldest..=i16::MAX, now, io)
            }
            Call::EnrolPartitions(_) => {
                let request = AddPartitionsToTxnRequest::default()
                    .with_v3_and_below_transactional_id(name)
                    .with_v3_and_below_producer_id(id.into())
                    .with_v3_and_below_producer_epoch(epoch)
                    .with_v3_and_below_topics(by_topic(&current().to_enrol));
                connection.request(&request, now, io)
            }
            Call::EnrolGroup => {
                let request = AddOffsetsToTxnRequest::default()
                    .with_transactional_id(name)
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch)
                    .with_group_id(GroupId(current().offsets[0].offsets.group.clone().into()));
                connection.request(&request, now, io)
            }
            Call::CommitOffsets(_) => {
                let offsets = &current().offsets[0].offsets;
                let request = offset_commit(offsets)
                    .with_transactional_id(name)
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch);
                let names_member = offsets.member.is_some() || offsets.instance_id.is_some();
                let oldest = if names_member { FIRST_VERSION_WITH_MEMBERS } else { 0 };
                connection.request_within(&request, of_protocol(oldest), now, io)
            }
            Call::End(verdict) => {
                let request = EndTxnRequest::default()
                    .with_transactional_id(name)
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch)
                    .with_committed(verdict == Verdict::Commit);
                connection.request_within(&request, of_protocol(0), now, io)
            }
        }
    }
}

fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

fn by_topic(participants: &[Participant]) -> Vec<AddPartitionsToTxnTopic> {
    let mut topics = BTreeMap::<&str, Vec<i32>>::new();
    for Participant { table, partition } in participants {
        topics.entry(&table.name).or_default().push(*partition as i32);
    }
    let topic =
        |(name, partitions)| AddPartitionsToTxnTopic::default().with_name(topic_name(name)).with_partitions(partitions);
    topics.into_iter().map(topic).collect()
}

fn offset_commit(offsets: &GroupOffsets) -> TxnOffsetCommitRequest {
    let partition = |(&index, &next): (&u32, &i64)| {
        TxnOffsetCommitRequestPartition::default().with_partition_index(index as i32).with_committed_offset(next)
    };
    let topics = offsets.topics.iter().map(|(name, partitions)| {
        let partitions = partitions.iter().map(partition).collect();
        TxnOffsetCommitRequestTopic::default().with_name(topic_name(name)).with_partitions(partitions)
    });
    let (member, generation) = offsets.member.clone().unwrap_or((String::new(), -1));
    TxnOffsetCommitRequest::default()
        .with_group_id(GroupId(offsets.group.clone().into()))
        .with_member_id(member.into())
        .with_generation_id(generation)
        .with_group_instance_id(offsets.instance_id.clone().map(Into::into))
        .with_topics(topics.collect())
}
