//! What each error code leads to, and what the outcome then says.

use super::*;
use crate::ErrorCode;
use crate::broker::model::TopicConfig;
use crate::simulation::faults::{DUPLICATE_SEQUENCE, LAST_CODE, PASSING_CODES, PASSING_CODES_AFTER_APPEND};

#[test]
fn every_error_code_gets_its_action() {
    let also_overcome =
        [10, 14, 15, 16, 18, 32, 41, 45, 51, 59, 70, 71, 72, 78, 80, 83, 84, 87, 88, 89, 106, 122, 123, 129, 133];
    let refused_before_append = [17, 21, 29, 31, 35, 42, 43, 44, 47, 48, 49, 53, 76, 90, 120];
    // Each code meets a new producer, because one that has split a batch makes smaller ones from then on.
    for code in (-1..=LAST_CODE).filter(|code| ![0, DUPLICATE_SEQUENCE].contains(code)) {
        Plan::default().play(|scene| {
            scene.script(&[Fault::Error(code)]);
            let numbers = scene.produce_to(0, 2);
            if PASSING_CODES.contains(&code) || also_overcome.contains(&code) {
                scene.await_delivery(&numbers);
            } else {
                let error = scene.await_failure(numbers[1]);
                assert_eq!(error.cause().code().map(ErrorCode::number), Some(code));
                assert!(!error.to_string().contains("answered error"), "{code} has no name");
                assert!(!(error.possibly_written() && refused_before_append.contains(&code)), "{error}");
            }
        });
    }
}

#[test]
fn an_error_that_can_follow_the_append_says_possibly_written() {
    Plan::default().with(|producer| producer.retries(0)).play(|scene| {
        for code in PASSING_CODES_AFTER_APPEND.into_iter().chain([-1, 999]) {
            scene.script(&[Fault::ErrorAfter(code)]);
            let number = scene.produce_to(0, 1)[0];
            assert!(scene.await_failure(number).possibly_written(), "{code}");
        }
    });
}

#[test]
fn a_later_refusal_does_not_clear_an_earlier_doubt() {
    Plan::default().play(|scene| {
        scene.script(&[Fault::ErrorAfter(7), Fault::Error(29)]);
        let number = scene.produce_to(0, 1)[0];
        assert!(scene.await_failure(number).possibly_written());
    });
}

#[test]
fn an_expired_record_names_what_stood_in_its_way() {
    Plan::default().with(|producer| producer.delivery_timeout(2 * SECOND)).play(|scene| {
        scene.inject(ClusterFault::Request(Api::Produce, Fault::Error(19), usize::MAX));
        let number = scene.produce_to(0, 1)[0];
        assert_eq!(
            scene.await_failure(number).to_string(),
            "not written: delivery.timeout.ms passed after 2s; the last problem: the broker answered NOT_ENOUGH_REPLICAS"
        );
        assert!(scene.route().len() < 8, "retries back off");
    });
}

#[test]
fn an_absent_topic_fails_to_open_and_says_why() {
    Plan::default().with(|producer| producer.max_block(SECOND)).play(|scene| {
        assert_eq!(scene.open("absent").unwrap_err().code(), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
        scene.deliver(0, 1);
    });
}

#[test]
fn a_batch_that_is_too_large_is_halved_until_it_fits_and_a_huge_record_fails_alone() {
    let topics = vec![(ORDERS, TopicConfig::new(1).max_message_bytes(1000))];
    Plan { topics, ..Plan::default() }.play(|scene| {
        let mut fitting = scene.produce_to(0, 200);
        let huge = scene.produce(RecordSpec::to(ORDERS, 0).of_size(2000));
        fitting.extend(scene.produce_to(0, 200));
        scene.await_delivery(&fitting);
        let error = scene.await_failure(huge);
        assert_eq!((error.cause().code(), error.possibly_written()), (Some(ErrorCode::MESSAGE_TOO_LARGE), false));
        assert_eq!(scene.numbers_in(0), fitting);
    });
}

#[test]
fn only_the_culprits_of_a_refused_batch_fail() {
    // Before version 8 the reply does not name them.
    for version in [7, 13] {
        let topics = vec![(ORDERS, TopicConfig::new(1).compacted(true))];
        Plan { topics, version_caps: vec![(Api::Produce, version)], ..Plan::default() }.play(|scene| {
            (0..8).for_each(|number| {
                _ = scene.produce(RecordSpec { has_key: number % 3 != 2, ..RecordSpec::to(ORDERS, 0) })
            });
            scene.await_delivery(&[0, 1, 3, 4, 6, 7]);
            for culprit in [2, 5] {
                let error = scene.await_failure(culprit);
                assert_eq!((error.cause().code(), error.possibly_written()), (Some(ErrorCode::INVALID_RECORD), false));
                assert_eq!(error.to_string().contains("without a key"), version >= 8, "{error}");
            }
            assert_eq!(scene.route().len() == 2, version >= 8);
        });
    }
}

#[test]
fn each_record_has_nine_tenths_of_its_own_timeout_in_an_outage() {
    Plan { nodes: 1, ..Plan::default() }.with(|producer| producer.delivery_timeout(SECOND)).play(|scene| {
        scene.inject(ClusterFault::Stop(0, FOR_GOOD));
        let start = scene.now();
        for _ in 0..100 {
            scene.produce_to(0, 1);
            scene.run_for(ms(10));
        }
        scene.settle();
        for number in 0..100 {
            let had = scene.outcome_at(number) - (start + ms(10) * number as u32);
            assert!(had >= ms(900), "record {number} had {had:?}");
        }
    });
}

#[test]
fn a_refusal_names_the_size_the_setting_or_the_right_behind_it() {
    Plan::default().play(|scene| {
        scene.script(&[Fault::Error(10)]);
        scene.produce(kilobyte_to(0));
        let error = scene.await_failure(0).to_string();
        assert!(error.contains("takes 1078 bytes") && error.contains("max.message.bytes"), "{error}");
    });
    let mut world = World::new(&Plan::default(), fastrand::Rng::with_seed(1));
    world.inject(ClusterFault::Request(Api::InitProducerId, Fault::Error(31), 1));
    assert!(world.open(ORDERS).unwrap_err().to_string().contains("needs Write on a topic"));

    let plan = Plan::default().with_transactions(true).with(|producer| producer.transaction_timeout(FOR_GOOD));
    let mut world = World::new(&plan, fastrand::Rng::with_seed(1));
    let error = world.block_on(world.producer.begin()).unwrap_err().to_string();
    assert!(error.contains("transaction.timeout.ms is 3600000; the limit is the broker's transaction.max"), "{error}");
}

#[test]
fn retries_count_only_the_attempts_that_had_a_chance() {
    Plan::default().with(|producer| producer.retries(2)).play(|scene| {
        scene.script(&[Fault::Error(19); 3]);
        scene.produce_to(0, 1);
        assert_eq!(
            (scene.await_failure(0).cause().code(), scene.route().len()),
            (Some(ErrorCode::NOT_ENOUGH_REPLICAS), 3)
        );
        // A split is no attempt.
        scene.script(&[Fault::Error(10), Fault::Error(19), Fault::Error(19)]);
        scene.deliver(0, 2);
    });
    // Nor is it one to be behind a batch that is retried, or behind one that has failed.
    for code in [19, 87] {
        Plan::unbatched().with(|producer| producer.retries(1)).play(|scene| {
            scene.deliver(0, 1);
            let first_again = if code == 19 { &[Fault::Pass][..] } else { &[] };
            scene.script(&[&[Fault::Error(code), Fault::Pass], first_again, &[Fault::Error(19)]].concat());
            let numbers = scene.produce_to(0, 2);
            scene.await_delivery(&numbers[1..]);
        });
    }
}

#[test]
fn a_batch_that_may_be_written_is_not_sent_again_without_its_invalid_record() {
    Plan::default().play(|scene| {
        scene.inject(ClusterFault::RefuseRetry((ORDERS, 0), 87));
        let numbers = scene.produce_to(0, 2);
        assert!(numbers.into_iter().all(|number| scene.await_failure(number).possibly_written()));
        assert_eq!(scene.route().len(), 2);
    });
}
