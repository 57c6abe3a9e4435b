//! ListOffsets, v1 to v6: the first offset, the end, or the first record at or after a time.

use kafka_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::Context;
use super::fetch::readable;
use crate::broker::model::Isolation;
use crate::broker::model::storage::{Partition, Topics};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const FIRST_VERSION_WITH_EPOCH: i16 = 4;

pub(super) fn handle(context: Context, request: &ListOffsetsRequest, topics: &Topics) -> ListOffsetsResponse {
    let isolation = Isolation::from_level(request.isolation_level);
    let results = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let answer = ListOffsetsPartitionResponse::default().with_partition_index(wanted.partition_index);
            let (index, epoch) = (wanted.partition_index, wanted.current_leader_epoch);
            match context.with_fault(|| readable(context, topics, &topic.name, index, epoch)) {
                Ok(partition) => {
                    let (offset, timestamp) = find(partition, wanted.timestamp, isolation).unwrap_or((-1, -1));
                    let epoch = if context.version >= FIRST_VERSION_WITH_EPOCH { partition.leader_epoch } else { -1 };
                    answer.with_offset(offset).with_timestamp(timestamp).with_leader_epoch(epoch)
                }
                Err(error) => answer.with_error_code(error.code()),
            }
        });
        ListOffsetsTopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default().with_topics(results.collect())
}

/// An offset, and its timestamp or -1.
fn find(partition: &Partition, time: i64, isolation: Isolation) -> Option<(i64, i64)> {
    match time {
        LATEST => Some((partition.visible_end(isolation), -1)),
        EARLIEST => Some((partition.log.start_offset(), -1)),
        _ => partition.visible_from(0, isolation).find(|batch| batch.header.max_timestamp >= time)?.first_at(time),
    }
}
