//! A partition whose batches may go to the spool. Its batches stand in this order, and any part may be empty:
//!
//! ```text
//! | the front: stored, and in memory | evicted: on disk alone | being stored | not stored |
//! ```
//!
//! What makes a crash harmless is that a stored batch is sent only while it is among the first five parts of the saved
//! checkpoint, with its sequence. The next producer sends those again, and a leader recognises its last five. For the
//! same reason, a batch that is not stored is sent only while the saved checkpoint has no parts.

use super::evicted::{Evicted, Stubs};
use super::{Context, Partition};
use crate::accumulator::{Serial, Watermark};
use crate::producer::message::Goal;
use crate::producer::settings::IDEMPOTENT_WINDOW;
use crate::producer::shard::batch::{Batch, Charge};
use crate::producer::shard::spool::Moving;
use crate::protocol::batch::{Compression, ProducerId};
use crate::runtime::Instant;
use crate::runtime::clock::WallClock;
use crate::spool::{Checkpoint, Entries, Part, PartitionId};

pub(in crate::producer::shard) struct Spooled {
    pub id: PartitionId,
    pub is_durable: bool,
    /// The spool has said what it has of the partition. Until then nothing is sent or stored.
    pub is_attached: bool,
    /// It is the unassigned one, and the spool has entries for the topic's others, which no shard has yet.
    pub awaits_partitions: bool,
    /// What a sync waits for.
    pub sync_to: Option<Watermark>,
    /// Whether it is on each of the shard's lists.
    pub is_changed: bool,
    pub is_unwritten: bool,
    pub awaits_memory: bool,
    /// The memory that is set aside for a load that is under way.
    pub loading: Option<Charge>,
    pub moving: Option<Moving>,
    /// After a load or a move has failed.
    pub retry_at: Option<Instant>,

    pub next_number: u64,
    /// Entries from this number on are being stored.
    pub(super) safe_before: u64,
    /// Entries from this number on are ready for the write after the one that is under way.
    pub staged_from: Option<u64>,
    /// Entries from this number on are as they were stored: whole, unsent and without a sequence.
    pub(super) listed_before: u64,
    /// Entries before this number never were in the partition's accumulator.
    pub(super) restored_before: u64,
    pub(super) evicted: Option<Evicted>,
    pub(super) stubs: Stubs,
    pub(super) saved: Checkpoint,
    saving: Option<Checkpoint>,
}

impl Spooled {
    pub fn new(id: PartitionId, is_durable: bool) -> Self {
        let (is_attached, awaits_partitions, sync_to, is_changed, is_unwritten, awaits_memory) = Default::default();
        let (next_number, safe_before, listed_before, restored_before, evicted, stubs, saved) = Default::default();
        let (loading, moving, retry_at, staged_from, saving) = Default::default();
        Self {
            id,
            is_durable,
            is_attached,
            awaits_partitions,
            sync_to,
            is_changed,
            is_unwritten,
            awaits_memory,
            loading,
            moving,
            retry_at,
            next_number,
            safe_before,
            staged_from,
            listed_before,
            restored_before,
            evicted,
            stubs,
            saved,
            saving,
        }
    }

    /// From now on checkpoints must say what is left of this entry, and of those before it.
    pub fn list_through(&mut self, number: u64) {
        self.listed_before = self.listed_before.max(number + 1);
    }

    pub fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    pub fn note_saved(&mut self) {
        self.saving.take().into_iter().for_each(|checkpoint| self.saved = checkpoint);
    }

    pub fn note_moved(&mut self, checkpoint: Checkpoint) {
        self.saved = checkpoint;
    }

    pub(super) fn is_safe(&self, batch: &Batch) -> bool {
        batch.number().is_some_and(|number| number < self.safe_before)
    }
}

impl Partition {
    pub fn stored_count(&self) -> usize {
        self.batches.partition_point(|batch| batch.stored.is_some())
    }

    /// With the batches that are being stored, unless evicted ones are ahead of those.
    pub fn front_count(&self) -> usize {
        let evicted = self.spooled.as_ref().and_then(|spooled| spooled.evicted.as_ref());
        let end = evicted.map_or(u64::MAX, |evicted| evicted.numbers.start);
        self.batches.partition_point(|batch| batch.number().is_some_and(|number| number < end))
    }

    /// Whether the spool has no part in the partition now.
    pub fn is_in_memory(&self) -> bool {
        self.spooled.as_ref().is_none_or(|spooled| {
            let has_parts = !spooled.saved.parts.is_empty() || spooled.saving.is_some();
            let has_entries = spooled.evicted.is_some() || spooled.moving.is_some() || self.stored_count() > 0;
            spooled.is_attached && !has_parts && !has_entries
        })
    }

    /// Whether the spool knows that all its entries are finished, and owes no reply.
    pub fn is_settled(&self) -> bool {
        let is_saved = |it: &Spooled| it.safe_before == it.next_number && it.saved.next == it.listed_before;
        self.is_in_memory() && self.spooled.as_deref().is_none_or(is_saved)
    }

    #[inline]
    pub(super) fn spool_permits(&self, position: usize) -> bool {
        let Some(spooled) = &self.spooled else { return true };
        let Some(part) = self.batches.get(position).and_then(Batch::part) else {
            return !spooled.is_durable && self.is_in_memory();
        };
        let is_it = |it: &Part| (it.number, it.sequence, &it.ranges) == (part.number, part.sequence, &part.ranges);
        part.sequence.is_some()
            && part.number < spooled.safe_before
            && spooled.saved.parts.iter().take(IDEMPOTENT_WINDOW).any(is_it)
    }

    /// Whether all the batches that it has taken, of those that the watermark covers, have come as far as the goal.
    pub fn has_reached(&self, watermark: Watermark, goal: Goal) -> bool {
        let mut covered = self.batches.iter().filter(|batch| watermark.covers(batch.serial));
        let Some(spooled) = &self.spooled else { return covered.next().is_none() };
        if goal == Goal::Disk {
            return covered.all(|batch| spooled.is_safe(batch));
        }
        let has_restored = spooled.evicted.as_ref().is_some_and(|it| it.numbers.start < spooled.restored_before);
        let may_have_restored = has_restored || !spooled.is_attached || spooled.awaits_partitions;
        let moving = spooled.moving.iter().flat_map(|moving| &moving.batches).map(|batch| batch.serial);
        let mut elsewhere =
            may_have_restored.then_some(Serial::Restored).into_iter().chain(moving).chain(spooled.stubs.serials());
        covered.next().is_none() && !elsewhere.any(|serial| watermark.covers(serial))
    }

    /// `position` must be that of the first batch that is not stored.
    pub fn store(
        &mut self,
        position: usize,
        compression: Compression,
        clock: WallClock,
        entries: &mut Entries,
        context: &mut Context,
    ) {
        let (Some(spooled), batch) = (&mut self.spooled, &mut self.batches[position]) else { return };
        let number = spooled.next_number;
        spooled.next_number += 1;
        batch.store((spooled.id.clone(), number), compression, clock, entries, &mut context.scratch);
        if batch.sequence.is_some() || batch.maybe_written {
            spooled.list_through(number);
        }
        // No checkpoint could say that records behind evicted ones have expired.
        batch.deadline.take_if(|_| spooled.evicted.is_some());
    }

    /// Returns how many records have become safe. A failure takes back the staged batches too.
    pub fn note_written(&mut self, is_written: bool, now: Instant) -> u64 {
        let Some(spooled) = &mut self.spooled else { return 0 };
        let start = self.batches.partition_point(|batch| spooled.is_safe(batch));
        spooled.staged_from.take_if(|_| !is_written);
        (spooled.safe_before, spooled.saving) = (spooled.staged_from.unwrap_or(spooled.next_number), None);
        let end = self.batches.partition_point(|batch| spooled.is_safe(batch));
        let mut records = 0;
        for batch in self.batches.range_mut(start..end) {
            batch.stored.take_if(|_| !is_written);
            batch.note_safe(now);
            batch.find_deadline();
            records += u64::from(batch.records);
        }
        if is_written && spooled.evicted.is_some() {
            self.evict_range(start..end);
        }
        if is_written { records } else { 0 }
    }

    /// Gives sequences to the first stored batches, so that a checkpoint can permit them. On a slow link the first is
    /// divided to have about `bytes_max`.
    pub fn assign_sequences(
        &mut self,
        producer_id: Option<ProducerId>,
        bytes_max: Option<usize>,
        context: &mut Context,
    ) {
        if self.front_count() == 0 || self.in_flight == 0 && !self.prepare_sequences(producer_id, context) {
            return;
        }
        if let Some(bytes) = bytes_max.filter(|_| self.in_flight == 0 && self.front_count() > 0) {
            self.trim_unsent(0, bytes, &mut context.scratch);
        }
        let (count, Some(spooled)) = (self.front_count().min(IDEMPOTENT_WINDOW), &mut self.spooled) else { return };
        for batch in self.batches.range_mut(..count) {
            if batch.sequence.is_none() && !self.sequencer.has_gap {
                batch.sequence = self.sequencer.assign(batch.records);
            }
            batch.number().into_iter().for_each(|number| spooled.list_through(number));
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let Some(Spooled { listed_before: next, evicted, .. }) = self.spooled.as_deref() else {
            return Checkpoint::default();
        };
        let listed = self.batches.iter().map_while(Batch::part).take_while(|part| part.number < *next);
        let all = listed.chain(evicted.iter().flat_map(|evicted| evicted.parts.clone()));
        // As it would be read back, so that it does not change with each lost reply.
        let parts = all.map(|part| Part { maybe_written: part.sequence.is_some(), ..part });
        // The next producer would not know of a gap, and must not probe behind one.
        let is_doomed = |part: &Part| part.maybe_written && self.sequencer.has_gap;
        let parts = parts.map(|part| Part { may_repeat: part.may_repeat || is_doomed(&part), ..part }).collect();
        Checkpoint { parts, next: *next }
    }

    /// The checkpoint, if it has to be saved. A move brings its own.
    pub fn begin_save(&mut self) -> Option<(PartitionId, Checkpoint)> {
        let (checkpoint, spooled) = (self.checkpoint(), self.spooled.as_mut()?);
        spooled.saving = (spooled.moving.is_none() && checkpoint != spooled.saved).then_some(checkpoint);
        Some((spooled.id.clone(), spooled.saving.clone()?))
    }

    /// The safe batches at the front, up to about so many plain bytes.
    pub fn take_safe(&mut self, bytes_max: usize) -> Vec<Batch> {
        let (mut bytes, Some(spooled)) = (0, &self.spooled) else { return Vec::new() };
        let fits = |batch: &&Batch| {
            bytes += batch.plain_bytes;
            bytes - batch.plain_bytes < bytes_max && spooled.is_safe(batch)
        };
        let count = self.batches.range(..self.front_count()).take_while(fits).count();
        self.batches.drain(..count).collect()
    }
}
