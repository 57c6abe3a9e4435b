//! Flushes and the close. Each waits for a mark in every partition, so steady sending cannot starve it.

use crate::message::{Failures, Promise};
use crate::outcome::DeliveryError;

struct Marks {
    /// By slot, the serial of the first batch that need not be waited for.
    serials: Vec<u64>,
    /// Every slot below this has reached its mark.
    reached: usize,
}

impl Marks {
    fn are_reached(&mut self, oldest_unsettled: impl Fn(usize) -> u64) -> bool {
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
}

#[derive(Default)]
pub(super) struct Flushes {
    waiting: Vec<Flush>,
    last: Option<Marks>,
    /// Failures that no flush has told of, or is going to.
    unreported: Failures,
}

impl Flushes {
    pub fn begin(&mut self, serials: Vec<u64>, promise: Promise<Failures>) {
        let failures = self.take_unreported();
        self.waiting.push(Flush { marks: Marks { serials, reached: 0 }, failures, promise });
    }

    pub fn begin_last(&mut self, serials: Vec<u64>) {
        self.last = Some(Marks { serials, reached: 0 });
    }

    pub fn take_unreported(&mut self) -> Failures {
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
            flush.promise.keep(Ok(flush.failures));
        }
        self.last.as_mut().is_some_and(|marks| marks.are_reached(&oldest_unsettled))
    }
}
