//! What a leader's answer, or the lack of one, means for a partition's batches.

use std::time::Duration;

use super::{Contents, Context, Partition};
use crate::producer::error::Error;
use crate::producer::outcome::Acknowledgement;
use crate::producer::settings::IDEMPOTENT_WINDOW;
use crate::producer::shard::batch::Batch;
use crate::protocol::batch::{BatchSequence, HEADER_BYTES};
use crate::protocol::produce::ErrorDetail;
use crate::protocol::{ErrorCode, Remedy};
use crate::runtime::Instant;

/// A leader forgets an idle producer after a day by default. Kafka advises against setting that below the clients'
/// delivery timeout, whose default this is.
const LEADER_MEMORY: Duration = Duration::from_secs(120);
/// Before Kafka 2.4, a batch with one invalid record is called corrupt. A stored one has no timeout to end that.
const CORRUPT_ANSWERS_MAX: u8 = 8;

impl Partition {
    /// `is_from_leader` is false if the partition has moved to another connection since the request was sent.
    pub fn deliver(&mut self, position: usize, ack: Acknowledgement, is_from_leader: bool, context: &mut Context) {
        if is_from_leader {
            // With acks=0, a leader that refuses a batch says so only later, by hanging up.
            self.doubts_leader &= ack.base_offset.is_none();
            self.has_append_time = ack.log_append_time.is_some();
            // A batch that an earlier producer has spooled says nothing of our own id.
            let is_ours = self.batches[position].sequence.map(|it| it.producer) == self.sequencer.producer();
            let is_remembered = is_ours && !self.is_backfill(position, ack.at, context);
            self.known_to_leader_until = is_remembered.then(|| ack.at + LEADER_MEMORY);
        }
        self.last_error = None;
        if self.probe_position() == Some(position) {
            // The leader has not said where it put those.
            let unplaced = Acknowledgement { base_offset: None, log_append_time: None, ..ack };
            for (nth, batch) in Vec::from_iter(self.batches.drain(..=position)).into_iter().enumerate() {
                self.complete(Contents::Batch(batch), Ok(if nth == position { ack } else { unplaced }), context);
            }
            self.probe = None;
            return;
        }
        let Some(batch) = self.batches.remove(position) else { return };
        let is_ordered = batch.sequence.is_some();
        self.corrupt_answers *= u8::from(batch.is_subset());
        self.complete(Contents::Batch(batch), Ok(ack), context);
        // Only a leader that has lost our state lets a batch pass. To write the earlier ones now would reorder them.
        for earlier in (0..position).rev() {
            if is_ordered && !self.batches[earlier].maybe_written && self.batches[earlier].stored.is_none() {
                self.fail(earlier, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER.into(), context);
            }
        }
    }

    /// Decides what becomes of a batch that was answered with `code`.
    pub fn refuse(
        &mut self,
        position: usize,
        code: ErrorCode,
        detail: &ErrorDetail,
        now: Instant,
        context: &mut Context,
    ) {
        let error = Error::Broker { code, message: detail.message.clone() };
        self.known_to_leader_until = None;
        self.batches[position].maybe_written |= code.may_have_written();
        let is_loading = code == ErrorCode::UNKNOWN_PRODUCER_ID && detail.log_start_offset < 0;
        let remedy = match self.batches[position].stored {
            None => code.remedy(),
            Some(_) => match self.remedy_for_stored(position, code, is_loading) {
                Some(remedy) => remedy,
                None => return,
            },
        };
        let batch = &mut self.batches[position];
        match remedy {
            Remedy::Split if batch.records > 1 => self.halve(position, &mut context.scratch),
            Remedy::Split => {
                let size = format!("the record's batch takes {} bytes", HEADER_BYTES + batch.sent_bytes);
                self.fail(position, Error::refusal(code, size), context);
            }
            Remedy::DropInvalidRecords if !batch.maybe_written => {
                self.drop_invalid_records(position, &detail.invalid_records, error, context)
            }
            // An earlier batch has to be written first, and this attempt never had a chance.
            Remedy::Resequence if position > 0 => batch.attempts -= 1,
            // Nor had one behind a batch that has failed. It goes again in the next epoch, without a backoff.
            Remedy::Resequence if self.sequencer.has_gap && !batch.maybe_written => batch.attempts -= 1,
            // The leader is still loading its state.
            Remedy::Resequence if is_loading => self.retry(position, error, now, context),
            Remedy::Resequence if !batch.maybe_written => {
                self.sequencer.has_gap = true;
                self.retry(position, error, now, context);
            }
            Remedy::Retry | Remedy::Reroute => self.retry(position, error, now, context),
            _ => self.fail(position, error, context),
        }
    }

    /// It also ends a doubt that nothing can resolve. `None` if a probe is to go first.
    fn remedy_for_stored(&mut self, position: usize, code: ErrorCode, is_loading: bool) -> Option<Remedy> {
        self.corrupt_answers = self.corrupt_answers.saturating_add((code == ErrorCode::CORRUPT_MESSAGE).into());
        let remedy = match code {
            ErrorCode::CORRUPT_MESSAGE if self.corrupt_answers >= CORRUPT_ANSWERS_MAX => Remedy::DropInvalidRecords,
            ErrorCode::INVALID_PRODUCER_EPOCH => Remedy::Resequence,
            // Somebody may yet mend it, as with a missing right.
            _ if code.remedy() == Remedy::Fail => Remedy::Retry,
            _ => code.remedy(),
        };
        let (is_next, is_lasting) = (
            position == self.probe_position().unwrap_or(0),
            !is_loading && !matches!(remedy, Remedy::Retry | Remedy::Reroute),
        );
        if is_next && is_lasting {
            self.probe = self.probe_after(position).filter(|_| code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
            if self.probe.is_some() {
                return None;
            }
        }
        let in_doubt = match remedy {
            Remedy::DropInvalidRecords => position,
            Remedy::Resequence if is_next && is_lasting => 0,
            _ => return Some(remedy),
        };
        self.sequencer.has_gap |= self.batches[in_doubt].maybe_written;
        self.batches[in_doubt].risk_repeat_if_stored();
        Some(remedy)
    }

    /// The connection failed with `request` in flight.
    pub fn lose(&mut self, request: u32, error: Error, now: Instant, context: &mut Context) {
        let Some(position) = self.end_request(request) else { return };
        self.known_to_leader_until = None;
        self.batches[position].maybe_written = true;
        self.retry(position, error, now, context);
    }

    fn retry(&mut self, position: usize, error: Error, now: Instant, context: &mut Context) {
        let attempts = self.batches[position].attempts;
        if attempts > context.retries && self.batches[position].stored.is_none() {
            return self.fail(position, error, context);
        }
        self.retry_at.get_or_insert_with(|| now + context.backoff.pause(attempts, &mut context.rng));
        self.note_error(error);
    }

    /// A leader that has restarted remembers only its last batch of each producer, and calls a repeat of an earlier one
    /// out of order. So if the next is in doubt too, that is tried first: to accept it, the leader must have them all.
    fn probe_after(&self, position: usize) -> Option<BatchSequence> {
        let (batch, next) = (&self.batches[position], self.batches.get(position + 1)?);
        let follows = |&sequence: &BatchSequence| batch.sequence.map(|it| it.after(batch.records)) == Some(sequence);
        // Behind a gap the refusal is true, and only a leader that has just forgotten us would accept the next.
        let is_behind_gap = self.sequencer.has_gap || batch.may_repeat;
        let may_tell = is_stored_in_doubt(batch) && is_stored_in_doubt(next) && !is_behind_gap;
        next.sequence.filter(|it| may_tell && follows(it) && position + 1 < IDEMPOTENT_WINDOW)
    }

    #[inline]
    pub(super) fn probe_position(&self) -> Option<usize> {
        let probe = self.probe?;
        self.batches.iter().take_while(|batch| is_stored_in_doubt(batch)).position(|it| it.sequence == Some(probe))
    }
}

fn is_stored_in_doubt(batch: &Batch) -> bool {
    batch.stored.is_some() && batch.maybe_written
}
