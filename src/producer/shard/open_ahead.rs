//! Under a steady flow the shard opens a partition's next shared batch, as it seals the last.
//!
//! Opening is too rare for its code and data to stay in a sender's cache, so it would set the tail of the send's time.

use super::Shard;
use super::batch::Batch;
use crate::accumulator::Serial;

/// With fewer in a batch, the next linger may well pass without any.
const STEADY_RECORDS_MIN: u32 = 4;

impl Shard {
    /// `position` is that of the batch whose linger has just ended.
    pub(super) fn open_ahead(&mut self, slot: usize, position: usize) {
        let partition = &self.partitions[slot];
        let Some(batch) = partition.batches.get(position).filter(|it| self.is_steady(slot, it) && self.may_open(slot))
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

    /// The timestamps tell a flow from a burst.
    fn is_steady(&self, slot: usize, batch: &Batch) -> bool {
        let linger = || self.timers.brief_linger_of(&self.partitions.topics[self.partitions[slot].topic]);
        batch.records >= STEADY_RECORDS_MIN
            && matches!(batch.serial, Serial::Shared(_))
            && linger().is_some_and(|it| batch.timestamps.max - batch.timestamps.base >= it.as_millis() as i64 / 2)
    }

    /// A transaction would take an open batch for records, and the spool its base timestamp for that of the first.
    fn may_open(&self, slot: usize) -> bool {
        let (partition, pool) = (&self.partitions[slot], &self.handle.pool);
        self.settings.transactional_id.is_none()
            && self.settings.spool.directory.is_none()
            && partition.stopped_by.is_none()
            && self.short_accounts() == 0
            && pool.used_bytes() <= pool.capacity_bytes() / 2
    }
}
