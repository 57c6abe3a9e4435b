//! Gets the producer id that idempotent batches carry. All shards share it.

use std::time::Instant;

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Control;
use super::peers::PATIENCE;
use crate::batch::ProducerId;
use crate::config::Config;
use crate::error::{ConnectionError, Error, ErrorCode, Malformed};
use crate::machine::Io;
use crate::message::ToShard;

#[derive(Default)]
pub(super) struct Identity {
    current: Option<ProducerId>,
    not_before: Option<Instant>,
    failures: u32,
    pub last_error: Option<Error>,
}

impl Identity {
    pub fn is_missing(&self, config: &Config) -> bool {
        config.is_idempotent() && config.transactional_id.is_none() && self.current.is_none()
    }

    pub fn due_at(&self, config: &Config, now: Instant) -> Option<Instant> {
        self.is_missing(config).then(|| self.not_before.unwrap_or(now))
    }

    /// Several shards may report the same id, and it is replaced only once.
    pub fn retire(&mut self, worn_out: i64) {
        self.current.take_if(|current| current.id == worn_out);
    }
}

impl Control {
    pub(super) fn request_identity(&mut self, peer: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        self.identity.not_before = Some(now + PATIENCE);
        let request =
            InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
        self.peers.connection(peer).request(&request, now, io)
    }

    pub(super) fn apply_identity(&mut self, reply: &InitProducerIdResponse, now: Instant) -> Result<(), Malformed> {
        self.peers.note_answer();
        let identity = &mut self.identity;
        if let Some(code) = ErrorCode::new(reply.error_code) {
            identity.failures += 1;
            identity.not_before = Some(now + self.config.retry_backoff.pause(identity.failures, &mut self.rng));
            let error = identity.last_error.insert(code.into());
            if !code.is_retriable() {
                self.topics.refuse_all(error);
            }
            self.peers.move_on();
        } else if reply.producer_id.0 < 0 || reply.producer_epoch < 0 {
            return Err(Malformed("the producer id or epoch is negative"));
        } else if identity.current.is_none() {
            let current = ProducerId { id: reply.producer_id.0, epoch: reply.producer_epoch };
            *identity = Identity { current: Some(current), ..Identity::default() };
            self.tell_shards(|| ToShard::Identity(current));
        }
        Ok(())
    }
}
