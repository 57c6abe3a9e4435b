//! The loop that sends. It runs on a thread of its own, or as a task beside a shard.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kafring::{Error, Header, Record, Topic};

use super::calls::{Refusal, send_run};
use super::end_to_end::Stamper;
use super::latency::{Samples, Tracked};
use super::pace::{Sampler, Schedule};
use super::payloads::{Digits, Drawn, RecordGenerator, STEP_RECORDS};
use super::plan::{Api, Plan, SendersOn};
use super::stop::Stop;
use super::topics::Turns;
use super::transactions::Transactions;
use super::verify::RecordId;
use crate::destination::Destination;
use crate::failures::Failures;

/// A slow run still notices Ctrl-C, and shows its latencies, this often.
const SLEEP_MAX: Duration = Duration::from_millis(50);

/// What the senders of one run share. Records are numbered from 0, and sender *s* of *n* sends *s*, *s + n* and so on.
pub struct Workload {
    pub plan: Arc<Plan>,
    pub topics: Vec<Topic>,
    pub transactions: Option<Transactions>,
    pub senders: usize,
    pub sample_stride: u64,
    pub sleep_min: Duration,
    /// Set if records are to carry the header by which `--verify` knows them.
    pub run_id: Option<u64>,
    /// Set if sampled records are to carry their time, for `--end-to-end`.
    pub stamper: Option<Stamper>,
    pub samples: Samples,
    pub failures: Arc<Failures>,
    pub stop: Arc<Stop>,
}

/// What the producer accepted from one sender.
pub struct Sent {
    pub records: u64,
    /// The number of this sender's first record that the producer has not accepted.
    pub next_number: u64,
    pub value_bytes: u64,
    pub tracked: Tracked,
}

impl Sent {
    /// For records that were accepted, and whose numbers are `step` apart.
    fn add(&mut self, values: &[&[u8]], step: u64) {
        self.next_number += values.len() as u64 * step;
        self.value_bytes += values.iter().map(|value| value.len() as u64).sum::<u64>();
    }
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
        // At a set rate, each topic's records are to be spread evenly over the time.
        let records = self.plan.expected_records() / step;
        let scale = if schedule.is_some() { 1 } else { Turns::scale_for(&self.plan.topics, records) };
        let mut sender = Sender {
            turns: Turns::new(&self.plan.topics, scale, sender),
            workload: self,
            generator: RecordGenerator::new(&self.plan.values, self.plan.keys, rng.fork()),
            sampler: Sampler::new(self.sample_stride, rng),
            schedule,
            sent: Sent { records: 0, next_number: first, value_bytes: 0, tracked: Tracked::default() },
            numbers,
        };
        while sender.has_more() {
            let open = match &self.transactions {
                Some(transactions) => Some(transactions.current().await),
                None => None,
            };
            let transaction = match open.as_deref() {
                Some(None) => break,
                open => open.and_then(Option::as_ref),
            };
            let destinations = self.topics.iter().map(|topic| match self.plan.api {
                Api::Topic => Destination::shared(topic, transaction),
                Api::Writer | Api::Batch => Destination::writer(topic, transaction),
            });
            sender.send_until_commit(destinations.collect()).await;
        }
        Sent { records: (sender.sent.next_number - first) / step, ..sender.sent }
    }
}

struct Sender<'a> {
    workload: &'a Workload,
    numbers: Range<u64>,
    schedule: Option<Schedule>,
    generator: RecordGenerator<'a>,
    sampler: Sampler,
    turns: Turns<'a>,
    sent: Sent,
}

impl Sender<'_> {
    fn has_more(&self) -> bool {
        self.sent.next_number < self.numbers.end && !self.workload.stop.is_due()
    }

    fn due(&self) -> Option<Instant> {
        self.schedule.map(|schedule| schedule.due(self.sent.next_number - self.numbers.start))
    }

    /// Sends what is due, step by step, and sleeps in between, until all is sent or the transaction is due.
    async fn send_until_commit(&mut self, mut destinations: Vec<Destination<'_>>) {
        let Workload { plan, transactions, failures, stop, samples, sleep_min, senders, .. } = self.workload;
        let sleep_max = transactions.as_ref().map_or(SLEEP_MAX, |it| SLEEP_MAX.min(it.duration / 10));
        while self.has_more() && !transactions.as_ref().is_some_and(Transactions::is_due) {
            let due_end =
                self.schedule.map_or(u64::MAX, |it| it.due_by(Instant::now()).saturating_add(self.numbers.start));
            let due = self.numbers.end.min(due_end).saturating_sub(self.sent.next_number).div_ceil(*senders as u64);
            if due > 0 {
                transactions.iter().for_each(Transactions::note_records);
            }
            if let Err(error) = self.send_step(due.min(STEP_RECORDS as u64), &mut destinations).await {
                // After a timeout or a signal, the refusal only follows from that, and is no cause of its own.
                let gave_up = matches!(error, Error::BufferFull { .. }) || stop.is_interrupted();
                if !gave_up {
                    failures.add_error(1, &error);
                }
                // More records like this one are to come, and would fare no better.
                stop.note_failure();
            }
            self.sent.tracked.collect(samples);
            let next_due = self.due().filter(|_| self.sent.next_number < self.numbers.end);
            match next_due.and_then(|due| due.checked_duration_since(Instant::now())) {
                Some(early) => plan.senders_on.sleep(early.max(*sleep_min).min(sleep_max)).await,
                None => plan.senders_on.yield_if_needed().await,
            }
        }
    }

    async fn send_step(&mut self, mut count: u64, destinations: &mut [Destination<'_>]) -> Result<(), Error> {
        while count > 0 {
            let (topic, share) = self.turns.take(count);
            self.send_to(topic, &mut destinations[topic], share as usize).await?;
            count -= share;
        }
        Ok(())
    }

    async fn send_to(&mut self, topic: usize, destination: &mut Destination<'_>, count: usize) -> Result<(), Error> {
        let Workload { plan, run_id, stamper, failures, .. } = self.workload;
        let (first, step) = (self.sent.next_number, self.workload.senders as u64);
        let number_at = |position: usize| first + position as u64 * step;
        let id_at = |run_id| move |position| RecordId { run_id, number: number_at(position) }.to_bytes();
        let ids: Vec<_> = run_id.iter().flat_map(|&run_id| (0..count).map(id_at(run_id))).collect();
        let headers: Vec<_> = ids.iter().map(|id| Header::new(RecordId::HEADER, id)).collect();
        let (mut digits, mut drawn) = (Digits::new(), Drawn::default());
        self.generator.draw((0..count).map(number_at), &mut digits, &mut drawn);
        let (keys, values, headers) = (&drawn.keys[..], &drawn.values[..], &headers[..]);

        let mut position = 0;
        while position < count {
            let run = self.sampler.skip((count - position) as u64) as usize;
            let since = (run == 0 && self.sampler.takes_next()).then(|| self.due().unwrap_or_else(Instant::now));
            let stamp = stamper.filter(|_| first >= plan.warmup_records).zip(since).map(|(it, since)| it.stamp(since));
            let stamped: Option<Vec<_>> = stamp.as_ref().map(|stamp| {
                headers.get(position).copied().into_iter().chain([Header::new(Stamper::HEADER, stamp)]).collect()
            });
            let record_at = |position: usize| {
                let headers = headers.get(position..=position).unwrap_or_default();
                Record::new(values[position]).key(keys.get(position).copied()).headers(headers)
            };
            let tried = if run == 0 {
                let record = match &stamped {
                    Some(stamped) => record_at(position).headers(stamped),
                    None => record_at(position),
                };
                destination.try_send_tracked(record).map(|it| (1, Some(it))).map_err(|it| Refusal::after(0, it))
            } else if keys.is_empty() && headers.is_empty() {
                // The usual load has a loop of its own, in which the compiler knows that records have only a value.
                let records = values[position..][..run].iter().map(|&value| Record::new(value).key(None));
                send_run(plan.api, destination, records).map(|()| (run, None))
            } else {
                send_run(plan.api, destination, (position..position + run).map(record_at)).map(|()| (run, None))
            };
            let (accepted, delivery) = match tried {
                Ok(sent) => sent,
                Err(Refusal { accepted, error, record }) => {
                    self.sent.add(&values[position..][..accepted], step);
                    self.sampler.unskip(run.saturating_sub(accepted + 1) as u64);
                    position += accepted;
                    // Once records time out, each further bufferful would take delivery.timeout.ms to fail.
                    let resent = destination.resend_when_room(error, record, || failures.has_timeouts());
                    (1, Some(resent.await?))
                }
            };
            if let Some((since, delivery)) = since.zip(delivery) {
                self.sent.tracked.push(since, delivery, topic);
            }
            self.sent.add(&values[position..][..accepted], step);
            position += accepted;
        }
        Ok(())
    }
}
