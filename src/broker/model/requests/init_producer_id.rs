//! InitProducerId, v0 to v5.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Call;
use crate::broker::model::Cluster;
use crate::broker::model::transactions::{Producer, Role};

impl Cluster {
    pub(super) fn init_producer_id(&mut self, call: Call, request: &InitProducerIdRequest) -> InitProducerIdResponse {
        let held = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
        let now = self.now;
        let result = call.attempt(|| match &request.transactional_id {
            _ if (held.id == Producer::NONE.id) != (held.epoch == Producer::NONE.epoch) => {
                Err(ResponseError::InvalidRequest)
            }
            None => Ok(self.coordinator.ids.fresh()),
            Some(name) => {
                let current = Some(held).filter(|&held| held != Producer::NONE);
                self.coordinator_at(call.node, Role::Transactions)?.init(
                    name,
                    request.transaction_timeout_ms.into(),
                    current,
                    now,
                )
            }
        });
        let producer = result.unwrap_or(Producer::NONE);
        InitProducerIdResponse::default()
            .with_error_code(call.coordinator_code(&result, 4))
            .with_producer_id(producer.id.into())
            .with_producer_epoch(producer.epoch)
    }
}
