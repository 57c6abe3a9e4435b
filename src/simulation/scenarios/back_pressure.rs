//! `max.backlog.bytes`: who is held back, and who still gets the whole buffer.

use super::*;
use crate::TopicSettings;
use crate::broker::model::TopicConfig;
use crate::simulation::plan::EVENTS;

const LIMIT: usize = 32 << 10;
const BUFFER: usize = 2 << 20;
/// The limit, half as much again while the shard wakes, and five requests in flight.
const HELD_MAX: usize = LIMIT * 3 / 2 + 6 * 9000;

fn limited() -> Plan {
    Plan::default().with(|producer| producer.buffer_memory(BUFFER).batch_size(8000).max_backlog(LIMIT))
}

impl Scene {
    /// Keeps sending all that is accepted. Returns how many records that was, and the most memory in use.
    fn flood(&mut self, partition: u32, span: Duration) -> (usize, usize) {
        let (end, mut accepted, mut most) = (self.now() + span, 0, 0);
        while self.now() < end {
            accepted += self.fill(partition);
            most = most.max(self.bytes_in_use());
            self.run_for(ms(1) / 5);
        }
        (accepted, most)
    }

    fn requests_in_flight(&self) -> u64 {
        self.producer.metrics().brokers.iter().map(|broker| broker.requests - broker.round_trip_us.count()).sum()
    }

    fn limit_that_refuses(&mut self, partition: u32) -> Option<&'static str> {
        let number = self.produce(kilobyte_to(partition));
        self.refusal(number).map(|error| match error {
            Error::BufferFull { setting, .. } => setting,
            other => panic!("{other}"),
        })
    }
}

#[test]
fn a_flood_stays_in_a_small_part_of_the_pool_and_loses_no_speed() {
    let delivered = |plan: Plan, held_max: usize| {
        let mut records = 0;
        plan.play(|scene| {
            // Over a tenth of a second, the network's random delays would move the count by a tenth.
            let (_, most) = scene.flood(0, ms(3000));
            assert!(most <= held_max, "{most}");
            records = scene.numbers_in(0).len();
        });
        records
    };
    let unlimited = delivered(limited().with(|producer| producer.max_backlog(0)), BUFFER);
    let with_limit = delivered(limited(), HELD_MAX);
    // Seeds give 94 to 101%.
    assert!(unlimited > 1000 && with_limit >= unlimited * 93 / 100, "{with_limit} against {unlimited}");
}

#[test]
fn senders_pass_the_limit_by_half_before_the_shard_has_looked() {
    limited().play(|scene| {
        scene.fill(0);
        assert!((LIMIT * 3 / 2..LIMIT * 3 / 2 + 9000).contains(&scene.bytes_in_use()), "{}", scene.bytes_in_use());
    });
}

#[test]
fn a_very_near_broker_gets_three_requests_if_those_hold_the_limit_and_stays_as_busy() {
    let first_requests_and_delivered = |latency, limit| {
        let (plan, mut result) = (Plan { latency, bytes_per_second: None, nodes: 1, ..limited() }, (0, 0));
        plan.with(|producer| producer.max_backlog(limit)).play(|scene| {
            scene.deliver(0, 1);
            scene.inject(ClusterFault::Slow(0, ms(2), 5 * SECOND));
            let before = scene.producer.metrics().total().requests;
            scene.flood(0, ms(2));
            let requests = scene.producer.metrics().total().requests - before;
            scene.flood(0, SECOND);
            result = (requests, scene.numbers_in(0).len());
        });
        result
    };
    let (very_near, near) = (ms(1) / 20, ms(1));
    let ((requests, with_limit), (_, without)) =
        (first_requests_and_delivered(very_near, LIMIT / 2), first_requests_and_delivered(very_near, 0));
    assert!(requests == 3 && with_limit >= without * 99 / 100, "{requests}, {with_limit} against {without}");
    assert_eq!(first_requests_and_delivered(very_near, 2 * LIMIT).0, 5);
    assert_eq!(first_requests_and_delivered(near, LIMIT / 2).0, 5);
}

/// In the second half of a flood: the most requests in flight, the most memory in use, and the records accepted.
fn flood_of_one_node(plan: Plan, slowness: Duration) -> (u64, usize, usize) {
    let mut result = (0, 0, 0);
    Plan { nodes: 1, bytes_per_second: None, ..plan }.play(|scene| {
        scene.inject(ClusterFault::Slow(0, slowness, 10 * SECOND));
        scene.flood(0, SECOND);
        for _ in 0..1000 {
            let (accepted, most) = scene.flood(0, ms(1));
            result = (result.0.max(scene.requests_in_flight()), result.1.max(most), result.2 + accepted);
        }
    });
    result
}

#[test]
fn a_slow_broker_that_leaves_requests_in_the_socket_gets_three_and_stays_as_busy() {
    let plan = |limit| Plan { window: 40 << 10, ..limited() }.with(|producer| producer.max_backlog(limit));
    let (requests, most, with_limit) = flood_of_one_node(plan(LIMIT / 2), ms(10));
    assert!(requests == 3 && most <= LIMIT * 3 / 4 + 4 * 9000, "{requests}, {most}");
    let (requests, _, without) = flood_of_one_node(plan(0), ms(10));
    assert!(requests == 5 && with_limit >= without * 99 / 100, "{requests}, {with_limit} against {without}");
}

#[test]
fn a_slow_broker_on_a_short_link_passes_for_an_object_store_only_after_a_second() {
    let plan = Plan { nodes: 1, bytes_per_second: None, ..limited() };
    plan.with(|producer| producer.max_backlog(LIMIT / 4)).play(|scene| {
        // All requests fit its socket.
        scene.inject(ClusterFault::Slow(0, ms(10), 10 * SECOND));
        let [(_, at_first), (_, later)] = [ms(900), ms(300)].map(|span| scene.flood(0, span));
        assert!(at_first <= LIMIT / 2 + 6 * 9000 && later >= LIMIT / 4 + 10 * 7000, "{at_first}, {later}");
    });
}

#[test]
fn a_far_broker_gets_every_request_that_may_be_in_flight_and_as_much_again_is_ready() {
    for in_flight in [1, 2, 5, 8] {
        let plan = |limit| {
            let unordered = |it: Builder| it.idempotence(false).max_in_flight_per_partition(in_flight);
            let plan = Plan { latency: ms(20), ..limited() }.with(unordered);
            plan.with(|producer| producer.max_in_flight(in_flight).max_backlog(limit))
        };
        let ((requests, most, with_limit), (_, _, without)) =
            (flood_of_one_node(plan(LIMIT / 4), ms(0)), flood_of_one_node(plan(0), ms(0)));
        assert!(requests == in_flight as u64 && most >= LIMIT / 4 + 2 * in_flight * 7000, "{requests}, {most}");
        assert!(with_limit >= without * 9 / 10, "{in_flight}: {with_limit} against {without}");
    }
}

#[test]
fn a_far_broker_finds_a_round_trips_worth_ready() {
    const PARTITIONS: u32 = 24;
    let delivered = |limit| {
        let (mut records, mut sent, topics) = (0, 0, vec![(ORDERS, TopicConfig::new(PARTITIONS))]);
        let plan = Plan { latency: ms(20), nodes: 1, topics, ..limited() };
        plan.with(|producer| producer.max_backlog(limit).linger(SECOND)).play(|scene| {
            while scene.now() < SECOND {
                // A batch for each partition in turn, as without keys.
                while scene.limit_that_refuses(sent / 7 % PARTITIONS).is_none() {
                    sent += 1;
                }
                scene.run_for(ms(1));
            }
            records = (0..PARTITIONS).map(|partition| scene.numbers_in(partition).len()).sum();
        });
        records
    };
    let (with_limit, without) = (delivered(LIMIT), delivered(0));
    assert!(with_limit >= without * 7 / 10, "{with_limit} against {without}");
}

#[test]
fn one_brokers_backlog_does_not_hold_back_anothers_senders() {
    limited().play(|scene| {
        scene.inject(ClusterFault::Slow(0, ms(100), 10 * SECOND));
        scene.flood(0, ms(50));
        assert_eq!((scene.limit_that_refuses(0), scene.limit_that_refuses(1)), (Some("max.backlog.bytes"), None));
    });
}

#[test]
fn open_batches_are_no_backlog_and_go_on_lingering() {
    limited().with(|producer| producer.batch_size(BUFFER).linger(10 * SECOND)).play(|scene| {
        for _ in 0..400 {
            assert_eq!(scene.limit_that_refuses(0), None);
            scene.run_for(ms(1));
        }
        assert!(scene.bytes_in_use() > 10 * LIMIT && scene.route().is_empty());
    });
}

#[test]
fn a_sender_that_is_held_back_ends_no_linger() {
    Plan { nodes: 1, ..limited() }.with(|producer| producer.linger(10 * SECOND)).play(|scene| {
        scene.produce(kilobyte_to(1));
        scene.inject(ClusterFault::Slow(0, ms(20), 10 * SECOND));
        scene.flood(0, ms(10));
        scene.world.send_waiting(&scene.orders, kilobyte_to(0));
        scene.run_for(SECOND);
        assert!(!scene.numbers_in(0).is_empty() && scene.numbers_in(1).is_empty());
    });
}

#[test]
fn a_broker_that_stops_gets_its_whole_share_until_it_is_back() {
    use ClusterFault::*;
    let (outage, at_once, after_a_second) = (3 * SECOND, ms(50), ms(1050));
    let cases: [(&[ClusterFault], _); 5] = [
        (&[Stop(0, outage)], at_once),
        (&[Reset(0), CutOff(0, outage)], at_once),
        (&[Batch((ORDERS, 0), Fault::Error(19), 8)], at_once),
        (&[Pause(0, outage)], after_a_second),
        (&[Throttle(outage, ms(20))], after_a_second),
    ];
    for (faults, patience) in cases {
        limited().play(|scene| {
            scene.deliver(0, 1);
            for &fault in faults {
                scene.inject(fault);
                scene.run_for(ms(5));
            }
            let (_, most) = scene.flood(0, patience);
            assert!(most > BUFFER * 7 / 10, "{faults:?}: {most}");
            assert_eq!(scene.limit_that_refuses(0), Some("buffer.memory"), "{faults:?}");

            assert!(scene.run_until(20 * SECOND, |world| world.bytes_in_use() < BUFFER * 6 / 10));
            scene.flood(0, ms(200));
            let (_, most) = scene.flood(0, ms(20));
            assert!(most <= HELD_MAX, "{faults:?}: {most}");
        });
    }
}

#[test]
fn senders_get_a_turn_each_second_while_a_long_backlog_shrinks() {
    limited().play(|scene| {
        scene.inject(ClusterFault::Pause(0, 2 * SECOND));
        scene.flood(0, ms(1100));
        scene.inject(ClusterFault::Slow(0, ms(40), 20 * SECOND));
        scene.flood(0, 2 * SECOND);
        for _ in 0..3 {
            let (before, (accepted, _)) = (scene.bytes_in_use(), scene.flood(0, ms(1010)));
            assert!(accepted > 0 && (BUFFER / 8..before).contains(&scene.bytes_in_use()), "{accepted}");
        }
    });
}

#[test]
fn records_that_waited_for_their_partitions_are_moved_without_a_pause() {
    start_in_outage(Plan { nodes: 1, ..limited() }, SECOND, |scene| {
        scene.flood(0, ms(10));
        scene.inject(ClusterFault::Slow(0, ms(100), 60 * SECOND));
        let orders = scene.orders.clone();
        assert!(scene.bytes_in_use() > 10 * HELD_MAX && scene.run_until(4 * SECOND, |_| orders.partition_count() > 0));
    });
}

#[test]
fn a_silent_broker_holds_senders_back_once_and_not_for_each_partition() {
    Plan { nodes: 1, ..limited() }.play(|scene| {
        scene.deliver(0, 1);
        scene.inject(ClusterFault::Pause(0, 3 * SECOND));
        scene.produce(kilobyte_to(0));
        scene.run_for(ms(1100));
        assert!(scene.flood(1, ms(50)).1 > BUFFER * 9 / 10);
    });
}

#[test]
fn a_waiting_sender_is_released_by_a_broker_that_goes_silent_and_never_fails_for_a_backlog() {
    for (max_block, wait) in [(60 * SECOND, SECOND), (ms(300), ms(300))] {
        let plan = limited().with(|producer| producer.max_block(max_block));
        plan.play(|scene| {
            scene.deliver(0, 1);
            scene.inject(ClusterFault::Pause(0, 5 * SECOND));
            let (accepted, _) = scene.flood(0, ms(10));
            let numbers = [(); 2].map(|()| scene.world.send_waiting(&scene.orders, kilobyte_to(0)).0);
            let count = |world: &World| world.history.borrow().accepted().count() - accepted - 1;
            assert!(
                !scene.run_until(wait - ms(20), |it| count(it) > 0) && scene.run_until(ms(40), |it| count(it) == 2)
            );
            scene.await_delivery(&numbers);
        });
    }
}

#[test]
fn a_sender_with_less_patience_passes_one_that_is_held_back() {
    let impatient = |it: Builder| it.topic_settings(EVENTS, TopicSettings::new().max_block(ms(100)));
    let topics = vec![(ORDERS, TopicConfig::new(1)), (EVENTS, TopicConfig::new(1))];
    Plan { nodes: 1, topics, ..limited() }.with(impatient).play(|scene| {
        let events = scene.open(EVENTS).unwrap();
        scene.deliver(0, 1);
        scene.inject(ClusterFault::Pause(0, 5 * SECOND));
        scene.flood(0, ms(10));
        let (first, _) = scene.world.send_waiting(&scene.orders, kilobyte_to(0));
        let (second, _) = scene.world.send_waiting(&events, RecordSpec::to(EVENTS, 0));
        scene.run_for(ms(200));
        assert!(scene.refusal(second).is_none());
        scene.await_delivery(&[first, second]);
    });
}

#[test]
fn the_least_limit_still_admits_a_record_with_a_token() {
    limited().with(|producer| producer.max_backlog(1)).play(|scene| {
        let number = scene.produce(RecordSpec { has_token: true, ..kilobyte_to(0) });
        scene.await_delivery(&[number]);
    });
}
