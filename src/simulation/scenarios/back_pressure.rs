//! `max.backlog.bytes`: who is held back, and who still gets the whole buffer.

use super::*;
use crate::broker::model::TopicConfig;

const LIMIT: usize = 32 << 10;
const BUFFER: usize = 2 << 20;
/// The limit, as much again while the shard wakes, and five requests in flight.
const HELD_MAX: usize = 2 * LIMIT + 6 * 9000;

fn limited() -> Plan {
    Plan::default().with(|producer| producer.buffer_memory(BUFFER).batch_size(8000).max_backlog(LIMIT))
}

impl Scene {
    /// Keeps sending all that is accepted. Returns how many records that was, and the most memory in use.
    fn flood(&mut self, partitions: &[u32], span: Duration) -> (usize, usize) {
        let (end, mut accepted, mut most) = (self.now() + span, 0, 0);
        while self.now() < end {
            accepted += partitions.iter().map(|&partition| self.fill(partition)).sum::<usize>();
            most = most.max(self.bytes_in_use());
            self.run_for(ms(1) / 5);
        }
        (accepted, most)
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
            let (_, most) = scene.flood(&[0], ms(100));
            assert!(most <= held_max, "{most}");
            records = scene.numbers_in(0).len();
        });
        records
    };
    let unlimited = delivered(limited().with(|producer| producer.max_backlog(0)), BUFFER);
    let with_limit = delivered(limited(), HELD_MAX);
    assert!(unlimited > 1000 && with_limit >= unlimited * 95 / 100, "{with_limit} against {unlimited}");
}

#[test]
fn a_far_broker_finds_a_round_trips_worth_ready() {
    let delivered = |limit| {
        let (mut records, partitions) = (0, [0, 1, 2, 3, 4, 5, 6, 7]);
        let topics = vec![(ORDERS, TopicConfig::new(8))];
        Plan { latency: ms(20), nodes: 1, topics, ..limited() }.with(|it| it.max_backlog(limit)).play(|scene| {
            for _ in 0..600 {
                // Round the partitions, so that each has something for the next request.
                while partitions.iter().all(|&partition| scene.limit_that_refuses(partition).is_none()) {}
                scene.run_for(ms(1));
            }
            records = partitions.iter().map(|&partition| scene.numbers_in(partition).len()).sum();
        });
        records
    };
    let (with_limit, without) = (delivered(LIMIT), delivered(0));
    assert!(with_limit >= without * 8 / 10, "{with_limit} against {without}");
}

#[test]
fn one_brokers_backlog_does_not_hold_back_anothers_senders() {
    limited().play(|scene| {
        scene.inject(ClusterFault::Slow(0, ms(100), 10 * SECOND));
        scene.flood(&[0], ms(50));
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
fn a_broker_that_stops_gets_its_whole_share_and_senders_then_wait_by_steps() {
    let outage = 3 * SECOND;
    let refusing = ClusterFault::Batch((ORDERS, 0), Fault::Error(19), 8);
    for (fault, patience) in
        [(ClusterFault::Stop(0, outage), ms(200)), (refusing, ms(200)), (ClusterFault::Pause(0, outage), ms(1200))]
    {
        limited().play(|scene| {
            scene.deliver(0, 1);
            scene.inject(fault);
            let (_, most) = scene.flood(&[0], patience);
            assert!(most > BUFFER * 7 / 10, "{fault:?}: {most}");
            assert_eq!(scene.limit_that_refuses(0), Some("buffer.memory"));

            assert!(scene.run_until(20 * SECOND, |world| world.bytes_in_use() < BUFFER * 6 / 10));
            let (accepted, _) = scene.flood(&[0], ms(30));
            assert!(accepted > LIMIT / 1000 * 3 && scene.bytes_in_use() > 4 * HELD_MAX, "{fault:?}: {accepted}");
            scene.flood(&[0], ms(300));
            let (_, most) = scene.flood(&[0], ms(20));
            assert!(most <= HELD_MAX, "{fault:?}: {most}");
        });
    }
}

#[test]
fn a_waiting_sender_is_released_by_a_broker_that_goes_silent_and_never_fails_for_a_backlog() {
    for (max_block, wait) in [(60 * SECOND, SECOND), (ms(300), ms(300))] {
        limited().with(|producer| producer.max_block(max_block)).play(|scene| {
            scene.deliver(0, 1);
            scene.inject(ClusterFault::Pause(0, 5 * SECOND));
            let (accepted, _) = scene.flood(&[0], ms(10));
            let (number, _) = scene.world.send_waiting(&scene.orders, kilobyte_to(0));
            let is_accepted = |world: &World| world.history.borrow().accepted().count() == accepted + 2;
            assert!(!scene.run_until(wait - ms(20), is_accepted) && scene.run_until(ms(40), is_accepted));
            scene.await_delivery(&[number]);
        });
    }
}
