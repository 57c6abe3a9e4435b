//! Gives batches their outcomes: to the metrics, the callback, the flushes and the `Delivery`s.

use std::time::Instant;

use super::Shard;
use super::batch::Batch;
use super::report::Report;
use crate::error::{DeliveryError, Error};
use crate::outcome::{BatchOutcome, Verdicts};

/// What becomes of a doomed batch in which someone still writes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unfinished {
    /// A deadline has passed, so it fails now, although the callback cannot be given its records.
    Abandon,
    Leave,
}

impl Shard {
    /// Reports the batches that the partition in `slot` has just let go of.
    #[inline]
    pub(super) fn settle(&mut self, slot: usize) {
        if self.settled.is_empty() {
            return;
        }
        let mut settled = std::mem::take(&mut self.settled);
        for (batch, outcome) in settled.drain(..) {
            if let Ok(ack) = &outcome {
                self.meter_delivery(&batch, ack.at);
            }
            self.report(slot, batch.serial, batch.records, Some(&batch), &outcome);
            batch.tell_deliveries(&outcome);
        }
        self.settled = settled;
        if self.port.pool.is_starved() {
            self.port.pool.clear_starved();
        }
    }

    /// Fails the partition's batches, from the oldest on, for as long as `is_doomed` by the time at which they opened.
    /// `cause` is given the last problem that the partition met.
    pub(super) fn fail_oldest(
        &mut self,
        slot: usize,
        is_doomed: impl Fn(Instant) -> bool,
        cause: impl Fn(Option<&Error>) -> Error,
        unfinished: Unfinished,
        now: Instant,
    ) {
        loop {
            let partition = &mut self.partitions[slot];
            let link_error = partition.link.and_then(|link| self.links[link].outage());
            let last_error = link_error.or(partition.last_error.as_ref());
            match (partition.batches.front(), self.intake.front(slot)) {
                (Some(oldest), _) if is_doomed(oldest.opened_at) => {
                    let cause = cause(last_error);
                    partition.fail(0, cause, &mut self.settled);
                    self.settle(slot);
                }
                (None, Some(front)) if is_doomed(front.opened_at) => {
                    let (cause, serial) = (cause(last_error), self.intake.taken(slot));
                    self.intake.seal_front(slot);
                    self.take_sealed(slot, now);
                    let is_unfinished = self.intake.taken(slot) == serial;
                    if is_unfinished && (unfinished == Unfinished::Leave || !self.abandon_front(slot, cause)) {
                        return;
                    }
                }
                _ => return,
            }
        }
    }

    /// Closes every partition, and fails all that it had accepted.
    pub(super) fn fail_everything(&mut self, cause: impl Fn(Option<&Error>) -> Error, now: Instant) {
        for slot in 0..self.partitions.len() {
            let end = self.intake.close(slot);
            loop {
                self.fail_oldest(slot, |_| true, &cause, Unfinished::Abandon, now);
                if self.intake.taken(slot) == end {
                    break;
                }
                self.intake.await_front(slot, now);
            }
        }
    }

    /// A writer is still at work in the batch, so its records cannot be read; but the others' deadline holds.
    fn abandon_front(&mut self, slot: usize, cause: Error) -> bool {
        let Some(abandoned) = self.intake.abandon(slot) else { return false };
        let outcome = Err(DeliveryError::new(cause, false));
        self.report(slot, abandoned.serial, abandoned.records, None, &outcome);
        let mut verdicts = Verdicts::default();
        verdicts.add(None, outcome);
        abandoned.outcome.set(verdicts);
        true
    }

    fn report(&mut self, slot: usize, serial: u64, records: u32, batch: Option<&Batch>, outcome: &BatchOutcome) {
        let partition = &self.partitions[slot];
        let topic = &self.topics[partition.topic].table.name;
        if let Err(error) = outcome {
            if !self.is_discarding() {
                tracing::warn!(%topic, partition = partition.index, records, "a batch was {error}");
            }
            self.port.meters.records_failed.add(records.into());
            self.flushes.note_failure(slot, serial, records, error);
        }
        if let Some(callback) = &self.on_delivery {
            Report { topic, partition: partition.index, records, batch, outcome }.pass_to(callback);
        }
        if let Err(error) = outcome {
            self.fail_transaction(error.clone().into());
        }
    }

    fn meter_delivery(&self, batch: &Batch, now: Instant) {
        let meters = &self.port.meters;
        meters.records_delivered.add(batch.records.into());
        meters.batches.add(1);
        meters.bytes_plain.add(batch.plain_bytes as u64);
        meters.bytes_sent.add(batch.sent_bytes as u64);
        meters.batch_bytes.record(batch.sent_bytes as u64, 1);
        meters.batching_us.record_micros(batch.sealed_at - batch.opened_at, batch.records);
        meters.queued_us.record_micros(batch.sent_at - batch.sealed_at, batch.records);
        meters.on_wire_us.record_micros(now - batch.sent_at, batch.records);
    }
}
