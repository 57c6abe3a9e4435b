//! One partition's batches, in order, and the rules that keep them so: which may go next, and what each answer means
//! (`answers.rs`).
//!
//! Three rules carry the guarantees:
//!
//! 1. Batches are pipelined only while the leader has recently accepted one, and has no reason to forget that. A leader
//!    that does not know our id accepts any sequence, so it would let a later batch pass an earlier one.
//! 2. A batch that may have been written is only ever resent with the sequence that it had. If that cannot succeed, it
//!    fails as *possibly written*.
//! 3. A sequence is never given to other records. After a gap, the partition drains and starts a new epoch.
//!
//! A *gapless* partition also stops at its first failure, and fails all that is behind it. It has one batch in flight
//! at most, so none of those can have been written.
//!
//! A batch that is *stored* in the spool bends rule 2: it fails only for a fault of its own, and where it cannot be
//! resent with its sequence it gets a new one, as a possible repeat. `spooled.rs` has the rest.

mod answers;
mod division;
mod evicted;
mod sequence;
mod spooled;

use std::collections::VecDeque;
use std::sync::Arc;

#[cfg(all(test, feature = "broker"))]
pub(crate) use sequence::FIRST_SEQUENCE;
use sequence::Sequencer;
pub(super) use spooled::Spooled;

use super::batch::{Batch, Scratch};
use crate::accumulator::AbandonedBatch;
use crate::client::settings::Backoff;
use crate::producer::error::{DeliveryError, Error};
use crate::producer::outcome::BatchOutcome;
use crate::protocol::ErrorCode;
use crate::protocol::batch::{BatchSequence, ProducerId};
use crate::runtime::Instant;
use crate::runtime::clock::WallClock;

/// A leader forgets a producer a day after the timestamps in its last batch. So after records as old as this, as in a
/// backfill, it may forget the producer at any moment.
const BACKFILL_AGE_MILLIS: i64 = 60 * 60 * 1000;

#[derive(Default)]
pub(super) struct Partition {
    slot: usize,
    pub topic: usize,
    pub index: u32,
    /// The index of the connection to the leader.
    pub connection: Option<usize>,
    pub leader_epoch: i32,
    /// The leader has denied being one, or lost its connection, and has accepted nothing since.
    pub doubts_leader: bool,
    /// Whether it is on its connection's ready list, on the lists of stalled and of backlogged partitions, and in the
    /// compression queue.
    pub is_listed: bool,
    pub is_stalled: bool,
    pub is_backlogged: bool,
    pub is_compressing: bool,
    /// The open batch may be sent. It keeps growing until a request can take it.
    pub has_lingered: bool,
    pub published_backlog: u32,
    /// Of the batches behind which the shard has opened the next, since it last paused for sticky senders.
    pub bytes_opened_ahead: u32,
    /// False once its topic has been closed, and until the slot is another's.
    pub is_in_use: bool,
    is_gapless: bool,
    /// The failure at which it has stopped.
    pub stopped_by: Option<Arc<Error>>,

    pub batches: VecDeque<Batch>,
    pub spooled: Option<Box<Spooled>>,
    sequencer: Sequencer,
    /// Requests that carry a batch of this partition, even one that has expired since. All are on one connection.
    in_flight: usize,
    known_to_leader_until: Option<Instant>,
    /// The leader replaces our timestamps with its own.
    has_append_time: bool,
    /// When the leader last refused a batch for its size, if batches have been kept smaller since.
    pub limited_at: Option<Instant>,
    pub retry_at: Option<Instant>,
    /// Since the last batch that was accepted whole.
    corrupt_answers: u8,
    /// That of a batch which goes ahead of those before it, to learn whether they were written.
    probe: Option<BatchSequence>,
    last_error: Option<Box<Error>>,
}

/// What a shard's partitions have in common.
pub(super) struct Context {
    pub retries: u32,
    pub in_flight_max: usize,
    /// `None` where a leader that forgets us does no harm: without idempotence, and within a transaction.
    pub clock: Option<WallClock>,
    pub backoff: Backoff,
    pub rng: fastrand::Rng,
    pub scratch: Scratch,
    /// For the shard to report.
    pub completed: Vec<Completed>,
}

/// A batch that has left its partition.
pub(super) struct Completed {
    pub slot: usize,
    pub partition: u32,
    pub contents: Contents,
    pub outcome: BatchOutcome,
}

pub(super) enum Contents {
    Batch(Batch),
    /// A sender is still at work in it, so its records cannot be read.
    Abandoned(AbandonedBatch),
    /// So many records, which the spool cannot read back.
    Damaged(u32),
}

pub(super) enum Next {
    /// The batch at this position may go. If that is the end of the queue, the open batch may.
    Position(usize),
    NeedsProducerId,
    Wait,
}

impl Partition {
    pub fn new(slot: usize, topic: usize, index: u32, is_gapless: bool) -> Self {
        let batches = VecDeque::with_capacity(1);
        Self { slot, topic, index, leader_epoch: -1, is_in_use: true, is_gapless, batches, ..Self::default() }
    }

    /// Takes a batch from the accumulator.
    #[inline]
    pub fn push(&mut self, batch: Batch, context: &mut Context) {
        // Most of thousands of partitions never have more than two, and the queue's own growth would give them four.
        self.batches.reserve_exact(usize::from(self.batches.len() < 4));
        self.batches.push_back(batch);
        if self.stopped_by.is_some() {
            self.fail_behind_gap(self.batches.len() - 1, context);
        }
    }

    /// Whether no request or compression refers to it.
    pub fn is_idle(&self) -> bool {
        self.in_flight == 0 && !self.is_compressing && self.is_settled()
    }

    /// The id and epoch that its batches are given.
    pub fn producer(&self) -> Option<ProducerId> {
        self.sequencer.producer()
    }

    /// Takes the partition off the ready list of `connection`. Returns whether it was on that.
    pub fn unlist_from(&mut self, connection: usize) -> bool {
        self.connection == Some(connection) && std::mem::take(&mut self.is_listed)
    }

    /// Requests on the old connection must be answered or lost before the first goes out on the new one.
    pub fn move_to(&mut self, connection: Option<usize>) {
        if self.connection != connection {
            (self.connection, self.known_to_leader_until, self.doubts_leader, self.is_listed) =
                (connection, None, false, false);
        }
    }

    /// The topic was made again, so its leader knows nothing of our sequences.
    pub fn start_over(&mut self) {
        (self.leader_epoch, self.known_to_leader_until, self.sequencer.has_gap) = (-1, None, true);
    }

    /// The coordinator has given out a new epoch.
    pub fn forget_sequences(&mut self) {
        (self.sequencer, self.known_to_leader_until, self.last_error) = (Sequencer::default(), None, None);
    }

    pub fn last_error(&self) -> Option<&Error> {
        self.last_error.as_deref()
    }

    pub fn note_error(&mut self, error: impl Into<Error>) {
        self.last_error = Some(Box::new(error.into()));
    }

    /// Whether its first batch has been refused or lost.
    pub fn is_retrying(&self) -> bool {
        self.batches.front().is_some_and(|front| front.attempts > u32::from(front.request.is_some()))
    }

    pub fn has_gap(&self) -> bool {
        self.sequencer.has_gap
    }

    /// `producer_id` is `None` without idempotence, and `Some(None)` until the producer has an id.
    pub fn next(&mut self, producer_id: Option<Option<ProducerId>>, now: Instant, context: &mut Context) -> Next {
        if self.retry_at.is_some() || self.is_front_evicted() {
            return Next::Wait;
        }
        if self.in_flight > 0 {
            let may_pipeline = self.in_flight < context.in_flight_max
                && !self.is_gapless
                && !self.sequencer.has_gap
                // Later batches would push it out of the few among which the leader can recognise it.
                && !self.batches.front().is_some_and(|front| front.maybe_written)
                && self.known_to_leader_until.is_some_and(|until| now < until)
                && self.batches.iter().take_while(|batch| batch.request.is_some()).count() == self.in_flight
                && !self.is_backfill(self.in_flight - 1, now, context);
            return if may_pipeline { self.if_ready(self.in_flight) } else { Next::Wait };
        }
        let Some(producer_id) = producer_id else { return self.if_ready(0) };
        if let Some(position) = self.probe_position() {
            return self.if_ready(position);
        }
        if self.prepare_sequences(producer_id, context) { self.if_ready(0) } else { Next::NeedsProducerId }
    }

    /// Only with nothing in flight. Returns whether there are sequences to give.
    fn prepare_sequences(&mut self, producer_id: Option<ProducerId>, context: &mut Context) -> bool {
        if self.sequencer.has_gap && !self.batches.front().is_some_and(|front| front.maybe_written) {
            self.restart_sequences(context);
        }
        self.sequencer.prepare(producer_id)
    }

    fn is_backfill(&self, position: usize, now: Instant, context: &Context) -> bool {
        let age = |clock: WallClock| clock.unix_millis_at(now) - self.batches[position].timestamps.max;
        !self.has_append_time && context.clock.is_some_and(|clock| age(clock) > BACKFILL_AGE_MILLIS)
    }

    fn if_ready(&self, position: usize) -> Next {
        let is_ready = position < self.batches.len() || self.has_lingered;
        if is_ready && self.spool_permits(position) { Next::Position(position) } else { Next::Wait }
    }

    pub fn mark_sent(&mut self, position: usize, request: u32, now: Instant) {
        let batch = &mut self.batches[position];
        batch.sequence = batch.sequence.or_else(|| self.sequencer.assign(batch.records));
        batch.begin_attempt(request, now);
        self.in_flight += 1;
    }

    /// Notes that `request` is over. Returns the position of its batch, unless that has expired meanwhile.
    pub fn end_request(&mut self, request: u32) -> Option<usize> {
        self.in_flight -= 1;
        let position = self.batches.iter().position(|batch| batch.request == Some(request))?;
        self.batches[position].request = None;
        Some(position)
    }

    pub fn complete(&self, contents: Contents, outcome: BatchOutcome, context: &mut Context) {
        context.completed.push(Completed { slot: self.slot, partition: self.index, contents, outcome });
    }

    fn fail(&mut self, position: usize, cause: Error, context: &mut Context) {
        let Some(batch) = self.batches.remove(position) else { return };
        self.sequencer.has_gap |= batch.sequence.is_some();
        let error = DeliveryError::new(cause, batch.maybe_written || batch.may_repeat || batch.request.is_some());
        self.fail_at(position, Contents::Batch(batch), error, context);
    }

    /// Fails what stood, or would have come to stand, at `position`.
    pub fn fail_at(&mut self, position: usize, contents: Contents, error: DeliveryError, context: &mut Context) {
        if self.is_gapless {
            self.stopped_by.get_or_insert_with(|| Arc::new(error.cause().clone()));
        }
        self.complete(contents, Err(error), context);
        if self.is_gapless {
            self.fail_behind_gap(position, context);
        }
    }

    fn fail_behind_gap(&mut self, position: usize, context: &mut Context) {
        for batch in self.batches.split_off(position) {
            self.sequencer.has_gap |= batch.sequence.is_some();
            let cause = Error::PartitionStopped { partition: self.index, cause: self.stopped_by.clone() };
            // The second half of a split may have been written with the first.
            let error = DeliveryError::new(cause, batch.maybe_written);
            self.complete(Contents::Batch(batch), Err(error), context);
        }
    }

    pub fn fail_where(&mut self, must_fail: impl Fn(&Batch) -> bool, cause: impl Fn() -> Error, context: &mut Context) {
        let mut position = 0;
        while let Some(batch) = self.batches.get(position) {
            match must_fail(batch) {
                true => self.fail(position, cause(), context),
                false => position += 1,
            }
        }
    }

    /// Only with nothing in flight. A batch that may have been written cannot come along into the new epoch.
    fn restart_sequences(&mut self, context: &mut Context) {
        for position in (0..self.batches.len()).rev() {
            self.batches[position].risk_repeat_if_stored();
            if self.batches[position].maybe_written {
                let cause = self.last_error().cloned().unwrap_or(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER.into());
                self.fail(position, cause, context);
            }
        }
        self.batches.iter_mut().for_each(|batch| batch.sequence = None);
        self.sequencer.restart();
        self.known_to_leader_until = None;
    }
}
