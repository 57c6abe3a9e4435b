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
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_protocol::protocol::StrBytes;

use super::channel::Channel;
use crate::client::Cause;
use crate::client::security::sasl::{ExpectedReply, Login, SaslMessage, SaslStep};
use crate::protocol::produce::PRODUCE_VERSIONS;
use crate::protocol::{ErrorCode, Reader, Reply, printable};
use crate::runtime::{Action, Instant, Io};

/// Brokers refuse a renewal sooner after the last.
const RENEWAL_GAP_MIN: Duration = Duration::from_millis(1050);
/// A token may claim to last for ever, which would overflow an `Instant`.
const LIFETIME_MAX: Duration = Duration::from_secs(365 * 86_400);

/// What this module's blocking tasks return.
type NextMessage = Result<SaslMessage, String>;

#[derive(Default)]
enum State {
    /// There is no SASL, or the session has no end.
    #[default]
    Endless,
    Expiring {
        renew_at: Instant,
        pause_at: Instant,
    },
    /// A blocking task fetches the credentials.
    Prefetching {
        pause_at: Instant,
    },
    /// The same, but the session has not begun or is nearly over.
    Fetching {
        give_up_at: Instant,
    },
    Prepared(NextMessage),
    /// SaslHandshake has named the mechanism.
    Proposed(SaslMessage),
    /// SaslAuthenticate has been out since this time.
    Asked(ExpectedReply, Instant),
    /// A blocking task works out the next message.
    Deriving,
    /// We have no credentials, but a SaslHandshake that names no mechanism asks whether the listener wants some.
    Probing,
}

pub(super) struct SaslSession {
    login: Option<Arc<dyn Login>>,
    /// The broker's, to which some mechanisms tie their proof.
    host: String,
    state: State,
}

impl SaslSession {
    pub fn new(login: Option<Arc<dyn Login>>) -> Self {
        Self { login, host: String::new(), state: State::Endless }
    }

    pub fn reset(&mut self) {
        self.state = State::Endless;
    }

    pub fn admits_requests(&self) -> bool {
        matches!(self.state, State::Endless | State::Expiring { .. } | State::Prefetching { .. })
    }

    /// Whether the request in flight is the session's own.
    pub fn awaits_reply(&self) -> bool {
        matches!(self.state, State::Proposed(_) | State::Asked(..) | State::Probing)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Expiring { renew_at, pause_at } => Some(renew_at.min(pause_at)),
            State::Prefetching { pause_at: at } | State::Fetching { give_up_at: at } => Some(at),
            _ => None,
        }
    }

    pub fn begin(
        &mut self,
        host: &str,
        should_probe: bool,
        give_up_at: Instant,
        channel: &mut Channel,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Cause> {
        let has_sasl = channel.version_of::<SaslHandshakeRequest>(0..=i16::MAX).is_ok();
        if self.login.is_some() {
            // Every Kafka with a usable Produce has the request. A stand-in for tests may not.
            if !has_sasl && channel.versions.pick(ApiKey::Produce as i16, PRODUCE_VERSIONS).is_ok() {
                return Err(Cause::NoSasl);
            }
            self.host = host.into();
            self.fetch_credentials(channel, io);
            self.state = State::Fetching { give_up_at };
        } else if should_probe && has_sasl {
            self.state = State::Probing;
            return channel.request(&SaslHandshakeRequest::default(), now, io);
        }
        Ok(())
    }

    pub fn handle_time(&mut self, channel: &Channel, now: Instant, io: &mut Io) {
        while self.deadline().is_some_and(|deadline| deadline <= now) {
            self.state = match self.state {
                // Too short a session to renew. The owner connects anew once its requests are answered.
                State::Expiring { renew_at, .. } if renew_at > now => {
                    State::Prepared(Err("the session ended within a second of its renewal".into()))
                }
                State::Expiring { pause_at, .. } => {
                    self.fetch_credentials(channel, io);
                    State::Prefetching { pause_at }
                }
                State::Prefetching { .. } => State::Fetching { give_up_at: now + channel.settings.setup_timeout },
                _ => {
                    let source = self.login.as_ref().map_or("", |login| login.source());
                    State::Prepared(Err(format!("{source} has not returned")))
                }
            };
        }
    }

    pub fn handle_task(
        &mut self,
        result: Box<dyn Any + Send>,
        channel: &mut Channel,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Cause> {
        let next = result.downcast::<NextMessage>().map_or_else(|_| Err("a blocking task failed".into()), |next| *next);
        match self.state {
            State::Prefetching { .. } | State::Fetching { .. } => self.state = State::Prepared(next),
            State::Deriving => return self.authenticate(next.map_err(Cause::Credentials)?, channel, now, io),
            _ => {}
        }
        Ok(())
    }

    /// Takes the next step, if the channel is free for it.
    pub fn advance(
        &mut self,
        channel: &mut Channel,
        rng: &mut fastrand::Rng,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Cause> {
        if self.admits_requests() || channel.in_flight.is_writing() {
            return Ok(());
        }
        let reply = if self.awaits_reply() { channel.in_flight.next_reply(now)? } else { None };
        let is_free = !channel.in_flight.is_busy() && channel.throttled_until.is_none();
        match (std::mem::take(&mut self.state), reply, self.login.clone()) {
            (State::Prepared(next), _, Some(login)) if is_free => {
                self.state = State::Proposed(next.map_err(Cause::Credentials)?);
                let mechanism = StrBytes::from_static_str(login.mechanism().name());
                channel.request(&SaslHandshakeRequest::default().with_mechanism(mechanism), now, io)?;
            }
            (State::Proposed(message), Some(reply), Some(login)) => {
                check_mechanism(&*login, reply)?;
                self.authenticate(message, channel, now, io)?;
            }
            (State::Asked(expected, asked_at), Some(reply), Some(login)) => {
                match read_authenticate(&*login, expected, reply)? {
                    (SaslStep::Derive(derive), _) => {
                        run_task(derive, channel, io);
                        self.state = State::Deriving;
                    }
                    (SaslStep::Done, lifetime_ms) => self.state = State::authenticated(lifetime_ms, asked_at, rng, now),
                }
            }
            (State::Probing, Some(reply), _) => match read_handshake(reply)? {
                (Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM), offered) if !offered.is_empty() => {
                    return Err(Cause::ExpectsSasl { offered });
                }
                _ => self.state = State::Endless,
            },
            (waiting, ..) => self.state = waiting,
        }
        Ok(())
    }

    fn fetch_credentials(&self, channel: &Channel, io: &mut Io) {
        if let Some(login) = self.login.clone() {
            let host = self.host.clone();
            run_task(move || login.first_message(&host), channel, io);
        }
    }

    fn authenticate(
        &mut self,
        message: SaslMessage,
        channel: &mut Channel,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Cause> {
        self.state = State::Asked(message.answer, now);
        channel.request(&SaslAuthenticateRequest::default().with_auth_bytes(message.bytes.into()), now, io)
    }
}

impl State {
    /// The broker's count began some time after `asked_at`, and its reply may have been long on the way.
    fn authenticated(lifetime_ms: i64, asked_at: Instant, rng: &mut fastrand::Rng, now: Instant) -> Self {
        if lifetime_ms <= 0 {
            return Self::Endless;
        }
        let lifetime = Duration::from_millis(lifetime_ms as u64).min(LIFETIME_MAX);
        // At random, so that connections do not all pause together.
        let renew_at = asked_at + lifetime.mul_f64(0.7 + 0.1 * rng.f64());
        Self::Expiring { renew_at: renew_at.max(now + RENEWAL_GAP_MIN), pause_at: asked_at + lifetime.mul_f64(0.9) }
    }
}

fn run_task(work: impl FnOnce() -> NextMessage + Send + 'static, channel: &Channel, io: &mut Io) {
    io.push(channel.socket, Action::Run(Box::new(|| Box::new(work()))));
}

/// What to do next, and for how many milliseconds the session will last.
///
/// This reply and the next are read by hand, because some servers send null where Kafka sends no bytes or no names.
fn read_authenticate(login: &dyn Login, expected: ExpectedReply, reply: Reply) -> Result<(SaslStep, i64), Cause> {
    let mut reader = Reader::new(&reply.body, reply.version >= 2);
    let (code, message, length) = (reader.i16()?, reader.string()?, reader.count()?);
    let answer = reader.take(length)?;
    let lifetime_ms = if reply.version >= 1 { reader.i64()? } else { 0 };
    // Amazon MSK limits how many connections may sign in each second.
    if code != 0 && printable(message).contains("Too many connects") {
        return Err(Cause::TooManySignIns);
    }
    let step = match ErrorCode::new(code) {
        Some(code) if message.is_empty() => Err(code.to_string()),
        Some(_) => Err(printable(message)),
        None => expected.check(answer),
    };
    let step = step.inspect_err(|_| login.note_refusal()).map_err(|reason| refusal(login, reason))?;
    Ok((step, lifetime_ms))
}

/// The reply's error, and the mechanisms that the listener offers.
fn read_handshake(reply: Reply) -> Result<(Option<ErrorCode>, String), Cause> {
    let mut reader = Reader::new(&reply.body, false);
    let code = reader.i16()?;
    let offered: Vec<_> = (0..reader.count()?).map(|_| reader.string()).collect::<Result<_, _>>()?;
    Ok((ErrorCode::new(code), printable(&offered.join(&b", "[..]))))
}

fn check_mechanism(login: &dyn Login, reply: Reply) -> Result<(), Cause> {
    let reason = match read_handshake(reply)? {
        (None, _) => return Ok(()),
        (Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM), offered) => {
            format!("sasl.mechanism must be one that it offers: {offered}")
        }
        (Some(ErrorCode::ILLEGAL_SASL_STATE), _) => return Err(Cause::NoSasl),
        (Some(code), _) => code.to_string(),
    };
    Err(refusal(login, reason))
}

fn refusal(login: &dyn Login, reason: String) -> Cause {
    Cause::Authentication { mechanism: login.mechanism().name(), reason }
}
