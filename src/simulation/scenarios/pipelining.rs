//! A near broker that takes far longer over a request than the wire does.

use super::*;
use crate::Record;
use crate::broker::TopicConfig;
use crate::simulation::plan::EVENTS;

const SERVICE: Duration = ms(2);
const GAP: Duration = Duration::from_micros(100);

fn short_link() -> Plan {
    let plan = Plan { latency: GAP / 2, bytes_per_second: None, nodes: 1, ..Plan::default() };
    plan.with(|producer| producer.linger(Duration::ZERO).batch_size(16 << 10))
}

/// Plays `script` once the producer has seen the broker quick, and then slow for a while.
fn behind_a_busy_broker(plan: Plan, script: impl FnOnce(&mut Scene)) {
    plan.play(|scene| {
        scene.deliver(0, 1);
        scene.inject(ClusterFault::Slow(0, SERVICE, 5 * SECOND));
        scene.send_steadily(1500);
        script(scene);
    });
}

impl Scene {
    /// Returns the longest time that a record took to be delivered.
    fn send_steadily(&mut self, records: usize) -> Duration {
        let send = |_| {
            self.run_for(GAP);
            (self.now(), self.produce(RecordSpec::to(ORDERS, 0)))
        };
        let (times, numbers): (Vec<_>, Vec<_>) = (0..records).map(send).unzip();
        self.await_delivery(&numbers);
        numbers.iter().zip(times).map(|(&number, sent_at)| self.outcome_at(number) - sent_at).max().unwrap()
    }
}

#[test]
fn a_record_waits_for_one_small_request_and_not_for_five() {
    behind_a_busy_broker(short_link(), |scene| {
        let longest = scene.send_steadily(500);
        assert!(longest > SERVICE && longest < 3 * SERVICE, "{longest:?}");
    });
}

#[test]
fn a_backlog_of_full_batches_is_still_pipelined() {
    behind_a_busy_broker(short_link(), |scene| {
        let before = scene.producer.metrics().total().requests;
        let numbers: Vec<_> = (0..120).map(|_| scene.produce(kilobyte_to(0))).collect();
        scene.run_for(SERVICE * 9 / 10);
        assert_eq!(scene.producer.metrics().total().requests - before, 5);
        scene.await_delivery(&numbers);
    });
}

#[test]
fn a_topic_with_deadlines_does_not_wait() {
    behind_a_busy_broker(short_link().with(|producer| producer.deadline(SECOND)), |scene| {
        assert!(scene.send_steadily(500) > 5 * SERVICE);
    });
}

#[test]
fn a_topic_with_deadlines_does_not_wait_behind_another_topics_request() {
    let events = crate::TopicSettings::new().deadline(SECOND);
    let plan = Plan { topics: vec![(ORDERS, TopicConfig::new(1)), (EVENTS, TopicConfig::new(1))], ..short_link() };
    behind_a_busy_broker(plan.with(|producer| producer.topic_settings(EVENTS, events)), |scene| {
        let events = scene.open(EVENTS).unwrap();
        let before = scene.producer.metrics().total().requests;
        let mut numbers = Vec::new();
        for (topic, requests) in [(ORDERS, 1), (ORDERS, 1), (EVENTS, 2)] {
            let handle = if topic == EVENTS { &events } else { &scene.orders };
            numbers.push(scene.world.send(handle, RecordSpec::to(topic, 0)));
            scene.run_for(SERVICE / 4);
            assert_eq!(scene.producer.metrics().total().requests - before, requests);
        }
        scene.await_delivery(&numbers);
    });
}

#[test]
fn a_quick_refusal_does_not_make_a_slow_broker_look_near() {
    short_link().play(|scene| {
        scene.script(&[Fault::Error(6)]);
        let first = scene.produce_to(0, 1);
        scene.run_for(SERVICE);
        assert_eq!(scene.route().len(), 1);
        scene.inject(ClusterFault::Slow(0, 3 * SERVICE, 5 * SECOND));
        scene.await_delivery(&first);
        scene.send_steadily(3000);
        assert!(scene.send_steadily(500) > 15 * SERVICE);
    });
}

/// Fills three batches a moment apart, while the broker takes `service` over each request. Says how many requests there
/// have been just after each, and when the linger of the first has long ended.
fn requests_for_three_full_batches(plan: Plan, service: Duration, uses_writer: bool) -> [u64; 4] {
    let mut counts = [0; 4];
    plan.with(|producer| producer.linger(3 * SERVICE).batch_size(1500)).play(|scene| {
        scene.deliver(0, 1);
        scene.deliver(1, 1);
        scene.run_for(SECOND);
        scene.inject(ClusterFault::Slow(0, service, SECOND));
        let (before, mut writer) = (scene.producer.metrics().total().requests, scene.orders.writer());
        let mut send = |scene: &mut Scene| {
            let spec = RecordSpec { writer: uses_writer.then_some(1), ..kilobyte_to(0) };
            let number = scene.begin_send(spec);
            let sent = match uses_writer {
                true => writer.try_send_tracked(spec.record(number)),
                false => scene.orders.try_send_tracked(spec.record(number)),
            };
            scene.follow(number, sent.map_err(Error::from));
            scene.run_for(SERVICE / 4);
            scene.producer.metrics().total().requests - before
        };
        send(scene);
        counts[..3].fill_with(|| send(scene));
        scene.run_for(if service > SERVICE { 3 * SERVICE } else { SERVICE });
        counts[3] = scene.producer.metrics().total().requests - before;
    });
    counts
}

#[test]
fn behind_two_requests_a_full_batch_waits_for_a_reply_or_else_for_the_linger() {
    for uses_writer in [false, true] {
        assert_eq!(requests_for_three_full_batches(short_link(), SERVICE, uses_writer), [1, 2, 2, 3]);
        assert_eq!(requests_for_three_full_batches(short_link(), 20 * SERVICE, uses_writer), [1, 2, 2, 4]);
    }
}

#[test]
fn a_full_batch_goes_at_once_wherever_a_wait_could_cost_it_anything() {
    for (case, plan) in [
        ("a longer link", Plan { latency: SERVICE / 2, ..short_link() }),
        ("another broker is idle", Plan { nodes: 2, ..short_link() }),
        ("deadlines", short_link().with(|producer| producer.deadline(SECOND))),
    ] {
        assert_eq!(requests_for_three_full_batches(plan, SERVICE, false)[..3], [1, 2, 3], "{case}");
    }
}

#[test]
fn a_full_batch_does_not_wait_where_a_spool_has_work_for_it() {
    let (mut world, orders) = short_link().with(|producer| producer.linger(3 * SERVICE).batch_size(1500)).unchecked();
    let send = |world: &mut World, pause| {
        orders.try_send(Record::new(&[0; 1000][..]).partition(0)).unwrap();
        world.run_for(pause);
        world.producer.metrics().total().requests
    };
    send(&mut world, SECOND);
    world.inject(ClusterFault::Slow(0, SERVICE, SECOND));
    assert_eq!([(); 4].map(|()| send(&mut world, SERVICE / 4)), [1, 2, 3, 4]);
}
