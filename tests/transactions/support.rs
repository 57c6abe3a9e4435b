use std::fmt::Debug;
use std::time::Duration;

use kafring::broker::{Broker, StoredRecord};
use kafring::{Builder, Error, Producer, Record, Recovery, Topic, Transaction};

pub use crate::waiting::{PATIENCE, eventually};

pub const TOPIC: &str = "events";
pub const PARTITIONS: u32 = 4;
/// For a deadline that the test waits out, but that the steps before must meet.
pub const BRIEF: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Classic,
    V2,
}

/// Three nodes, one topic, and a producer with two shards that has the topic open.
pub struct Rig {
    pub producer: Producer,
    pub topic: Topic,
    pub broker: Broker,
}

impl Rig {
    pub fn new(protocol: Protocol) -> Self {
        Self::with(protocol, |builder| builder)
    }

    pub fn with(protocol: Protocol, configure: impl FnOnce(Builder) -> Builder) -> Self {
        Self::around(Broker::builder().nodes(3).transactions_v2(protocol == Protocol::V2).start().unwrap(), configure)
    }

    pub fn around(broker: Broker, configure: impl FnOnce(Builder) -> Builder) -> Self {
        broker.create_topic(TOPIC, PARTITIONS).unwrap();
        let producer = configure(builder(&broker)).build().unwrap();
        let topic = producer.topic(TOPIC).wait().unwrap();
        Self { producer, topic, broker }
    }

    /// An open transaction that has `number` for every partition.
    pub fn begin_with(&self, number: u64) -> Transaction {
        let transaction = self.producer.begin().wait().unwrap();
        send_to_all(&transaction, &self.topic, number);
        transaction
    }

    /// The same, once the records are in the logs.
    pub fn begin_written(&self, number: u64) -> Transaction {
        let transaction = self.begin_with(number);
        self.producer.flush().wait().unwrap();
        transaction
    }

    pub fn commit(&self, number: u64) {
        self.begin_with(number).commit().wait().unwrap();
    }

    #[track_caller]
    pub fn assert_committed(&self, expected: &[u64]) {
        for partition in 0..PARTITIONS {
            let committed = || numbers(self.broker.committed_records(TOPIC, partition));
            eventually(|| committed().len() >= expected.len());
            assert_eq!(committed(), expected, "partition {partition}");
        }
    }
}

pub fn builder(broker: &Broker) -> Builder {
    Producer::builder(broker.bootstrap_servers()).transactional_id("pipeline").shards(2).buffer_memory(1 << 20)
}

pub fn send_to_all(transaction: &Transaction, topic: &Topic, number: u64) {
    for partition in 0..PARTITIONS {
        match transaction.try_send(topic, Record::new(number).partition(partition)) {
            // An injected fault has struck already, and the commit will say so.
            Err(refused) if refused.error.recovery().is_some() => {}
            sent => sent.unwrap(),
        }
    }
}

pub fn numbers(records: Vec<StoredRecord>) -> Vec<u64> {
    records.into_iter().map(|record| u64::from_be_bytes(record.value.unwrap()[..8].try_into().unwrap())).collect()
}

/// The error, which must call for `recovery`.
#[track_caller]
pub fn failure<T: Debug>(result: Result<T, Error>, recovery: Recovery) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.recovery(), Some(recovery), "{error}");
    error
}

/// Makes two tests of each function, one for each protocol.
macro_rules! under_both_protocols {
    ($($name:ident),* $(,)?) => {
        mod classic {
            $(#[test] fn $name() { super::$name(super::Protocol::Classic) })*
        }
        mod v2 {
            $(#[test] fn $name() { super::$name(super::Protocol::V2) })*
        }
    };
}
pub(crate) use under_both_protocols;
