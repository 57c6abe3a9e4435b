//! Links on which a request takes long, though nothing is wrong.

use super::*;
use crate::Acks;

fn link_of(bytes_per_second: u32) -> Plan {
    Plan { bytes_per_second: Some(bytes_per_second), nodes: 1, ..Plan::default() }.with(|it| it.buffer_memory(32 << 20))
}

impl Scene {
    fn deliver_kilobytes(&mut self, records: usize) {
        let numbers: Vec<_> = (0..records).map(|nth| self.produce(kilobyte_to(nth as u32 % 3))).collect();
        self.await_delivery(&numbers);
    }

    fn request_sizes(&self) -> Vec<i32> {
        let requests = self.seen.iter().filter(|seen| seen.api == Api::Produce);
        requests.map(|seen| seen.batches().iter().map(|batch| batch.records).sum()).collect()
    }
}

#[test]
fn all_arrives_that_the_link_can_carry_in_time() {
    // At the lower rate, one batch takes longer than `request.timeout.ms`.
    for (bytes_per_second, records) in [(15_000, 1400), (4000, 400)] {
        for acks in [Acks::All, Acks::None] {
            link_of(bytes_per_second).with(|producer| producer.acks(acks)).play(|scene| {
                scene.deliver_kilobytes(records);
                scene.run_for(110 * SECOND);
                assert_eq!((0..3).map(|partition| scene.numbers_in(partition).len()).sum::<usize>(), records);
                assert_eq!(scene.producer.metrics().total().connection_errors, 0);
            });
        }
    }
}

#[test]
fn requests_shrink_to_suit_the_link_and_grow_back() {
    link_of(50_000).with(|producer| producer.request_timeout(2 * SECOND)).play(|scene| {
        scene.deliver_kilobytes(750);
        let before = scene.request_sizes().len();
        scene.deliver_kilobytes(750);
        assert!(scene.request_sizes()[before..].iter().all(|&size| size <= 80), "{:?}", scene.request_sizes());
        assert!(scene.request_sizes().len() - before < 20, "{:?}", scene.request_sizes());
        scene.network.bytes_per_second = None;
        scene.deliver_kilobytes(3000);
        assert!(scene.request_sizes().iter().any(|&size| size > 500), "{:?}", scene.request_sizes());
    });
}

#[test]
fn a_broker_that_is_slow_for_each_request_gets_no_smaller_ones() {
    Plan { bytes_per_second: None, ..link_of(0) }.play(|scene| {
        scene.inject(ClusterFault::Slow(0, 10 * SECOND, 200 * SECOND));
        scene.deliver_kilobytes(3000);
        assert_eq!(
            scene.producer.metrics().total().connection_errors,
            0,
            "a request waits its turn without timing out"
        );
    });
}

#[test]
fn batches_are_pipelined_without_idempotence_only_if_the_user_says_so() {
    let time_with = |in_flight| {
        let (mut plan, mut time) = (Plan { latency: ms(30), ..Plan::unbatched() }, Duration::ZERO);
        (plan.producer.settings.idempotence, plan.producer.settings.partition_in_flight) = (Some(false), in_flight);
        plan.play(|scene| time = scene.deliver(0, 100));
        time
    };
    assert!(time_with(None) > 3 * time_with(Some(5)));
}

#[test]
fn a_pipelined_batch_without_a_sequence_is_retried_after_a_later_one_has_passed() {
    let mut plan = Plan::unbatched().with(|producer| producer.idempotence(false));
    plan.producer.settings.partition_in_flight = Some(5);
    let mut world = World::new(&plan, fastrand::Rng::with_seed(1));
    // Not played, because the checks at the end would insist on the order.
    let mut scene = Scene { orders: world.open(ORDERS).unwrap(), world, plan };
    scene.deliver(0, 1);
    scene.script(&[Fault::Error(19)]);
    scene.deliver(0, 3);
    assert_eq!(scene.numbers_in(0), [0, 2, 3, 1]);
}
