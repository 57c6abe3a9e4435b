//! Fetch, v4 to v13, for consumers. A request has been filled out from its session.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{AbortedTransaction, FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::Context;
use crate::broker::model::nodes::broker_id;
use crate::broker::model::storage::{Partition, Topics};
use crate::broker::model::{Isolation, Millis, NodeId, limits};

pub(super) const FIRST_VERSION_BY_ID: i16 = 13;

/// The time until which a fetch should wait for more data, if it should.
pub(super) fn wait_until(context: Context, request: &FetchRequest, arrived: Millis, topics: &Topics) -> Option<Millis> {
    let deadline = arrived + Millis::from(request.max_wait_ms).min(limits::FETCH_WAIT_MS);
    let isolation = Isolation::from_level(request.isolation_level);
    let mut missing = size(request.min_bytes);
    for topic in &request.topics {
        for wanted in &topic.partitions {
            let partition = fetchable(context, topics, topic, wanted)
                .ok()
                .filter(|it| redirection(context, request, it).is_none())?;
            for batch in partition.visible_from(wanted.fetch_offset, isolation) {
                missing = missing.checked_sub(batch.bytes.len())?;
            }
        }
    }
    (missing > 0 && context.now < deadline).then_some(deadline)
}

pub(super) fn handle(context: Context, request: &FetchRequest, topics: &mut Topics) -> FetchResponse {
    let isolation = Isolation::from_level(request.isolation_level);
    let mut budget = Budget { bytes: size(request.max_bytes).min(limits::FETCH_BYTES), untouched: true };
    let mut response = FetchResponse::default();
    for topic in &request.topics {
        let mut answer =
            FetchableTopicResponse::default().with_topic(topic.topic.clone()).with_topic_id(topic.topic_id);
        let name = name_of(context, topics, topic).unwrap_or_default().to_owned();
        for wanted in &topic.partitions {
            let data = match context.with_fault(|| fetchable(context, topics, topic, wanted)) {
                Ok(partition) => match redirection(context, request, partition) {
                    Some(node) => {
                        PartitionData::default().with_preferred_read_replica(broker_id(node)).with_high_watermark(-1)
                    }
                    None => read(partition, wanted, isolation, &mut budget),
                },
                Err(error) => PartitionData::default().with_error_code(error.code()).with_high_watermark(-1),
            };
            // A consumer sees only what every replica has, so what it has seen must survive an election.
            if let Ok(partition) = topics.named_partition_mut(&name, wanted.partition as u32) {
                partition.log.replicate(data.high_watermark);
            }
            answer.partitions.push(data.with_partition_index(wanted.partition));
        }
        response.responses.push(answer);
    }
    response
}

/// The replica that the leader sends this consumer to.
fn redirection(context: Context, request: &FetchRequest, partition: &Partition) -> Option<NodeId> {
    partition.preferred_replica.filter(|&node| node != context.node && !request.rack_id.is_empty())
}

fn name_of<'a>(context: Context, topics: &'a Topics, topic: &'a FetchTopic) -> Result<&'a str, ResponseError> {
    match context.version {
        FIRST_VERSION_BY_ID.. => Ok(&topics.get(topic.topic_id).ok_or(ResponseError::UnknownTopicId)?.name),
        _ => Ok(&topic.topic),
    }
}

fn fetchable<'a>(
    context: Context,
    topics: &'a Topics,
    topic: &FetchTopic,
    wanted: &FetchPartition,
) -> Result<&'a Partition, ResponseError> {
    let topic = name_of(context, topics, topic)?;
    let found = topics.named(topic).and_then(|topic| topic.partition(wanted.partition));
    let node = found.filter(|it| it.preferred_replica == Some(context.node)).map_or(context.node, |it| it.leader);
    let partition =
        readable(Context { node, ..context }, topics, topic, wanted.partition, wanted.current_leader_epoch)?;
    let offsets = partition.log.start_offset()..=partition.log.end_offset();
    if offsets.contains(&wanted.fetch_offset) { Ok(partition) } else { Err(ResponseError::OffsetOutOfRange) }
}

/// A partition that this node leads, in the leader epoch that the consumer knows, if it names one.
pub(super) fn readable<'a>(
    context: Context,
    topics: &'a Topics,
    topic: &str,
    index: i32,
    epoch: i32,
) -> Result<&'a Partition, ResponseError> {
    let partition = topics.named(topic).and_then(|topic| topic.partition(index));
    match partition.ok_or(ResponseError::UnknownTopicOrPartition)? {
        partition if (0..partition.leader_epoch).contains(&epoch) => Err(ResponseError::FencedLeaderEpoch),
        partition if epoch > partition.leader_epoch => Err(ResponseError::UnknownLeaderEpoch),
        partition if partition.leader != context.node => Err(ResponseError::NotLeaderOrFollower),
        partition => Ok(partition),
    }
}

/// What is left of a reply's size limit.
struct Budget {
    bytes: usize,
    /// The first batch is sent whatever its size, so that a consumer cannot get stuck.
    untouched: bool,
}

fn read(partition: &Partition, wanted: &FetchPartition, isolation: Isolation, budget: &mut Budget) -> PartitionData {
    let limit = size(wanted.partition_max_bytes).min(budget.bytes);
    let (mut records, mut end_offset) = (Vec::new(), None);
    for batch in partition.visible_from(wanted.fetch_offset, isolation) {
        if !std::mem::take(&mut budget.untouched) && records.len() + batch.bytes.len() > limit {
            break;
        }
        records.extend_from_slice(&batch.bytes);
        end_offset = Some(batch.end_offset());
    }
    budget.bytes = budget.bytes.saturating_sub(records.len());
    let aborted = partition
        .aborted_from(wanted.fetch_offset)
        .filter(|aborted| end_offset.is_some_and(|end| aborted.first_offset < end))
        .map(|aborted| {
            AbortedTransaction::default()
                .with_producer_id(aborted.producer_id.into())
                .with_first_offset(aborted.first_offset)
        });
    PartitionData::default()
        .with_log_start_offset(partition.log.start_offset())
        .with_high_watermark(partition.log.end_offset())
        .with_last_stable_offset(partition.visible_end(Isolation::Committed))
        .with_aborted_transactions((isolation == Isolation::Committed).then(|| aborted.collect()))
        .with_records(Some(Bytes::from(records)))
}

fn size(bytes: i32) -> usize {
    bytes.try_into().unwrap_or(0)
}
