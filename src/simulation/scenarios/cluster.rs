//! Leaders, nodes and topics that change.

use super::*;
use crate::Acks;

fn freeze_metadata(scene: &mut Scene, span: Duration) {
    (0..3).for_each(|node| scene.inject(ClusterFault::StaleMetadata(node, span)));
}

#[test]
fn a_hint_finds_the_new_leader_at_once_and_stale_metadata_does_not_undo_it() {
    Plan::unbatched().play(|scene| {
        freeze_metadata(scene, FOR_GOOD);
        let refreshes = scene.cluster.request_count(Api::Metadata);
        scene.inject(ClusterFault::Elect((ORDERS, 0), 2));
        assert!(scene.deliver(0, 1) < ms(10), "no backoff");
        scene.run_for(SECOND);
        assert_eq!(scene.cluster.request_count(Api::Metadata), refreshes + 1);
        scene.deliver(0, 1);
        assert_eq!(scene.route(), [0, 2, 2]);
    });
}

#[test]
fn without_hints_metadata_finds_the_new_leader_past_a_stale_node() {
    for stale in 0..3 {
        Plan { version_caps: vec![(Api::Produce, 9)], ..Plan::default() }.play(|scene| {
            scene.inject(ClusterFault::StaleMetadata(stale, FOR_GOOD));
            scene.inject(ClusterFault::Elect((ORDERS, 0), 2));
            assert!(scene.deliver(0, 1) < 5 * SECOND);
        });
    }
}

#[test]
fn records_outlast_a_rolling_restart() {
    Plan::default().play(|scene| {
        for node in 0..3 {
            (0..3).for_each(|partition| _ = scene.produce_to(partition, 5));
            scene.run_for(ms(6));
            scene.inject(ClusterFault::Stop(node, 3 * SECOND));
            (0..3).for_each(|partition| _ = scene.produce_to(partition, 5));
            scene.run_for(4 * SECOND);
        }
        scene.await_delivery(&Vec::from_iter(0..90));
    });
}

#[test]
fn a_node_is_found_at_its_new_address() {
    for advertises_names in [false, true] {
        Plan { advertises_names, ..Plan::default() }.play(|scene| {
            scene.inject(ClusterFault::Relocate(1));
            assert!(scene.deliver(1, 1) < SECOND);
        });
    }
}

#[test]
fn the_bootstrap_servers_are_asked_again_when_every_node_has_moved() {
    Plan::default().play(|scene| {
        (0..3).for_each(|node| scene.inject(ClusterFault::Relocate(node)));
        assert!(scene.deliver(1, 1) < 2 * SECOND);
    });
}

#[test]
fn a_broker_can_demand_a_new_bootstrap() {
    Plan::default().play(|scene| {
        let handshakes = scene.cluster.request_count(Api::ApiVersions);
        scene.inject(ClusterFault::Request(Api::Metadata, Fault::Error(129), 1));
        scene.cluster.create_topic("other", crate::broker::TopicConfig::new(1)).unwrap();
        scene.open("other").unwrap();
        assert_eq!(scene.cluster.request_count(Api::ApiVersions), handshakes + 1);
    });
}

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
