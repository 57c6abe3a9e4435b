//! AddOffsetsToTxn, v0 to v4.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::Call;
use crate::broker::model::Cluster;
use crate::broker::model::transactions::{Enrolment, Participant, Producer, Role};

impl Cluster {
    pub(super) fn add_offsets_to_txn(
        &mut self,
        call: Call,
        request: &AddOffsetsToTxnRequest,
    ) -> AddOffsetsToTxnResponse {
        let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
        let (group, now) = (Participant::Group(&request.group_id), self.now);
        let result = call.attempt(|| {
            self.coordinator_at(call.node, Role::Transactions)?.enrol(
                &request.transactional_id,
                producer,
                group,
                Enrolment::Add,
                now,
            )
        });
        AddOffsetsToTxnResponse::default().with_error_code(call.coordinator_code(&result, 2))
    }
}
