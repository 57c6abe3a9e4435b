//! Flushes and the close. Each waits for a watermark in every partition, so steady sending cannot starve it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::accumulator::{Serial, Watermark};
use crate::producer::error::Error;
use crate::producer::message::{FailedBatch, Failures, Goal, Promise};
use crate::producer::outcome::TopicFailure;
use crate::producer::topic::SharedTopic;

pub(super) struct Watermarks {
    by_slot: Vec<Watermark>,
    /// Every slot below this has reached its watermark.
    reached: usize,
}

impl Watermarks {
    pub fn new(by_slot: Vec<Watermark>) -> Self {
        Self { by_slot, reached: 0 }
    }

    pub fn of(&self, slot: usize) -> Option<Watermark> {
        self.by_slot.get(slot).copied()
    }

    pub fn are_reached(&mut self, has_reached: impl Fn(usize, Watermark) -> bool) -> bool {
        while self.by_slot.get(self.reached).is_some_and(|&watermark| has_reached(self.reached, watermark)) {
            self.reached += 1;
        }
        self.reached == self.by_slot.len()
    }
}

struct Flush {
    watermarks: Watermarks,
    goal: Goal,
    failures: Failures,
    promise: Promise<Failures>,
    /// Set once the user has seen the answer.
    told: Arc<AtomicBool>,
}

#[derive(Default)]
pub(super) struct Flushes {
    waiting: Vec<Flush>,
    /// Flushes of one topic, by its number. They answer apart from the others, and from each other.
    of_topics: Vec<(usize, Watermarks, Goal, Promise<Option<TopicFailure>>)>,
    topic_failures: BTreeMap<usize, TopicFailure>,
    close: Option<Watermarks>,
    /// Failures that no flush is going to tell of.
    unreported: Failures,
    /// What the newest flush that waited for them is to tell, and whether it has. Until then the next flush, or the
    /// close, tells of it too: this one's future may be dropped, or be polled only afterwards.
    promised: Vec<(Failures, Arc<AtomicBool>)>,
}

impl Flushes {
    pub fn begin(&mut self, watermarks: Watermarks, goal: Goal, promise: Promise<Failures>) {
        let (failures, told) = (self.take_unreported(), Arc::default());
        self.promised.push((failures.clone(), Arc::clone(&told)));
        self.waiting.push(Flush { watermarks, goal, failures, promise, told });
    }

    pub fn begin_of_topic(
        &mut self,
        topic: usize,
        watermarks: Watermarks,
        goal: Goal,
        promise: Promise<Option<TopicFailure>>,
    ) {
        self.of_topics.push((topic, watermarks, goal, promise));
    }

    pub fn begin_close(&mut self, watermarks: Watermarks) {
        self.close = Some(watermarks);
    }

    pub fn forget_failures(&mut self) {
        self.take_unreported();
        self.topic_failures.clear();
    }

    /// For a topic that is released, once its flushes have finished.
    pub fn take_topic_failure(&mut self, topic: usize) -> Option<TopicFailure> {
        self.topic_failures.remove(&topic)
    }

    pub fn take_unreported(&mut self) -> Failures {
        let untold = self.promised.drain(..).filter(|(_, told)| !told.load(Ordering::Relaxed));
        let mut failures = untold.map(|(failures, _)| failures).fold(Failures::default(), Failures::merged);
        failures.merge(std::mem::take(&mut self.unreported));
        failures
    }

    /// Every flush that waits for the batch will tell of it.
    pub fn note_failure(&mut self, slot: usize, serial: Serial, topic: &SharedTopic, batch: &FailedBatch) {
        let records = u64::from(batch.records);
        let failed_records = topic.failed_records.fetch_add(records, Ordering::Relaxed) + records;
        self.topic_failures.insert(topic.number, TopicFailure { failed_records, error: batch.error.clone() });

        let covers = |flush: &&mut Flush| flush.watermarks.of(slot).is_some_and(|watermark| watermark.covers(serial));
        let mut last_told = None;
        for flush in self.waiting.iter_mut().filter(covers) {
            flush.failures.add(batch);
            last_told = Some(&flush.told);
        }
        let Some(last) = last_told else { return self.unreported.add(batch) };
        // A later sync may have passed it.
        if !self.promised.last().is_some_and(|(_, told)| Arc::ptr_eq(last, told)) {
            self.promised.push((Failures::default(), last.clone()));
        }
        self.promised.last_mut().into_iter().for_each(|(failures, _)| failures.add(batch));
    }

    /// Answers the flushes that are done. Returns whether the close is.
    pub fn finish(&mut self, has_reached: impl Fn(usize, Watermark, Goal) -> bool) -> bool {
        let is_done =
            |watermarks: &mut Watermarks, goal| watermarks.are_reached(|slot, it| has_reached(slot, it, goal));
        for flush in self.waiting.extract_if(.., |flush| is_done(&mut flush.watermarks, flush.goal)) {
            flush.promise.keep(Ok(flush.failures.marking_on_report(flush.told)));
        }
        for (topic, .., promise) in self.of_topics.extract_if(.., |(_, watermarks, goal, _)| is_done(watermarks, *goal))
        {
            promise.keep(Ok(self.topic_failures.get(&topic).cloned()));
        }
        self.close.as_mut().is_some_and(|watermarks| is_done(watermarks, Goal::Outcome))
    }

    /// Fails those that wait for outcomes in `slot`, whose records are about to be left in the spool.
    pub fn give_up_on(&mut self, slot: usize, has_reached: impl Fn(Watermark) -> bool) {
        let waits = |watermarks: &Watermarks, goal| {
            goal == Goal::Outcome && watermarks.of(slot).is_some_and(|watermark| !has_reached(watermark))
        };
        for flush in self.waiting.extract_if(.., |flush| waits(&flush.watermarks, flush.goal)) {
            flush.promise.keep(Err(Error::Spooled));
        }
        for (.., promise) in self.of_topics.extract_if(.., |(_, watermarks, goal, _)| waits(watermarks, *goal)) {
            promise.keep(Err(Error::Spooled));
        }
    }
}
