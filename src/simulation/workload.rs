//! The random run: sends of every kind, flushes and faults, then recovery and the close.

use std::time::Duration;

use super::faults::ClusterFault;
use super::plan::{ORDERS, Plan, SMALL_TOPIC_BYTES, Severity};
use super::record::{RecordSpec, number_of};
use super::world::{Sites, World};
use super::writers::Writers;
use super::{check, ms, one_in, pick, seeds};
use crate::{Acks, ErrorCode, Topic};

/// How long after the last fault every partition must work again. It covers a dead connection's timeouts.
pub(super) const RECOVERY: Duration = Duration::from_secs(15);

#[test]
fn every_promise_holds_in_random_runs() {
    seeds::run_each(250, |seed| drop(run(seed)));
}

#[test]
fn a_seed_replays_its_run() {
    let story = |seed| {
        let world = run(seed);
        format!("{:?} {} {:?}", world.now(), world.turns, world.history.borrow().records)
    };
    for seed in 0..20 {
        assert!(story(seed) == std::thread::spawn(move || story(seed)).join().unwrap(), "seed {seed}");
    }
}

fn run(seed: u64) -> World {
    let mut rng = fastrand::Rng::with_seed(seed);
    play(&Plan::random(&mut rng), rng)
}

pub(super) fn play(plan: &Plan, rng: fastrand::Rng) -> World {
    let (mut workload, mut world) = Workload::start(plan, rng);
    for _ in 0..world.rng.u32(10..90) {
        workload.act(&mut world);
    }

    if plan.severity > Severity::Benign && one_in(&mut world.rng, 4) {
        workload.close_in_haste(&mut world);
    } else {
        if plan.severity > Severity::Benign || one_in(&mut world.rng, 2) {
            world.heal();
            world.settle();
            workload.see_recovery(&mut world);
        }
        _ = world.close(world.longest_wait());
        if world.settings.acks == Acks::None {
            workload.let_link_empty(&mut world);
        }
    }
    check::all(&mut world, plan);
    world
}

/// Each run has its own mix, since a few faults that come often meet each other more than all of them that come seldom.
pub(super) struct Workload<'a> {
    pub plan: &'a Plan,
    pub topics: Vec<(&'static str, Topic)>,
    faults: Vec<u8>,
    trouble_odds: u32,
    sizes: Vec<usize>,
    /// With few keys, a compacted topic refuses most of each batch.
    keys_in_ten: u8,
    pub gaps: Vec<Duration>,
    /// Stalled senders in shared batches make failures unnamed, so then every record is tracked.
    pub has_stalls: bool,
    pub is_stalling: bool,
    pub writers: Writers,
}

impl<'a> Workload<'a> {
    /// Makes the plan's world, and opens its topics.
    pub fn start(plan: &'a Plan, rng: fastrand::Rng) -> (Self, World) {
        let mut world = World::new(plan, rng);
        world.trace(format_args!("{plan:?}"));
        let mut workload = Self::new(plan, &mut world);
        workload.open_topics(&mut world);
        (workload, world)
    }

    fn new(plan: &'a Plan, world: &mut World) -> Self {
        let rng = &mut world.rng;
        let kinds = ClusterFault::kinds(plan.severity);
        let mut faults: Vec<_> = (0..rng.u8(1..7)).filter_map(|_| rng.choice(kinds.clone())).collect();
        if plan.severity == Severity::Lying {
            faults.extend([ClusterFault::KINDS - 1; 3]);
        }
        world.sites.decoys = pick(rng, &[&[][..], &[], &[], &[Sites::REFUSING], &[Sites::SILENT]]).into();
        Self {
            plan,
            topics: Vec::new(),
            faults,
            trouble_odds: pick(rng, &[3, 6, 15]),
            sizes: (0..3).map(|_| pick(rng, &[0, 10, 10, 100, 100, 100, 700, 700, 5000])).collect(),
            keys_in_ten: if plan.is_compacted { pick(rng, &[1, 9]) } else { 5 },
            gaps: (0..4)
                .map(|_| Duration::from_micros(pick(rng, &[0, 0, 0, 100, 500, 2000, 10_000, 60_000])))
                .collect(),
            has_stalls: one_in(rng, 6),
            is_stalling: false,
            writers: Writers::random(rng),
        }
    }

    fn open_topics(&mut self, world: &mut World) {
        for &(name, _) in &self.plan.topics {
            self.make_trouble(world);
            let topic = self.open_topic(name, world);
            self.topics.push((name, topic));
        }
    }

    pub fn open_topic(&self, name: &'static str, world: &mut World) -> Topic {
        if self.plan.service.opens_now && !one_in(&mut world.rng, 4) {
            return world.open_now(name);
        }
        let mut opened = world.open(name);
        let end = world.now() + RECOVERY;
        while opened.is_err() && self.plan.severity > Severity::Benign && world.now() < end {
            world.heal();
            world.run_for(ms(100));
            opened = world.open(name);
        }
        opened.unwrap()
    }

    pub fn make_trouble(&self, world: &mut World) {
        if !self.faults.is_empty() && one_in(&mut world.rng, self.trouble_odds) {
            let kind = pick(&mut world.rng, &self.faults);
            let fault = if self.plan.is_transactional() && world.rng.bool() {
                ClusterFault::random_at_coordinator(self.plan, &mut world.rng)
            } else {
                ClusterFault::random(kind, self.plan, world)
            };
            world.inject(fault);
        }
    }

    pub fn spec(&self, world: &mut World) -> (Topic, RecordSpec) {
        let (name, topic) = pick(&mut world.rng, &self.topics);
        let spec = self.spec_for(name, &topic, world);
        (topic, spec)
    }

    pub fn spec_for(&self, name: &'static str, topic: &Topic, world: &mut World) -> RecordSpec {
        world.history.borrow_mut().note_partition_count(name, topic.partition_count());
        let rng = &mut world.rng;
        let partition = match rng.u8(..4) {
            0 => None,
            1 => Some(rng.u32(..topic.partition_count().max(1))),
            _ => Some(0),
        };
        let mut bytes = if one_in(rng, 100) { 20_000 } else { pick(rng, &self.sizes) };
        if self.plan.is_small && name == ORDERS && self.plan.severity == Severity::Benign {
            bytes = bytes.min(SMALL_TOPIC_BYTES / 2);
        }
        let has_key = rng.u8(..10) < self.keys_in_ten;
        let spec = RecordSpec { partition, has_key, has_headers: one_in(rng, 8), bytes, ..RecordSpec::to(name, 0) };
        self.plan.service.add_tags(spec, rng)
    }

    /// The records of one call for many. Most go where the first goes, so that they make runs.
    pub fn specs_like(&self, first: RecordSpec, topic: &Topic, world: &mut World) -> Vec<RecordSpec> {
        let count = pick(&mut world.rng, &[0, 1, 2, 3, 5, 8, 35]);
        let spec = |_| match one_in(&mut world.rng, 5) {
            true => RecordSpec { writer: first.writer, ..self.spec_for(first.topic, topic, world) },
            false => first.of_size(first.bytes.min(4000 / count)),
        };
        (0..count).map(spec).collect()
    }

    /// Lets the world go on, while a record is half written. Returns whether its serializer then succeeds.
    pub fn stall(&mut self, world: &mut World) -> bool {
        self.is_stalling = true;
        (0..world.rng.u8(..8)).for_each(|_| self.act(world));
        let stall = ms(pick(&mut world.rng, &[0, 10, 300]));
        world.run_for(stall);
        self.is_stalling = false;
        world.rng.bool()
    }

    pub fn act(&mut self, world: &mut World) {
        self.make_trouble(world);
        self.manage_topics(world);
        let ((topic, spec), gap) = (self.spec(world), pick(&mut world.rng, &self.gaps));
        match world.rng.u8(..20) {
            _ if self.writers.take_turn(&mut world.rng) => self.act_with_writer(spec.topic, &topic, world),
            0 => {
                let flush = world.flush();
                if one_in(&mut world.rng, 4) {
                    world.after(gap, move |world| world.cancel(flush));
                }
            }
            1 => _ = world.send_in_place(&topic, spec, |world| world.rng.bool()),
            2 if self.has_stalls && !self.is_stalling => {
                _ = world.send_in_place(&topic, spec, |world| self.stall(world))
            }
            13 | 14 if self.has_stalls && !self.is_stalling && spec.partition.is_some() => {
                let nth = world.rng.u32(..4);
                world.send_preempted(&topic, spec, nth, |world| _ = self.stall(world));
            }
            3..7 => {
                let (number, task) = world.send_waiting(&topic, spec);
                if one_in(&mut world.rng, 4) {
                    world.after(gap, move |world| {
                        if world.history.borrow().records[number].accepted_at.is_none() {
                            world.cancel(task);
                        }
                    });
                }
            }
            7 | 8 if !self.has_stalls => {
                let (specs, transaction) = (self.specs_like(spec, &topic, world), world.transaction.clone());
                world.send_all(specs, |records| match &transaction {
                    Some(transaction) => transaction.try_send_all(&topic, records),
                    None => topic.try_send_all(records),
                });
            }
            9..13 if !self.has_stalls => _ = world.send_untracked(&topic, spec),
            _ => _ = world.send(&topic, spec),
        }
        if !gap.is_zero() {
            world.run_for(gap);
        }
    }

    /// Sends race with a close that has little time.
    pub fn close_in_haste(&mut self, world: &mut World) {
        let timeout = ms(pick(&mut world.rng, &[0, 2, 50, 1000]));
        let close = world.begin_close(timeout);
        (0..3).for_each(|_| self.act(world));
        let has_ended = |world: &World| world.is_finished(close) && world.all_tasks_are_finished();
        assert!(world.run_until(timeout + check::SLACK, has_ended), "something still waits after the close");
        world.heal();
        world.run_for(ms(2000));
    }

    /// With every partition at work, whatever is sent in whatever way must arrive. `proven` says how many partitions of
    /// each topic have taken a record. One that was found later may have a dead connection that nobody has noticed.
    fn see_all_arrive(&self, world: &mut World, proven: &[u32]) {
        let is_at_work = |(&(name, ref topic), &proven): (&(_, Topic), &u32)| {
            topic.partition_count() == proven && world.cluster.partition_count(name) == Some(proven)
        };
        let are_at_work = self.topics.iter().zip(proven).all(is_at_work);
        // With one record in each batch and one request in flight, the last waits for eight round trips.
        let has_time = world.settings.shortest_delivery_timeout() > 25 * self.plan.latency;
        // A refusal can cost others their connection or their epoch.
        if are_at_work
            && has_time
            && !self.plan.service.may_fail_anyway
            && !self.plan.is_compacted
            && self.plan.severity != Severity::Lying
        {
            let first = world.history.borrow().records.len();
            for _ in 0..8 {
                let (topic, spec) = self.spec(world);
                world.send(&topic, spec.of_size(spec.bytes.min(100)));
            }
            world.settle();
            check::only_culprits_failed(self.plan, &world.history.borrow(), first);
        }
    }

    /// With acks=0, no answer has held back what is still on its way over a slow link.
    fn let_link_empty(&self, world: &mut World) {
        world.run_for(self.time_on_link(self.plan.window));
    }

    fn time_on_link(&self, bytes: usize) -> Duration {
        self.plan.bytes_per_second.map_or(ms(0), |rate| ms(1000) * bytes as u32 / rate)
    }

    /// For so many small records, each in its own batch. With acks=0 they settle before they arrive, and so could be
    /// sent faster than a slow link takes them.
    fn pause_for_probes(&self, world: &World, records: usize) -> Duration {
        const BYTES_EACH: usize = 250;
        if world.settings.acks == Acks::None { self.time_on_link(records * BYTES_EACH) } else { ms(0) }
    }

    /// A new record gets into every partition, and then every slab is back.
    fn see_recovery(&self, world: &mut World) {
        if world.settings.acks == Acks::None {
            world.reset_dead_sockets();
            self.let_link_empty(world);
        }
        let (end, mut proven) = (world.now() + RECOVERY, Vec::new());
        for &(name, ref topic) in &self.topics {
            while topic.partition_count() == 0 {
                assert!(world.now() < end, "{name} has not got its partitions");
                self.resume_all(name, topic, world);
                world.run_for(ms(100));
            }
            let count = |world: &World| topic.partition_count().min(world.cluster.partition_count(name).unwrap());
            let deadline = world.settings.policy_of(name).deadline.map(|_| RECOVERY);
            proven.push(count(world));
            let mut unproven: Vec<_> = (0..count(world)).map(|partition| (partition, 0)).collect();
            while !unproven.is_empty() {
                assert!(world.now() < end, "{name} has not recovered (partition, record): {unproven:?}");
                self.resume_all(name, topic, world);
                for (partition, number) in &mut unproven {
                    *number = world.send_waiting(topic, RecordSpec { deadline, ..RecordSpec::to(name, *partition) }).0;
                }
                world.settle();
                world.run_for(ms(100) + self.pause_for_probes(world, unproven.len()));
                let is_in_log = |partition, number| {
                    world.log((name, partition)).records.iter().any(|stored| number_of(stored.timestamp) == number)
                };
                // A garbled reply can give the producer an id that it has used before, in far higher epochs.
                let is_fenced = |number: usize| {
                    let code = world.history.borrow().records[number].failure().and_then(|it| it.cause().code());
                    self.plan.severity == Severity::Lying && code == Some(ErrorCode::INVALID_PRODUCER_EPOCH)
                };
                unproven.retain(|&(it, number)| it < count(world) && !is_in_log(it, number) && !is_fenced(number));
            }
        }
        self.see_all_arrive(world, &proven);
        assert!(world.run_until(RECOVERY, |world| world.bytes_in_use() == 0), "slabs are missing");
    }
}
