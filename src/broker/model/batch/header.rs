//! The fixed part of a record batch.

use bytes::Buf;

use super::BatchError;
use crate::broker::model::transactions::ProducerEpoch;

pub(super) const LENGTH: usize = 61;
/// The base offset and the length itself are not counted in the length field.
const LENGTH_END: usize = 12;
const MAGIC_AT: usize = 16;

const CODEC_MASK: i16 = 0x07;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

#[derive(Debug, Clone, Copy)]
pub(in crate::broker::model) struct Header {
    attributes: i16,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub epoch: i16,
    pub base_sequence: i32,
    /// At least 1.
    pub count: i32,
}

impl Header {
    /// Reads the header of `bytes`, which must be exactly one batch from a client.
    pub(super) fn read(bytes: &[u8], check_crc: bool) -> Result<Self, BatchError> {
        if bytes.get(MAGIC_AT) != Some(&2) || bytes.len() < LENGTH {
            return Err(BatchError::invalid("a partition needs one record batch with magic 2"));
        }
        let mut rest = bytes;
        let base_offset = rest.get_i64();
        let length = rest.get_u32() as usize + LENGTH_END;
        let (_leader_epoch, _magic, crc) = (rest.get_i32(), rest.get_i8(), rest.get_u32());
        if length < LENGTH {
            return Err(BatchError::corrupt("the batch is shorter than its header"));
        } else if length != bytes.len() {
            return Err(BatchError::invalid("a partition needs exactly one whole record batch"));
        } else if check_crc && crc32c::crc32c(rest) != crc {
            return Err(BatchError::corrupt("the batch's CRC is wrong"));
        }
        let (attributes, last_offset_delta) = (rest.get_i16(), rest.get_i32());
        let header = Self {
            attributes,
            base_timestamp: rest.get_i64(),
            max_timestamp: rest.get_i64(),
            producer_id: rest.get_i64(),
            epoch: rest.get_i16(),
            base_sequence: rest.get_i32(),
            count: rest.get_i32(),
        };
        Err(BatchError::invalid(if base_offset != 0 {
            "the base offset must be 0"
        } else if header.count < 1 || last_offset_delta != header.count - 1 {
            "the record count must be positive, and one more than the last offset delta"
        } else if header.is_control() {
            "a client cannot write control records"
        } else if header.has_producer() && (header.base_sequence < 0 || header.epoch < 0) {
            "a batch with a producer id needs an epoch and a sequence"
        } else if header.is_transactional() && !header.has_producer() {
            "a transactional batch needs a producer id"
        } else {
            return Ok(header);
        }))
    }

    pub(super) fn of_marker(producer: ProducerEpoch, timestamp: i64) -> Self {
        Self {
            attributes: TRANSACTIONAL | CONTROL,
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            producer_id: producer.id,
            epoch: producer.epoch,
            base_sequence: -1,
            count: 1,
        }
    }

    pub fn producer(&self) -> ProducerEpoch {
        ProducerEpoch { id: self.producer_id, epoch: self.epoch }
    }

    pub fn codec(&self) -> i16 {
        self.attributes & CODEC_MASK
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    pub fn has_producer(&self) -> bool {
        self.producer_id >= 0
    }

    /// Sequences wrap from `i32::MAX` to 0, even inside a batch.
    pub fn next_sequence(&self) -> i32 {
        self.base_sequence.wrapping_add(self.count) & i32::MAX
    }
}

/// Fills in the two fields that belong to the leader. The CRC covers neither.
pub(super) fn set_offset_and_epoch(batch: &mut [u8], base_offset: i64, leader_epoch: i32) {
    batch[..8].copy_from_slice(&base_offset.to_be_bytes());
    batch[LENGTH_END..MAGIC_AT].copy_from_slice(&leader_epoch.to_be_bytes());
}
