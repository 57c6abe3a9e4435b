//! The partitions as the user's thread sees them: whether each is read, and how far the user has been given it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::consumer::error::{Error, PartitionErrorKind};
use crate::consumer::message::{Offsets, Reading, Shards, ToControl, ToShard};
use crate::consumer::partition::{Position, Start, TopicPartition};
use crate::runtime::sync::Mailbox;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Unassigned,
    Reading,
    Paused,
    /// An error has stopped it.
    Failed,
    /// It is still ours, so that it can be committed, but only until the next poll.
    Revoked,
}

pub(super) struct Slot {
    pub partition: TopicPartition,
    pub state: State,
    serial: u64,
    /// Where to read from while there is no position.
    start: Start,
    pub position: Option<Position>,
    /// The last position that came from the cluster. An offset that the user names is taken to be in the same log.
    confirmed: Option<Position>,
    pub end: Option<i64>,
    /// The position at which its end was last reported.
    pub reported_end: Option<i64>,
}

impl Slot {
    pub fn position_at(&self, offset: i64) -> Position {
        self.confirmed.map_or(Position::at(offset), |confirmed| confirmed.moved_to(offset))
    }

    pub fn confirm(&mut self, position: Position) {
        (self.position, self.confirmed) = (Some(position), Some(position));
    }

    /// Once the user has been told that the log is another, the offsets that they name are in that one.
    pub fn note_failure(&mut self, kind: PartitionErrorKind) {
        match kind {
            PartitionErrorKind::Recreated => self.confirmed = None,
            PartitionErrorKind::OutOfRange | PartitionErrorKind::Truncated(_) => {
                self.confirmed.iter_mut().for_each(|confirmed| confirmed.epoch = -1)
            }
            _ => {}
        }
    }
}

pub(super) struct Slots {
    control: Arc<Mailbox<ToControl>>,
    shards: Shards,
    slots: Vec<Slot>,
    by_partition: BTreeMap<TopicPartition, usize>,
    watched: BTreeSet<Arc<str>>,
    /// Those that start at their committed offsets, gathered so that one request serves them all.
    unlocated: Vec<Reading>,
}

impl Slots {
    pub fn new(control: Arc<Mailbox<ToControl>>, shards: Shards) -> Self {
        let (slots, by_partition, watched, unlocated) = Default::default();
        Self { control, shards, slots, by_partition, watched, unlocated }
    }

    /// In order of topic and number.
    pub fn assigned(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.by_partition.values().map(|&it| (it, &self.slots[it])).filter(|(_, slot)| slot.state != State::Unassigned)
    }

    pub fn find(&self, partition: &TopicPartition) -> Result<(usize, &Slot), Error> {
        let found = self.by_partition.get(partition).map(|&index| (index, &self.slots[index]));
        found.filter(|(_, slot)| slot.state != State::Unassigned).ok_or_else(|| Error::NotAssigned(partition.clone()))
    }

    /// `None` if that reading has been stopped since.
    pub fn current(&mut self, reading: Reading) -> Option<&mut Slot> {
        Some(&mut self.slots[reading.slot]).filter(|slot| slot.serial == reading.serial)
    }

    pub fn offsets(&self, includes: impl Fn(&Slot) -> bool) -> Offsets {
        let included = self.assigned().filter(|(_, slot)| includes(slot));
        included.filter_map(|(_, slot)| Some((slot.partition.clone(), slot.position?))).collect()
    }

    pub fn assign(&mut self, partition: &TopicPartition, start: Start) {
        if self.watched.insert(partition.topic.clone()) {
            self.control.post(ToControl::Watch(partition.topic.clone()));
        }
        let index = *self.by_partition.entry(partition.clone()).or_insert(self.slots.len());
        if index == self.slots.len() {
            let (partition, state) = (partition.clone(), State::Unassigned);
            self.slots.push(Slot {
                partition,
                state,
                serial: 0,
                start,
                position: None,
                confirmed: None,
                end: None,
                reported_end: None,
            });
        }
        let slot = &mut self.slots[index];
        (slot.state, slot.end, slot.confirmed) = (State::Reading, None, None);
        self.seek(index, start);
    }

    pub fn seek(&mut self, index: usize, start: Start) {
        let slot = &mut self.slots[index];
        let position = if let Start::Offset(offset) = start { Some(slot.position_at(offset)) } else { None };
        (slot.start, slot.position) = (start, position);
        if matches!(slot.state, State::Reading | State::Failed) {
            self.enter(index, State::Reading);
        }
    }

    /// Goes back to a position in the log that it was read from, whatever the user has been told since.
    pub fn rewind(&mut self, index: usize, position: Position) {
        self.slots[index].confirmed = Some(position);
        self.seek(index, Start::Offset(position.offset));
    }

    /// Drops what has been fetched. To enter [`State::Reading`] starts again from the position.
    pub fn enter(&mut self, index: usize, state: State) {
        let slot = &mut self.slots[index];
        (slot.state, slot.serial, slot.reported_end) = (state, slot.serial + 1, None);
        let reading = Reading { slot: index, serial: slot.serial };
        let message = match (state, slot.start, slot.position) {
            (State::Reading, Start::Committed, None) => {
                self.unlocated.push(reading);
                ToShard::Stop { slot: index }
            }
            (State::Reading, start, position) => {
                ToShard::Start { reading, partition: slot.partition.clone(), start, position }
            }
            _ => ToShard::Stop { slot: index },
        };
        self.shards[index % self.shards.len()].post(message);
    }

    pub fn ask_for_committed(&mut self) {
        if !self.unlocated.is_empty() {
            let current = self.unlocated.drain(..).filter(|it| self.slots[it.slot].serial == it.serial);
            let wanted: Vec<_> = current.map(|it| (self.slots[it.slot].partition.clone(), it)).collect();
            if !wanted.is_empty() {
                self.control.post(ToControl::FindStarts(wanted));
            }
        }
    }
}
