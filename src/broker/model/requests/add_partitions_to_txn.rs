//! AddPartitionsToTxn, v0 to v3. Later versions are advertised, as in Kafka, but are for brokers only.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::Call;
use crate::broker::model::Cluster;
use crate::broker::model::transactions::{Enrolment, Participant, Producer, Role};

impl Cluster {
    pub(super) fn add_partitions_to_txn(
        &mut self,
        call: Call,
        request: &AddPartitionsToTxnRequest,
    ) -> AddPartitionsToTxnResponse {
        let name = &request.v3_and_below_transactional_id;
        let producer = Producer { id: request.v3_and_below_producer_id.0, epoch: request.v3_and_below_producer_epoch };
        let (topics, now) = (&request.v3_and_below_topics, self.now);
        let result = call.attempt(|| {
            let listed = topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.name, index)));
            let ids: Option<Vec<_>> = listed.map(|(topic, index)| self.topics.partition_id(topic, index)).collect();
            // All are added, or none.
            let ids = ids.ok_or(ResponseError::OperationNotAttempted)?;
            let coordinator = self.coordinator_at(call.node, Role::Transactions)?;
            ids.into_iter()
                .try_for_each(|id| coordinator.enrol(name, producer, Participant::Partition(id), Enrolment::Add, now))
        });
        let results = topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|&index| {
                let code = match self.topics.partition_id(&topic.name, index) {
                    Some(_) => call.coordinator_code(&result, 2),
                    None => ResponseError::UnknownTopicOrPartition.code(),
                };
                AddPartitionsToTxnPartitionResult::default().with_partition_index(index).with_partition_error_code(code)
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(topic.name.clone())
                .with_results_by_partition(partitions.collect())
        });
        AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect())
    }
}
