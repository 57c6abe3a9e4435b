//! Finds the coordinators of the transaction and of a consumer group, and keeps a connection to each.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use crate::config::{Address, Backoff};
use crate::control::peers::{PATIENCE, Peers};
use crate::error::{ConnectionError, Error, ErrorCode, Malformed};
use crate::machine::Io;
use crate::message::transaction::Protocol;

/// A coordinator is busy while it writes the last transaction's markers, which takes milliseconds.
const WHILE_BUSY: Backoff = Backoff { first: Duration::from_millis(2), max: Duration::from_millis(20) };

/// Numbered as FindCoordinator's key types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Group = 0,
    Transaction = 1,
}

#[derive(Default)]
struct Line {
    peer: usize,
    /// The group or transactional id.
    key: String,
    is_located: bool,
    is_dialled: bool,
    is_awaited: bool,
}

pub(super) enum Reach {
    /// This peer can take the call.
    Ready(usize),
    /// Try again then, or after the next event.
    Wait(Option<Instant>),
}

pub(super) struct Coordinators {
    backoff: Backoff,
    rng: fastrand::Rng,
    /// By role.
    lines: [Line; 2],
    /// What each peer was last asked to find.
    questions: BTreeMap<usize, (Role, String)>,
    not_before: Option<Instant>,
    failures: u32,
    pub last_error: Option<Error>,
    /// The newest finalized features that a coordinator has listed: their epoch, and the protocol that they call for.
    features: (i64, Protocol),
}

impl Coordinators {
    pub fn new(backoff: Backoff, peers: &mut Peers, rng: fastrand::Rng) -> Self {
        Self {
            backoff,
            rng,
            lines: [(); 2].map(|()| Line { peer: peers.reserve(), ..Line::default() }),
            questions: BTreeMap::new(),
            not_before: None,
            failures: 0,
            last_error: None,
            features: (-1, Protocol::Classic),
        }
    }

    pub fn protocol(&self) -> Protocol {
        self.features.1
    }

    /// Takes the next step towards the coordinator of `key`.
    pub fn reach(
        &mut self,
        role: Role,
        key: &str,
        peers: &mut Peers,
        now: Instant,
        io: &mut Io,
    ) -> Result<Reach, ConnectionError> {
        if self.not_before.is_some_and(|at| now < at) {
            return Ok(Reach::Wait(self.not_before));
        }
        let line = &mut self.lines[role as usize];
        if line.key != key {
            (line.key, line.is_located) = (key.to_owned(), false);
        }
        if !line.is_located {
            let peer = match peers.pick(now, io) {
                Ok(peer) => peer,
                Err(retry_at) => return Ok(Reach::Wait(retry_at)),
            };
            self.not_before = Some(now + PATIENCE);
            self.questions.insert(peer, (role, key.to_owned()));
            let request = FindCoordinatorRequest::default().with_key(key.to_owned().into()).with_key_type(role as i8);
            return peers.connection(peer).request(&request, now, io).map(|()| Reach::Wait(self.not_before));
        }
        let connection = peers.connection(line.peer);
        let retry_at = connection.open(now, io);
        line.is_dialled = retry_at.is_none();
        if !connection.can_send() {
            return Ok(Reach::Wait(retry_at));
        }
        let (epoch, level) = connection.versions().finalized("transaction.version");
        if epoch > self.features.0 {
            self.features = (epoch, if level >= 2 { Protocol::V2 } else { Protocol::Classic });
        }
        Ok(Reach::Ready(line.peer))
    }

    /// Returns a refusal that is final.
    pub fn locate(
        &mut self,
        peer: usize,
        reply: &FindCoordinatorResponse,
        peers: &mut Peers,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<(Role, Error)>, Malformed> {
        peers.note_answer();
        let Some((role, key)) = self.questions.remove(&peer) else { return Ok(None) };
        let line = &mut self.lines[role as usize];
        if line.is_located || line.key != key {
            return Ok(None);
        }
        self.not_before = None;
        match ErrorCode::new(reply.error_code) {
            Some(code) if !code.is_retriable() => return Ok(Some((role, code.into()))),
            Some(code) => {
                peers.move_on();
                self.retry(role, code, now);
            }
            None => {
                let address = Address::advertised(&reply.host, reply.port);
                let address = address.ok_or(Malformed("the coordinator has no address"))?;
                let connection = peers.connection(line.peer);
                connection.close(io);
                connection.set_address(address);
                (line.is_located, line.is_dialled) = (true, false);
            }
        }
        Ok(None)
    }

    pub fn note_call(&mut self, role: Role) {
        self.lines[role as usize].is_awaited = true;
    }

    pub fn note_reply(&mut self, role: Role) {
        self.lines[role as usize].is_awaited = false;
    }

    pub fn note_progress(&mut self) {
        (self.failures, self.last_error) = (0, None);
    }

    pub fn retry(&mut self, role: Role, code: ErrorCode, now: Instant) {
        let has_moved =
            [ErrorCode::NOT_COORDINATOR, ErrorCode::COORDINATOR_NOT_AVAILABLE, ErrorCode::REQUEST_TIMED_OUT];
        self.lines[role as usize].is_located &= !has_moved.contains(&code);
        self.last_error = Some(code.into());
        self.pause(if code == ErrorCode::CONCURRENT_TRANSACTIONS { WHILE_BUSY } else { self.backoff }, now);
    }

    /// A coordinator whose connection has gone down may have moved. Returns whether a call went down with it.
    pub fn notice_losses(&mut self, peers: &mut Peers, now: Instant) -> bool {
        let mut lost_call = false;
        for role in [Role::Group, Role::Transaction] {
            let line = &mut self.lines[role as usize];
            if line.is_dialled && peers.connection(line.peer).is_down() {
                lost_call |= line.is_awaited;
                (line.is_located, line.is_dialled, line.is_awaited) = (false, false, false);
                self.pause(self.backoff, now);
            }
        }
        lost_call
    }

    fn pause(&mut self, backoff: Backoff, now: Instant) {
        self.failures += 1;
        self.not_before = Some(now + backoff.pause(self.failures, &mut self.rng));
    }
}
