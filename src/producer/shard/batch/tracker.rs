//! How a batch tells its records' `Delivery`s, which know them by the indexes that they were claimed with.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::Batch;
use crate::accumulator::{OutcomeSignal, Tracking};
use crate::producer::outcome::{BatchOutcome, BatchOutcomes, RecordPlace};

/// Collects the outcomes of a batch's subsets, and tells them when the last subset has gone.
pub(super) struct Tracker {
    signal: RefCell<Arc<OutcomeSignal>>,
    outcomes: RefCell<BatchOutcomes>,
}

impl Tracker {
    pub fn new(Tracking { signal, rest }: Tracking) -> Rc<Self> {
        Rc::new(Self { signal: signal.into(), outcomes: BatchOutcomes::new(rest).into() })
    }

    pub fn has_listeners(&self) -> bool {
        Arc::strong_count(&self.signal.borrow()) > 1
    }

    /// `indexes` are sorted; `None` stands for all that have no outcome yet.
    pub fn add(&self, indexes: Option<&[u32]>, outcome: &BatchOutcome) {
        self.outcomes.borrow_mut().add(indexes, outcome.clone());
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.signal.get_mut().set(Box::new(self.outcomes.take()));
    }
}

impl Batch {
    pub fn record_outcome(&self, outcome: &BatchOutcome) {
        match &self.tracker {
            Some(tracker) if self.loaded_origin().is_some() => {
                tracker.add(Some(&Vec::from_iter((0..self.records).map(|it| self.claimed_index_at(it)))), outcome)
            }
            Some(tracker) => tracker.add(self.kept(), outcome),
            None => {}
        }
    }

    /// Whether any of its records has a `Delivery`.
    pub fn is_tracked(&self) -> bool {
        self.tracker.as_ref().is_some_and(|tracker| tracker.has_listeners())
    }

    /// A record has been moved to another batch, and its `Delivery` must follow.
    pub fn record_move(&self, position: u32, place: RecordPlace) {
        if let Some(tracker) = &self.tracker {
            tracker.outcomes.borrow_mut().assigned.push((self.claimed_index_at(position), place));
        }
    }

    /// Tells the `Delivery`s what has been recorded, without waiting for the other subsets.
    pub fn tell_early(&self) {
        if let Some(tracker) = self.tracker.as_ref().filter(|tracker| Rc::strong_count(tracker) > 1) {
            let (mut outcomes, later) = (tracker.outcomes.take(), OutcomeSignal::new());
            outcomes.later = Some(later.clone());
            tracker.signal.replace(later).set(Box::new(outcomes));
        }
    }

    fn claimed_index_at(&self, position: u32) -> u32 {
        let index = self.index_at(position);
        self.loaded_origin().map_or(index, |origin| origin[index as usize])
    }

    fn loaded_origin(&self) -> Option<&[u32]> {
        self.stored.as_ref().filter(|_| self.is_loaded())?.origin.as_deref()
    }
}
