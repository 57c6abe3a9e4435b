//! Where records go.

use kafring::{Builder, IoDriver, KeyHash, Keyless, Record};

use super::support::{LONG, Rig, TOPIC, eventually};

/// The partitions, of twelve, that these keys go to.
fn partitions_of<const N: usize>(keys: [Option<&str>; N], configure: impl FnOnce(Builder) -> Builder) -> [u32; N] {
    let rig = Rig::new(IoDriver::Auto, 1, 12);
    let (_producer, topic) = rig.open(|b| configure(b.shards(2)));
    keys.map(|key| topic.try_send_tracked(Record::new("").key(key)).unwrap()).map(|d| d.wait().unwrap().partition)
}

#[test]
fn keys_go_where_the_chosen_client_would_put_them() {
    let keys = [Some("kafka"), Some("abc"), Some(""), None];
    assert_eq!(partitions_of(keys, |b| b)[..3], [4, 3, 9]);
    assert_eq!(partitions_of(keys, |b| b.key_hash(KeyHash::Fnv1a))[..3], [5, 11, 3]);
    assert_eq!(partitions_of(keys, |b| b.key_hash(KeyHash::Crc32).keyless(Keyless::HashAsEmpty)), [11, 6, 0, 0]);
    let [.., empty, none] = partitions_of(keys, |b| b.key_hash(KeyHash::Crc32));
    assert_eq!(empty, none);
    let ignored = partitions_of(keys, |b| b.key_hash(KeyHash::Ignore));
    assert_eq!(ignored, [ignored[0]; 4]);
}

#[test]
fn a_users_partitioner_can_leave_some_records_to_the_hash() {
    let last_for_abc =
        |topic: &str, key: Option<&[u8]>, count: u32| (topic == TOPIC && key? == b"abc").then(|| count - 1);
    assert_eq!(partitions_of([Some("abc"), Some("kafka")], |b| b.partitioner(last_for_abc)), [11, 4]);
}

#[test]
fn round_robin_is_even_when_each_record_opens_a_batch_and_some_must_wait() {
    let rig = Rig::new(IoDriver::Auto, 1, 4);
    let (producer, topic) = rig.open(|b| b.keyless(Keyless::RoundRobin).batch_size(0).buffer_memory(16 << 10));
    for n in 0..400 {
        if n % 2 == 0 {
            topic.send(Record::new("x")).wait().unwrap();
        } else {
            eventually(|| topic.try_send(Record::new("x")).is_ok());
        }
    }
    producer.flush().wait().unwrap();
    assert_eq!([0, 1, 2, 3].map(|partition| rig.values(partition).len()), [100; 4]);
}

#[test]
fn records_without_keys_fill_whole_batches_on_every_partition() {
    for keyless in [Keyless::Adaptive, Keyless::Sticky] {
        let rig = Rig::new(IoDriver::Auto, 2, 4);
        let (producer, topic) = rig.open(|b| b.shards(2).keyless(keyless).batch_size(1_100).linger(LONG));
        (0..4_000).for_each(|_| topic.try_send(Record::new([0; 100]).timestamp(1)).unwrap());
        producer.flush().wait().unwrap();
        assert_eq!(producer.metrics().total().batches, 400);
        assert!((0..4).all(|partition| rig.values(partition).len() >= 100));
    }
}

#[test]
fn added_partitions_come_into_use() {
    let rig = Rig::new(IoDriver::Auto, 2, 1);
    let mut settings = kafring::Properties::new();
    settings.set("metadata.max.age.ms", "50");
    let (_producer, topic) = rig.open(|b| b.shards(3).connections_per_broker(2).properties(&settings).unwrap());
    rig.broker.add_partitions(TOPIC, 7).unwrap();
    eventually(|| topic.partition_count() > 1);
    for partition in 0..topic.partition_count() {
        topic.try_send_tracked(Record::new(u64::from(partition)).partition(partition)).unwrap().wait().unwrap();
        assert_eq!(rig.numbers(partition), [u64::from(partition)]);
    }
}
