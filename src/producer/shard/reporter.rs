//! Tells of each batch's outcome: the metrics, the flushes, the callback, the queue of outcomes and the `Delivery`s, in
//! that order.

use std::sync::Arc;

use super::batch::Batch;
use super::flush::Flushes;
use super::partition::{Completed, Contents};
use super::timers::Budget;
use super::{Callback, Report};
use crate::accumulator::Serial;
use crate::producer::error::{DeliveryError, Error};
use crate::producer::message::{FailedBatch, ShardHandle};
use crate::producer::outcome::{BatchOutcome, BatchOutcomes, OutcomeSender, TokenAt};
use crate::producer::topic::SharedTopic;
use crate::runtime::Instant;

pub(super) struct Reporter {
    pub flushes: Flushes,
    /// For the control thread to warn of.
    pub unlogged: Vec<FailedBatch>,
    handle: Arc<ShardHandle>,
    on_delivery: Option<Callback>,
    outcomes: OutcomeSender,
    /// Those of the batch that is being reported.
    tokens: Vec<TokenAt>,
    /// The outcome of the batch that was abandoned last.
    abandonment: BatchOutcome,
}

impl Reporter {
    pub fn new(handle: Arc<ShardHandle>, on_delivery: Option<Callback>) -> Self {
        let (flushes, unlogged, tokens) = Default::default();
        let outcomes = OutcomeSender::new(handle.outcomes.clone(), handle.index);
        let abandonment = Err(DeliveryError::new(Error::Crashed, false));
        Self { flushes, unlogged, handle, on_delivery, outcomes, tokens, abandonment }
    }

    /// `is_expected` spares the log the batches of a transaction that is known to have failed.
    pub fn report(
        &mut self,
        completed: &Completed,
        topic: &SharedTopic,
        budget: Option<&mut Budget>,
        is_expected: bool,
    ) {
        let &Completed { slot, partition, ref contents, ref outcome } = completed;
        let (serial, records, batch) = match contents {
            Contents::Batch(batch) => (batch.serial, batch.records, Some(batch)),
            Contents::Abandoned(abandoned) => (abandoned.serial, abandoned.records, None),
            &Contents::Damaged(records) => (Serial::Restored, records, None),
        };
        let has_expired = outcome.as_ref().is_err_and(|error| matches!(error.cause(), Error::Expired { .. }));
        match (outcome, batch) {
            (Ok(ack), Some(batch)) => self.count_delivery(batch, topic, budget, ack.at),
            (Ok(_), None) => {}
            (Err(error), _) => {
                let failed = FailedBatch { topic: topic.name.clone(), records, error: error.clone() };
                let of_topic = &topic.metrics.shards[self.handle.index];
                self.handle.metrics.records_failed.add(records.into());
                of_topic.records_failed.add(records.into());
                of_topic.records_expired.add(if has_expired { records.into() } else { 0 });
                self.flushes.note_failure(slot, serial, topic, &failed);
                self.unlogged.extend((!is_expected).then_some(failed));
            }
        }
        match contents {
            Contents::Batch(batch) => self.gather_tokens(batch),
            Contents::Abandoned(abandoned) => self.set_tokens(&abandoned.tokens),
            Contents::Damaged(_) => self.tokens.clear(),
        }
        self.tell_user(topic, partition, records, batch, outcome);
        match contents {
            Contents::Batch(batch) => {
                batch.record_outcome(outcome);
                if has_expired {
                    batch.tell_early();
                }
            }
            Contents::Abandoned(abandoned) => {
                abandoned.outcome.set(Box::new(BatchOutcomes::of_all(outcome.clone())));
                self.abandonment = outcome.clone();
            }
            Contents::Damaged(_) => {}
        }
    }

    /// For records that were finished after their batch had been abandoned.
    pub fn report_late_tokens(&mut self, tokens: &[u64], topic: &SharedTopic, partition: u32) {
        self.set_tokens(tokens);
        self.tell_user(topic, partition, 0, None, &self.abandonment.clone());
    }

    fn set_tokens(&mut self, tokens: &[u64]) {
        self.tokens = tokens.iter().map(|&token| TokenAt { token, position: 0 }).collect();
    }

    #[inline]
    fn gather_tokens(&mut self, batch: &Batch) {
        self.tokens.clear();
        if batch.has_tags() && (self.on_delivery.is_some() || self.outcomes.has_reader()) {
            batch
                .for_each_tag(|position, tag| self.tokens.extend(tag.token().map(|token| TokenAt { token, position })));
            self.tokens.reverse();
        }
    }

    #[inline]
    fn tell_user(
        &mut self,
        topic: &SharedTopic,
        partition: u32,
        records: u32,
        batch: Option<&Batch>,
        outcome: &BatchOutcome,
    ) {
        let report = Report { topic: &topic.name, partition, records, batch, outcome, tokens: &self.tokens };
        if let Some(callback) = &self.on_delivery {
            report.pass_to(callback);
        }
        if !self.tokens.is_empty() && self.outcomes.has_reader() {
            let mut failed = report.failed_records();
            failed.retain(|record| record.token.is_some());
            self.outcomes.send((topic.name.clone(), partition), outcome.clone(), &mut self.tokens, failed);
        }
    }

    fn count_delivery(&self, batch: &Batch, topic: &SharedTopic, budget: Option<&mut Budget>, now: Instant) {
        let metrics = &self.handle.metrics;
        metrics.records_delivered.add(batch.records.into());
        metrics.records_possibly_repeated.add(if batch.may_repeat { batch.records.into() } else { 0 });
        metrics.batches.add(1);
        metrics.bytes_plain.add(batch.plain_bytes as u64);
        metrics.bytes_sent.add(batch.sent_bytes as u64);
        metrics.batch_bytes.record(batch.sent_bytes as u64, 1);
        let (sealed_after, sent_after, age) = (batch.sealed_after(), batch.sent_after(), now - batch.opened_at);
        metrics.batching_us.record_micros(sealed_after, batch.records);
        metrics.queued_us.record_micros(sent_after.saturating_sub(sealed_after), batch.records);
        metrics.on_wire_us.record_micros(age.saturating_sub(sent_after), batch.records);

        let of_topic = &topic.metrics.shards[self.handle.index];
        of_topic.records_delivered.add(batch.records.into());
        of_topic.batches.add(1);
        of_topic.bytes_plain.add(batch.plain_bytes as u64);
        of_topic.bytes_sent.add(batch.sent_bytes as u64);
        of_topic.latency_us.record_micros(age, batch.records);
        if let Some(budget) = budget.filter(|_| !batch.is_loaded()) {
            of_topic.batches_over_budget.add((!budget.is_met()).into());
            budget.note(batch.records, batch.opened_at, batch.opened_at + sealed_after, now);
            of_topic.budget_linger_us.set(budget.linger().as_micros() as u64);
        }
    }
}
