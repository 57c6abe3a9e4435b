//! The requests to the coordinators, and what their replies come to. A request's version is what chooses the protocol.

use std::collections::BTreeMap;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, GroupId, InitProducerIdRequest, TransactionalId,
    TxnOffsetCommitRequest,
};

use super::open::OpenTransaction;
use crate::client::{Connection, ConnectionError, CoordinatorKind};
use crate::producer::message::GroupOffsets;
use crate::producer::message::transaction::{TopicPartition, TransactionEpoch, TransactionProtocol, TransactionResult};
use crate::producer::settings::ProducerSettings;
use crate::protocol::batch::ProducerId;
use crate::protocol::{ErrorCode, Malformed, Reply, topic_name};
use crate::runtime::{Instant, Io};

/// Of EndTxn and TxnOffsetCommit.
const FIRST_VERSION_OF_V2: i16 = 5;
/// Of InitProducerId. An older one cannot say which epoch it has, so it would take the id back from a successor.
const FIRST_VERSION_THAT_RENEWS: i16 = 3;
/// Of TxnOffsetCommit.
const FIRST_VERSION_WITH_MEMBERS: i16 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    InitProducerId,
    /// This many of those that wait.
    AddPartitions(usize),
    AddGroup,
    /// For this many partitions.
    CommitOffsets(usize),
    End(TransactionResult),
}

impl Request {
    pub fn kind(self) -> CoordinatorKind {
        if matches!(self, Self::CommitOffsets(_)) { CoordinatorKind::Group } else { CoordinatorKind::Transaction }
    }

    /// `current` is the transaction that the request was chosen for, unless that is `InitProducerId`.
    pub fn send(
        self,
        settings: &ProducerSettings,
        epoch: Option<TransactionEpoch>,
        current: Option<&OpenTransaction>,
        connection: &mut Connection,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        let (has_epoch, protocol) = (epoch.is_some(), epoch.map(|epoch| epoch.protocol).unwrap_or_default());
        let name = TransactionalId(settings.transactional_id.clone().unwrap_or_default().into());
        let ProducerId { id, epoch } = epoch.map_or(ProducerId { id: -1, epoch: -1 }, |epoch| epoch.producer);
        let of_protocol = |oldest| match protocol {
            TransactionProtocol::Classic => oldest..=FIRST_VERSION_OF_V2 - 1,
            TransactionProtocol::V2 => FIRST_VERSION_OF_V2..=FIRST_VERSION_OF_V2,
        };
        let current = || current.expect("the request was chosen for a transaction");
        match self {
            Self::InitProducerId => {
                let request = InitProducerIdRequest::default()
                    .with_transactional_id(Some(name))
                    .with_transaction_timeout_ms(settings.transaction_timeout.as_millis() as i32)
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch);
                let oldest = if has_epoch { FIRST_VERSION_THAT_RENEWS } else { 0 };
                connection.request_within(&request, oldest..=i16::MAX, now, io)
            }
            Self::AddPartitions(_) => {
                let request = AddPartitionsToTxnRequest::default()
                    .with_v3_and_below_transactional_id(name)
                    .with_v3_and_below_producer_id(id.into())
                    .with_v3_and_below_producer_epoch(epoch)
                    .with_v3_and_below_topics(by_topic(&current().to_add));
                connection.request(&request, now, io)
            }
            Self::AddGroup => {
                let request = AddOffsetsToTxnRequest::default()
                    .with_transactional_id(name)
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch)
                    .with_group_id(GroupId(current().offsets[0].offsets.group.clone().into()));
                connection.request(&request, now, io)
            }
            Self::CommitOffsets(_) => {
                let offsets = &current().offsets[0].offsets;
                let request = offset_commit(offsets)
                    .with_transactional_id(name)
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch);
                let names_member = offsets.member.is_some() || offsets.instance_id.is_some();
                let oldest = if names_member { FIRST_VERSION_WITH_MEMBERS } else { 0 };
                connection.request_within(&request, of_protocol(oldest), now, io)
            }
            Self::End(result) => {
                let request = EndTxnRequest::default()
                    .with_transactional_id(name)
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch)
                    .with_committed(result == TransactionResult::Commit);
                connection.request_within(&request, of_protocol(0), now, io)
            }
        }
    }
}

fn by_topic(partitions: &[TopicPartition]) -> Vec<AddPartitionsToTxnTopic> {
    let mut topics = BTreeMap::<&str, Vec<i32>>::new();
    for TopicPartition { topic, partition } in partitions {
        topics.entry(&topic.name).or_default().push(*partition as i32);
    }
    let topic =
        |(name, partitions)| AddPartitionsToTxnTopic::default().with_name(topic_name(name)).with_partitions(partitions);
    topics.into_iter().map(topic).collect()
}

fn offset_commit(offsets: &GroupOffsets) -> TxnOffsetCommitRequest {
    let partition = |name: &String, (&index, &next): (&u32, &i64)| {
        let (epoch, metadata) = offsets.details.get(&(name.clone(), index)).cloned().unwrap_or((-1, String::new()));
        let item = TxnOffsetCommitRequestPartition::default().with_partition_index(index as i32);
        item.with_committed_offset(next)
            .with_committed_leader_epoch(epoch)
            .with_committed_metadata(Some(metadata.into()))
    };
    let topics = offsets.topics.iter().map(|(name, partitions)| {
        let partitions = partitions.iter().map(|it| partition(name, it)).collect();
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

/// What a coordinator answered: its error, or else the id and epoch if the reply has any that are valid.
pub(super) type Answer = Result<Result<ProducerId, Malformed>, ErrorCode>;

pub(super) fn decode(request: Request, reply: Reply) -> Result<Answer, Malformed> {
    let (code, id, epoch) = match request {
        Request::InitProducerId => {
            let reply = reply.decode::<InitProducerIdRequest>()?;
            (ErrorCode::new(reply.error_code), reply.producer_id.0, reply.producer_epoch)
        }
        Request::End(_) => {
            let reply = reply.decode::<EndTxnRequest>()?;
            (ErrorCode::new(reply.error_code), reply.producer_id.0, reply.producer_epoch)
        }
        Request::AddGroup => (ErrorCode::new(reply.decode::<AddOffsetsToTxnRequest>()?.error_code), -1, -1),
        Request::AddPartitions(count) => {
            let topics = reply.decode::<AddPartitionsToTxnRequest>()?.results_by_topic_v3_and_below;
            let results = topics.iter().flat_map(|topic| &topic.results_by_partition);
            (decisive_error(results.map(|result| result.partition_error_code).collect(), count)?, -1, -1)
        }
        Request::CommitOffsets(count) => {
            let topics = reply.decode::<TxnOffsetCommitRequest>()?.topics;
            let results = topics.iter().flat_map(|topic| &topic.partitions);
            (decisive_error(results.map(|result| result.error_code).collect(), count)?, -1, -1)
        }
    };
    Ok(code.map_or(Ok(ProducerId::new(id, epoch)), Err))
}

/// The one of the partitions' errors that decides for the whole request.
pub(super) fn decisive_error(codes: Vec<i16>, partitions_asked: usize) -> Result<Option<ErrorCode>, Malformed> {
    if codes.len() != partitions_asked {
        return Err(Malformed("its partitions are not those of the request"));
    }
    let errors = codes.into_iter().filter_map(ErrorCode::new);
    Ok(errors.min_by_key(|&code| (code == ErrorCode::OPERATION_NOT_ATTEMPTED, code.is_retriable())))
}

#[cfg(test)]
#[test]
fn a_lasting_error_decides_before_a_passing_one_and_that_before_one_that_only_follows() {
    let decisive = |codes: &[i16]| decisive_error(codes.into(), codes.len()).unwrap().map(ErrorCode::number);
    assert_eq!([&[0][..], &[55, 0, 3], &[55, 3, 29]].map(decisive), [None, Some(3), Some(29)]);
}
