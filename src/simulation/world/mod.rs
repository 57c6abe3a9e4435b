//! Everything around the producer: the clock, its threads, the network and the cluster.

#[cfg(feature = "consumer")]
mod consumers;
mod held;
mod host;
mod network;
mod server;
mod sites;
#[cfg(all(feature = "consumer", feature = "spool"))]
mod spooling;
mod tasks;
mod traffic;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use bytes::Bytes;

use host::{Host, HostDoorbell};
pub(super) use network::Network;
pub(super) use server::Damage;
pub(super) use sites::{BOOTSTRAP, Sites};
pub(super) use tasks::TaskId;
use tasks::Tasks;
pub(super) use traffic::{Seen, SeenBatch};

use super::history::{History, Reported};
use super::plan::Plan;
use super::record::timestamp_of;
use super::transactions::{INPUT, INPUT_PARTITIONS};
use crate::broker::model::{Api, Cluster, TopicConfig, millis};
use crate::producer::api::Assembly;
use crate::producer::settings::ProducerSettings;
use crate::runtime::Instant;
use crate::runtime::clock::{SIMULATED_NOW, WallClock};
use crate::{Outcomes, Producer, Transaction};

/// The longest that a thread takes to wake.
const JITTER_MICROS: u64 = 200;
/// Far more than any run needs. A retry without a backoff gets here.
const STEPS_MAX: u64 = 200_000;

type Step = Box<dyn FnOnce(&mut World)>;

pub(super) struct World {
    pub rng: fastrand::Rng,
    pub producer: Producer,
    /// The one that is open. Sends that wait for memory share it.
    pub transaction: Option<Rc<Transaction>>,
    pub settings: ProducerSettings,
    pub cluster: Cluster,
    pub sites: Sites,
    pub network: Network,
    pub history: Rc<RefCell<History>>,
    /// Every request that a node has read.
    pub seen: Vec<Seen>,
    /// Every reply's kind, version and frame, before any damage.
    pub replies: Vec<(Api, i16, Bytes)>,
    /// How often the producer's threads have woken.
    pub turns: u64,
    /// When the last fault will be over.
    pub faults_until: Duration,

    start: Instant,
    now: Duration,
    planned_steps: BTreeMap<(Duration, u64), Step>,
    steps: u64,
    held: held::HeldRequests,
    /// The control thread, then the shards.
    hosts: Vec<Host>,
    tasks: Tasks,
    reports: mpsc::Receiver<Reported>,
    outcomes: Outcomes,
}

impl World {
    pub fn new(plan: &Plan, mut rng: fastrand::Rng) -> Self {
        crate::runtime::context::set_thread_number(0);
        crate::producer::shard::FIRST_SEQUENCE.set(plan.first_sequence);
        let sites = Sites::new(plan.nodes, plan.advertises_names);
        let mut cluster = Cluster::new(plan.cluster.clone(), sites.advertised());
        plan.topics.iter().for_each(|&(name, config)| cluster.create_topic(name, config).unwrap());
        if plan.is_transactional() {
            cluster.create_topic(INPUT, TopicConfig::new(INPUT_PARTITIONS)).unwrap();
        }
        plan.version_caps.iter().for_each(|&(api, version)| cluster.cap_version(api, version));

        let ((reporter, reports), start) = (mpsc::channel(), Instant::now());
        SIMULATED_NOW.set(Some(start));
        let builder = plan.producer.clone().on_delivery(move |report| _ = reporter.send(Reported::new(report, start)));
        builder.settings.validate().unwrap();
        let bells: Vec<_> = (0..=builder.settings.runtime.shard_count()).map(|_| HostDoorbell::new()).collect();
        let doorbells: Vec<_> = bells.iter().map(|bell| bell.doorbell.clone()).collect();
        let settings = builder.settings.clone();
        let clock = WallClock { instant: start, unix_millis: timestamp_of(0) + millis(plan.age_of_records) };
        let Assembly { producer, control, shards, .. } =
            Assembly::new(builder, 0, &doorbells, None, clock, rng.fork()).unwrap();
        Self {
            rng,
            outcomes: producer.outcomes().unwrap(),
            producer,
            transaction: None,
            settings,
            cluster,
            sites,
            network: Network::new(plan),
            history: Rc::default(),
            seen: Vec::new(),
            replies: Vec::new(),
            turns: 0,
            faults_until: Duration::ZERO,
            start,
            now: Duration::ZERO,
            planned_steps: BTreeMap::new(),
            steps: 0,
            held: Default::default(),
            hosts: [control].into_iter().chain(shards).zip(bells).map(Host::new).collect(),
            tasks: Tasks::default(),
            reports,
        }
    }

    /// The time since the run began.
    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn after(&mut self, delay: Duration, step: impl FnOnce(&mut Self) + 'static) {
        self.steps += 1;
        self.planned_steps.insert((self.now + delay, self.steps), Box::new(step));
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Returns whether `is_done` came true within `limit`.
    pub fn run_until(&mut self, limit: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !is_done(self) {
            if !self.step(end) {
                self.set_time(end);
                return false;
            }
        }
        true
    }

    pub fn bytes_in_use(&self) -> usize {
        self.producer.buffer_bytes_used()
    }

    pub fn trace(&self, line: fmt::Arguments<'_>) {
        static IS_ON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("KAFRING_SIM_TRACE").is_some());
        if *IS_ON {
            eprintln!("{:>12.6} {line}", self.now.as_secs_f64());
        }
    }

    /// Does the next thing that is due by `end`, if there is one.
    fn step(&mut self, end: Duration) -> bool {
        self.check_doorbells();
        self.wake_tasks();
        let host = self.hosts.iter().enumerate().filter_map(|(index, host)| Some((host.due?, Some(index)))).min();
        let planned = self.planned_steps.first_key_value().map(|(&(at, _), _)| (at, None));
        let Some((at, host)) = host.into_iter().chain(planned).min().filter(|&(at, _)| at <= end) else { return false };
        assert!(self.steps + self.turns < STEPS_MAX, "the run does not come to rest");
        self.set_time(at);
        match host {
            Some(host) => self.turn(host),
            None => self.planned_steps.pop_first().unwrap().1(self),
        }
        true
    }

    fn set_time(&mut self, now: Duration) {
        self.now = now;
        SIMULATED_NOW.set(Some(self.start + now));
        self.history.borrow_mut().now = now;
    }

    fn jitter(&mut self) -> Duration {
        Duration::from_micros(self.rng.u64(1..=JITTER_MICROS))
    }
}
