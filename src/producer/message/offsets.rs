//! How far a consumer has read, to be committed together with what was made of its records.

use std::collections::BTreeMap;

use crate::producer::error::Error;
use crate::protocol::is_topic_name;

/// A consumer group's offsets, for [`Transaction::add_offsets`](crate::Transaction::add_offsets) and from
/// [`Producer::committed_offsets`](crate::Producer::committed_offsets).
///
/// ```
/// let offsets = kafring::GroupOffsets::new("billing").member("consumer-1-5f0c", 7).offset("orders", 0, 1042);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupOffsets {
    pub(crate) group: String,
    /// The member's id and generation.
    pub(crate) member: Option<(String, i32)>,
    pub(crate) instance_id: Option<String>,
    pub(crate) topics: BTreeMap<String, BTreeMap<u32, i64>>,
    /// The leader epoch and the metadata of those that our own consumer gives.
    pub(crate) details: BTreeMap<(String, u32), (i32, String)>,
}

impl GroupOffsets {
    /// No offsets yet, for the group with this `group.id`.
    pub fn new(group: impl Into<String>) -> Self {
        Self { group: group.into(), member: None, instance_id: None, topics: BTreeMap::new(), details: BTreeMap::new() }
    }

    /// The consumer's member id and generation (or member epoch), as they were when it read the records.
    ///
    /// With them, the group refuses the offsets if the partitions have gone to another member since. Only a consumer
    /// that assigns its own partitions can do without. They need Kafka 2.5 or later.
    pub fn member(self, id: impl Into<String>, generation: i32) -> Self {
        Self { member: Some((id.into(), generation)), ..self }
    }

    /// The consumer's `group.instance.id`, if it is a static member.
    pub fn instance_id(self, id: impl Into<String>) -> Self {
        Self { instance_id: Some(id.into()), ..self }
    }

    /// Sets the offset of the `next` record to read from a partition: one more than that of the last one processed.
    pub fn offset(mut self, topic: impl Into<String>, partition: u32, next: i64) -> Self {
        self.topics.entry(topic.into()).or_default().insert(partition, next);
        self
    }

    /// The offset of one partition, if it has one.
    pub fn get(&self, topic: &str, partition: u32) -> Option<i64> {
        self.topics.get(topic)?.get(&partition).copied()
    }

    /// Each topic, partition and offset, sorted by the first two.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u32, i64)> {
        self.topics.iter().flat_map(|(topic, offsets)| offsets.iter().map(|(&index, &next)| (&**topic, index, next)))
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let ids = [Some(&self.group), self.member.as_ref().map(|(id, _)| id), self.instance_id.as_ref()];
        let mut offsets = self.topics.values().flatten();
        if self.group.is_empty() {
            Err(Error::Misuse("the id of a consumer group cannot be empty"))
        } else if ids.into_iter().flatten().any(|id| id.len() > i16::MAX as usize) {
            Err(Error::Misuse("the id of a group, a member or an instance can have at most 32767 bytes"))
        } else if self.member.as_ref().is_some_and(|(id, generation)| id.is_empty() || *generation < 0) {
            // The group would take these for offsets that name no member, and check nothing.
            Err(Error::Misuse("the consumer had no member id or generation, so it was not in its group"))
        } else if let Some(name) = self.topics.keys().find(|name| !is_topic_name(name)) {
            Err(Error::invalid_topic(name))
        } else if offsets.any(|(&partition, &next)| partition > i32::MAX as u32 || next < 0) {
            Err(Error::Misuse("a group's offset cannot be negative, nor its partition above 2147483647"))
        } else {
            Ok(())
        }
    }
}
