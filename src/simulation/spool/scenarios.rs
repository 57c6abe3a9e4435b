//! What the random runs cannot see: that the spool stays out of the way, and pushes back.

use std::time::Duration;

use super::check;
use super::shipper::Shipper;
use crate::broker::model::{Api, Fault, TopicConfig};
use crate::simulation::faults::ClusterFault;
use crate::simulation::ms;
use crate::simulation::plan::{EVENTS, ORDERS, Plan, Severity};
use crate::simulation::record::RecordSpec;
use crate::simulation::world::World;
use crate::{Builder, Error, Producer, SpoolError, SpoolMode, TopicSettings};

const DAY: Duration = Duration::from_secs(86_400);

struct Scene {
    plan: Plan,
    world: World,
    shipper: Shipper,
}

impl Scene {
    /// With 64 KiB of memory on each shard, and a spool of 1 MiB. Both topics have been sent to.
    fn new(configure: impl FnOnce(Builder) -> Builder) -> Self {
        let topics = vec![(ORDERS, TopicConfig::new(3)), (EVENTS, TopicConfig::new(1))];
        let plan = Plan { severity: Severity::Benign, topics, ..Plan::default() };
        let builder = plan.producer.clone().buffer_memory(64 << 10).delivery_timeout(ms(3000)).spool("memory", 1 << 20);
        let (world, shipper) = (World::new(&plan, fastrand::Rng::with_seed(1)), Shipper::new(configure(builder)));
        let mut scene = Self { plan, world, shipper };
        scene.shipper.keep_running(&mut scene.world);
        [ORDERS, EVENTS].into_iter().for_each(|topic| _ = scene.send(topic, 1));
        scene.world.run_for(ms(100));
        scene
    }

    fn producer(&self) -> Producer {
        self.shipper.process.as_ref().unwrap().producer.clone()
    }

    /// 1 KB in each millisecond. Returns how many records were refused.
    fn send(&mut self, topic: &'static str, count: usize) -> usize {
        let spec = RecordSpec { writer: Some(0), ..RecordSpec::to(topic, 0).of_size(1000) };
        let is_refused = |_: &usize| {
            self.world.run_for(ms(1));
            !self.shipper.send(&mut self.world, spec)
        };
        (0..count).filter(is_refused).count()
    }

    fn stop_cluster(&mut self, span: Duration) {
        (0..3).for_each(|node| self.world.inject(ClusterFault::Stop(node, span)));
    }

    /// Returns how many records were delivered, and the first failure.
    fn finish(mut self) -> (usize, Option<String>) {
        self.shipper.finish(&mut self.world);
        let ledger = self.shipper.ledger.lock().unwrap();
        check::all(&self.world, &self.plan, &ledger);
        let failure = ledger.records.iter().find_map(|fate| fate.failures.first()).map(ToString::to_string);
        (ledger.records.iter().filter(|fate| !fate.places.is_empty()).count(), failure)
    }
}

#[test]
fn the_disk_is_untouched_while_the_cluster_keeps_up_and_again_after_an_outage() {
    let mut scene = Scene::new(|builder| builder);
    let calls = |scene: &Scene| scene.shipper.disk.state().calls;
    let before = calls(&scene);
    assert_eq!((scene.send(ORDERS, 500), calls(&scene)), (0, before));

    scene.stop_cluster(ms(600));
    assert_eq!(scene.send(ORDERS, 600), 0);
    let waiting = scene.producer().health().spooled.unwrap();
    assert!(waiting.records > 500 && (550_000..=610_000).contains(&waiting.oldest_record_us), "{waiting:?}");
    assert_eq!(scene.send(ORDERS, 1500), 0);
    let before = calls(&scene);
    assert_eq!((scene.send(ORDERS, 100), calls(&scene)), (0, before));
    assert_eq!(scene.producer().metrics().total().records_failed, 0);
    scene.world.run_for(ms(100));
    assert_eq!(scene.finish(), (2702, None));
}

#[test]
fn spooled_records_outlive_the_delivery_timeout_but_not_their_age_limit() {
    for (max_age, delivered) in [(ms(60_000), 302), (ms(5000), 2)] {
        let mut scene = Scene::new(|builder| builder.spool_max_age(max_age));
        scene.stop_cluster(ms(20_000));
        assert_eq!(scene.send(ORDERS, 300), 0);
        scene.world.run_for(ms(10_000));
        assert_eq!(scene.producer().metrics().spool.unwrap().records as usize, delivered - 2);
        let (count, failure) = scene.finish();
        assert_eq!((count, failure.is_some()), (delivered, delivered == 2));
        assert!(
            failure.iter().all(|it| it.contains("spool.max.age.ms passed after 5s; the last problem")),
            "{failure:?}"
        );
    }
}

#[test]
fn a_spool_that_has_lain_for_months_is_as_old_as_its_limit_allows() {
    for (max_age, delivered) in [(None, 5), (Some(Duration::MAX), 5), (Some(90 * DAY), 5), (Some(30 * DAY), 2)] {
        let mut scene = Scene::new(|builder| max_age.into_iter().fold(builder, Builder::spool_max_age));
        scene.stop_cluster(ms(1000));
        assert_eq!(scene.send(ORDERS, 3), 0);
        scene.shipper.close(&mut scene.world, ms(0)).unwrap().unwrap();
        scene.shipper.clock_lead = 60 * DAY;
        assert_eq!(scene.finish().0, delivered, "{max_age:?}");
    }
}

#[test]
fn a_batch_in_doubt_whose_producer_has_expired_is_reported_as_a_possible_repeat() {
    let mut scene = Scene::new(|builder| builder.spool_mode(SpoolMode::Durable).linger(ms(0)));
    scene.world.inject(ClusterFault::Request(Api::Produce, Fault::DropReply, 1));
    assert_eq!(scene.send(ORDERS, 1), 0);
    assert!(scene.world.run_until(ms(100), |world| world.log((ORDERS, 0)).records.len() == 2));
    scene.shipper.kill(&mut scene.world);
    scene.world.cluster.forget_producers(ORDERS, 0, 0).unwrap();
    scene.shipper.clock_lead = 2 * DAY;
    scene.shipper.keep_running(&mut scene.world);
    scene.world.run_for(ms(1000));
    assert_eq!(scene.world.log((ORDERS, 0)).records.len(), 3);
    assert_eq!(scene.producer().metrics().total().records_possibly_repeated, 1);
    let ledger = scene.shipper.ledger.lock().unwrap();
    assert!(ledger.records.iter().map(|fate| fate.is_possible_repeat).eq([false, false, true]));
}

#[test]
fn many_batches_share_each_sync_of_a_slow_disk() {
    let mut scene = Scene::new(|builder| builder.batch_size(0).linger(ms(0)).spool_mode(SpoolMode::Durable));
    scene.stop_cluster(ms(1000));
    scene.shipper.slow_disk_down(&mut scene.world, ms(20));
    let before = scene.shipper.disk.state().calls;
    assert_eq!(scene.send(ORDERS, 30), 0);
    scene.world.run_for(ms(500));
    assert_eq!(scene.producer().metrics().spool.unwrap().batches, 30);
    let calls = scene.shipper.disk.state().calls - before;
    assert!(calls < 30, "{calls} writes and syncs");
}

#[test]
fn a_full_spool_pushes_back_and_says_so() {
    let mut scene = Scene::new(|builder| builder.spool_mode(SpoolMode::Durable));
    scene.stop_cluster(ms(8000));
    let refused = scene.send(ORDERS, 1500);
    assert!((300..600).contains(&refused), "{refused} were refused");
    assert!(scene.shipper.disk.state().bytes_in(".segment") <= 1 << 20);
    let fault = scene.producer().health().spool.unwrap();
    assert!(matches!(fault.cause, Error::Spool(SpoolError::Full { limit: 1_048_576 })), "{fault:?}");
    scene.world.run_for(ms(4000));
    let failed = scene.producer().metrics().total().records_failed as usize;
    let (delivered, failure) = scene.finish();
    assert_eq!(delivered + failed + refused, 1502);
    assert!(failure.unwrap().ends_with("the spool has reached spool.max.bytes (1048576)"));
}

#[test]
fn a_slow_disk_holds_up_no_other_topic() {
    let durable = TopicSettings::new().spool_mode(SpoolMode::Durable);
    let mut scene =
        Scene::new(|builder| builder.spool_mode(SpoolMode::Off).topic_settings(ORDERS, durable).linger(ms(0)));
    scene.shipper.slow_disk_down(&mut scene.world, ms(2000));
    assert!(scene.send(ORDERS, 300) > 0);
    assert_eq!(scene.send(EVENTS, 300), 0);
    scene.world.run_for(ms(10));
    assert_eq!([ORDERS, EVENTS].map(|topic| scene.world.log((topic, 0)).records.len()), [1, 301]);
}

#[test]
fn a_missing_right_empties_no_spool() {
    let mut scene = Scene::new(|builder| builder.spool_mode(SpoolMode::Durable).retries(1));
    scene.world.inject(ClusterFault::Request(Api::Produce, Fault::Error(29), 10));
    assert_eq!(scene.send(ORDERS, 200), 0);
    scene.world.run_for(ms(20_000));
    assert_eq!(scene.finish(), (202, None));
}

#[test]
fn a_durable_batch_is_on_disk_before_it_is_sent() {
    let mut scene = Scene::new(|builder| builder.spool_mode(SpoolMode::Durable));
    scene.shipper.disk.state().capacity = Some(0);
    assert_eq!(scene.send(ORDERS, 5), 0);
    scene.world.run_for(ms(1000));
    assert_eq!(scene.world.log((ORDERS, 0)).records.len(), 1);
    scene.shipper.disk.state().capacity = None;
    scene.world.run_for(ms(1000));
    assert_eq!(scene.finish(), (7, None));
}

#[test]
fn a_full_disk_is_tried_again_only_after_a_pause() {
    let mut scene = Scene::new(|builder| builder.spool_mode(SpoolMode::Durable));
    let used = scene.shipper.disk.state().bytes_in("");
    scene.shipper.disk.state().capacity = Some(used);
    assert_eq!(scene.send(ORDERS, 5), 0);
    let before = scene.shipper.disk.state().calls;
    scene.world.run_for(ms(1000));
    let calls = scene.shipper.disk.state().calls - before;
    assert!((4..100).contains(&calls), "{calls} writes and syncs");
    scene.shipper.disk.state().capacity = None;
    scene.world.run_for(ms(300));
    assert_eq!(scene.world.log((ORDERS, 0)).records.len(), 6);
}

#[test]
fn a_full_spool_is_tried_again_only_after_a_pause() {
    let mut scene = Scene::new(|builder| builder.spool_mode(SpoolMode::Durable));
    scene.world.inject(ClusterFault::Batch((ORDERS, 0), Fault::Error(19), usize::MAX));
    while scene.producer().health().spool.is_none() {
        assert_eq!(scene.send(ORDERS, 1), 0);
    }
    assert_eq!(scene.send(EVENTS, 8), 0);
    let before = scene.shipper.disk.state().calls;
    scene.world.run_for(ms(1000));
    let calls = scene.shipper.disk.state().calls - before;
    assert!((4..100).contains(&calls), "{calls} writes and syncs");
}

#[test]
fn a_leader_that_has_restarted_gets_no_repeats_after_a_crash() {
    for written in 1..=5 {
        let mut scene = Scene::new(|builder| builder.spool_mode(SpoolMode::Durable).batch_size(0).linger(ms(0)));
        scene.world.inject(ClusterFault::Slow(scene.world.cluster.leader(ORDERS, 0).unwrap(), ms(100), ms(2000)));
        scene.world.network.latency = ms(900);
        assert_eq!(scene.send(ORDERS, 8), 0);
        scene.shipper.sync(&mut scene.world, ORDERS);
        assert!(scene.world.run_until(ms(5000), |world| world.log((ORDERS, 0)).records.len() > written));
        scene.shipper.kill(&mut scene.world);
        (0..3).for_each(|node| scene.world.inject(ClusterFault::Reset(node)));
        scene.world.network.latency = ms(1);
        scene.world.cluster.forget_producers(ORDERS, 0, 1).unwrap();
        assert_eq!(scene.finish(), (10, None));
    }
}

#[test]
fn the_close_of_a_topic_fails_if_its_records_are_left_in_the_spool() {
    let mut scene = Scene::new(|builder| builder);
    let topic = scene.producer().topic_now(ORDERS);
    let topic = scene.world.block_on(topic).unwrap();
    scene.stop_cluster(ms(5000));
    assert_eq!(scene.send(ORDERS, 3), 0);
    let closing = topic.close();
    scene.shipper.close(&mut scene.world, ms(100)).unwrap().unwrap();
    assert!(scene.world.block_on(closing).is_err());
    assert_eq!(scene.finish(), (5, None));
}

#[test]
fn a_record_keeps_its_age_when_it_gets_its_partition() {
    let plan = Plan::default();
    let mut world = World::new(&plan, fastrand::Rng::with_seed(1));
    let mut shipper = Shipper::new(plan.producer.clone().spool("memory", 1 << 20).spool_max_age(ms(5000)));
    (0..3).for_each(|node| world.inject(ClusterFault::Stop(node, ms(3000))));
    shipper.keep_running(&mut world);
    assert!(shipper.send(&mut world, RecordSpec::to(ORDERS, 0)));
    shipper.close(&mut world, ms(0)).unwrap().unwrap();
    world.heal();
    world.inject(ClusterFault::Request(Api::Produce, Fault::Error(29), 1000));
    shipper.keep_running(&mut world);
    world.run_for(ms(2500));
    assert_eq!(shipper.ledger.lock().unwrap().records[0].failures.len(), 1);
}

#[test]
fn an_earlier_producers_batch_lets_no_first_batch_be_overtaken() {
    let mut scene = Scene::new(|builder| builder.spool_mode(SpoolMode::Durable).batch_size(0).linger(ms(0)));
    let written = |count| move |world: &World| world.log((ORDERS, 0)).records.len() == count;
    scene.world.inject(ClusterFault::Request(Api::Produce, Fault::DropReply, 1));
    assert_eq!(scene.send(ORDERS, 1), 0);
    assert!(scene.world.run_until(ms(100), written(2)));
    scene.shipper.kill(&mut scene.world);
    scene.stop_cluster(ms(500));
    scene.shipper.keep_running(&mut scene.world);
    assert_eq!(scene.send(ORDERS, 4), 0);
    scene.world.inject(ClusterFault::Request(Api::Produce, Fault::Pass, 1));
    scene.world.inject(ClusterFault::Request(Api::Produce, Fault::Error(19), 1));
    scene.world.run_for(ms(2000));
    assert_eq!(scene.finish(), (7, None));
}

#[test]
fn no_batch_is_opened_ahead_of_a_steady_flow() {
    let mut scene = Scene::new(|producer| producer);
    let delivered = |scene: &Scene| scene.producer().metrics().total().records_delivered;
    let (orders, goal) = (scene.world.block_on(scene.producer().topic(ORDERS)).unwrap(), delivered(&scene) + 10);
    (0..10).for_each(|number| orders.try_send(RecordSpec::to(ORDERS, 0).record(number)).unwrap());
    // One linger has ended, and a second would not have.
    scene.world.run_for(ms(9));
    assert_eq!((delivered(&scene), scene.producer().metrics().total().buffer_bytes_used), (goal, 0));
}

#[test]
fn a_limit_on_the_backlog_spares_topics_with_a_spool() {
    let mut scene = Scene::new(|it| it.buffer_memory(512 << 10).max_backlog(4096).batch_size(2000));
    scene.world.inject(ClusterFault::Slow(0, ms(50), ms(500)));
    assert_eq!(scene.send(ORDERS, 300), 0);
    scene.finish();
}
