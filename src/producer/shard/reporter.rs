//! Tells of each batch's outcome: the metrics, the flushes, the callback and the `Delivery`s, in that order.

use std::sync::Arc;
use std::time::Instant;

use super::batch::Batch;
use super::flush::Flushes;
use super::partition::{Completed, Contents};
use super::{Callback, Report};
use crate::producer::message::{FailedBatch, ShardHandle};
use crate::producer::outcome::BatchOutcomes;
use crate::producer::topic::SharedTopic;

pub(super) struct Reporter {
    pub flushes: Flushes,
    /// For the control thread to warn of.
    pub unlogged: Vec<FailedBatch>,
    handle: Arc<ShardHandle>,
    on_delivery: Option<Callback>,
}

impl Reporter {
    pub fn new(handle: Arc<ShardHandle>, on_delivery: Option<Callback>) -> Self {
        Self { flushes: Flushes::default(), unlogged: Vec::new(), handle, on_delivery }
    }

    /// `is_expected` spares the log the batches of a transaction that is known to have failed.
    pub fn report(&mut self, completed: &Completed, topic: &SharedTopic, is_expected: bool) {
        let &Completed { slot, partition, ref contents, ref outcome } = completed;
        let (serial, records, batch) = match contents {
            Contents::Batch(batch) => (batch.serial, batch.records, Some(batch)),
            Contents::Abandoned(abandoned) => (abandoned.serial, abandoned.records, None),
        };
        match outcome {
            Ok(ack) => batch.into_iter().for_each(|batch| self.count_delivery(batch, ack.at)),
            Err(error) => {
                let failed = FailedBatch { topic: topic.name.clone(), records, error: error.clone() };
                self.handle.metrics.records_failed.add(records.into());
                self.flushes.note_failure(slot, serial, topic, &failed);
                self.unlogged.extend((!is_expected).then_some(failed));
            }
        }
        if let Some(callback) = &self.on_delivery {
            Report { topic: &topic.name, partition, records, batch, outcome }.pass_to(callback);
        }
        match contents {
            Contents::Batch(batch) => batch.record_outcome(outcome),
            Contents::Abandoned(abandoned) => {
                let mut outcomes = BatchOutcomes::default();
                outcomes.add(None, outcome.clone());
                abandoned.outcome.set(Box::new(outcomes));
            }
        }
    }

    fn count_delivery(&self, batch: &Batch, now: Instant) {
        let metrics = &self.handle.metrics;
        metrics.records_delivered.add(batch.records.into());
        metrics.batches.add(1);
        metrics.bytes_plain.add(batch.plain_bytes as u64);
        metrics.bytes_sent.add(batch.sent_bytes as u64);
        metrics.batch_bytes.record(batch.sent_bytes as u64, 1);
        metrics.batching_us.record_micros(batch.sealed_at - batch.opened_at, batch.records);
        metrics.queued_us.record_micros(batch.sent_at - batch.sealed_at, batch.records);
        metrics.on_wire_us.record_micros(now - batch.sent_at, batch.records);
    }
}
