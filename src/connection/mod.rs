//! One connection to one broker, as a state machine: dialling, version negotiation, framing, timeouts and backoff.
//!
//! ```text
//! Down --open--> Resolving --> Connecting (each address in turn) --> Negotiating --> Ready
//!  ^----------------------- any failure, after which requests in flight are lost -----'
//! ```
//!
//! A method that returns `Err` has closed the socket and gone back to `Down`.

mod error;
mod exchange;
mod versions;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

pub use error::{ConnectionError, Problem};
use exchange::Exchange;
pub(crate) use exchange::Reply;
use versions::Negotiation;
pub(crate) use versions::Versions;

use crate::config::{Address, Config};
use crate::machine::{Action, Event, Io, SocketId, earliest};
use crate::wire::{Call, Frame};

enum State {
    Down { retry_at: Option<Instant> },
    Resolving,
    Connecting { untried: VecDeque<SocketAddr> },
    Negotiating,
    Ready,
}

pub(crate) struct Connection {
    config: Arc<Config>,
    address: Address,
    socket: SocketId,
    state: State,
    exchange: Exchange,
    versions: Versions,
    /// When the current step of the set-up has taken too long; or, once ready, when the connection counts as idle.
    deadline: Option<Instant>,
    throttled_until: Option<Instant>,
    failures: u32,
    rng: fastrand::Rng,
}

impl Connection {
    /// `index` is what the owner finds it by, in the [`SocketId`] of an event.
    pub fn new(index: usize, address: Address, config: Arc<Config>, rng: fastrand::Rng) -> Self {
        Self {
            config,
            address,
            socket: SocketId { connection: index, attempt: 0 },
            state: State::Down { retry_at: None },
            exchange: Exchange::default(),
            versions: Versions::default(),
            deadline: None,
            throttled_until: None,
            failures: 0,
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
        self.exchange.in_flight()
    }

    pub fn can_send(&self) -> bool {
        self.is_ready()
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
        self.hang_up(Action::Abort, io);
        self.failures += 1;
        let pause = self.config.reconnect_backoff.pause(self.failures, &mut self.rng);
        self.state = State::Down { retry_at: Some(now + pause) };
        ConnectionError::new(&self.address, problem)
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
            (Event::Connected, _) => {
                self.state = State::Negotiating;
                self.call(&Versions::request(), Versions::FIRST_TRY, now, io)
            }
            (Event::Broken(cause), State::Connecting { untried }) => {
                self.dial_next(untried.clone(), Problem::Connect(cause), now, io)
            }
            (Event::Broken(cause), State::Negotiating) => Err(Problem::Handshake(cause)),
            (Event::Broken(cause), _) => Err(Problem::Lost(cause)),
            (Event::Sent, _) => {
                self.exchange.sent();
                self.negotiate(now, io)
            }
            (Event::Received(bytes), _) => {
                self.exchange.receive(bytes);
                self.negotiate(now, io)
            }
            (Event::Resolved(_) | Event::Answered(_), _) => Ok(()),
        };
        step.map_err(|problem| self.fail(problem, now, io))
    }

    /// The next of the owner's requests that is over: answered or, if it expects no answer, written.
    pub fn next_reply(&mut self, now: Instant, io: &mut Io) -> Result<Option<Reply>, ConnectionError> {
        if !self.is_ready() {
            return Ok(None);
        }
        self.exchange.next_reply().map_err(|problem| self.fail(problem, now, io))
    }

    /// A frame with the request's header. Add the body and pass it to [`Self::send`].
    pub fn begin_request(&self, key: ApiKey, version: i16, io: &mut Io) -> Frame {
        self.exchange.begin(io.frame(), key, version, &self.config.client_id)
    }

    pub fn send(&mut self, frame: Frame, expects_reply: bool, now: Instant, io: &mut Io) {
        let frame = self.exchange.finish(frame, expects_reply, now + self.config.request_timeout);
        io.push(self.socket, Action::Send(frame));
        if self.is_ready() {
            self.deadline = Some(now + self.config.connection_max_idle);
        }
    }

    /// Sends `request` in the newest version that both sides speak.
    pub fn request<C: Call>(&mut self, request: &C, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        let sent = self.versions.pick(C::KEY, C::SPOKEN).and_then(|version| self.call(request, version, now, io));
        sent.map_err(|problem| self.fail(problem, now, io))
    }

    /// The broker will not read from this connection for `pause` (KIP-219).
    pub fn throttle(&mut self, pause: Duration, now: Instant) {
        self.throttled_until = Some(now + pause);
        self.exchange.postpone_deadlines(now + pause + self.config.request_timeout);
    }

    pub fn deadline(&self) -> Option<Instant> {
        let own = self.deadline.filter(|_| !(self.is_ready() && self.exchange.is_busy()));
        earliest([own, self.exchange.deadline(), self.throttled_until])
    }

    pub fn handle_time(&mut self, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        self.throttled_until.take_if(|until| *until <= now);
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

    fn call<C: Call>(&mut self, request: &C, version: i16, now: Instant, io: &mut Io) -> Result<(), Problem> {
        let unsupported = || Problem::Unsupported { api_key: C::KEY };
        let mut frame = self.begin_request(ApiKey::try_from(C::KEY).map_err(|()| unsupported())?, version, io);
        request.encode(&mut frame.bytes, version).map_err(|_| unsupported())?;
        self.send(frame, true, now, io);
        Ok(())
    }

    fn negotiate(&mut self, now: Instant, io: &mut Io) -> Result<(), Problem> {
        if !matches!(self.state, State::Negotiating) || self.exchange.is_writing() {
            return Ok(());
        }
        match self.exchange.next_reply()?.map(Versions::negotiate).transpose()? {
            Some(Negotiation::TryVersion(version)) => return self.call(&Versions::request(), version, now, io),
            Some(Negotiation::Done(versions)) => {
                (self.versions, self.state, self.failures) = (versions, State::Ready, 0);
                self.deadline = Some(now + self.config.connection_max_idle);
            }
            None => {}
        }
        Ok(())
    }

    /// `problem` is reported only when no address is left.
    fn dial_next(
        &mut self,
        mut untried: VecDeque<SocketAddr>,
        problem: Problem,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Problem> {
        let next = untried.pop_front().ok_or(problem)?;
        self.hang_up(Action::Abort, io);
        self.dial(next, untried, now, io);
        Ok(())
    }

    fn dial(&mut self, address: SocketAddr, untried: VecDeque<SocketAddr>, now: Instant, io: &mut Io) {
        self.begin_step(State::Connecting { untried }, now);
        io.push(self.socket, Action::Connect(address));
    }

    fn begin_step(&mut self, state: State, now: Instant) {
        self.state = state;
        self.deadline = Some(now + self.config.connection_setup_timeout);
    }

    fn hang_up(&mut self, how: Action, io: &mut Io) {
        if !matches!(self.state, State::Down { .. } | State::Resolving) {
            io.push(self.socket, how);
        }
        self.socket.attempt = self.socket.attempt.wrapping_add(1);
        self.exchange = Exchange::default();
        (self.deadline, self.throttled_until) = (None, None);
    }
}
