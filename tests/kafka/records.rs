//! What is sent is what Kafka's consumer reads, byte for byte and in order, however it was sent.

use std::collections::HashSet;
use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;
use kafring::broker::Broker;
use kafring::{Acks, Builder, Compression, IoDriver, Producer, Receipt, Record, Report};

use crate::harness::judge::Isolation;
use crate::harness::{Cluster, PATIENCE};
use crate::kcat;
use crate::samples::{CODECS, Sample, compressible, now_ms, round_trip, varied};

fn builder() -> Builder {
    Producer::builder(Cluster::shared().bootstrap_servers())
}

/// A round trip through a new topic of six partitions, which returns how much the batches shrank.
#[track_caller]
fn check(topic: &str, builder: Builder, samples: &[Sample]) -> f64 {
    Cluster::shared().judge.create_topic(topic, 6, &[]);
    let (_, metrics) = round_trip(Cluster::shared(), builder, topic, samples);
    metrics.bytes_plain as f64 / metrics.bytes_sent as f64
}

fn every_codec_on_one_shard_and_on_three(acks: Acks) {
    let (kafka, samples) = (Cluster::shared(), varied(2000));
    for (codec, shards) in CODECS.into_iter().flat_map(|codec| [(codec, 1), (codec, 3)]) {
        let topic = format!("{acks:?}-{codec:?}-{shards}");
        kafka.judge.create_topic(&topic, 6, &[]);
        let builder = builder().acks(acks).compression(codec).shards(shards).batch_size(32 << 10);
        let (receipts, metrics) = round_trip(kafka, builder, &topic, &samples);

        assert!(receipts.iter().all(|receipt| receipt.offset.is_some() == (acks != Acks::None)), "{topic}");
        assert_eq!(receipts.iter().map(|receipt| receipt.partition).collect::<HashSet<_>>().len(), 6, "{topic}");
        assert_eq!(metrics.bytes_sent < metrics.bytes_plain * 3 / 4, codec != Compression::None, "{topic}");
    }
}

#[test]
fn every_codec_with_acks_all() {
    every_codec_on_one_shard_and_on_three(Acks::All);
}

#[test]
fn every_codec_with_acks_1() {
    every_codec_on_one_shard_and_on_three(Acks::Leader);
}

#[test]
fn every_codec_with_acks_0() {
    every_codec_on_one_shard_and_on_three(Acks::None);
}

#[test]
fn the_lowest_and_highest_levels() {
    use Compression::{GzipLevel, ZstdLevel};
    for (index, level) in [GzipLevel(1), GzipLevel(9), ZstdLevel(-5), ZstdLevel(22)].into_iter().enumerate() {
        assert!(check(&format!("level-{index}"), builder().compression(level), &varied(200)) > 1.3, "{level:?}");
    }
}

#[test]
fn both_io_drivers_and_zero_copy_send() {
    let ways = [(IoDriver::IoUring, &["auto", "false", "true"][..]), (IoDriver::Epoll, &["auto", "false"])];
    for (driver, zero_copy) in ways.into_iter().flat_map(|(driver, all)| all.iter().map(move |&it| (driver, it))) {
        // The small buffer has each slab reused many times, and the small socket buffer cuts sends short.
        let settings =
            kafring::Properties::new().set("send.buffer.bytes", 16 << 10).set("zero.copy.send", zero_copy).clone();
        let builder = builder().properties(&settings).unwrap().io_driver(driver);
        let builder = builder.shards(2).connections_per_broker(2).batch_size(64 << 10).buffer_memory(1 << 20);
        check(&format!("{driver:?}-{zero_copy}"), builder, &varied(20_000));
    }
}

/// Values that span many slabs and codec blocks, some of them incompressible, with small records in between.
/// From 16 KiB on, a `Bytes` value is sent from its own memory.
fn large_and_small() -> Vec<Sample> {
    let mut random = Rng::with_seed(1);
    let mut noise = vec![0; 100_000];
    random.fill(&mut noise);
    let lengths = [16_383, 16_384, 32_768, 65_535, 65_536, 65_537, 200_000, 900_000];
    let mut values = lengths.map(|length| compressible(&mut random, length)).to_vec();
    values.extend([[&values[6][..], &noise, &values[6]].concat(), noise]);
    let pairs = varied(2 * values.len());
    let with_large = |(pair, value): (&[Sample], Vec<u8>)| {
        [pair[0].clone(), Sample { value: Some(value.into()), ..pair[1].clone() }]
    };
    pairs.chunks(2).zip(values).flat_map(with_large).collect()
}

#[test]
fn large_values_with_every_codec() {
    for codec in CODECS {
        let shrinkage = check(&format!("large-{codec:?}"), builder().compression(codec), &large_and_small());
        assert_eq!(shrinkage > 1.5, codec != Compression::None, "{codec:?} shrank them {shrinkage} times");
    }
}

#[test]
fn large_values_with_zero_copy_send() {
    check("large-zero-copy", builder().io_driver(IoDriver::IoUring).zero_copy_send(true), &large_and_small());
}

/// The shard opens most of these batches, with a base timestamp that is not their first record's.
#[test]
fn a_steady_flow_keeps_its_timestamps_with_every_codec() {
    let (kafka, start) = (Cluster::shared(), now_ms() - 60_000);
    for codec in CODECS {
        let name = format!("steady-{codec:?}");
        kafka.judge.create_topic(&name, 1, &[]);
        let (reported, reports) = mpsc::channel();
        let report = move |report: &Report<'_>| reported.send(report.outcome().unwrap()).unwrap();
        let producer = builder().compression(codec).on_delivery(report).build().unwrap();
        let topic = producer.topic(&name).wait().unwrap();
        let sample = |n: i64| Sample { timestamp: start + 10 * (n ^ 3), ..Sample::of("steady ".repeat(20)) };
        let samples: Vec<_> = (0..600).map(sample).collect();
        for sample in &samples {
            sample.send(&topic);
            std::thread::sleep(Duration::from_micros(200));
        }
        producer.close(PATIENCE).wait().unwrap();

        let expected = samples.iter().zip(0..).map(|(sample, offset)| sample.stored_at(0, offset));
        assert!(expected.eq(kafka.judge.read(&name, Isolation::ReadUncommitted)), "{name}");
        let receipts: Vec<_> = reports.try_iter().collect();
        let is_true = |receipt: &Receipt| receipt.timestamp == samples[receipt.offset.unwrap() as usize].timestamp;
        assert!(!receipts.is_empty() && receipts.iter().all(is_true), "{name}: {receipts:?}");
    }
}

#[test]
fn values_written_in_place_skip_the_one_that_failed() {
    let kafka = Cluster::shared();
    kafka.judge.create_topic("in-place", 1, &[]);
    let producer = builder().build().unwrap();
    let topic = producer.topic("in-place").wait().unwrap();
    let send = |text: &str| topic.try_send_tracked(Record::in_place(5, |out| out.write_all(text.as_bytes()))).ok();

    let before = now_ms();
    let deliveries = ["first", "cut", "third"].map(send);
    let after = now_ms();
    let receipts = deliveries.map(|delivery| Some(delivery?.wait().unwrap()));

    assert_eq!(receipts.map(|receipt| receipt?.offset), [Some(0), None, Some(1)]);
    let stored = kafka.judge.read("in-place", Isolation::ReadUncommitted);
    assert_eq!(stored.iter().map(|it| it.value.as_deref().unwrap()).collect::<Vec<_>>(), [b"first", b"third"]);
    for (record, receipt) in stored.iter().zip(receipts.iter().flatten()) {
        assert_eq!(record.timestamp, receipt.timestamp);
        // The producer may read a clock that is a tick behind.
        assert!((before - 20..=after).contains(&record.timestamp), "{record:?} was not sent from {before} to {after}");
    }
}

fn kcat_reads_every_codec(bootstrap_servers: &str, create_topic: impl Fn(&str)) {
    for codec in CODECS {
        let name = format!("kcat-{codec:?}");
        create_topic(&name);
        let producer = Producer::builder(bootstrap_servers).compression(codec).shards(2).build().unwrap();
        let topic = producer.topic(&name).wait().unwrap();
        let line = |n: u32| (n / 1000, format!("key-{n}"), format!("value {n};").repeat(n as usize % 30));
        let lines: Vec<kcat::Line> = (0..3000).map(line).collect();
        for (partition, key, value) in &lines {
            topic.send(Record::new(value).key(key).partition(*partition)).wait().unwrap();
        }
        producer.flush().wait().unwrap();
        assert!(kcat::consume(bootstrap_servers, &name) == lines, "kcat read something else from {name}");
    }
}

#[test]
fn kcat_reads_every_codec_from_kafka() {
    let kafka = Cluster::shared();
    kcat_reads_every_codec(&kafka.bootstrap_servers(), |topic| kafka.judge.create_topic(topic, 3, &[]));
}

#[test]
fn kcat_reads_every_codec_from_the_embedded_broker() {
    let broker = Broker::builder().nodes(2).start().unwrap();
    kcat_reads_every_codec(&broker.bootstrap_servers(), |topic| broker.create_topic(topic, 3).unwrap());
}
