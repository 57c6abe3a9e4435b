//! One transaction, from `begin` until both its handle and the coordinator have finished with it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Waiter;
use crate::batch::ProducerId;
use crate::error::{Error, Recovery};
use crate::machine::earliest;
use crate::message::GroupOffsets;
use crate::message::transaction::{Participant, Ticket, Verdict};

/// A coordinator that aborts for a timeout also fences the producer. So we abort first: by a tenth, and at most this.
const HEAD_START_MAX: Duration = Duration::from_secs(1);

pub(super) struct OffsetsJob {
    pub offsets: GroupOffsets,
    pub is_enrolled: bool,
    pub waiter: Waiter,
}

/// What the handle asked for at its end.
pub(super) struct Ending {
    pub verdict: Verdict,
    pub waiter: Option<Waiter>,
}

pub(super) struct Current {
    pub ticket: Ticket,
    pub producer: ProducerId,
    pub to_enrol: Vec<Participant>,
    pub offsets: VecDeque<OffsetsJob>,
    /// Whether the coordinator may have heard of it.
    pub has_started: bool,
    pub abort_at: Option<Instant>,

    /// Why it cannot commit.
    pub doom: Option<Error>,
    pub ending: Option<Ending>,
    /// How many the shards have not finished.
    pub drains: usize,
    pub has_gap: bool,
    /// Requests to commit that were not plainly refused.
    pub possible_commits: u32,
    pub is_committed: bool,
    /// The coordinator needs to hear no more of it.
    pub has_ended: bool,
}

impl Current {
    pub fn new(ticket: Ticket, producer: ProducerId) -> Self {
        Self {
            ticket,
            producer,
            to_enrol: Vec::new(),
            offsets: VecDeque::new(),
            has_started: false,
            abort_at: None,
            doom: None,
            ending: None,
            drains: 0,
            has_gap: false,
            possible_commits: 0,
            is_committed: false,
            has_ended: false,
        }
    }

    pub fn is_held(&self) -> bool {
        self.ending.is_none()
    }

    pub fn is_held_by(&self, ticket: &Ticket) -> bool {
        self.is_held() && Ticket::ptr_eq(&self.ticket, ticket)
    }

    pub fn start(&mut self, timeout: Duration, now: Instant) {
        if !std::mem::replace(&mut self.has_started, true) {
            self.abort_at = Some(now + timeout - HEAD_START_MAX.min(timeout / 10));
        }
    }

    pub fn can_be_doomed(&self) -> bool {
        self.doom.is_none() && self.possible_commits == 0
    }

    /// What to tell the coordinator, once nothing else remains to be done.
    pub fn verdict(&self) -> Option<Verdict> {
        match &self.ending {
            _ if self.drains > 0 => None,
            _ if self.doom.is_some() => Some(Verdict::Abort),
            Some(ending) if self.to_enrol.is_empty() && self.offsets.is_empty() => Some(ending.verdict),
            _ => None,
        }
    }

    pub fn is_over(&self) -> bool {
        !self.is_held() && self.drains == 0 && (self.has_ended || !self.has_started && self.verdict().is_some())
    }

    pub fn deadline(&self) -> Option<Instant> {
        let waiters =
            [self.offsets.front().map(|job| &job.waiter), self.ending.as_ref().and_then(|e| e.waiter.as_ref())];
        earliest([self.abort_at, earliest(waiters.map(|waiter| Some(waiter?.deadline)))])
    }

    pub fn refuse_offsets(&mut self) {
        if let Some(failure) = self.ticket.get() {
            self.offsets.drain(..).for_each(|job| job.waiter.promise.keep(Err(failure.clone())));
        }
    }

    /// Answers the commit or abort if its time is up. The work goes on without a caller.
    pub fn miss_deadline(&mut self, cause: &Error, now: Instant) {
        let Some(ending) = &mut self.ending else { return };
        let Some(waiter) = ending.waiter.take_if(|waiter| waiter.deadline <= now) else { return };
        let error = match ending.verdict {
            Verdict::Abort => Recovery::Retry.because(cause.clone()),
            Verdict::Commit if self.possible_commits == 0 => {
                Recovery::Abort.because(self.doom.as_ref().unwrap_or(cause).clone())
            }
            Verdict::Commit => {
                // The caller will take the next `begin` as proof of the commit, so it can never become an abort.
                self.possible_commits += 1;
                Recovery::OutcomeUnknown.because(cause.clone())
            }
        };
        waiter.promise.keep(Err(error));
    }

    /// Gives the last word to the commit or abort, and returns it. `fatal` is why the producer goes no further.
    pub fn answer(&mut self, fatal: Option<&Error>) -> Result<(), Error> {
        let Some(Ending { verdict, waiter }) = self.ending.take() else { return Ok(()) };
        let outcome = match (fatal, self.doom.take()) {
            _ if self.is_committed => Ok(()),
            (Some(fatal), _) if self.possible_commits > 0 => Err(Recovery::OutcomeUnknown.because(fatal.clone())),
            (Some(fatal), _) => Err(Recovery::GiveUp.because(fatal.clone())),
            (None, Some(doom)) if verdict == Verdict::Commit => Err(Recovery::Abort.because(doom)),
            (None, _) => Ok(()),
        };
        waiter.inspect(|waiter| waiter.promise.keep(outcome.clone()));
        outcome
    }
}
