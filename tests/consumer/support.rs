//! A broker with numbered records, and ways to wait for a consumer's events.

use std::ops::Range;
use std::time::{Duration, Instant};

use kafring::broker::Broker;
use kafring::consumer::{Builder, Error, Event, OffsetReset, PartitionError, Start, TopicPartition};
use kafring::{Compression, Consumer, Producer, Record};

pub use crate::waiting::{PATIENCE, eventually};

pub const TOPIC: &str = "events";
pub const GROUP: &str = "readers";
pub const MOMENT: Duration = Duration::from_millis(20);
pub const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

pub fn partition(number: u32) -> TopicPartition {
    TopicPartition::new(TOPIC, number)
}

/// 100 bytes that start with the number.
pub fn numbered(number: i64) -> Vec<u8> {
    [&number.to_be_bytes()[..], &[b'x'; 92]].concat()
}

pub fn number(value: Option<&[u8]>) -> i64 {
    i64::from_be_bytes(*value.unwrap().first_chunk().unwrap())
}

pub struct Rig {
    // It goes first, so that it does not miss the broker.
    producer: Producer,
    pub broker: Broker,
}

impl Rig {
    pub fn new(nodes: u32, partitions: u32) -> Self {
        Self::around(Broker::builder().nodes(nodes).start().unwrap(), partitions, Compression::None)
    }

    pub fn around(broker: Broker, partitions: u32, codec: Compression) -> Self {
        broker.create_topic(TOPIC, partitions).unwrap();
        let builder = Producer::builder(broker.bootstrap_servers()).compression(codec).idempotence(false);
        Self { producer: builder.linger(PATIENCE).resident_memory(false).build().unwrap(), broker }
    }

    /// One batch, unless it is too large. Each record's timestamp is ten times its number.
    pub fn write(&self, partition: u32, numbers: Range<i64>) {
        self.write_to(TOPIC, partition, numbers);
    }

    pub fn write_to(&self, topic: &str, partition: u32, numbers: Range<i64>) {
        let topic = self.producer.topic(topic).wait().unwrap();
        for number in numbers {
            topic.send(Record::new(numbered(number)).partition(partition).timestamp(10 * number)).wait().unwrap();
        }
        self.producer.flush().wait().unwrap();
    }

    /// Deletes the topic, and makes it again with one partition and these records.
    pub fn recreate(&self, numbers: Range<i64>) {
        self.broker.delete_topic(TOPIC).unwrap();
        self.broker.create_topic(TOPIC, 1).unwrap();
        self.write(0, numbers);
    }

    pub fn builder(&self) -> Builder {
        Consumer::builder(self.broker.bootstrap_servers()).fetch_max_wait(MOMENT).offset_reset(OffsetReset::Earliest)
    }

    /// It reads partition 0 from the beginning.
    pub fn open(&self, configure: impl FnOnce(Builder) -> Builder) -> Consumer {
        let mut consumer = configure(self.builder()).build().unwrap();
        consumer.assign(&partition(0), Start::Beginning).unwrap();
        consumer
    }

    /// Changes a batch as compaction would, so that its length and CRC are right.
    pub fn rewrite(&self, offset: i64, edit: impl FnOnce(&mut Vec<u8>)) {
        let was_there = self.broker.edit_batch(TOPIC, 0, offset, |batch| {
            edit(batch);
            let (length, crc) = (batch.len() as u32 - 12, crc32c::crc32c(&batch[21..]));
            batch[8..12].copy_from_slice(&length.to_be_bytes());
            batch[17..21].copy_from_slice(&crc.to_be_bytes());
        });
        assert!(was_there.unwrap());
    }
}

pub fn with(builder: Builder, name: &str, value: impl ToString) -> Builder {
    builder.properties(kafring::Properties::new().set(name, value)).unwrap()
}

pub trait Expect {
    fn event(&mut self) -> Event;
    fn error(&mut self) -> Error;
    fn stays_quiet(&mut self);

    /// The next events must be records. Gives their numbers.
    #[track_caller]
    fn numbers(&mut self, count: usize) -> Vec<i64> {
        let mut numbers = Vec::new();
        while numbers.len() < count {
            let event = self.event();
            let Event::Records(batch) = event else { panic!("{event:?} after {} records", numbers.len()) };
            assert_eq!(batch.iter().count(), batch.len());
            numbers.extend(batch.iter().map(|record| number(record.value())));
        }
        numbers
    }

    #[track_caller]
    fn reads(&mut self, expected: impl IntoIterator<Item = i64>) {
        let expected: Vec<_> = expected.into_iter().collect();
        assert_eq!(self.numbers(expected.len()), expected);
    }

    #[track_caller]
    fn partition_error(&mut self) -> PartitionError {
        match self.error() {
            Error::Partition(error) => (*error).clone(),
            other => panic!("{other}"),
        }
    }
}

impl Expect for Consumer {
    #[track_caller]
    fn event(&mut self) -> Event {
        self.poll(PATIENCE).unwrap().expect("no event came")
    }

    #[track_caller]
    fn error(&mut self) -> Error {
        self.poll(PATIENCE).unwrap_err()
    }

    #[track_caller]
    fn stays_quiet(&mut self) {
        let event = self.poll(5 * MOMENT).unwrap();
        assert!(event.is_none(), "{event:?}");
    }
}

/// Polls, and expects no event, until the condition holds.
#[track_caller]
pub fn poll_until(consumer: &mut Consumer, condition: impl Fn(&Consumer) -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition(consumer) {
        let event = consumer.poll(Duration::from_millis(2)).unwrap();
        assert!(event.is_none() && Instant::now() < deadline, "{event:?}");
    }
}
