//! Records that come several to a linger, so that the shard opens their batches.

use super::*;
use crate::Record;
use crate::runtime::clock::SIMULATED_UNIX_MILLIS;
use crate::simulation::plan::EVENTS;
use crate::simulation::record::timestamp_of;
use crate::simulation::transactions::Ending;

impl Scene {
    /// Whether a batch is open once so many records have been delivered, and the write has let go of theirs.
    fn has_batch_behind(&mut self, records: usize) -> bool {
        self.deliver(0, records);
        self.run_for(ms(2));
        self.bytes_in_use() > 0
    }
}

#[test]
fn a_batch_stands_open_behind_a_flow_and_goes_with_its_linger_even_if_no_request_can_be_sent() {
    for throttle in [Duration::ZERO, 3 * SECOND] {
        Plan::default().play(|scene| {
            scene.deliver(0, 1);
            scene.inject(ClusterFault::Throttle(throttle, ms(100)));
            assert!(scene.has_batch_behind(10));
            let requests = scene.route().len();

            scene.run_for(ms(5));
            assert_eq!((scene.bytes_in_use(), scene.route().len()), (0, requests));
            assert_eq!(scene.producer.metrics().topics[0].oldest_record_us, 0);
        });
    }
}

#[test]
fn none_stands_open_where_it_would_be_of_no_use_or_in_the_way() {
    let reserving = crate::TopicSettings::new().reserved_memory(700 << 10);
    let plain = Plan::default;
    for (case, plan, records) in [
        ("few records", plain(), 3),
        ("timestamps that lie far apart", plain(), 100),
        ("a long linger", plain().with(|producer| producer.linger(ms(50))), 10),
        ("gapless", plain().with(|producer| producer.gapless(true)), 10),
        ("memory that is another's", plain().with(|producer| producer.topic_settings(EVENTS, reserving)), 10),
    ] {
        plan.play(|scene| {
            scene.deliver(0, 1);
            assert!(!scene.has_batch_behind(records), "{case}");
        });
    }
}

#[test]
fn none_stands_open_in_a_transaction() {
    Plan::default().with_transactions(true).play(|scene| {
        scene.begin().unwrap();
        scene.deliver(0, 1);
        assert!(!scene.has_batch_behind(10));
        scene.end_and_wait(Ending::Commit).unwrap();
    });
}

#[test]
fn a_base_timestamp_from_the_batch_before_is_kept_only_if_it_is_near() {
    for (records_elsewhere, is_kept) in [(0, true), (100, false)] {
        Plan::default().play(|scene| {
            scene.deliver(0, 1);
            scene.deliver(0, 11);
            // Each record's timestamp is 100 ms after the last.
            scene.produce_to(1, records_elsewhere);
            let first = scene.produce_to(0, 1);
            scene.await_delivery(&first);
            let batch = scene.batches().into_iter().rfind(|batch| batch.partition == 0).unwrap();
            assert_eq!(batch.base_timestamp != timestamp_of(first[0]), is_kept);
        });
    }
}

#[test]
fn a_sticky_sender_still_moves_on_after_a_batchs_worth() {
    Plan::default().with(|producer| producer.batch_size(4096)).play(|scene| {
        (0..3).for_each(|partition| _ = scene.deliver(partition, 1));
        // A linger's records fit one slab, so only the want of a batch makes the sender think again.
        let send = |_| {
            scene.run_for(Duration::from_micros(500));
            scene.produce(RecordSpec { partition: None, has_key: false, ..RecordSpec::to(ORDERS, 0) })
        };
        let numbers: Vec<_> = (0..2000).map(send).collect();
        scene.await_delivery(&numbers);
        let shares = [0, 1, 2].map(|partition| scene.numbers_in(partition).len());
        assert!(shares.iter().all(|&share| share > 200), "{shares:?}");
    });
}

#[test]
fn a_kept_place_is_given_up_when_another_sender_moves_the_sticky_choice() {
    // The history tells records by their timestamps, and these must share one.
    let (mut world, orders) = Plan::default().unchecked();
    SIMULATED_UNIX_MILLIS.set(Some(timestamp_of(0)));
    for partition in [0, 1, 0] {
        orders.router().topic.keyless.choices().iter().for_each(|choice| choice.move_to(partition));
        (0..5).for_each(|_| orders.try_send(Record::new("keyless")).unwrap());
    }
    SIMULATED_UNIX_MILLIS.set(None);
    world.run_for(SECOND);
    assert_eq!([0, 1, 2].map(|partition| world.log((ORDERS, partition)).records.len()), [10, 5, 0]);
}

#[test]
fn a_record_that_fills_such_a_batch_by_itself_does_not_linger() {
    // The first fits the batch's slab, and the second needs more.
    for bytes in [900, 9000] {
        Plan::default().with(|producer| producer.batch_size(800).linger(ms(10))).play(|scene| {
            scene.deliver(0, 1);
            scene.deliver(0, 5);
            assert!(scene.bytes_in_use() > 0);
            let (start, number) = (scene.now(), scene.produce(RecordSpec::to(ORDERS, 0).of_size(bytes)));
            scene.await_delivery(&[number]);
            assert!(scene.now() - start < ms(4), "{bytes} bytes took {:?}", scene.now() - start);
        });
    }
}
