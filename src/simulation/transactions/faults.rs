//! What goes wrong around the coordinators.

use std::time::Duration;

use bytes::BytesMut;
use kafka_protocol::messages::{ApiKey, InitProducerIdRequest, RequestHeader, TransactionalId};
use kafka_protocol::protocol::Encodable;

use super::TRANSACTIONAL_ID;
use crate::broker::model::{Api, Fault, NodeId, Outcome, Request, millis};
use crate::simulation::faults::{ClusterFault, LAST_CODE};
use crate::simulation::plan::{Plan, Severity};
use crate::simulation::world::{Damage, World};
use crate::simulation::{ms, pick};

const CALLS: [Api; 9] = [
    Api::EndTxn,
    Api::EndTxn,
    Api::EndTxn,
    Api::EndTxn,
    Api::FindCoordinator,
    Api::InitProducerId,
    Api::AddPartitionsToTxn,
    Api::AddOffsetsToTxn,
    Api::TxnOffsetCommit,
];
const PASSING_CODES: [i16; 5] = [7, 14, 15, 16, 51];
/// A coordinator can lose its place, or its patience, while it waits for the replicas of its own log.
const PASSING_CODES_AFTER_WRITE: [i16; 3] = [7, 15, 16];
/// To an abort this says that nothing is open, so a coordinator that makes it up tells a lie.
const INVALID_TXN_STATE: i16 = 48;

#[derive(Clone, Copy, Debug)]
pub(in crate::simulation) enum CoordinatorFault {
    Move(NodeId),
    /// Markers take the first span, for the second.
    SlowMarkers(Duration, Duration),
    /// The cluster finalizes the second protocol.
    Upgrade,
    /// Another producer asks for the transactional id.
    Rival,
}

impl World {
    pub fn inject_at_coordinator(&mut self, fault: CoordinatorFault) {
        match fault {
            CoordinatorFault::Move(node) => self.cluster.move_coordinator(node).unwrap(),
            CoordinatorFault::SlowMarkers(delay, span) => {
                self.during(span, move |world, is_on| world.cluster.delay_markers(millis(delay * is_on.into())));
            }
            CoordinatorFault::Upgrade => self.cluster.upgrade_transactions(),
            CoordinatorFault::Rival => {
                // It asks every node, and twice, since the first answer is to wait while an open transaction is
                // aborted.
                let nodes = 0..self.sites.nodes.len() as NodeId;
                if nodes.clone().chain(nodes).any(|node| self.take_id_at(node)) {
                    self.history.borrow_mut().takeovers.push(self.now());
                }
            }
        }
    }

    fn take_id_at(&mut self, node: NodeId) -> bool {
        let (mut frame, now) = (BytesMut::new(), millis(self.now()));
        RequestHeader::default().with_request_api_key(ApiKey::InitProducerId as i16).encode(&mut frame, 1).unwrap();
        let name = Some(TransactionalId(TRANSACTIONAL_ID.into()));
        let request = InitProducerIdRequest::default().with_transactional_id(name).with_transaction_timeout_ms(1000);
        request.encode(&mut frame, 0).unwrap();
        let mut request = Request::decode(frame.freeze(), self.cluster.checks(), now, &mut Vec::new()).unwrap();
        // The error code follows the length, the correlation id and the throttle time.
        let outcome = self.cluster.handle(node, &mut request, now);
        matches!(outcome, Outcome::Done { reply: Some(reply), .. } if reply[12..14] == [0, 0])
    }
}

impl ClusterFault {
    pub fn random_at_coordinator(plan: &Plan, rng: &mut fastrand::Rng) -> Self {
        let (api, times, span) = (pick(rng, &CALLS), pick(rng, &[1, 1, 2]), ms(pick(rng, &[3, 40, 400, 1200])));
        let kinds = match plan.severity {
            Severity::Calm | Severity::Benign => 11,
            Severity::Harsh => 14,
            Severity::Lying => 18,
        };
        let any_code = Some(rng.i16(-1..=LAST_CODE)).filter(|&code| code != INVALID_TXN_STATE).unwrap_or(-1);
        match rng.u8(..kinds) {
            0 if plan.can_have_transactions_v2() => Self::Coordinator(CoordinatorFault::Upgrade),
            0 | 1 => Self::Coordinator(CoordinatorFault::Move(rng.u32(..plan.nodes))),
            2 => Self::Coordinator(CoordinatorFault::SlowMarkers(ms(pick(rng, &[2, 30, 300])), span)),
            3 | 4 => Self::Request(api, pick(rng, &[Fault::DropRequest, Fault::DropReply, Fault::Hang]), times),
            5 => Self::Request(api, Fault::Delay(span), times),
            // Its retry succeeds, and this copy arrives during a later transaction.
            6 | 7 => Self::Request(
                Api::EndTxn,
                Fault::Delay(plan.producer.settings.client.connection.request_timeout + span / 2),
                1,
            ),
            8 => Self::Request(api, Fault::Error(pick(rng, &PASSING_CODES)), 3 * times),
            9 => Self::Request(api, Fault::ErrorAfter(pick(rng, &PASSING_CODES_AFTER_WRITE)), times),
            10 => Self::Reply(api, pick(rng, &Damage::NOTICEABLE)),
            11 => Self::Coordinator(CoordinatorFault::Rival),
            12 => Self::Request(api, Fault::Error(any_code), times),
            13 => Self::Request(api, pick(rng, &[Fault::Error(120), Fault::Error(59), Fault::ErrorAfter(-1)]), times),
            _ => Self::Reply(api, Damage::Garbled),
        }
    }
}
