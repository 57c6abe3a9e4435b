//! What the shard gets from its intake.

use std::sync::Arc;

use super::{OutcomeSignal, Payload};
use crate::protocol::batch::Timestamps;
use crate::runtime::Instant;

/// A batch's number among its partition's batches of that kind, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Serial {
    Shared(u64),
    Exclusive(u64),
    /// It has come from the spool, and never was in the partition's accumulator.
    Restored,
}

/// How many of a partition's first batches of each kind are meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Watermark {
    pub(super) shared: u64,
    pub(super) exclusive: u64,
    pub(super) restored: bool,
}

impl Serial {
    /// That of the batch so many after this one.
    pub fn plus(self, batches: u64) -> Self {
        match self {
            Self::Shared(number) => Self::Shared(number + batches),
            Self::Exclusive(number) => Self::Exclusive(number + batches),
            Self::Restored => self,
        }
    }
}

impl Watermark {
    pub fn covers(self, serial: Serial) -> bool {
        match serial {
            Serial::Shared(number) => number < self.shared,
            Serial::Exclusive(number) => number < self.exclusive,
            Serial::Restored => self.restored,
        }
    }

    pub fn includes(self, other: Self) -> bool {
        self.shared >= other.shared && self.exclusive >= other.exclusive
    }
}

/// Records that no sender writes to any more.
pub(crate) struct SealedBatch {
    pub payload: Payload,
    pub opened_at: Instant,
    /// Aborted ones included.
    pub records: u32,
    /// The payload cannot be sent as it is: a claim in it was aborted, its first record is not the first of the batch
    /// that it was written to, or its greatest timestamp is not known.
    pub needs_rewrite: bool,
    pub timestamps: Timestamps,
    /// Then it may have no record, and its base timestamp is not that of the first.
    pub opened_empty: bool,
    pub tracking: Option<Tracking>,
}

/// How the senders of a batch hear of its outcome.
pub(crate) struct Tracking {
    pub signal: Arc<OutcomeSignal>,
    /// Records from this index on were not taken with the others, and their outcome comes on this other signal.
    pub rest: Option<(u32, Arc<OutcomeSignal>)>,
}

/// A batch that was given up while a sender was still at work in it.
pub(crate) struct AbandonedBatch {
    pub serial: Serial,
    pub records: u32,
    pub outcome: Arc<OutcomeSignal>,
    /// Of the records that were finished. The others' [come later](super::Intake::pop_late_tokens).
    pub tokens: Vec<u64>,
}
