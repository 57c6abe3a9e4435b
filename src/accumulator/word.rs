//! A partition's open batch, in the one word that writers compare and swap.
//!
//! ```text
//!          63                                23 22        10 9          0
//! open    | slab id: tail slab and generation  | bytes used | records    |   both counted in the tail slab alone
//! vacant  | serial of the next batch           | 0          | 0          |
//! closed  | serial of the next batch           | 0          | 1          |
//! ```
//!
//! A writer reads the tail slab's description before its exchange, so the exchange must fail if that slab has been
//! sent, freed and installed again in between (ABA). The slab id sees to that: every installation advances the slab's
//! generation, which has all the bits that the slab's index leaves over, 28 with the default `buffer.memory`.

use super::SLAB_BYTES;

const RECORD_BITS: u32 = 10;
const USED_BITS: u32 = 13;
const SLAB_ID_SHIFT: u32 = RECORD_BITS + USED_BITS;
const RECORD_BYTES_MIN: usize = 7;

const _: () = assert!(SLAB_BYTES < 1 << USED_BITS && SLAB_BYTES / RECORD_BYTES_MIN < 1 << RECORD_BITS);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Word {
    Open { slab_id: u64, used: usize, records: u32 },
    Vacant { serial: u64 },
    Closed { serial: u64 },
}

impl Word {
    #[inline]
    pub fn unpack(bits: u64) -> Self {
        let top = bits >> SLAB_ID_SHIFT;
        let used = (bits >> RECORD_BITS) as usize & ((1 << USED_BITS) - 1);
        match (used, bits as u32 & ((1 << RECORD_BITS) - 1)) {
            (0, 0) => Self::Vacant { serial: top },
            (0, _) => Self::Closed { serial: top },
            (used, records) => Self::Open { slab_id: top, used, records },
        }
    }

    #[inline]
    pub fn pack(self) -> u64 {
        match self {
            Self::Open { slab_id, used, records } => {
                slab_id << SLAB_ID_SHIFT | (used as u64) << RECORD_BITS | records as u64
            }
            Self::Vacant { serial } => serial << SLAB_ID_SHIFT,
            Self::Closed { serial } => serial << SLAB_ID_SHIFT | 1,
        }
    }

    /// An open word with one more record of `bytes`, which must fit the tail slab.
    #[inline]
    pub fn add_record(bits: u64, bytes: usize) -> u64 {
        bits + ((bytes as u64) << RECORD_BITS) + 1
    }
}
