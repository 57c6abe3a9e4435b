//! A full buffer: who waits, who does not, and when slabs come back.

use super::*;
use crate::Error;

const BUFFER_BYTES: usize = 256 << 10;

fn small_buffer() -> Plan {
    Plan::default().with(|producer| producer.buffer_memory(BUFFER_BYTES))
}

fn kilobyte_to(partition: u32) -> RecordSpec {
    RecordSpec::to(ORDERS, partition).of_size(1000)
}

impl Scene {
    /// Sends until a record is refused, and returns how many were not.
    fn fill(&mut self, partition: u32) -> usize {
        let mut is_accepted = || {
            let number = self.produce(kilobyte_to(partition));
            self.history.borrow().records[number].refusal.is_none()
        };
        (0..).take_while(|_| is_accepted()).count()
    }
}

#[test]
fn a_dead_or_slow_broker_neither_delays_nor_starves_the_others() {
    let (stop, cut_off, pause) =
        (ClusterFault::Stop(0, FOR_GOOD), ClusterFault::CutOff(0, FOR_GOOD), ClusterFault::Pause(0, FOR_GOOD));
    for fault in [stop, cut_off, pause, ClusterFault::Slow(0, 5 * SECOND, FOR_GOOD)] {
        small_buffer().with(|producer| producer.request_timeout(10 * SECOND)).play(|scene| {
            scene.inject(fault);
            for round in 0..30 {
                // The sick partition takes all that it can get, and a sender waits for more.
                scene.fill(0);
                scene.world.send_waiting(&scene.orders, kilobyte_to(0));
                scene.run_for(SECOND);
                let start = scene.now();
                let numbers: Vec<_> = (0..8).map(|_| scene.produce(kilobyte_to(1))).collect();
                scene.await_delivery(&numbers);
                assert!(scene.now() - start < ms(10), "{fault:?} in round {round}");
            }
        });
    }
}

#[test]
fn records_without_a_key_go_around_a_dead_broker() {
    small_buffer().with(|producer| producer.batch_size(2000)).play(|scene| {
        scene.inject(ClusterFault::Stop(0, FOR_GOOD));
        scene.run_for(3 * SECOND);
        let keyless = RecordSpec { partition: None, has_key: false, ..kilobyte_to(0) };
        let numbers: Vec<_> = (0..50).map(|_| scene.produce(keyless)).collect();
        scene.await_delivery(&numbers);
    });
}

#[test]
fn waiting_senders_are_served_in_order_as_memory_comes_free() {
    Plan::default().with(|producer| producer.buffer_memory(16 << 10).linger(60 * SECOND)).play(|scene| {
        let numbers: Vec<_> = (0..200).map(|_| scene.world.send_waiting(&scene.orders, kilobyte_to(0)).0).collect();
        assert!(scene.run_until(SECOND, |world| world.history.borrow().accepted().count() == 200));
        scene.flush();
        scene.await_delivery(&numbers);
    });
}

#[test]
fn a_record_larger_than_the_buffer_fails_at_once() {
    Plan::default().with(|producer| producer.buffer_memory(16 << 10)).play(|scene| {
        scene.world.send_waiting(&scene.orders, RecordSpec::to(ORDERS, 0).of_size(20_000));
        let refusal = scene.history.borrow().records[0].refusal.clone();
        assert!(matches!(refusal, Some(Error::RecordTooLarge { setting: "buffer.memory", .. })), "{refusal:?}");
    });
}

#[test]
fn retried_batches_keep_their_memory_so_input_stops() {
    // A paused node does not even greet a new connection, so only one that hangs on each batch sees retries.
    let faults = [(ClusterFault::Pause(0, 20 * SECOND), 0), (ClusterFault::Request(Api::Produce, Fault::Hang, 20), 6)];
    for (fault, retries_min) in faults {
        small_buffer().with(|producer| producer.request_timeout(SECOND)).play(|scene| {
            scene.inject(fault);
            let mut accepted = 0;
            for _ in 0..19 {
                accepted += scene.fill(0);
                scene.run_for(SECOND);
            }
            assert!(accepted * 1000 <= BUFFER_BYTES, "{fault:?}: {accepted} records");
            let totals = scene.producer.metrics().total();
            assert!(totals.connection_errors > 5 && totals.retries >= retries_min, "{fault:?}: {totals:?}");
            scene.settle();
            assert_eq!(scene.numbers_in(0).len(), accepted);
        });
    }
}

#[test]
fn slabs_stay_with_the_kernel_after_their_batch_has_expired() {
    Plan { window: 1500, ..small_buffer() }.with(|producer| producer.delivery_timeout(SECOND)).play(|scene| {
        scene.inject(ClusterFault::Pause(0, 3 * SECOND));
        let stalled = scene.produce(RecordSpec::to(ORDERS, 0).of_size(30_000));
        assert!(scene.await_failure(stalled).possibly_written());
        assert!(scene.bytes_in_use() > 30_000);
        scene.fill(1);
        scene.heal();
        scene.run_for(SECOND);
        assert_eq!((scene.numbers_in(0), scene.bytes_in_use()), (vec![stalled], 0));
    });
}

#[test]
fn a_waiting_sender_gets_the_slabs_of_a_request_that_was_given_up() {
    let settings =
        |producer: Builder| producer.buffer_memory(32 << 10).delivery_timeout(SECOND).request_timeout(2 * SECOND);
    Plan { window: 1500, ..Plan::default() }.with(settings).play(|scene| {
        // The two drivers let go of a frame at different moments, and each round draws one of them.
        for _ in 0..8 {
            (0..3).for_each(|node| scene.inject(ClusterFault::Pause(node, 10 * SECOND)));
            scene.produce(RecordSpec::to(ORDERS, 0).of_size(30_000));
            let (waiting, _) = scene.world.send_waiting(&scene.orders, kilobyte_to(0));
            scene.run_for(ms(2100));
            assert!(scene.history.borrow().records[waiting].accepted_at.is_some());
            scene.heal();
            scene.run_for(SECOND);
        }
    });
}

#[test]
fn a_stuck_serializer_does_not_hold_up_the_deadline_of_others() {
    Plan::default().with(|producer| producer.delivery_timeout(SECOND)).play(|scene| {
        scene.produce_to(0, 1);
        scene.world.send_in_place(&scene.orders, RecordSpec::to(ORDERS, 0), |world| {
            world.run_for(ms(1010));
            assert!(world.history.borrow().records[0].failure().is_some());
            true
        });
        assert!(!scene.await_failure(1).possibly_written());
        scene.deliver(0, 1);
    });
}
