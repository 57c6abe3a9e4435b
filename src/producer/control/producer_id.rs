//! Gets the producer id that idempotent batches carry. All shards share it.

use kafka_protocol::messages::InitProducerIdRequest;

use crate::client::settings::Backoff;
use crate::client::{Brokers, Connection, ConnectionError, FAILOVER_TIMEOUT};
use crate::producer::error::Error;
use crate::producer::settings::ProducerSettings;
use crate::protocol::batch::ProducerId;
use crate::protocol::{ErrorCode, Malformed, Reply};
use crate::runtime::{Instant, Io};

#[derive(Default)]
pub(super) struct ProducerIdFetcher {
    /// False without idempotence; and with transactions, whose coordinator gives the id.
    is_needed: bool,
    backoff: Backoff,
    current: Option<ProducerId>,
    not_before: Option<Instant>,
    failures: u32,
    last_error: Option<ErrorCode>,
}

impl ProducerIdFetcher {
    pub fn new(settings: &ProducerSettings) -> Self {
        let is_needed = settings.is_idempotent() && settings.transactional_id.is_none();
        Self { is_needed, backoff: settings.client.retry_backoff, ..Self::default() }
    }

    pub fn is_missing(&self) -> bool {
        self.is_needed && self.current.is_none()
    }

    pub fn last_error(&self) -> Option<Error> {
        self.last_error.map(Error::from)
    }

    pub fn due_at(&self, now: Instant) -> Option<Instant> {
        self.is_missing().then(|| self.not_before.unwrap_or(now))
    }

    /// Several shards may report the same id, and it is replaced only once.
    pub fn retire(&mut self, exhausted: i64) {
        self.current.take_if(|current| current.id == exhausted);
    }

    /// A closed topic's partitions have `used` this epoch. If it is opened again its sequences start from 0, which a
    /// leader would take for repeats, so new partitions need a later one. Returns what the shards must now give them.
    pub fn pass(&mut self, used: ProducerId) -> Option<ProducerId> {
        if self.current.is_some_and(|current| current.id == used.id && current.epoch <= used.epoch) {
            self.current = used.next_epoch();
        }
        self.current
    }

    pub fn send(&mut self, connection: &mut Connection, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        self.not_before = Some(now + FAILOVER_TIMEOUT);
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        connection.request(&request.with_transaction_timeout_ms(i32::MAX), now, io)
    }

    /// Returns the id if it is news, or the broker's refusal.
    pub fn handle_reply(
        &mut self,
        reply: Reply,
        brokers: &mut Brokers,
        rng: &mut fastrand::Rng,
        now: Instant,
    ) -> Result<Result<Option<ProducerId>, ErrorCode>, Malformed> {
        let reply = reply.decode::<InitProducerIdRequest>()?;
        brokers.note_answer();
        if let Some(code) = ErrorCode::new(reply.error_code) {
            self.failures += 1;
            (self.not_before, self.last_error) = (Some(now + self.backoff.pause(self.failures, rng)), Some(code));
            brokers.move_on();
            return Ok(Err(code));
        }
        let id = ProducerId::new(reply.producer_id.0, reply.producer_epoch)?;
        if self.current.is_some() {
            return Ok(Ok(None));
        }
        (self.current, self.not_before, self.failures, self.last_error) = (Some(id), None, 0, None);
        Ok(Ok(self.current))
    }
}
