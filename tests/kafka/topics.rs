//! Topics and brokers that change what they get, refuse some of it, or slow it down.

use std::collections::HashMap;
use std::time::Duration;

use kafring::{Builder, Compression, ErrorCode, Producer, Record};

use crate::harness::judge::{Isolation, Stored};
use crate::harness::{Cluster, wait_until};
use crate::samples::{CODECS, Sample, assert_topic_holds, deliver, expected, now_ms, round_trip, varied};

const HOUR_MS: i64 = 3_600_000;

/// Creates a topic on the shared broker.
fn create(topic: &str, partitions: u32, configs: &[(&str, &str)]) -> (&'static Cluster, Builder) {
    let kafka = Cluster::shared();
    kafka.judge.create_topic(topic, partitions, configs);
    (kafka, Producer::builder(kafka.bootstrap_servers()))
}

#[test]
fn a_topic_that_forces_another_codec() {
    for (codec, forced) in CODECS.into_iter().zip(["lz4", "uncompressed", "zstd", "gzip", "snappy"]) {
        let topic = format!("forced-{forced}");
        let (kafka, builder) = create(&topic, 2, &[("compression.type", forced)]);
        round_trip(kafka, builder.compression(codec), &topic, &varied(1000));
    }
}

#[test]
fn compaction_keeps_the_last_value_or_tombstone_of_each_key() {
    let configs = [("cleanup.policy", "compact"), ("segment.ms", "3600000"), ("min.cleanable.dirty.ratio", "0.01")];
    let (kafka, builder) = create("compacted", 1, &configs);
    let long_ago = now_ms() - 2 * HOUR_MS;
    let rekey = |(index, sample)| Sample { key: Some(vec![index as u8 % 100]), timestamp: long_ago, ..sample };
    let samples: Vec<Sample> = varied(1000).into_iter().enumerate().map(rekey).collect();
    let (receipts, _) = round_trip(kafka, builder.compression(Compression::Lz4), "compacted", &samples);

    let written = expected(&samples, &receipts);
    let last: HashMap<_, _> = written.iter().map(|record| (record.key.clone(), record.offset)).collect();
    let kept: Vec<Stored> = written.into_iter().filter(|record| last[&record.key] == record.offset).collect();
    assert!(kept.iter().any(|record| record.value.is_none()), "the samples should end some keys with a tombstone");

    // A record of today closes the segment, which the cleaner may then work on.
    kafka.judge.place("compacted", &[b"today".to_vec()]);
    let read = || kafka.judge.read("compacted", Isolation::ReadUncommitted);
    wait_until("the topic is compacted", || read().len() <= kept.len() + 1);
    assert_eq!(read().split_last().unwrap().1, kept);
}

#[test]
fn receipts_have_the_brokers_time_under_log_append_time() {
    let (kafka, builder) = create("append-time", 2, &[("message.timestamp.type", "LogAppendTime")]);
    let (producer, mut samples, before) = (builder.build().unwrap(), varied(500), now_ms());
    let receipts = deliver(&producer.topic("append-time").wait().unwrap(), &samples);

    assert!(receipts.iter().all(|receipt| receipt.timestamp >= before));
    samples.iter_mut().zip(&receipts).for_each(|(sample, receipt)| sample.timestamp = receipt.timestamp);
    assert_topic_holds(kafka, "append-time", &expected(&samples, &receipts));
}

#[test]
fn batches_above_the_topics_limit_are_split() {
    for codec in [Compression::None, Compression::Zstd] {
        let topic = format!("split-{codec:?}");
        let (kafka, builder) = create(&topic, 2, &[("max.message.bytes", "10000")]);
        let builder = builder.compression(codec).linger(Duration::from_millis(500));
        let (_, metrics) = round_trip(kafka, builder, &topic, &varied(5000));
        assert!(metrics.splits > 0, "{topic}");
    }
}

/// Sends `culprit` in one batch with good records. It alone must fail, for certain, with `code`.
#[track_caller]
fn assert_fails_alone(topic: &str, configs: &[(&str, &str)], culprit: Sample, code: ErrorCode) {
    let (kafka, builder) = create(topic, 1, configs);
    let producer = builder.linger(Duration::from_secs(60)).build().unwrap();
    let handle = producer.topic(topic).wait().unwrap();
    let good: Vec<Sample> = (0..20).map(|n| Sample { key: Some(vec![n]), ..Sample::of(vec![n; 50]) }).collect();

    let mut deliveries: Vec<_> =
        good[..7].iter().chain([&culprit]).chain(&good[7..]).map(|it| it.send(&handle)).collect();
    assert_eq!(producer.flush().wait().unwrap_err().code(), Some(code));

    let error = deliveries.remove(7).wait().unwrap_err();
    assert_eq!((error.cause().code(), error.possibly_written()), (Some(code), false), "{error}");
    let receipts: Vec<_> = deliveries.into_iter().map(|delivery| delivery.wait().unwrap()).collect();
    assert_topic_holds(kafka, topic, &expected(&good, &receipts));
}

#[test]
fn a_record_above_the_topics_limit_fails_alone() {
    let limit = [("max.message.bytes", "10000")];
    assert_fails_alone("oversized", &limit, Sample::of(vec![0; 10_000]), ErrorCode::MESSAGE_TOO_LARGE);
}

#[test]
fn a_record_without_a_key_fails_alone_on_a_compacted_topic() {
    assert_fails_alone("keyless", &[("cleanup.policy", "compact")], Sample::of("no key"), ErrorCode::INVALID_RECORD);
}

#[test]
fn a_record_from_the_future_fails_alone() {
    let tomorrow = Sample { timestamp: now_ms() + 24 * HOUR_MS, ..Sample::of("early") };
    assert_fails_alone("future", &[], tomorrow, ErrorCode::INVALID_TIMESTAMP);
}

#[test]
fn sending_goes_on_after_the_topic_is_deleted_and_made_again() {
    let (kafka, builder) = create("again", 3, &[]);
    let (producer, samples) = (builder.shards(2).build().unwrap(), varied(500));
    let topic = producer.topic("again").wait().unwrap();
    deliver(&topic, &samples);

    kafka.judge.delete_topic("again");
    kafka.judge.create_topic("again", 3, &[]);
    assert_topic_holds(kafka, "again", &expected(&samples, &deliver(&topic, &samples)));
}

#[test]
fn a_quota_slows_the_producer_and_loses_nothing() {
    let (kafka, builder) = create("throttled", 2, &[]);
    kafka.judge.set_quota("throttled", 100_000);
    let producer = builder.client_id("throttled").build().unwrap();
    let (topic, some) = (producer.topic("throttled").wait().unwrap(), varied(500));

    let (mut samples, mut receipts) = (Vec::new(), Vec::new());
    wait_until("the broker has throttled for a while", || {
        receipts.extend(deliver(&topic, &some));
        samples.extend(some.clone());
        producer.metrics().total().throttle_ms > 2000
    });
    assert_topic_holds(kafka, "throttled", &expected(&samples, &receipts));
    assert_eq!(producer.metrics().total().connection_errors, 0);
}

#[test]
fn valid_records_arrive_among_so_many_invalid_ones_that_the_reply_is_huge() {
    // Kafka repeats the topic's name for each record that it refuses.
    let name = "mostly-keyless-".repeat(16);
    let (kafka, builder) = create(&name, 1, &[("cleanup.policy", "compact")]);
    let producer = builder.batch_size(1 << 20).linger(Duration::from_secs(60)).build().unwrap();
    let topic = producer.topic(&name).wait().unwrap();
    let send = |n: u32| topic.try_send_tracked(Record::new("x").key(n.is_multiple_of(50).then_some(n))).unwrap();
    let deliveries: Vec<_> = (0..60_000).map(send).collect();
    producer.flush().wait().unwrap_err();

    for (n, delivery) in deliveries.into_iter().enumerate() {
        let expected = if n % 50 == 0 { Ok(()) } else { Err(false) };
        assert_eq!(delivery.wait().map(drop).map_err(|error| error.possibly_written()), expected, "record {n}");
    }
    assert_eq!(kafka.judge.count(&name), 1200);
}

#[test]
fn the_largest_value_that_java_sends_by_default_arrives() {
    let (kafka, builder) = create("largest", 1, &[]);
    round_trip(kafka, builder, "largest", &[Sample::of(vec![7; 1_048_489])]);
}

#[test]
fn an_open_topic_learns_of_new_partitions_when_it_is_opened_again() {
    let (kafka, builder) = create("reopened", 1, &[]);
    let producer = builder.build().unwrap();
    let topic = producer.topic("reopened").wait().unwrap();
    kafka.judge.grow_topic("reopened", 3);
    assert_eq!((producer.topic("reopened").wait().unwrap().partition_count(), topic.partition_count()), (3, 3));
}
