//! The loop that sends. It runs on a thread of its own, or as a task beside a shard.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kafring::{Header, Record, Topic};

use super::latency::{Samples, Tracked};
use super::pace::{Sampler, Schedule};
use super::payloads::RecordGenerator;
use super::plan::{Plan, SendersOn};
use super::transactions::Transactions;
use super::verify::RecordId;
use crate::destination::Destination;
use crate::failures::Failures;

/// A sender sends this many records before it reads the clock and the stop flag, collects latencies and yields.
const BURST: usize = 256;
/// A slow run still notices Ctrl-C, and shows its latencies, this often.
const SLEEP_MAX: Duration = Duration::from_millis(50);

/// What the senders of one run share. Records are numbered from 0, and sender *s* of *n* sends *s*, *s + n* and so on.
pub struct Workload {
    pub plan: Arc<Plan>,
    pub topic: Topic,
    pub transactions: Option<Transactions>,
    pub senders: usize,
    pub sample_stride: u64,
    pub sleep_min: Duration,
    /// Set if records are to carry the header by which `--verify` knows them.
    pub run_id: Option<u64>,
    pub samples: Samples,
    pub failures: Arc<Failures>,
    pub stop: Arc<AtomicBool>,
}

/// What the producer accepted from one sender.
pub struct Sent {
    pub records: u64,
    /// The number of this sender's first record that the producer has not accepted.
    pub next_number: u64,
    pub value_bytes: u64,
    pub tracked: Tracked,
}

impl SendersOn {
    async fn sleep(self, duration: Duration) {
        match self {
            Self::Threads => std::thread::sleep(duration),
            #[cfg(all(feature = "glommio", target_env = "gnu"))]
            Self::Shards => kafring::glommio::timer::sleep(duration).await,
        }
    }

    async fn yield_if_needed(self) {
        match self {
            Self::Threads => {}
            #[cfg(all(feature = "glommio", target_env = "gnu"))]
            Self::Shards => kafring::glommio::yield_if_needed().await,
        }
    }
}

impl Workload {
    /// Sends the share of `numbers` that falls to `sender`.
    pub async fn send(&self, sender: usize, numbers: Range<u64>, schedule: Option<Schedule>) -> Sent {
        let step = self.senders as u64;
        let first = numbers.start + (sender as u64 + step - numbers.start % step) % step;
        let mut rng = Rng::with_seed(self.plan.seed.wrapping_add(first)).fork();
        let mut generator = RecordGenerator::new(&self.plan.values, self.plan.keys, rng.fork());
        let mut sampler = Sampler::new(self.sample_stride, rng);
        let due = |number: u64| schedule.map(|schedule| schedule.due(number - numbers.start));
        let (mut number, mut value_bytes, mut tracked) = (first, 0, Tracked::default());

        while number < numbers.end && !self.stop.load(Relaxed) {
            let due_end = schedule.map_or(u64::MAX, |it| it.due_by(Instant::now()).saturating_add(numbers.start));
            let burst_end = numbers.end.min(due_end).min(number + BURST as u64 * step);
            let open = match &self.transactions {
                Some(transactions) if number < burst_end => Some(transactions.current().await),
                _ => None,
            };
            let destination = match open.as_deref() {
                Some(None) => break,
                open => Destination { topic: &self.topic, transaction: open.and_then(Option::as_ref) },
            };
            while number < burst_end {
                let id = self.run_id.map(|run_id| RecordId { run_id, number }.to_bytes());
                let header = id.as_ref().map(|id| Header::new(RecordId::HEADER, id));
                let (key, value) = generator.key_and_value(number);
                let record = Record::new(value).key(key).headers(header.as_slice());
                let since = sampler.takes_next().then(|| due(number).unwrap_or_else(Instant::now));

                let tried = match since {
                    None => destination.try_send(record),
                    Some(since) => destination.try_send_tracked(record).map(|delivery| tracked.push(since, delivery)),
                };
                if let Err(refusal) = tried {
                    match (destination.resend_when_room(refusal, &self.failures).await, since) {
                        (Ok(delivery), Some(since)) => tracked.push(since, delivery),
                        (Ok(_), None) => {}
                        (Err(error), _) => {
                            // The records are all alike, so the rest would fare no better.
                            self.failures.add(1, error);
                            self.stop.store(true, Relaxed);
                            break;
                        }
                    }
                }
                value_bytes += value.len() as u64;
                number += step;
            }
            drop(open);
            tracked.collect(&self.samples);
            let next_due = due(number).filter(|_| number < numbers.end);
            match next_due.and_then(|due| due.checked_duration_since(Instant::now())) {
                Some(early) => self.plan.senders_on.sleep(early.max(self.sleep_min).min(SLEEP_MAX)).await,
                None => self.plan.senders_on.yield_if_needed().await,
            }
        }
        Sent { records: (number - first) / step, next_number: number, value_bytes, tracked }
    }
}
