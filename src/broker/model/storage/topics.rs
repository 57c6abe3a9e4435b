//! All topics, by name and by id, and the retention limit that they share.

use std::collections::{BTreeMap, VecDeque};

use uuid::Uuid;

use super::Partition;
use crate::broker::model::batch::Header;
use crate::broker::model::{AdminError, Settings, TopicConfig, limits};

/// What a stored batch costs beside its bytes: its places in the log and in the retention queue, with room to grow.
const BATCH_OVERHEAD_BYTES: usize = 256;
/// Ids count up from here, clear of those that Kafka reserves.
const FIRST_TOPIC_ID: u128 = u128::from_be_bytes(*b"kafring\0\0\0\0\0\0\0\0\0");

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::broker::model) struct PartitionId {
    pub topic: Uuid,
    pub index: i32,
}

pub(in crate::broker::model) struct Topic {
    pub id: Uuid,
    pub name: String,
    pub max_message_bytes: usize,
    pub compacted: bool,
    pub partitions: Vec<Partition>,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }
}

pub(in crate::broker::model) struct Topics {
    by_id: BTreeMap<u128, Topic>,
    ids: BTreeMap<String, Uuid>,
    next_id: u128,
    partition_count: u32,
    /// Every stored batch, oldest first. One that was deleted or truncated away still counts until it is the oldest.
    retained: VecDeque<Retained>,
    retained_bytes: usize,
    settings: Settings,
}

struct Retained {
    partition: PartitionId,
    base_offset: i64,
    bytes: usize,
}

pub(in crate::broker::model) fn is_topic_name(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

impl Topics {
    pub fn new(settings: &Settings) -> Self {
        Self {
            by_id: BTreeMap::new(),
            ids: BTreeMap::new(),
            next_id: FIRST_TOPIC_ID,
            partition_count: 0,
            retained: VecDeque::new(),
            retained_bytes: 0,
            settings: settings.clone(),
        }
    }

    pub fn create(&mut self, name: &str, config: TopicConfig, nodes: u32) -> Result<(), AdminError> {
        if !is_topic_name(name) {
            return Err(AdminError::InvalidTopicName(name.to_owned()));
        } else if self.ids.contains_key(name) {
            return Err(AdminError::TopicExists(name.to_owned()));
        }
        self.check_room(config.partitions)?;
        let id = Uuid::from_u128(self.next_id);
        self.next_id += 1;
        let max_message_bytes = config.max_message_bytes.unwrap_or(self.settings.max_message_bytes);
        let topic =
            Topic { id, name: name.to_owned(), max_message_bytes, compacted: config.compacted, partitions: Vec::new() };
        self.ids.insert(name.to_owned(), id);
        self.by_id.insert(id.as_u128(), topic);
        self.grow(name, config.partitions, nodes)
    }

    pub fn grow(&mut self, name: &str, count: u32, nodes: u32) -> Result<(), AdminError> {
        self.check_room(count)?;
        let partitions = &mut self.named_mut(name)?.partitions;
        let first = partitions.len() as u32;
        partitions.extend((first..first + count).map(|index| Partition::new(index % nodes)));
        self.partition_count += count;
        Ok(())
    }

    pub fn delete(&mut self, name: &str) -> Result<(), AdminError> {
        let topic = self.ids.remove(name).and_then(|id| self.by_id.remove(&id.as_u128()));
        self.partition_count -= topic.ok_or_else(|| AdminError::UnknownTopic(name.to_owned()))?.partitions.len() as u32;
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Topic> {
        self.by_id.values()
    }

    pub fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.by_id.values_mut().flat_map(|topic| &mut topic.partitions)
    }

    pub fn get(&self, id: Uuid) -> Option<&Topic> {
        self.by_id.get(&id.as_u128())
    }

    pub fn named(&self, name: &str) -> Option<&Topic> {
        self.get(*self.ids.get(name)?)
    }

    pub fn partition_id(&self, name: &str, index: i32) -> Option<PartitionId> {
        let topic = self.named(name)?;
        topic.partition(index).map(|_| PartitionId { topic: topic.id, index })
    }

    pub fn partition_mut(&mut self, id: PartitionId) -> Option<&mut Partition> {
        self.by_id.get_mut(&id.topic.as_u128())?.partitions.get_mut(usize::try_from(id.index).ok()?)
    }

    pub fn named_partition_mut(&mut self, name: &str, index: u32) -> Result<&mut Partition, AdminError> {
        let partition = self.named_mut(name)?.partitions.get_mut(index as usize);
        partition.ok_or_else(|| AdminError::UnknownPartition(name.to_owned(), index))
    }

    /// Gives the base offset, or `None` if the partition is gone.
    pub fn append(&mut self, id: PartitionId, header: Header, bytes: &[u8]) -> Option<i64> {
        let stored = (!self.settings.checks.discard).then_some(bytes);
        let base_offset = self.partition_mut(id)?.append(header, stored);
        if stored.is_some() {
            self.retain(Retained { partition: id, base_offset, bytes: bytes.len() + BATCH_OVERHEAD_BYTES });
        }
        Some(base_offset)
    }

    fn retain(&mut self, batch: Retained) {
        self.retained_bytes += batch.bytes;
        self.retained.push_back(batch);
        while self.retained_bytes > self.settings.retention_bytes
            && let Some(oldest) = self.retained.pop_front()
        {
            self.retained_bytes -= oldest.bytes;
            if let Some(partition) = self.partition_mut(oldest.partition) {
                partition.expire(oldest.base_offset);
            }
        }
    }

    fn named_mut(&mut self, name: &str) -> Result<&mut Topic, AdminError> {
        let topic = self.ids.get(name).and_then(|id| self.by_id.get_mut(&id.as_u128()));
        topic.ok_or_else(|| AdminError::UnknownTopic(name.to_owned()))
    }

    fn check_room(&self, partitions: u32) -> Result<(), AdminError> {
        limits::check("new partitions", partitions, limits::PARTITIONS - self.partition_count)
    }
}
