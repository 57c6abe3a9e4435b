//! Which batches must be stored, and the write that carries them and the checkpoints of all partitions.

use std::collections::VecDeque;
use std::time::Duration;

use super::RETRY_AFTER;
use crate::accumulator::Watermark;
use crate::producer::error::Error;
use crate::producer::message::Goal;
use crate::producer::message::spool::{SPOOL_CLOSE_MAX, SpoolRequest};
use crate::producer::settings::{Linger, ProducerSettings, SpoolMode, TopicPolicy};
use crate::producer::shard::Shard;
use crate::producer::shard::partition::Partition;
use crate::producer::topic::UNASSIGNED;
use crate::protocol::batch::Compression;
use crate::runtime::Instant;
use crate::spool::{Entries, SpoolError};

/// The shard copies a write in one go, so it is no larger than this, unless a single batch is.
const WRITE_BYTES_MAX: usize = 4 << 20;
/// The writes of all shards together leave this part of the spool's limit unused at most.
const LIMIT_DIVISOR: usize = 8;
/// A batch overflows when it has waited this long after its linger, or for half of its timeout.
const OVERFLOW_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Writes {
    pub bytes_max: usize,
    /// The slots that may have something for the next write.
    unwritten: VecDeque<usize>,
    under_way: Option<Write>,
    /// The entries for the next one, and a buffer for the one after.
    next: Entries,
    spare: Entries,
    pub pause: Option<Pause>,
    /// Why the last write with entries failed.
    fault: Option<SpoolError>,
}

struct Write {
    slots: Vec<usize>,
    /// It is full, so the disk is what holds the batches up, and the next write has not been staged yet.
    wants_successor: bool,
    has_saved_checkpoints: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Pause {
    until: Instant,
    /// They are what makes room.
    allows_checkpoints: bool,
    /// The spool's size at the failure.
    file_bytes: u64,
}

impl Writes {
    pub fn new(settings: &ProducerSettings) -> Self {
        let share = settings.spool.limit / LIMIT_DIVISOR / settings.runtime.shard_count();
        Self { bytes_max: share.clamp(1, WRITE_BYTES_MAX), ..Self::default() }
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way.is_some()
    }

    pub fn enlist(&mut self, slot: usize, partition: &mut Partition) {
        if partition.spooled.as_mut().is_some_and(|spooled| !std::mem::replace(&mut spooled.is_unwritten, true)) {
            self.unwritten.push_back(slot);
        }
    }
}

/// Whether a batch that opened then has waited too long in memory.
fn is_overdue(opened_at: Instant, policy: &TopicPolicy, now: Instant) -> bool {
    let (Linger::Fixed(linger) | Linger::Budget(linger)) = policy.linger;
    opened_at + (linger + OVERFLOW_AFTER).min(policy.delivery_timeout / 2) <= now
}

impl Shard {
    /// `watermarks` are those of a flush, by slot.
    pub(in crate::producer::shard) fn store_for(&mut self, goal: Goal, watermarks: &[Watermark]) {
        for &slot in self.spool.slots.iter().filter(|_| goal == Goal::Disk) {
            let spooled = self.partitions[slot].spooled.as_mut().filter(|_| watermarks[slot] != Watermark::default());
            spooled.into_iter().for_each(|spooled| spooled.sync_to = Some(watermarks[slot]));
        }
    }

    /// What keeps the partition's batches from being stored, for the error of one that times out.
    pub(in crate::producer::shard) fn spool_obstacle(&self, slot: usize) -> Option<Error> {
        let is_spooled = |_: &_| {
            self.partitions[slot].is_in_use && self.partitions.topic_of(slot).policy.spool_mode != SpoolMode::Off
        };
        self.spool.writes.fault.clone().filter(is_spooled).map(Error::Spool)
    }

    pub(super) fn must_store(&mut self, slot: usize, now: Instant) -> bool {
        let Some(spooled) = self.partitions[slot].spooled.as_deref().filter(|it| it.is_attached) else { return false };
        let (is_durable, has_evicted) = (spooled.is_durable, spooled.evicted().is_some());
        let is_syncing = spooled.sync_to.is_some_and(|it| !self.partitions.has_reached_goal(slot, it, Goal::Disk));
        self.partitions[slot].spooled.iter_mut().for_each(|spooled| _ = spooled.sync_to.take_if(|_| !is_syncing));
        let Some(oldest) = self.partitions.oldest_unstored(slot) else { return false };
        // Unassigned records can go straight to their partitions, or else that one would never empty.
        let is_assignable = self.described_partitions(slot) > 0 && !has_evicted;
        let is_late = is_overdue(oldest, &self.partitions.topic_of(slot).policy, now)
            || self.is_behind(slot, self.partitions.oldest(slot).unwrap_or(oldest), now);
        self.spool.is_leaving || !is_assignable && (is_durable || is_syncing || is_late)
    }

    pub(super) fn start_write(&mut self, now: Instant) {
        let writes = &mut self.spool.writes;
        writes.pause.take_if(|pause| pause.until <= now);
        match &writes.under_way {
            _ if writes.unwritten.is_empty() || writes.pause.is_some_and(|it| !it.allows_checkpoints) => return,
            Some(Write { wants_successor: true, has_saved_checkpoints: true, .. }) => {
                return self.stage_next_write(now);
            }
            Some(_) => return,
            None => {}
        }
        let mut entries = std::mem::replace(&mut writes.next, std::mem::take(&mut writes.spare));
        let (mut checkpoints, mut slots) = (Vec::new(), Vec::new());
        for slot in std::mem::take(&mut writes.unwritten) {
            let Some(spooled) = self.partitions[slot].spooled.as_mut().filter(|it| it.is_unwritten) else { continue };
            spooled.is_unwritten = false;
            let (has_staged, bytes_before) = (spooled.staged_from.take().is_some(), entries.len());
            match self.spool.writes.pause.is_none() && self.must_store(slot, now) {
                true if bytes_before < self.spool.writes.bytes_max => self.store_batches(slot, &mut entries, now),
                // It is among the first in the next write.
                true => self.spool.writes.enlist(slot, &mut self.partitions[slot]),
                false => {}
            }
            self.prepare_to_send(slot);
            let checkpoint = self.partitions[slot].begin_save();
            slots.extend((checkpoint.is_some() || has_staged || entries.len() > bytes_before).then_some(slot));
            checkpoints.extend(checkpoint);
        }
        let writes = &mut self.spool.writes;
        if slots.is_empty() {
            writes.spare = std::mem::replace(&mut writes.next, entries);
        } else {
            let wants_successor = entries.len() >= writes.bytes_max;
            writes.under_way = Some(Write { slots, wants_successor, has_saved_checkpoints: false });
            self.ask_spool(SpoolRequest::Write(checkpoints, entries));
        }
    }

    /// Copies its entries while the disk works. Its checkpoints wait, since the later they are, the more can be sent.
    fn stage_next_write(&mut self, now: Instant) {
        let writes = &mut self.spool.writes;
        writes.under_way.iter_mut().for_each(|write| write.wants_successor = false);
        let (mut entries, bytes_max, count) =
            (std::mem::take(&mut writes.next), writes.bytes_max, writes.unwritten.len());
        for _ in 0..count {
            let Some(&slot) = self.spool.writes.unwritten.front().filter(|_| entries.len() < bytes_max) else { break };
            self.spool.writes.unwritten.rotate_left(1);
            let (bytes_before, spooled) = (entries.len(), self.partitions[slot].spooled.as_ref());
            let Some(first) = spooled.filter(|it| it.is_unwritten).map(|it| it.next_number) else { continue };
            // The checkpoint of a move would get there ahead of entries that it has passed.
            if self.partitions[slot].index != UNASSIGNED && self.must_store(slot, now) {
                self.store_batches(slot, &mut entries, now);
            }
            if let Some(spooled) = self.partitions[slot].spooled.as_mut().filter(|_| entries.len() > bytes_before) {
                spooled.staged_from.get_or_insert(first);
            }
        }
        self.spool.writes.next = entries;
    }

    fn store_batches(&mut self, slot: usize, entries: &mut Entries, now: Instant) {
        let (policy, partition) = (self.partitions.topic_of(slot).policy, &self.partitions[slot]);
        let compression = if partition.index == UNASSIGNED { Compression::None } else { policy.compression };
        // As with a request, an open batch grows until a write can take it.
        let is_wanted = policy.spool_mode == SpoolMode::Durable || self.is_short_of_memory();
        let is_due = partition.has_lingered && is_wanted && partition.stored_count() == partition.batches.len();
        if self.partitions.intake.open_since(slot).is_some_and(|at| is_due || is_overdue(at, &policy, now)) {
            self.partitions.take_due(slot, |_| true, now);
            self.schedule(slot, now);
        }
        for position in self.partitions[slot].stored_count()..self.partitions[slot].batches.len() {
            if entries.len() >= self.spool.writes.bytes_max
                || !self.compressions.prepare(slot, position, compression, &mut self.partitions)
            {
                break;
            }
            let (partition, context) = self.partitions.with_context(slot);
            partition.store(position, compression, self.spool.clock, entries, context);
        }
    }

    /// A sequence on disk puts its batch in doubt after a crash, so none is given while nothing can be sent.
    fn prepare_to_send(&mut self, slot: usize) {
        let Some(index) = self.partitions[slot].connection.filter(|_| self.can_drain(slot) && !self.spool.is_leaving)
        else {
            return;
        };
        let (limit, (partition, context)) = (&self.connections[index].limit, self.partitions.with_context(slot));
        partition.assign_sequences(self.control.producer_id(), limit.is_link_slow().then(|| limit.bytes()), context);
        self.report();
    }

    pub(super) fn note_saved(&mut self, now: Instant) {
        let Some(write) = self.spool.writes.under_way.take() else { return };
        for &slot in &write.slots {
            self.partitions[slot].spooled.iter_mut().for_each(|spooled| spooled.note_saved());
            self.schedule(slot, now);
        }
        self.spool.writes.under_way = Some(Write { has_saved_checkpoints: true, ..write });
    }

    pub(super) fn note_written(
        &mut self,
        result: Result<(), SpoolError>,
        mut entries: Entries,
        file_bytes: u64,
        now: Instant,
    ) {
        let (writes, is_written) = (&mut self.spool.writes, result.is_ok());
        let Some(Write { mut slots, has_saved_checkpoints, .. }) = writes.under_way.take() else { return };
        if !is_written {
            // A close gives up at the first failure.
            let pause = if self.spool.is_leaving { SPOOL_CLOSE_MAX } else { RETRY_AFTER };
            writes.pause = Some(Pause { until: now + pause, allows_checkpoints: has_saved_checkpoints, file_bytes });
        } else if !self.spool.is_leaving {
            // The checkpoints may have made room.
            writes.pause.take_if(|pause| file_bytes < pause.file_bytes);
        }
        if !is_written || !entries.is_empty() {
            writes.fault = result.err();
        }
        // Their numbers follow those that have failed.
        if !is_written && !writes.next.is_empty() {
            writes.next.clear();
            let is_staged =
                |&&slot: &&usize| self.partitions[slot].spooled.as_ref().is_some_and(|it| it.staged_from.is_some());
            slots.extend(writes.unwritten.iter().filter(is_staged));
        }
        entries.clear();
        writes.spare = entries;
        for slot in slots {
            self.handle.metrics.records_spooled.add(self.partitions[slot].note_written(is_written, now));
            self.schedule(slot, now);
        }
    }
}
