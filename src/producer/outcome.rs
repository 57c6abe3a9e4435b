//! What became of a record: delivered, not written, or possibly written.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use crate::accumulator::OutcomeSignal;
use crate::producer::error::{DeliveryError, Error};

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
    pub acknowledged_at: Instant,
}

/// A leader's acceptance of a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Acknowledgement {
    pub base_offset: Option<i64>,
    pub log_append_time: Option<i64>,
    pub at: Instant,
}

impl Acknowledgement {
    pub fn receipt(&self, partition: u32, position: u32, timestamp: i64) -> Receipt {
        Receipt {
            partition,
            offset: self.base_offset.and_then(|base| base.checked_add(position.into())),
            timestamp: self.log_append_time.unwrap_or(timestamp),
            acknowledged_at: self.at,
        }
    }
}

pub(crate) type BatchOutcome = Result<Acknowledgement, DeliveryError>;

/// The outcomes of the records that were claimed in one batch: one for the whole, or one for each part of a batch that
/// was divided.
#[derive(Default)]
pub(crate) struct BatchOutcomes {
    parts: Vec<(Option<Box<[u32]>>, BatchOutcome)>,
    /// Records from this index on were sent apart from these, and have this other signal.
    rest: Option<(u32, Arc<OutcomeSignal>)>,
}

impl BatchOutcomes {
    pub fn new(rest: Option<(u32, Arc<OutcomeSignal>)>) -> Self {
        Self { parts: Vec::new(), rest }
    }

    /// `indexes` are sorted; `None` stands for all.
    pub fn add(&mut self, indexes: Option<&[u32]>, outcome: BatchOutcome) {
        self.parts.push((indexes.map(Box::from), outcome));
    }

    /// Where to listen instead, if the record is not among these.
    pub fn signal_for(outcomes: &dyn Any, index: u32) -> Option<&Arc<OutcomeSignal>> {
        let (first, signal) = outcomes.downcast_ref::<Self>()?.rest.as_ref()?;
        (index >= *first).then_some(signal)
    }

    /// `outcomes` is the value of a batch's signal, which the accumulator carries without knowing its type.
    pub fn of_record(outcomes: &dyn Any, partition: u32, index: u32, timestamp: i64) -> Result<Receipt, DeliveryError> {
        let found =
            outcomes.downcast_ref::<Self>().into_iter().flat_map(|all| &all.parts).find_map(|(indexes, outcome)| {
                let position = indexes.as_ref().map_or(Ok(index as usize), |indexes| indexes.binary_search(&index));
                Some((position.ok()? as u32, outcome))
            });
        match found {
            Some((position, outcome)) => outcome.clone().map(|ack| ack.receipt(partition, position, timestamp)),
            None => Err(DeliveryError::new(Error::Crashed, true)),
        }
    }
}
