//! The nodes of the cluster: where they are and whether they run.

use kafka_protocol::messages::{BrokerId, MetadataResponse};
use kafka_protocol::protocol::StrBytes;

use super::{AdminError, NodeId};

pub(super) struct Node {
    pub host: StrBytes,
    pub port: i32,
    pub running: bool,
    /// The whole cluster as this node last saw it, if it has stopped following changes.
    pub frozen_metadata: Option<MetadataResponse>,
}

pub(super) fn broker_id(node: NodeId) -> BrokerId {
    BrokerId(node as i32)
}

/// By node id.
pub(super) struct Nodes(Vec<Node>);

impl Nodes {
    pub fn new(addresses: impl IntoIterator<Item = (String, u16)>) -> Self {
        let node = |(host, port): (String, u16)| Node {
            host: host.into(),
            port: port.into(),
            running: true,
            frozen_metadata: None,
        };
        Self(addresses.into_iter().map(node).collect())
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn get(&self, id: NodeId) -> Result<&Node, AdminError> {
        self.0.get(id as usize).ok_or(AdminError::UnknownNode(id))
    }

    pub fn get_mut(&mut self, id: NodeId) -> Result<&mut Node, AdminError> {
        self.0.get_mut(id as usize).ok_or(AdminError::UnknownNode(id))
    }

    pub fn is_running(&self, id: NodeId) -> bool {
        self.get(id).is_ok_and(|node| node.running)
    }

    pub fn running(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        (0..).zip(&self.0).filter(|(_, node)| node.running)
    }
}
