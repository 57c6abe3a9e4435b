//! A sender that stops in the middle of a record holds up its own partition, and nothing else.

use super::*;

#[test]
fn a_stuck_serializer_does_not_hold_up_the_deadline_of_others() {
    Plan::default().with(|producer| producer.delivery_timeout(SECOND)).play(|scene| {
        scene.produce_to(0, 1);
        scene.world.send_in_place(&scene.orders, RecordSpec::to(ORDERS, 0), |world| {
            world.run_for(ms(1010));
            assert!(world.history.borrow().records[0].failure().is_some());
            true
        });
        let error = scene.await_failure(1);
        assert!(!error.possibly_written() && error.to_string().contains("serializer had not finished"), "{error}");
        scene.deliver(0, 1);
    });
}

#[test]
fn the_records_behind_a_stuck_serializer_leave_memory_for_other_partitions() {
    // With one broker, the shares of brokers protect nothing.
    for batch_size in [0, 10_000, 256 << 10] {
        Plan { nodes: 1, ..Plan::default() }.with(|producer| producer.batch_size(batch_size)).play(|scene| {
            let (orders, mut behind) = (scene.orders.clone(), Vec::new());
            scene.send_in_place(&orders, RecordSpec::to(ORDERS, 0), |world| {
                // The shard gets no turn, as when it has lost its core.
                let is_accepted =
                    |world: &World, number: usize| world.history.borrow().records[number].refusal.is_none();
                behind.extend(std::iter::from_fn(|| {
                    Some(world.send(&orders, kilobyte_to(0))).filter(|&it| is_accepted(world, it))
                }));
                behind.push(world.send_waiting(&orders, kilobyte_to(0)).0);
                let (spec, mut writer) = (RecordSpec { writer: Some(1), ..kilobyte_to(0) }, orders.writer());
                let number = world.begin_send(spec);
                behind.push(world.follow(number, Ok(writer.try_send_tracked(spec.record(number)).unwrap())));
                for _ in 0..100 {
                    let number = world.send(&orders, kilobyte_to(1));
                    world.run_for(ms(10));
                    assert!(world.history.borrow().records[number].outcome.is_some(), "batch.size={batch_size}");
                }
                true
            });
            assert!(behind.len() > 200, "{}", behind.len());
            scene.await_delivery(&behind);
        });
    }
}

#[test]
fn deadlines_hold_wherever_a_sender_stops_before_announcing_a_batch() {
    // Its record opens the partition's first batch, or seals a full one too.
    for (records_before, nth) in [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (1, 3)] {
        let settings = |producer: Builder| producer.delivery_timeout(12 * SECOND).batch_size(1500);
        Plan::default().with(settings).play(|scene| {
            let (orders, mut has_stopped) = (scene.orders.clone(), false);
            scene.run_for(ms(100));
            (0..records_before).for_each(|_| _ = scene.produce(kilobyte_to(0)));
            scene.send_preempted(&orders, kilobyte_to(0), nth, |world| {
                world.send(&orders, RecordSpec::to(ORDERS, 0));
                world.run_for(13 * SECOND + check::SLACK);
                assert!(world.history.borrow().is_settled(), "{records_before} {nth}");
                assert!((2..=3).contains(&world.producer.metrics().total().records_failed));
                let later = world.send(&orders, RecordSpec::to(ORDERS, 0));
                world.run_for(ms(20));
                let outcome = world.history.borrow().records[later].outcome.clone();
                has_stopped = matches!(outcome, Some((RecordOutcome::Delivered { .. }, _)));
            });
            assert!(has_stopped, "{records_before} {nth}");
        });
    }
}

#[test]
fn a_commit_that_rings_no_doorbell_is_found_within_20_ms() {
    for stopped in [ms(10), ms(300)] {
        Plan::default().play(|scene| {
            let orders = scene.orders.clone();
            scene.deliver(0, 1);
            scene.produce_to(0, 1);
            let last = scene.send_preempted(&orders, RecordSpec::to(ORDERS, 0), 0, |world| {
                world.run_for(stopped);
                assert!(world.history.borrow().records[1].outcome.is_none());
            });
            scene.run_for(stopped.min(ms(20)) + ms(5));
            assert!(matches!(scene.history.borrow().records[last].outcome, Some((RecordOutcome::Delivered { .. }, _))));
        });
    }
}

#[test]
fn the_close_does_not_wait_for_a_sender_that_has_not_announced_its_batch() {
    let plan = Plan::default();
    let mut world = World::new(&plan, fastrand::Rng::with_seed(1));
    let (orders, mut has_closed) = (world.open(ORDERS).unwrap(), false);
    world.send_preempted(&orders, RecordSpec::to(ORDERS, 0), 0, |world| {
        world.send(&orders, RecordSpec::to(ORDERS, 0));
        has_closed = matches!(world.close(SECOND), Err(Error::Undelivered { .. }));
    });
    assert!(has_closed);
    world.settle();
}

#[test]
fn a_topic_that_is_refused_spares_a_batch_that_is_still_being_written() {
    Plan::default().play(|scene| {
        let (orders, earlier) = (scene.orders.clone(), scene.produce_to(0, 1)[0]);
        let slow = scene.send_in_place(&orders, RecordSpec::to(ORDERS, 0), |world| {
            world.inject(ClusterFault::Request(Api::Metadata, Fault::Error(29), 1));
            world.open(ORDERS).unwrap_err();
            world.run_for(ms(20));
            true
        });
        scene.await_delivery(&[earlier, slow]);
    });
}
