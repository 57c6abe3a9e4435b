//! One open spool. These rules make a crash harmless at any point:
//!
//! 1. Checkpoints are saved before the entries that come with them. So no entry that has been sent is ever found
//!    without its sequence.
//! 2. A segment is removed only after a saved state has said that all its entries are finished.
//! 3. A segment is never appended to after a failure or a restart, so only its end can be torn.
//! 4. A checkpoint is forgotten only when no entry that it has passed is in a segment, or on its way to one.

mod reading;
mod records;
mod recovery;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Add;

pub(crate) use reading::{Loaded, Waiting};
#[cfg(feature = "spool")]
pub(super) use recovery::VERSION_FILE;

use super::disk::Result;
use super::queue::{Queue, Totals};
use super::segment::{self, Position};
use super::state::{State, StateFiles};
use super::{Checkpoint, Disk, Entries, PartitionId};

pub(crate) struct Store {
    disk: Box<dyn Disk>,
    state_files: StateFiles,
    /// The most bytes in all segments.
    limit: u64,
    /// The cluster that its batches are meant for.
    pub cluster_id: Option<String>,
    queues: BTreeMap<PartitionId, Queue>,
    /// The length of each.
    segments: BTreeMap<u64, u64>,
    /// The one that is appended to. It has no file while it is empty.
    active: u64,
    /// Higher than any entry's number.
    next_number: u64,
    is_saved: bool,
    /// Those that have entries on their way. A checkpoint may have passed these already, and must outlast them.
    expected: BTreeSet<PartitionId>,
    /// Where one began that has not been undone.
    failed_write: Option<Position>,
    damaged: u64,
}

/// What a spool holds.
pub(crate) struct Usage {
    pub waiting: Totals,
    pub file_bytes: u64,
    /// How many entries, or stretches of them, have been found damaged since it was opened.
    pub damaged: u64,
}

impl Store {
    pub fn usage(&self) -> Usage {
        let waiting = self.queues.values().map(Queue::totals).fold(Totals::default(), Totals::add);
        Usage { waiting, file_bytes: self.file_bytes(), damaged: self.damaged }
    }

    /// The size of all segments, which is what the limit counts.
    pub fn file_bytes(&self) -> u64 {
        self.segments.values().sum()
    }

    /// Those that have unfinished entries, in order.
    pub fn partitions(&self) -> impl Iterator<Item = (&PartitionId, Totals)> {
        self.queues.iter().filter(|(_, queue)| !queue.runs.is_empty()).map(|(id, queue)| (id, queue.totals()))
    }

    pub fn topics(&self) -> BTreeSet<&str> {
        self.partitions().map(|(partition, _)| &*partition.topic).collect()
    }

    /// It lasts once it is [saved](Self::save).
    pub fn set_checkpoint(&mut self, partition: &PartitionId, checkpoint: Checkpoint) {
        (self.next_number, self.is_saved) = (self.next_number.max(checkpoint.next), false);
        let queue = self.queues.entry(partition.clone()).or_default();
        queue.checkpoint = checkpoint;
        if let Some(segment) = queue.drop_finished() {
            // Only the counts are the worse for a failure, which the next read meets again.
            _ = self.locate(segment, Some(partition));
        }
    }

    /// Call it before the checkpoints that come with them are saved.
    pub fn expect(&mut self, entries: &Entries) {
        self.expected.extend(entries.heads().map(|head| head.partition.clone()));
    }

    /// They have been written, or have failed.
    pub fn stop_expecting(&mut self) {
        self.expected.clear();
    }

    /// Another cluster may give an earlier producer's id to this one, and then take its batches for repeats.
    pub fn set_cluster(&mut self, id: &str) {
        if self.cluster_id.replace(id.into()).is_some_and(|before| before != id) {
            for part in self.queues.values_mut().flat_map(|queue| &mut queue.checkpoint.parts) {
                (part.may_repeat, part.maybe_written) = (part.sequence.take().is_some() || part.may_repeat, false);
            }
            self.is_saved = false;
        }
    }

    pub fn is_saved(&self) -> bool {
        self.is_saved
    }

    /// Makes the checkpoints last, and removes the segments that they have passed.
    pub fn save(&mut self) -> Result<()> {
        if self.is_saved { Ok(()) } else { self.save_with(None) }
    }

    fn save_with(&mut self, void_from: Option<Position>) -> Result<()> {
        // A removal is not synced, so it is no way to undo a write.
        _ = self.undo_failed_write();
        let mut unneeded: BTreeMap<_, _> = self.segments.range(..self.active).collect();
        self.failed_write.inspect(|position| _ = unneeded.remove(&position.segment));
        let mut runs = self.queues.values().flat_map(|queue| &queue.runs);
        while let Some(run) = runs.next().filter(|_| !unneeded.is_empty()) {
            unneeded.remove(&run.segment);
        }
        let first_segment = self.segments.keys().find(|it| !unneeded.contains_key(it)).map_or(self.active, |&it| it);
        self.queues.retain(|id, queue| {
            !queue.checkpoint.parts.is_empty()
                || queue.last_segment >= Some(first_segment)
                || self.expected.contains(id)
        });
        let checkpoints = self.queues.iter().map(|(id, queue)| (id.clone(), queue.checkpoint.clone())).collect();
        let state = State {
            first_segment,
            next_segment: self.active,
            void_from,
            cluster_id: self.cluster_id.clone(),
            checkpoints,
        };
        self.is_saved = false;
        self.state_files.write(&mut *self.disk, &state)?;
        self.is_saved = void_from.is_none() && self.failed_write.is_none();
        unneeded.into_keys().copied().collect::<Vec<_>>().into_iter().for_each(|segment| self.remove_segment(segment));
        Ok(())
    }

    /// One that cannot be removed is tried again at the next start, and does not count against the limit meanwhile.
    fn remove_segment(&mut self, segment: u64) {
        self.segments.remove(&segment);
        let names = [segment::summary_name(segment), segment::name(segment)];
        if let Err(error) = names.iter().try_for_each(|name| self.disk.remove(name)) {
            tracing::warn!("{error}");
        }
    }

    /// Leaves as little as it can, and as little for the next start to read.
    pub fn close(mut self) -> Result<()> {
        self.close_segment();
        self.save().and(self.undo_failed_write())
    }
}
