//! Divides a partition's batches: because one is too large, or to leave out records that are invalid or have expired.

use super::{Context, Partition};
use crate::producer::error::Error;
use crate::producer::shard::batch::Scratch;
use crate::runtime::Instant;

impl Partition {
    /// Divides a batch that no leader has, so that its first part has about `bytes`.
    pub fn trim_unsent(&mut self, position: usize, bytes: usize, scratch: &mut Scratch) {
        let batch = &self.batches[position];
        if batch.sent_bytes > bytes && batch.records > 1 && !batch.maybe_written {
            self.split(position, (batch.records as usize * bytes / batch.sent_bytes).max(1) as u32, scratch);
        }
    }

    /// For a batch that was refused as a whole. That attempt does not count.
    pub(super) fn halve(&mut self, position: usize, scratch: &mut Scratch) {
        self.batches[position].attempts -= 1;
        self.split(position, self.batches[position].records / 2, scratch);
    }

    /// The halves share the batch's sequences, so later batches keep theirs. If the whole was written after all, the
    /// leader refuses both halves.
    fn split(&mut self, position: usize, first_records: u32, scratch: &mut Scratch) {
        let Some(whole) = self.batches.remove(position) else { return };
        let mut sequence = whole.sequence;
        let halves = [true, false].map(|is_first| whole.select(|it| (it < first_records) == is_first, scratch));
        for (offset, mut half) in halves.into_iter().flatten().enumerate() {
            (half.sequence, sequence) = (sequence, sequence.map(|sequence| sequence.after(half.records)));
            self.batches.insert(position + offset, half);
        }
    }

    /// Brokers before 2.4 do not say which records are invalid; halving finds them all the same.
    pub(super) fn drop_invalid_records(&mut self, position: usize, named: &[u32], error: Error, context: &mut Context) {
        let whole = &mut self.batches[position];
        let mut invalid_records: Vec<u32> = named.iter().copied().filter(|&record| record < whole.records).collect();
        invalid_records.sort_unstable();
        invalid_records.dedup();
        match (whole.records, invalid_records.is_empty()) {
            (1, _) => return self.fail(position, error, context),
            (_, true) => return self.halve(position, &mut context.scratch),
            _ => whole.attempts -= 1,
        }
        self.fail_records(position, &invalid_records, error, context);
    }

    /// Fails the records whose deadlines have passed, except those in flight. Returns when the youngest batch opened
    /// that had to be divided for that.
    pub fn expire(&mut self, cause: &Error, now: Instant, context: &mut Context) -> Option<Instant> {
        let (mut position, mut divided) = (0, None);
        while let Some(batch) = self.batches.get(position) {
            if !batch.has_expired(now) {
                position += 1;
            } else if batch.maybe_written && batch.stored.is_some() {
                self.batches[position].risk_repeat_if_stored();
            } else if batch.maybe_written {
                // It can be sent again only as it was.
                self.fail(position, cause.clone(), context);
            } else {
                let mut expired = Vec::new();
                batch.for_each_tag(|it, tag| expired.extend(tag.deadline().filter(|&at| at <= now).map(|_| it)));
                expired.reverse();
                divided = divided.max((expired.len() < batch.records as usize).then_some(batch.opened_at));
                self.fail_records(position, &expired, cause.clone(), context);
            }
        }
        divided
    }

    /// Fails the records at the `sorted` positions of a batch that was certainly not written.
    pub fn fail_records(&mut self, position: usize, sorted: &[u32], cause: Error, context: &mut Context) {
        if sorted.len() == self.batches[position].records as usize {
            return self.fail(position, cause, context);
        }
        let Some(whole) = self.batches.remove(position) else { return };
        self.sequencer.has_gap |= whole.sequence.is_some();
        let (fails, scratch) = (|it| sorted.binary_search(&it).is_ok(), &mut context.scratch);
        let gap = if self.is_gapless { sorted[0] } else { whole.records };
        let kept = whole.select(|it| it < gap && !fails(it), scratch);
        let failing_position = position + usize::from(kept.is_some());
        let parts = [kept, whole.select(fails, scratch), whole.select(|it| it > gap && !fails(it), scratch)];
        parts.into_iter().flatten().rev().for_each(|part| self.batches.insert(position, part));
        self.fail(failing_position, cause, context);
    }
}
