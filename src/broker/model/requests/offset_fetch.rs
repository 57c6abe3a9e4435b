//! OffsetFetch, v1 to v7.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_response::{OffsetFetchResponsePartition, OffsetFetchResponseTopic};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TopicName};

use super::{Context, error_code};
use crate::broker::model::nodes::Nodes;
use crate::broker::model::storage::Topics;
use crate::broker::model::transactions::{Coordinator, CoordinatorType};

/// Before it, each partition carries the group's error.
const FIRST_VERSION_WITH_GROUP_ERROR: i16 = 2;
const NO_OFFSET: i64 = -1;

pub(super) fn handle(
    context: Context,
    request: &OffsetFetchRequest,
    coordinator: &Coordinator,
    nodes: &Nodes,
    topics: &Topics,
) -> OffsetFetchResponse {
    let is_here = coordinator.node(CoordinatorType::Group, nodes) == Some(context.node);
    let admitted = context.with_fault(|| if is_here { Ok(()) } else { Err(ResponseError::NotCoordinator) });
    if admitted.is_err() && context.version >= FIRST_VERSION_WITH_GROUP_ERROR {
        return OffsetFetchResponse::default().with_error_code(error_code(&admitted));
    }
    let (committed, pending) = coordinator.offsets_of(&request.group_id);
    let describe = |topic: &str, index| {
        let offset = admitted.and_then(|()| match topics.partition_id(topic, index) {
            Some(id) if request.require_stable && pending.contains(&id) => Err(ResponseError::UnstableOffsetCommit),
            id => Ok(id.and_then(|id| committed.get(&id).copied())),
        });
        let found = offset.ok().flatten();
        OffsetFetchResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(error_code(&offset))
            .with_committed_offset(found.map_or(NO_OFFSET, |it| it.offset))
            .with_committed_leader_epoch(found.map_or(-1, |it| it.leader_epoch))
            .with_metadata(Some(found.map_or(String::new(), |it| it.metadata.clone()).into()))
    };

    let mut wanted = BTreeMap::<&str, Vec<i32>>::new();
    for topic in request.topics.iter().flatten() {
        wanted.entry(&topic.name).or_default().extend(&topic.partition_indexes);
    }
    // As in Kafka, "all" leaves out a partition whose first offset is still pending.
    for id in committed.keys().filter(|_| request.topics.is_none()) {
        topics.get(id.topic).into_iter().for_each(|topic| wanted.entry(&topic.name).or_default().push(id.index));
    }
    let results = wanted.into_iter().map(|(name, indexes)| {
        OffsetFetchResponseTopic::default()
            .with_name(TopicName(name.to_owned().into()))
            .with_partitions(indexes.into_iter().map(|index| describe(name, index)).collect())
    });
    OffsetFetchResponse::default().with_topics(results.collect())
}
