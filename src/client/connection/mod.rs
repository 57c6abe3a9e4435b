//! One connection to one broker, as a state machine: dialling, TLS, versions, SASL, framing, timeouts and backoff.
//!
//! ```text
//! Down --open--> Resolving --> Connecting --> Securing --> Negotiating --> Authenticating --> Identifying --> Ready
//!  ^------------------------------------ any failure, after which requests in flight are lost -----------------'
//! ```
//!
//! A method that returns `Err` has closed the socket and gone back to `Down`.

mod channel;
mod cluster_id;
mod connector;
mod hints;
mod in_flight;
mod large_reply;
mod sasl;
#[cfg(all(test, feature = "tls"))]
mod security_tests;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, MetadataRequest};

use channel::Channel;
pub(crate) use connector::Connector;
use hints::ListenerHints;
pub(super) use hints::UNANSWERED_HELLOS_MAX;
pub(crate) use in_flight::Expected;
use sasl::SaslSession;
use tls::TlsSession;

use super::{Cause, ConnectionError};
use crate::protocol::{Address, ApiRequest, ClusterMetadata, Negotiation, Reply, Versions};
use crate::runtime::{Action, Buffer, Event, Frame, Instant, Io, SocketId, earliest};

/// A shorter wait for an answer is not worth blaming.
const SILENCE_MIN: Duration = Duration::from_secs(1);
/// A broker that limits sign-ins counts them by the second.
const SIGN_IN_PAUSE: Duration = Duration::from_secs(1);

enum State {
    Down {
        retry_at: Option<Instant>,
    },
    Resolving,
    Connecting {
        untried: VecDeque<SocketAddr>,
    },
    /// A blocking task looks for renewed certificates. The TLS handshake itself runs beneath the next state.
    Securing,
    Negotiating,
    Authenticating,
    /// The broker is asked which cluster it is in.
    Identifying,
    Ready,
}

pub(crate) struct Connection {
    connector: Connector,
    address: Address,
    state: State,
    channel: Channel,
    sasl: SaslSession,
    /// When the current step of the set-up has taken too long; or, once ready, when the connection counts as idle.
    deadline: Option<Instant>,
    failures: u32,
    hints: ListenerHints,
    rng: fastrand::Rng,
}

impl Connection {
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Only while the connection is down.
    pub fn set_address(&mut self, address: Address) {
        (self.address, self.state) = (address, State::Down { retry_at: None });
    }

    pub fn versions(&self) -> &Versions {
        &self.channel.versions
    }

    pub fn is_down(&self) -> bool {
        matches!(self.state, State::Down { .. })
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready)
    }

    pub fn in_flight(&self) -> usize {
        if self.sasl.awaits_reply() { 0 } else { self.channel.in_flight.len() }
    }

    pub fn can_send(&self) -> bool {
        self.is_ready()
            && self.sasl.admits_requests()
            && !self.channel.tls.as_ref().is_some_and(TlsSession::is_worn_out)
            && !self.channel.in_flight.is_writing()
            && self.channel.throttled_until.is_none()
            && self.in_flight() < self.channel.settings.max_in_flight
    }

    pub fn deadline(&self) -> Option<Instant> {
        let Channel { in_flight, settings, throttled_until, .. } = &self.channel;
        let check_at = in_flight.progress_check_at(settings.request_timeout);
        earliest([
            self.state_deadline(),
            self.channel.request_deadline(),
            check_at,
            self.sasl.deadline(),
            *throttled_until,
        ])
    }

    /// What keeps a connection that has not failed from serving someone who has waited for `timeout`.
    pub fn hindrance(&self, timeout: Duration, now: Instant) -> Option<ConnectionError> {
        let patience = SILENCE_MIN.min(timeout / 2);
        let step_since = || Some(self.deadline.filter(|_| !self.is_ready())? - self.channel.settings.setup_timeout);
        let cause = match step_since().or(self.channel.in_flight.waiting_since()) {
            _ if self.channel.throttled_until.is_some() => Cause::Throttled,
            Some(since) if since + patience <= now => Cause::Silent(now - since),
            _ => return None,
        };
        Some(ConnectionError::new(&self.address, cause, false))
    }

    /// Fails if the metadata is of another cluster than all before it.
    pub fn check_cluster(&self, metadata: &ClusterMetadata) -> Result<(), Cause> {
        self.connector.cluster_id.check(metadata, self.channel.settings.checks_cluster)
    }

    /// Starts to connect, unless that is done or under way. During a backoff it returns when to call again.
    pub fn open(&mut self, now: Instant, io: &mut Io) -> Option<Instant> {
        let State::Down { retry_at } = self.state else { return None };
        if retry_at.is_some_and(|at| now < at) {
            return retry_at;
        }
        let Address { host, port } = &self.address;
        let (state, action) = match host.parse() {
            Ok(ip) => (State::Connecting { untried: VecDeque::new() }, Action::Connect(SocketAddr::new(ip, *port))),
            Err(_) => (State::Resolving, Action::Resolve(host.clone(), *port)),
        };
        self.begin_step(state, action, now, io);
        None
    }

    /// Closes without counting a failure. Requests in flight are lost.
    pub fn close(&mut self, io: &mut Io) {
        self.close_socket(if self.channel.in_flight.is_busy() { Action::Abort } else { Action::Close }, io);
        self.state = State::Down { retry_at: None };
    }

    pub fn fail(&mut self, cause: impl Into<Cause>, now: Instant, io: &mut Io) -> ConnectionError {
        let cause = cause.into();
        // What goes wrong with a working connection, such as a change of user, may not go wrong with a new one.
        let is_permanent =
            matches!(cause, Cause::Unsupported(_) | Cause::Controller) || cause.is_of_security() && !self.is_ready();
        self.close_socket(Action::Abort, io);
        self.failures += 1;
        let pause = self.channel.settings.reconnect_backoff.pause(self.failures, &mut self.rng);
        let extra = if matches!(cause, Cause::TooManySignIns) { SIGN_IN_PAUSE } else { Duration::ZERO };
        self.state = State::Down { retry_at: Some(now + pause + extra) };
        ConnectionError::new(&self.address, cause, is_permanent)
    }

    /// A frame with the request's header. Add the body and pass it to [`Self::send`].
    pub fn begin_request(&self, key: ApiKey, version: i16, io: &mut Io) -> Frame {
        self.channel.begin_request(key, version, io)
    }

    /// This and the next two are only for a connection that [can send](Self::can_send).
    pub fn send(&mut self, frame: Frame, expected: Expected, now: Instant, io: &mut Io) {
        self.channel.send(frame, expected, now, io);
        self.restart_idle_timer(now);
    }

    /// Sends `request` in the newest version that both sides speak.
    pub fn request<R: ApiRequest>(&mut self, request: &R, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        self.request_within(request, R::VERSIONS_SPOKEN, now, io)
    }

    /// As [`Self::request`], where the version changes the request's meaning.
    pub fn request_within<R: ApiRequest>(
        &mut self,
        request: &R,
        allowed: RangeInclusive<i16>,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        let version = self.channel.version_of::<R>(allowed).map_err(|cause| self.fail(cause, now, io))?;
        self.request_in(version, request, now, io)
    }

    /// As [`Self::request`], in a version that the broker speaks.
    pub fn request_in<R: ApiRequest>(
        &mut self,
        version: i16,
        request: &R,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        self.restart_idle_timer(now);
        self.channel.request_in(version, request, now, io).map_err(|cause| self.fail(cause, now, io))
    }

    /// The broker may hold the last request for this long before its timeout starts.
    pub fn allow_wait(&mut self, wait: Duration) {
        self.channel.in_flight.allow_wait(wait);
    }

    /// As [`Self::handle`], for an owner that expects [large replies](Expected::LargeReply). `buffer_for` is given the
    /// length of each. What its buffer has no room for is dropped.
    pub fn handle_with_buffers(
        &mut self,
        (id, event): (SocketId, Event<'_>),
        buffer_for: impl FnOnce(usize) -> Buffer,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        let has_bytes = id == self.channel.socket && matches!(event, Event::Received(_) | Event::ReceivedInto(_));
        self.handle(id, event, now, io)?;
        if has_bytes {
            self.channel.in_flight.direct_large(buffer_for, self.channel.tls.is_none().then_some(io), now);
        }
        Ok(())
    }

    /// Lets go of the payloads of requests that are written, and not answered. It is dear: see [`Loan`].
    ///
    /// [`Loan`]: crate::runtime::Loan
    pub fn drop_loans(&mut self) {
        self.channel.in_flight.drop_loans();
    }

    /// An [`Event::Progress`] follows, if the kernel will say.
    pub fn ask_for_progress(&self, io: &mut Io) {
        io.push(self.channel.socket, Action::AskProgress);
    }

    /// The broker will not read from this connection for `pause` (KIP-219).
    pub fn throttle(&mut self, pause: Duration, now: Instant) {
        self.channel.throttle(pause, now);
    }

    /// After this, take the replies with [`Self::next_reply`].
    pub fn handle(&mut self, id: SocketId, event: Event<'_>, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        if id != self.channel.socket {
            return Ok(());
        }
        let step = match (event, &self.state) {
            (Event::Resolved(Ok(addresses)), State::Resolving) => {
                self.connect_to_next(addresses.into(), Cause::Resolve(io::ErrorKind::NotFound.into()), now, io)
            }
            (Event::Resolved(Err(cause)), _) => Err(Cause::Resolve(cause)),
            (Event::Resolved(_), _) => Ok(()),
            (Event::Connected, _) => self.secure(now, io),
            (Event::TaskDone(certificates), State::Securing) => self.start_tls(certificates, now, io),
            (Event::TaskDone(message), _) => self.sasl.handle_task(message, &mut self.channel, now, io),
            (Event::Broken(cause), State::Connecting { untried }) => {
                self.connect_to_next(untried.clone(), Cause::Connect(cause), now, io)
            }
            (Event::Broken(cause), _) => Err(self.explain_hang_up(cause)),
            (Event::Sent, _) => {
                self.channel.handle_sent(io);
                Ok(())
            }
            (Event::Lent(loan), _) => {
                self.channel.in_flight.lent(loan);
                Ok(())
            }
            (Event::Progress(progress), _) => {
                self.channel.in_flight.note_progress(progress, now);
                Ok(())
            }
            // These bytes came outside TLS, and must not pass for a reply inside it.
            (Event::Received(_), State::Securing) => Err(Cause::Malformed("it spoke before TLS had begun")),
            (Event::Received(bytes), _) => self.channel.handle_received(bytes, io),
            (Event::ReceivedInto(buffer), _) => {
                self.channel.in_flight.receive_buffer(buffer);
                Ok(())
            }
        };
        step.and_then(|()| self.advance(now, io)).map_err(|cause| self.fail(cause, now, io))
    }

    /// The next of the owner's requests that is over: answered or, if it expects no answer, written.
    pub fn next_reply(&mut self, now: Instant, io: &mut Io) -> Result<Option<Reply>, ConnectionError> {
        if !self.is_ready() || self.sasl.awaits_reply() {
            return Ok(None);
        }
        let reply = match self.channel.in_flight.next_reply(now) {
            // A renewal of the SASL session may have been waiting for the last of them.
            Ok(None) => self.advance(now, io).map(|()| None),
            Ok(Some(reply)) => {
                self.channel.in_flight.take_returned().into_iter().for_each(|frame| io.recycle(frame));
                self.hints.has_served = true;
                self.honour_throttle(reply.throttle(), now);
                Ok(Some(reply))
            }
            Err(cause) => Err(cause),
        };
        reply.map_err(|cause| self.fail(cause, now, io))
    }

    pub fn handle_time(&mut self, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        self.channel.throttled_until.take_if(|until| *until <= now);
        self.sasl.handle_time(&self.channel, now, io);
        self.sasl.advance(&mut self.channel, &mut self.rng, now, io).map_err(|cause| self.fail(cause, now, io))?;
        if self.channel.in_flight.begin_progress_check(self.channel.settings.request_timeout, now) {
            self.ask_for_progress(io);
        }
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return Ok(());
        }
        let too_slow = Cause::SetupTimeout(self.channel.settings.setup_timeout);
        let step = match &self.state {
            _ if self.channel.request_deadline().is_some_and(|deadline| deadline <= now) => {
                Err(Cause::RequestTimeout(self.channel.settings.request_timeout))
            }
            State::Ready => {
                self.close(io);
                Ok(())
            }
            State::Connecting { untried } => self.connect_to_next(untried.clone(), too_slow, now, io),
            _ => Err(too_slow),
        };
        step.map_err(|cause| self.fail(cause, now, io))
    }

    fn state_deadline(&self) -> Option<Instant> {
        self.deadline.filter(|_| !(self.is_ready() && self.channel.in_flight.is_busy()))
    }

    fn begin_step(&mut self, state: State, action: Action, now: Instant, io: &mut Io) {
        (self.state, self.deadline) = (state, Some(now + self.channel.settings.setup_timeout));
        io.push(self.channel.socket, action);
    }

    /// Fails with `cause` if no address is left.
    fn connect_to_next(
        &mut self,
        mut untried: VecDeque<SocketAddr>,
        cause: Cause,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Cause> {
        let next = untried.pop_front().ok_or(cause)?;
        self.close_socket(Action::Abort, io);
        self.begin_step(State::Connecting { untried }, Action::Connect(next), now, io);
        Ok(())
    }

    fn secure(&mut self, now: Instant, io: &mut Io) -> Result<(), Cause> {
        let Some(task) = TlsSession::load_certificates(&self.connector.credentials) else {
            return self.ask_for_versions(now, io);
        };
        self.state = State::Securing;
        io.push(self.channel.socket, Action::Run(task));
        Ok(())
    }

    fn start_tls(&mut self, certificates: Box<dyn Any + Send>, now: Instant, io: &mut Io) -> Result<(), Cause> {
        self.channel.tls = Some(TlsSession::start(certificates, &self.address.host)?);
        self.ask_for_versions(now, io)
    }

    fn ask_for_versions(&mut self, now: Instant, io: &mut Io) -> Result<(), Cause> {
        self.state = State::Negotiating;
        self.channel.request_in(self.hints.version_to_open_with(), &Versions::request(), now, io)
    }

    /// Goes as far with the set-up, or with a renewal of the SASL session, as what has arrived allows.
    fn advance(&mut self, now: Instant, io: &mut Io) -> Result<(), Cause> {
        if matches!(self.state, State::Negotiating) && !self.channel.in_flight.is_writing() {
            self.negotiate(now, io)?;
        }
        self.sasl.advance(&mut self.channel, &mut self.rng, now, io)?;
        match self.state {
            State::Authenticating if !self.sasl.admits_requests() || self.channel.in_flight.is_writing() => {}
            State::Authenticating if self.channel.settings.checks_cluster && self.connector.cluster_id.is_known() => {
                self.state = State::Identifying;
                self.channel.request(&MetadataRequest::default().with_topics(Some(Vec::new())), now, io)?;
            }
            State::Authenticating => self.become_ready(now),
            State::Identifying if !self.sasl.awaits_reply() => self.identify(now)?,
            _ => {}
        }
        if self.is_ready() && self.channel.tls.as_ref().is_some_and(TlsSession::is_worn_out) {
            // It then closes as an idle connection does, once its requests are over.
            self.deadline = Some(now);
        }
        Ok(())
    }

    fn negotiate(&mut self, now: Instant, io: &mut Io) -> Result<(), Cause> {
        let reply = self.channel.in_flight.next_reply(now).map_err(|cause| match cause {
            // What was read as a length is the start of a TLS alert: its type and major version.
            Cause::Oversized { length, .. } if length >> 16 == 0x1503 => Cause::ExpectsTls,
            other => other,
        });
        match reply?.map(Versions::negotiate).transpose()? {
            Some(Negotiation::TryVersion(version)) => self.channel.request_in(version, &Versions::request(), now, io),
            Some(Negotiation::Refused(unsupported)) => Err(unsupported.into()),
            Some(Negotiation::Done(versions)) if versions.are_a_controllers() => Err(Cause::Controller),
            Some(Negotiation::Done(versions)) => {
                let should_probe = self.hints.note_versions(&versions);
                self.honour_throttle(versions.throttle(), now);
                (self.channel.versions, self.state) = (versions, State::Authenticating);
                self.sasl.begin(
                    &self.address.host,
                    should_probe,
                    self.deadline.unwrap_or(now),
                    &mut self.channel,
                    now,
                    io,
                )
            }
            None => Ok(()),
        }
    }

    fn identify(&mut self, now: Instant) -> Result<(), Cause> {
        if let Some(reply) = self.channel.in_flight.next_reply(now)? {
            self.honour_throttle(reply.throttle(), now);
            self.check_cluster(&ClusterMetadata::decode(reply)?)?;
            self.hints.has_served = true;
            self.become_ready(now);
        }
        Ok(())
    }

    fn become_ready(&mut self, now: Instant) {
        (self.state, self.failures) = (State::Ready, 0);
        self.connector.count_connection();
        self.restart_idle_timer(now);
    }

    /// The cap keeps one wrong reply from silencing the broker for weeks.
    fn honour_throttle(&mut self, pause: Duration, now: Instant) {
        self.channel.throttle(pause.min(self.channel.settings.request_timeout), now);
    }

    fn explain_hang_up(&mut self, cause: io::Error) -> Cause {
        if matches!(self.state, State::Identifying | State::Ready) {
            return self.hints.explain_loss(self.channel.in_flight.is_busy(), cause);
        }
        let is_unanswered = self.channel.tls.as_ref().is_some_and(TlsSession::is_unanswered);
        self.hints.explain_handshake(is_unanswered, matches!(self.state, State::Negotiating), cause)
    }

    fn restart_idle_timer(&mut self, now: Instant) {
        self.deadline = Some(now + self.channel.settings.max_idle);
    }

    fn close_socket(&mut self, how: Action, io: &mut Io) {
        if !matches!(self.state, State::Down { .. } | State::Resolving) {
            io.push(self.channel.socket, how);
        }
        self.channel.reset(io);
        self.sasl.reset();
        self.deadline = None;
    }
}
