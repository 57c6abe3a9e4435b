//! Transactions, in the classic protocol, which is the only one that the mock has.

use std::ops::Range;

use kafring::{ErrorCode, GroupOffsets, Producer, Record, Recovery, Topic, Transaction};
use rdkafka::mocking::MockCoordinator;
use rdkafka::types::RDKafkaApiKey;
use rdkafka::types::RDKafkaRespErr::*;

use crate::support::*;

const ID: &str = "till";

fn begin_and_send(producer: &Producer, topic: &Topic, numbers: Range<u32>) -> Transaction {
    let transaction = producer.begin().wait().unwrap();
    for partition in 0..topic.partition_count() {
        for number in numbers.clone() {
            transaction.try_send(topic, Record::new(number).partition(partition)).unwrap();
        }
    }
    transaction
}

#[test]
fn one_transaction_follows_another_with_offsets_and_after_an_abort() {
    let mock = start(3);
    let (producer, topic) = open(builder(&mock).transactional_id(ID));
    let transaction = begin_and_send(&producer, &topic, 0..10);
    let offsets = GroupOffsets::new("readers").offset(TOPIC, 0, 5).offset(TOPIC, 1, 6);
    transaction.add_offsets(offsets).wait().unwrap();
    transaction.commit().wait().unwrap();

    let transaction = begin_and_send(&producer, &topic, 10..20);
    producer.flush().wait().unwrap();
    transaction.abort().wait().unwrap();

    begin_and_send(&producer, &topic, 20..30).commit().wait().unwrap();
    producer.close(PATIENCE).wait().unwrap();
    (0..3).for_each(|partition| assert_holds(&mock, partition, 0..30));
}

#[test]
fn a_transaction_survives_a_move_of_its_coordinator_and_of_a_leader() {
    let mock = start(2);
    mock.coordinator(MockCoordinator::Transaction(ID.into()), 1).unwrap();
    let (producer, topic) = open(builder(&mock).transactional_id(ID));
    let transaction = begin_and_send(&producer, &topic, 0..10);
    producer.flush().wait().unwrap();

    mock.broker_down(1).unwrap();
    mock.coordinator(MockCoordinator::Transaction(ID.into()), 2).unwrap();
    mock.partition_leader(TOPIC, 0, Some(2)).unwrap();
    transaction.try_send(&topic, Record::new(10_u32).partition(0)).unwrap();
    transaction.commit().wait().unwrap();
    mock.broker_up(1).unwrap();
    assert_holds(&mock, 0, 0..11);
}

#[test]
fn a_busy_coordinator_is_asked_again() {
    let mock = start(1);
    mock.request_errors(RDKafkaApiKey::FindCoordinator, &[RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE]);
    mock.request_errors(RDKafkaApiKey::InitProducerId, &[RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS]);
    mock.request_errors(RDKafkaApiKey::AddPartitionsToTxn, &[RD_KAFKA_RESP_ERR_CONCURRENT_TRANSACTIONS]);
    mock.request_errors(RDKafkaApiKey::EndTxn, &[RD_KAFKA_RESP_ERR_NOT_COORDINATOR]);
    let (producer, topic) = open(builder(&mock).transactional_id(ID));
    begin_and_send(&producer, &topic, 0..10).commit().wait().unwrap();
    assert_holds(&mock, 0, 0..10);
}

#[test]
fn a_refused_batch_fails_its_transaction_and_the_next_one_works() {
    let mock = start(1);
    let (producer, topic) = open(builder(&mock).transactional_id(ID));
    mock.request_errors(RDKafkaApiKey::Produce, &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    let error = begin_and_send(&producer, &topic, 99..100).commit().wait().unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    begin_and_send(&producer, &topic, 0..10).commit().wait().unwrap();
    assert_holds(&mock, 0, 0..10);
}

#[test]
fn a_fenced_producer_gives_up() {
    let mock = start(1);
    let (producer, topic) = open(builder(&mock).transactional_id(ID));
    mock.request_errors(RDKafkaApiKey::EndTxn, &[RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH]);
    let error = begin_and_send(&producer, &topic, 0..1).commit().wait().unwrap_err();
    assert_eq!(error.recovery(), Some(Recovery::GiveUp), "{error}");
}
