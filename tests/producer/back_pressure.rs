//! What happens when `buffer.memory` is full.

use std::time::Duration;

use kafring::{Error, IoDriver, Record};

use super::support::{LONG, PATIENCE, Rig, TOPIC, eventually, fill, numbered, on_both_drivers, poll_once};

on_both_drivers!(
    a_full_buffer_hands_the_record_back,
    a_tiny_buffer_carries_any_amount,
    a_waiting_send_gives_up_after_max_block,
    waiting_sends_are_served_in_order_and_cancelled_ones_send_nothing,
    a_cancelled_send_stops_barring_the_way,
    a_silent_broker_leaves_memory_for_the_others,
);

const MEMORY: usize = 64 << 10;

fn a_full_buffer_hands_the_record_back(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b.buffer_memory(MEMORY));
    rig.broker.pause_node(0).unwrap();
    let accepted = fill(&topic, 0);
    assert!((48..=65).contains(&accepted), "{accepted}");

    let refused = topic.try_send(Record::new(numbered(accepted, 5_000))).unwrap_err();
    assert_eq!(refused.to_string(), "buffer.memory is full");
    rig.broker.resume_node(0).unwrap();
    topic.send(refused.record).wait().unwrap();
    producer.close(PATIENCE).wait().unwrap();
    assert!(rig.numbers(0).into_iter().eq(0..=accepted));
}

fn a_tiny_buffer_carries_any_amount(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 10);
    // There are fewer slabs than partitions, and no batch would ever be due.
    let (producer, topic) = rig.open(|b| b.buffer_memory(16 << 10).linger(LONG).max_block(PATIENCE));
    for n in 0..1_000 {
        topic.send(Record::new(numbered(n, 8 + n as usize * 16)).partition(n as u32 % 10)).wait().unwrap();
    }
    producer.close(PATIENCE).wait().unwrap();
    assert!((0..10).all(|p| rig.numbers(p).into_iter().eq((u64::from(p)..1_000).step_by(10))));
}

fn a_waiting_send_gives_up_after_max_block(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (_producer, topic) = rig.open(|b| b.buffer_memory(MEMORY).max_block(Duration::from_secs(2)));
    rig.broker.pause_node(0).unwrap();
    fill(&topic, 0);
    let refused = topic.send(Record::new([0; 5_000])).wait().unwrap_err();
    assert!(matches!(refused.error, Error::BufferFull { .. }));
    assert_eq!(refused.to_string(), "buffer.memory is full, and stayed so for max.block.ms (2s)");
}

fn waiting_sends_are_served_in_order_and_cancelled_ones_send_nothing(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b.buffer_memory(MEMORY));
    rig.broker.pause_node(0).unwrap();
    let accepted = fill(&topic, 0);
    // Each needs most of the pool, so only one can be served at a time.
    let [mut first, mut cancelled, mut last] = [100, 101, 102].map(|n| topic.send(Record::new(numbered(n, 50_000))));
    assert!([&mut first, &mut cancelled, &mut last].into_iter().all(|send| poll_once(send).is_none()));

    rig.broker.resume_node(0).unwrap();
    producer.flush().wait().unwrap();
    assert!(poll_once(&mut last).is_none());
    assert!(topic.try_send(Record::new(0u64)).is_err(), "overtook the senders that wait");
    first.wait().unwrap().wait().unwrap();
    // By now the memory has been set aside for the second.
    eventually(|| producer.metrics().total().buffer_bytes_used > 50_000);
    drop(cancelled);
    last.wait().unwrap();
    producer.close(PATIENCE).wait().unwrap();
    assert!(rig.numbers(0).into_iter().eq((0..accepted).chain([100, 102])));
    assert_eq!(producer.metrics().total().buffer_bytes_used, 0);
}

fn a_cancelled_send_stops_barring_the_way(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (_producer, topic) = rig.open(|b| b.buffer_memory(MEMORY).request_timeout(LONG).max_block(LONG));
    rig.broker.pause_node(0).unwrap();
    topic.try_send(Record::new([0; 30_000])).unwrap();
    let mut waiting = topic.send(Record::new([0; 50_000]));
    assert!(poll_once(&mut waiting).is_none());
    // Time for the shard to bar the way, and to fall asleep with no timer near.
    std::thread::sleep(Duration::from_millis(300));
    drop(waiting);
    eventually(|| topic.try_send(Record::new([0; 9_000])).is_ok());
}

fn a_silent_broker_leaves_memory_for_the_others(driver: IoDriver) {
    let rig = Rig::new(driver, 2, 2);
    let (_producer, topic) = rig.open(|b| b.buffer_memory(256 << 10).request_timeout(LONG).max_block(PATIENCE));
    rig.broker.pause_node(rig.broker.leader(TOPIC, 0).unwrap()).unwrap();
    fill(&topic, 0);
    let mut stuck = topic.send(Record::new([0; 9_000]).partition(0));
    assert!(poll_once(&mut stuck).is_none());

    (0..2_000).for_each(|n| drop(topic.send(Record::new(numbered(n, 1_000)).partition(1)).wait().unwrap()));
    eventually(|| rig.numbers(1).len() == 2_000);
    assert!(poll_once(&mut stuck).is_none());
}
