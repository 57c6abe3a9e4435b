//! A steady stream of numbered records, and the audit of what Kafka made of it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kafring::{Builder, Delivery, DeliveryError, Producer, Receipt, Record, ShardMetrics, Topic};

use crate::harness::judge::{Isolation, Numbered};
use crate::harness::{Cluster, PATIENCE, wait_until};

/// The first sends keyed records, and the second keyless ones through a `Writer`.
/// Sender `s` numbers its records `s`, `s + 2` and so on.
const SENDERS: u64 = 2;
/// About 60,000 records a second in all, which leaves a small machine some time for the brokers.
const BURST: u64 = 200;
const PAUSE: Duration = Duration::from_millis(5);

type Outcome = Result<Receipt, DeliveryError>;

#[derive(Default)]
struct Progress {
    stop: AtomicBool,
    sent: [AtomicU64; SENDERS as usize],
    /// How many of each sender's first records have their outcome.
    settled: [AtomicU64; SENDERS as usize],
}

pub struct Load {
    producer: Producer,
    topic: Topic,
    progress: Arc<Progress>,
    senders: Vec<JoinHandle<Vec<Outcome>>>,
}

impl Load {
    /// Returns once records are flowing.
    pub fn start(builder: Builder, topic: &str) -> Load {
        let producer = builder.build().unwrap();
        let (topic, progress) = (producer.topic(topic).wait().unwrap(), Arc::<Progress>::default());
        let spawn = |sender| {
            let (topic, progress) = (topic.clone(), progress.clone());
            thread::spawn(move || send(&topic, sender, &progress))
        };
        let senders = (0..SENDERS).map(spawn).collect();
        let load = Load { producer, topic, progress, senders };
        load.catch_up();
        load
    }

    pub fn sent(&self) -> u64 {
        self.progress.sent.iter().map(|sent| sent.load(Relaxed)).sum()
    }

    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// Waits until every record so far has its outcome, and some later ones do too.
    #[track_caller]
    pub fn catch_up(&self) {
        for (sent, settled) in self.progress.sent.iter().zip(&self.progress.settled) {
            let goal = sent.load(Relaxed) + 10 * BURST;
            wait_until("the producer has caught up", || {
                assert!(!self.senders.iter().any(JoinHandle::is_finished), "a sender has failed");
                settled.load(Relaxed) >= goal
            });
        }
    }

    /// Waits until the producer catches up without a record failing.
    #[track_caller]
    pub fn await_deliveries(&self) {
        wait_until("records are delivered again", || {
            let failed = self.producer.metrics().total().records_failed;
            self.catch_up();
            self.producer.metrics().total().records_failed == failed
        });
    }

    /// Stops sending, and holds each outcome against what Kafka's consumer reads.
    pub fn finish(mut self, kafka: &Cluster) -> Audit {
        self.progress.stop.store(true, Relaxed);
        let outcomes: Vec<Vec<Outcome>> = self.senders.drain(..).map(|sender| sender.join().unwrap()).collect();
        let closed = self.producer.close(PATIENCE).wait();
        let log = kafka.judge.read_numbered(self.topic.name(), Isolation::ReadUncommitted);
        let audit = Audit::of(&outcomes, &log, self.producer.metrics().total());
        assert_eq!(closed.is_ok(), audit.first_failure.is_none(), "close said {closed:?}");
        audit
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.progress.stop.store(true, Relaxed);
    }
}

fn send(topic: &Topic, sender: u64, progress: &Progress) -> Vec<Outcome> {
    let (mut outcomes, mut waiting, mut writer) = (Vec::new(), VecDeque::new(), topic.writer());
    let mut numbers = (sender..).step_by(SENDERS as usize);
    while !progress.stop.load(Relaxed) {
        for number in numbers.by_ref().take(BURST as usize) {
            let value = number.to_be_bytes().repeat(1 + number as usize % 7);
            let record = Record::new(value).key((sender == 0).then_some(number));
            waiting
                .push_back(if sender == 0 { topic.send(record).wait() } else { writer.send(record).wait() }.unwrap());
        }
        while let Some(outcome) = waiting.front().and_then(Delivery::outcome) {
            outcomes.push(outcome);
            waiting.pop_front();
        }
        progress.sent[sender as usize].fetch_add(BURST, Relaxed);
        progress.settled[sender as usize].store(outcomes.len() as u64, Relaxed);
        thread::sleep(PAUSE);
    }
    outcomes.extend(waiting.into_iter().map(Delivery::wait));
    outcomes
}

/// Counts of records whose fate breaks a promise.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Breaches {
    /// Reported as delivered, and not in the log.
    pub lost: u64,
    /// In the log more than once.
    pub repeated: u64,
    /// First seen after a later record of the same sender and partition.
    pub reordered: u64,
    /// Not at the partition and offset of their receipt.
    pub misreported: u64,
    /// In the log, though reported as not written, or never sent.
    pub phantom: u64,
}

#[derive(Debug)]
pub struct Audit {
    pub breaches: Breaches,
    pub first_failure: Option<DeliveryError>,
    /// How many records each partition holds.
    pub partitions: HashMap<u32, u64>,
    pub metrics: ShardMetrics,
}

impl Audit {
    fn of(outcomes: &[Vec<Outcome>], log: &[Numbered], metrics: ShardMetrics) -> Audit {
        let (mut breaches, mut partitions, mut highest) = (Breaches::default(), HashMap::new(), HashMap::new());
        let mut seen: Vec<Vec<bool>> = outcomes.iter().map(|outcomes| vec![false; outcomes.len()]).collect();
        for &Numbered { partition, offset, number } in log {
            let (sender, index) = ((number % SENDERS) as usize, (number / SENDERS) as usize);
            *partitions.entry(partition).or_default() += 1;
            let Some(outcome) = outcomes[sender].get(index) else {
                breaches.phantom += 1;
                continue;
            };
            if std::mem::replace(&mut seen[sender][index], true) {
                breaches.repeated += 1;
                continue;
            }
            let highest = highest.entry((partition, sender)).or_insert(index);
            breaches.reordered += u64::from(index < *highest);
            *highest = index.max(*highest);
            match outcome {
                Ok(at) => breaches.misreported += u64::from((at.partition, at.offset) != (partition, Some(offset))),
                Err(error) => breaches.phantom += u64::from(!error.possibly_written()),
            }
        }
        let fates = outcomes.iter().flatten().zip(seen.iter().flatten());
        breaches.lost = fates.filter(|&(outcome, &seen)| outcome.is_ok() && !seen).count() as u64;
        let first_failure = outcomes.iter().flatten().find_map(|outcome| outcome.as_ref().err()).cloned();
        Audit { breaches, first_failure, partitions, metrics }
    }

    /// Every record was delivered, and is in the log once, in order, where its receipt says.
    #[track_caller]
    pub fn assert_flawless(&self) {
        let ShardMetrics { records_delivered, retries, connection_errors, .. } = self.metrics;
        println!("{records_delivered} records, {retries} retries, {connection_errors} connection errors");
        assert_eq!(self.breaches, Breaches::default());
        assert!(self.first_failure.is_none(), "a record failed: {:?}", self.first_failure);
    }
}
