//! Flushes and the close. Each waits for a mark in every partition, so steady sending cannot starve it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::DeliveryError;
use crate::message::{Failures, Promise};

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

#[derive(Default)]
pub(super) struct Flushes {
    waiting: Vec<Flush>,
    last: Option<Marks>,
    /// Failures that no flush is going to tell of.
    unreported: Failures,
    /// What the newest flush is to tell, and whether it has. Until then the next flush, or the close, tells of it too:
    /// this one's future may be dropped, or be polled only afterwards.
    entrusted: Option<(Failures, Arc<AtomicBool>)>,
}

impl Flushes {
    pub fn begin(&mut self, serials: Vec<u64>, promise: Promise<Failures>) {
        let (failures, told) = (self.take_unreported(), Arc::default());
        self.entrusted = Some((failures.clone(), Arc::clone(&told)));
        self.waiting.push(Flush { marks: Marks::new(serials), failures, promise, told });
    }

    pub fn begin_last(&mut self, serials: Vec<u64>) {
        self.last = Some(Marks::new(serials));
    }

    pub fn take_unreported(&mut self) -> Failures {
        let untold = self.entrusted.take().filter(|(_, told)| !told.load(Ordering::Relaxed));
        let mut failures = untold.map(|(failures, _)| failures).unwrap_or_default();
        failures.merge(std::mem::take(&mut self.unreported));
        failures
    }

    /// Every flush that waits for the batch will tell of it.
    pub fn note_failure(&mut self, slot: usize, serial: u64, records: u32, error: &DeliveryError) {
        let covers = |flush: &&mut Flush| flush.marks.serials.get(slot).is_some_and(|&mark| serial < mark);
        let told = self.waiting.iter_mut().filter(covers).map(|flush| flush.failures.add(records.into(), error));
        // Marks only rise, so if any flush waits for the batch, the newest does.
        match (told.count(), &mut self.entrusted) {
            (1.., Some((entrusted, _))) => entrusted.add(records.into(), error),
            _ => self.unreported.add(records.into(), error),
        }
    }

    /// Answers the flushes that are done. Returns whether the close is.
    pub fn finish(&mut self, oldest_unsettled: impl Fn(usize) -> u64) -> bool {
        for flush in self.waiting.extract_if(.., |flush| flush.marks.are_reached(&oldest_unsettled)) {
            flush.promise.keep(Ok(flush.failures.reporting_to(flush.told)));
        }
        self.last.as_mut().is_some_and(|marks| marks.are_reached(&oldest_unsettled))
    }
}
