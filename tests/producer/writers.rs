//! `Writer`: the same promises as a `Topic`'s, kept without the writer's help.

use std::io::Write;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kafring::{Compression, Error, IoDriver, Record};

use super::support::{LONG, PATIENCE, Rig, TOPIC, eventually, numbered, on_both_drivers, poll_once};

on_both_drivers!(
    a_silent_writers_records_go_at_the_linger_a_flush_and_the_close,
    writers_and_plain_sends_share_partitions_each_in_its_own_order,
    a_writer_waits_for_memory_and_a_silent_one_gives_its_own_up,
    a_writer_that_is_stuck_in_a_record_delays_neither_others_nor_the_close,
    a_quiet_writer_does_not_wait_for_a_busy_one,
);

fn a_silent_writers_records_go_at_the_linger_a_flush_and_the_close(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (_lingering, topic) = rig.open(|b| b);
    let mut writer = topic.writer();
    for number in 0..3u64 {
        let receipt = writer.try_send_tracked(Record::new(number)).unwrap().wait().unwrap();
        assert_eq!(receipt.offset, Some(number as i64));
    }

    let (producer, topic) = rig.open(|b| b.linger(LONG).delivery_timeout(2 * LONG));
    let mut writer = topic.writer();
    writer.try_send(Record::new(3u64)).unwrap();
    producer.flush().wait().unwrap();
    assert_eq!(rig.numbers(0), [0, 1, 2, 3]);
    writer.try_send(Record::new(4u64)).unwrap();
    producer.close(PATIENCE).wait().unwrap();
    assert_eq!((rig.numbers(0), producer.metrics().total().buffer_bytes_used), (vec![0, 1, 2, 3, 4], 0));
    assert!(matches!(writer.try_send(Record::new(5u64)).unwrap_err().error, Error::Closed));
}

/// With no linger and little memory, the shard cuts and takes back batches under the writers' hands all the time.
fn writers_and_plain_sends_share_partitions_each_in_its_own_order(driver: IoDriver) {
    const SENDERS: u64 = 4;
    const EACH: u64 = 10_000;
    for compression in [Compression::None, Compression::Lz4] {
        let rig = Rig::new(driver, 2, 3);
        let (producer, topic) =
            rig.open(|b| b.shards(2).linger(Duration::ZERO).buffer_memory(128 << 10).compression(compression));
        let send = |sender: u64| {
            let mut writer = topic.writer();
            let send_one = |number: u64| {
                let record = Record::new(numbered(number, 8 + number as usize % 300)).key(number / 50);
                (number, if sender == 0 { topic.send(record).wait() } else { writer.send(record).wait() }.unwrap())
            };
            let deliveries: Vec<_> = (sender * EACH..(sender + 1) * EACH).map(send_one).collect();
            deliveries.into_iter().map(|(number, delivery)| (number, delivery.wait().unwrap())).collect::<Vec<_>>()
        };
        let receipts =
            thread::scope(|scope| [0, 1, 2, 3].map(|sender| scope.spawn(move || send(sender))).map(|it| it.join()));
        producer.close(PATIENCE).wait().unwrap();

        let logs = [0, 1, 2].map(|partition| rig.numbers(partition));
        assert_eq!(logs.iter().map(Vec::len).sum::<usize>() as u64, SENDERS * EACH);
        for (number, receipt) in receipts.into_iter().flat_map(Result::unwrap) {
            assert_eq!(logs[receipt.partition as usize][receipt.offset.unwrap() as usize], number);
        }
        for (log, sender) in logs.iter().flat_map(|log| (0..SENDERS).map(move |sender| (log, sender))) {
            assert!(log.iter().filter(|&number| number / EACH == sender).is_sorted(), "sender {sender}");
        }
    }
}

fn a_writer_waits_for_memory_and_a_silent_one_gives_its_own_up(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 8);
    let (producer, topic) = rig.open(|b| b.buffer_memory(64 << 10));
    let (mut silent, mut waiting) = (topic.writer(), topic.writer());
    rig.broker.pause_node(0).unwrap();
    let mut fill = |n: u64| silent.try_send(Record::new(numbered(n, 1_000)).partition(n as u32 % 8)).err();
    let (accepted, refusal) = (0..).find_map(|n| Some((n, fill(n)?))).unwrap();
    assert!(accepted > 40 && matches!(refusal.error, Error::BufferFull { .. }), "{accepted} {refusal}");

    let mut sending = waiting.send(Record::new(vec![7; 60_000]).partition(0));
    assert!(poll_once(&mut sending).is_none());
    rig.broker.resume_node(0).unwrap();
    sending.wait().unwrap().wait().unwrap();
    silent.send(refusal.record).wait().unwrap().wait().unwrap();
    assert_eq!(producer.metrics().total().records_delivered, accepted + 2);
}

fn a_writer_that_is_stuck_in_a_record_delays_neither_others_nor_the_close(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b);
    let (mut writer, (entered, is_in), (release, released)) = (topic.writer(), mpsc::channel(), mpsc::channel());
    let stuck = thread::spawn(move || {
        writer.try_send(Record::new(0u64)).unwrap();
        let record = Record::in_place(8, |out| {
            entered.send(()).unwrap();
            released.recv().map(|()| out.write_all(&[9; 8])).unwrap()
        });
        writer.try_send(record).map_err(Error::from)
    });
    is_in.recv().unwrap();
    eventually(|| rig.numbers(0) == [0]);
    topic.try_send(Record::new(1u64)).unwrap();
    producer.close(PATIENCE).wait().unwrap();
    release.send(()).unwrap();
    assert!(matches!(stuck.join().unwrap(), Err(Error::Closed)));
    assert_eq!(rig.numbers(0), [0, 1]);
}

/// The busy one always has a full batch waiting, so the partition's queue is never empty.
fn a_quiet_writer_does_not_wait_for_a_busy_one(driver: IoDriver) {
    let rig = Rig::around(driver, kafring::broker::Broker::builder().discard(true).start().unwrap(), 1);
    let (_producer, topic) = rig.open(|b| b.batch_size(1_000).buffer_memory(4 << 20));
    let (mut quiet, mut busy) = (topic.writer(), topic.writer());
    let mut keep_busy = || (0..3_000).for_each(|_| _ = busy.send(Record::new([0; 1_000])).wait().unwrap());
    keep_busy();
    let delivery = quiet.send(Record::new("quiet")).wait().unwrap();
    eventually(|| {
        keep_busy();
        delivery.outcome().is_some()
    });
    delivery.wait().unwrap();
}

#[test]
fn a_flush_takes_back_the_memory_of_a_writer_that_holds_most_of_it() {
    let rig = Rig::new(IoDriver::Auto, 1, 4);
    let (producer, topic) = rig.open(|b| b.buffer_memory(64 << 10).linger(LONG).delivery_timeout(2 * LONG));
    let mut writer = topic.writer();
    (0..4).for_each(|partition| writer.try_send(Record::new([0; 12 << 10]).partition(partition)).unwrap());
    producer.flush().wait().unwrap();
    topic.try_send(Record::new([0; 30 << 10])).unwrap();
}

#[test]
fn a_writer_finds_partitions_that_were_added_later() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let settings = kafring::Properties::new().set("metadata.max.age.ms", 20).clone();
    let (producer, topic) = rig.open(|b| b.properties(&settings).unwrap().linger(LONG).delivery_timeout(2 * LONG));
    let mut writer = topic.writer();
    writer.try_send(Record::new(0u64).partition(0)).unwrap();
    assert!(matches!(
        writer.try_send(Record::new(9u64).partition(1)).unwrap_err().error,
        Error::InvalidPartition { .. }
    ));
    rig.broker.add_partitions(TOPIC, 2).unwrap();
    eventually(|| topic.partition_count() > 1);
    writer.try_send(Record::new(1u64).partition(1)).unwrap();
    writer.try_send(Record::new(2u64).partition(0)).unwrap();
    producer.flush().wait().unwrap();
    assert_eq!([rig.numbers(0), rig.numbers(1)], [vec![0, 2], vec![1]]);
}

#[test]
fn a_transactions_writer_is_part_of_its_commit_and_of_its_abort() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let (producer, topic) = rig.open(|b| b.transactional_id("writers").linger(LONG).delivery_timeout(2 * LONG));
    assert!(matches!(topic.writer().try_send(Record::new(9u64)).unwrap_err().error, Error::Misuse(_)));
    assert!(matches!(topic.try_send_all([Record::new(9u64)]).unwrap_err().error, Error::Misuse(_)));
    for (number, commits) in [(0u64, true), (1, false), (2, true)] {
        let transaction = producer.begin().wait().unwrap();
        // It is still alive at the end, and has not sealed its batch.
        let mut writer = transaction.writer(&topic);
        let delivery = writer.try_send_tracked(Record::new(number)).unwrap();
        if commits { transaction.commit() } else { transaction.abort() }.wait().unwrap();
        assert_eq!(delivery.wait().is_ok(), commits);
    }
    assert_eq!(rig.numbers(0), [0, 2]);
}
