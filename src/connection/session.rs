//! A connection's SASL session: its first authentication, and each renewal before the broker ends it (KIP-368).
//!
//! ```text
//! Expiring --> Prefetching --> Fetching --> Prepared --> Proposed --> Asked <--> Deriving
//!    ^         (requests go on)                                         |
//!    '------------------------------------------------------------------'
//! ```
//!
//! From `Fetching` on, no request of the owner starts, and `Prepared` waits until all have been answered. So a renewal
//! has the connection to itself, and can neither lose nor reorder a request.

use std::any::Any;
use std::time::{Duration, Instant};

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_protocol::protocol::{Request, StrBytes};

use super::{Connection, Reply};
use crate::error::{ErrorCode, Problem, quoted};
use crate::machine::{Action, Io};
use crate::security::sasl::{Expectation, Login, Message, Turn};
use crate::wire::Call;

/// Brokers refuse a renewal sooner after the last.
const RENEWAL_GAP_MIN: Duration = Duration::from_millis(1050);
/// A token may claim to last for ever, which would overflow an `Instant`.
const LIFETIME_MAX: Duration = Duration::from_secs(365 * 86_400);

/// An errand's answer.
type Worked = Result<Message, String>;

#[derive(Default)]
pub(super) enum Session {
    /// There is no SASL, or the session has no end.
    #[default]
    Endless,
    Expiring {
        renew_at: Instant,
        pause_at: Instant,
    },
    /// An errand fetches the credentials.
    Prefetching {
        pause_at: Instant,
    },
    /// The same, but the session has not begun or is nearly over.
    Fetching {
        give_up_at: Instant,
    },
    Prepared(Worked),
    /// SaslHandshake has named the mechanism.
    Proposed(Message),
    /// SaslAuthenticate is out.
    Asked(Expectation),
    /// An errand works out the next message.
    Deriving,
    /// We have no credentials, but a SaslHandshake that names no mechanism asks whether the listener wants some.
    Probing,
}

impl Session {
    pub fn admits_requests(&self) -> bool {
        matches!(self, Self::Endless | Self::Expiring { .. } | Self::Prefetching { .. })
    }

    /// Whether the request in flight is the session's own.
    pub fn awaits_reply(&self) -> bool {
        matches!(self, Self::Proposed(_) | Self::Asked(_) | Self::Probing)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match *self {
            Self::Expiring { renew_at, pause_at } => Some(renew_at.min(pause_at)),
            Self::Prefetching { pause_at: at } | Self::Fetching { give_up_at: at } => Some(at),
            _ => None,
        }
    }
}

impl Connection {
    pub(super) fn begin_session(&mut self, should_probe: bool, now: Instant, io: &mut Io) -> Result<(), Problem> {
        type Probe = SaslHandshakeRequest;
        if self.fetch_credentials(io) {
            self.session = Session::Fetching { give_up_at: self.deadline.unwrap_or(now) };
        } else if should_probe && self.versions.pick(Probe::KEY, Probe::SPOKEN).is_ok() {
            self.session = Session::Probing;
            return self.call_newest(&Probe::default(), now, io);
        }
        Ok(())
    }

    pub(super) fn handle_session_time(&mut self, now: Instant, io: &mut Io) -> Result<(), Problem> {
        while self.session.deadline().is_some_and(|deadline| deadline <= now) {
            self.session = match self.session {
                Session::Expiring { renew_at, pause_at } => {
                    if renew_at > now {
                        // Too short a session to renew. The owner connects anew once its requests are answered.
                        Session::Prepared(Err("the session ended within a second of its renewal".into()))
                    } else {
                        self.fetch_credentials(io);
                        Session::Prefetching { pause_at }
                    }
                }
                Session::Prefetching { .. } => {
                    Session::Fetching { give_up_at: now + self.config.connection_setup_timeout }
                }
                _ => Session::Prepared(Err("the token provider has not returned".into())),
            };
        }
        self.advance_session(now, io)
    }

    pub(super) fn handle_session_errand(
        &mut self,
        answer: Box<dyn Any + Send>,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Problem> {
        let worked = answer.downcast::<Worked>().map_or_else(|_| Err("an errand failed".into()), |worked| *worked);
        match self.session {
            Session::Prefetching { .. } | Session::Fetching { .. } => self.session = Session::Prepared(worked),
            Session::Deriving => return self.ask(worked.map_err(Problem::Credentials)?, now, io),
            _ => {}
        }
        Ok(())
    }

    /// Takes the next step, if the connection is free for it.
    pub(super) fn advance_session(&mut self, now: Instant, io: &mut Io) -> Result<(), Problem> {
        if self.session.admits_requests() || self.exchange.is_writing() {
            return Ok(());
        }
        let reply = if self.session.awaits_reply() { self.exchange.next_reply()? } else { None };
        let Some(login) = self.keyring.login.clone() else {
            return reply.map_or(Ok(()), |reply| self.hear_probe(reply));
        };
        match (std::mem::take(&mut self.session), reply) {
            (Session::Prepared(worked), _) if !self.exchange.is_busy() && self.throttled_until.is_none() => {
                self.session = Session::Proposed(worked.map_err(Problem::Credentials)?);
                let mechanism = StrBytes::from_static_str(login.mechanism().name());
                self.call_newest(&SaslHandshakeRequest::default().with_mechanism(mechanism), now, io)
            }
            (Session::Proposed(message), Some(reply)) => {
                check_mechanism(&login, reply)?;
                self.ask(message, now, io)
            }
            (Session::Asked(expectation), Some(reply)) => self.hear(&login, expectation, reply, now, io),
            (waiting, _) => {
                self.session = waiting;
                Ok(())
            }
        }
    }

    /// Returns whether there are any to fetch.
    fn fetch_credentials(&self, io: &mut Io) -> bool {
        let Some(login) = self.keyring.login.clone() else { return false };
        self.work(move || login.first_message(), io);
        true
    }

    fn work(&self, work: impl FnOnce() -> Worked + Send + 'static, io: &mut Io) {
        io.push(self.socket, Action::Run(Box::new(|| Box::new(work()))));
    }

    fn ask(&mut self, Message { bytes, answer }: Message, now: Instant, io: &mut Io) -> Result<(), Problem> {
        self.session = Session::Asked(answer);
        self.call_newest(&SaslAuthenticateRequest::default().with_auth_bytes(bytes.into()), now, io)
    }

    fn hear_probe(&mut self, reply: Reply) -> Result<(), Problem> {
        self.session = Session::Endless;
        match read_handshake(reply)? {
            (Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM), offered) if !offered.is_empty() => {
                Err(Problem::ExpectsSasl { offered })
            }
            _ => Ok(()),
        }
    }

    fn hear(
        &mut self,
        login: &Login,
        expectation: Expectation,
        reply: Reply,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Problem> {
        let reply = reply.decode::<SaslAuthenticateRequest>()?;
        let turn = match ErrorCode::new(reply.error_code) {
            Some(code) => Err(reply.error_message.map_or_else(|| code.to_string(), |text| quoted(text.as_bytes()))),
            None => expectation.check(&reply.auth_bytes),
        };
        self.session = match turn.inspect_err(|_| login.note_refusal()).map_err(|reason| refusal(login, reason))? {
            Turn::Derive(derive) => {
                self.work(|| Ok(derive()), io);
                Session::Deriving
            }
            Turn::Done if reply.session_lifetime_ms <= 0 => Session::Endless,
            Turn::Done => {
                let lifetime = Duration::from_millis(reply.session_lifetime_ms as u64).min(LIFETIME_MAX);
                // At random, so that connections do not all pause together.
                let renew_after = lifetime.mul_f64(0.7 + 0.1 * self.rng.f64()).max(RENEWAL_GAP_MIN);
                Session::Expiring { renew_at: now + renew_after, pause_at: now + lifetime.mul_f64(0.9) }
            }
        };
        Ok(())
    }
}

/// The reply's error, and the mechanisms that the listener offers.
fn read_handshake(reply: Reply) -> Result<(Option<ErrorCode>, String), Problem> {
    let reply = reply.decode::<SaslHandshakeRequest>()?;
    let offered: Vec<_> = reply.mechanisms.iter().map(StrBytes::as_str).collect();
    Ok((ErrorCode::new(reply.error_code), quoted(offered.join(", ").as_bytes())))
}

fn check_mechanism(login: &Login, reply: Reply) -> Result<(), Problem> {
    let reason = match read_handshake(reply)? {
        (None, _) => return Ok(()),
        (Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM), offered) => {
            format!("sasl.mechanism must be one that it offers: {offered}")
        }
        (Some(ErrorCode::ILLEGAL_SASL_STATE), _) => "this listener expects no SASL; check security.protocol".into(),
        (Some(code), _) => code.to_string(),
    };
    Err(refusal(login, reason))
}

fn refusal(login: &Login, reason: String) -> Problem {
    Problem::Authentication { mechanism: login.mechanism().name(), reason }
}
