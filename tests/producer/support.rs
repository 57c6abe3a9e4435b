use std::time::Duration;

use kafring::broker::Broker;
use kafring::{Builder, IoDriver, Producer, Record, Topic};

pub use crate::waiting::{PATIENCE, eventually};

pub const TOPIC: &str = "events";

/// Longer than any test waits.
pub const LONG: Duration = Duration::from_secs(100);

/// A broker with one topic, and the settings to reach it with one of the drivers.
pub struct Rig {
    pub broker: Broker,
    driver: IoDriver,
}

impl Rig {
    pub fn new(driver: IoDriver, nodes: u32, partitions: u32) -> Self {
        Self::around(driver, Broker::builder().nodes(nodes).start().unwrap(), partitions)
    }

    pub fn around(driver: IoDriver, broker: Broker, partitions: u32) -> Self {
        broker.create_topic(TOPIC, partitions).unwrap();
        Self { broker, driver }
    }

    pub fn builder(&self) -> Builder {
        Producer::builder(self.broker.bootstrap_servers()).io_driver(self.driver)
    }

    pub fn open(&self, configure: impl FnOnce(Builder) -> Builder) -> (Producer, Topic) {
        let producer = configure(self.builder()).build().unwrap();
        let topic = producer.topic(TOPIC).wait().unwrap();
        (producer, topic)
    }

    pub fn values(&self, partition: u32) -> Vec<Vec<u8>> {
        self.broker.records(TOPIC, partition).into_iter().map(|record| record.value.unwrap().to_vec()).collect()
    }

    /// The values, which must be big-endian `u64`s.
    pub fn numbers(&self, partition: u32) -> Vec<u64> {
        self.values(partition).into_iter().map(|value| u64::from_be_bytes(value[..8].try_into().unwrap())).collect()
    }
}

/// A value of `length` bytes that starts with `number`.
pub fn numbered(number: u64, length: usize) -> Vec<u8> {
    let mut value = number.to_be_bytes().to_vec();
    value.resize(length, number as u8);
    value
}

/// Makes two tests of each function, one for each driver.
macro_rules! on_both_drivers {
    ($($name:ident),* $(,)?) => {
        mod io_uring {
            $(#[test] fn $name() { super::$name(kafring::IoDriver::IoUring) })*
        }
        mod epoll {
            $(#[test] fn $name() { super::$name(kafring::IoDriver::Epoll) })*
        }
    };
}
pub(crate) use on_both_drivers;

/// Polls a future once, which is what puts a send in the queue for memory.
pub fn poll_once<F: Future + Unpin>(future: &mut F) -> Option<F::Output> {
    futures_lite::future::block_on(futures_lite::future::poll_once(future))
}

/// Sends records of 1,000 bytes, numbered from 0, until one is refused. Returns how many were accepted.
pub fn fill(topic: &Topic, partition: u32) -> u64 {
    (0..).find(|&n| topic.try_send(Record::new(numbered(n, 1_000)).partition(partition)).is_err()).unwrap()
}
