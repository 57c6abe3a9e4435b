//! A partition's name, and places in it.

use std::fmt;
use std::sync::Arc;

use uuid::Uuid;

/// One partition of one topic. It is cheap to clone, and prints as `orders-3`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub(super) topic: Arc<str>,
    pub(super) partition: u32,
}

impl TopicPartition {
    /// The name is checked when a consumer is given it.
    pub fn new(topic: impl Into<Arc<str>>, partition: u32) -> Self {
        Self { topic: topic.into(), partition }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number, from 0.
    pub fn partition(&self) -> u32 {
        self.partition
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Where to read a partition from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Start {
    /// The oldest record that is kept.
    Beginning,
    /// The next record to be written.
    End,
    /// This many offsets before the end, or the beginning if there are fewer.
    BeforeEnd(u64),
    /// The first record with this offset or a higher one.
    Offset(i64),
    /// The first record with this timestamp or a later one, in milliseconds since the Unix epoch; or else the end.
    Time(i64),
    /// The group's committed offset. If it has none, `auto.offset.reset` decides.
    Committed,
}

/// The offset of the next record, and what tells whether the log is still the one that it was read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub offset: i64,
    /// The leader epoch of the record before, or a later one, by which a truncation shows. -1 if it is not known.
    pub epoch: i32,
    /// A topic that is deleted and made again has another. Nil if it is not known.
    pub topic_id: Uuid,
}

impl Position {
    pub fn at(offset: i64) -> Self {
        Self { offset, epoch: -1, topic_id: Uuid::nil() }
    }

    /// Another offset of the same topic. The epoch vouches only for those that are no later.
    pub fn moved_to(self, offset: i64) -> Self {
        Self { offset, epoch: if offset <= self.offset { self.epoch } else { -1 }, ..self }
    }

    /// Whether it is known not to be in the topic with this id.
    pub fn is_outside(self, topic_id: Uuid) -> bool {
        self.topic_id != topic_id && !self.topic_id.is_nil() && !topic_id.is_nil()
    }
}

/// Gathers the items of neighbours that have the same topic, as requests list them.
pub(super) fn by_topic<'a, T, R>(
    items: impl IntoIterator<Item = (&'a TopicPartition, T)>,
    topic: impl Fn(&'a str, Vec<T>) -> R,
) -> Vec<R> {
    let mut runs: Vec<(&str, Vec<T>)> = Vec::new();
    for (name, item) in items {
        match runs.last_mut() {
            Some((topic, run)) if *topic == name.topic() => run.push(item),
            _ => runs.push((name.topic(), vec![item])),
        }
    }
    runs.into_iter().map(|(name, run)| topic(name, run)).collect()
}
