//! Three brokers are harmed again and again, until a million records have been sent from three shards meanwhile.

use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use kafring::{Builder, Compression, IoDriver, Producer, Properties};

use crate::harness::proxy::Loss;
use crate::harness::{Cluster, wait_until};
use crate::load::{Audit, Breaches, Load};
use crate::turns::{self, Turn};

const TOPIC: &str = "numbers";
const PARTITIONS: u32 = 6;
const RECORDS: u64 = 1_000_000;

fn three_brokers() -> Turn {
    let kafka = turns::three_brokers();
    kafka.judge.create_topic(TOPIC, PARTITIONS, &[("min.insync.replicas", "2")]);
    kafka
}

fn builder(bootstrap_servers: String) -> Builder {
    let settings = Properties::new().set("metadata.max.age.ms", 2000).clone();
    let builder = Producer::builder(bootstrap_servers).properties(&settings).unwrap();
    // A shorter linger would spend a small machine on requests, and leave a broker that restarts no time.
    builder.shards(3).linger(Duration::from_millis(25)).batch_size(16 << 10).request_timeout(Duration::from_secs(3))
}

/// Calls `harm` for each broker in turn, and goes round again while too few records have been sent.
fn harm_in_turn(kafka: &Cluster, load: Load, harm: impl Fn(u32, &Load)) -> Audit {
    for (turn, broker) in (1..=3).cycle().enumerate() {
        if turn >= 3 && load.sent() >= RECORDS {
            break;
        }
        harm(broker, &load);
        load.catch_up();
    }
    let audit = load.finish(kafka);
    audit.assert_flawless();
    assert!(audit.metrics.retries > 0, "no fault reached the producer");
    audit
}

/// Takes each broker away while it leads partitions. Records must flow without it before it comes back.
fn take_away_in_turn(tune: fn(Builder) -> Builder, away: impl Fn(&Cluster, u32), back: impl Fn(&Cluster, u32)) {
    let kafka = three_brokers();
    harm_in_turn(&kafka, Load::start(tune(builder(kafka.bootstrap_servers())), TOPIC), |broker, load| {
        assert!(kafka.judge.describe(TOPIC).iter().any(|partition| partition.leader == Some(broker)));
        away(&kafka, broker);
        load.catch_up();
        back(&kafka, broker);
        kafka.judge.await_in_sync(TOPIC);
        kafka.judge.elect_preferred(TOPIC);
    });
}

#[test]
fn leaders_are_killed() {
    take_away_in_turn(|builder| builder, |kafka, id| kafka.broker(id).kill(), |kafka, id| kafka.broker(id).start());
}

#[test]
#[ignore = "it is slow, and `scripts/test faults` runs it"]
fn a_rolling_restart() {
    let tune = |builder: Builder| builder.io_driver(IoDriver::Epoll).compression(Compression::Lz4);
    take_away_in_turn(tune, |kafka, id| kafka.broker(id).shut_down(), |kafka, id| kafka.broker(id).start());
}

#[test]
#[ignore = "it is slow, and `scripts/test faults` runs it"]
fn leaders_are_frozen() {
    let tune = |builder: Builder| builder.zero_copy_send(true).connections_per_broker(2);
    take_away_in_turn(tune, |kafka, id| kafka.broker(id).freeze(), |kafka, id| kafka.broker(id).thaw());
}

/// A broker that thaws reads requests that were given up long before, from pages that were lent to it.
#[test]
#[ignore = "it is slow, and `scripts/test faults` runs it"]
fn leaders_are_frozen_under_spliced_requests() {
    let tune = |builder: Builder| builder.shards(1).batch_size(256 << 10).linger(Duration::from_millis(300));
    take_away_in_turn(tune, |kafka, id| kafka.broker(id).freeze(), |kafka, id| kafka.broker(id).thaw());
}

#[test]
#[ignore = "it is slow, and `scripts/test faults` runs it"]
fn partitions_are_moved_and_added() {
    let kafka = three_brokers();
    let audit = harm_in_turn(&kafka, Load::start(builder(kafka.bootstrap_servers()), TOPIC), |broker, load| {
        let partitions = load.topic().partition_count();
        // Every partition leaves `broker`, and then comes back to have it as its leader.
        let others = [broker % 3 + 1, (broker + 1) % 3 + 1];
        for replicas in [others.to_vec(), vec![broker, others[0], others[1]]] {
            kafka.judge.reassign(TOPIC, &vec![replicas; partitions as usize]);
            load.catch_up();
        }
        kafka.judge.grow_topic(TOPIC, partitions + 1);
        wait_until("the producer sees the new partition", || load.topic().partition_count() > partitions);
    });
    assert_eq!(audit.partitions.len(), kafka.judge.describe(TOPIC).len(), "some partition got no record");
}

#[test]
fn replies_are_lost() {
    let kafka = three_brokers();
    let (proxy, bootstrap_servers) = kafka.proxy();
    harm_in_turn(&kafka, Load::start(builder(bootstrap_servers), TOPIC), |turn, _| {
        let (kind, every, loss, count) = match turn {
            1 => (ApiKey::Produce, 20, Loss::Close, 30),
            2 => (ApiKey::Produce, 50, Loss::Silence, 5),
            _ => (ApiKey::Metadata, 1, Loss::Close, 2),
        };
        proxy.lose_some(kind, every, loss, count);
    });
}

/// This also shows that the audit can fail.
#[test]
fn lost_replies_repeat_records_without_idempotence_but_keep_their_order() {
    let kafka = turns::one_broker();
    kafka.judge.create_topic(TOPIC, PARTITIONS, &[]);
    let (proxy, bootstrap_servers) = kafka.proxy();
    let load = Load::start(builder(bootstrap_servers).idempotence(false).max_in_flight(1), TOPIC);
    proxy.lose_some(ApiKey::Produce, 10, Loss::Close, 20);

    let Breaches { repeated, lost, reordered, phantom, .. } = load.finish(&kafka).breaches;
    assert!(repeated > 0);
    assert_eq!((lost, reordered, phantom), (0, 0, 0));
}

#[test]
fn records_that_expire_while_the_broker_is_away_are_reported_truly() {
    let kafka = turns::one_broker();
    kafka.judge.create_topic(TOPIC, PARTITIONS, &[]);
    let load = Load::start(builder(kafka.bootstrap_servers()).delivery_timeout(Duration::from_secs(4)), TOPIC);
    let broker = kafka.broker(1);

    broker.freeze();
    load.catch_up();
    broker.thaw();
    load.await_deliveries();
    broker.kill();
    load.catch_up();
    broker.start();
    load.await_deliveries();

    let audit = load.finish(&kafka);
    assert_eq!(audit.breaches, Breaches::default());
    assert!(audit.first_failure.unwrap().to_string().contains("delivery.timeout.ms"));
}
