//! Topics that are opened without a broker, and topics that are closed.

use super::*;
use crate::TopicSettings;
use crate::broker::model::TopicConfig;
use crate::simulation::plan::EVENTS;
use crate::simulation::transactions::Ending;

#[test]
fn records_that_were_sent_in_an_outage_reach_their_partitions_in_order() {
    start_in_outage(Plan::default().with(|producer| producer.shards(2)), 3 * SECOND, |scene| {
        let mut numbers = Vec::new();
        while scene.now() < 5 * SECOND {
            let spec = RecordSpec { has_token: true, ..RecordSpec::to(ORDERS, numbers.len() as u32 % 3) };
            numbers.push(scene.produce(spec));
            scene.run_for(ms(3));
        }
        scene.await_delivery(&numbers);
        for partition in 0..3 {
            assert!(scene.numbers_in(partition).into_iter().eq((partition as usize..numbers.len()).step_by(3)));
        }
    });
}

#[test]
fn a_key_that_was_sent_in_an_outage_lands_where_it_otherwise_would() {
    let keyed = RecordSpec { partition: None, ..RecordSpec::to(ORDERS, 0) };
    let mut layouts = Vec::new();
    let mut send = |scene: &mut Scene| {
        let numbers: Vec<_> = (0..40).map(|_| scene.produce(keyed)).collect();
        scene.await_delivery(&numbers);
        layouts.push([0, 1, 2].map(|partition| scene.numbers_in(partition)));
    };
    Plan::default().play(&mut send);
    start_in_outage(Plan::default(), SECOND, &mut send);
    assert_eq!(layouts[0], layouts[1]);
}

#[test]
fn a_buffer_that_filled_up_in_an_outage_drains() {
    start_in_outage(Plan::default(), SECOND, |scene| {
        let accepted = scene.fill(1);
        assert!((700..=768).contains(&accepted), "{accepted}");
        let waiting = scene.world.send_waiting(&scene.orders, kilobyte_to(1)).0;
        scene.await_delivery(&(0..accepted).chain([waiting]).collect::<Vec<_>>());
    });
}

/// Sends records of `size` until one is refused, and then small ones. Returns those that were accepted.
fn fill_from(scene: &mut Scene, topic: &Topic, spec: RecordSpec, size: usize) -> Vec<usize> {
    let mut send = |size| Some(scene.send(topic, spec.of_size(size))).filter(|&it| scene.refusal(it).is_none());
    [size, 500].into_iter().flat_map(|size| Vec::from_iter(std::iter::from_fn(|| send(size)))).collect()
}

#[test]
fn topics_that_filled_the_buffer_in_an_outage_leave_each_other_room_to_be_moved() {
    const MEMORY: usize = 256 << 10;
    for (reserved, is_reserving_first) in [16 << 10, 96 << 10].into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let topics = vec![(ORDERS, TopicConfig::new(1)), (EVENTS, TopicConfig::new(1))];
        let reserving = TopicSettings::new().reserved_memory(reserved);
        let plan =
            Plan { topics, ..Plan::default() }.with(|it| it.buffer_memory(MEMORY).topic_settings(ORDERS, reserving));
        start_in_outage(plan, SECOND, |scene| {
            let mut topics =
                [(scene.open_now(EVENTS), EVENTS, MEMORY - reserved), (scene.orders.clone(), ORDERS, MEMORY)];
            topics.rotate_left(usize::from(is_reserving_first));
            let accepted = topics.map(|(topic, name, usable)| {
                fill_from(scene, &topic, RecordSpec { has_token: true, ..RecordSpec::to(name, 0) }, usable / 5 - 200)
            });
            assert!(!accepted[usize::from(!is_reserving_first)].is_empty(), "the reservation holds");
            scene.await_delivery(&accepted.concat());
        });
    }
}

#[test]
fn the_largest_unassigned_record_can_be_moved_in_a_small_buffer() {
    for memory in (16..=24).map(|kib| kib << 10) {
        start_in_outage(Plan::default().with(|producer| producer.buffer_memory(memory)), SECOND, |scene| {
            let (orders, spec) = (scene.orders.clone(), RecordSpec { has_token: true, ..RecordSpec::to(ORDERS, 0) });
            let accepted = fill_from(scene, &orders, spec, memory / 5 - 100);
            assert!(!accepted.is_empty());
            scene.await_delivery(&accepted);
        });
    }
}

#[test]
fn a_record_for_a_partition_that_turns_out_not_to_exist_fails_alone() {
    start_in_outage(Plan::default(), SECOND, |scene| {
        let numbers = [0, 7, 0].map(|partition| scene.produce(RecordSpec::to(ORDERS, partition)));
        let error = scene.await_failure(numbers[1]);
        assert!(matches!(error.cause(), Error::InvalidPartition { partition: 7, partitions: 3, .. }), "{error}");
        scene.await_delivery(&[numbers[0], numbers[2]]);
    });
}

#[test]
fn unassigned_records_time_out_with_the_reason_for_the_outage() {
    start_in_outage(Plan::default().with(|producer| producer.delivery_timeout(2 * SECOND)), FOR_GOOD, |scene| {
        let number = scene.produce(RecordSpec::to(ORDERS, 0));
        let error = scene.await_failure(number).to_string();
        assert!(error.starts_with("not written") && error.contains("refused"), "{error}");
    });
}

#[test]
fn a_flush_and_a_close_wait_for_unassigned_records() {
    for closes in [false, true] {
        start_in_outage(Plan::default().with(|producer| producer.shards(3).linger(5 * SECOND)), SECOND, |scene| {
            (0..3).for_each(|partition| _ = scene.produce_to(partition, 1));
            let task = if closes { scene.begin_close(10 * SECOND) } else { scene.flush() };
            assert!(scene.run_until(3 * SECOND, |world| world.is_finished(task)));
            assert_eq!([0, 1, 2].map(|partition| scene.numbers_in(partition)), [[0], [1], [2]]);
        });
    }
}

#[test]
fn a_topic_that_never_appears_does_not_keep_the_close_from_flushing_the_others() {
    Plan::default().with(|producer| producer.linger(5 * SECOND)).play(|scene| {
        let missing = scene.open_now(EVENTS);
        let (lost, kept) = (scene.send(&missing, RecordSpec::to(EVENTS, 0)), scene.produce_to(0, 1));
        scene.begin_close(SECOND);
        scene.await_delivery(&kept);
        assert!(!scene.await_failure(lost).possibly_written());
    });
}

fn close_orders(scene: &mut Scene) -> Result<(), Error> {
    scene.world.block_on(scene.orders.close())
}

#[test]
fn a_closed_topic_is_flushed_refuses_records_and_is_not_asked_about() {
    let topics = vec![(ORDERS, TopicConfig::new(3)), (EVENTS, TopicConfig::new(1))];
    Plan { topics, ..Plan::default() }.with(|producer| producer.shards(2).linger(5 * SECOND)).play(|scene| {
        let _events = scene.open(EVENTS).unwrap();
        scene.produce_to(1, 2);
        close_orders(scene).unwrap();
        assert_eq!(scene.numbers_in(1), [0, 1]);
        let late = scene.produce(RecordSpec::to(ORDERS, 1));
        assert!(matches!(scene.refusal(late), Some(Error::TopicClosed)));
        close_orders(scene).unwrap();

        let (asked, age) = (scene.seen.len(), scene.settings.client.metadata_max_age);
        scene.run_for(age + SECOND);
        assert!(scene.seen[asked..].iter().any(|seen| seen.mentions(EVENTS)));
        assert!(!scene.seen[asked..].iter().any(|seen| seen.mentions(ORDERS)));
        assert!(scene.producer.metrics().topics.iter().map(|topic| &topic.name).eq([EVENTS]));
    });
}

#[test]
fn a_topic_that_is_opened_again_does_not_repeat_its_sequences() {
    for first_epoch in [0, i16::MAX - 3] {
        Plan { first_epoch, ..Plan::default() }.with(|producer| producer.shards(2)).play(|scene| {
            for _ in 0..5 {
                scene.deliver(0, 1);
                close_orders(scene).unwrap();
                scene.orders = scene.open(ORDERS).unwrap();
            }
            assert_eq!(scene.numbers_in(0), [0, 1, 2, 3, 4]);
            assert_eq!(scene.batches().len(), 5);
        });
    }
}

#[test]
fn a_transactional_producer_closes_topics_between_its_transactions() {
    for v2 in [false, true] {
        Plan::default().with_transactions(v2).play(|scene| {
            for _ in 0..3 {
                scene.begin().unwrap();
                scene.deliver(0, 1);
                assert!(matches!(close_orders(scene), Err(Error::Misuse(_))));
                scene.end_and_wait(Ending::Commit).unwrap();
                close_orders(scene).unwrap();
                scene.orders = scene.open(ORDERS).unwrap();
            }
            assert_eq!(scene.numbers_in(0), [0, 1, 2]);
        });
    }
}

#[test]
fn a_flush_that_is_awaited_only_after_the_close_tells_what_that_did() {
    start_in_outage(Plan::default(), SECOND, |scene| {
        scene.produce_to(0, 1);
        let flush = scene.producer.flush();
        scene.close(10 * SECOND).unwrap();
        scene.block_on(flush).unwrap();
    });
}

#[test]
fn records_that_are_sent_before_their_shard_has_heard_of_the_topic_leave_room_to_be_moved() {
    for seed in 0..10 {
        Plan { nodes: 1, ..Plan::default() }.play(|scene| {
            scene.rng.seed(seed);
            close_orders(scene).unwrap();
            scene.orders = scene.open_now(ORDERS);
            let accepted = scene.fill(0);
            scene.await_delivery(&(0..accepted).collect::<Vec<_>>());
        });
    }
}
