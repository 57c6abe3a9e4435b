//! Finds the coordinators of the transaction and of a consumer group, and keeps a connection to each.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::FindCoordinatorRequest;

use super::settings::Backoff;
use super::{Brokers, ClientError, ConnectionError, FAILOVER_TIMEOUT};
use crate::protocol::{Address, ErrorCode, Malformed, Reply};
use crate::runtime::{Instant, Io};

/// A coordinator is busy while it writes the last transaction's markers, which takes milliseconds.
const WHILE_BUSY: Backoff = Backoff { first: Duration::from_millis(2), max: Duration::from_millis(20) };

/// Numbered as FindCoordinator's key types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CoordinatorKind {
    Group = 0,
    Transaction = 1,
}

#[derive(Default)]
struct Coordinator {
    broker: usize,
    /// The group or transactional id.
    key: String,
    is_located: bool,
    is_opened: bool,
    /// A request to it has had no reply yet.
    is_awaited: bool,
}

pub(crate) enum Lookup {
    /// This broker can take the request.
    Ready(usize),
    /// Try again then, or after the next event.
    Wait(Option<Instant>),
}

pub(crate) struct Coordinators {
    backoff: Backoff,
    rng: fastrand::Rng,
    by_kind: [Coordinator; 2],
    /// What each broker was last asked to find.
    lookups: BTreeMap<usize, (CoordinatorKind, String)>,
    not_before: Option<Instant>,
    failures: u32,
    pub last_error: Option<ClientError>,
}

impl Coordinators {
    pub fn new(backoff: Backoff, brokers: &mut Brokers, rng: fastrand::Rng) -> Self {
        Self {
            backoff,
            rng,
            by_kind: [(); 2].map(|()| Coordinator { broker: brokers.reserve(), ..Coordinator::default() }),
            lookups: BTreeMap::new(),
            not_before: None,
            failures: 0,
            last_error: None,
        }
    }

    /// Takes the next step towards the coordinator of `key`.
    pub fn find(
        &mut self,
        kind: CoordinatorKind,
        key: &str,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<Lookup, ConnectionError> {
        if self.not_before.is_some_and(|at| now < at) {
            return Ok(Lookup::Wait(self.not_before));
        }
        let coordinator = &mut self.by_kind[kind as usize];
        if coordinator.key != key {
            (coordinator.key, coordinator.is_located) = (key.to_owned(), false);
        }
        if !coordinator.is_located {
            let broker = match brokers.pick(now, io) {
                Ok(broker) => broker,
                Err(retry_at) => return Ok(Lookup::Wait(retry_at)),
            };
            self.not_before = Some(now + FAILOVER_TIMEOUT);
            self.lookups.insert(broker, (kind, key.to_owned()));
            let request = FindCoordinatorRequest::default().with_key(key.to_owned().into()).with_key_type(kind as i8);
            return brokers.connection(broker).request(&request, now, io).map(|()| Lookup::Wait(self.not_before));
        }
        let connection = brokers.connection(coordinator.broker);
        let retry_at = connection.open(now, io);
        coordinator.is_opened = retry_at.is_none();
        Ok(if connection.can_send() { Lookup::Ready(coordinator.broker) } else { Lookup::Wait(retry_at) })
    }

    /// Takes in a FindCoordinator reply. Returns its error, if asking again is of no use.
    pub fn handle_reply(
        &mut self,
        broker: usize,
        reply: Reply,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<(CoordinatorKind, ErrorCode)>, Malformed> {
        let reply = reply.decode::<FindCoordinatorRequest>()?;
        brokers.note_answer();
        let Some((kind, key)) = self.lookups.remove(&broker) else { return Ok(None) };
        let coordinator = &mut self.by_kind[kind as usize];
        if coordinator.is_located || coordinator.key != key {
            return Ok(None);
        }
        self.not_before = None;
        match ErrorCode::new(reply.error_code) {
            Some(code) if !code.is_retriable() => return Ok(Some((kind, code))),
            Some(code) => {
                brokers.move_on();
                self.retry(kind, code, now);
            }
            None => {
                let address = Address::advertised(&reply.host, reply.port);
                let address = address.ok_or(Malformed("the coordinator has no address"))?;
                let connection = brokers.connection(coordinator.broker);
                connection.close(io);
                connection.set_address(address);
                (coordinator.is_located, coordinator.is_opened) = (true, false);
            }
        }
        Ok(None)
    }

    /// The group whose coordinator was last looked for.
    pub fn group(&self) -> &str {
        &self.by_kind[CoordinatorKind::Group as usize].key
    }

    pub fn note_request(&mut self, kind: CoordinatorKind) {
        self.by_kind[kind as usize].is_awaited = true;
    }

    pub fn note_reply(&mut self, kind: CoordinatorKind) {
        self.by_kind[kind as usize].is_awaited = false;
    }

    pub fn note_progress(&mut self) {
        (self.failures, self.last_error) = (0, None);
    }

    pub fn retry(&mut self, kind: CoordinatorKind, code: ErrorCode, now: Instant) {
        let has_moved =
            [ErrorCode::NOT_COORDINATOR, ErrorCode::COORDINATOR_NOT_AVAILABLE, ErrorCode::REQUEST_TIMED_OUT];
        self.by_kind[kind as usize].is_located &= !has_moved.contains(&code);
        self.last_error = Some(ClientError::Broker(code));
        let is_busy = [ErrorCode::CONCURRENT_TRANSACTIONS, ErrorCode::UNSTABLE_OFFSET_COMMIT].contains(&code);
        self.pause(if is_busy { WHILE_BUSY } else { self.backoff }, now);
    }

    /// A coordinator whose connection has gone down may have moved. Returns whether a request went down with it.
    pub fn notice_losses(&mut self, brokers: &mut Brokers, now: Instant) -> bool {
        let mut lost_request = false;
        for kind in [CoordinatorKind::Group, CoordinatorKind::Transaction] {
            let coordinator = &mut self.by_kind[kind as usize];
            if coordinator.is_opened && brokers.connection(coordinator.broker).is_down() {
                lost_request |= coordinator.is_awaited;
                (coordinator.is_located, coordinator.is_opened, coordinator.is_awaited) = (false, false, false);
                self.pause(self.backoff, now);
            }
        }
        lost_request
    }

    fn pause(&mut self, backoff: Backoff, now: Instant) {
        self.failures += 1;
        self.not_before = Some(now + backoff.pause(self.failures, &mut self.rng));
    }
}
