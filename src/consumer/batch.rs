//! Records as the user gets them: borrowed from the memory that they were received or decompressed into.

use std::fmt;

use bytes::{Buf, Bytes};

use super::partition::{Position, TopicPartition};
use crate::protocol::batch::fetched::{FetchedBatch, RecordView};

/// One or more records of one partition, in order. It can be kept, and sent to another thread.
///
/// It holds memory of the consumer's pool, perhaps the whole reply that it came in. While the pool is full nothing is
/// fetched, so drop batches that you are done with, and copy the few records that you keep for long.
#[derive(Clone)]
pub struct Batch {
    pub(super) partition: TopicPartition,
    pub(super) broker: i32,
    /// Whole record batches, which are checked and not compressed.
    pub(super) bytes: Bytes,
    /// How many bytes of the first one's records lie before ours.
    pub(super) skipped: usize,
    pub(super) len: usize,
    pub(super) next: Position,
}

#[allow(clippy::len_without_is_empty, reason = "it never is")]
impl Batch {
    /// Where the records are from.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// The id of the broker that sent them.
    pub fn broker(&self) -> i32 {
        self.broker
    }

    /// How many records there are, which is never 0.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The offset of the first record.
    pub fn first_offset(&self) -> i64 {
        self.iter().next().map_or(self.next.offset, |record| record.offset)
    }

    /// The offset to commit once all of these records are processed.
    pub fn next_offset(&self) -> i64 {
        self.next.offset
    }

    /// The records.
    #[inline]
    pub fn iter(&self) -> Records<'_> {
        let mut records = Records { left: self.len, following: &self.bytes, ..Records::default() };
        records.open_next_batch();
        records.current = &records.current[self.skipped..];
        records
    }

    /// Takes off the first `count` records, which must be some but not all.
    pub(super) fn split_to(&mut self, count: usize) -> Self {
        let mut records = self.iter();
        let (Some(last), Some(batch)) = (records.nth(count - 1), records.batch) else { unreachable!("it was checked") };
        let next = Position { offset: last.offset.saturating_add(1), epoch: batch.leader_epoch(), ..self.next };
        let passed = self.bytes.len() - records.following.len() - batch.len();
        let skipped = batch.payload().len() - records.current.len();
        let front = Self { len: count, next, ..self.clone() };
        self.bytes.advance(passed);
        (self.skipped, self.len) = (skipped, self.len - count);
        front
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = Record<'a>;
    type IntoIter = Records<'a>;

    #[inline]
    fn into_iter(self) -> Records<'a> {
        self.iter()
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batch({} records of {} in {}..{})", self.len, self.partition, self.first_offset(), self.next.offset)
    }
}

/// The records of a [`Batch`].
#[derive(Clone, Default)]
pub struct Records<'a> {
    left: usize,
    batch: Option<FetchedBatch<'a>>,
    /// That batch's records that have not been read, and the batches after it.
    current: &'a [u8],
    following: &'a [u8],
    base_offset: i64,
    base_timestamp: i64,
    log_append_time: Option<i64>,
}

impl Records<'_> {
    #[inline(always)]
    fn open_next_batch(&mut self) -> Option<()> {
        let batch = FetchedBatch::first_of(self.following).ok()??;
        (self.batch, self.current, self.following) = (Some(batch), batch.payload(), &self.following[batch.len()..]);
        (self.base_offset, self.base_timestamp) = (batch.base_offset(), batch.base_timestamp());
        self.log_append_time = batch.log_append_time();
        Some(())
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    // As a call, it would pass every field of the record through memory.
    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        self.left = self.left.checked_sub(1)?;
        while self.current.is_empty() {
            self.open_next_batch()?;
        }
        let view = RecordView::read(&mut self.current)?;
        Some(Record {
            offset: self.base_offset.wrapping_add(view.offset_delta),
            timestamp: self.log_append_time.unwrap_or(self.base_timestamp.wrapping_add(view.timestamp_delta)),
            has_log_append_time: self.log_append_time.is_some(),
            view,
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Records<'_> {}

impl fmt::Debug for Records<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").field("left", &self.left).finish_non_exhaustive()
    }
}

/// One record, borrowed from its [`Batch`].
#[derive(Clone, Copy)]
pub struct Record<'a> {
    offset: i64,
    timestamp: i64,
    has_log_append_time: bool,
    view: RecordView<'a>,
}

impl<'a> Record<'a> {
    /// Its place in the partition. Compaction and transactions leave gaps.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Milliseconds since the Unix epoch, or -1 if its producer gave none.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// Whether the broker set the timestamp, and not the producer.
    #[inline]
    pub fn has_log_append_time(&self) -> bool {
        self.has_log_append_time
    }

    /// The key, unless it is null.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.view.key
    }

    /// The value, unless this is a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.view.value
    }

    /// Each header's name and value, in order. Names should be UTF-8, but not every client sees to that.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone + use<'a> {
        self.view.headers()
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("offset", &self.offset).finish_non_exhaustive()
    }
}
