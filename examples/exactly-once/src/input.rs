//! The consumer: a member of a group that leaves the committing of its offsets to the producer.

use std::ffi::CStr;
use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Offset, bindings};

pub struct Input(BaseConsumer);

impl Input {
    pub fn join(servers: &str, group: &str, name: &str, topic: &str) -> Result<Self> {
        let consumer: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", servers)
            .set("group.id", group)
            // A restart under the same name gets its partitions back at once.
            .set("group.instance.id", name)
            .set("session.timeout.ms", "6000")
            .set("heartbeat.interval.ms", "1000")
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            // This also makes it wait for offsets that are in an open transaction.
            .set("isolation.level", "read_committed")
            .create()?;
        consumer.subscribe(&[topic])?;
        Ok(Self(consumer))
    }

    /// librdkafka recovers from the errors that it reports here, and passes over no record.
    pub fn next(&self, timeout: Duration) -> Option<BorrowedMessage<'_>> {
        self.0.poll(timeout)?.inspect_err(|error| eprintln!("{error}")).ok()
    }

    /// Goes back to the group's committed offsets.
    pub fn rewind(&self) -> Result<()> {
        let mut partitions = self.0.assignment()?;
        partitions.set_all_offsets(Offset::Stored)?;
        Ok(self.0.assign(&partitions)?)
    }

    /// The member id and the generation. rdkafka has no safe way to read them.
    pub fn membership(&self) -> Result<(String, i32)> {
        // SAFETY: the consumer is alive. The metadata is ours once checked for null, and its member id is a C string,
        // which is copied before the metadata is destroyed.
        unsafe {
            let metadata = bindings::rd_kafka_consumer_group_metadata(self.0.client().native_ptr());
            ensure!(!metadata.is_null(), "the consumer has no group");
            let member = CStr::from_ptr(bindings::rd_kafka_consumer_group_metadata_member_id(metadata));
            let member = member.to_string_lossy().into_owned();
            let generation = bindings::rd_kafka_consumer_group_metadata_generation_id(metadata);
            bindings::rd_kafka_consumer_group_metadata_destroy(metadata);
            Ok((member, generation))
        }
    }
}
