//! Produce, v3 to v13. Replication takes no time, so acks=all never waits.

mod append;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::TopicProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use kafka_protocol::protocol::StrBytes;

use super::{Call, Outcome};
use crate::broker::model::batch::{self, Checked, Refusal};
use crate::broker::model::nodes::broker_id;
use crate::broker::model::storage::{PartitionId, Topic, Topics};
use crate::broker::model::{Api, Checks, Cluster, Fault, Release};
use append::Placed;

pub(super) const FIRST_VERSION_BY_ID: i16 = 13;

/// A request whose batches have been checked on their own.
#[derive(Debug)]
pub(super) struct Produce {
    request: ProduceRequest,
    version: i16,
    /// One for each partition of each topic in the request.
    batches: Vec<Vec<Result<Checked, Refusal>>>,
}

impl Produce {
    pub fn check(request: ProduceRequest, version: i16, checks: Checks, scratch: &mut Vec<u8>) -> Self {
        let check_topic = |topic: &TopicProduceData| {
            let fields = topic.partition_data.iter().map(|data| data.records.as_deref().unwrap_or_default());
            fields.map(|bytes| batch::check(bytes, version, checks, scratch)).collect()
        };
        let mut batches: Vec<Vec<_>> = request.topic_data.iter().map(check_topic).collect();
        if let Err(error) = check_transaction(&request, &batches) {
            batches.iter_mut().for_each(|topic| topic.fill(Err(error.into())));
        }
        Self { request, version, batches }
    }

    pub fn carries(&self, topics: &Topics, name: &str, index: u32) -> bool {
        self.request.topic_data.iter().any(|data| {
            self.find(topics, data).is_ok_and(|topic| topic.name == name)
                && data.partition_data.iter().any(|data| data.index as u32 == index)
        })
    }

    fn find<'a>(&self, topics: &'a Topics, data: &TopicProduceData) -> Result<&'a Topic, ResponseError> {
        if self.version >= FIRST_VERSION_BY_ID {
            topics.get(data.topic_id).ok_or(ResponseError::UnknownTopicId)
        } else {
            topics.named(&data.name).ok_or(ResponseError::UnknownTopicOrPartition)
        }
    }
}

/// Transactional batches need the request's transactional id, and all the same producer id and epoch.
fn check_transaction(request: &ProduceRequest, batches: &[Vec<Result<Checked, Refusal>>]) -> Result<(), ResponseError> {
    let mut headers =
        batches.iter().flatten().flatten().map(|batch| &batch.header).filter(|header| header.is_transactional());
    match headers.next() {
        Some(_) if request.transactional_id.is_none() => Err(ResponseError::TransactionalIdAuthorizationFailed),
        Some(first) if headers.any(|header| header.producer() != first.producer()) => {
            Err(ResponseError::InvalidProducerIdMapping)
        }
        _ => Ok(()),
    }
}

impl Cluster {
    /// If there is a `target`, the call's fault hits that partition only.
    pub(super) fn produce(&mut self, call: Call, produce: &Produce, target: Option<(String, u32)>) -> Outcome {
        let request = &produce.request;
        let number = self.request_count(Api::Produce);
        let target = target.and_then(|(name, index)| Some((self.topics.named(&name)?.id, index as i32)));
        let mut response = ProduceResponse::default().with_throttle_time_ms(self.faults.throttle_ms);
        let mut failed = false;

        // Backwards, because Kafka silently drops all but the last entry of a partition that is listed twice.
        for (data, batches) in request.topic_data.iter().zip(&produce.batches).rev() {
            let topic = produce.find(&self.topics, data).map(|topic| topic.id);
            let mut results = Vec::with_capacity(batches.len());
            for (entry, batch) in data.partition_data.iter().zip(batches).rev() {
                let id = topic.map(|topic| PartitionId { topic, index: entry.index });
                if let Some(partition) = id.ok().and_then(|id| self.topics.partition_mut(id))
                    && std::mem::replace(&mut partition.last_request, number) == number
                {
                    continue;
                }
                let spared = target.is_some_and(|(topic, index)| id != Ok(PartitionId { topic, index }));
                let call = if spared { Call { fault: Fault::Pass, ..call } } else { call };
                let bytes = entry.records.as_deref().unwrap_or_default();
                let placed = call.attempt(|| self.place(call, request, id?, bytes, batch));
                failed |= placed.is_err();
                results.push(self.report(entry.index, id.ok(), placed));
            }
            results.reverse();
            let answer = TopicProduceResponse::default().with_name(data.name.clone()).with_topic_id(data.topic_id);
            response.responses.push(answer.with_partition_responses(results));
        }
        response.responses.reverse();

        let mute_ms = response.throttle_time_ms.into();
        match (request.acks, failed) {
            (0, true) => Outcome::Close("a batch sent with acks=0 was refused"),
            (0, false) => Outcome::Done { reply: None, mute_ms },
            (_, true) => {
                response.node_endpoints = self.hinted_endpoints(&response);
                call.reply_and_mute(&response, mute_ms)
            }
            (_, false) => call.reply_and_mute(&response, mute_ms),
        }
    }

    fn report(&self, index: i32, id: Option<PartitionId>, placed: Result<Placed, Refusal>) -> PartitionProduceResponse {
        let partition = id.and_then(|id| self.topics.get(id.topic)?.partition(index));
        let mut report = PartitionProduceResponse::default()
            .with_index(index)
            .with_log_start_offset(partition.map_or(-1, |partition| partition.log.start_offset()));
        let Refusal { mut error, message, culprits } = match placed {
            Ok(placed) => {
                return report.with_base_offset(placed.base_offset).with_log_append_time_ms(placed.append_time);
            }
            Err(refusal) => refusal,
        };
        if error == ResponseError::InvalidRecord && self.settings.release == Release::Kafka2_1 {
            error = ResponseError::CorruptMessage;
        }
        if error == ResponseError::NotLeaderOrFollower
            && let Some(partition) = partition.filter(|partition| self.is_running(partition.leader))
        {
            report.current_leader = LeaderIdAndEpoch::default()
                .with_leader_id(broker_id(partition.leader))
                .with_leader_epoch(partition.leader_epoch);
        }
        let message = message.map(StrBytes::from_static_str);
        let blame = |index| {
            BatchIndexAndErrorMessage::default().with_batch_index(index).with_batch_index_error_message(message.clone())
        };
        report.record_errors = culprits.into_iter().map(blame).collect();
        report.with_error_code(error.code()).with_base_offset(-1).with_error_message(message)
    }

    fn hinted_endpoints(&self, response: &ProduceResponse) -> Vec<NodeEndpoint> {
        let reports = || response.responses.iter().flat_map(|topic| &topic.partition_responses);
        self.running_nodes()
            .filter(|&(id, _)| reports().any(|report| report.current_leader.leader_id == broker_id(id)))
            .map(|(id, node)| {
                NodeEndpoint::default().with_node_id(broker_id(id)).with_host(node.host.clone()).with_port(node.port)
            })
            .collect()
    }
}
