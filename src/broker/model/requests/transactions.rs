//! The requests of a transaction: InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn, TxnOffsetCommit and EndTxn.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::add_partitions_to_txn_response::*;
use kafka_protocol::messages::txn_offset_commit_response::*;
use kafka_protocol::messages::*;

use super::{Context, error_code};
use crate::broker::model::groups::{Committer, Groups};
use crate::broker::model::nodes::Nodes;
use crate::broker::model::storage::Topics;
use crate::broker::model::transactions::{
    Coordinator, CoordinatorType, GroupOffset, IfAbsent, OffsetKey, Participant, ProducerEpoch, Protocol, TxnResult,
};

pub(super) struct TxnHandler<'a> {
    pub context: Context,
    pub groups: &'a Groups,
    pub coordinator: &'a mut Coordinator,
    pub nodes: &'a Nodes,
    pub topics: &'a Topics,
}

impl TxnHandler<'_> {
    pub fn init_producer_id(&mut self, request: &InitProducerIdRequest) -> InitProducerIdResponse {
        let context = self.context;
        let sent = ProducerEpoch { id: request.producer_id.0, epoch: request.producer_epoch };
        let current = Some(sent).filter(|&sent| sent != ProducerEpoch::NONE);
        let timeout = request.transaction_timeout_ms.into();
        let result = context.with_fault(|| match &request.transactional_id {
            _ if (sent.id == ProducerEpoch::NONE.id) != (sent.epoch == ProducerEpoch::NONE.epoch) => {
                Err(InvalidRequest)
            }
            None => Ok(self.coordinator.ids.fresh()),
            Some(id) => self.coordinator(CoordinatorType::Transaction)?.init(id, timeout, current, context.now),
        });
        let producer = result.unwrap_or(ProducerEpoch::NONE);
        InitProducerIdResponse::default()
            .with_error_code(self.error_code(&result, 4))
            .with_producer_id(producer.id.into())
            .with_producer_epoch(producer.epoch)
    }

    /// Versions after 3 are advertised, as in Kafka, but are for brokers only.
    pub fn add_partitions(&mut self, request: &AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse {
        let (context, id, wanted) =
            (self.context, &request.v3_and_below_transactional_id, &request.v3_and_below_topics);
        let producer =
            ProducerEpoch { id: request.v3_and_below_producer_id.0, epoch: request.v3_and_below_producer_epoch };
        let result = context.with_fault(|| {
            let listed = wanted.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.name, index)));
            let found: Option<Vec<_>> = listed
                .map(|(topic, index)| {
                    self.topics.partition_id(topic, index).map(|_| Participant::Partition(topic, index))
                })
                .collect();
            // All are added, or none.
            let mut partitions = found.ok_or(OperationNotAttempted)?.into_iter();
            let coordinator = self.coordinator(CoordinatorType::Transaction)?;
            partitions.try_for_each(|partition| coordinator.add(id, producer, partition, IfAbsent::Add, context.now))
        });
        let results = wanted.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|&index| {
                let code = match self.topics.partition_id(&topic.name, index) {
                    Some(_) => self.error_code(&result, 2),
                    None => UnknownTopicOrPartition.code(),
                };
                AddPartitionsToTxnPartitionResult::default().with_partition_index(index).with_partition_error_code(code)
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(topic.name.clone())
                .with_results_by_partition(partitions.collect())
        });
        AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect())
    }

    pub fn add_offsets(&mut self, request: &AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
        let (context, id, group) = (self.context, &request.transactional_id, Participant::Group(&request.group_id));
        let producer = ProducerEpoch { id: request.producer_id.0, epoch: request.producer_epoch };
        let result = context.with_fault(|| {
            self.coordinator(CoordinatorType::Transaction)?.add(id, producer, group, IfAbsent::Add, context.now)
        });
        AddOffsetsToTxnResponse::default().with_error_code(self.error_code(&result, 2))
    }

    pub fn commit_offsets(&mut self, request: &TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
        let (context, id, group) = (self.context, &request.transactional_id, request.group_id.as_str());
        let producer = ProducerEpoch { id: request.producer_id.0, epoch: request.producer_epoch };
        let if_absent = match context.version {
            5.. => IfAbsent::Add,
            4 => IfAbsent::Fail(TransactionAbortable),
            _ => IfAbsent::Fail(InvalidTxnState),
        };
        let as_commit_error = |error| match error {
            ProducerFenced => InvalidProducerEpoch,
            ConcurrentTransactions if context.version < 5 => CoordinatorNotAvailable,
            error => error,
        };
        let (member, instance) = (request.member_id.as_str(), request.group_instance_id.as_deref());
        let committer = Committer { member, instance, generation: request.generation_id, is_transactional: true };
        let admitted = self.groups.check_commit(group, &committer);
        let mut add_offset = |topic: &str, index, offset| {
            let partition = self.topics.partition_id(topic, index).ok_or(UnknownTopicOrPartition)?;
            let coordinator = self.coordinator(CoordinatorType::Group)?;
            coordinator
                .add(id, producer, Participant::Group(group), if_absent, context.now)
                .map_err(as_commit_error)?;
            admitted?;
            coordinator.add_offset(id, OffsetKey { group: group.to_owned(), partition }, offset)
        };
        let results = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|sent| {
                let offset = GroupOffset::new(
                    sent.committed_offset,
                    sent.committed_leader_epoch,
                    sent.committed_metadata.as_deref(),
                );
                let result = context.with_fault(|| add_offset(&topic.name, sent.partition_index, offset?));
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(sent.partition_index)
                    .with_error_code(error_code(&result))
            });
            TxnOffsetCommitResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        TxnOffsetCommitResponse::default().with_topics(results.collect())
    }

    /// As in Kafka, the request's version chooses the protocol.
    pub fn end(&mut self, request: &EndTxnRequest) -> EndTxnResponse {
        let (context, id) = (self.context, &request.transactional_id);
        let producer = ProducerEpoch { id: request.producer_id.0, epoch: request.producer_epoch };
        let result = if request.committed { TxnResult::Commit } else { TxnResult::Abort };
        let protocol = if context.version >= 5 { Protocol::V2 } else { Protocol::Classic };
        let ended = context.with_fault(|| {
            self.coordinator(CoordinatorType::Transaction)?.end(id, producer, result, protocol, context.now)
        });
        let next = ended.unwrap_or(ProducerEpoch::NONE);
        EndTxnResponse::default()
            .with_error_code(self.error_code(&ended, 2))
            .with_producer_id(next.id.into())
            .with_producer_epoch(next.epoch)
    }

    /// Fails unless the request came to the coordinator of this kind.
    fn coordinator(&mut self, kind: CoordinatorType) -> Result<&mut Coordinator, ResponseError> {
        let is_here = self.coordinator.node(kind, self.nodes) == Some(self.context.node);
        if is_here { Ok(self.coordinator) } else { Err(NotCoordinator) }
    }

    /// Versions before `fenced_since` get INVALID_PRODUCER_EPOCH in place of PRODUCER_FENCED.
    fn error_code<T>(&self, result: &Result<T, ResponseError>, fenced_since: i16) -> i16 {
        match result {
            Err(ProducerFenced) if self.context.version < fenced_since => InvalidProducerEpoch.code(),
            _ => error_code(result),
        }
    }
}
