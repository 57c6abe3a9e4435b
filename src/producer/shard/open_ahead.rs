//! Under a steady flow the shard opens a partition's next shared batch, as it seals the last.
//!
//! Opening is too rare for its code and data to stay in a sender's cache, so it would set the tail of the send's time.

use super::Shard;
use super::batch::{Batch, FIRST_DELTA_MILLIS_MAX};
use crate::accumulator::Serial;

/// With fewer in a batch, the next linger may well pass without any.
const STEADY_RECORDS_MIN: u32 = 4;

impl Shard {
    /// `position` is that of the batch whose linger has just ended.
    pub(super) fn open_ahead(&mut self, slot: usize, position: usize) {
        let partition = &self.partitions[slot];
        let Some(batch) =
            partition.batches.get(position).filter(|it| self.is_steady(slot, it) && self.may_open_ahead(slot))
        else {
            return;
        };
        let (topic, base_timestamp) = (self.partitions.topic_of(slot), batch.timestamps.max);
        let bytes = partition.bytes_opened_ahead.saturating_add(batch.plain_bytes as u32);
        // A sticky sender moves on after a batch's worth, but only when it finds no batch open.
        let must_pause = bytes as usize >= topic.limits.batch && topic.partition_count() > 1;
        self.partitions[slot].bytes_opened_ahead = if must_pause { 0 } else { bytes };
        if !must_pause {
            self.partitions.intake.open_empty(slot, base_timestamp);
        }
    }

    /// The timestamps tell a flow from a burst, and whether the greatest will do as the next base.
    fn is_steady(&self, slot: usize, batch: &Batch) -> bool {
        let linger = || self.timers.brief_linger_of(&self.partitions.topics[self.partitions[slot].topic]);
        let span = batch.timestamps.max - batch.timestamps.base;
        batch.records >= STEADY_RECORDS_MIN
            && matches!(batch.serial, Serial::Shared(_))
            && linger().is_some_and(|linger| (linger.as_millis() as i64 / 2..=FIRST_DELTA_MILLIS_MAX).contains(&span))
    }

    /// A transaction would take an open batch for records, and the spool its base timestamp for that of the first. A
    /// gapless partition refuses records by opening no batch.
    fn may_open_ahead(&self, slot: usize) -> bool {
        self.settings.transactional_id.is_none()
            && self.settings.spool.directory.is_none()
            && !self.partitions.topic_of(slot).policy.is_gapless
            && self.short_accounts() == 0
            && self.handle.pool.is_half_available(self.partitions.intake.queue(slot).account())
    }
}
