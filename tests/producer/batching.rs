//! When batches leave, and how large they are.

use std::time::{Duration, Instant};

use kafring::{Compression, IoDriver, Record};

use super::support::{LONG, PATIENCE, Rig, eventually, numbered, on_both_drivers};

on_both_drivers!(
    a_batch_lingers_until_it_is_due,
    full_batches_flush_and_close_do_not_linger,
    one_request_carries_every_topic_and_partition,
    requests_keep_to_their_limit,
    batches_grow_while_the_broker_is_busy,
    a_topic_can_have_its_own_codec,
    an_idle_shard_sleeps,
);

fn a_batch_lingers_until_it_is_due(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (_producer, topic) = rig.open(|b| b.linger(Duration::from_millis(150)));
    let sent_at = Instant::now();
    let receipt = topic.try_send_tracked(Record::new("x")).unwrap().wait().unwrap();
    assert!(receipt.acknowledged_at - sent_at >= Duration::from_millis(140));
}

fn full_batches_flush_and_close_do_not_linger(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b.linger(LONG).batch_size(1_000));
    (0..3).for_each(|n| topic.try_send(Record::new(numbered(n, 400))).unwrap());
    eventually(|| rig.numbers(0) == [0, 1]);
    topic.try_send(Record::new(numbered(3, 2_000))).unwrap();
    eventually(|| rig.numbers(0) == [0, 1, 2, 3]);

    topic.try_send(Record::new(4u64)).unwrap();
    let flush = producer.flush();
    eventually(|| rig.numbers(0).len() == 5);
    flush.wait().unwrap();
    topic.try_send(Record::new(5u64)).unwrap();
    producer.close(PATIENCE).wait().unwrap();
    assert_eq!(rig.numbers(0).len(), 6);
}

fn one_request_carries_every_topic_and_partition(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 4);
    rig.broker.create_topic("other", 4).unwrap();
    let (producer, topic) = rig.open(|b| b.linger(LONG));
    let topics = [producer.topic("other").wait().unwrap(), topic];
    let send = |n: u32| topics[n as usize % 2].try_send_tracked(Record::new(n).partition(n / 2 % 4)).unwrap();
    let deliveries: Vec<_> = (0..16).map(send).collect();
    producer.flush().wait().unwrap();
    for (n, delivery) in (0..).zip(deliveries) {
        let receipt = delivery.outcome().unwrap().unwrap();
        assert_eq!((receipt.partition, receipt.offset), (n / 2 % 4, Some(i64::from(n / 8))));
    }
    let metrics = producer.metrics().total();
    assert_eq!(
        (metrics.requests, metrics.batches, metrics.records_delivered, metrics.on_wire_us.count()),
        (1, 8, 16, 16)
    );
}

fn requests_keep_to_their_limit(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 12);
    let (producer, topic) = rig.open(|b| b.linger(LONG).max_request_size(10_000));
    (0..12).for_each(|n| topic.try_send(Record::new([0; 3_000]).partition(n)).unwrap());
    producer.flush().wait().unwrap();
    assert_eq!(producer.metrics().total().requests, 4);
}

fn batches_grow_while_the_broker_is_busy(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b.linger(Duration::ZERO));
    rig.broker.pause_node(0).unwrap();
    topic.try_send(Record::new(0u64)).unwrap();
    eventually(|| producer.metrics().total().requests == 1);
    for n in 1..50u64 {
        topic.try_send(Record::new(n)).unwrap();
        std::thread::sleep(Duration::from_micros(200));
    }
    rig.broker.resume_node(0).unwrap();
    producer.flush().wait().unwrap();
    assert_eq!(producer.metrics().total().batches, 2);
}

fn a_topic_can_have_its_own_codec(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, plain) = rig.open(|b| b.topic_compression("packed", Compression::ZstdLevel(1)));
    let ratio_after = |topic: kafring::Topic| {
        topic.try_send_tracked(Record::new([7; 50_000])).unwrap().wait().unwrap();
        producer.metrics().total().compression_ratio()
    };
    assert_eq!(ratio_after(plain), 1.0);
    assert!(ratio_after(producer.topic("packed").wait().unwrap()) > 1.9);
}

fn an_idle_shard_sleeps(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b);
    topic.try_send_tracked(Record::new("x")).unwrap().wait().unwrap();
    eventually(|| {
        let before = producer.metrics().total().wakeups;
        std::thread::sleep(Duration::from_millis(300));
        before > 0 && producer.metrics().total().wakeups == before
    });
}

#[test]
fn a_large_batch_that_is_being_compressed_does_not_hold_up_another_topic() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    rig.broker.create_topic("bulk", 1).unwrap();
    let (producer, small) = rig.open(|b| {
        let b = b.topic_compression("bulk", kafring::Compression::GzipLevel(9)).max_request_size(8 << 20);
        b.linger(std::time::Duration::ZERO)
    });
    let mut random = fastrand::Rng::with_seed(1);
    let value: Vec<u8> = std::iter::repeat_with(|| random.u8(..4)).take(2 << 20).collect();
    let large = producer.topic("bulk").wait().unwrap().try_send_tracked(Record::new(&value)).unwrap();
    // Each of these is a whole round trip, and the large batch takes hundreds of steps.
    for _ in 0..3 {
        small.try_send_tracked(Record::new("quick")).unwrap().wait().unwrap();
    }
    assert!(large.outcome().is_none());
    large.wait().unwrap();
    assert!(rig.broker.records("bulk", 0)[0].value.as_deref() == Some(&value));
    assert!(producer.metrics().total().compression_ratio() > 2.0);
}
