//! What a Metadata reply says: where the brokers are, and which of them leads each partition.

use std::collections::BTreeMap;

use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, TopicName};
use uuid::Uuid;

use super::{Address, ErrorCode, Malformed, Reply, printable};

/// Before this version, a broker could report a leader epoch that was already stale.
const FIRST_VERSION_WITH_TRUE_EPOCHS: i16 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub node: i32,
    /// -1 if the broker gave none that can be trusted.
    pub epoch: i32,
}

impl Leader {
    pub fn new(node: i32, epoch: i32) -> Option<Self> {
        (node >= 0).then_some(Self { node, epoch })
    }
}

pub(crate) struct ClusterMetadata {
    pub error: Option<ErrorCode>,
    pub cluster_id: Option<String>,
    pub brokers: BTreeMap<i32, Address>,
    pub topics: Vec<TopicMetadata>,
}

pub(crate) struct TopicMetadata {
    pub name: String,
    /// Nil before Kafka 2.8.
    pub id: Uuid,
    /// Each partition's leader, in order; or why the broker gave none.
    pub leaders: Result<Vec<Option<Leader>>, ErrorCode>,
}

impl ClusterMetadata {
    pub fn decode(reply: Reply) -> Result<Self, Malformed> {
        let (version, reply) = (reply.version, reply.decode::<MetadataRequest>()?);
        let brokers = reply.brokers.iter().filter_map(|b| Some((b.node_id.0, Address::advertised(&b.host, b.port)?)));
        let named = reply.topics.iter().filter_map(|topic| Some((topic.name.as_ref()?.to_string(), topic)));
        let topics = named.map(|(name, topic)| {
            let error = ErrorCode::new(topic.error_code);
            let leaders = match error.or(topic.partitions.is_empty().then_some(ErrorCode::LEADER_NOT_AVAILABLE)) {
                Some(code) => Err(code),
                None => Ok(leaders(topic, version)?),
            };
            Ok(TopicMetadata { name, id: topic.topic_id, leaders })
        });
        let topics = topics.collect::<Result<_, Malformed>>()?;
        let cluster_id = reply.cluster_id.as_ref().filter(|id| !id.is_empty()).map(|id| printable(id.as_bytes()));
        Ok(Self { error: ErrorCode::new(reply.error_code), cluster_id, brokers: brokers.collect(), topics })
    }
}

fn leaders(topic: &MetadataResponseTopic, version: i16) -> Result<Vec<Option<Leader>>, Malformed> {
    let mut leaders = vec![None; topic.partitions.len()];
    for partition in &topic.partitions {
        let place = leaders.get_mut(partition.partition_index as usize);
        let epoch = if version >= FIRST_VERSION_WITH_TRUE_EPOCHS { partition.leader_epoch } else { -1 };
        *place.ok_or(Malformed("a topic's partitions are not numbered from 0"))? =
            Leader::new(partition.leader_id.0, epoch);
    }
    Ok(leaders)
}

pub(crate) fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

pub(crate) fn is_topic_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=249).contains(&name.len()) && name.bytes().all(is_allowed) && name != "." && name != ".."
}
