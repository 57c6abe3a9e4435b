//! Which batches must be stored, and the write that carries them and the checkpoints of all partitions.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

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
    /// The slots in the one that is under way, and whether its checkpoints are saved.
    under_way: Option<(Vec<usize>, bool)>,
    buffer: Entries,
    pub pause: Option<Pause>,
    /// Why the last write with entries failed.
    fault: Option<SpoolError>,
}

#[derive(Clone, Copy)]
pub(super) struct Pause {
    until: Instant,
    /// They are what makes room.
    allows_checkpoints: bool,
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
        if writes.is_under_way() || writes.unwritten.is_empty() || writes.pause.is_some_and(|it| !it.allows_checkpoints)
        {
            return;
        }
        let (mut entries, mut checkpoints, mut slots) = (std::mem::take(&mut writes.buffer), Vec::new(), Vec::new());
        for slot in std::mem::take(&mut writes.unwritten) {
            let Some(spooled) = self.partitions[slot].spooled.as_mut().filter(|it| it.is_unwritten) else { continue };
            spooled.is_unwritten = false;
            let bytes_before = entries.len();
            match self.spool.writes.pause.is_none() && self.must_store(slot, now) {
                true if bytes_before < self.spool.writes.bytes_max => self.store_batches(slot, &mut entries, now),
                // It is among the first in the next write.
                true => self.spool.writes.enlist(slot, &mut self.partitions[slot]),
                false => {}
            }
            self.prepare_to_send(slot);
            let checkpoint = self.partitions[slot].begin_save();
            slots.extend((checkpoint.is_some() || entries.len() > bytes_before).then_some(slot));
            checkpoints.extend(checkpoint);
        }
        if slots.is_empty() {
            self.spool.writes.buffer = entries;
        } else {
            self.spool.writes.under_way = Some((slots, false));
            self.ask_spool(SpoolRequest::Write(checkpoints, entries));
        }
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
        let Some((slots, _)) = self.spool.writes.under_way.take() else { return };
        for &slot in &slots {
            self.partitions[slot].spooled.iter_mut().for_each(|spooled| spooled.note_saved());
            self.schedule(slot, now);
        }
        self.spool.writes.under_way = Some((slots, true));
    }

    pub(super) fn note_written(&mut self, result: Result<(), SpoolError>, mut entries: Entries, now: Instant) {
        let writes = &mut self.spool.writes;
        let (Some((slots, is_saved)), is_written) = (writes.under_way.take(), result.is_ok()) else { return };
        // Checkpoints may have made room. But a close gives up at the first failure.
        if !is_written || !self.spool.is_leaving {
            let pause = if self.spool.is_leaving { SPOOL_CLOSE_MAX } else { RETRY_AFTER };
            writes.pause = (!is_written).then_some(Pause { until: now + pause, allows_checkpoints: is_saved });
        }
        if !is_written || !entries.is_empty() {
            writes.fault = result.err();
        }
        entries.clear();
        writes.buffer = entries;
        for slot in slots {
            self.handle.metrics.records_spooled.add(self.partitions[slot].note_written(is_written, now));
            self.schedule(slot, now);
        }
    }
}
