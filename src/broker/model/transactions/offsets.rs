//! Consumer groups' offsets, committed or held by a transaction.

use std::collections::BTreeMap;

use crate::broker::model::limits;
use crate::broker::model::storage::PartitionId;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::broker::model) struct OffsetKey {
    pub group: String,
    pub partition: PartitionId,
}

#[derive(Default)]
pub(super) struct Offsets(BTreeMap<OffsetKey, i64>);

impl Offsets {
    pub fn get(&self, key: &OffsetKey) -> Option<i64> {
        self.0.get(key).copied()
    }

    pub fn has_room_for(&self, key: &OffsetKey) -> bool {
        self.0.len() < limits::OFFSETS || self.0.contains_key(key)
    }

    pub fn set(&mut self, key: OffsetKey, offset: i64) {
        self.0.insert(key, offset);
    }

    pub fn absorb(&mut self, newer: Self) {
        self.0.extend(newer.0);
    }
}
