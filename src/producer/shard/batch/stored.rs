//! A batch's way to the spool and back.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::records::{Charge, LoadedRecords, Records};
use super::tracker::Tracker;
use super::{Batch, Nanos, Scratch};
use crate::accumulator::{OutcomeSignal, Serial, Tag, Tracking};
use crate::crc;
use crate::producer::outcome::BatchOutcome;
use crate::protocol::batch::{Codec, Compression, rewrite};
use crate::runtime::clock::WallClock;
use crate::runtime::{Instant, Spans};
use crate::spool::{Entries, Entry, Head, Part, PartitionId, StoredTag};

/// A leader forgets a producer this long after the timestamps in its last batch, unless it is set otherwise.
const PRODUCER_ID_EXPIRATION_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// The entry that holds a batch's records.
pub(in crate::producer::shard) struct Stored {
    pub number: u64,
    records: u32,
    /// Once it is; or when it was loaded.
    safe_at: Cell<Option<Instant>>,
    pub(super) origin: Origin,
}

/// If a batch was a subset when it was written: the index that each of the entry's records was claimed with.
type Origin = Option<Rc<[u32]>>;

/// What stays in memory of a batch that is on disk alone.
pub(in crate::producer::shard) struct Stub {
    pub serial: Serial,
    tracking: Option<(Rc<Tracker>, Origin)>,
}

impl Stub {
    pub fn untracked(serial: Serial) -> Self {
        Self { serial, tracking: None }
    }

    pub fn restored(signal: Option<Arc<OutcomeSignal>>) -> Self {
        let tracking = signal.map(|signal| (Tracker::new(Tracking { signal, rest: None }), None));
        Self { serial: Serial::Restored, tracking }
    }

    pub fn is_tracked(&self) -> bool {
        self.tracking.is_some()
    }

    /// For records that this producer is not going to load.
    pub fn record_outcome(self, outcome: &BatchOutcome) {
        self.tracking.into_iter().for_each(|(tracker, origin)| tracker.add(origin.as_deref(), outcome));
    }
}

impl Batch {
    /// `loaded_bytes` counts it for as long as it is in memory.
    pub fn load(entry: Entry, stub: Stub, loaded_bytes: &Rc<Cell<usize>>, clock: WallClock, now: Instant) -> Self {
        let Head { number, records, codec, plain_bytes, timestamps, opened_at, .. } = entry.head;
        let tag = |it: &StoredTag| (it.index, Tag::new(it.token, it.deadline.map(|at| clock.instant_at(at))));
        let (tags, sent_bytes) = (Vec::from_iter(entry.tags.iter().map(tag)), entry.payload().len());
        let _charge = Charge::new(loaded_bytes, sent_bytes + size_of_val(&*tags) + size_of_val(&*entry.tags));
        let (opened_at, (tracker, origin)) = (clock.instant_at(opened_at).min(now), stub.tracking.unzip());
        let mut batch = Self {
            payload: Records::Loaded(Rc::new(LoadedRecords { entry, tags, _charge })),
            codec: Some(codec),
            subset: None,
            tracker,
            stored: Some(Rc::new(Stored { number, records, safe_at: Some(now).into(), origin: origin.flatten() })),
            serial: stub.serial,
            records,
            plain_bytes: plain_bytes as usize,
            sent_bytes,
            timestamps,
            first_delta: 0,
            opened_at,
            sealed_after: Nanos::default(),
            sent_after: Nanos::between(opened_at, now),
            deadline: None,
            sequence: None,
            request: None,
            attempts: 0,
            maybe_written: false,
            may_repeat: false,
        };
        batch.find_deadline();
        batch
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.payload, Records::Loaded(_))
    }

    /// That of its entry.
    #[inline]
    pub fn number(&self) -> Option<u64> {
        self.stored.as_ref().map(|stored| stored.number)
    }

    /// Adds the records as they would be sent now. A subset becomes an entry of its own.
    pub fn store(
        &mut self,
        (partition, number): (PartitionId, u64),
        compression: Compression,
        clock: WallClock,
        entries: &mut Entries,
        scratch: &mut Scratch,
    ) {
        let mut tags = Vec::new();
        self.for_each_tag(|index, tag| {
            let deadline = tag.deadline().map(|at| clock.unix_millis_at(at));
            tags.extend((!tag.is_empty()).then_some(StoredTag { index, token: tag.token(), deadline }));
        });
        tags.reverse();
        let (records, plain_bytes, timestamps) = (self.records, self.plain_bytes as u32, self.timestamps);
        let opened_at = clock.unix_millis_at(self.opened_at);
        let head = |codec| Head { partition, number, records, codec, plain_bytes, timestamps, opened_at };
        if let Some(subset) = self.kept() {
            rewrite(self.read(&mut scratch.gathered, &mut scratch.plain).only(subset), &mut scratch.rewritten);
            let compressed = scratch.compressor.compress(compression, &scratch.rewritten);
            let (codec, bytes) = compressed.unwrap_or((Codec::None, &scratch.rewritten));
            entries.push(head(codec), &tags, crc::append(0, bytes), |out| out.extend_from_slice(bytes));
        } else {
            let (head, crc) = (head(self.codec.unwrap_or(Codec::None)), self.payload.continue_crc(0));
            entries.push(head, &tags, crc, |out| self.payload.for_each_span(|span| out.extend_from_slice(span)));
        }
        let origin = self.subset.as_ref().map(|subset| subset.indexes.clone());
        self.stored = Some(Rc::new(Stored { number, records, safe_at: None.into(), origin }));
    }

    pub fn note_safe(&self, now: Instant) {
        self.stored.iter().for_each(|stored| stored.safe_at.set(Some(now)));
    }

    pub fn safe_at(&self) -> Option<Instant> {
        self.stored.as_ref()?.safe_at.get()
    }

    /// `None` unless it is stored.
    pub fn part(&self) -> Option<Part> {
        let (stored, mut ranges) = (self.stored.as_ref()?, Vec::<Range<u32>>::new());
        let origin = stored.origin.as_ref().filter(|_| !self.is_loaded());
        for &index in self.kept().filter(|_| self.records < stored.records).unwrap_or_default() {
            let index = origin.map_or(index, |origin| origin.partition_point(|&it| it < index) as u32);
            let start = ranges.pop_if(|last| last.end == index).map_or(index, |last| last.start);
            ranges.push(start..index + 1);
        }
        let Self { sequence, maybe_written, may_repeat, .. } = *self;
        Some(Part { number: stored.number, ranges, sequence, maybe_written, may_repeat })
    }

    /// What is left of a loaded entry, by a checkpoint.
    pub fn restore(&self, part: &Part, unix_millis: i64, scratch: &mut Scratch) -> Option<Self> {
        let batch = if part.ranges.is_empty() { self.clone() } else { self.select(|it| part.contains(it), scratch)? };
        let is_forgotten = unix_millis.saturating_sub(batch.timestamps.max) > PRODUCER_ID_EXPIRATION_MILLIS;
        let (sequence, maybe_written) = (part.sequence, part.maybe_written);
        let may_repeat = part.may_repeat || maybe_written && is_forgotten;
        Some(Self { sequence, maybe_written, may_repeat, attempts: maybe_written.into(), ..batch })
    }

    pub fn into_stub(self) -> Stub {
        let origin = self.stored.and_then(|stored| stored.origin.clone());
        let tracking = self.tracker.filter(|tracker| tracker.has_listeners()).map(|tracker| (tracker, origin));
        Stub { serial: self.serial, tracking }
    }

    /// The leader cannot tell whether it has the batch. One that is stored goes again under a new sequence, since a
    /// repeat does less harm than a loss.
    pub fn risk_repeat_if_stored(&mut self) {
        if self.stored.is_some() {
            self.may_repeat |= std::mem::take(&mut self.maybe_written);
        }
    }
}
