//! When a shard's batches go to the spool and come back. [`Spooled`] has the rules for one partition.
//!
//! | File | Job |
//! |---|---|
//! | `writing` | Which batches must be stored, and one write for all partitions |
//! | `loading` | Which batches stay in memory |
//! | `moving`, `copier` | Gives stored records their partitions, once those are known |

mod copier;
mod loading;
mod moving;
mod writing;

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

pub(super) use moving::Moving;
use writing::Writes;

use super::batch::{Batch, Stub};
use super::partition::{Partition, Spooled};
use super::{Shard, routing};
use crate::producer::error::Error;
use crate::producer::message::spool::{SPOOL_CLOSE_MAX, SpoolReply, SpoolRequest, ToSpooler};
use crate::producer::settings::{ProducerSettings, SpoolMode};
use crate::producer::topic::UNASSIGNED;
use crate::runtime::Instant;
use crate::runtime::clock::WallClock;
use crate::spool::PartitionId;

/// While any spooled partition has batches, all are looked at this often, for their ages and the memory.
const REVIEW_INTERVAL_MIN: Duration = Duration::from_millis(25);
const REVIEW_INTERVAL_EACH: Duration = Duration::from_micros(20);
/// After the disk has failed, or had no room.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// When memory is tight, a partition whose batches have waited this long is not being kept up with.
const BEHIND_AFTER: Duration = Duration::from_millis(100);

pub(super) struct ShardSpool {
    clock: WallClock,
    /// Of the partitions that use it, and of those among them that must be looked at.
    slots: Vec<usize>,
    changed: Vec<usize>,
    review_at: Option<Instant>,
    writes: Writes,
    /// What loaded batches take now, and the slots that wait for less.
    loaded_bytes: Rc<Cell<usize>>,
    awaiting_memory: VecDeque<usize>,
    /// The close has timed out, so all that is left is stored.
    is_leaving: bool,
}

impl ShardSpool {
    pub fn new(settings: &ProducerSettings, clock: WallClock) -> Self {
        let (slots, changed, review_at, loaded_bytes, awaiting_memory, is_leaving) = Default::default();
        Self {
            clock,
            slots,
            changed,
            review_at,
            writes: Writes::new(settings),
            loaded_bytes,
            awaiting_memory,
            is_leaving,
        }
    }

    #[inline]
    pub fn note_change(&mut self, slot: usize, partition: &mut Partition) {
        if partition.spooled.as_mut().is_some_and(|spooled| !std::mem::replace(&mut spooled.is_changed, true)) {
            self.changed.push(slot);
        }
    }

    pub fn forget_removed(&mut self, partitions: &[Partition]) {
        self.slots.retain(|&slot| partitions[slot].spooled.is_some());
    }

    fn review_soon(&mut self, now: Instant) {
        self.review_at.get_or_insert(now + REVIEW_INTERVAL_MIN.max(REVIEW_INTERVAL_EACH * self.slots.len() as u32));
    }
}

impl Shard {
    pub(super) fn attach_to_spool(&mut self, slot: usize) {
        let (topic, index) = (self.partitions.topic_of(slot), self.partitions[slot].index);
        let (id, mode) = (PartitionId { topic: topic.name.clone(), index }, topic.policy.spool_mode);
        if mode != SpoolMode::Off {
            self.ask_spool(SpoolRequest::Attach(slot, id.clone()));
            self.partitions[slot].spooled = Some(Box::new(Spooled::new(id, mode == SpoolMode::Durable)));
            self.spool.slots.push(slot);
        }
    }

    fn ask_spool(&self, request: SpoolRequest) {
        self.handle.spooler.as_ref().map(|spooler| spooler.post(ToSpooler::Request(self.handle.index, request)));
    }

    pub(super) fn handle_spool_reply(&mut self, reply: SpoolReply, now: Instant) {
        let clock = self.spool.clock;
        let slot = match reply {
            SpoolReply::Saved => return self.note_saved(now),
            SpoolReply::Written { result, entries, file_bytes } => {
                return self.note_written(result, entries, file_bytes, now);
            }
            SpoolReply::Loaded(slot, result) => return self.note_loaded(slot, result, now),
            SpoolReply::Moved(slot, result) => return self.note_moved(slot, result, now),
            SpoolReply::Attached(slot, waiting, has_others) => {
                let Some(spooled) = &mut self.partitions[slot].spooled else { return };
                let oldest = waiting.oldest.map_or(now, |it| clock.instant_at(it));
                spooled.attach(waiting, oldest);
                spooled.awaits_partitions = has_others && spooled.id.index == UNASSIGNED;
                slot
            }
            SpoolReply::Added { slot, number, opened_at, mut signal } => {
                let Some(spooled) = self.partitions.get_mut(slot).and_then(|it| it.spooled.as_mut()) else { return };
                spooled.add_restored(number, Stub::restored(signal.0.take()), clock.instant_at(opened_at));
                slot
            }
        };
        self.schedule(slot, now);
    }

    /// Returns when to come back.
    #[inline]
    pub(super) fn serve_spool(&mut self, now: Instant) -> Option<Instant> {
        if self.spool.slots.is_empty() { None } else { self.serve_spooled_partitions(now) }
    }

    fn serve_spooled_partitions(&mut self, now: Instant) -> Option<Instant> {
        let closed_at = self.closing.map(|(_, deadline)| deadline).filter(|&deadline| deadline <= now);
        if closed_at.is_some() && !std::mem::replace(&mut self.spool.is_leaving, true) {
            (self.spool.review_at, self.spool.writes.pause) = (Some(now), None);
        }
        if self.spool.review_at.take_if(|at| *at <= now).is_some() {
            self.spool.slots.clone().into_iter().for_each(|slot| self.schedule(slot, now));
        }
        while let Some(slot) = self.spool.changed.pop() {
            self.review(slot, now);
        }
        self.start_loads(now);
        self.start_write(now);
        if closed_at.is_some_and(|at| self.has_stored_all_it_can() || at + SPOOL_CLOSE_MAX <= now) {
            self.leave_to_spool();
            return None;
        }
        if closed_at.is_some() || !self.spool.changed.is_empty() {
            self.spool.review_soon(now);
        }
        if self.compressions.is_empty() { self.spool.review_at } else { Some(now) }
    }

    fn review(&mut self, slot: usize, now: Instant) {
        let Some(spooled) = &mut self.partitions[slot].spooled else { return };
        spooled.is_changed = false;
        if !spooled.is_attached {
            return;
        }
        if !self.partitions[slot].is_in_memory() && !self.spool.is_leaving {
            self.fail_aged(slot, now);
            self.start_move(slot, now);
            self.evict_or_load(slot, now);
        }
        let is_settled = self.partitions[slot].is_settled();
        if !is_settled || self.must_store(slot, now) {
            self.spool.writes.enlist(slot, &mut self.partitions[slot]);
        }
        if !is_settled || self.partitions.oldest(slot).is_some() {
            self.spool.review_soon(now);
        }
    }

    /// Whether the partition's batches could leave now, if the spool let them.
    fn can_drain(&self, slot: usize) -> bool {
        let partition = &self.partitions[slot];
        let is_connected = partition.connection.is_some_and(|index| self.connections[index].connection.is_ready());
        is_connected && partition.retry_at.is_none() || self.described_partitions(slot) > 0
    }

    /// Whether senders are about to lack memory, because the partition's leader has not taken a batch that it could have
    /// had since then.
    fn is_behind(&self, slot: usize, ready_since: Instant, now: Instant) -> bool {
        let (pool, partition) = (&self.handle.pool, &self.partitions[slot]);
        let is_failing = partition.connection.is_none() || partition.doubts_leader || partition.last_error().is_some();
        (2 * pool.used_bytes() > pool.capacity_bytes() || self.is_short_of_memory())
            && (is_failing || ready_since + BEHIND_AFTER <= now)
    }

    /// Fails the batches at the front that have passed `spool.max.age.ms`.
    fn fail_aged(&mut self, slot: usize, now: Instant) {
        let (Some(max_age), partition) = (self.settings.spool.max_age, &self.partitions[slot]) else { return };
        let last = partition.front_count().checked_sub(1).and_then(|last| partition.batches[last].number());
        let is_aged = |batch: &Batch| {
            now - batch.opened_at >= max_age
                && batch.request.is_none()
                && batch.number().is_some_and(|it| Some(it) <= last)
        };
        if partition.batches.front().is_some_and(is_aged) {
            let obstacle = routing::obstacle(partition.connection, &self.connections, &self.control, max_age, now);
            let cause = Error::timed_out("spool.max.age.ms", max_age, obstacle.or(partition.last_error().cloned()));
            let (partition, context) = self.partitions.with_context(slot);
            partition.fail_where(is_aged, || cause.clone(), context);
            self.schedule(slot, now);
        }
    }

    fn has_stored_all_it_can(&self) -> bool {
        let mut all = self.spool.slots.iter().filter_map(|&slot| self.partitions[slot].spooled.as_ref());
        let is_busy = self.spool.writes.is_under_way() || !self.compressions.is_empty();
        !is_busy && all.all(|spooled| spooled.is_attached && spooled.moving.is_none())
    }

    /// Afterwards the shard has no spool.
    pub(super) fn leave_to_spool(&mut self) {
        for slot in std::mem::take(&mut self.spool.slots) {
            // A topic that is never released answers its close with an error.
            self.closing_topics
                .retain(|(_, ends)| ends.of(slot).is_none_or(|end| self.partitions.has_reached(slot, end)));
            self.reporter.flushes.give_up_on(slot, |watermark| self.partitions.has_reached(slot, watermark));
            self.partitions[slot].leave_to_spool();
        }
    }
}
