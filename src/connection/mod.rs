//! One connection to one broker, as a state machine: dialling, TLS, versions, SASL, framing, timeouts and backoff.
//!
//! ```text
//! Down --open--> Resolving --> Connecting --> Securing --> Negotiating --> Authenticating --> Ready
//!  ^---------------------------- any failure, after which requests in flight are lost ---------'
//! ```
//!
//! A method that returns `Err` has closed the socket and gone back to `Down`.

mod exchange;
mod session;
mod setup;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;
mod versions;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

use exchange::Exchange;
pub(crate) use exchange::Reply;
use session::Session;
pub(crate) use setup::UNANSWERED_HELLOS_MAX;
use tls::Tls;
pub(crate) use versions::Versions;

use crate::config::{Address, Config};
use crate::error::{ConnectionError, Problem};
use crate::machine::{Action, Event, Io, SocketId, earliest};
use crate::security::Keyring;
use crate::wire::{Call, Frame};

enum State {
    Down {
        retry_at: Option<Instant>,
    },
    Resolving,
    Connecting {
        untried: VecDeque<SocketAddr>,
    },
    /// An errand looks for renewed certificates. The TLS handshake itself runs beneath the next state.
    Securing,
    Negotiating,
    Authenticating,
    Ready,
}

pub(crate) struct Connection {
    config: Arc<Config>,
    keyring: Keyring,
    address: Address,
    socket: SocketId,
    state: State,
    tls: Option<Tls>,
    session: Session,
    exchange: Exchange,
    versions: Versions,
    /// When the current step of the set-up has taken too long; or, once ready, when the connection counts as idle.
    deadline: Option<Instant>,
    throttled_until: Option<Instant>,
    failures: u32,
    suspicion: setup::Suspicion,
    rng: fastrand::Rng,
}

impl Connection {
    /// `index` is what the owner finds it by, in the [`SocketId`] of an event.
    pub fn new(index: usize, address: Address, config: Arc<Config>, keyring: Keyring, rng: fastrand::Rng) -> Self {
        Self {
            config,
            keyring,
            address,
            socket: SocketId { connection: index, attempt: 0 },
            state: State::Down { retry_at: None },
            tls: None,
            session: Session::default(),
            exchange: Exchange::default(),
            versions: Versions::default(),
            deadline: None,
            throttled_until: None,
            failures: 0,
            suspicion: setup::Suspicion::default(),
            rng,
        }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Only while the connection is down.
    pub fn set_address(&mut self, address: Address) {
        self.address = address;
        self.state = State::Down { retry_at: None };
    }

    pub fn versions(&self) -> &Versions {
        &self.versions
    }

    pub fn is_down(&self) -> bool {
        matches!(self.state, State::Down { .. })
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready)
    }

    pub fn in_flight(&self) -> usize {
        if self.session.awaits_reply() { 0 } else { self.exchange.in_flight() }
    }

    pub fn can_send(&self) -> bool {
        self.is_ready()
            && self.session.admits_requests()
            && !self.exchange.is_writing()
            && self.throttled_until.is_none()
            && self.in_flight() < self.config.max_in_flight
    }

    /// Starts to connect, unless that is done or under way. During a backoff it returns when to call again.
    pub fn open(&mut self, now: Instant, io: &mut Io) -> Option<Instant> {
        let State::Down { retry_at } = self.state else { return None };
        if retry_at.is_some_and(|at| now < at) {
            return retry_at;
        }
        match self.address.host.parse() {
            Ok(ip) => self.dial(SocketAddr::new(ip, self.address.port), VecDeque::new(), now, io),
            Err(_) => {
                self.begin_step(State::Resolving, now);
                io.push(self.socket, Action::Resolve(self.address.clone()));
            }
        }
        None
    }

    /// Closes without counting a failure. Requests in flight are lost.
    pub fn close(&mut self, io: &mut Io) {
        self.hang_up(if self.exchange.is_busy() { Action::Abort } else { Action::Close }, io);
        self.state = State::Down { retry_at: None };
    }

    pub fn fail(&mut self, problem: Problem, now: Instant, io: &mut Io) -> ConnectionError {
        // What goes wrong with a working connection, such as a change of user, may not go wrong with a new one.
        let is_lasting = matches!(problem, Problem::Unsupported { .. }) || problem.is_of_security() && !self.is_ready();
        self.hang_up(Action::Abort, io);
        self.failures += 1;
        let pause = self.config.reconnect_backoff.pause(self.failures, &mut self.rng);
        self.state = State::Down { retry_at: Some(now + pause) };
        ConnectionError::new(&self.address, problem, is_lasting)
    }

    /// After this, take the replies with [`Self::next_reply`].
    pub fn handle(
        &mut self,
        socket: SocketId,
        event: Event<'_>,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        if socket != self.socket {
            return Ok(());
        }
        let step = match (event, &self.state) {
            (Event::Resolved(Ok(addresses)), State::Resolving) => {
                self.dial_next(addresses.into(), Problem::Resolve(std::io::ErrorKind::NotFound.into()), now, io)
            }
            (Event::Resolved(Err(cause)), _) => Err(Problem::Resolve(cause)),
            (Event::Resolved(_), _) => Ok(()),
            (Event::Connected, _) => self.secure(now, io),
            (Event::Answered(answer), State::Securing) => self.start_tls(answer, now, io),
            (Event::Answered(answer), _) => self.handle_session_errand(answer, now, io),
            (Event::Broken(cause), State::Connecting { untried }) => {
                self.dial_next(untried.clone(), Problem::Connect(cause), now, io)
            }
            (Event::Broken(cause), _) => Err(self.explain_hang_up(cause)),
            (Event::Sent, _) => {
                if self.tls.as_mut().is_none_or(|tls| tls.sent(socket, io)) {
                    self.exchange.sent();
                }
                Ok(())
            }
            // These bytes came outside TLS, and must not pass for a reply inside it.
            (Event::Received(_), State::Securing) => Err(Problem::Malformed("it spoke before TLS had begun")),
            (Event::Received(bytes), _) => self.receive(bytes, io),
        };
        step.and_then(|()| self.advance(now, io)).map_err(|problem| self.fail(problem, now, io))
    }

    /// The next of the owner's requests that is over: answered or, if it expects no answer, written.
    pub fn next_reply(&mut self, now: Instant, io: &mut Io) -> Result<Option<Reply>, ConnectionError> {
        if !self.is_ready() || self.session.awaits_reply() {
            return Ok(None);
        }
        let reply = match self.exchange.next_reply() {
            // A renewal of the session may have been waiting for the last of them.
            Ok(None) => self.advance(now, io).map(|()| None),
            reply => reply.inspect(|_| self.suspicion.acquit()),
        };
        reply.map_err(|problem| self.fail(problem, now, io))
    }

    /// A frame with the request's header. Add the body and pass it to [`Self::send`].
    pub fn begin_request(&self, key: ApiKey, version: i16, io: &mut Io) -> Frame {
        self.exchange.begin(io.frame(), key, version, &self.config.client_id)
    }

    pub fn send(&mut self, frame: Frame, expects_reply: bool, now: Instant, io: &mut Io) {
        let frame = self.exchange.finish(frame, expects_reply, now + self.config.request_timeout);
        match &mut self.tls {
            Some(tls) => tls.send(frame, self.socket, io),
            None => io.push(self.socket, Action::Send(frame)),
        }
        if self.is_ready() && self.session.admits_requests() {
            self.deadline = Some(now + self.config.connection_max_idle);
        }
    }

    /// Sends `request` in the newest version that both sides speak.
    pub fn request<C: Call>(&mut self, request: &C, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        self.request_within(request, C::SPOKEN, now, io)
    }

    /// As [`Self::request`], where the version changes the request's meaning.
    pub fn request_within<C: Call>(
        &mut self,
        request: &C,
        allowed: RangeInclusive<i16>,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        let ours = *allowed.start().max(C::SPOKEN.start())..=*allowed.end().min(C::SPOKEN.end());
        let sent = self.versions.pick(C::KEY, ours).and_then(|version| self.call(request, version, now, io));
        sent.map_err(|problem| self.fail(problem, now, io))
    }

    /// The broker will not read from this connection for `pause` (KIP-219).
    pub fn throttle(&mut self, pause: Duration, now: Instant) {
        self.throttled_until = Some(now + pause);
        self.exchange.postpone_deadlines(now + pause + self.config.request_timeout);
    }

    pub fn deadline(&self) -> Option<Instant> {
        let own = self.deadline.filter(|_| !(self.is_ready() && self.exchange.is_busy()));
        earliest([own, self.exchange.deadline(), self.session.deadline(), self.throttled_until])
    }

    pub fn handle_time(&mut self, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        self.throttled_until.take_if(|until| *until <= now);
        self.handle_session_time(now, io).map_err(|problem| self.fail(problem, now, io))?;
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return Ok(());
        }
        let too_slow = Problem::SetupTimeout(self.config.connection_setup_timeout);
        let step = match &self.state {
            _ if self.exchange.deadline().is_some_and(|deadline| deadline <= now) => {
                Err(Problem::RequestTimeout(self.config.request_timeout))
            }
            State::Ready => {
                self.close(io);
                Ok(())
            }
            State::Connecting { untried } => self.dial_next(untried.clone(), too_slow, now, io),
            _ => Err(too_slow),
        };
        step.map_err(|problem| self.fail(problem, now, io))
    }

    fn receive(&mut self, bytes: &[u8], io: &mut Io) -> Result<(), Problem> {
        match &mut self.tls {
            Some(tls) => return tls.receive(bytes, |plaintext| self.exchange.receive(plaintext), self.socket, io),
            None => self.exchange.receive(bytes),
        }
        Ok(())
    }

    fn call_newest<C: Call>(&mut self, request: &C, now: Instant, io: &mut Io) -> Result<(), Problem> {
        self.call(request, self.versions.pick(C::KEY, C::SPOKEN)?, now, io)
    }

    fn call<C: Call>(&mut self, request: &C, version: i16, now: Instant, io: &mut Io) -> Result<(), Problem> {
        let unsupported = || Problem::Unsupported { api_key: C::KEY };
        let mut frame = self.begin_request(ApiKey::try_from(C::KEY).map_err(|()| unsupported())?, version, io);
        request.encode(&mut frame.bytes, version).map_err(|_| unsupported())?;
        self.send(frame, true, now, io);
        Ok(())
    }

    fn hang_up(&mut self, how: Action, io: &mut Io) {
        if !matches!(self.state, State::Down { .. } | State::Resolving) {
            io.push(self.socket, how);
        }
        self.socket.attempt = self.socket.attempt.wrapping_add(1);
        if let Some(tls) = self.tls.take() {
            tls.abandon(io);
        }
        (self.exchange, self.session) = Default::default();
        (self.deadline, self.throttled_until) = (None, None);
    }
}
