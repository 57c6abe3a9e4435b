//! Which partitions refuse records, for the health: those whose leader answers with an error, and those that have
//! stopped at a gap.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::partition::Partition;
use crate::producer::error::Error;
use crate::producer::health::FAULT_MEMORY;
use crate::producer::topic::SharedTopic;
use crate::runtime::Instant;

#[derive(Default)]
pub(super) struct Refusals {
    /// By slot, what the control thread has been told: of an answer at that time, or else of a stop.
    told: BTreeMap<usize, Option<Instant>>,
    pub untold: Vec<(Arc<str>, u32, Option<Error>)>,
}

impl Refusals {
    pub fn note_answer(&mut self, slot: usize, topic: &SharedTopic, partition: u32, error: Error, now: Instant) {
        if self.told.get(&slot).is_none_or(|told| told.is_some_and(|at| at + FAULT_MEMORY / 2 <= now)) {
            self.told.insert(slot, Some(now));
            self.untold.push((topic.name.clone(), partition, Some(error)));
        }
    }

    /// Call when a batch has got its outcome.
    #[inline]
    pub fn note_outcome(&mut self, slot: usize, topic: &SharedTopic, partition: &Partition, is_delivered: bool) {
        match &partition.stopped_by {
            Some(cause) if self.told.insert(slot, None) != Some(None) => {
                let error = Error::PartitionStopped { partition: partition.index, cause: Some(cause.clone()) };
                self.untold.push((topic.name.clone(), partition.index, Some(error)));
            }
            None if is_delivered && !self.told.is_empty() => self.clear(slot, topic, partition.index),
            _ => {}
        }
    }

    /// For a topic that is gone.
    pub fn forget(&mut self, slot: usize) {
        self.told.remove(&slot);
    }

    pub fn clear(&mut self, slot: usize, topic: &SharedTopic, partition: u32) {
        self.untold.extend(self.told.remove(&slot).map(|_| (topic.name.clone(), partition, None)));
    }
}
