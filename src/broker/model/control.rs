//! What an operator, or bad luck, does to topics and partitions.

use std::io;

use super::{Cluster, NodeId, TopicConfig};

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub(crate) enum ControlError {
    #[error("there is no node {0}")]
    UnknownNode(NodeId),
    #[error("there is no topic {0:?}")]
    UnknownTopic(String),
    #[error("topic {0:?} has no partition {1}")]
    UnknownPartition(String, u32),
    #[error("topic {0:?} exists already")]
    TopicExists(String),
    #[error("{0:?} is not a topic name: use 1 to 249 letters, digits, '.', '_' or '-'")]
    InvalidTopicName(String),
    #[error("the number of {what} must be from 1 to {max}, not {count}")]
    Count { what: &'static str, count: u32, max: u32 },
}

impl From<ControlError> for io::Error {
    fn from(error: ControlError) -> Self {
        Self::new(io::ErrorKind::InvalidInput, error)
    }
}

impl Cluster {
    pub fn create_topic(&mut self, name: &str, config: TopicConfig) -> Result<(), ControlError> {
        self.topics.create(name, config, self.nodes.len() as u32)
    }

    pub fn add_partitions(&mut self, topic: &str, count: u32) -> Result<(), ControlError> {
        self.topics.grow(topic, count, self.nodes.len() as u32)
    }

    pub fn delete_topic(&mut self, topic: &str) -> Result<(), ControlError> {
        self.topics.delete(topic)
    }

    pub fn move_leader(&mut self, topic: &str, partition: u32, node: NodeId) -> Result<(), ControlError> {
        self.check_node(node)?;
        self.topics.named_partition_mut(topic, partition)?.elect(node);
        Ok(())
    }

    /// Elects a follower that had copied only the first `batches_copied` of the unreplicated batches.
    pub fn fail_over(
        &mut self,
        topic: &str,
        partition: u32,
        node: NodeId,
        batches_copied: usize,
    ) -> Result<(), ControlError> {
        self.move_leader(topic, partition, node)?;
        self.topics.named_partition_mut(topic, partition)?.truncate(batches_copied);
        Ok(())
    }

    pub fn forget_producers(&mut self, topic: &str, partition: u32, batches_kept: usize) -> Result<(), ControlError> {
        self.topics.named_partition_mut(topic, partition)?.forget_producers(batches_kept);
        Ok(())
    }
}
