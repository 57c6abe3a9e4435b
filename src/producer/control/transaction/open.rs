//! One transaction, from `begin` until both its handle and the coordinator have finished with it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::requests::Request;
use crate::producer::error::{Error, Recovery};
use crate::producer::message::transaction::{
    TopicPartition, TransactionProtocol, TransactionResult, TransactionStatus,
};
use crate::producer::message::{GroupOffsets, Promise};
use crate::protocol::batch::ProducerId;
use crate::runtime::{Instant, earliest};

/// A coordinator that aborts for a timeout also fences the producer. So we abort first: by a tenth, and at most this.
const HEAD_START_MAX: Duration = Duration::from_secs(1);

/// A call of the user's that has not been answered.
pub(super) struct Waiter {
    pub promise: Promise<()>,
    pub deadline: Instant,
}

pub(super) struct PendingOffsets {
    pub offsets: GroupOffsets,
    pub is_group_added: bool,
    pub waiter: Waiter,
}

/// What the handle asked for at its end.
pub(super) struct Ending {
    pub result: TransactionResult,
    pub waiter: Option<Waiter>,
    pub outcome: Option<Promise<()>>,
}

#[derive(Default)]
pub(super) struct OpenTransaction {
    pub status: TransactionStatus,
    pub producer: ProducerId,
    pub to_add: Vec<TopicPartition>,
    pub offsets: VecDeque<PendingOffsets>,
    /// Whether the coordinator may have heard of it.
    pub has_started: bool,
    pub abort_at: Option<Instant>,

    /// Why it cannot commit.
    pub failure: Option<Error>,
    pub ending: Option<Ending>,
    /// How many [`Drain`](crate::producer::message::transaction::Drain)s the shards have not finished.
    pub drains: usize,
    pub has_gap: bool,
    /// Requests to commit that were not plainly refused.
    pub possible_commits: u32,
    pub is_committed: bool,
    /// The coordinator needs to hear no more of it.
    pub has_ended: bool,
}

impl OpenTransaction {
    pub fn new(status: TransactionStatus, producer: ProducerId) -> Self {
        Self { status, producer, ..Self::default() }
    }

    /// Whether the user still holds its handle.
    pub fn is_held(&self) -> bool {
        self.ending.is_none()
    }

    pub fn is_held_by(&self, status: &TransactionStatus) -> bool {
        self.is_held() && TransactionStatus::ptr_eq(&self.status, status)
    }

    pub fn start(&mut self, timeout: Duration, now: Instant) {
        if !std::mem::replace(&mut self.has_started, true) {
            self.abort_at = Some(now + timeout - HEAD_START_MAX.min(timeout / 10));
        }
    }

    pub fn can_fail(&self) -> bool {
        self.failure.is_none() && self.possible_commits == 0
    }

    /// What to tell the coordinator, once nothing else remains to be done.
    pub fn result(&self) -> Option<TransactionResult> {
        match &self.ending {
            _ if self.drains > 0 => None,
            _ if self.failure.is_some() => Some(TransactionResult::Abort),
            Some(ending) if self.to_add.is_empty() && self.offsets.is_empty() => Some(ending.result),
            _ => None,
        }
    }

    /// What a coordinator must be asked next, if anything.
    pub fn next_request(&self, protocol: TransactionProtocol) -> Option<Request> {
        match (self.result(), self.offsets.front()) {
            (Some(result), _) => (self.has_started && !self.has_ended).then_some(Request::End(result)),
            _ if self.failure.is_some() => None,
            _ if !self.to_add.is_empty() => Some(Request::AddPartitions(self.to_add.len())),
            (_, Some(next)) if !next.is_group_added && protocol == TransactionProtocol::Classic => {
                Some(Request::AddGroup)
            }
            (_, next) => Some(Request::CommitOffsets(next?.offsets.topics.values().map(BTreeMap::len).sum())),
        }
    }

    pub fn is_over(&self) -> bool {
        !self.is_held() && self.drains == 0 && (self.has_ended || !self.has_started && self.result().is_some())
    }

    pub fn deadline(&self) -> Option<Instant> {
        let waiters =
            [self.offsets.front().map(|pending| &pending.waiter), self.ending.as_ref().and_then(|e| e.waiter.as_ref())];
        earliest([self.abort_at, earliest(waiters.map(|waiter| Some(waiter?.deadline)))])
    }

    pub fn refuse_offsets(&mut self) {
        if let Some(failure) = self.status.get() {
            self.offsets.drain(..).for_each(|pending| pending.waiter.promise.keep(Err(failure.clone())));
        }
    }

    /// Answers the commit or abort if its time is up. The work goes on without a caller.
    pub fn miss_deadline(&mut self, cause: &Error, now: Instant) {
        let Some(ending) = &mut self.ending else { return };
        let Some(waiter) = ending.waiter.take_if(|waiter| waiter.deadline <= now) else { return };
        let error = match ending.result {
            TransactionResult::Abort => Recovery::Retry.because(cause.clone()),
            TransactionResult::Commit if self.possible_commits == 0 => {
                Recovery::Abort.because(self.failure.as_ref().unwrap_or(cause).clone())
            }
            TransactionResult::Commit => {
                // The caller will take the next `begin` as proof of the commit, so it can never become an abort.
                self.possible_commits += 1;
                Recovery::OutcomeUnknown.because(cause.clone())
            }
        };
        waiter.promise.keep(Err(error));
    }

    /// Gives the last word to the commit or abort, and returns it. `fatal` is why the producer goes no further.
    pub fn answer(&mut self, fatal: Option<&Error>) -> Result<(), Error> {
        let Some(Ending { result, waiter, outcome: promise }) = self.ending.take() else { return Ok(()) };
        let outcome = match (fatal, self.failure.take()) {
            _ if self.is_committed => Ok(()),
            (Some(fatal), _) if self.possible_commits > 0 => Err(Recovery::OutcomeUnknown.because(fatal.clone())),
            (Some(fatal), _) => Err(Recovery::GiveUp.because(fatal.clone())),
            (None, Some(failure)) if result == TransactionResult::Commit => Err(Recovery::Abort.because(failure)),
            (None, _) => Ok(()),
        };
        waiter.map(|waiter| waiter.promise).iter().chain(&promise).for_each(|promise| promise.keep(outcome.clone()));
        outcome
    }
}
