//! The users who wait for one topic. Each is answered from metadata that was asked for after its call.

use std::sync::Arc;
use std::time::Duration;

use crate::producer::error::Error;
use crate::producer::message::Promise;
use crate::producer::topic::SharedTopic;
use crate::runtime::{Instant, earliest};

/// How long a call about a topic that is open already waits for a broker, before what is known has to do.
const FRESHNESS_WAIT_MAX: Duration = Duration::from_secs(2);

struct Waiter<T> {
    promise: Promise<T>,
    /// The number of the last Metadata request before the call.
    after: u64,
    /// Until then it waits for a later one.
    fresh_until: Option<Instant>,
    deadline: Instant,
}

#[derive(Default)]
pub(in crate::producer::control) struct TopicRequests {
    /// The number of the Metadata request that last described the topic.
    pub described_by: u64,
    opens: Vec<Waiter<Arc<SharedTopic>>>,
    descriptions: Vec<Waiter<()>>,
}

impl TopicRequests {
    pub fn is_being_opened(&self) -> bool {
        !self.opens.is_empty()
    }

    pub fn add_open(&mut self, promise: Promise<Arc<SharedTopic>>, after: u64, timeout: Duration, now: Instant) {
        let fresh_until = Some(now + FRESHNESS_WAIT_MAX.min(timeout / 2));
        self.opens.push(Waiter { promise, after, fresh_until, deadline: now + timeout });
    }

    pub fn add_description(&mut self, promise: Promise<()>, after: u64, timeout: Duration, now: Instant) {
        self.descriptions.push(Waiter {
            promise,
            after,
            fresh_until: None,
            deadline: now + FRESHNESS_WAIT_MAX.min(timeout),
        });
    }

    pub fn deadline(&self) -> Option<Instant> {
        let opens = self.opens.iter().map(|waiter| waiter.fresh_until.or(Some(waiter.deadline)));
        earliest(opens.chain(self.descriptions.iter().map(|waiter| Some(waiter.deadline))))
    }

    pub fn refuse(&mut self, error: &Error) {
        self.opens.drain(..).for_each(|waiter| waiter.promise.keep(Err(error.clone())));
        self.descriptions.clear();
    }

    /// Returns those who can have the topic now, if it `is_usable`. `late` is the answer to those who run out of time.
    pub fn answer(
        &mut self,
        is_usable: bool,
        late: impl Fn() -> Error,
        now: Instant,
    ) -> Vec<Promise<Arc<SharedTopic>>> {
        let described_by = self.described_by;
        let described = self.descriptions.extract_if(.., |it| it.after < described_by || it.deadline <= now);
        described.for_each(|waiter| waiter.promise.keep(Ok(())));
        for waiter in &mut self.opens {
            waiter.fresh_until.take_if(|until| waiter.after < described_by || *until <= now);
        }
        let ready = self.opens.extract_if(.., |waiter| is_usable && waiter.fresh_until.is_none());
        let ready = ready.map(|waiter| waiter.promise).collect();
        let overdue = self.opens.extract_if(.., |waiter| waiter.deadline <= now || waiter.promise.is_unwanted());
        overdue.for_each(|waiter| waiter.promise.keep(Err(late())));
        ready
    }
}
