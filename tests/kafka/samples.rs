//! Records of every shape, and the check that Kafka's consumer gets them back as they were sent.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use fastrand::Rng;
use kafring::{Builder, Compression, Delivery, Header, Receipt, Record, ShardMetrics, Topic};

use crate::harness::judge::{Isolation, Stored};
use crate::harness::{Cluster, PATIENCE, wait_until};

pub const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub key: Option<Vec<u8>>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    pub timestamp: i64,
}

impl Sample {
    pub fn of(value: impl Into<Bytes>) -> Sample {
        Sample { value: Some(value.into()), timestamp: now_ms(), ..Sample::default() }
    }

    pub fn send(&self, topic: &Topic) -> Delivery {
        let headers: Vec<Header<'_>> = (self.headers.iter())
            .map(|(name, value)| value.as_ref().map_or(Header::null(name), |value| Header::new(name, value)))
            .collect();
        let record = Record::new(&self.value).key(&self.key).headers(&headers).timestamp(self.timestamp);
        topic.send(record).wait().unwrap()
    }

    /// What a consumer should find.
    pub fn stored_at(&self, partition: u32, offset: i64) -> Stored {
        let Sample { key, value, headers, timestamp } = self.clone();
        Stored { partition, offset, timestamp, key, value: value.map(Vec::from), headers }
    }
}

/// Runs of any byte, which every codec can shrink.
pub fn compressible(random: &mut Rng, length: usize) -> Vec<u8> {
    std::iter::repeat_with(|| std::iter::repeat_n(random.u8(..), random.usize(1..40))).flatten().take(length).collect()
}

/// Null and empty keys, values and header values, repeated header names, lengths on both sides of a varint's steps,
/// and timestamps that jump back and forth by years.
pub fn varied(count: usize) -> Vec<Sample> {
    let (mut random, now) = (Rng::with_seed(count as u64), now_ms());
    let bytes = |random: &mut Rng, lengths: &[usize]| {
        let length = random.choice(lengths).filter(|_| random.u8(..8) > 0)?;
        Some(compressible(random, *length))
    };
    let header = |random: &mut Rng| {
        (random.choice(["trace", "trace", "", "größe"]).unwrap().to_owned(), bytes(random, &[0, 1, 16, 64]))
    };
    let sample = |index: usize| Sample {
        key: bytes(&mut random, &[0, 1, 2, 3, 4, 17, 63, 64, 200]),
        value: bytes(
            &mut random,
            if index.is_multiple_of(50) { &[4096, 8191, 8192] } else { &[0, 1, 63, 64, 100, 700] },
        )
        .map(Bytes::from),
        headers: (0..random.usize(..4)).map(|_| header(&mut random)).collect(),
        timestamp: if random.bool() { now - random.i64(0..100) } else { random.i64(0..now) },
    };
    (0..count).map(sample).collect()
}

/// Sends the samples from one thread, and waits until all are delivered.
pub fn deliver(topic: &Topic, samples: &[Sample]) -> Vec<Receipt> {
    let deliveries: Vec<Delivery> = samples.iter().map(|sample| sample.send(topic)).collect();
    deliveries.into_iter().map(|delivery| delivery.wait().unwrap()).collect()
}

/// The topic that a producer leaves if it writes the samples in order, each to the partition on its receipt.
/// Receipts that have an offset must agree.
#[track_caller]
pub fn expected(samples: &[Sample], receipts: &[Receipt]) -> Vec<Stored> {
    let mut ends = HashMap::new();
    let mut stored = Vec::new();
    for (sample, receipt) in samples.iter().zip(receipts) {
        let end = ends.entry(receipt.partition).or_insert(0);
        assert!(receipt.offset.is_none_or(|offset| offset == *end), "{receipt:?} should have offset {end}");
        assert_eq!(receipt.timestamp, sample.timestamp);
        stored.push(sample.stored_at(receipt.partition, *end));
        *end += 1;
    }
    stored.sort_by_key(|record| record.partition);
    stored
}

/// Compares record by record, so that a failure shows one of them.
#[track_caller]
pub fn assert_topic_holds(kafka: &Cluster, topic: &str, expected: &[Stored]) {
    let found = kafka.judge.read(topic, Isolation::ReadUncommitted);
    for (found, expected) in found.iter().zip(expected) {
        assert!(found == expected, "in {topic}:\n   found {:.600}\nexpected {:.600}", debug(found), debug(expected));
    }
    assert_eq!(found.len(), expected.len(), "the number of records in {topic}");
}

fn debug(record: &Stored) -> String {
    format!("{record:?}")
}

/// Sends the samples to an empty topic, and checks that Kafka's consumer reads exactly those, in order.
#[track_caller]
pub fn round_trip(kafka: &Cluster, builder: Builder, topic: &str, samples: &[Sample]) -> (Vec<Receipt>, ShardMetrics) {
    let producer = builder.build().unwrap();
    let receipts = deliver(&producer.topic(topic).wait().unwrap(), samples);
    producer.close(PATIENCE).wait().unwrap();
    // With acks=0, delivered does not yet mean appended.
    wait_until(&format!("{topic} has every record"), || kafka.judge.count(topic) >= samples.len() as u64);
    assert_topic_holds(kafka, topic, &expected(samples, &receipts));
    (receipts, producer.metrics().total())
}
