//! The steps from an address to a connection that is ready, and what a failure on the way says about the listener.

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use super::versions::Negotiation;
use super::{Connection, State, Tls, Versions};
use crate::error::Problem;
use crate::machine::{Action, Io};

/// A plaintext listener just hangs up on TLS, but so does a proxy whose broker is away for a moment.
pub(crate) const UNANSWERED_HELLOS_MAX: u32 = 5;

/// Signs that the listener's protocol is not `security.protocol`. They outlive a socket.
#[derive(Default)]
pub(super) struct Suspicion {
    unanswered_hellos: u32,
    /// Whether the broker has answered one of the owner's requests on this socket.
    has_served: bool,
    /// It hung up on the first, as a SASL listener does. The next socket asks whether it is one.
    may_expect_sasl: bool,
}

impl Suspicion {
    pub fn acquit(&mut self) {
        self.has_served = true;
    }
}

impl Connection {
    /// `problem` is reported only when no address is left.
    pub(super) fn dial_next(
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

    pub(super) fn dial(&mut self, address: SocketAddr, untried: VecDeque<SocketAddr>, now: Instant, io: &mut Io) {
        self.begin_step(State::Connecting { untried }, now);
        io.push(self.socket, Action::Connect(address));
    }

    pub(super) fn begin_step(&mut self, state: State, now: Instant) {
        self.state = state;
        self.deadline = Some(now + self.config.connection_setup_timeout);
    }

    pub(super) fn secure(&mut self, now: Instant, io: &mut Io) -> Result<(), Problem> {
        let Some(errand) = Tls::errand(&self.keyring) else { return self.ask_for_versions(now, io) };
        self.state = State::Securing;
        io.push(self.socket, Action::Run(errand));
        Ok(())
    }

    pub(super) fn start_tls(&mut self, answer: Box<dyn Any + Send>, now: Instant, io: &mut Io) -> Result<(), Problem> {
        self.tls = Some(Tls::start(answer, &self.address.host)?);
        self.ask_for_versions(now, io)
    }

    /// Goes as far with the set-up, or with a renewal of the session, as what has arrived allows.
    pub(super) fn advance(&mut self, now: Instant, io: &mut Io) -> Result<(), Problem> {
        if matches!(self.state, State::Negotiating) && !self.exchange.is_writing() {
            self.negotiate(now, io)?;
        }
        self.advance_session(now, io)?;
        if matches!(self.state, State::Authenticating) && self.session.admits_requests() {
            (self.state, self.failures) = (State::Ready, 0);
            self.deadline = Some(now + self.config.connection_max_idle);
        }
        Ok(())
    }

    pub(super) fn explain_hang_up(&mut self, cause: io::Error) -> Problem {
        if self.is_ready() {
            self.suspicion.may_expect_sasl = !self.suspicion.has_served && self.exchange.is_busy();
            return Problem::Lost(cause);
        }
        let hellos = &mut self.suspicion.unanswered_hellos;
        *hellos = if self.tls.as_ref().is_some_and(Tls::is_unanswered) { hellos.saturating_add(1) } else { 0 };
        if *hellos >= UNANSWERED_HELLOS_MAX { Problem::NoTls } else { Problem::Handshake(cause) }
    }

    fn ask_for_versions(&mut self, now: Instant, io: &mut Io) -> Result<(), Problem> {
        self.state = State::Negotiating;
        self.call(&Versions::request(), Versions::FIRST_TRY, now, io)
    }

    fn negotiate(&mut self, now: Instant, io: &mut Io) -> Result<(), Problem> {
        let reply = self.exchange.next_reply().map_err(|problem| match problem {
            // What was read as a length is the start of a TLS alert: its type and major version.
            Problem::Oversized(length) if length >> 16 == 0x1503 => Problem::ExpectsTls,
            other => other,
        });
        match reply?.map(Versions::negotiate).transpose()? {
            Some(Negotiation::TryVersion(version)) => self.call(&Versions::request(), version, now, io),
            Some(Negotiation::Done(versions)) => {
                (self.versions, self.state) = (versions, State::Authenticating);
                let should_probe = std::mem::take(&mut self.suspicion).may_expect_sasl;
                self.begin_session(should_probe, now, io)
            }
            None => Ok(()),
        }
    }
}
