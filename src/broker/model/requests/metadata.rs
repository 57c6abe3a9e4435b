//! Metadata, v0 to v13. A topic that is created automatically is described in the same reply.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};

use super::Call;
use crate::broker::model::nodes::broker_id;
use crate::broker::model::storage::{Partition, Topic, is_topic_name};
use crate::broker::model::{Cluster, TopicConfig};

impl Cluster {
    pub(super) fn metadata(&mut self, call: Call, request: &MetadataRequest) -> MetadataResponse {
        if call.injected_code() == ResponseError::RebootstrapRequired.code() && call.version >= 13 {
            return MetadataResponse::default().with_error_code(call.injected_code());
        }
        // In v0 an empty list means all topics.
        let Some(wanted) = request.topics.as_ref().filter(|topics| call.version > 0 || !topics.is_empty()) else {
            return self.frozen_view(call).cloned().unwrap_or_else(|| self.describe_all());
        };
        let create = request.allow_auto_topic_creation && self.settings.auto_create_topics;
        let mut seen = BTreeSet::new();
        let topics = wanted
            .iter()
            .filter(|wanted| seen.insert(name_of(wanted).ok_or(wanted.topic_id)))
            .map(|wanted| {
                call.attempt(|| self.look_up(call, wanted, create)).unwrap_or_else(|error| {
                    MetadataResponseTopic::default()
                        .with_error_code(error.code())
                        .with_name(wanted.name.clone())
                        .with_topic_id(wanted.topic_id)
                })
            })
            .collect();
        let mut response = self.describe_nodes().with_topics(topics);
        if let Some(view) = self.frozen_view(call) {
            (response.brokers, response.controller_id) = (view.brokers.clone(), view.controller_id);
        }
        response
    }

    pub(in crate::broker::model) fn describe_all(&self) -> MetadataResponse {
        self.describe_nodes().with_topics(self.topics.iter().map(|topic| self.describe_topic(topic)).collect())
    }

    fn frozen_view(&self, call: Call) -> Option<&MetadataResponse> {
        self.nodes[call.node as usize].frozen_metadata.as_ref()
    }

    fn look_up(
        &mut self,
        call: Call,
        wanted: &MetadataRequestTopic,
        create: bool,
    ) -> Result<MetadataResponseTopic, ResponseError> {
        let name = name_of(wanted);
        if let Some(name) = name {
            if !is_topic_name(name) {
                return Err(ResponseError::InvalidTopicException);
            } else if create && self.topics.named(name).is_none() {
                let config = TopicConfig::new(self.settings.default_partitions);
                self.create_topic(name, config).map_err(|_| ResponseError::PolicyViolation)?;
            }
        }
        let found = match (self.frozen_view(call), name) {
            (Some(view), Some(_)) => view.topics.iter().find(|topic| topic.name == wanted.name).cloned(),
            (Some(view), None) => view.topics.iter().find(|topic| topic.topic_id == wanted.topic_id).cloned(),
            (None, Some(name)) => self.topics.named(name).map(|topic| self.describe_topic(topic)),
            (None, None) => self.topics.get(wanted.topic_id).map(|topic| self.describe_topic(topic)),
        };
        found.ok_or(if name.is_some() { ResponseError::UnknownTopicOrPartition } else { ResponseError::UnknownTopicId })
    }

    fn describe_nodes(&self) -> MetadataResponse {
        let brokers: Vec<_> = self
            .running_nodes()
            .map(|(id, node)| {
                MetadataResponseBroker::default()
                    .with_node_id(broker_id(id))
                    .with_host(node.host.clone())
                    .with_port(node.port)
            })
            .collect();
        MetadataResponse::default()
            .with_cluster_id(Some("kafring-embedded-broker".into()))
            .with_controller_id(brokers.first().map_or(BrokerId(-1), |broker| broker.node_id))
            .with_brokers(brokers)
    }

    fn describe_topic(&self, topic: &Topic) -> MetadataResponseTopic {
        let partitions =
            (0..).zip(&topic.partitions).map(|(index, partition)| self.describe_partition(index, partition));
        MetadataResponseTopic::default()
            .with_name(Some(TopicName(topic.name.clone().into())))
            .with_topic_id(topic.id)
            .with_partitions(partitions.collect())
    }

    fn describe_partition(&self, index: i32, partition: &Partition) -> MetadataResponsePartition {
        let leader = broker_id(partition.leader);
        let description = MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_leader_epoch(partition.leader_epoch)
            .with_replica_nodes(vec![leader])
            .with_isr_nodes(vec![leader]);
        if self.is_running(partition.leader) {
            description.with_leader_id(leader)
        } else {
            description
                .with_error_code(ResponseError::LeaderNotAvailable.code())
                .with_leader_id(BrokerId(-1))
                .with_offline_replicas(vec![leader])
        }
    }
}

/// `None` if the topic is asked for by its id.
fn name_of(wanted: &MetadataRequestTopic) -> Option<&str> {
    wanted.name.as_ref().map(|name| name.as_str()).filter(|name| !name.is_empty() || wanted.topic_id.is_nil())
}
