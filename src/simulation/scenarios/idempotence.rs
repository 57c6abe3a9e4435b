//! Sequences and epochs, as the leader sees them.

use super::*;
use crate::broker::model::{Release, Settings};

#[test]
fn a_batch_whose_acknowledgement_was_lost_is_written_once() {
    Plan::unbatched().play(|scene| {
        scene.deliver(0, 1);
        scene.script(&[Fault::DropReply]);
        scene.deliver(0, 8);
        assert_eq!(scene.numbers_in(0), Vec::from_iter(0..9));
        assert_eq!(scene.cluster.counts().duplicate_batches, 1);
    });
}

#[test]
fn the_first_batch_goes_alone_and_then_five_are_in_flight() {
    Plan { latency: ms(20), ..Plan::unbatched() }.play(|scene| {
        scene.script(&[Fault::Error(6)]);
        let numbers = scene.produce_to(0, 10);
        scene.await_delivery(&numbers[..1]);
        assert_eq!(scene.sequences(), [(0, 0), (0, 0)]);
        scene.inject(ClusterFault::Slow(0, ms(400), ms(1000)));
        scene.run_for(ms(400));
        assert_eq!(scene.producer.metrics().total().requests, 2 + 5);
        scene.await_delivery(&numbers);
    });
}

#[test]
fn a_batch_goes_alone_again_only_after_a_long_pause() {
    Plan { latency: ms(20), ..Plan::unbatched() }.play(|scene| {
        scene.deliver(0, 1);
        for (pause, in_flight) in [(110 * SECOND, 5), (130 * SECOND, 1)] {
            scene.run_for(pause);
            scene.inject(ClusterFault::Slow(0, ms(400), ms(1000)));
            let (before, numbers) = (scene.producer.metrics().total().requests, scene.produce_to(0, 5));
            scene.run_for(ms(300));
            assert_eq!(scene.producer.metrics().total().requests - before, in_flight);
            scene.await_delivery(&numbers);
        }
    });
}

#[test]
fn a_batch_in_doubt_stays_within_the_leaders_memory_of_five() {
    Plan::unbatched().play(|scene| {
        scene.deliver(0, 1);
        scene.script(&[Fault::ErrorAfter(7), Fault::Pass, Fault::Pass, Fault::Pass, Fault::Pass, Fault::Error(19)]);
        scene.deliver(0, 20);
    });
}

#[test]
fn a_refused_batch_makes_its_successors_start_a_new_epoch() {
    Plan::unbatched().play(|scene| {
        scene.deliver(0, 1);
        scene.script(&[Fault::Error(29)]);
        scene.produce_to(0, 3);
        scene.await_delivery(&[2, 3]);
        assert!(!scene.await_failure(1).possibly_written());
        assert_eq!(scene.sequences(), [(0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 1)]);
    });
}

#[test]
fn a_new_producer_id_follows_the_last_epoch() {
    Plan { first_epoch: i16::MAX - 2, ..Plan::unbatched() }.play(|scene| {
        scene.script(&[Fault::Error(45), Fault::Error(45)]);
        scene.deliver(0, 1);
        let batches = scene.batches();
        assert_eq!(batches[1].epoch, i16::MAX - 1);
        assert!(batches[0].producer == batches[1].producer && batches[1].producer != batches[2].producer);
    });
}

#[test]
fn sequences_wrap_inside_a_batch_that_is_retried() {
    Plan { first_sequence: i32::MAX - 3, ..Plan::default() }.play(|scene| {
        scene.deliver(0, 2);
        scene.script(&[Fault::DropReply]);
        scene.deliver(0, 5);
        scene.deliver(0, 1);
        assert_eq!(scene.sequences(), [i32::MAX - 3, i32::MAX - 1, i32::MAX - 1, 3].map(|sequence| (0, sequence)));
    });
}

#[test]
fn a_batch_that_expires_in_flight_is_possibly_written_and_its_successor_is_delivered() {
    Plan::unbatched().with(|producer| producer.delivery_timeout(SECOND)).play(|scene| {
        scene.deliver(0, 1);
        scene.script(&[Fault::Delay(ms(1200))]);
        scene.produce_to(0, 1);
        scene.run_for(ms(500));
        scene.produce_to(0, 1);
        assert!(scene.await_failure(1).possibly_written());
        scene.await_delivery(&[2]);
        scene.deliver(0, 1);
        assert_eq!(scene.numbers_in(0), [0, 1, 2, 3]);
    });
}

#[test]
fn a_possibly_written_batch_is_never_resent_under_a_new_epoch() {
    Plan::unbatched().play(|scene| {
        scene.script(&[Fault::DropReply, Fault::Error(45)]);
        scene.produce_to(0, 1);
        assert!(scene.await_failure(0).possibly_written());
        scene.deliver(0, 1);
        assert_eq!(scene.numbers_in(0), [0, 1]);
    });
}

#[test]
fn the_sequences_of_a_batch_that_was_given_up_are_not_used_again() {
    Plan::unbatched().with(|producer| producer.delivery_timeout(ms(50))).play(|scene| {
        scene.script(&[Fault::ErrorAfter(7)]);
        scene.produce_to(0, 1);
        assert!(scene.await_failure(0).possibly_written());
        scene.deliver(0, 1);
        assert_eq!((scene.sequences(), scene.numbers_in(0)), (vec![(0, 0), (1, 0)], vec![0, 1]));
    });
}

#[test]
fn sequences_survive_a_reply_that_denies_the_topic() {
    Plan::unbatched().play(|scene| {
        scene.deliver(0, 2);
        scene.inject(ClusterFault::Request(Api::Metadata, Fault::Error(3), 1));
        scene.inject(ClusterFault::Reset(0));
        scene.run_for(SECOND);
        let asked = scene.cluster.request_count(Api::Metadata);
        scene.deliver(0, 2);
        assert!(scene.cluster.request_count(Api::Metadata) > asked, "the topic had been denied");
        assert_eq!(scene.sequences(), [(0, 0), (0, 1), (0, 2), (0, 3)]);
    });
}

#[test]
fn an_old_leader_that_has_forgotten_the_producer_gets_a_new_epoch() {
    let cluster = Settings { release: Release::Kafka2_1, ..Settings::default() };
    Plan { cluster, ..Plan::unbatched() }.play(|scene| {
        scene.deliver(0, 2);
        scene.inject(ClusterFault::Forget((ORDERS, 0), 0));
        scene.deliver(0, 3);
        assert_eq!(scene.numbers_in(0), [0, 1, 2, 3, 4]);
        assert_eq!(scene.sequences().last(), Some(&(1, 2)));
    });
}

#[test]
fn a_batch_that_an_election_cut_from_the_log_is_written_again() {
    Plan::unbatched().play(|scene| {
        scene.deliver(0, 1);
        scene.script(&[Fault::ErrorAfter(6)]);
        scene.produce_to(0, 1);
        scene.run_until(SECOND, |world| world.cluster.counts().records == 2);
        scene.inject(ClusterFault::FailOver((ORDERS, 0), 1, 0));
        assert_eq!(scene.numbers_in(0), [0]);
        scene.deliver(0, 1);
        assert_eq!(scene.numbers_in(0), [0, 1, 2]);
    });
}

#[test]
fn without_idempotence_a_retry_is_not_overtaken() {
    for in_flight in [1, 5] {
        Plan::unbatched().with(|producer| producer.idempotence(false).max_in_flight(in_flight)).play(|scene| {
            scene.deliver(0, 1);
            scene.script(&[Fault::ErrorAfter(6)]);
            let numbers = scene.produce_to(0, 3);
            scene.run_until(SECOND, |world| world.cluster.counts().records == 2);
            scene.inject(ClusterFault::Elect((ORDERS, 0), 1));
            scene.await_delivery(&numbers);
            assert_eq!(scene.numbers_in(0), [0, 1, 1, 2, 3]);
        });
    }
}

#[test]
fn a_backfill_keeps_its_order_when_the_leader_forgets_the_producer_at_once() {
    Plan { age_of_records: 48 * FOR_GOOD, ..Plan::unbatched() }.play(|scene| {
        scene.deliver(0, 1);
        scene.inject(ClusterFault::Forget((ORDERS, 0), 0));
        scene.script(&[Fault::Error(19)]);
        scene.deliver(0, 5);
        assert_eq!(scene.numbers_in(0), Vec::from_iter(0..6));
    });
}

#[test]
fn the_batches_behind_a_refused_one_go_again_at_once() {
    Plan::unbatched().with(|producer| producer.retries(1)).play(|scene| {
        scene.deliver(0, 1);
        scene.script(&[Fault::Error(87)]);
        scene.produce_to(0, 1);
        assert!(scene.deliver(0, 4) < ms(20));
    });
}

#[test]
fn a_producer_id_is_asked_for_with_a_backoff_and_its_refusal_is_named() {
    let mut world = World::new(&Plan::default().with(|it| it.max_block(10 * SECOND)), fastrand::Rng::with_seed(1));
    world.inject(ClusterFault::Request(Api::InitProducerId, Fault::Error(14), usize::MAX));
    assert_eq!(world.open(ORDERS).unwrap_err().code(), Some(crate::ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
    assert!((8..20).contains(&world.cluster.request_count(Api::InitProducerId)));
}

#[test]
fn a_topic_that_is_made_again_gets_a_new_epoch_from_sequence_zero() {
    Plan::default().play(|scene| {
        scene.deliver(0, 3);
        scene.inject(ClusterFault::Remake(ORDERS, ms(0), 3));
        scene.run_for(ms(1));
        scene.open(ORDERS).unwrap();
        scene.deliver(0, 1);
        assert_eq!(scene.sequences(), [(0, 0), (1, 0)]);
    });
}

#[test]
fn the_rest_of_a_batch_with_an_invalid_record_goes_straight_into_a_new_epoch() {
    let topics = vec![(ORDERS, crate::broker::TopicConfig::new(1).compacted(true))];
    Plan { topics, ..Plan::default() }.with(|producer| producer.retries(1)).play(|scene| {
        scene.deliver(0, 1);
        // The refusal is no attempt of the valid record's, so it has its one retry left.
        scene.script(&[Fault::Pass, Fault::Error(19)]);
        scene.produce(RecordSpec { has_key: false, ..RecordSpec::to(ORDERS, 0) });
        scene.deliver(0, 1);
        assert_eq!(scene.sequences(), [(0, 0), (0, 1), (1, 0), (1, 0)]);
    });
}

#[test]
fn a_batch_that_may_be_written_is_not_divided_for_a_slow_link() {
    Plan::default().play(|scene| {
        scene.script(&[Fault::Hang]);
        let numbers: Vec<_> = (0..100).map(|_| scene.produce(kilobyte_to(0))).collect();
        scene.await_delivery(&numbers);
        assert_eq!((scene.sequences(), scene.cluster.counts().duplicate_batches), (vec![(0, 0), (0, 0)], 1));
    });
}

#[test]
fn a_leader_that_is_still_loading_is_asked_again_in_the_same_epoch() {
    Plan::default().play(|scene| {
        // Such a leader does not know where its log starts.
        scene.network.quirk = Some(|_, request, reply| {
            if request.api == Api::Produce && reply[31..33] == [0, 59] {
                reply[49..57].fill(0xff);
            }
            true
        });
        scene.script(&[Fault::DropReply, Fault::Error(59)]);
        scene.deliver(0, 1);
        assert_eq!(scene.sequences(), [(0, 0); 3]);
    });
}
