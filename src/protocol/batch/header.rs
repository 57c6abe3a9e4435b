//! The 61 bytes in front of a batch's records. They live in the request's own buffer, not in the slabs, so a retry
//! can carry a new sequence while the kernel still reads the records for the last attempt.
//!
//! ```text
//!  0 base offset (0)      21 attributes         43 producer id
//!  8 length               23 last offset delta  51 epoch
//! 12 leader epoch (-1)    27 base timestamp     53 base sequence
//! 16 magic (2)            35 max timestamp      57 record count
//! 17 CRC-32C              `---- the CRC covers these, and the records ----'
//! ```

use bytes::BufMut;

use super::{Codec, Timestamps};
use crate::crc;
use crate::protocol::Malformed;

pub(crate) const HEADER_BYTES: usize = 61;
const LENGTH_END: usize = 12;
const CRC_END: usize = 21;
const TRANSACTIONAL: i16 = 0x10;

/// Packed, because every waiting batch holds one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub(crate) struct ProducerId {
    pub id: i64,
    pub epoch: i16,
}

impl ProducerId {
    pub fn new(id: i64, epoch: i16) -> Result<Self, Malformed> {
        (id >= 0 && epoch >= 0).then_some(Self { id, epoch }).ok_or(Malformed("the producer id or epoch is negative"))
    }

    /// Brokers keep the last epoch for themselves.
    pub fn next_epoch(self) -> Option<Self> {
        (self.epoch < i16::MAX - 1).then(|| Self { epoch: self.epoch + 1, ..self })
    }
}

/// What lets a leader recognise a batch that it already has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BatchSequence {
    pub producer: ProducerId,
    /// Of the batch's first record.
    pub base: i32,
}

impl BatchSequence {
    pub const NONE: Self = Self { producer: ProducerId { id: -1, epoch: -1 }, base: -1 };

    /// The sequence of the batch that follows one of `records` records. Sequences wrap from 2^31 - 1 to 0.
    pub fn after(self, records: u32) -> Self {
        Self { base: self.base.wrapping_add_unsigned(records) & i32::MAX, ..self }
    }
}

pub(crate) struct BatchHeader {
    pub codec: Codec,
    pub records: u32,
    pub timestamps: Timestamps,
    pub sequence: Option<BatchSequence>,
    pub transactional: bool,
}

impl BatchHeader {
    /// `append_crc` continues a CRC-32C over the `payload_bytes` that will follow the header.
    pub fn encode(&self, payload_bytes: usize, append_crc: impl FnOnce(u32) -> u32) -> [u8; HEADER_BYTES] {
        let sequence = self.sequence.unwrap_or(BatchSequence::NONE);
        let mut header = [0; HEADER_BYTES];
        let (mut front, covered) = header.split_at_mut(CRC_END);

        let mut out = &mut covered[..];
        out.put_i16(self.codec as i16 | if self.transactional { TRANSACTIONAL } else { 0 });
        out.put_u32(self.records - 1);
        out.put_i64(self.timestamps.base);
        out.put_i64(self.timestamps.max);
        out.put_i64(sequence.producer.id);
        out.put_i16(sequence.producer.epoch);
        out.put_i32(sequence.base);
        out.put_u32(self.records);

        front.put_i64(0);
        front.put_u32((HEADER_BYTES - LENGTH_END + payload_bytes) as u32);
        front.put_i32(-1);
        front.put_u8(2);
        front.put_u32(append_crc(crc::append(0, covered)));
        header
    }
}
