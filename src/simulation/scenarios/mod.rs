//! Scripted runs, one for each behaviour. Every one ends with the same checks as a random run.

mod back_pressure;
mod cluster;
mod connections;
mod coordinators;
mod deadlines;
mod errors;
mod flushing;
mod gapless;
mod gathering;
mod health;
mod idempotence;
mod memory;
mod opening;
mod pipelining;
mod slow_links;
mod stagger;
mod stalls;
mod steady_flow;
mod topic_settings;
mod topics;
mod transactions;
mod warnings;

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::faults::ClusterFault;
use super::history::RecordOutcome;
use super::plan::{ORDERS, Plan};
use super::record::{RecordSpec, number_of};
use super::world::{SeenBatch, World};
use super::{check, ms};
use crate::broker::model::{Api, Fault};
use crate::spool::memory::MemoryDisk;
use crate::{Builder, DeliveryError, Error, Topic};

const SECOND: Duration = ms(1000);
/// Longer than any run, for a fault that does not pass.
const FOR_GOOD: Duration = Duration::from_secs(3600);

fn kilobyte_to(partition: u32) -> RecordSpec {
    RecordSpec::to(ORDERS, partition).of_size(1000)
}

/// The cluster is down for the first `outage`.
fn start_in_outage(plan: Plan, outage: Duration, script: impl FnOnce(&mut Scene)) {
    let nodes = plan.nodes;
    let open = |world: &mut World| {
        (0..nodes).for_each(|node| world.inject(ClusterFault::Stop(node, outage)));
        world.open_now(ORDERS)
    };
    plan.play_from(open, |scene| {
        assert!(scene.now() < ms(1) && scene.orders.partition_count() == 0);
        script(scene)
    });
}

/// A world with `ORDERS` open. Partition `n` starts on node `n`.
struct Scene {
    world: World,
    plan: Plan,
    orders: Topic,
}

impl Plan {
    fn with(self, settings: impl FnOnce(Builder) -> Builder) -> Self {
        Self { producer: settings(self.producer), ..self }
    }

    /// Each record is a batch, and goes at once.
    fn unbatched() -> Self {
        Self::default().with(|producer| producer.batch_size(0).linger(Duration::ZERO))
    }

    fn play(self, script: impl FnOnce(&mut Scene)) {
        self.play_from(|world| world.open(ORDERS).unwrap(), script);
    }

    /// A producer with a spool for overflow, whose records the history does not follow, and its `ORDERS`.
    fn unchecked(self) -> (World, Topic) {
        let mut world = World::new(&self, fastrand::Rng::with_seed(1));
        let builder = self.producer.spool("memory", 1 << 20);
        (world.producer, _) = world.start_spooling(builder, &MemoryDisk::default(), Duration::ZERO).unwrap();
        let orders = world.open(ORDERS).unwrap();
        world.run_for(SECOND);
        (world, orders)
    }

    fn play_from(self, open: impl FnOnce(&mut World) -> Topic, script: impl FnOnce(&mut Scene)) {
        let mut world = World::new(&self, fastrand::Rng::with_seed(1));
        let mut scene = Scene { orders: open(&mut world), world, plan: self };
        script(&mut scene);
        scene.faults_until = Duration::ZERO;
        _ = scene.close(SECOND);
        check::all(&mut scene.world, &scene.plan);
        assert_eq!(scene.bytes_in_use(), 0);
    }
}

impl Scene {
    fn stop_all_nodes(&mut self, span: Duration) {
        (0..self.plan.nodes).for_each(|node| self.inject(ClusterFault::Stop(node, span)));
    }

    fn produce(&mut self, spec: RecordSpec) -> usize {
        self.world.send(&self.orders, spec)
    }

    /// Sends kilobytes until one is refused, and returns how many were not.
    fn fill(&mut self, partition: u32) -> usize {
        let mut is_accepted = || {
            let number = self.produce(kilobyte_to(partition));
            self.refusal(number).is_none()
        };
        (0..).take_while(|_| is_accepted()).count()
    }

    fn produce_to(&mut self, partition: u32, records: usize) -> Vec<usize> {
        (0..records).map(|_| self.produce(RecordSpec::to(ORDERS, partition))).collect()
    }

    /// Sends records, and returns how long it took until all were delivered.
    fn deliver(&mut self, partition: u32, records: usize) -> Duration {
        let (start, numbers) = (self.now(), self.produce_to(partition, records));
        self.await_delivery(&numbers);
        self.now() - start
    }

    fn await_delivery(&mut self, numbers: &[usize]) {
        for &number in numbers {
            let outcome = self.outcome(number);
            assert!(matches!(outcome, RecordOutcome::Delivered { .. }), "record {number}: {outcome:?}");
        }
    }

    fn await_failure(&mut self, number: usize) -> DeliveryError {
        match self.outcome(number) {
            RecordOutcome::Failed(error) => error,
            outcome => panic!("record {number}: {outcome:?}"),
        }
    }

    fn outcome(&mut self, number: usize) -> RecordOutcome {
        let outcome = |world: &World| world.history.borrow().records[number].outcome.clone();
        self.run_until(FOR_GOOD, |world| outcome(world).is_some());
        outcome(self).unwrap_or_else(|| panic!("{:?}", self.history.borrow().records[number])).0
    }

    fn outcome_at(&self, number: usize) -> Duration {
        self.history.borrow().records[number].outcome.as_ref().expect("it has one").1
    }

    fn refusal(&self, number: usize) -> Option<Error> {
        self.history.borrow().records[number].refusal.clone()
    }

    /// The next batches of partition 0 meet these faults, one each.
    fn script(&mut self, faults: &[Fault]) {
        faults.iter().for_each(|&fault| self.inject(ClusterFault::Batch((ORDERS, 0), fault, 1)));
    }

    fn numbers_in(&self, partition: u32) -> Vec<usize> {
        self.log((ORDERS, partition)).records.iter().map(|stored| number_of(stored.timestamp)).collect()
    }

    fn batches(&self) -> Vec<SeenBatch> {
        self.seen.iter().flat_map(|seen| seen.batches()).collect()
    }

    /// The epoch and sequence of each batch that a node has read.
    fn sequences(&self) -> Vec<(i16, i32)> {
        self.batches().iter().map(|batch| (batch.epoch, batch.sequence)).collect()
    }

    /// The node that each Produce request went to.
    fn route(&self) -> Vec<u32> {
        self.seen.iter().filter(|seen| seen.api == Api::Produce).map(|seen| seen.node).collect()
    }
}

impl Deref for Scene {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}
