//! Transactions when nothing goes wrong but, at most, the way in which they are used.

use std::time::Duration;

use kafring::broker::{Api, Broker, Release};
use kafring::{Compression, Error, Producer, Record, Recovery, Transaction};

use super::support::*;

under_both_protocols!(
    threads_shards_and_topics_commit_or_abort_together,
    records_are_invisible_until_the_commit,
    a_commit_does_not_linger,
    an_abort_fails_the_records_that_were_not_sent,
    an_empty_transaction_asks_nothing_of_the_coordinator,
    dropping_aborts,
    close_aborts_an_open_transaction,
    close_lets_a_commit_finish,
    only_the_classic_protocol_enrols_partitions,
);

fn threads_shards_and_topics_commit_or_abort_together(protocol: Protocol) {
    const THREADS: u64 = 3;
    const EACH: u64 = 400;
    let rig = Rig::with(protocol, |b| b.buffer_memory(128 << 10).batch_size(2048).compression(Compression::Lz4));
    rig.broker.create_topic("audit", PARTITIONS).unwrap();
    let topics = [rig.topic.clone(), rig.producer.topic("audit").wait().unwrap()];
    let is_committed = |round: u64| round % 3 != 1;
    for round in 0..9 {
        let transaction = rig.producer.begin().wait().unwrap();
        let send = |thread: u64| {
            for number in (0..EACH).map(|n| (round * THREADS + thread) * EACH + n) {
                let value = number.to_be_bytes().repeat(30);
                transaction.send(&topics[number as usize % 2], Record::new(value).key(number)).wait().unwrap();
            }
        };
        std::thread::scope(|scope| (0..THREADS).for_each(|thread| _ = scope.spawn(move || send(thread))));
        if is_committed(round) { transaction.commit() } else { transaction.abort() }.wait().unwrap();
    }

    let expected: Vec<_> = (0..9 * THREADS * EACH).filter(|number| is_committed(number / (THREADS * EACH))).collect();
    let partitions = || topics.iter().flat_map(|topic| (0..PARTITIONS).map(|partition| (topic.name(), partition)));
    let read = |(topic, partition)| numbers(rig.broker.committed_records(topic, partition));
    eventually(|| partitions().flat_map(read).count() >= expected.len());
    let mut committed: Vec<_> = partitions().flat_map(read).collect();
    committed.sort_unstable();
    assert!(committed == expected);
    rig.producer.close(PATIENCE).wait().unwrap();
    assert_eq!(rig.producer.metrics().total().buffer_bytes_used, 0);
}

fn records_are_invisible_until_the_commit(protocol: Protocol) {
    let rig = Rig::new(protocol);
    let transaction = rig.begin_written(1);
    assert_eq!(numbers(rig.broker.records(TOPIC, 0)), [1]);
    rig.assert_committed(&[]);
    transaction.commit().wait().unwrap();
    rig.assert_committed(&[1]);
}

fn a_commit_does_not_linger(protocol: Protocol) {
    let rig = Rig::with(protocol, |b| b.linger(Duration::from_secs(60)).max_block(PATIENCE));
    rig.commit(1);
    rig.assert_committed(&[1]);
}

fn an_abort_fails_the_records_that_were_not_sent(protocol: Protocol) {
    let rig = Rig::with(protocol, |b| b.linger(Duration::from_secs(60)));
    let transaction = rig.producer.begin().wait().unwrap();
    let delivery = transaction.try_send_tracked(&rig.topic, Record::new(1u64)).unwrap();
    transaction.abort().wait().unwrap();
    let error = delivery.outcome().unwrap().unwrap_err();
    assert!(matches!(error.cause(), Error::TransactionAborted) && !error.possibly_written(), "{error}");
    assert_eq!(rig.broker.counts().records, 0);

    rig.begin_written(2).commit().wait().unwrap();
    rig.assert_committed(&[2]);
    rig.producer.close(PATIENCE).wait().unwrap();
}

fn an_empty_transaction_asks_nothing_of_the_coordinator(protocol: Protocol) {
    let rig = Rig::new(protocol);
    rig.producer.begin().wait().unwrap().commit().wait().unwrap();
    rig.producer.begin().wait().unwrap().abort().wait().unwrap();
    assert_eq!(rig.broker.request_count(Api::EndTxn), 0);

    let transaction = rig.producer.begin().wait().unwrap();
    transaction.try_send(&rig.topic, Record::in_place(8, |_| Ok(()))).unwrap_err();
    transaction.commit().wait().unwrap();
    rig.commit(1);
    rig.assert_committed(&[1]);
}

fn dropping_aborts(protocol: Protocol) {
    let rig = Rig::new(protocol);
    drop(rig.begin_written(1));
    drop(rig.producer.begin());
    rig.commit(2);
    rig.assert_committed(&[2]);
}

fn close_aborts_an_open_transaction(protocol: Protocol) {
    let rig = Rig::new(protocol);
    let transaction = rig.begin_written(1);
    rig.producer.close(PATIENCE).wait().unwrap();
    assert_eq!(rig.broker.request_count(Api::EndTxn), 1);
    transaction.try_send(&rig.topic, Record::new(1u64)).unwrap_err();
    failure(transaction.commit().wait(), Recovery::GiveUp);
    failure(rig.producer.begin().wait(), Recovery::GiveUp);

    // An open transaction would hide this record too.
    let plain = Producer::builder(rig.broker.bootstrap_servers()).build().unwrap();
    plain.topic(TOPIC).wait().unwrap().send(Record::new(2u64).partition(0)).wait().unwrap().wait().unwrap();
    eventually(|| numbers(rig.broker.committed_records(TOPIC, 0)) == [2]);
}

fn close_lets_a_commit_finish(protocol: Protocol) {
    let rig = Rig::new(protocol);
    let commit = rig.begin_with(1).commit();
    rig.producer.close(PATIENCE).wait().unwrap();
    commit.wait().unwrap();
    rig.assert_committed(&[1]);
}

fn only_the_classic_protocol_enrols_partitions(protocol: Protocol) {
    let rig = Rig::new(protocol);
    (0..3).for_each(|number| rig.commit(number));
    rig.begin_written(3).abort().wait().unwrap();
    rig.commit(4);
    rig.assert_committed(&[0, 1, 2, 4]);
    assert_eq!(rig.broker.request_count(Api::AddPartitionsToTxn) > 0, protocol == Protocol::Classic);
    assert_eq!(rig.broker.request_count(Api::InitProducerId), 1);
}

#[test]
fn kafka_2_1_is_enough() {
    let rig = Rig::around(Broker::builder().nodes(2).release(Release::Kafka2_1).start().unwrap(), |b| b);
    rig.commit(1);
    rig.begin_written(2).abort().wait().unwrap();
    rig.commit(3);
    rig.assert_committed(&[1, 3]);
}

#[test]
fn misuse_is_refused_and_harms_nothing() {
    #[track_caller]
    fn assert_misuse(error: impl Into<Error>, words: &str) {
        let error = error.into();
        assert!(matches!(error, Error::Misuse(reason) if reason.contains(words)), "{error}");
    }
    let rig = Rig::new(Protocol::V2);
    let plain = Producer::builder(rig.broker.bootstrap_servers()).build().unwrap();
    assert_misuse(plain.begin().wait().unwrap_err(), "needs a transactional.id");

    let (transaction, record) = (rig.begin_with(1), Record::new(9u64));
    assert_misuse(rig.topic.try_send(record).unwrap_err(), "begin()");
    assert_misuse(rig.topic.try_send_tracked(record).unwrap_err(), "begin()");
    assert_misuse(rig.topic.send(record).wait().unwrap_err(), "begin()");
    assert_misuse(transaction.try_send(&plain.topic(TOPIC).wait().unwrap(), record).unwrap_err(), "another producer");
    assert_misuse(rig.producer.begin().wait().unwrap_err(), "a transaction is open");
    transaction.commit().wait().unwrap();
    rig.assert_committed(&[1]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_can_share_a_transaction() {
    let rig = Rig::new(Protocol::V2);
    let transaction = std::sync::Arc::new(rig.producer.begin().await.unwrap());
    let tasks = (0..PARTITIONS).map(|partition| {
        let (transaction, topic) = (transaction.clone(), rig.topic.clone());
        tokio::spawn(async move { transaction.send(&topic, Record::new(1u64).partition(partition)).await.is_ok() })
    });
    for task in tasks.collect::<Vec<_>>() {
        assert!(task.await.unwrap());
    }
    let transaction: Transaction = std::sync::Arc::into_inner(transaction).unwrap();
    transaction.commit().await.unwrap();
    rig.assert_committed(&[1]);
}
