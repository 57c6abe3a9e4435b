//! Keys land where the Java client and librdkafka put them.

use std::collections::HashMap;

use fastrand::Rng;
use kafring::{KeyHash, Producer};

use crate::harness::Cluster;
use crate::harness::judge::Isolation;
use crate::kcat;
use crate::samples::{Sample, round_trip};

/// Keys of every length up to 40, of all bytes but kcat's delimiters.
fn keys() -> Vec<Vec<u8>> {
    let mut random = Rng::with_seed(1);
    let mut bytes = std::iter::repeat_with(|| random.u8(..)).filter(|byte| !b"|\n".contains(byte));
    (0..1000).map(|index| bytes.by_ref().take(1 + index % 40).collect()).collect()
}

/// The partitions in which Kafka's consumer finds the keys after kafring has sent them.
fn place(topic: &str, partitions: u32, hash: KeyHash, keys: &[Vec<u8>]) -> Vec<u32> {
    let kafka = Cluster::shared();
    kafka.judge.create_topic(topic, partitions, &[]);
    let samples: Vec<Sample> = keys.iter().map(|key| Sample { key: Some(key.clone()), ..Sample::of("") }).collect();
    let builder = Producer::builder(kafka.bootstrap_servers()).shards(2).key_hash(hash);
    round_trip(kafka, builder, topic, &samples).0.iter().map(|receipt| receipt.partition).collect()
}

#[test]
fn the_default_hash_is_the_java_clients() {
    let keys = [keys(), vec![Vec::new(), b"100:48069".to_vec()]].concat();
    for partitions in [7, 12] {
        let topic = format!("java-keys-{partitions}");
        let ours = place(&topic, partitions, KeyHash::default(), &keys);
        assert_eq!(ours, Cluster::shared().judge.place(&topic, &keys));
    }
}

#[test]
fn each_hash_is_that_of_a_librdkafka_partitioner() {
    let (kafka, keys) = (Cluster::shared(), keys());
    let pairs =
        [(KeyHash::Crc32, "consistent_random"), (KeyHash::Fnv1a, "fnv1a_random"), (KeyHash::Murmur2, "murmur2_random")];
    for (hash, partitioner) in pairs {
        kafka.judge.create_topic(partitioner, 7, &[]);
        kcat::place(&kafka.bootstrap_servers(), partitioner, partitioner, &keys);
        let stored = kafka.judge.read(partitioner, Isolation::ReadUncommitted);
        let theirs: HashMap<_, _> = stored.into_iter().map(|record| (record.key.unwrap(), record.partition)).collect();

        let ours = place(&format!("{hash:?}"), 7, hash, &keys);
        assert_eq!(ours, keys.iter().map(|key| theirs[key]).collect::<Vec<_>>(), "{hash:?}");
    }
}
