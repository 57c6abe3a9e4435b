//! One partition's batches, in order, and the rules that keep them so: which may go next, and what each answer means.
//!
//! Three rules carry the guarantees:
//!
//! 1. Batches are pipelined only with idempotence, and only while the leader has recently accepted one. A leader that
//!    does not know our id accepts any sequence, so it would let a later batch pass an earlier one.
//! 2. A batch that may have been written is only ever resent with the stamp that it had. If that cannot succeed, it
//!    fails as *possibly written*.
//! 3. A stamp is never given to other records. After a gap, the partition drains and starts a new epoch.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::batch::{Batch, Workbench};
use super::schedule::Listing;
use super::sequence::Sequencer;
use crate::batch::ProducerId;
use crate::config::{Config, IDEMPOTENT_WINDOW};
use crate::error::{DeliveryError, Error, ErrorCode, Remedy};
use crate::outcome::{Acknowledgement, BatchOutcome};
use crate::wire::ErrorDetail;

/// A leader forgets an idle producer after a day by default, but that can be set much lower.
const TRUST_LASTS: Duration = Duration::from_secs(30);

/// Batches that have left the partition, for the shard to report.
pub(super) type Settled = Vec<(Batch, BatchOutcome)>;

#[derive(Default)]
pub(super) struct Partition {
    pub topic: usize,
    pub index: u32,
    /// The link to the leader.
    pub link: Option<usize>,
    pub leader_epoch: i32,
    /// The leader has denied being one, or lost its connection, and has accepted nothing since.
    pub doubts_leader: bool,
    pub listing: Listing,

    pub batches: VecDeque<Batch>,
    sequencer: Sequencer,
    /// Requests that carry a batch of this partition, even one that has expired since. All are on one link.
    in_flight: usize,
    trusted_until: Option<Instant>,
    pub retry_at: Option<Instant>,
    pub last_error: Option<Error>,
}

pub(super) enum Next {
    /// The batch at this position may go. If that is the end of the queue, the open batch may.
    Position(usize),
    NeedsIdentity,
    Wait,
}

impl Partition {
    pub fn new(topic: usize, index: u32) -> Self {
        Self { topic, index, leader_epoch: -1, batches: VecDeque::with_capacity(1), ..Self::default() }
    }

    pub fn oldest_serial(&self) -> Option<u64> {
        self.batches.front().map(|batch| batch.serial)
    }

    /// Requests on the old link must be answered or lost before the first goes out on the new one.
    pub fn move_to(&mut self, link: Option<usize>) {
        if self.link != link {
            (self.link, self.trusted_until, self.doubts_leader) = (link, None, false);
        }
    }

    /// The topic was made again, so its leader knows nothing of our sequences.
    pub fn start_over(&mut self) {
        (self.leader_epoch, self.trusted_until, self.sequencer.has_gap) = (-1, None, true);
    }

    /// The coordinator has given out a new epoch.
    pub fn forget_sequences(&mut self) {
        (self.sequencer, self.trusted_until, self.last_error) = (Sequencer::default(), None, None);
    }

    pub fn has_gap(&self) -> bool {
        self.sequencer.has_gap
    }

    /// `identity` is `None` without idempotence, and `Some(None)` until the producer has an id.
    pub fn next(&mut self, identity: Option<Option<ProducerId>>, now: Instant, settled: &mut Settled) -> Next {
        if self.retry_at.is_some() {
            return Next::Wait;
        }
        if self.in_flight > 0 {
            let may_pipeline = identity.is_some()
                && self.in_flight < IDEMPOTENT_WINDOW
                && !self.sequencer.has_gap
                // Later batches would push it out of the few among which the leader can recognise it.
                && !self.batches.front().is_some_and(|front| front.maybe_written)
                && self.trusted_until.is_some_and(|until| now < until)
                && self.batches.iter().take_while(|batch| batch.request.is_some()).count() == self.in_flight;
            return if may_pipeline { Next::Position(self.in_flight) } else { Next::Wait };
        }
        let Some(identity) = identity else { return Next::Position(0) };
        if self.sequencer.has_gap && !self.batches.front().is_some_and(|front| front.maybe_written) {
            self.restart_sequences(settled);
        }
        if self.sequencer.prepare(identity) { Next::Position(0) } else { Next::NeedsIdentity }
    }

    pub fn launch(&mut self, position: usize, request: u32, now: Instant) {
        let batch = &mut self.batches[position];
        batch.stamp = batch.stamp.or_else(|| self.sequencer.stamp(batch.records));
        (batch.request, batch.sent_at) = (Some(request), now);
        batch.attempts += 1;
        self.in_flight += 1;
    }

    /// Notes that `request` is over. Returns the position of its batch, unless that has expired meanwhile.
    pub fn land(&mut self, request: u32) -> Option<usize> {
        self.in_flight -= 1;
        let position = self.batches.iter().position(|batch| batch.request == Some(request))?;
        self.batches[position].request = None;
        Some(position)
    }

    /// `from_leader` is false if the partition has moved to another link since the request was sent.
    pub fn deliver(&mut self, position: usize, ack: Acknowledgement, from_leader: bool, settled: &mut Settled) {
        if from_leader {
            // With acks=0, a leader that refuses a batch says so only later, by hanging up.
            self.doubts_leader &= ack.base_offset.is_none();
            self.trusted_until = Some(ack.at + TRUST_LASTS);
        }
        self.last_error = None;
        settled.extend(self.batches.remove(position).map(|batch| (batch, Ok(ack))));
        // Only a leader that has lost our state lets a batch pass. To write the earlier ones now would reorder them.
        for earlier in (0..position).rev() {
            if !self.batches[earlier].maybe_written {
                self.fail(earlier, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER.into(), settled);
            }
        }
    }

    /// Decides what becomes of a batch that was answered with `code`.
    pub fn refuse(&mut self, position: usize, code: ErrorCode, detail: &ErrorDetail, turn: &mut Turn<'_>) {
        let error = Error::Broker { code, message: detail.message.clone() };
        self.trusted_until = None;
        let batch = &mut self.batches[position];
        batch.maybe_written |= code.may_have_written();
        match code.remedy() {
            Remedy::Split if batch.records > 1 => self.split(position, turn.bench),
            Remedy::DropCulprits if !batch.maybe_written => self.drop_culprits(position, &detail.culprits, error, turn),
            // An earlier batch has to be written first, and this attempt never had a chance.
            Remedy::Resequence if position > 0 => batch.attempts -= 1,
            // The leader is still loading its state.
            Remedy::Resequence if code == ErrorCode::UNKNOWN_PRODUCER_ID && detail.log_start_offset < 0 => {
                self.retry(position, error, turn);
            }
            Remedy::Resequence if !batch.maybe_written => {
                self.sequencer.has_gap = true;
                self.retry(position, error, turn);
            }
            Remedy::Retry | Remedy::Reroute => self.retry(position, error, turn),
            _ => self.fail(position, error, turn.settled),
        }
    }

    /// The connection failed with the batch in flight.
    pub fn lose(&mut self, position: usize, error: Error, turn: &mut Turn<'_>) {
        self.trusted_until = None;
        self.batches[position].maybe_written = true;
        self.retry(position, error, turn);
    }

    pub fn fail(&mut self, position: usize, cause: Error, settled: &mut Settled) {
        let Some(batch) = self.batches.remove(position) else { return };
        self.sequencer.has_gap |= batch.stamp.is_some();
        let error = DeliveryError::new(cause, batch.maybe_written || batch.request.is_some());
        settled.push((batch, Err(error)));
    }

    fn retry(&mut self, position: usize, error: Error, turn: &mut Turn<'_>) {
        let attempts = self.batches[position].attempts;
        if attempts > turn.config.retries {
            return self.fail(position, error, turn.settled);
        }
        self.retry_at.get_or_insert_with(|| turn.now + turn.config.retry_backoff.pause(attempts, turn.rng));
        self.last_error = Some(error);
    }

    /// The halves share the batch's sequences, so later batches keep theirs. If the whole was written after all, the
    /// leader refuses both halves.
    fn split(&mut self, position: usize, bench: &mut Workbench) {
        let Some(mut whole) = self.batches.remove(position) else { return };
        whole.attempts -= 1;
        let mut stamp = whole.stamp;
        for (offset, mut half) in whole.divide(|p| p < whole.records / 2, bench).into_iter().flatten().enumerate() {
            (half.stamp, stamp) = (stamp, stamp.map(|stamp| stamp.after(half.records)));
            self.batches.insert(position + offset, half);
        }
    }

    /// Brokers before 2.4 name no culprits; halving finds them all the same.
    fn drop_culprits(&mut self, position: usize, named: &[u32], error: Error, turn: &mut Turn<'_>) {
        let whole = &mut self.batches[position];
        let mut culprits: Vec<u32> = named.iter().copied().filter(|&culprit| culprit < whole.records).collect();
        culprits.sort_unstable();
        match (whole.records, culprits.is_empty()) {
            (1, _) => return self.fail(position, error, turn.settled),
            (_, true) => return self.split(position, turn.bench),
            _ => whole.attempts -= 1,
        }
        self.sequencer.has_gap |= whole.stamp.is_some();
        let [refused, innocent] = whole.divide(|p| culprits.binary_search(&p).is_ok(), turn.bench);
        turn.settled.extend(refused.map(|refused| (refused, Err(DeliveryError::new(error, false)))));
        match innocent {
            Some(innocent) => self.batches[position] = innocent,
            None => drop(self.batches.remove(position)),
        }
    }

    /// Only with nothing in flight. A batch that may have been written cannot come along into the new epoch.
    fn restart_sequences(&mut self, settled: &mut Settled) {
        for position in (0..self.batches.len()).rev() {
            if self.batches[position].maybe_written {
                let cause = self.last_error.clone().unwrap_or(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER.into());
                self.fail(position, cause, settled);
            }
        }
        self.batches.iter_mut().for_each(|batch| batch.stamp = None);
        self.sequencer.restart();
        self.trusted_until = None;
    }
}

/// What a partition borrows from its shard to act on an answer.
pub(super) struct Turn<'a> {
    pub now: Instant,
    pub config: &'a Config,
    pub rng: &'a mut fastrand::Rng,
    pub bench: &'a mut Workbench,
    pub settled: &'a mut Settled,
}
