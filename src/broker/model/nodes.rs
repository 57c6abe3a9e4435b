//! The nodes of the cluster: where they are and whether they run.

use kafka_protocol::messages::{BrokerId, MetadataResponse};
use kafka_protocol::protocol::StrBytes;

use super::{Cluster, ControlError, NodeId};

pub(super) struct Node {
    pub host: StrBytes,
    pub port: i32,
    pub running: bool,
    /// The whole cluster as this node last saw it, if it has stopped following changes.
    pub frozen_metadata: Option<MetadataResponse>,
}

impl Node {
    pub fn new(host: String, port: u16) -> Self {
        Self { host: host.into(), port: port.into(), running: true, frozen_metadata: None }
    }
}

pub(super) fn broker_id(node: NodeId) -> BrokerId {
    BrokerId(node as i32)
}

impl Cluster {
    pub fn check_node(&self, node: NodeId) -> Result<(), ControlError> {
        if (node as usize) < self.nodes.len() { Ok(()) } else { Err(ControlError::UnknownNode(node)) }
    }

    /// A stopped node's partitions have no leader until they are moved. Both stop and start raise their leader epochs.
    pub fn set_running(&mut self, node: NodeId, running: bool) -> Result<(), ControlError> {
        if std::mem::replace(&mut self.node_mut(node)?.running, running) != running {
            for partition in self.topics.partitions_mut().filter(|partition| partition.leader == node) {
                partition.elect(node);
            }
        }
        Ok(())
    }

    pub fn advertise(&mut self, node: NodeId, host: &str, port: u16) -> Result<(), ControlError> {
        let node = self.node_mut(node)?;
        (node.host, node.port) = (host.to_owned().into(), port.into());
        Ok(())
    }

    pub fn freeze_metadata(&mut self, node: NodeId, frozen: bool) -> Result<(), ControlError> {
        self.node_mut(node)?.frozen_metadata = frozen.then(|| self.describe_all());
        Ok(())
    }

    pub(super) fn running_nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        (0..).zip(&self.nodes).filter(|(_, node)| node.running)
    }

    pub(super) fn is_running(&self, node: NodeId) -> bool {
        self.nodes.get(node as usize).is_some_and(|node| node.running)
    }

    fn node_mut(&mut self, node: NodeId) -> Result<&mut Node, ControlError> {
        self.nodes.get_mut(node as usize).ok_or(ControlError::UnknownNode(node))
    }
}
