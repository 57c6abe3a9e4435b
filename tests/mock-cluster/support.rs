//! Starts the mock, and reads from it with librdkafka.

use std::ops::Range;
use std::time::{Duration, Instant};

use kafring::{Builder, Delivery, Producer, Record, Topic};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::OwnedMessage;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

pub type Mock = MockCluster<'static, DefaultProducerContext>;

pub const TOPIC: &str = "orders";
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Brokers count from 1, and broker *n* leads partition *n* - 1 of the topic.
pub fn start(brokers: i32) -> Mock {
    let mock = MockCluster::new(brokers).unwrap();
    mock.create_topic(TOPIC, brokers, brokers).unwrap();
    (1..=brokers).for_each(|broker| mock.partition_leader(TOPIC, broker - 1, Some(broker)).unwrap());
    mock
}

pub fn builder(mock: &Mock) -> Builder {
    Producer::builder(mock.bootstrap_servers()).resident_memory(false).delivery_timeout(PATIENCE)
}

pub fn open(builder: Builder) -> (Producer, Topic) {
    let producer = builder.build().unwrap();
    let topic = producer.topic(TOPIC).wait().unwrap();
    (producer, topic)
}

pub fn send(topic: &Topic, partition: u32, numbers: Range<u32>) -> Vec<Delivery> {
    numbers.map(|number| topic.try_send_tracked(Record::new(number).partition(partition)).unwrap()).collect()
}

pub fn offsets(deliveries: Vec<Delivery>) -> Vec<i64> {
    deliveries.into_iter().map(|delivery| delivery.wait().unwrap().offset.unwrap()).collect()
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// All of a partition, once it has `count` records.
pub fn read(mock: &Mock, partition: i32, count: usize) -> Vec<OwnedMessage> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", mock.bootstrap_servers())
        .set("group.id", "reader")
        .set("enable.auto.commit", "false")
        .set("check.crcs", "true")
        .set("fetch.wait.max.ms", "10")
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset(TOPIC, partition, Offset::Offset(0)).unwrap();
    consumer.assign(&partitions).unwrap();
    let next = |_| consumer.poll(PATIENCE).expect("a record is missing").unwrap().detach();
    let messages = (0..count).map(next).collect();
    assert_eq!(consumer.fetch_watermarks(TOPIC, partition, PATIENCE).unwrap(), (0, count as i64));
    messages
}

/// The partition holds these numbers, in order, and nothing else.
#[track_caller]
pub fn assert_holds(mock: &Mock, partition: i32, numbers: Range<u32>) {
    let number = |message: &OwnedMessage| u32::from_be_bytes(message.payload().unwrap().try_into().unwrap());
    let stored: Vec<_> = read(mock, partition, numbers.len()).iter().map(number).collect();
    assert_eq!(stored, Vec::from_iter(numbers));
}
