//! What the delivery callback is given.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::batch::Batch;
use crate::producer::error::DeliveryError;
use crate::producer::outcome::{BatchOutcome, Receipt, TokenAt};
use crate::protocol::batch::FailedRecord;

pub(crate) type Callback = Arc<dyn Fn(&Report<'_>) + Send + Sync>;

/// The outcome of one batch: of records that went to one partition together, and share their fate.
pub struct Report<'a> {
    pub(super) topic: &'a Arc<str>,
    pub(super) partition: u32,
    pub(super) records: u32,
    pub(super) batch: Option<&'a Batch>,
    pub(super) outcome: &'a BatchOutcome,
    pub(super) tokens: &'a [TokenAt],
}

impl Report<'_> {
    /// The topic's name.
    pub fn topic(&self) -> &str {
        self.topic
    }

    /// The partition, or [`Topic::UNASSIGNED`](crate::Topic::UNASSIGNED) if the records failed before they had one.
    pub fn partition(&self) -> u32 {
        self.partition
    }

    /// How many records the batch had.
    pub fn record_count(&self) -> u32 {
        self.records
    }

    /// The first record's receipt, the others having the offsets that follow; or why none was delivered.
    pub fn outcome(&self) -> Result<Receipt, &DeliveryError> {
        let timestamp = self.batch.map_or(-1, Batch::first_timestamp);
        self.outcome.as_ref().map(|ack| ack.receipt(self.partition, 0, timestamp))
    }

    /// Whether the records were sent again from the [spool](crate::Builder::spool) when the leader could no longer tell
    /// if it had them. Then they may be in the log twice.
    pub fn is_possible_repeat(&self) -> bool {
        self.batch.is_some_and(|batch| batch.may_repeat)
    }

    /// The [tokens](crate::Record::token) of the records that had one, in order, each with its
    /// [offset](Receipt::offset) if it was delivered.
    ///
    /// A record whose serializer was still writing when its batch timed out is counted with that batch, and its token
    /// follows in a report of no records.
    pub fn tokens(&self) -> impl ExactSizeIterator<Item = (u64, Option<i64>)> {
        self.tokens.iter().map(|it| (it.token, self.outcome.as_ref().ok().and_then(|ack| ack.offset(it.position))))
    }

    /// Copies of the records, in order, if they failed.
    ///
    /// Empty if they were delivered, and also if the batch timed out while a serializer was still writing in
    /// it, or was damaged in the spool.
    pub fn failed_records(&self) -> Vec<FailedRecord> {
        if self.outcome.is_err() { self.records() } else { Vec::new() }
    }

    pub(crate) fn records(&self) -> Vec<FailedRecord> {
        self.batch.map(|batch| batch.copy_records(self.topic, self.partition)).unwrap_or_default()
    }

    /// When the last attempt began, if there was one.
    #[cfg(all(test, feature = "broker"))]
    pub(crate) fn sent_at(&self) -> Option<crate::runtime::Instant> {
        self.batch.filter(|batch| batch.attempts > 0).map(|batch| batch.opened_at + batch.sent_after())
    }

    #[cfg(all(test, feature = "broker"))]
    pub(crate) fn has_append_time(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|ack| ack.log_append_time.is_some())
    }

    pub(super) fn pass_to(&self, callback: &Callback) {
        if catch_unwind(AssertUnwindSafe(|| callback(self))).is_err() {
            tracing::error!(topic = self.topic(), partition = self.partition, "the delivery callback panicked");
        }
    }
}

impl fmt::Debug for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report")
            .field("topic", &self.topic)
            .field("partition", &self.partition)
            .field("records", &self.records)
            .field("outcome", &self.outcome())
            .finish()
    }
}
