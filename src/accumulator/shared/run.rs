//! Short records that follow each other into the last extent of a shared batch, with one claim and one commit.

use super::PartitionQueue;
use super::claim::ClaimedRange;
use crate::prefetch;
use crate::protocol::batch::{PutShort, ShortRun};

impl PartitionQueue {
    /// As [`Appender::append_short`](crate::accumulator::Appender::append_short) for as many of the first `records` as
    /// make a [`ShortRun`] and fit. Each comes with its timestamp, which is not negative, and has no tag. Returns how
    /// many they were, and their bytes.
    #[inline]
    pub fn append_run<'a, P: PutShort + 'a>(
        &self,
        records: impl Iterator<Item = (&'a P, i64)> + Clone,
    ) -> Option<(usize, usize)> {
        let (mut range, mut run) = self.claim_run(records.clone())?;
        let ClaimedRange { batch, records: count, bytes, .. } = range;
        let mut out = range.first_part();
        for (index, (record, timestamp)) in (batch.records..batch.records + count).zip(records) {
            run.set_timestamp_delta(index, timestamp - batch.base_timestamp).expect("it was placed before");
            let placement = run.place(record.content_bytes());
            let (place, rest) = out.split_at_mut(placement.record_bytes);
            prefetch::far_ahead(rest.as_ptr(), place.len(), batch.room - bytes + rest.len());
            record.put(placement, place);
            run.advance();
            out = rest;
        }
        range.commit();
        Some((count as usize, bytes))
    }

    #[inline(always)]
    fn claim_run<'a, P: PutShort + 'a>(
        &self,
        records: impl Iterator<Item = (&'a P, i64)> + Clone,
    ) -> Option<(ClaimedRange<'_>, ShortRun)> {
        let (_, first_timestamp) = records.clone().next()?;
        // Lock-free: an attempt is repeated only because another thread's succeeded.
        loop {
            let (before, batch) = self.open_batch()?;
            let room = batch.room.min(self.batch_bytes_max().saturating_sub(batch.bytes));
            let first = ShortRun::starting_at(batch.records, first_timestamp - batch.base_timestamp)?;
            let mut range =
                ClaimedRange { queue: self, batch, records: 0, bytes: 0, max_timestamp: first_timestamp, words: None };
            // Only sizes matter here, so the run need not advance.
            let mut run = first;
            for (index, (record, timestamp)) in (batch.records..run.end).zip(records.clone()) {
                let Some(()) = run.set_timestamp_delta(index, timestamp - batch.base_timestamp) else { break };
                let end = range.bytes + run.place(record.content_bytes()).record_bytes;
                if end > room {
                    break;
                }
                (range.records, range.bytes) = (range.records + 1, end);
                range.max_timestamp = range.max_timestamp.max(timestamp);
            }
            if range.records == 0 {
                return None;
            } else if let words @ Some(_) = self.try_add(before, range.records, range.bytes) {
                return Some((ClaimedRange { words, ..range }, first));
            }
        }
    }
}
