//! acks=all under `min.insync.replicas`, as brokers go down and come back.

use std::time::Duration;

use kafring::{Acks, Builder, ErrorCode, Producer};

use crate::samples::{Sample, assert_topic_holds, deliver, expected};
use crate::turns;

fn topic(min_in_sync: usize) -> String {
    format!("min-{min_in_sync}")
}

/// Both ways of giving up name the cause. Only a timeout can catch a batch on the wire, and be unsure of its fate.
fn assert_refused(builder: impl Fn() -> Builder, topic: &str) {
    let refusal = |builder: Builder| {
        let topic = builder.build().unwrap().topic(topic).wait().unwrap();
        let error = Sample::of("refused").send(&topic).wait().unwrap_err();
        assert_eq!(error.cause().code(), Some(ErrorCode::NOT_ENOUGH_REPLICAS), "{error}");
        assert!(error.to_string().contains("NOT_ENOUGH_REPLICAS"), "{error}");
        error
    };
    assert!(!refusal(builder().retries(2)).possibly_written());
    refusal(builder().request_timeout(Duration::from_secs(3)).delivery_timeout(Duration::from_secs(4)));
}

#[test]
fn writes_go_on_while_enough_replicas_are_in_sync_and_are_refused_otherwise() {
    let kafka = turns::three_brokers();
    let builder = || Producer::builder(kafka.bootstrap_servers());
    let producer = builder().build().unwrap();
    let mut topics = [1, 2, 3].map(|min| {
        kafka.judge.create_topic(&topic(min), 1, &[("min.insync.replicas", &min.to_string())]);
        (min, producer.topic(&topic(min)).wait().unwrap(), Vec::new(), Vec::new())
    });

    for live in [3, 2, 1] {
        if live < 3 {
            kafka.broker(live as u32 + 1).shut_down();
        }
        for (min, topic, samples, receipts) in &mut topics {
            kafka.judge.await_partitions(topic.name(), "have the live brokers in sync", |it| it.in_sync.len() == live);
            let sample = [Sample::of(format!("{live} live"))];
            if live >= *min {
                receipts.extend(deliver(topic, &sample));
            } else {
                assert_refused(builder, topic.name());
                // acks=1 asks nothing of the followers.
                let leader_only = builder().acks(Acks::Leader).build().unwrap();
                receipts.extend(deliver(&leader_only.topic(topic.name()).wait().unwrap(), &sample));
            }
            samples.extend(sample);
        }
    }

    // A patient producer retries until the replicas are back.
    let patient = Sample::of("patient");
    let deliveries = topics.each_ref().map(|(_, topic, ..)| patient.send(topic));
    kafka.broker(2).start();
    kafka.broker(3).start();
    for ((_, topic, mut samples, mut receipts), delivery) in topics.into_iter().zip(deliveries) {
        samples.push(patient.clone());
        receipts.push(delivery.wait().unwrap());
        assert_topic_holds(&kafka, topic.name(), &expected(&samples, &receipts));
    }
}
