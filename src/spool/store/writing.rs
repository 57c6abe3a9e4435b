//! Appends entries.

use super::Store;
use crate::spool::disk::Result;
use crate::spool::queue::Place;
use crate::spool::segment::{self, Position, Summary};
use crate::spool::{Checkpoint, Entries, PartitionId, SpoolError};

/// Room comes back a segment at a time, so each has this part of the limit at most.
const SEGMENT_DIVISOR: u64 = 16;
const SEGMENT_BYTES_MAX: u64 = 64 << 20;

impl Store {
    /// Saves the checkpoints, and then writes all these or none of them. If it succeeds, the next call must be
    /// [`Self::finish_append`].
    pub fn start_append(&mut self, all: &mut [&mut Entries]) -> Result<()> {
        let bytes: u64 = all.iter().map(|entries| entries.len() as u64).sum();
        let is_full = |store: &Self| !store.segments.is_empty() && store.file_bytes() + bytes > store.limit;
        if bytes > 0 && is_full(self) {
            self.close_segment();
        }
        self.save()?;
        match bytes {
            0 => Ok(()),
            _ if is_full(self) => Err(SpoolError::Full { limit: self.limit }),
            _ => self.write(all),
        }
    }

    /// Writes and numbers copies of records, and gives the partition of their originals a checkpoint that passes those.
    /// A crash leaves either the copies or the originals. The limit does not apply, or a full spool could never empty.
    pub fn replace(&mut self, source: &PartitionId, checkpoint: Checkpoint, copies: &mut Entries) -> Result<()> {
        for outline in &mut copies.outlines {
            (outline.head.number, self.next_number) = (self.next_number, self.next_number + 1);
        }
        self.save_with(Some(self.end()))?;
        self.write(&mut [copies])?;
        self.finish_append(&[copies])?;
        self.set_checkpoint(source, checkpoint);
        // There is no way back, since a save that fails may have taken effect. None of the copies is sent, and no
        // original removed, before one has succeeded.
        // The second save spares a start on the older state file from voiding what follows the copies.
        _ = self.save().and_then(|()| self.save_with(None));
        Ok(())
    }

    fn end(&self) -> Position {
        Position { segment: self.active, offset: self.segments.get(&self.active).copied().unwrap_or(0) }
    }

    fn write(&mut self, all: &mut [&mut Entries]) -> Result<()> {
        let (start, name) = (self.end(), segment::name(self.active));
        if all.iter().all(|entries| entries.is_empty()) {
            return Ok(());
        }
        self.undo_failed_write()?;
        let written = all.iter_mut().try_fold(start, |position, entries| {
            self.disk.write(&name, position.offset, entries.place(position))?;
            Ok(position.plus(entries.len() as u64))
        });
        written.map(drop).inspect_err(|_| self.abandon_write())
    }

    fn abandon_write(&mut self) {
        let start = self.end();
        self.failed_write = Some(start);
        _ = self.undo_failed_write();
        self.segments.insert(self.active, start.offset);
        self.close_segment();
        _ = self.save();
    }

    /// Makes the entries that have just been written last, with one sync, or none of them.
    pub fn finish_append(&mut self, all: &[&Entries]) -> Result<()> {
        if all.iter().all(|entries| entries.is_empty()) {
            return Ok(());
        }
        self.disk.sync(&segment::name(self.active)).inspect_err(|_| self.abandon_write())?;
        let mut offset = self.end().offset;
        for outline in all.iter().flat_map(|entries| &entries.outlines) {
            // The state files grow for a new partition while the disk has room.
            self.is_saved &= self.queues.contains_key(&outline.head.partition);
            let queue = self.queues.entry(outline.head.partition.clone()).or_default();
            queue.push(self.active, Place::new(offset, outline));
            (offset, self.next_number) =
                (offset + outline.entry_bytes(), self.next_number.max(outline.head.number + 1));
        }
        self.segments.insert(self.active, offset);
        if offset >= (self.limit / SEGMENT_DIVISOR).min(SEGMENT_BYTES_MAX) {
            self.close_segment();
        }
        Ok(())
    }

    /// Its batches are written again under other numbers, so none of it may be left by then.
    pub(super) fn undo_failed_write(&mut self) -> Result<()> {
        if let Some(Position { segment, offset }) = self.failed_write {
            let name = segment::name(segment);
            // It may never have been made, or be gone by now.
            if self.disk.list()?.iter().any(|(file, _)| *file == name) {
                self.disk.truncate(&name, offset)?;
                self.disk.sync(&name)?;
            }
        }
        self.failed_write = None;
        Ok(())
    }

    pub(super) fn close_segment(&mut self) {
        if self.segments.contains_key(&self.active) {
            self.summarize(self.active);
            (self.active, self.is_saved) = (self.active + 1, false);
        }
    }

    /// For the newest segment, once that is synced. It forgets the places that will not be needed soon.
    pub(super) fn summarize(&mut self, segment: u64) {
        let mut partitions = Vec::new();
        for (id, queue) in &mut self.queues {
            let is_far_back = queue.runs.len() > 2;
            if let Some(run) = queue.run_in(segment) {
                partitions.push((id.clone(), run.numbers.clone(), run.totals));
                run.places.take_if(|_| is_far_back);
            }
        }
        let summary = Summary { length: self.segments[&segment], partitions };
        // Without it, the next start scans the segment.
        _ = self.disk.write(&segment::summary_name(segment), 0, &summary.encode());
    }
}
