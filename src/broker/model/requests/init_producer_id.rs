//! InitProducerId, v0 to v5.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::{Call, error_code};
use crate::broker::model::Cluster;

impl Cluster {
    pub(super) fn init_producer_id(&mut self, call: Call, request: &InitProducerIdRequest) -> InitProducerIdResponse {
        let result = call.attempt(|| match request.transactional_id {
            None => {
                self.next_producer_id += 1;
                Ok((self.next_producer_id, 0))
            }
            Some(_) => Err(ResponseError::TransactionalIdAuthorizationFailed),
        });
        let (id, epoch) = result.unwrap_or((-1, -1));
        InitProducerIdResponse::default()
            .with_error_code(error_code(&result))
            .with_producer_id(id.into())
            .with_producer_epoch(epoch)
    }
}
