//! Asks about one topic, as a state machine: Metadata, then DescribeConfigs. The first server to answer counts.

use std::sync::Arc;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiKey, BrokerId, DescribeConfigsRequest, MetadataRequest, MetadataResponse};

use super::ADDRESSES_MAX;
use super::visit::{Visit, sleep_until};
use crate::client::{ClientError, Connection, ConnectionError, Connector};
use crate::protocol::{Address, ApiRequest, ErrorCode, Malformed, Reply, topic_name};
use crate::runtime::{Event, Instant, Io, Machine, Sleep, SocketId, earliest};

/// With an older one, to ask about a topic may create it.
const FIRST_HARMLESS_METADATA_VERSION: i16 = 4;
const FIRST_METADATA_VERSION_WITH_OPERATIONS: i16 = 8;
const OPERATIONS_UNKNOWN: i32 = i32::MIN;
const OPERATION_WRITE: i32 = 4;
const RESOURCE_TOPIC: i8 = 2;
const CONFIGS: [&str; 3] = ["max.message.bytes", "min.insync.replicas", "cleanup.policy"];

/// What [`Builder::probe_topic`](crate::Builder::probe_topic) found.
///
/// The topic's settings are `None` if the broker does not tell them. To read them takes the right DescribeConfigs on
/// the topic, which a producer does not need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TopicProbe {
    /// In the order of their numbers, from 0.
    pub partitions: Vec<PartitionProbe>,
    /// Whether this user has the right to write to it. `None` if the broker does not say, as before Kafka 2.3.
    pub may_write: Option<bool>,
    /// The topic's `max.message.bytes`: the largest batch that it takes, after compression.
    pub max_message_bytes: Option<u32>,
    /// The topic's `min.insync.replicas`: how many replicas must be in sync for a write with `acks=all`.
    pub min_in_sync_replicas: Option<u32>,
    /// Whether the topic's `cleanup.policy` has `compact`, so that it refuses records without a key.
    pub is_compacted: Option<bool>,
}

/// What a cluster says of one partition. Brokers are named by their node ids.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PartitionProbe {
    /// `None` if it has no leader now.
    pub leader: Option<i32>,
    /// The brokers that are to hold it.
    pub replicas: Vec<i32>,
    /// Those of them that are in sync with the leader.
    pub in_sync_replicas: Vec<i32>,
}

type Answer = Result<TopicProbe, ErrorCode>;

pub(crate) struct TopicInquiry {
    topic: String,
    /// Each with what Metadata has told it, while it asks for the settings.
    visits: Vec<(Visit<Answer>, Option<TopicProbe>)>,
}

impl TopicInquiry {
    pub fn new(topic: &str, bootstrap: Vec<Address>, connector: &Connector) -> Self {
        let mut rng = fastrand::Rng::new();
        let visit = |(index, address)| (Visit::new(connector.connection(index, address, &mut rng)), None);
        Self { topic: topic.into(), visits: bootstrap.into_iter().take(ADDRESSES_MAX).enumerate().map(visit).collect() }
    }

    /// A whole answer, or else one without the settings, or else the first server's failure.
    pub fn into_result(self) -> Result<TopicProbe, ClientError> {
        let (mut partial, mut failure) = (None, None);
        for (visit, described) in self.visits {
            match visit.outcome {
                Some(Ok(answer)) => return answer.map_err(ClientError::Broker),
                Some(Err(error)) => failure = failure.or(Some(ClientError::Connection(Arc::new(error)))),
                None => {}
            }
            partial = partial.or(described);
        }
        partial.ok_or(failure.unwrap_or(ClientError::Broker(ErrorCode::BROKER_NOT_AVAILABLE)))
    }
}

impl Machine for TopicInquiry {
    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io) {
        let (visit, described) = &mut self.visits[socket.connection];
        visit.handle((socket, event), now, io, |visit, reply| {
            if let Some(topic) = described {
                return Ok(Some(Ok(topic.clone().with_settings(reply)?)));
            }
            let versions = visit.connection.versions();
            let tells_settings = versions.pick(ApiKey::DescribeConfigs as i16, DescribeConfigsRequest::VERSIONS_SPOKEN);
            match TopicProbe::from_metadata(reply.decode::<MetadataRequest>()?, &self.topic)? {
                Ok(topic) if tells_settings.is_ok() => {
                    *described = Some(topic);
                    Ok(None)
                }
                answer => Ok(Some(answer)),
            }
        });
    }

    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Sleep> {
        let until = earliest(self.visits.iter_mut().map(|(visit, described)| {
            visit.advance(now, io, |connection, io| match described {
                None => ask_for_metadata(&self.topic, connection, now, io),
                Some(_) => ask_for_settings(&self.topic, connection, now, io),
            })
        }));
        let outcomes = || self.visits.iter().map(|(visit, _)| &visit.outcome);
        let is_answered = outcomes().any(|outcome| matches!(outcome, Some(Ok(_))));
        (!is_answered && outcomes().any(Option::is_none)).then_some(sleep_until(until))
    }
}

fn ask_for_metadata(
    topic: &str,
    connection: &mut Connection,
    now: Instant,
    io: &mut Io,
) -> Result<(), ConnectionError> {
    let versions = FIRST_HARMLESS_METADATA_VERSION..=*MetadataRequest::VERSIONS_SPOKEN.end();
    let version = connection.versions().pick(ApiKey::Metadata as i16, versions.clone());
    let request = MetadataRequest::default()
        .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(topic_name(topic)))]))
        .with_allow_auto_topic_creation(false)
        .with_include_topic_authorized_operations(version.is_ok_and(|it| it >= FIRST_METADATA_VERSION_WITH_OPERATIONS));
    connection.request_within(&request, versions, now, io)
}

fn ask_for_settings(
    topic: &str,
    connection: &mut Connection,
    now: Instant,
    io: &mut Io,
) -> Result<(), ConnectionError> {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(RESOURCE_TOPIC)
        .with_resource_name(topic_name(topic).0)
        .with_configuration_keys(Some(CONFIGS.map(Into::into).into()));
    connection.request(&DescribeConfigsRequest::default().with_resources(vec![resource]), now, io)
}

impl TopicProbe {
    fn from_metadata(reply: MetadataResponse, name: &str) -> Result<Answer, Malformed> {
        if let Some(code) = ErrorCode::new(reply.error_code) {
            return Ok(Err(code));
        }
        let topic = reply.topics.into_iter().find(|topic| topic.name == Some(topic_name(name)));
        let mut topic = topic.ok_or(Malformed("it leaves out the topic that was asked for"))?;
        let error = ErrorCode::new(topic.error_code);
        if let Some(code) = error.or(topic.partitions.is_empty().then_some(ErrorCode::LEADER_NOT_AVAILABLE)) {
            return Ok(Err(code));
        }
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        if !(0..).zip(&topic.partitions).all(|(index, partition)| partition.partition_index == index) {
            return Err(Malformed("a topic's partitions are not numbered from 0"));
        }
        let ids = |brokers: &[BrokerId]| brokers.iter().map(|broker| broker.0).collect();
        let partitions = topic.partitions.iter().map(|partition| PartitionProbe {
            leader: Some(partition.leader_id.0).filter(|id| *id >= 0),
            replicas: ids(&partition.replica_nodes),
            in_sync_replicas: ids(&partition.isr_nodes),
        });
        let operations = Some(topic.topic_authorized_operations).filter(|bits| *bits != OPERATIONS_UNKNOWN);
        Ok(Ok(Self {
            partitions: partitions.collect(),
            may_write: operations.map(|bits| bits >> OPERATION_WRITE & 1 == 1),
            max_message_bytes: None,
            min_in_sync_replicas: None,
            is_compacted: None,
        }))
    }

    fn with_settings(self, reply: Reply) -> Result<Self, Malformed> {
        let reply = reply.decode::<DescribeConfigsRequest>()?;
        let configs =
            || reply.results.iter().filter(|result| result.error_code == 0).flat_map(|result| &result.configs);
        let [size, replicas, policy] = CONFIGS
            .map(|name| configs().find(|config| config.name.as_str() == name).and_then(|it| it.value.as_deref()));
        Ok(Self {
            max_message_bytes: size.and_then(|text| text.parse().ok()),
            min_in_sync_replicas: replicas.and_then(|text| text.parse().ok()),
            is_compacted: policy.map(|text| text.split(',').any(|policy| policy.trim() == "compact")),
            ..self
        })
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};

    use super::*;

    /// Each partition is its index and its leader.
    fn read(partitions: &[(i32, i32)], operations: i32) -> Result<Answer, Malformed> {
        let partition = |&(index, leader): &(i32, i32)| {
            MetadataResponsePartition::default().with_partition_index(index).with_leader_id(leader.into())
        };
        let topic = MetadataResponseTopic::default()
            .with_name(Some(topic_name("t")))
            .with_partitions(partitions.iter().map(partition).collect())
            .with_topic_authorized_operations(operations);
        TopicProbe::from_metadata(MetadataResponse::default().with_topics(vec![topic]), "t")
    }

    #[test]
    fn partitions_come_in_order_and_a_gap_is_refused() {
        let topic = read(&[(1, -1), (0, 7)], 0).unwrap().unwrap();
        assert_eq!(topic.partitions.iter().map(|it| it.leader).collect::<Vec<_>>(), [Some(7), None]);
        assert!(read(&[(0, 7), (2, 7)], 0).is_err() && read(&[(0, 7), (0, 7)], 0).is_err());
        assert!(TopicProbe::from_metadata(MetadataResponse::default(), "t").is_err());
    }

    #[test]
    fn only_its_own_bit_gives_the_right_to_write() {
        let may_write = |operations| read(&[(0, 7)], operations).unwrap().unwrap().may_write;
        assert_eq!([0b1_0001_0000, 0b1101_1110_1000, i32::MIN].map(may_write), [Some(true), Some(false), None]);
    }
}
