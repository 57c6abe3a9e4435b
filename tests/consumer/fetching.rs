//! Records arrive once and in order, whatever the brokers do meanwhile.

use std::time::Duration;

use futures_lite::StreamExt;
use kafring::broker::{Api, Broker, Fault, Release};
use kafring::consumer::{Error, Event, Start, TopicPartition};
use kafring::{Compression, ErrorCode, Header, IoDriver, Producer, Record};

use super::support::*;

#[test]
fn every_codec_is_read_on_both_drivers() {
    for codec in CODECS {
        let rig = Rig::around(Broker::builder().start().unwrap(), 1, codec);
        rig.write(0, 0..12_000);
        for driver in [IoDriver::IoUring, IoDriver::Epoll] {
            rig.open(|it| it.io_driver(driver)).reads(0..12_000);
        }
    }
}

#[test]
fn every_version_of_fetch_works() {
    for version in 4..=13 {
        let rig = Rig::new(1, 1);
        rig.broker.cap_version(Api::Fetch, version);
        rig.write(0, 0..5);
        let mut consumer = rig.open(|it| it.rack("here"));
        consumer.reads(0..5);
        rig.write(0, 5..9);
        consumer.reads(5..9);
    }
}

#[test]
fn a_broker_that_offers_to_fetch_by_id_but_gives_no_ids_is_asked_by_name() {
    let rig = Rig::new(1, 1);
    rig.broker.cap_version(Api::Metadata, 9);
    rig.write(0, 0..5);
    rig.open(|it| it).reads(0..5);
}

#[test]
fn a_record_has_all_that_was_sent() {
    let rig = Rig::new(1, 1);
    let producer = Producer::builder(rig.broker.bootstrap_servers()).linger(PATIENCE).build().unwrap();
    let (topic, headers) = (producer.topic(TOPIC).wait().unwrap(), [Header::new("a", "1"), Header::null("a")]);
    topic.try_send(Record::new("").key("k").headers(&headers).timestamp(1 << 40)).unwrap();
    topic.try_send(Record::tombstone().timestamp(7)).unwrap();
    producer.close(PATIENCE).wait().unwrap();

    let (mut consumer, mut seen) = (rig.open(|it| it), Vec::new());
    while seen.len() < 2 {
        let Event::Records(batch) = consumer.event() else { panic!() };
        assert_eq!((batch.partition(), batch.broker()), (&partition(0), 0));
        let shown = |it: kafring::consumer::Record<'_>| {
            format!("{:?}", (it.offset(), it.timestamp(), it.key(), it.value(), it.headers().collect::<Vec<_>>()))
        };
        seen.extend(batch.iter().map(shown));
    }
    assert_eq!(
        seen,
        ["(0, 1099511627776, Some([107]), Some([]), [([97], Some([49])), ([97], None)])", "(1, 7, None, None, [])"]
    );
}

#[test]
fn log_append_time_is_every_records_timestamp() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..3);
    rig.rewrite(0, |batch| batch[22] |= 0x08);
    let Event::Records(batch) = rig.open(|it| it).event() else { panic!() };
    assert_eq!(batch.iter().map(|it| (it.timestamp(), it.has_log_append_time())).collect::<Vec<_>>(), [(20, true); 3]);
}

#[test]
fn shards_share_the_partitions_of_several_brokers() {
    let rig = Rig::new(3, 7);
    (0..7).for_each(|number| rig.write(number, 100 * i64::from(number)..100 * i64::from(number + 1)));
    let mut consumer = rig.builder().shards(3).build().unwrap();
    let partitions = consumer.partitions(TOPIC).wait().unwrap();
    partitions.iter().for_each(|partition| consumer.assign(partition, Start::Beginning).unwrap());
    let mut numbers = consumer.numbers(700);
    numbers.sort_unstable();
    assert_eq!((numbers, consumer.assignment()), ((0..700).collect(), partitions));
    assert_eq!(consumer.partitions("missing").wait().unwrap_err().code(), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    assert_eq!(rig.broker.partition_count("missing"), None);
}

#[tokio::test]
async fn events_come_to_a_task_and_as_a_stream() {
    let rig = Rig::new(1, 1);
    let mut consumer = rig.open(|it| it);
    assert!(tokio::time::timeout(MOMENT, consumer.recv()).await.is_err());
    let reading =
        tokio::spawn(async move { (consumer.recv().await, consumer.next().await, consumer.close(PATIENCE).await) });
    tokio::task::yield_now().await;
    rig.write(0, 0..1);
    tokio::time::sleep(5 * MOMENT).await;
    rig.write(0, 1..2);
    let ended = tokio::time::timeout(PATIENCE, reading).await.unwrap().unwrap();
    let (Ok(Event::Records(first)), Some(Ok(Event::Records(second))), Ok(())) = ended else { panic!("{ended:?}") };
    assert_eq!([first, second].map(|batch| number(batch.iter().next().unwrap().value())), [0, 1]);
}

#[test]
fn faults_of_a_fetch_neither_repeat_nor_skip() {
    let faults = [Fault::DropReply, Fault::Hang, Fault::Error(6), Fault::Error(3), Fault::Error(74), Fault::Error(-1)];
    for release in [Release::Kafka2_1, Release::Kafka4] {
        let rig = Rig::around(Broker::builder().nodes(2).release(release).start().unwrap(), 1, Compression::None);
        let mut consumer = rig.open(|it| with(with(it, "retry.backoff.max.ms", 20), "request.timeout.ms", 300));
        for (round, fault) in (0..).zip(faults) {
            rig.broker.inject(Api::Fetch, fault, 1);
            rig.write(0, 10 * round..10 * round + 10);
            consumer.reads(10 * round..10 * round + 10);
            poll_until(&mut consumer, |_| rig.broker.fault_count(fault) == 1);
        }
        rig.broker.forget_fetch_sessions(0).unwrap();
        rig.write(0, 60..70);
        consumer.reads(60..70);
        rig.broker.move_leader(TOPIC, 0, 1).unwrap();
        rig.write(0, 70..80);
        consumer.reads(70..80);
        rig.broker.move_node(1).unwrap();
        rig.write(0, 80..90);
        consumer.reads(80..90);
    }
}

#[test]
fn a_frozen_leader_is_left_long_before_the_request_times_out() {
    let rig = Rig::new(2, 1);
    rig.write(0, 0..1);
    let mut consumer = rig.open(|it| with(it, "request.timeout.ms", 100_000));
    consumer.reads(0..1);
    rig.broker.pause_node(0).unwrap();
    rig.broker.move_leader(TOPIC, 0, 1).unwrap();
    let producer = Producer::builder(rig.broker.bootstrap_servers().split(',').nth(1).unwrap()).build().unwrap();
    producer.topic(TOPIC).wait().unwrap().try_send(Record::new(numbered(1))).unwrap();
    consumer.reads(1..2);
}

#[test]
fn a_fetch_may_wait_for_longer_than_the_request_timeout() {
    let rig = Rig::new(1, 1);
    let mut consumer = rig.open(|it| with(it, "request.timeout.ms", 300).fetch_max_wait(PATIENCE).fetch_min_bytes(500));
    poll_until(&mut consumer, |it| it.lag(&partition(0)) == Some(0));
    rig.write(0, 0..1);
    assert!(consumer.poll(Duration::from_millis(700)).unwrap().is_none());
    rig.write(0, 1..9);
    consumer.reads(0..9);
}

#[test]
fn a_follower_serves_its_rack_and_its_word_resets_nothing() {
    let rig = Rig::new(2, 1);
    rig.broker.prefer_replica(TOPIC, 0, Some(1)).unwrap();
    let mut consumer = rig.open(|it| with(it.rack("here"), "retry.backoff.ms", 5));
    let mut server_of = |number| {
        rig.write(0, number..number + 1);
        let Event::Records(batch) = consumer.event() else { panic!() };
        assert_eq!((batch.first_offset(), batch.len()), (number, 1));
        batch.broker()
    };
    assert_eq!(server_of(0), 1);
    rig.broker.inject(Api::Fetch, Fault::Error(1), 1);
    eventually(|| rig.broker.fault_count(Fault::Error(1)) == 1);
    assert_eq!((server_of(1), rig.broker.request_count(Api::ListOffsets)), (1, 1));
    rig.broker.prefer_replica(TOPIC, 0, None).unwrap();
    rig.broker.stop_node(1).unwrap();
    assert_eq!(server_of(2), 0);
}

#[test]
fn a_topic_and_a_partition_that_come_later_are_waited_for() {
    let rig = Rig::new(1, 1);
    let mut consumer = with(rig.builder(), "retry.backoff.max.ms", 20).build().unwrap();
    consumer.assign(&TopicPartition::new("later", 1), Start::Beginning).unwrap();
    consumer.stays_quiet();
    rig.broker.create_topic("later", 1).unwrap();
    consumer.stays_quiet();
    rig.broker.add_partitions("later", 1).unwrap();
    rig.write_to("later", 1, 0..3);
    consumer.reads(0..3);
}

#[test]
fn what_will_not_pass_is_an_error_and_can_be_tried_again() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..3);
    rig.broker.inject(Api::Metadata, Fault::Error(29), 1);
    rig.broker.inject(Api::Fetch, Fault::Error(29), 1);
    let mut consumer = rig.open(|it| it);
    assert!(matches!(consumer.error(), Error::Topic { code: ErrorCode::TOPIC_AUTHORIZATION_FAILED, .. }));
    let message = consumer.error().to_string();
    assert_eq!(
        message,
        "events-0 at offset 0: the broker answered TOPIC_AUTHORIZATION_FAILED; the user needs Read on the topic"
    );
    consumer.stays_quiet();
    consumer.resume(&partition(0)).unwrap();
    consumer.reads(0..3);
}

#[test]
fn one_thread_reads_and_writes_on_polled_shards() {
    for driver in [IoDriver::IoUring, IoDriver::Epoll] {
        let rig = Rig::new(1, 2);
        rig.write(0, 0..3000);
        let (mut consumer, mut readers) = rig.builder().io_driver(driver).build_polled().unwrap();
        let (producer, mut writers) = Producer::builder(rig.broker.bootstrap_servers()).build_polled().unwrap();
        let [mut reader, mut writer] = [&mut readers, &mut writers].map(|shards| shards.remove(0).start().unwrap());
        let topic = writer.run_until(producer.topic(TOPIC)).unwrap().unwrap();
        assert!(matches!(consumer.poll(MOMENT), Err(Error::WouldDeadlock)));
        consumer.assign(&partition(0), Start::Beginning).unwrap();
        while consumer.position(&partition(0)) != Some(3000) {
            let Ok(Event::Records(batch)) = reader.run_until(consumer.recv()).unwrap() else { panic!() };
            batch.iter().for_each(|record| topic.try_send(Record::new(record.value()).partition(1)).unwrap());
        }
        writer.run_until(producer.close(PATIENCE)).unwrap().unwrap();
        assert!(rig.broker.records(TOPIC, 1).iter().map(|it| number(it.value.as_deref())).eq(0..3000));
        drop(reader);
        assert!(matches!(futures_lite::future::block_on(consumer.recv()), Err(Error::Closed)));
    }
}
