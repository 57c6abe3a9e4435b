//! A link on which one request takes longer than `request.timeout.ms`. Only the kernel can tell that from a dead one.

use std::time::Duration;

use kafring::{IoDriver, Producer, Record};

use super::support::{Rig, TOPIC, numbered, on_both_drivers};
use crate::relay::{self, Link};

on_both_drivers!(a_request_does_not_time_out_while_its_bytes_flow);

fn a_request_does_not_time_out_while_its_bytes_flow(driver: IoDriver) {
    let (rig, link) = (Rig::new(driver, 1, 1), Link { bytes_per_second: Some(30_000), ..Link::default() });
    let builder = Producer::builder(relay::start(&rig.broker.bootstrap_servers(), link).unwrap()).io_driver(driver);
    let producer = builder.request_timeout(Duration::from_secs(4)).retries(0).build().unwrap();
    let topic = producer.topic(TOPIC).wait().unwrap();
    topic.try_send_tracked(Record::new(numbered(7, 180_000))).unwrap().wait().unwrap();
    assert_eq!(rig.numbers(0), [7]);
}
