//! Leaders move, brokers go down, and requests are refused.

use std::time::Duration;

use kafring::{Error, ErrorCode};
use rdkafka::types::RDKafkaApiKey;
use rdkafka::types::RDKafkaRespErr::*;

use crate::support::*;

#[test]
fn records_follow_their_leader() {
    // From v10 on the refusal names the new leader. Before, only the metadata does.
    for version in [9, 10] {
        let mock = start(3);
        mock.apiversion(RDKafkaApiKey::Produce, Some(0), Some(version)).unwrap();
        let (producer, topic) = open(builder(&mock));
        for (round, leader) in (0..).zip([1, 2, 3, 1]) {
            mock.partition_leader(TOPIC, 0, Some(leader)).unwrap();
            send(&topic, 0, round * 100..round * 100 + 100);
            producer.flush().wait().unwrap();
        }
        assert!(producer.metrics().total().retries > 0);
        assert_holds(&mock, 0, 0..400);
    }
}

#[test]
fn records_wait_for_a_partition_to_get_a_leader() {
    let mock = start(2);
    mock.partition_leader(TOPIC, 0, None).unwrap();
    let (_producer, topic) = open(builder(&mock));
    let waiting = send(&topic, 0, 0..10);
    assert_eq!(offsets(send(&topic, 1, 0..1)), [0]);
    assert!(waiting[0].outcome().is_none());
    mock.partition_leader(TOPIC, 0, Some(2)).unwrap();
    assert_eq!(offsets(waiting), Vec::from_iter(0..10));
}

#[test]
fn records_outlast_an_outage_of_the_only_broker() {
    let mock = start(1);
    let (producer, topic) = open(builder(&mock));
    offsets(send(&topic, 0, 0..100));
    mock.broker_down(1).unwrap();
    let waiting = send(&topic, 0, 100..200);
    wait_until("the producer misses the broker", || producer.metrics().total().connection_errors > 0);
    mock.broker_up(1).unwrap();
    assert_eq!(offsets(waiting), Vec::from_iter(100..200));
    assert_holds(&mock, 0, 0..200);
}

#[test]
fn another_broker_takes_over_from_one_that_stays_down() {
    let mock = start(2);
    let (_producer, topic) = open(builder(&mock));
    offsets(send(&topic, 0, 0..100));
    mock.broker_down(1).unwrap();
    let waiting = send(&topic, 0, 100..200);
    assert_eq!(offsets(send(&topic, 1, 0..1)), [0]);
    mock.partition_leader(TOPIC, 0, Some(2)).unwrap();
    assert_eq!(offsets(waiting), Vec::from_iter(100..200));
}

#[test]
fn an_outage_that_lasts_fails_records_at_their_deadline() {
    let mock = start(1);
    let (producer, topic) = open(builder(&mock).delivery_timeout(Duration::from_secs(2)));
    mock.broker_down(1).unwrap();
    let error = send(&topic, 0, 0..1).remove(0).wait().unwrap_err();
    assert!(matches!(error.cause(), Error::TimedOut { .. }), "{error}");
    assert_eq!(producer.metrics().total().records_failed, 1);
}

#[test]
fn an_injected_error_is_retried_or_fails_its_batch_alone() {
    let mock = start(1);
    let (producer, topic) = open(builder(&mock));
    // The last makes the mock hang up.
    let passing = [
        RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        RD_KAFKA_RESP_ERR__TRANSPORT,
    ];
    mock.request_errors(RDKafkaApiKey::Produce, &passing);
    assert_eq!(offsets(send(&topic, 0, 0..1)), [0]);
    assert_eq!(producer.metrics().total().retries, 3);

    mock.request_errors(RDKafkaApiKey::Produce, &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    let error = send(&topic, 0, 9..10).remove(0).wait().unwrap_err();
    assert_eq!(error.cause().code(), Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    offsets(send(&topic, 0, 1..2));
    assert_holds(&mock, 0, 0..2);
}
