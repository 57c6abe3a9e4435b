//! TxnOffsetCommit, v0 to v5. Groups have no members here, so the generation and the member id are not checked.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::{Call, error_code};
use crate::broker::model::Cluster;
use crate::broker::model::transactions::{Enrolment, OffsetKey, Participant, Producer, Role};

impl Cluster {
    pub(super) fn txn_offset_commit(
        &mut self,
        call: Call,
        request: &TxnOffsetCommitRequest,
    ) -> TxnOffsetCommitResponse {
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|entry| {
                let result = call.attempt(|| {
                    self.hold_offset(call, request, &topic.name, entry.partition_index, entry.committed_offset)
                });
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(entry.partition_index)
                    .with_error_code(error_code(&result))
            });
            TxnOffsetCommitResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        TxnOffsetCommitResponse::default().with_topics(topics.collect())
    }

    fn hold_offset(
        &mut self,
        call: Call,
        request: &TxnOffsetCommitRequest,
        topic: &str,
        index: i32,
        offset: i64,
    ) -> Result<(), ResponseError> {
        let partition = self.topics.partition_id(topic, index).ok_or(ResponseError::UnknownTopicOrPartition)?;
        let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
        let (name, group, now) = (&request.transactional_id, request.group_id.as_str(), self.now);
        let enrolment = match call.version {
            5.. => Enrolment::Add,
            4 => Enrolment::Verify(ResponseError::TransactionAbortable),
            _ => Enrolment::Verify(ResponseError::InvalidTxnState),
        };
        let coordinator = self.coordinator_at(call.node, Role::Groups)?;
        coordinator.enrol(name, producer, Participant::Group(group), enrolment, now).map_err(|error| match error {
            ResponseError::ProducerFenced => ResponseError::InvalidProducerEpoch,
            ResponseError::ConcurrentTransactions if call.version < 5 => ResponseError::CoordinatorNotAvailable,
            error => error,
        })?;
        coordinator.hold_offset(name, OffsetKey { group: group.to_owned(), partition }, offset)
    }
}
