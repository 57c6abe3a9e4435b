//! The leader's rules for producer ids, epochs and sequences.

use kafka_protocol::messages::InitProducerIdRequest;
use kafring::broker::{Api, Broker, Fault, Release};

use super::client::code::*;
use super::client::*;

fn numbered(values: &str, sequence: i32) -> Batch {
    Batch::of(values).by((1, 0), sequence)
}

#[test]
fn each_producer_gets_a_new_id() {
    let (_broker, mut client) = start(Broker::builder());
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    let [first, second] = [0, 5].map(|version| client.call(&request, version));
    assert_eq!((first.error_code, first.producer_epoch, second.error_code, second.producer_epoch), (0, 0, 0, 0));
    assert_ne!(first.producer_id, second.producer_id);
}

#[test]
fn only_the_last_five_batches_are_recognized() {
    let (broker, mut client) = start(Broker::builder());
    for batch in 0..6 {
        client.produce(numbered("ab", batch * 2)).unwrap();
    }
    assert_eq!(client.produce(numbered("xx", 2)), Ok(2), "content is not compared");
    assert_eq!(client.produce(numbered("ab", 0)), Err(OUT_OF_ORDER_SEQUENCE), "too old");
    assert_eq!(client.produce(numbered("a", 10)), Err(OUT_OF_ORDER_SEQUENCE), "regrouped");
    assert_eq!(client.produce(numbered("a", 13)), Err(OUT_OF_ORDER_SEQUENCE), "a gap");
    assert_eq!(client.produce_at(&produce_one(numbered("ab", 10)), 9).log_append_time_ms, 1001, "Kafka's quirk");
    assert_eq!(text(broker.records(TOPIC, 0)), "ab".repeat(6));
}

#[test]
fn a_higher_epoch_starts_at_zero_and_shuts_out_the_lower() {
    let (_broker, mut client) = start(Broker::builder());
    client.produce(numbered("a", 0)).unwrap();
    assert_eq!(client.produce(Batch::of("b").by((1, 1), 1)), Err(OUT_OF_ORDER_SEQUENCE));
    assert_eq!(client.produce(Batch::of("b").by((1, 1), 0)), Ok(1));
    assert_eq!(client.produce(numbered("a", 0)), Err(INVALID_PRODUCER_EPOCH));
}

#[test]
fn a_newcomer_may_start_anywhere_and_sequences_wrap() {
    let (_broker, mut client) = start(Broker::builder());
    assert_eq!(client.produce(numbered("abc", i32::MAX - 1)), Ok(0));
    assert_eq!(client.produce(numbered("d", 1)), Ok(3));
    assert_eq!(client.produce(numbered("abc", i32::MAX - 1)), Ok(0));
}

#[test]
fn kafka_2_1_refuses_a_newcomer_that_skips_zero() {
    let (_broker, mut client) = start(Broker::builder().release(Release::Kafka2_1));
    assert_eq!(client.produce(numbered("a", 1)), Err(UNKNOWN_PRODUCER_ID));
    assert_eq!(client.produce(numbered("a", 0)), Ok(0));
}

#[test]
fn forgotten_batches_are_refused_and_forgotten_producers_duplicate() {
    let (broker, mut client) = start(Broker::builder());
    client.produce(numbered("a", 0)).unwrap();
    client.produce(numbered("b", 1)).unwrap();
    broker.forget_producers(TOPIC, 0, 1).unwrap();
    assert_eq!(client.produce(numbered("a", 0)), Err(OUT_OF_ORDER_SEQUENCE));
    assert_eq!(client.produce(numbered("b", 1)), Ok(1));
    broker.forget_producers(TOPIC, 0, 0).unwrap();
    assert_eq!(client.produce(numbered("b", 1)), Ok(2));
}

#[test]
fn a_partition_forgets_the_producer_that_has_been_silent_longest() {
    let (_broker, mut client) = start(Broker::builder());
    for id in 0..=256 {
        client.produce(Batch::of("a").by((id, 0), 0)).unwrap();
    }
    assert_eq!(client.produce(Batch::of("a").by((1, 0), 0)), Ok(1));
    assert_eq!(client.produce(Batch::of("a").by((0, 0), 0)), Ok(257));
}

#[test]
fn a_fail_over_loses_only_the_unacknowledged_tail() {
    let (broker, mut client) = start(Broker::builder().nodes(2));
    broker.inject(Api::Produce, Fault::ErrorAfter(REQUEST_TIMED_OUT), 1);
    client.produce(numbered("a", 0)).unwrap_err();
    client.produce(numbered("b", 1)).unwrap();
    broker.inject(Api::Produce, Fault::ErrorAfter(NOT_LEADER), 1);
    client.produce(numbered("c", 2)).unwrap_err();
    assert_eq!(client.produce_at(&produce_one(numbered("d", 3)).with_acks(1), 9).error_code, 0);

    broker.fail_over(TOPIC, 0, 1).unwrap();
    assert_eq!(text(broker.records(TOPIC, 0)), "ab");
    let mut client = Client::connect(&broker, 1);
    assert_eq!(client.produce(numbered("d", 3)), Err(OUT_OF_ORDER_SEQUENCE));
    assert_eq!(client.produce(numbered("a", 0)), Ok(0));
    assert_eq!(client.produce(numbered("c", 2)), Ok(2));
    assert_eq!(text(broker.records(TOPIC, 0)), "abc");
}
