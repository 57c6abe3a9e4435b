//! Topics that grow, vanish, or are made again.

use super::*;
use crate::Acks;
use crate::broker::model::{Settings, TopicConfig};

#[test]
fn added_partitions_are_used_after_the_next_refresh() {
    Plan::default().with(|producer| producer.shards(2)).play(|scene| {
        (0..2).for_each(|_| scene.inject(ClusterFault::AddPartition(ORDERS)));
        let age = scene.settings.client.metadata_max_age;
        scene.run_for(age + SECOND);
        assert_eq!(scene.orders.partition_count(), 5);
        (0..5).for_each(|partition| _ = scene.deliver(partition, 1));
    });
}

#[test]
fn a_topic_that_is_made_again_is_found_despite_its_lower_epochs() {
    // With ids in both requests, in Metadata alone, and in neither.
    for (produce, metadata) in [(13, 13), (12, 12), (9, 9)] {
        for acks in [Acks::All, Acks::None] {
            let version_caps = vec![(Api::Produce, produce), (Api::Metadata, metadata)];
            Plan { version_caps, ..Plan::default() }.with(|producer| producer.acks(acks)).play(|scene| {
                for remake in [false, true] {
                    scene.inject(if remake {
                        ClusterFault::Remake(ORDERS, ms(0), 3)
                    } else {
                        ClusterFault::Elect((ORDERS, 0), 1)
                    });
                    scene.deliver(0, 1);
                    scene.run_for(SECOND);
                    scene.deliver(0, 1);
                    scene.run_for(SECOND);
                }
                assert_eq!(scene.numbers_in(0).last(), Some(&3), "{produce} {acks:?}");
                assert!(scene.seen.iter().all(|seen| seen.api != Api::Produce || seen.version == produce));
            });
        }
    }
}

#[test]
fn a_topic_that_is_made_again_may_have_fewer_partitions() {
    Plan::default().play(|scene| {
        scene.deliver(0, 1);
        scene.inject(ClusterFault::Remake(ORDERS, SECOND, 1));
        scene.deliver(0, 1);
        assert_eq!(scene.orders.partition_count(), 1);
    });
}

#[test]
fn records_without_a_key_leave_the_partitions_that_have_vanished() {
    // With topic ids and without.
    for (seed, version) in (0..8).zip([13, 9].into_iter().cycle()) {
        let version_caps = vec![(Api::Produce, version), (Api::Metadata, version)];
        Plan { topics: vec![(ORDERS, TopicConfig::new(12))], version_caps, ..Plan::default() }.play(|scene| {
            scene.rng.seed(seed);
            let keyless = RecordSpec { partition: None, has_key: false, ..RecordSpec::to(ORDERS, 0) };
            let first = scene.produce(keyless);
            scene.await_delivery(&[first]);
            scene.run_for(3 * SECOND);
            scene.inject(ClusterFault::Remake(ORDERS, ms(0), 1));
            for _ in 0..600 {
                scene.run_for(ms(2));
                scene.produce(keyless);
            }
            scene.settle();
            assert!(scene.numbers_in(0).len() >= 594, "{} with v{version}", scene.numbers_in(0).len());
            assert!(scene.orders.partition_count() == 1 || scene.numbers_in(0).len() == 600);
        });
    }
}

#[test]
fn opening_a_topic_again_tells_its_count_as_it_is_now() {
    Plan::default().play(|scene| {
        scene.inject(ClusterFault::AddPartition(ORDERS));
        assert_eq!((scene.open(ORDERS).unwrap().partition_count(), scene.orders.partition_count()), (4, 4));
        (0..3).for_each(|node| scene.inject(ClusterFault::Stop(node, 10 * SECOND)));
        assert_eq!(scene.open(ORDERS).unwrap().partition_count(), 4, "what is known has to do");
    });
}

#[test]
fn stale_metadata_does_not_refuse_a_new_partition() {
    Plan::default().play(|scene| {
        scene.inject(ClusterFault::AddPartition(ORDERS));
        let [added, absent] = [3, 4].map(|it| scene.world.send_waiting(&scene.orders, RecordSpec::to(ORDERS, it)).0);
        scene.await_delivery(&[added]);
        scene.settle();
        assert!(matches!(scene.refusal(absent), Some(Error::InvalidPartition { partitions: 4, .. })));

        // A send that cannot wait asks for the next one.
        scene.run_for(5 * SECOND);
        scene.inject(ClusterFault::AddPartition(ORDERS));
        scene.produce_to(4, 1);
        scene.run_for(ms(20));
        scene.deliver(4, 1);
    });
}

#[test]
fn only_a_send_or_an_open_creates_a_topic() {
    Plan { cluster: Settings::default(), ..Plan::default() }.play(|scene| {
        let exists = |scene: &Scene| scene.cluster.partition_count(ORDERS).is_some();
        scene.cluster.delete_topic(ORDERS).unwrap();
        scene.open("other").unwrap();
        let age = scene.settings.client.metadata_max_age;
        scene.run_for(3 * age);
        assert!(!exists(scene));
        scene.open(ORDERS).unwrap();

        scene.cluster.delete_topic(ORDERS).unwrap();
        scene.run_for(3 * age);
        assert!(!exists(scene));
        scene.deliver(0, 1);
    });
}

#[test]
fn batches_grow_back_after_the_topics_limit_is_raised() {
    Plan::default().play(|scene| {
        let batches_for_a_hundred = |scene: &mut Scene| {
            let before = scene.batches().len();
            scene.deliver(0, 100);
            scene.batches().len() - before
        };
        scene.script(&[Fault::Error(10)]);
        scene.deliver(0, 10);
        assert!(batches_for_a_hundred(scene) > 10);
        scene.run_for(41 * SECOND);
        assert_eq!(batches_for_a_hundred(scene), 1);
    });
}

#[test]
fn a_short_max_block_does_not_limit_opening() {
    Plan { latency: ms(30), ..Plan::default() }.with(|producer| producer.max_block(ms(2))).play(|scene| {
        scene.deliver(0, 1);
    });
    let mut plan = Plan::default();
    plan.producer.settings.api_timeout = Some(3 * SECOND);
    plan.play(|scene| {
        assert!(scene.open("absent").unwrap_err().to_string().starts_with("default.api.timeout.ms passed after 3s"));
    });
}

#[test]
fn opening_a_topic_for_each_record_neither_floods_the_brokers_nor_waits_out_an_outage() {
    Plan::default().play(|scene| {
        let before = scene.cluster.request_count(Api::Metadata);
        (0..500).for_each(|_| _ = scene.open(ORDERS).unwrap());
        assert_eq!(scene.cluster.request_count(Api::Metadata) - before, 10);

        (0..3).for_each(|node| scene.inject(ClusterFault::Stop(node, 60 * SECOND)));
        scene.run_for(SECOND);
        let start = scene.now();
        (0..10).for_each(|_| _ = scene.open(ORDERS).unwrap());
        assert!(scene.now() - start < 3 * SECOND);
    });
}

#[test]
fn a_users_refresh_does_not_end_the_backoff_of_those_that_follow() {
    Plan::default().play(|scene| {
        scene.inject(ClusterFault::Stop(0, 60 * SECOND));
        scene.produce_to(0, 1);
        scene.run_for(SECOND);
        let (before, first) = (scene.cluster.request_count(Api::Metadata), scene.producer.topic(ORDERS));
        scene.run_for(Duration::from_micros(500));
        scene.open(ORDERS).unwrap();
        scene.block_on(first).unwrap();
        scene.run_for(5 * SECOND);
        assert!(scene.cluster.request_count(Api::Metadata) - before < 30);
    });
}
