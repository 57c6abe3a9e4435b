//! Reading back with Fetch and ListOffsets.

use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{FetchResponse, ListOffsetsRequest};
use kafka_protocol::records::RecordBatchDecoder;
use kafring::broker::Broker;

use super::client::code::*;
use super::client::*;

pub fn offsets(data: &PartitionData) -> Vec<i64> {
    let batches = RecordBatchDecoder::decode_all(&mut data.records.clone().unwrap()).unwrap();
    batches.iter().flat_map(|batch| &batch.records).map(|record| record.offset).collect()
}

pub fn list_offsets_request(time: i64) -> ListOffsetsRequest {
    let partitions = vec![ListOffsetsPartition::default().with_timestamp(time)];
    ListOffsetsRequest::default()
        .with_topics(vec![ListOffsetsTopic::default().with_name(name(TOPIC)).with_partitions(partitions)])
}

#[test]
fn whole_batches_come_back_within_the_limit_but_at_least_one() {
    let (_broker, mut client) = start(Broker::builder());
    for values in ["ab", "cd", "ef"] {
        client.produce(Batch::of(values)).unwrap();
    }
    assert_eq!(offsets(&client.fetch(&fetch_request(3))), [2, 3, 4, 5]);
    assert_eq!(offsets(&client.fetch(&fetch_request(0).with_max_bytes(200))), [0, 1, 2, 3]);
    assert_eq!(offsets(&client.fetch(&fetch_request(0).with_max_bytes(1))), [0, 1]);
    assert_eq!(client.fetch(&fetch_request(6).with_max_wait_ms(5)).high_watermark, 6);
    assert_eq!(client.fetch(&fetch_request(7).with_max_wait_ms(i32::MAX)).error_code, OFFSET_OUT_OF_RANGE);
}

#[test]
fn a_long_poll_is_answered_when_a_batch_arrives() {
    let (broker, mut client) = start(Broker::builder());
    client.send(&fetch_request(0).with_max_wait_ms(i32::MAX), 4);
    assert!(client.is_silent());
    Client::connect(&broker, 0).produce(Batch::of("a")).unwrap();
    assert_eq!(offsets(&client.receive::<FetchResponse>(4).responses[0].partitions[0]), [0]);
}

#[test]
fn what_was_fetched_survives_a_fail_over_and_the_old_epoch_does_not() {
    let (broker, mut client) = start(Broker::builder());
    client.call(&produce_one(Batch::of("a")).with_acks(1), 9);
    let mut request = fetch_request(0);
    request.topics[0].partitions[0].current_leader_epoch = 0;
    assert_eq!(offsets(&client.fetch(&request)), [0]);
    broker.fail_over(TOPIC, 0, 0).unwrap();
    assert_eq!(text(broker.records(TOPIC, 0)), "a");
    assert_eq!(client.fetch(&request).error_code, FENCED_LEADER_EPOCH);
}

#[test]
fn offsets_are_listed_by_end_and_by_time() {
    let (_broker, mut client) = start(Broker::builder());
    client.produce(Batch::of("a")).unwrap();
    client.produce(Batch::of("bcd")).unwrap();
    let found =
        [-2, -1, 1001, 1003].map(|time| client.call(&list_offsets_request(time), 6).topics[0].partitions[0].offset);
    assert_eq!(found, [0, 4, 2, -1]);
}
