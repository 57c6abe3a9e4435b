//! What became of a record: delivered, not written, or possibly written.

mod queue;
mod tracking;

pub(crate) use queue::{OutcomeQueue, OutcomeSender, TokenAt, TokenBatch};
pub(crate) use tracking::{BatchOutcomes, Found, RecordPlace};

use crate::producer::error::DeliveryError;
use crate::runtime::Instant;

/// Where a delivered record is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The partition that holds it.
    pub partition: u32,
    /// Its offset. `None` with `acks=0`, and when an old broker recognised a retry without saying where it had put it.
    pub offset: Option<i64>,
    /// Milliseconds since the Unix epoch: the record's own, or the broker's on a `LogAppendTime` topic.
    pub timestamp: i64,
    /// When the shard read the acknowledgement.
    pub acknowledged_at: std::time::Instant,
}

/// A leader's acceptance of a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Acknowledgement {
    pub base_offset: Option<i64>,
    pub log_append_time: Option<i64>,
    pub at: Instant,
}

impl Acknowledgement {
    #[inline]
    pub fn offset(&self, position: u32) -> Option<i64> {
        self.base_offset?.checked_add(position.into())
    }

    pub fn receipt(&self, partition: u32, position: u32, timestamp: i64) -> Receipt {
        Receipt {
            partition,
            offset: self.offset(position),
            timestamp: self.log_append_time.unwrap_or(timestamp),
            acknowledged_at: self.at.into(),
        }
    }
}

pub(crate) type BatchOutcome = Result<Acknowledgement, DeliveryError>;

/// A shard's newest failure in one topic.
#[derive(Clone)]
pub(crate) struct TopicFailure {
    /// The topic's count of failed records, on all shards, after this failure.
    pub failed_records: u64,
    pub error: DeliveryError,
}
