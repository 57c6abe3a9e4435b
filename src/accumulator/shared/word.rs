//! A partition's open batch, in the one word that senders compare and swap.
//!
//! ```text
//!          63                                31 30        14 13         0
//! open    | slab id: last extent, generation   | bytes used | records    |   both counted in the last extent alone
//! vacant  | serial of the next batch           | all ones   | 0          |
//! closed  | serial of the next batch           | all ones   | 1          |
//! ```
//!
//! A sender reads the last extent's description before its exchange, so the exchange must fail if that extent has been
//! sent, freed and installed again in between (ABA). The slab id sees to that: every installation advances the slab's
//! generation, which has all the bits that the slab's index leaves over, 18 with the default `buffer.memory`.

use crate::accumulator::memory::Size;
use crate::accumulator::{EXTENT_SLABS_MAX, Pool, SLAB_BYTES};

pub(super) const RECORD_BITS: u32 = 14;
pub(super) const USED_BITS: u32 = 17;
const SLAB_ID_SHIFT: u32 = RECORD_BITS + USED_BITS;
/// In place of the bytes used.
const NO_BATCH: usize = (1 << USED_BITS) - 1;

// An extent's bytes and its records, of seven bytes at the least, fit their fields.
const _: () = assert!(EXTENT_SLABS_MAX as usize * SLAB_BYTES < NO_BATCH);
const _: () = assert!(EXTENT_SLABS_MAX as usize * SLAB_BYTES / 7 < (1 << RECORD_BITS) - 2);

/// Serials wrap around. The shard knows which ones are current.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Word {
    Open { slab_id: u64, used: usize, records: u32 },
    Vacant { serial: u32 },
    Closed { serial: u32 },
}

impl Word {
    #[inline]
    pub fn unpack(bits: u64) -> Self {
        let top = bits >> SLAB_ID_SHIFT;
        match (Self::used_in(bits), Self::records_in(bits)) {
            (NO_BATCH, 0) => Self::Vacant { serial: top as u32 },
            (NO_BATCH, _) => Self::Closed { serial: top as u32 },
            (used, records) => Self::Open { slab_id: top, used, records },
        }
    }

    #[inline]
    pub fn pack(self) -> u64 {
        let (top, used, records) = match self {
            Self::Open { slab_id, used, records } => (slab_id, used, records),
            Self::Vacant { serial } => (u64::from(serial), NO_BATCH, 0),
            Self::Closed { serial } => (u64::from(serial), NO_BATCH, 1),
        };
        top << SLAB_ID_SHIFT | (used as u64) << RECORD_BITS | u64::from(records)
    }

    /// The last extent that an open word, or a lone word, names.
    #[inline(always)]
    pub fn tail_in(bits: u64, pool: &Pool) -> u32 {
        pool.index_of(bits >> SLAB_ID_SHIFT)
    }

    #[inline]
    pub fn used_in(bits: u64) -> usize {
        (bits >> RECORD_BITS) as usize & ((1 << USED_BITS) - 1)
    }

    #[inline]
    pub fn records_in(bits: u64) -> u32 {
        bits as u32 & ((1 << RECORD_BITS) - 1)
    }

    /// An open word with more records, which must fit the last extent.
    #[inline]
    pub fn add(bits: u64, records: u32, bytes: usize) -> u64 {
        bits + ((bytes as u64) << RECORD_BITS) + u64::from(records)
    }
}

/// An open batch as one reading of the word and the last extent's description showed it.
#[derive(Clone, Copy)]
pub(super) struct OpenBatch {
    pub base_timestamp: i64,
    pub records: u32,
    pub bytes: usize,
    /// The last extent, how much of it is used, and how much is not.
    pub tail: u32,
    pub used: usize,
    pub room: usize,
}

impl OpenBatch {
    /// How many bytes its extents hold.
    #[inline(always)]
    pub fn capacity(self) -> usize {
        self.bytes + self.room
    }

    pub fn size(self) -> Size {
        Size::new(self.records, self.bytes)
    }
}
