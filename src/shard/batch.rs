//! A batch between the moment that the shard takes it and its outcome.
//!
//! Its records stay in their slabs throughout. A batch that must lose some (void claims, refused records, the other
//! half of a split) becomes a *piece*: a list of the indexes that it keeps, rewritten each time that it is sent. So a
//! rewrite needs no free slab, and a full pool can always drain.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use crate::accumulator::{Filled, Payload};
use crate::batch::{BatchHeader, Codec, Compressor, FailedRecord, RawRecords, Stamp, Timestamps, rewrite};
use crate::config::Compression;
use crate::handoff::Signal;
use crate::outcome::{BatchOutcome, Verdicts};
use crate::wire::ProduceEncoder;

/// The shard's compressor and scratch buffers. Each grows to the size of the largest batch.
#[derive(Default)]
pub(super) struct Workbench {
    compressor: Compressor,
    gathered: Vec<u8>,
    plain: Vec<u8>,
    rewritten: Vec<u8>,
}

/// Collects the outcomes of a batch's pieces, and tells the users' `Delivery`s when the last piece has gone.
struct Tracker {
    signal: Arc<Signal<Verdicts>>,
    verdicts: RefCell<Verdicts>,
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.signal.set(self.verdicts.take());
    }
}

#[derive(Clone)]
pub(super) struct Batch {
    payload: Payload,
    /// How the payload is stored. `None` until compression has been tried.
    codec: Option<Codec>,
    payload_base_timestamp: i64,
    /// The indexes, within the payload, of the records that a piece keeps.
    piece: Option<Rc<[u32]>>,
    tracker: Option<Rc<Tracker>>,

    pub serial: u64,
    pub records: u32,
    pub plain_bytes: usize,
    /// Exact once sent; until then no less than it will be.
    pub sent_bytes: usize,
    pub timestamps: Timestamps,
    pub opened_at: Instant,
    pub sealed_at: Instant,
    pub sent_at: Instant,

    pub stamp: Option<Stamp>,
    /// The request that carries it now.
    pub request: Option<u32>,
    pub attempts: u32,
    /// Set by any attempt whose result is unknown, and never cleared.
    pub maybe_written: bool,
}

impl Batch {
    /// Returns `None` if every claim was void.
    pub fn new(filled: Filled, now: Instant, bench: &mut Workbench) -> Option<Self> {
        let Filled { payload, serial, opened_at, records, has_void, timestamps, outcome } = filled;
        let batch = Self {
            codec: None,
            payload_base_timestamp: timestamps.base,
            piece: None,
            tracker: outcome.map(|signal| Rc::new(Tracker { signal, verdicts: RefCell::default() })),
            serial,
            records,
            plain_bytes: payload.len(),
            sent_bytes: payload.len(),
            payload,
            timestamps,
            opened_at,
            sealed_at: now,
            sent_at: now,
            stamp: None,
            request: None,
            attempts: 0,
            maybe_written: false,
        };
        if !has_void {
            return Some(batch);
        }
        let committed = batch.read(&mut bench.gathered, &mut bench.plain).map(|record| record.index).collect();
        batch.narrow(committed, bench)
    }

    /// Compresses the payload into its own slabs, once, and frees those that are left over.
    pub fn compress(&mut self, compression: Compression, bench: &mut Workbench) {
        if self.codec.is_some() || self.piece.is_some() {
            return;
        }
        self.codec = Some(Codec::None);
        if compression != Compression::None
            && let Some((codec, smaller)) =
                bench.compressor.compress(compression, self.payload.contiguous(&mut bench.gathered))
            && self.payload.shrink_to(smaller)
        {
            (self.codec, self.sent_bytes) = (Some(codec), smaller.len());
        }
    }

    pub fn encode(
        &mut self,
        partition: u32,
        compression: Compression,
        transactional: bool,
        out: &mut ProduceEncoder<'_>,
        bench: &mut Workbench,
    ) {
        let (records, timestamps, stamp) = (self.records, self.timestamps, self.stamp);
        let header = |codec| BatchHeader { codec, records, timestamps, stamp, transactional };
        let Some(piece) = &self.piece else {
            let header = header(self.codec.unwrap_or(Codec::None));
            return out.batch_by_reference(partition, &header, &self.payload);
        };
        rewrite(self.read(&mut bench.gathered, &mut bench.plain).only(piece), &mut bench.rewritten);
        let (codec, bytes) =
            bench.compressor.compress(compression, &bench.rewritten).unwrap_or((Codec::None, &bench.rewritten));
        self.sent_bytes = bytes.len();
        out.batch_by_copy(partition, &header(codec), bytes);
    }

    /// The pieces with the records whose positions do, and do not, satisfy `is_first`. They have no stamps.
    pub fn divide(&self, is_first: impl Fn(u32) -> bool, bench: &mut Workbench) -> [Option<Self>; 2] {
        let index_at = |position: u32| self.piece.as_ref().map_or(position, |piece| piece[position as usize]);
        [true, false]
            .map(|side| self.narrow((0..self.records).filter(|&p| is_first(p) == side).map(index_at).collect(), bench))
    }

    pub fn copy_records(&self) -> Vec<FailedRecord> {
        let (mut gathered, mut plain) = (Vec::new(), Vec::new());
        let is_kept = |index| self.piece.as_ref().is_none_or(|piece| piece.binary_search(&index).is_ok());
        let records = self.read(&mut gathered, &mut plain).filter(|record| is_kept(record.index));
        records.filter_map(|record| record.decode()).collect()
    }

    pub fn is_resent_with_max_timestamp(&self, timestamp: i64) -> bool {
        self.attempts > 1 && self.timestamps.max == timestamp
    }

    pub fn tell_deliveries(&self, outcome: &BatchOutcome) {
        if let Some(tracker) = &self.tracker {
            tracker.verdicts.borrow_mut().add(self.piece.as_deref(), outcome.clone());
        }
    }

    fn narrow(&self, indexes: Rc<[u32]>, bench: &mut Workbench) -> Option<Self> {
        let timestamps = rewrite(self.read(&mut bench.gathered, &mut bench.plain).only(&indexes), &mut bench.rewritten);
        (!indexes.is_empty()).then(|| Self {
            records: indexes.len() as u32,
            piece: Some(indexes),
            plain_bytes: bench.rewritten.len(),
            sent_bytes: bench.rewritten.len(),
            timestamps,
            stamp: None,
            ..self.clone()
        })
    }

    /// All the payload's records, whether or not this piece keeps them.
    fn read<'a>(&'a self, gathered: &'a mut Vec<u8>, plain: &'a mut Vec<u8>) -> RawRecords<'a> {
        let mut bytes = self.payload.contiguous(gathered);
        if let Some(codec) = self.codec.filter(|&codec| codec != Codec::None) {
            codec.decompress(bytes, plain).expect("we compressed these bytes ourselves");
            bytes = plain;
        }
        RawRecords::new(bytes, self.payload_base_timestamp)
    }
}
