//! Reads batches that anyone may have written, in place. `header.rs` has the drawing.

mod record;

pub(crate) use record::{RecordView, check_records};

use super::HEADER_BYTES;
use crate::crc;

const LENGTH_END: usize = 12;
const MAGIC_AT: usize = 16;
const CRC_END: usize = 21;

const CODEC: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

/// Why bytes are no batch of format v2.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NotABatch {
    /// In formats 0 and 1, the first field is the offset of the last record.
    OtherFormat {
        magic: u8,
        last_offset: i64,
    },
    TooShort,
}

#[derive(Clone, Copy)]
pub(crate) struct FetchedBatch<'a> {
    header: &'a [u8; HEADER_BYTES],
    bytes: &'a [u8],
}

impl<'a> FetchedBatch<'a> {
    /// `None` if `records` ends before its first batch does, as it may when a size limit has cut it.
    #[inline]
    pub fn first_of(records: &'a [u8]) -> Result<Option<Self>, NotABatch> {
        let Some(front) = records.first_chunk::<{ MAGIC_AT + 1 }>() else { return Ok(None) };
        let length = usize::try_from(i32::from_be_bytes(field(front, 8))).map_err(|_| NotABatch::TooShort)?;
        let Some(bytes) = records.get(..LENGTH_END + length) else { return Ok(None) };
        match front[MAGIC_AT] {
            2 => Ok(Some(Self { header: bytes.first_chunk().ok_or(NotABatch::TooShort)?, bytes })),
            _ if bytes.len() <= CRC_END => Err(NotABatch::TooShort),
            magic => Err(NotABatch::OtherFormat { magic, last_offset: i64::from_be_bytes(field(front, 0)) }),
        }
    }

    /// As much of a batch as there is, if that includes its header.
    pub fn start_of(bytes: &'a [u8]) -> Option<Self> {
        Some(Self { header: bytes.first_chunk().filter(|header| header[MAGIC_AT] == 2)?, bytes })
    }

    #[inline]
    pub fn len(self) -> usize {
        self.bytes.len()
    }

    /// The records, perhaps compressed.
    #[inline]
    pub fn payload(self) -> &'a [u8] {
        &self.bytes[HEADER_BYTES..]
    }

    /// The header for the same batch, with `plain_bytes` of records that are not compressed. Its CRC is stale.
    pub fn plain_header(self, plain_bytes: usize) -> [u8; HEADER_BYTES] {
        let mut header = *self.header;
        header[8..LENGTH_END].copy_from_slice(&((HEADER_BYTES - LENGTH_END + plain_bytes) as u32).to_be_bytes());
        header[CRC_END..][..2].copy_from_slice(&(self.attributes() & !CODEC).to_be_bytes());
        header
    }

    pub fn has_right_crc(self) -> bool {
        crc::append(0, &self.bytes[CRC_END..]) == u32::from_be_bytes(field(self.header, MAGIC_AT + 1))
    }

    #[inline]
    pub fn base_offset(self) -> i64 {
        i64::from_be_bytes(field(self.header, 0))
    }

    /// Compaction may have removed the records at its end, but it leaves this as it was.
    pub fn next_offset(self) -> i64 {
        self.base_offset().saturating_add(i64::from(i32::from_be_bytes(field(self.header, 23))) + 1)
    }

    pub fn leader_epoch(self) -> i32 {
        i32::from_be_bytes(field(self.header, LENGTH_END))
    }

    pub fn codec(self) -> u8 {
        (self.attributes() & CODEC) as u8
    }

    #[inline]
    pub fn base_timestamp(self) -> i64 {
        i64::from_be_bytes(field(self.header, 27))
    }

    /// The timestamp of every record, if the broker has set it.
    #[inline]
    pub fn log_append_time(self) -> Option<i64> {
        (self.attributes() & LOG_APPEND_TIME != 0).then(|| i64::from_be_bytes(field(self.header, 35)))
    }

    /// The producer's id, if the batch is part of a transaction.
    pub fn transactional_producer(self) -> Option<i64> {
        (self.attributes() & TRANSACTIONAL != 0).then(|| i64::from_be_bytes(field(self.header, 43)))
    }

    pub fn count(self) -> u32 {
        u32::from_be_bytes(field(self.header, 57))
    }

    pub fn is_control(self) -> bool {
        self.attributes() & CONTROL != 0
    }

    /// A marker's key is a version and a type. Compaction can leave a control batch with no marker in it.
    pub fn is_abort_marker(self) -> bool {
        self.is_control()
            && matches!(RecordView::read(&mut self.payload()).and_then(|it| it.key), Some([_, _, 0, 0, ..]))
    }

    #[inline]
    fn attributes(self) -> i16 {
        i16::from_be_bytes(field(self.header, CRC_END))
    }
}

#[inline(always)]
fn field<const N: usize, const ALL: usize>(bytes: &[u8; ALL], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}
