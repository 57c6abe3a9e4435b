//! How a producer ends.

use std::time::Duration;

use kafring::{Error, IoDriver, Record};

use super::support::{LONG, PATIENCE, Rig, TOPIC, eventually, fill, on_both_drivers, poll_once};

on_both_drivers!(
    a_closed_producer_refuses_everything,
    close_keeps_its_deadline,
    dropping_the_last_handle_sends_what_is_left
);

fn a_closed_producer_refuses_everything(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 2);
    let (producer, topic) = rig.open(|b| b.shards(3));
    producer.close(Duration::MAX).wait().unwrap();
    assert!(matches!(topic.try_send(Record::new("x")).unwrap_err().error, Error::Closed));
    assert!(matches!(topic.send(Record::new("x").key("k")).wait().unwrap_err().error, Error::Closed));
    assert!(matches!(producer.topic(TOPIC).wait(), Err(Error::Closed)));
    assert!(matches!(producer.flush().wait(), Err(Error::Closed)));
    producer.close(PATIENCE).wait().unwrap();
}

fn close_keeps_its_deadline(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    // Enough to fill the socket's buffers, so that the kernel is in the middle of a write.
    let (producer, topic) =
        rig.open(|b| b.buffer_memory(24 << 20).batch_size(4 << 20).max_request_size(5 << 20).request_timeout(LONG));
    topic.try_send_tracked(Record::new("first")).unwrap().wait().unwrap();
    rig.broker.pause_node(0).unwrap();
    let accepted = fill(&topic, 0);
    let mut waiting = topic.send(Record::new([0; 9_000]));
    assert!(poll_once(&mut waiting).is_none());

    let patient = producer.close(LONG);
    let error = producer.close(Duration::from_millis(200)).wait().unwrap_err();
    assert!(matches!(error, Error::Undelivered { records, .. } if records == accepted), "{error}");
    assert!(error.to_string().contains("the timeout of close passed after 200ms"), "{error}");
    patient.wait().unwrap_err();
    assert!(matches!(waiting.wait().unwrap_err().error, Error::Closed));
    assert_eq!(producer.metrics().total().buffer_bytes_used, 0);
}

fn dropping_the_last_handle_sends_what_is_left(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b.linger(LONG));
    drop(producer);
    let delivery = topic.try_send_tracked(Record::new(1u64)).unwrap();
    drop(topic);
    eventually(|| delivery.outcome().is_some());
    assert_eq!(rig.numbers(0), [1]);
}
