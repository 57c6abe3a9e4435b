//! Flushes and the close. Each waits for a mark in every partition, so steady sending cannot starve it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::message::{Failures, Promise};
use crate::outcome::DeliveryError;

pub(super) struct Marks {
    /// By slot, the serial of the first batch that need not be waited for.
    serials: Vec<u64>,
    /// Every slot below this has reached its mark.
    reached: usize,
}

impl Marks {
    pub fn new(serials: Vec<u64>) -> Self {
        Self { serials, reached: 0 }
    }

    pub fn are_reached(&mut self, oldest_unsettled: impl Fn(usize) -> u64) -> bool {
        while self.serials.get(self.reached).is_some_and(|&mark| oldest_unsettled(self.reached) >= mark) {
            self.reached += 1;
        }
        self.reached == self.serials.len()
    }
}

struct Flush {
    marks: Marks,
    failures: Failures,
    promise: Promise<Failures>,
    told: Arc<AtomicBool>,
}

impl Flush {
    /// Whether its future was dropped before it could tell of its failures.
    fn is_abandoned(&self) -> bool {
        // We hold the flag twice, here and in the answer. A third holder is the future, waiting for other shards.
        self.promise.is_unwanted() && Arc::strong_count(&self.told) <= 2 && !self.is_told()
    }

    fn is_told(&self) -> bool {
        self.told.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(super) struct Flushes {
    waiting: Vec<Flush>,
    /// Those that were answered with failures, which the user has not been seen to receive.
    answered: Vec<Flush>,
    last: Option<Marks>,
    /// Failures that no flush has told of, or is going to.
    unreported: Failures,
}

impl Flushes {
    pub fn begin(&mut self, serials: Vec<u64>, promise: Promise<Failures>) {
        let failures = self.take_unreported();
        self.waiting.push(Flush { marks: Marks::new(serials), failures, promise, told: Arc::default() });
    }

    pub fn begin_last(&mut self, serials: Vec<u64>) {
        self.last = Some(Marks::new(serials));
    }

    pub fn take_unreported(&mut self) -> Failures {
        self.answered.retain(|flush| !flush.is_told());
        for flushes in [&mut self.answered, &mut self.waiting] {
            flushes
                .extract_if(.., |flush| flush.is_abandoned())
                .for_each(|flush| self.unreported.merge(flush.failures));
        }
        std::mem::take(&mut self.unreported)
    }

    /// Every flush that waits for the batch will tell of it.
    pub fn note_failure(&mut self, slot: usize, serial: u64, records: u32, error: &DeliveryError) {
        let covers = |flush: &&mut Flush| flush.marks.serials.get(slot).is_some_and(|&mark| serial < mark);
        let told = self.waiting.iter_mut().filter(covers).map(|flush| flush.failures.add(records.into(), error));
        if told.count() == 0 {
            self.unreported.add(records.into(), error);
        }
    }

    /// Answers the flushes that are done. Returns whether the close is.
    pub fn finish(&mut self, oldest_unsettled: impl Fn(usize) -> u64) -> bool {
        for flush in self.waiting.extract_if(.., |flush| flush.marks.are_reached(&oldest_unsettled)) {
            flush.promise.keep(Ok(flush.failures.reporting_to(flush.told.clone())));
            self.answered.extend((!flush.failures.is_empty()).then_some(flush));
        }
        self.last.as_mut().is_some_and(|marks| marks.are_reached(&oldest_unsettled))
    }
}
