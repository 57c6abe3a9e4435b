//! The random run of a shipper with a spool. It is closed, killed and loses power, again and again, while its disk
//! fills, fails and rots, and the cluster has its usual faults. A last process must then deliver what was safe.

mod check;
mod scenarios;
mod shipper;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use shipper::Shipper;

use super::faults::ClusterFault;
use super::plan::{Plan, Severity};
use super::record::{RecordSpec, number_of};
use super::world::World;
use super::{ms, one_in, pick, seeds};
use crate::{Acks, SpoolMode, TopicSettings};

const RUNS: u64 = 100;
const FORGET: u8 = 19;
/// Any error code; and refusals, also of a retry.
const REFUSALS: [u8; 2] = [21, 22];

#[test]
fn what_is_safe_is_delivered_once_in_random_runs() {
    let counts = Mutex::new(BTreeMap::<_, u64>::new());
    let runs = seeds::run_each(RUNS, |seed| {
        run(seed).into_iter().for_each(|case| *counts.lock().unwrap().entry(case).or_default() += 1);
    });
    let counts = counts.into_inner().unwrap();
    assert!(runs < RUNS || counts.len() == check::HARD_CASES, "the runs have come to avoid a hard case: {counts:?}");
}

/// One run's own choice of what happens, and how often.
struct Mix {
    cluster_faults: Vec<u8>,
    disk_faults: Vec<u8>,
    sizes: Vec<usize>,
    gaps: Vec<Duration>,
    deadlines: Vec<Option<Duration>>,
    ending_odds: u32,
    has_restarts: bool,
}

/// Returns the hard cases that it has met.
fn run(seed: u64) -> Vec<&'static str> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let plan = random_plan(&mut rng);
    let (mix, builder) = (Mix::random(&plan, &mut rng), random_builder(&plan, &mut rng));
    let mut world = World::new(&plan, rng);
    world.trace(format_args!("{plan:?} {builder:?}"));
    let mut shipper = Shipper::new(builder);
    let mut ledger = shipper.ledger.lock().unwrap();
    (ledger.may_be_forgotten, ledger.has_restarts) = (mix.cluster_faults.contains(&FORGET), mix.has_restarts);
    ledger.has_false_refusals = REFUSALS.iter().any(|kind| mix.cluster_faults.contains(kind));
    drop(ledger);
    for _ in 0..world.rng.u32(20..200) {
        act(&mut world, &mut shipper, &plan, &mix);
    }
    shipper.finish(&mut world);
    check::all(&world, &plan, &shipper.ledger.lock().unwrap())
}

fn random_plan(rng: &mut fastrand::Rng) -> Plan {
    let mut plan = std::iter::repeat_with(|| Plan::random(rng)).find(|it| it.severity != Severity::Lying).unwrap();
    plan.producer.settings.retries = plan.producer.settings.retries.max(1);
    let producer = plan.producer.acks(Acks::All).idempotence(true);
    Plan { producer, first_sequence: 0, age_of_records: Duration::ZERO, ..plan }
}

fn random_builder(plan: &Plan, rng: &mut fastrand::Rng) -> crate::Builder {
    use SpoolMode::{Durable, Off, Overflow};
    let mut builder = plan.producer.clone().spool("memory", pick(rng, &[64 << 10, 64 << 10, 1 << 20]));
    if plan.severity == Severity::Harsh && one_in(rng, 4) {
        builder = builder.spool_max_age(ms(pick(rng, &[100, 2000])));
    }
    for &(topic, _) in &plan.topics {
        let mode = pick(rng, &[Durable, Durable, Durable, Overflow, Overflow, Overflow, Off]);
        builder = builder.topic_settings(topic, TopicSettings::new().spool_mode(mode));
    }
    builder
}

impl Mix {
    fn random(plan: &Plan, rng: &mut fastrand::Rng) -> Self {
        let (benign, is_harsh) =
            (ClusterFault::kinds(plan.severity.min(Severity::Benign)), plan.severity == Severity::Harsh);
        let mut cluster_faults: Vec<_> = (0..rng.u8(1..5)).filter_map(|_| rng.choice(benign.clone())).collect();
        cluster_faults.extend(REFUSALS.into_iter().chain([FORGET]).filter(|_| is_harsh && one_in(rng, 4)));
        let has_deadlines = is_harsh && one_in(rng, 3);
        Self {
            cluster_faults,
            disk_faults: (0..4).filter(|_| one_in(rng, 3)).collect(),
            sizes: (0..3).map(|_| pick(rng, &[0, 10, 100, 100, 700, 700, 2500])).collect(),
            gaps: (0..4).map(|_| Duration::from_micros(pick(rng, &[0, 0, 100, 500, 2000, 10_000, 150_000]))).collect(),
            deadlines: (0..3)
                .map(|_| Some(ms(pick(rng, &[4, 100, 700]))).filter(|_| has_deadlines && rng.bool()))
                .collect(),
            has_restarts: plan.severity > Severity::Calm && one_in(rng, 3),
            ending_odds: pick(rng, &[8, 25, 80]),
        }
    }
}

fn act(world: &mut World, shipper: &mut Shipper, plan: &Plan, mix: &Mix) {
    shipper.keep_running(world);
    if !mix.cluster_faults.is_empty() && one_in(&mut world.rng, 8) {
        let fault = ClusterFault::random(pick(&mut world.rng, &mix.cluster_faults), plan, world);
        world.inject(fault);
    }
    if plan.severity > Severity::Calm && one_in(&mut world.rng, 40) {
        let span = ms(pick(&mut world.rng, &[300, 1500, 5000]));
        (0..plan.nodes).for_each(|node| world.inject(ClusterFault::Stop(node, span)));
    }
    for &(topic, _) in plan.topics.iter().filter(|_| mix.has_restarts) {
        let partition = world.rng.u32(..4);
        _ = world.cluster.forget_producers(topic, partition, 1);
    }
    if !mix.disk_faults.is_empty() && one_in(&mut world.rng, 15) {
        upset_disk(pick(&mut world.rng, &mix.disk_faults), world, shipper);
    }
    let topic = pick(&mut world.rng, &plan.topics).0;
    match world.rng.u8(..20) {
        _ if one_in(&mut world.rng, mix.ending_odds) => shipper.end_somehow(world),
        0..4 => shipper.sync(world, topic),
        4 => shipper.flush(world, topic),
        5 if one_in(&mut world.rng, 10) => shipper.close_topic(world, topic),
        _ => (0..pick(&mut world.rng, &[1, 1, 3, 20])).for_each(|_| {
            let spec = random_record(topic, mix, &mut world.rng);
            shipper.send(world, spec);
        }),
    }
    let gap = pick(&mut world.rng, &mix.gaps);
    shipper.wait(world, gap, |_| false);
}

fn random_record(topic: &'static str, mix: &Mix, rng: &mut fastrand::Rng) -> RecordSpec {
    RecordSpec {
        topic,
        partition: one_in(rng, 3).then(|| u32::from(one_in(rng, 10))),
        has_key: !one_in(rng, 3),
        has_headers: one_in(rng, 5),
        bytes: pick(rng, &mix.sizes),
        writer: one_in(rng, 3).then_some(0),
        has_token: one_in(rng, 3),
        deadline: pick(rng, &mix.deadlines),
    }
}

fn upset_disk(kind: u8, world: &mut World, shipper: &mut Shipper) {
    let (disk, span) = (shipper.disk.clone(), ms(pick(&mut world.rng, &[20, 400, 3000])));
    world.trace(format_args!("disk fault {kind}"));
    match kind {
        0 => {
            let capacity = disk.state().bytes_in("") + world.rng.usize(..5000);
            world.during(span, move |_, is_on| disk.state().capacity = is_on.then_some(capacity));
        }
        1 => {
            let first = disk.state().calls + world.rng.u64(..10);
            disk.state().failing_calls = first..first + 1;
        }
        2 => {
            let slowness = ms(pick(&mut world.rng, &[0, 3, 100]));
            shipper.slow_disk_down(world, slowness);
        }
        _ => {
            let ledger = &mut *shipper.ledger.lock().unwrap();
            disk.damage_an_entry(&mut world.rng)
                .into_iter()
                .for_each(|it| ledger.records[number_of(it)].is_damaged = true);
        }
    }
}
