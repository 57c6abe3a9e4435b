//! A batch between the moment that the shard takes it and its outcome.
//!
//! Its records stay in their slabs throughout. A batch that must lose some (aborted claims, refused or expired records,
//! the other half of a split, those before a writer's straggler) becomes a *subset*: a list of the indexes that it
//! keeps. Those records are copied into the request each time that it is sent. So dividing a batch needs no free slab,
//! and a full pool can always drain.

mod records;
mod stored;
mod tracker;

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(super) use records::Charge;
use records::Records;
use stored::Stored;
pub(super) use stored::Stub;
use tracker::Tracker;

use crate::accumulator::{SealedBatch, Serial, Tag};
use crate::crc;
use crate::producer::outcome::Acknowledgement;
use crate::producer::topic::UNASSIGNED;
use crate::protocol::batch::{
    BatchHeader, BatchSequence, Codec, Compression, Compressor, FailedRecord, Placement, RawRecords, Timestamps,
    rewrite, timestamp_delta,
};
use crate::protocol::produce::{PartitionReply, ProduceEncoder};
use crate::runtime::{Frame, Instant, Spans, earliest};

/// How far from its first record a batch's base timestamp may lie. Some brokers judge the records by the base.
pub(super) const FIRST_DELTA_MILLIS_MAX: i64 = 8000;

/// The shard's compressor and scratch buffers. Each grows to the size of the largest batch.
#[derive(Default)]
pub(super) struct Scratch {
    pub compressor: Compressor,
    gathered: Vec<u8>,
    plain: Vec<u8>,
    rewritten: Vec<u8>,
}

/// Where a batch goes, and how.
pub(super) struct Target {
    pub partition: u32,
    pub compression: Compression,
    pub transactional: bool,
}

/// The records of its payload that a batch keeps, if not all.
struct Subset {
    /// Within the payload.
    indexes: Rc<[u32]>,
    payload_base_timestamp: i64,
}

/// A duration in half the bytes.
#[derive(Clone, Copy, Default)]
struct Nanos(u64);

impl Nanos {
    fn between(start: Instant, end: Instant) -> Self {
        Self(end.nanos_since(start))
    }
}

/// Thousands of partitions have several each, so its size counts.
#[derive(Clone)]
pub(super) struct Batch {
    payload: Records,
    /// How the payload is stored. `None` until compression has been tried.
    codec: Option<Codec>,
    subset: Option<Rc<Subset>>,
    tracker: Option<Rc<Tracker>>,
    /// From the moment that it is handed to the spool.
    pub stored: Option<Rc<Stored>>,

    pub serial: Serial,
    pub records: u32,
    pub plain_bytes: usize,
    /// Exact once sent; until then no less than it will be.
    pub sent_bytes: usize,
    pub timestamps: Timestamps,
    /// The first record's timestamp delta.
    first_delta: i16,
    pub opened_at: Instant,
    sealed_after: Nanos,
    sent_after: Nanos,
    /// The earliest of its records', once it has been [looked for](Self::find_deadline).
    pub deadline: Option<Instant>,

    pub sequence: Option<BatchSequence>,
    /// The request that carries it now.
    pub request: Option<u32>,
    pub attempts: u32,
    /// Set by any attempt whose result is unknown, and kept for as long as the sequence.
    pub maybe_written: bool,
    /// It may have been written under a sequence that it no longer has. Only a stored batch comes to that.
    pub may_repeat: bool,
}

impl Batch {
    /// Returns `None` if it had no claim, or every one was aborted.
    #[inline]
    pub fn new(serial: Serial, sealed: SealedBatch, now: Instant, scratch: &mut Scratch) -> Option<Self> {
        let SealedBatch { payload, opened_at, records, mut needs_rewrite, timestamps, opened_empty, tracking } = sealed;
        let mut first_delta = 0;
        if records == 0 {
            return None;
        } else if opened_empty && !needs_rewrite {
            let placement = payload.contiguous(0..payload.len().min(Placement::BYTES_MAX), &mut scratch.gathered);
            match timestamp_delta(placement).filter(|delta| delta.abs() <= FIRST_DELTA_MILLIS_MAX) {
                Some(delta) => first_delta = delta as i16,
                None => needs_rewrite = true,
            }
        }
        let batch = Self {
            codec: None,
            subset: None,
            tracker: tracking.map(Tracker::new),
            stored: None,
            serial,
            records,
            plain_bytes: payload.len(),
            sent_bytes: payload.len(),
            payload: Records::Slabs(payload),
            timestamps,
            first_delta,
            opened_at,
            sealed_after: Nanos::between(opened_at, now),
            sent_after: Nanos::default(),
            deadline: None,
            sequence: None,
            request: None,
            attempts: 0,
            maybe_written: false,
            may_repeat: false,
        };
        if !needs_rewrite {
            return Some(batch);
        }
        let committed = batch.read(&mut scratch.gathered, &mut scratch.plain).map(|record| record.index).collect();
        batch.narrow(committed, scratch)
    }

    /// From its opening.
    pub fn sealed_after(&self) -> Duration {
        Duration::from_nanos(self.sealed_after.0)
    }

    /// From its opening to its last attempt.
    pub fn sent_after(&self) -> Duration {
        Duration::from_nanos(self.sent_after.0)
    }

    pub fn begin_attempt(&mut self, request: u32, now: Instant) {
        (self.request, self.sent_after) = (Some(request), Nanos::between(self.opened_at, now));
        self.attempts += 1;
    }

    pub fn first_timestamp(&self) -> i64 {
        self.timestamps.base + i64::from(self.first_delta)
    }

    pub fn is_subset(&self) -> bool {
        self.subset.is_some()
    }

    /// The indexes that a subset keeps.
    fn kept(&self) -> Option<&[u32]> {
        self.subset.as_ref().map(|subset| &*subset.indexes)
    }

    fn payload_base_timestamp(&self) -> i64 {
        self.subset.as_ref().map_or(self.timestamps.base, |subset| subset.payload_base_timestamp)
    }

    /// A subset is compressed each time that it is sent.
    pub fn awaits_compression(&self) -> bool {
        self.codec.is_none() && self.subset.is_none()
    }

    /// Compresses the payload in one go.
    pub fn compress(&mut self, compression: Compression, scratch: &mut Scratch) {
        let plain = self.plain_piece(0..self.plain_bytes, &mut scratch.gathered);
        let compressed = scratch.compressor.compress(compression, plain);
        self.store_compressed(compressed);
    }

    /// Only while the batch awaits compression.
    pub fn plain_piece<'a>(&'a self, range: Range<usize>, gathered: &'a mut Vec<u8>) -> &'a [u8] {
        self.payload.contiguous(range, gathered)
    }

    /// Puts the compressed records, if they shrank, in the payload's own slabs, and frees those that are left over.
    pub fn store_compressed(&mut self, compressed: Option<(Codec, &[u8])>) {
        let stored = compressed.filter(|(_, smaller)| self.payload.shrink_to(smaller));
        (self.codec, self.sent_bytes) = (Some(stored.map_or(Codec::None, |(codec, _)| codec)), self.payload.len());
    }

    /// For a batch that is about to be encoded.
    pub fn prefetch(&self) {
        self.payload.prefetch();
    }

    /// For a batch that is about to be dropped.
    pub fn prefetch_head(&self) {
        self.payload.prefetch_head();
    }

    /// Adds the batch to a request: by reference to its slabs, unless it is a subset.
    pub fn encode(&mut self, target: Target, encoder: ProduceEncoder, frame: &mut Frame, scratch: &mut Scratch) {
        let Target { partition, compression, transactional } = target;
        let Self { records, timestamps, sequence, .. } = *self;
        let header = |codec| BatchHeader { codec, records, timestamps, sequence, transactional };
        if let Some(subset) = self.kept() {
            rewrite(self.read(&mut scratch.gathered, &mut scratch.plain).only(subset), &mut scratch.rewritten);
            let compressed = scratch.compressor.compress(compression, &scratch.rewritten);
            let (codec, bytes) = compressed.unwrap_or((Codec::None, &scratch.rewritten));
            let header = header(codec).encode(bytes.len(), |crc| crc::append(crc, bytes));
            encoder.begin_batch(&mut frame.bytes, partition, &header, bytes.len());
            frame.bytes.extend_from_slice(bytes);
            self.sent_bytes = bytes.len();
        } else {
            let header = header(self.codec.unwrap_or(Codec::None));
            let header = header.encode(self.payload.len(), |crc| self.payload.continue_crc(crc));
            encoder.begin_batch(&mut frame.bytes, partition, &header, self.payload.len());
            frame.push_payload(self.payload.clone());
        }
        encoder.end(&mut frame.bytes);
    }

    /// The subset of the records whose positions are `is_kept`, unless there are none. It has no sequence.
    pub fn select(&self, is_kept: impl Fn(u32) -> bool, scratch: &mut Scratch) -> Option<Self> {
        self.narrow((0..self.records).filter(|&it| is_kept(it)).map(|it| self.index_at(it)).collect(), scratch)
    }

    #[inline]
    pub fn has_tags(&self) -> bool {
        self.payload.has_tags()
    }

    /// Visits the records' tags with their positions, the last first.
    #[inline]
    pub fn for_each_tag(&self, mut visit: impl FnMut(u32, Tag)) {
        let end = self.index_at(self.records - 1) + 1;
        match self.kept() {
            _ if !self.has_tags() => {}
            None => self.payload.for_each_tag(end, visit),
            Some(subset) => self.payload.for_each_tag(end, |index, tag| {
                subset.binary_search(&index).into_iter().for_each(|position| visit(position as u32, tag))
            }),
        }
    }

    pub fn find_deadline(&mut self) {
        let mut first = None;
        self.for_each_tag(|_, tag| first = earliest([first, tag.deadline()]));
        self.deadline = first;
    }

    /// Whether it waits to be sent with a record whose deadline has passed.
    #[inline]
    pub fn has_expired(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now) && self.request.is_none()
    }

    /// By position.
    pub fn deadlines(&self) -> Vec<Option<Instant>> {
        let mut deadlines = vec![None; self.records as usize];
        self.for_each_tag(|position, tag| deadlines[position as usize] = tag.deadline());
        deadlines
    }

    pub fn copy_records(&self, topic: &Arc<str>, partition: u32) -> Vec<FailedRecord> {
        let (mut gathered, mut plain) = (Vec::new(), Vec::new());
        let is_kept = |index| self.kept().is_none_or(|subset| subset.binary_search(&index).is_ok());
        let raw = self.read(&mut gathered, &mut plain).filter(|record| is_kept(record.index));
        let whole = |record| FailedRecord { topic: topic.clone(), partition: Some(partition), ..record };
        let mut records: Vec<_> = raw.filter_map(|record| record.decode()).map(whole).collect();
        self.for_each_tag(|position, tag| _ = records.get_mut(position as usize).map(|it| it.token = tag.token()));
        if partition == UNASSIGNED {
            records.iter_mut().for_each(FailedRecord::strip_unassigned_prefix);
        }
        records
    }

    /// What a reply that accepts the batch says of it.
    pub fn acknowledgement(&self, reply: &PartitionReply, now: Instant) -> Acknowledgement {
        let known = |value: i64| (value >= 0 && reply.error.is_none()).then_some(value);
        // For a retry that it recognises, a leader reports the batch's greatest timestamp as the time of the append.
        let is_echo = self.attempts > 1 && self.timestamps.max == reply.log_append_time;
        let log_append_time = known(reply.log_append_time).filter(|_| !is_echo);
        Acknowledgement { base_offset: known(reply.base_offset), log_append_time, at: now }
    }

    fn index_at(&self, position: u32) -> u32 {
        self.kept().map_or(position, |subset| subset[position as usize])
    }

    fn narrow(&self, indexes: Rc<[u32]>, scratch: &mut Scratch) -> Option<Self> {
        if indexes.is_empty() {
            return None;
        }
        let timestamps =
            rewrite(self.read(&mut scratch.gathered, &mut scratch.plain).only(&indexes), &mut scratch.rewritten);
        let mut subset = Self {
            records: indexes.len() as u32,
            subset: Some(Rc::new(Subset { indexes, payload_base_timestamp: self.payload_base_timestamp() })),
            plain_bytes: scratch.rewritten.len(),
            sent_bytes: scratch.rewritten.len(),
            timestamps,
            first_delta: 0,
            sequence: None,
            ..self.clone()
        };
        if subset.deadline.is_some() {
            subset.find_deadline();
        }
        Some(subset)
    }

    /// All the payload's records, whether or not this subset keeps them.
    fn read<'a>(&'a self, gathered: &'a mut Vec<u8>, plain: &'a mut Vec<u8>) -> RawRecords<'a> {
        let mut bytes = self.payload.contiguous(0..self.payload.len(), gathered);
        if let Some(codec) = self.codec.filter(|&codec| codec != Codec::None) {
            // We compressed these bytes ourselves. Only an entry that was forged has fewer records than it says.
            _ = codec.decompress(bytes, plain);
            bytes = plain;
        }
        RawRecords::new(bytes, self.payload_base_timestamp())
    }
}
