//! Connections that are throttled, idle, half open, hard to make, or that bring nonsense.

use super::*;
use crate::simulation::world::{Damage, Sites};

#[test]
fn a_throttled_connection_pauses_without_timing_out() {
    Plan::unbatched().with(|producer| producer.request_timeout(SECOND)).play(|scene| {
        scene.deliver(0, 1);
        scene.inject(ClusterFault::Throttle(3 * SECOND, ms(100)));
        let numbers = scene.produce_to(0, 8);
        scene.run_for(2 * SECOND);
        assert_eq!(scene.producer.metrics().total().requests, 1 + 5, "nothing is sent during the pause");
        scene.await_delivery(&numbers);
        let times: Vec<_> = scene.seen.iter().filter(|seen| seen.api == Api::Produce).map(|seen| seen.at).collect();
        assert!(times[8] - times[1] < ms(3020));
        let totals = scene.producer.metrics().total();
        assert_eq!((totals.throttle_ms, totals.retries, totals.connection_errors), (3000, 0, 0));
        assert_eq!(scene.producer.metrics().brokers.iter().map(|it| it.throttle_ms).max(), Some(3000));
    });
}

#[test]
fn an_absurd_throttle_time_does_not_silence_a_broker_for_good() {
    Plan::unbatched().with(|producer| producer.request_timeout(SECOND).delivery_timeout(5 * SECOND)).play(|scene| {
        scene.inject(ClusterFault::Throttle(ms(i32::MAX as u64), ms(100)));
        scene.deliver(0, 1);
        scene.run_for(5 * SECOND);
        scene.deliver(0, 1);
    });
}

#[test]
fn an_idle_producer_closes_its_connections_and_sleeps() {
    let mut plan = Plan::default();
    plan.producer.settings.client.metadata_max_age = FOR_GOOD;
    plan.play(|scene| {
        scene.deliver(0, 1);
        assert_eq!(scene.network.open_sockets(), 4);
        let (turns, idle) = (scene.turns, scene.settings.client.connection.max_idle);
        scene.run_for(2 * idle);
        assert_eq!(scene.network.open_sockets(), 0);
        // One in ten seconds, to look for a batch that nobody has announced.
        assert!(scene.turns - turns < 10 + 2 * idle.as_secs() / 10, "{} wake-ups", scene.turns - turns);
        assert!(scene.deliver(0, 1) < ms(20));
        assert_eq!(scene.producer.metrics().total().connection_errors, 0);
    });
}

#[test]
fn a_half_open_connection_is_replaced_after_the_request_timeout() {
    Plan::default().play(|scene| {
        scene.inject(ClusterFault::HalfOpen(0));
        let timeout = scene.settings.client.connection.request_timeout;
        assert!((timeout..timeout + SECOND).contains(&scene.deliver(0, 1)));
    });
}

#[test]
fn every_address_of_a_name_is_tried() {
    Plan { advertises_names: true, ..Plan::default() }.play(|scene| {
        scene.sites.decoys = vec![Sites::REFUSING, Sites::SILENT];
        // Node 0 is on IPv4, and node 1 on IPv6.
        for node in 0..2 {
            scene.inject(ClusterFault::Reset(node));
            scene.run_for(SECOND);
            assert!(scene.deliver(node, 1) < scene.settings.client.connection.setup_timeout + SECOND);
        }
        assert_eq!(scene.producer.metrics().total().connection_errors, 2, "only the resets count");
    });
}

#[test]
fn an_ipv6_address_can_be_the_bootstrap_server() {
    let mut plan = Plan::default();
    plan.producer.settings.client.bootstrap_servers = "[2001:db8::1]:9092".into();
    plan.play(|scene| {
        assert_eq!(scene.seen[0].node, 1);
        scene.deliver(1, 1);
    });
}

#[test]
fn a_bad_reply_closes_its_connection_with_a_clear_error() {
    let words =
        ["is malformed", "bytes after its end", "answers another request", "limit is 16777728", "request.timeout.ms"];
    for (damage, words) in Damage::NOTICEABLE.into_iter().zip(words) {
        Plan::default().with(|producer| producer.retries(0)).play(|scene| {
            scene.inject(ClusterFault::Reply(Api::Produce, damage));
            scene.produce_to(0, 1);
            let error = scene.await_failure(0);
            assert!(error.possibly_written() && error.to_string().contains(words), "{damage:?}: {error}");
            assert_eq!(scene.network.open_sockets(), 3);
            scene.deliver(0, 1);
        });
    }
}

#[test]
fn a_server_that_hangs_up_on_a_new_version_is_asked_in_the_oldest() {
    let plan = Plan { version_caps: vec![(Api::ApiVersions, 2)], ..Plan::default() };
    let mut world = World::new(&plan, fastrand::Rng::with_seed(1));
    world.network.quirk = Some(|_, request, _| request.api != Api::ApiVersions || request.version == 0);
    let mut scene = Scene { orders: world.open(ORDERS).unwrap(), world, plan };
    assert!(scene.deliver(0, 1) < SECOND);
    scene.inject(ClusterFault::Reset(0));
    scene.run_for(SECOND);
    assert!(scene.deliver(0, 1) < ms(20), "it is remembered");
}

#[test]
fn a_throttle_in_any_reply_is_honoured() {
    Plan { nodes: 1, ..Plan::default() }.play(|scene| {
        scene.network.quirk = Some(|_, request, reply| {
            if request.api == Api::Metadata {
                reply[9..13].copy_from_slice(&700i32.to_be_bytes());
            }
            true
        });
        (0..2).for_each(|_| _ = scene.open(ORDERS).unwrap());
        let times: Vec<_> = scene.seen.iter().filter(|seen| seen.api == Api::Metadata).map(|seen| seen.at).collect();
        assert!(times[times.len() - 1] - times[times.len() - 2] >= ms(700), "{times:?}");
    });
}
