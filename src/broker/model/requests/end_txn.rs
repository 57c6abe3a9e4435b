//! EndTxn, v0 to v5. As in Kafka, the request's version chooses the protocol.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::Call;
use crate::broker::model::Cluster;
use crate::broker::model::transactions::{Producer, Protocol, Role, Verdict};

impl Cluster {
    pub(super) fn end_txn(&mut self, call: Call, request: &EndTxnRequest) -> EndTxnResponse {
        let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
        let verdict = if request.committed { Verdict::Commit } else { Verdict::Abort };
        let protocol = if call.version >= 5 { Protocol::V2 } else { Protocol::Classic };
        let now = self.now;
        let result = call.attempt(|| {
            self.coordinator_at(call.node, Role::Transactions)?.end(
                &request.transactional_id,
                producer,
                verdict,
                protocol,
                now,
            )
        });
        let next = result.unwrap_or(Producer::NONE);
        EndTxnResponse::default()
            .with_error_code(call.coordinator_code(&result, 2))
            .with_producer_id(next.id.into())
            .with_producer_epoch(next.epoch)
    }
}
