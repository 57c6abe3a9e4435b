//! Records arrive as they were sent.

use kafring::{Header, IoDriver, Properties, Record};
use rdkafka::Message;
use rdkafka::message::Headers;
use rdkafka::types::RDKafkaApiKey;

use crate::support::*;

fn with_setting(mock: &Mock, name: &str, value: &str) -> kafring::Builder {
    builder(mock).properties(Properties::new().set(name, value)).unwrap()
}

#[test]
fn every_broker_gets_its_partitions_records_on_each_driver() {
    for driver in [IoDriver::Auto, IoDriver::Epoll] {
        let mock = start(3);
        let (producer, topic) = open(builder(&mock).io_driver(driver).shards(2).batch_size(1024));
        for deliveries in [0, 1, 2].map(|partition| send(&topic, partition, 0..2000)) {
            assert_eq!(offsets(deliveries), Vec::from_iter(0..2000));
        }
        assert_eq!(producer.metrics().total().connection_errors, 0);
        (0..3).for_each(|partition| assert_holds(&mock, partition, 0..2000));
    }
}

#[test]
fn librdkafka_reads_every_part_of_a_record() {
    let mock = start(1);
    let (producer, topic) = open(builder(&mock));
    let headers = [Header::new("trace", b"\xff"), Header::null("none")];
    topic.try_send(Record::new("paid").key("17").headers(&headers).timestamp(1_700_000_000_000)).unwrap();
    topic.try_send(Record::tombstone().key("9")).unwrap();
    producer.close(PATIENCE).wait().unwrap();

    let [full, tombstone] = &read(&mock, 0, 2)[..] else { unreachable!() };
    assert_eq!((full.key(), full.payload()), (Some(&b"17"[..]), Some(&b"paid"[..])));
    assert_eq!(full.timestamp().to_millis(), Some(1_700_000_000_000));
    let headers: Vec<_> = full.headers().unwrap().iter().map(|header| (header.key, header.value)).collect();
    assert_eq!(headers, [("trace", Some(&b"\xff"[..])), ("none", None)]);
    assert_eq!((tombstone.key(), tombstone.payload()), (Some(&b"9"[..]), None));
}

#[test]
fn compressed_batches_arrive() {
    // librdkafka has these two however it was built.
    for codec in ["snappy", "lz4"] {
        let mock = start(1);
        let (producer, topic) = open(with_setting(&mock, "compression.type", codec));
        topic.try_send(Record::new([7; 10_000].as_slice())).unwrap();
        producer.close(PATIENCE).wait().unwrap();
        assert!(producer.metrics().total().bytes_sent < 5000, "{codec}");
        assert_eq!(read(&mock, 0, 1)[0].payload().unwrap(), [7; 10_000], "{codec}");
    }
}

#[test]
fn each_level_of_acks_works() {
    // The mock answers a request with acks=0, which Kafka does not.
    for acks in ["0", "1", "all"] {
        let mock = start(1);
        let (producer, topic) = open(with_setting(&mock, "acks", acks));
        for first in (0..100).step_by(10) {
            send(&topic, 0, first..first + 10);
            producer.flush().wait().unwrap();
        }
        assert_holds(&mock, 0, 0..100);
        assert_eq!(producer.metrics().total().connection_errors, 0, "acks={acks}");
    }
}

#[test]
fn a_topic_is_made_when_it_is_opened() {
    let mock = Mock::new(1).unwrap();
    let (_producer, topic) = open(builder(&mock));
    assert_eq!(offsets(send(&topic, 0, 0..2)), [0, 1]);
}

#[test]
fn each_version_of_produce_and_metadata_that_both_speak_works() {
    let mock = start(1);
    // The mock's Produce v5 leaves out a field that the version has.
    let produce = [3, 4, 6, 7, 8, 9, 10].map(|version| (RDKafkaApiKey::Produce, version));
    let metadata = (2..=12).map(|version| (RDKafkaApiKey::Metadata, version));
    for (offset, (api, version)) in (0..).zip(produce.into_iter().chain(metadata)) {
        mock.apiversion(api, Some(0), Some(version)).unwrap();
        let (_producer, topic) = open(with_setting(&mock, "allow.auto.create.topics", "false"));
        assert_eq!(offsets(send(&topic, 0, 0..1)), [offset], "{api:?} v{version}");
    }
}

#[test]
fn a_probe_reaches_every_broker() {
    let mock = start(3);
    let probes = builder(&mock).probe().unwrap();
    assert!(probes.iter().all(|probe| probe.outcome.is_ok()), "{probes:?}");
    assert_eq!(Vec::from_iter(probes.iter().filter_map(|probe| probe.node_id)), [1, 2, 3]);
}
