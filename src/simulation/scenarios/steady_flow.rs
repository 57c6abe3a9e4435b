//! Records that come several to a linger, so that the shard opens their batches.

use super::*;

const GAP: Duration = Duration::from_micros(500);

impl Scene {
    fn flow(&mut self, spec: RecordSpec, records: usize) -> Vec<usize> {
        let send = |_| {
            self.run_for(GAP);
            self.produce(spec)
        };
        (0..records).map(send).collect()
    }
}

#[test]
fn a_batch_stands_open_behind_a_flow_and_goes_without_a_request_if_no_record_comes() {
    Plan::default().play(|scene| {
        scene.deliver(0, 1);
        let numbers = scene.flow(RecordSpec::to(ORDERS, 0), 48);
        scene.await_delivery(&numbers);
        let requests = scene.route().len();
        assert!(scene.bytes_in_use() > 0);

        scene.run_for(ms(5));
        assert_eq!((scene.bytes_in_use(), scene.route().len()), (0, requests));
        assert_eq!(scene.producer.metrics().topics[0].oldest_record_us, 0);
    });
}

#[test]
fn none_stands_open_behind_a_few_records_or_a_long_linger() {
    for (linger, records) in [(5, 3), (50, 48)] {
        Plan::default().with(|producer| producer.linger(ms(linger))).play(|scene| {
            scene.deliver(0, records);
            assert_eq!(scene.bytes_in_use(), 0);
        });
    }
}

#[test]
fn a_sticky_sender_still_moves_on_after_a_batchs_worth() {
    Plan::default().with(|producer| producer.batch_size(4096)).play(|scene| {
        (0..3).for_each(|partition| _ = scene.deliver(partition, 1));
        // A linger's records fit one slab, so only the want of a batch makes the sender think again.
        let numbers = scene.flow(RecordSpec { partition: None, has_key: false, ..RecordSpec::to(ORDERS, 0) }, 2000);
        scene.await_delivery(&numbers);
        let shares = [0, 1, 2].map(|partition| scene.numbers_in(partition).len());
        assert!(shares.iter().all(|&share| share > 200), "{shares:?}");
    });
}
