//! The pool is a ceiling, and is shared fairly.

use kafring::Compression;
use kafring::broker::{Api, Broker, Fault};
use kafring::consumer::{Event, Start};

use super::support::*;

#[test]
fn batches_that_are_held_stop_the_fetching_until_they_are_dropped() {
    for codec in [Compression::None, Compression::Lz4] {
        let rig = Rig::around(Broker::builder().start().unwrap(), 1, codec);
        (0..100).for_each(|batch| rig.write(0, 50 * batch..50 * batch + 50));
        let (mut consumer, mut held) = (rig.open(|it| it.buffer_bytes(64 << 10)), Vec::new());
        held.push(consumer.event());
        held.extend(std::iter::from_fn(|| consumer.poll(10 * MOMENT).unwrap()));
        let fetches = rig.broker.request_count(Api::Fetch);
        let given = consumer.position(&partition(0)).unwrap();
        assert!(given * 100 <= 32 << 10, "{given} records are held");
        consumer.stays_quiet();
        assert_eq!(rig.broker.request_count(Api::Fetch), fetches);
        drop(held);
        consumer.reads(given..5000);
    }
}

#[test]
fn a_distant_broker_is_asked_for_several_mib_at_once() {
    let rig = Rig::new(1, 5);
    (0..5).for_each(|partition| rig.write(partition, 0..8000));
    rig.broker.inject(Api::Fetch, Fault::Delay(MOMENT), usize::MAX);
    let mut consumer = rig.builder().fetch_max_wait(PATIENCE).build().unwrap();
    (0..5).for_each(|number| consumer.assign(&partition(number), Start::Offset(0)).unwrap());
    consumer.numbers(40_000);
    assert!(rig.broker.request_count(Api::Fetch) <= 3, "4.4 MB would take five fetches of 1 MiB");
}

#[test]
fn a_batch_that_is_larger_than_the_pool_still_passes() {
    for codec in [Compression::None, Compression::Zstd] {
        let rig = Rig::around(Broker::builder().start().unwrap(), 1, codec);
        rig.write(0, 0..6000);
        rig.open(|it| it.buffer_bytes(64 << 10)).reads(0..6000);
    }
}

#[test]
fn a_busy_partition_does_not_starve_the_others_with_or_without_sessions() {
    for (version, nodes) in [(6, 1), (12, 1), (12, 3)] {
        let rig = Rig::new(nodes, 3);
        rig.broker.cap_version(Api::Fetch, version);
        (0..60).for_each(|batch| [0, 2].into_iter().for_each(|busy| rig.write(busy, 40 * batch..40 * batch + 40)));
        // It fits into a reply only as its first batch.
        rig.write(1, 0..200);
        let mut consumer = rig.builder().buffer_bytes(64 << 10).build().unwrap();
        (0..3).for_each(|number| consumer.assign(&partition(number), Start::Offset(0)).unwrap());
        while !matches!(consumer.event(), Event::Records(batch) if batch.partition() == &partition(1)) {
            // A slow reader, so that what counts is who gets the memory, and not who connected first.
            std::thread::sleep(MOMENT / 4);
        }
        assert!([0, 2].map(|busy| consumer.position(&partition(busy))) < [Some(2000); 2]);
    }
}

#[test]
fn reading_records_allocates_nothing() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..2000);
    let Event::Records(batch) = rig.open(|it| it).event() else { panic!() };
    let before = crate::counting::ALLOCATIONS.get();
    let sum: i64 = batch.iter().map(|record| number(record.value()) + record.headers().count() as i64).sum();
    assert_eq!((sum, crate::counting::ALLOCATIONS.get()), ((0..2000).sum(), before));
}
