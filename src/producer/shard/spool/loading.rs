//! Which stored batches are in memory. Loaded ones lie outside the pool, so that senders cannot hold up a drain, and
//! take as much as the pool at most.

use std::sync::atomic::Ordering::Relaxed;

use super::RETRY_AFTER;
use crate::producer::message::spool::{Load, SpoolRequest};
use crate::producer::settings::IDEMPOTENT_WINDOW;
use crate::producer::shard::Shard;
use crate::producer::shard::batch::{Batch, Charge};
use crate::producer::shard::partition::Spooled;
use crate::runtime::Instant;
use crate::spool::{Loaded, SpoolError};

/// A partition loads more when its front has fewer batches than this, and less than half of its share of the memory.
const FRONT_BATCHES_MIN: usize = 16;

impl Shard {
    pub(super) fn evict_or_load(&mut self, slot: usize, now: Instant) {
        let can_drain = self.can_drain(slot);
        // The time that batches have waited for the disk is not the leader's fault.
        let first_evictable = self.partitions[slot].batches.get(if can_drain { IDEMPOTENT_WINDOW } else { 0 });
        let is_behind = first_evictable.and_then(Batch::safe_at).is_some_and(|since| self.is_behind(slot, since, now));
        if is_behind || !can_drain && !self.spool.awaiting_memory.is_empty() {
            self.partitions[slot].evict(can_drain);
        }
        if self.must_load(slot, now)
            && let Some(spooled) = &mut self.partitions[slot].spooled
            && !std::mem::replace(&mut spooled.awaits_memory, true)
        {
            self.spool.awaiting_memory.push_back(slot);
        }
    }

    fn must_load(&self, slot: usize, now: Instant) -> bool {
        let partition = &self.partitions[slot];
        let is_free = |it: &&Spooled| it.loading.is_none() && it.retry_at.is_none_or(|at| at <= now);
        let Some(evicted) = partition.spooled.as_deref().filter(is_free).and_then(Spooled::evicted) else {
            return false;
        };
        match partition.front_count() {
            _ if self.spool.is_leaving => false,
            // To fail a batch, the callback must be given its records.
            0 => self.can_drain(slot) || self.settings.spool.max_age.is_some_and(|it| now - evicted.oldest >= it),
            FRONT_BATCHES_MIN.. => false,
            count => {
                let bytes: usize = partition.batches.range(..count).map(|batch| batch.sent_bytes).sum();
                bytes <= self.load_bytes() && self.can_drain(slot)
            }
        }
    }

    /// Half of a partition's share.
    fn load_bytes(&self) -> usize {
        self.handle.pool.capacity_bytes() / 2 / self.spool.slots.len()
    }

    pub(super) fn start_loads(&mut self, now: Instant) {
        while self.spool.loaded_bytes.get() < self.handle.pool.capacity_bytes()
            && let Some(slot) = self.spool.awaiting_memory.pop_front()
        {
            let (must_load, bytes_max) = (self.must_load(slot, now), self.load_bytes());
            let batch_bytes = must_load.then(|| self.partitions.topic_of(slot).limits.batch);
            let Some(spooled) = &mut self.partitions[slot].spooled else { continue };
            spooled.awaits_memory = false;
            let Some((evicted, batch_bytes)) = spooled.evicted().zip(batch_bytes) else { continue };
            let needed_before = evicted.parts.last().map_or(0, |part| part.number + 1);
            let (partition, numbers) = (spooled.id.clone(), evicted.numbers.clone());
            let expected = bytes_max.max(batch_bytes * evicted.parts.len().max(1));
            spooled.loading = Some(Charge::new(&self.spool.loaded_bytes, expected));
            self.ask_spool(SpoolRequest::Load(Load {
                slot,
                partition,
                numbers,
                needed_before,
                bytes_max: bytes_max as u64,
            }));
        }
    }

    pub(super) fn note_loaded(&mut self, slot: usize, result: Result<Loaded, SpoolError>, now: Instant) {
        let (partition, context) = self.partitions.with_context(slot);
        let Some(spooled) = &mut partition.spooled else { return };
        (spooled.loading, spooled.retry_at) = (None, result.is_err().then(|| now + RETRY_AFTER));
        if result.is_ok_and(|it| partition.add_loaded(it, &self.spool.loaded_bytes, self.spool.clock, now, context)) {
            self.partitions.topic_of(slot).has_deadlines.store(true, Relaxed);
        }
        self.schedule(slot, now);
    }
}
