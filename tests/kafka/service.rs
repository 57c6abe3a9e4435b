//! Tokens, deadlines, gapless partitions and topics that are closed, as Java's consumer sees them.

use std::time::Duration;

use kafring::{Error, Producer, Record, TopicSettings};

use crate::harness::judge::Isolation;
use crate::harness::{Cluster, PATIENCE, wait_until};

/// Each record's value, which is a number, with its partition and offset.
fn numbers_in(topic: &str) -> Vec<(u64, u32, i64)> {
    let stored = Cluster::shared().judge.read(topic, Isolation::ReadCommitted);
    let number = |value: Option<Vec<u8>>| u64::from_be_bytes(value.unwrap().try_into().unwrap());
    let mut numbers: Vec<_> = stored.into_iter().map(|it| (number(it.value), it.partition, it.offset)).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn tokens_name_the_offsets_of_their_records_and_expired_ones_are_left_out() {
    let kafka = Cluster::shared();
    kafka.judge.create_topic("tokens", 3, &[]);
    let producer = Producer::builder(kafka.bootstrap_servers()).shards(2).build().unwrap();
    let (topic, mut outcomes) = (producer.topic_now("tokens").wait().unwrap(), producer.outcomes().unwrap());
    for n in 0..5_000u64 {
        let deadline = if n % 10 == 3 { Duration::ZERO } else { PATIENCE };
        topic.try_send(Record::new(n).key(n % 64).token(n).deadline(deadline)).unwrap();
    }
    let closed = producer.close(PATIENCE).wait();
    assert!(matches!(closed, Err(Error::Undelivered { records: 500, .. })), "{closed:?}");

    let mut delivered = Vec::new();
    while let Some(outcome) = outcomes.poll() {
        match outcome.result {
            Ok(offset) => delivered.push((outcome.token, outcome.partition, offset.unwrap())),
            Err(error) => assert!(outcome.token % 10 == 3 && !error.possibly_written(), "{error}"),
        }
    }
    delivered.sort_unstable();
    assert!(delivered.len() == 4_500 && delivered == numbers_in("tokens"));
}

#[test]
fn a_gapless_partition_stops_at_a_record_that_kafka_refuses() {
    let kafka = Cluster::shared();
    kafka.judge.create_topic("gapless", 1, &[("cleanup.policy", "compact")]);
    let builder = Producer::builder(kafka.bootstrap_servers());
    let producer = builder.topic_settings("gapless", TopicSettings::new().gapless(true)).build().unwrap();
    let topic = producer.topic("gapless").wait().unwrap();
    topic.try_send_all((0..6u64).map(|n| Record::new(n).key((n != 3).then_some(n)))).unwrap();
    assert!(matches!(topic.flush().wait(), Err(Error::Undelivered { records: 3, .. })));

    topic.resume(0).wait().unwrap();
    topic.try_send(Record::new(6u64).key("again")).unwrap();
    topic.flush().wait().unwrap();
    assert_eq!(numbers_in("gapless"), [(0, 0, 0), (1, 0, 1), (2, 0, 2), (6, 0, 3)]);
}

/// Kafka would drop each batch after the first as a repeat, if it had the same epoch and sequence.
#[test]
fn a_topic_that_is_closed_and_opened_again_loses_nothing() {
    let kafka = Cluster::shared();
    for (name, is_transactional) in [("closed", false), ("closed-between-transactions", true)] {
        kafka.judge.create_topic(name, 1, &[]);
        let builder = Producer::builder(kafka.bootstrap_servers()).api_timeout(PATIENCE);
        let producer = if is_transactional { builder.transactional_id(name) } else { builder }.build().unwrap();
        for n in 0..4u64 {
            let topic = producer.topic(name).wait().unwrap();
            if is_transactional {
                let transaction = producer.begin().wait().unwrap();
                transaction.try_send(&topic, Record::new(n)).unwrap();
                transaction.commit().wait().unwrap();
            } else {
                topic.try_send(Record::new(n)).unwrap();
            }
            topic.close().wait().unwrap();
        }
        wait_until("all are visible", || numbers_in(name).iter().map(|it| it.0).eq(0..4));
    }
}
