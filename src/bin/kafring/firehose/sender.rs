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
use super::payloads::{Keys, Source, Values};
use super::transactions::Transactions;
use super::verify::Stamp;
use crate::back_pressure::resend_when_room;
use crate::failures::Failures;
use crate::outlet::Outlet;

/// Records between two looks at anything else: the clock, the stop flag, outcomes and the executor.
const BURST: usize = 256;
/// A slow run still notices Ctrl-C, and shows its latencies, this often.
const NAP_MAX: Duration = Duration::from_millis(50);

/// What the senders of one run share. Records are numbered from 0, and dealt to the senders in turn.
pub struct Work {
    pub topic: Topic,
    pub transactions: Option<Transactions>,
    pub senders: usize,
    pub values: Arc<Values>,
    pub keys: Keys,
    pub seed: u64,
    pub sample_stride: u64,
    pub nap_min: Duration,
    /// Set if records are to carry the header by which `--verify` knows them.
    pub run_id: Option<u64>,
    pub samples: Samples,
    pub failures: Arc<Failures>,
    pub stop: Arc<AtomicBool>,
}

/// What the producer accepted from one sender.
pub struct Sent {
    pub records: u64,
    /// The first number of its own that the producer has not accepted.
    pub next_number: u64,
    pub value_bytes: u64,
    pub tracked: Tracked,
}

#[derive(Clone, Copy)]
pub enum Host {
    Thread,
    #[cfg(feature = "glommio")]
    Shard,
}

impl Host {
    async fn sleep(self, duration: Duration) {
        match self {
            Self::Thread => std::thread::sleep(duration),
            #[cfg(feature = "glommio")]
            Self::Shard => kafring::glommio::timer::sleep(duration).await,
        }
    }

    async fn share_the_core(self) {
        match self {
            Self::Thread => {}
            #[cfg(feature = "glommio")]
            Self::Shard => kafring::glommio::yield_if_needed().await,
        }
    }
}

impl Work {
    /// Sends the share of `numbers` that falls to `sender`.
    pub async fn send(&self, sender: usize, numbers: Range<u64>, schedule: Option<Schedule>, host: Host) -> Sent {
        let step = self.senders as u64;
        let first = numbers.start + (sender as u64 + step - numbers.start % step) % step;
        let mut rng = Rng::with_seed(self.seed.wrapping_add(first)).fork();
        let mut source = Source::new(&self.values, self.keys, rng.fork());
        let mut sampler = Sampler::new(self.sample_stride, rng);
        let due = |number: u64| schedule.map(|schedule| schedule.due(number - numbers.start));
        let (mut number, mut value_bytes, mut tracked) = (first, 0, Tracked::default());

        while number < numbers.end && !self.stop.load(Relaxed) {
            let due_end = schedule.map_or(u64::MAX, |it| it.due_by(Instant::now()).saturating_add(numbers.start));
            let burst_end = numbers.end.min(due_end).min(number + BURST as u64 * step);
            let open = match &self.transactions {
                Some(transactions) if number < burst_end => Some(transactions.borrow().await),
                _ => None,
            };
            let outlet = match open.as_deref() {
                Some(None) => break,
                open => Outlet { topic: &self.topic, transaction: open.and_then(Option::as_ref) },
            };
            while number < burst_end {
                let stamp = self.run_id.map(|run_id| Stamp { run_id, number }.to_bytes());
                let header = stamp.as_ref().map(|stamp| Header::new(Stamp::HEADER, stamp));
                let (key, value) = source.key_and_value(number);
                let record = Record::new(value).key(key).headers(header.as_slice());
                let since = sampler.takes_next().then(|| due(number).unwrap_or_else(Instant::now));

                let tried = match since {
                    None => outlet.try_send(record),
                    Some(since) => outlet.try_send_tracked(record).map(|delivery| tracked.push(since, delivery)),
                };
                if let Err(refusal) = tried {
                    match (resend_when_room(outlet, refusal, &self.failures).await, since) {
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
                Some(early) => host.sleep(early.max(self.nap_min).min(NAP_MAX)).await,
                None => host.share_the_core().await,
            }
        }
        Sent { records: (number - first) / step, next_number: number, value_bytes, tracked }
    }
}
