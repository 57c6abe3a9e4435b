//! Kafka 2.4.0, whose requests are not yet flexible, and whose topics have no ids.

use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use kafring::Producer;

use crate::harness::Cluster;
use crate::harness::java::Release;
use crate::harness::proxy::Loss;
use crate::load::Load;
use crate::samples::{CODECS, round_trip, varied};

#[test]
fn every_codec_and_a_split() {
    let kafka = Cluster::builder().release(Release::Oldest).start();
    for codec in CODECS {
        let topic = format!("{codec:?}");
        kafka.judge.create_topic(&topic, 3, &[("max.message.bytes", "10000")]);
        let builder = Producer::builder(kafka.bootstrap_servers()).shards(2).compression(codec);
        let (_, metrics) = round_trip(&kafka, builder.linger(Duration::from_millis(500)), &topic, &varied(2000));
        assert!(metrics.splits > 0, "{topic}");
    }
}

#[test]
fn lost_replies_and_a_rolling_restart() {
    let kafka = Cluster::builder().release(Release::Oldest).brokers(3).proxied().start();
    kafka.judge.create_topic("numbers", 6, &[("min.insync.replicas", "2")]);
    let (proxy, bootstrap_servers) = kafka.proxy();
    let load = Load::start(Producer::builder(bootstrap_servers).shards(3).linger(Duration::from_millis(25)), "numbers");

    proxy.lose_some(ApiKey::Produce, 20, Loss::Close, 30);
    for id in 1..=3 {
        kafka.broker(id).shut_down();
        load.catch_up();
        kafka.broker(id).start();
        kafka.judge.await_in_sync("numbers");
    }
    load.finish(&kafka).assert_flawless();
}
