//! Each mistake gets an error that names its cause, and harms nothing else.

use std::io::{self, Write};
use std::net::TcpListener;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bytes::BufMut;
use kafring::broker::Broker;
use kafring::{Acks, Builder, Compression, Error, ErrorCode, IoDriver, Producer, Record};

use super::support::{LONG, Rig, on_both_drivers};

on_both_drivers!(
    a_bad_record_is_refused_alone,
    the_largest_record_that_is_accepted_is_delivered,
    a_failing_serializer_leaves_no_trace,
    a_core_outside_the_cpuset_is_named,
    no_broker_is_named,
    a_server_that_does_not_speak_tls_is_named,
    a_server_that_is_not_kafka_is_named,
    an_absent_topic_is_named,
);

const SHORT: Duration = Duration::from_secs(2);

#[track_caller]
fn assert_mentions(error: impl ToString, words: &[&str]) {
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} should mention {words:?}");
}

#[test]
fn bad_settings_are_named() {
    let check = |change: fn(Builder) -> Builder, words: &[&str]| {
        let error = change(Producer::builder("127.0.0.1:1")).build().unwrap_err();
        assert!(matches!(error, Error::Config(_)), "{error}");
        assert_mentions(error, words);
    };
    check(|b| b.idempotence(true).acks(Acks::Leader), &["enable.idempotence", "acks"]);
    check(|b| b.idempotence(true).max_in_flight(6), &["enable.idempotence", "max.in.flight"]);
    check(|b| b.linger(LONG).delivery_timeout(SHORT), &["linger.ms", "delivery.timeout.ms"]);
    check(|b| b.shards(0), &["shards"]);
    check(|b| b.buffer_memory(10), &["buffer.memory"]);
    check(|b| b.request_timeout(Duration::ZERO), &["request.timeout.ms"]);
    check(|b| b.topic_compression("t", Compression::GzipLevel(10)), &["compression.gzip.level"]);
    check(|_| Producer::builder("host:port"), &["bootstrap.servers", "host:port"]);
}

#[test]
fn bad_topic_names_are_refused_without_a_broker() {
    let producer = Producer::builder("127.0.0.1:1").build().unwrap();
    for name in ["", ".", "..", "a b", "naïve", &"x".repeat(250)] {
        assert!(matches!(producer.topic(name).wait(), Err(Error::InvalidTopic { .. })), "{name:?}");
    }
}

fn a_bad_record_is_refused_alone(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b.partitioner(|_: &str, key: Option<&[u8]>, n: u32| key.map(|_| n)));
    topic.try_send(Record::new(1u64)).unwrap();
    assert_mentions(topic.send(Record::new(vec![0; 1 << 20])).wait().unwrap_err(), &["max.request.size"]);
    assert_mentions(topic.try_send(Record::in_place(usize::MAX, |_| Ok(()))).unwrap_err(), &["max.request.size"]);
    assert_mentions(topic.try_send(Record::new("").partition(7)).unwrap_err(), &["no partition 7", "it has 1"]);
    assert_mentions(topic.try_send(Record::new("").key("k")).unwrap_err(), &["no partition 1"]);
    assert_mentions(topic.try_send(Record::new("").timestamp(-5)).unwrap_err(), &["timestamp", "-5"]);
    topic.try_send(Record::new(2u64)).unwrap();
    producer.flush().wait().unwrap();
    assert_eq!(rig.numbers(0), [1, 2]);
}

fn the_largest_record_that_is_accepted_is_delivered(driver: IoDriver) {
    for (memory, expected) in [(32 << 20, "max.request.size"), (64 << 10, "buffer.memory")] {
        let rig = Rig::new(driver, 1, 1);
        let (_producer, topic) = rig.open(|b| b.buffer_memory(memory));
        let error = topic.send(Record::new(vec![0; 2 << 20])).wait().unwrap_err().error;
        let Error::RecordTooLarge { limit, setting, .. } = error else { panic!("{error}") };
        assert_eq!(setting, expected);
        // The lengths of the key and of the value, and the count of headers, take five bytes.
        assert!(topic.try_send(Record::new(vec![0; limit - 4])).is_err());
        (0..2).for_each(|_| _ = topic.send(Record::new(vec![0; limit - 5])).wait().unwrap().wait().unwrap());
    }
}

fn a_failing_serializer_leaves_no_trace(driver: IoDriver) {
    for compression in [Compression::None, Compression::Lz4] {
        let rig = Rig::new(driver, 1, 1);
        let (producer, topic) = rig.open(|b| b.linger(LONG).compression(compression));
        let fail =
            |write: fn(&mut kafring::Cursor<'_>) -> io::Result<()>| topic.try_send(Record::in_place(6_000, write));
        // A batch of nothing but a void claim.
        assert_mentions(fail(|_| Err(io::Error::other("no schema"))).unwrap_err(), &["serialize", "no schema"]);
        producer.flush().wait().unwrap();

        let first = topic.try_send_tracked(Record::new(1u64)).unwrap();
        assert_mentions(fail(|out| out.write_all(b"short")).unwrap_err(), &["declared 6000", "wrote 5"]);
        assert_mentions(fail(|out| out.write_all(&[0; 6_001])).unwrap_err(), &["declared 6000", "wrote 6001"]);
        let one_more = |out: &mut kafring::Cursor<'_>| {
            out.put_bytes(0, 6_000);
            out.put_u8(0);
            Ok(())
        };
        assert_mentions(fail(one_more).unwrap_err(), &["wrote 6001"]);
        assert!(catch_unwind(AssertUnwindSafe(|| fail(|_| panic!("on purpose")).is_ok())).is_err());
        let waits = Record::in_place(0, |_| producer.flush().wait().map_err(io::Error::other));
        assert_mentions(topic.try_send(waits).unwrap_err(), &["deadlock"]);
        let second = topic.try_send_tracked(Record::new(2u64)).unwrap();

        producer.flush().wait().unwrap();
        assert_eq!([first, second].map(|delivery| delivery.wait().unwrap().offset), [Some(0), Some(1)]);
        assert_eq!(rig.numbers(0), [1, 2]);
    }
}

fn a_core_outside_the_cpuset_is_named(driver: IoDriver) {
    for core in [1_000, 5_000, usize::MAX] {
        let error = Producer::builder("127.0.0.1:1").io_driver(driver).cores([core]).build().unwrap_err();
        assert!(matches!(error, Error::CoreUnavailable { core: named, .. } if named == core), "{error}");
    }
}

fn no_broker_is_named(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    rig.broker.stop_node(0).unwrap();
    let error = rig.builder().max_block(SHORT).build().unwrap().topic("t").wait().unwrap_err();
    assert_mentions(error, &["max.block.ms", &rig.broker.bootstrap_servers(), "refused"]);
}

/// Starts a server that greets every connection in HTTP and keeps it open, and returns the settings to reach it.
fn builder_for_a_web_server() -> kafring::Builder {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let builder = Producer::builder(listener.local_addr().unwrap().to_string());
    std::thread::spawn(move || {
        let mut streams = Vec::new();
        for mut stream in listener.incoming().take(100).flatten() {
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
            streams.push(stream);
        }
    });
    builder
}

fn a_server_that_is_not_kafka_is_named(driver: IoDriver) {
    let builder = builder_for_a_web_server();
    let error = builder.io_driver(driver).max_block(SHORT).build().unwrap().topic("t").wait().unwrap_err();
    assert_mentions(error, &["Kafka port"]);
}

fn a_server_that_does_not_speak_tls_is_named(driver: IoDriver) {
    let builder = builder_for_a_web_server();
    let producer = builder.tls(kafring::Tls::default()).io_driver(driver).max_block(SHORT).build().unwrap();
    // The greeting may also come just after our hello, and is then refused by TLS itself.
    assert_mentions(producer.topic("t").wait().unwrap_err(), &["TLS"]);
}

fn an_absent_topic_is_named(driver: IoDriver) {
    let rig = Rig::around(driver, Broker::builder().auto_create_topics(false).start().unwrap(), 1);
    let error = rig.builder().delivery_timeout(SHORT).build().unwrap().topic("absent").wait().unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    assert_mentions(error, &["absent", "delivery.timeout.ms"]);
}
