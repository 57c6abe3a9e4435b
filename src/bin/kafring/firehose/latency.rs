//! From tracked sends to latency samples.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use kafring::Delivery;

/// Nanoseconds, to three digits.
pub type Histogram = hdrhistogram::Histogram<u64>;

pub fn histogram() -> Histogram {
    Histogram::new(3).expect("three digits is a valid precision")
}

/// Latencies on their way from the senders to the monitor, which does the counting.
#[derive(Default)]
pub struct Samples(Mutex<Vec<u64>>);

impl Samples {
    pub fn take(&self) -> Vec<u64> {
        let mut samples = self.lock();
        let room = Vec::with_capacity(samples.capacity());
        std::mem::replace(&mut samples, room)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One sender's tracked records that have not been looked at yet, each with the time from which its latency counts.
#[derive(Default)]
pub struct Tracked {
    waiting: VecDeque<(Instant, Delivery)>,
    sweep_at: usize,
}

impl Tracked {
    pub fn push(&mut self, since: Instant, delivery: Delivery) {
        self.waiting.push_back((since, delivery));
    }

    /// Hands over the oldest records that have an outcome. A receipt carries its own time, so being late does no harm.
    pub fn collect(&mut self, samples: &Samples) {
        if self.waiting.front().is_some_and(|(_, delivery)| delivery.outcome().is_some()) {
            let mut samples = samples.lock();
            while self.waiting.front().is_some_and(|tracked| settle(tracked, &mut samples)) {
                self.waiting.pop_front();
            }
        }
        // A stalled partition must not make the other partitions' records pile up behind its own.
        if self.waiting.len() > self.sweep_at {
            self.sweep(samples);
        }
    }

    /// Hands over every record that has an outcome.
    pub fn sweep(&mut self, samples: &Samples) {
        let mut samples = samples.lock();
        self.waiting.retain(|tracked| !settle(tracked, &mut samples));
        self.sweep_at = (2 * self.waiting.len()).max(1 << 14);
    }
}

fn settle((since, delivery): &(Instant, Delivery), samples: &mut Vec<u64>) -> bool {
    let outcome = delivery.outcome();
    if let Some(Ok(receipt)) = &outcome {
        samples.push(receipt.acknowledged_at.saturating_duration_since(*since).as_nanos() as u64);
    }
    outcome.is_some()
}
