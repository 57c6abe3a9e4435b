//! What a batch's signal tells each [`Delivery`](crate::Delivery): its record's outcome, or where else to listen.

use std::any::Any;
use std::sync::Arc;

use super::{BatchOutcome, Receipt};
use crate::accumulator::OutcomeSignal;
use crate::producer::error::{DeliveryError, Error};

/// Where a record was put, and so where its outcome will be.
#[derive(Clone)]
pub(crate) struct RecordPlace {
    pub signal: Arc<OutcomeSignal>,
    pub partition: u32,
    pub index: u32,
}

pub(crate) enum Found {
    Outcome(Result<Receipt, DeliveryError>),
    Elsewhere(RecordPlace),
}

/// The outcomes of the records that were claimed in one batch: one for the whole, or one for each part of a batch that
/// was divided.
#[derive(Default)]
pub(crate) struct BatchOutcomes {
    parts: Vec<(Option<Box<[u32]>>, BatchOutcome)>,
    /// Records that were given their partitions only later, by their indexes here.
    pub assigned: Vec<(u32, RecordPlace)>,
    /// Records from this index on were sent apart from these, and have this other signal.
    rest: Option<(u32, Arc<OutcomeSignal>)>,
    /// For all others, if these were told ahead of them.
    pub later: Option<Arc<OutcomeSignal>>,
}

impl BatchOutcomes {
    pub fn new(rest: Option<(u32, Arc<OutcomeSignal>)>) -> Self {
        Self { rest, ..Self::default() }
    }

    pub fn of_all(outcome: BatchOutcome) -> Self {
        Self { parts: vec![(None, outcome)], ..Self::default() }
    }

    /// `indexes` are sorted; `None` stands for all.
    pub fn add(&mut self, indexes: Option<&[u32]>, outcome: BatchOutcome) {
        self.parts.push((indexes.map(Box::from), outcome));
    }

    /// `outcomes` is the value of a batch's signal, which the accumulator carries without knowing its type.
    pub fn find(outcomes: &dyn Any, partition: u32, index: u32, timestamp: i64) -> Found {
        let found = outcomes.downcast_ref::<Self>().and_then(|all| all.look_up(partition, index, timestamp));
        found.unwrap_or_else(|| Found::Outcome(Err(DeliveryError::new(Error::Crashed, true))))
    }

    fn look_up(&self, partition: u32, index: u32, timestamp: i64) -> Option<Found> {
        let on =
            |signal: &Arc<OutcomeSignal>| Found::Elsewhere(RecordPlace { signal: signal.clone(), partition, index });
        if let Some((_, signal)) = self.rest.as_ref().filter(|(first, _)| index >= *first) {
            return Some(on(signal));
        } else if let Ok(at) = self.assigned.binary_search_by_key(&index, |(index, _)| *index) {
            return Some(Found::Elsewhere(self.assigned[at].1.clone()));
        }
        let outcome = self.parts.iter().find_map(|(indexes, outcome)| {
            let position = indexes.as_ref().map_or(Ok(index as usize), |indexes| indexes.binary_search(&index)).ok()?;
            Some(outcome.clone().map(|ack| ack.receipt(partition, position as u32, timestamp)))
        });
        outcome.map(Found::Outcome).or_else(|| self.later.as_ref().map(on))
    }
}
