//! One connection of a probe, which asks one question at a time until it has an outcome.

use crate::client::connection::UNANSWERED_HELLOS_MAX;
use crate::client::{Cause, Connection, ConnectionError};
use crate::protocol::Reply;
use crate::runtime::sync::WakeOn;
use crate::runtime::{Event, Instant, Io, Sleep, SocketId, earliest};

pub(super) struct Visit<T> {
    pub connection: Connection,
    /// `None` if the next question is yet to be asked.
    pub asked_at: Option<Instant>,
    hang_ups: u32,
    pub outcome: Option<Result<T, ConnectionError>>,
}

impl<T> Visit<T> {
    pub fn new(connection: Connection) -> Self {
        Self { connection, asked_at: None, hang_ups: 0, outcome: None }
    }

    /// Calls `ask` once the connection can send. Returns when to call again, if no event comes first.
    pub fn advance(
        &mut self,
        now: Instant,
        io: &mut Io,
        ask: impl FnOnce(&mut Connection, &mut Io) -> Result<(), ConnectionError>,
    ) -> Option<Instant> {
        if self.outcome.is_some() {
            return None;
        }
        let step = self.connection.handle_time(now, io).and_then(|()| {
            let retry_at = self.connection.open(now, io);
            if self.asked_at.is_none() && self.connection.can_send() {
                ask(&mut self.connection, io)?;
                self.asked_at = Some(now);
            }
            Ok(earliest([retry_at, self.connection.deadline()]))
        });
        step.unwrap_or_else(|error| {
            self.note_failure(error);
            Some(now)
        })
    }

    /// Gives a reply to `read`, which returns the outcome, or `None` if there is more to ask.
    pub fn handle(
        &mut self,
        (socket, event): (SocketId, Event<'_>),
        now: Instant,
        io: &mut Io,
        read: impl FnOnce(&Self, Reply) -> Result<Option<T>, Cause>,
    ) {
        match self.connection.handle(socket, event, now, io).and_then(|()| self.connection.next_reply(now, io)) {
            Ok(None) => {}
            Ok(Some(reply)) => match read(self, reply) {
                Ok(None) => self.asked_at = None,
                Ok(Some(outcome)) => {
                    self.outcome = Some(Ok(outcome));
                    self.connection.close(io);
                }
                Err(cause) => {
                    let error = self.connection.fail(cause, now, io);
                    self.note_failure(error);
                }
            },
            Err(error) => self.note_failure(error),
        }
    }

    fn note_failure(&mut self, error: ConnectionError) {
        self.asked_at = None;
        self.hang_ups += 1;
        // A connection needs several hang-ups in a row to tell that the listener speaks another `security.protocol`.
        if !matches!(error.cause(), Cause::Handshake(_) | Cause::Lost(_)) || self.hang_ups == UNANSWERED_HELLOS_MAX {
            self.outcome = Some(Err(error));
        }
    }
}

pub(super) fn sleep_until(until: Option<Instant>) -> Sleep {
    Sleep { until, wake_on: WakeOn::AnyWork }
}
