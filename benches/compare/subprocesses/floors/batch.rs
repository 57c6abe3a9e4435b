//! The leanest encoder of a batch: no atomics, no clock and no partitioner.

use std::ops::Range;

use super::wire::{self, BATCH_HEADER_BYTES};
use crate::crc;
use crate::driver::Records;

/// Where a batch holds its CRC, which covers all that follows.
const CRC: Range<usize> = 17..21;
const LENGTH: Range<usize> = 8..12;
const LAST_OFFSET_DELTA: Range<usize> = 23..27;
const RECORD_COUNT: Range<usize> = 57..61;
/// Each field is stored as a whole word, which the next one partly overwrites.
const WORD_BYTES: usize = 8;

/// A buffer that is filled again and again with the same number of records, so that its header holds but for the CRC.
pub struct ReusedBatch {
    bytes: Vec<u8>,
    records: Records,
    count: usize,
}

impl ReusedBatch {
    pub fn new(records: Records, count: usize) -> ReusedBatch {
        let expected = wire::batch(&mut records.clone(), count);
        let mut bytes = vec![0; expected.len() + WORD_BYTES];
        bytes[..BATCH_HEADER_BYTES].copy_from_slice(&expected[..BATCH_HEADER_BYTES]);
        bytes[CRC].fill(0);
        let mut batch = ReusedBatch { bytes, records, count };
        // The discarding broker reads neither the records nor the CRC.
        assert!(batch.refill() == expected, "the floor's batch differs from kafka-protocol's");
        batch
    }

    /// Encodes and checksums the next records, and returns the whole batch.
    pub fn refill(&mut self) -> &[u8] {
        /// So much is checksummed at a time, while it is still in the first-level cache.
        const HOT_BYTES: usize = 16 << 10;
        let (mut out, mut records) = (Output { bytes: &mut self.bytes, end: BATCH_HEADER_BYTES }, self.records.clone());
        let (mut crc, mut checked) = (0, CRC.end);
        for (offset_delta, (key, value)) in (0..self.count).zip(&mut records) {
            out.put_record(offset_delta, key, value);
            if out.end - checked >= HOT_BYTES {
                crc = crc::append(crc, &out.bytes[checked..][..HOT_BYTES]);
                checked += HOT_BYTES;
            }
        }
        let end = out.end;
        crc = crc::append(crc, &self.bytes[checked..end]);
        self.bytes[CRC].copy_from_slice(&crc.to_be_bytes());
        self.records = records;
        &self.bytes[..end]
    }
}

/// Writes the fields of a batch's header that follow from its records.
pub fn complete_header(batch: &mut [u8], records: u32) {
    let length = (batch.len() - LENGTH.end) as u32;
    for (field, number) in [(LENGTH, length), (LAST_OFFSET_DELTA, records - 1), (RECORD_COUNT, records)] {
        batch[field].copy_from_slice(&number.to_be_bytes());
    }
    let crc = crc::append(0, &batch[CRC.end..]);
    batch[CRC].copy_from_slice(&crc.to_be_bytes());
}

/// A few encoded bytes, the first of them in the word's low bits.
#[derive(Clone, Copy)]
struct Field {
    word: u64,
    len: usize,
}

impl Field {
    const ZERO: Field = Field { word: 0, len: 1 };
    const NULL: Field = Field { word: 1, len: 1 };

    /// `number` must be under 2^20.
    #[inline(always)]
    fn varint(number: usize) -> Field {
        match (number as u64) << 1 {
            zigzag @ ..0x80 => Field { word: zigzag, len: 1 },
            zigzag @ ..0x4000 => Field { word: 0x80 | zigzag & 0x7f | zigzag >> 7 << 8, len: 2 },
            zigzag => Field { word: 0x8080 | zigzag & 0x7f | (zigzag & 0x3f80) << 1 | zigzag >> 14 << 16, len: 3 },
        }
    }

    #[inline(always)]
    fn then(self, next: Field) -> Field {
        Field { word: self.word | next.word << (8 * self.len), len: self.len + next.len }
    }
}

pub struct Output<'a> {
    pub bytes: &'a mut [u8],
    pub end: usize,
}

impl Output<'_> {
    #[inline(always)]
    pub fn put_record(&mut self, offset_delta: usize, key: Option<&[u8]>, value: &[u8]) {
        let (attributes, timestamp_delta, header_count) = (Field::ZERO, Field::ZERO, Field::ZERO);
        let key_length = key.map_or(Field::NULL, |key| Field::varint(key.len()));
        let before_key = attributes.then(timestamp_delta).then(Field::varint(offset_delta)).then(key_length);
        let value_length = Field::varint(value.len());
        let length = before_key.len + key.map_or(0, <[u8]>::len) + value_length.len + value.len() + header_count.len;
        self.put(Field::varint(length));
        self.put(before_key);
        if let Some(key) = key {
            self.put_slice(key);
        }
        self.put(value_length);
        self.put_slice(value);
        self.put(header_count);
    }

    #[inline(always)]
    fn put(&mut self, field: Field) {
        self.bytes[self.end..self.end + WORD_BYTES].copy_from_slice(&field.word.to_le_bytes());
        self.end += field.len;
    }

    #[inline(always)]
    fn put_slice(&mut self, bytes: &[u8]) {
        self.bytes[self.end..self.end + bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len();
    }
}
