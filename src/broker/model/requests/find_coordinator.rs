//! FindCoordinator, v0 to v6. The key makes no difference: one node has all transactions, and one all groups.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};

use super::Context;
use crate::broker::model::nodes::{Nodes, broker_id};
use crate::broker::model::transactions::{self, CoordinatorType};

const FIRST_VERSION_WITH_LISTS: i16 = 4;

pub(super) fn handle(
    context: Context,
    request: &FindCoordinatorRequest,
    coordinator: &transactions::Coordinator,
    nodes: &Nodes,
) -> FindCoordinatorResponse {
    let found = context.with_fault(|| {
        let kind = match request.key_type {
            0 => CoordinatorType::Group,
            1 => CoordinatorType::Transaction,
            _ => return Err(ResponseError::InvalidRequest),
        };
        let id = coordinator.node(kind, nodes);
        nodes.running().find(|&(running, _)| Some(running) == id).ok_or(ResponseError::CoordinatorNotAvailable)
    });
    let answer = match found {
        Ok((id, node)) => {
            Coordinator::default().with_node_id(broker_id(id)).with_host(node.host.clone()).with_port(node.port)
        }
        Err(error) => Coordinator::default().with_error_code(error.code()).with_node_id(BrokerId(-1)).with_port(-1),
    };
    let response = FindCoordinatorResponse::default();
    if context.version >= FIRST_VERSION_WITH_LISTS {
        response.with_coordinators(
            request.coordinator_keys.iter().map(|key| answer.clone().with_key(key.clone())).collect(),
        )
    } else {
        response
            .with_error_code(answer.error_code)
            .with_node_id(answer.node_id)
            .with_host(answer.host)
            .with_port(answer.port)
    }
}
