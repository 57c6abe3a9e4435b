//! Finds the matches of one LZ4 block.
//!
//! Records repeat long runs of field names around short values. A match costs three bytes and a few mispredicted
//! branches whatever its length, so this coder looks for few and long ones. A table keyed by 6 bytes finds where a
//! match starts. Only there, a table keyed by 16 bytes is asked for a better source, such as a record that has the same
//! value in the next field too.

use super::sequence::{self, MATCH_BYTES_MIN, Match};

/// Every position, and so every distance, fits in 16 bits.
pub(super) const BYTES_MAX: usize = 1 << 16;

const SHORT_KEY_BYTES: usize = 6;
const LONG_KEY_BYTES: usize = 16;
const SHORT_SLOTS: usize = 1 << 14;
const LONG_SLOTS: usize = 1 << 12;

/// The format wants this many literals at the end of a block.
const LAST_LITERALS: usize = 5;
/// Neighbouring positions that are tried between two skips.
const PROBES: usize = 4;
/// Each this many bytes without a match lengthen the skip by one, which hurries over data that does not compress.
const MISSED_BYTES_PER_SKIP: usize = 32;
/// Keeps the probes dense enough to notice where such data ends.
const SKIP_BYTES_MAX: usize = 96;

const MULTIPLIERS: [u64; 2] = [0x9e37_79b1_85eb_ca87, 0xc2b2_ae3d_27d4_eb4f];

/// Tables from the hash of some bytes to a position where they stood. An entry is a guess, to be checked.
pub(super) struct Encoder {
    short: [u16; SHORT_SLOTS],
    long: [u16; LONG_SLOTS],
}

impl Default for Encoder {
    fn default() -> Self {
        Self { short: [0; SHORT_SLOTS], long: [0; LONG_SLOTS] }
    }
}

impl Encoder {
    /// Returns the compressed size, or `None` if `out` is too small or `block` too large. The same block always gives
    /// the same bytes.
    pub fn compress(&mut self, block: &[u8], out: &mut [u8]) -> Option<usize> {
        // A small block uses part of each table, so that clearing them does not outweigh the work.
        match block.len() {
            0..=2048 => self.compress_with_slots::<{ SHORT_SLOTS / 16 }, { LONG_SLOTS / 16 }>(block, out),
            2049..=8192 => self.compress_with_slots::<{ SHORT_SLOTS / 4 }, { LONG_SLOTS / 4 }>(block, out),
            _ => self.compress_with_slots::<SHORT_SLOTS, LONG_SLOTS>(block, out),
        }
    }

    #[inline(never)]
    fn compress_with_slots<const SHORT: usize, const LONG: usize>(
        &mut self,
        block: &[u8],
        mut out: &mut [u8],
    ) -> Option<usize> {
        if block.len() > BYTES_MAX {
            return None;
        }
        self.short[..SHORT].fill(0);
        self.long[..LONG].fill(0);
        // A probe reads 8 bytes of this, so the last match also starts 12 or more before the end, as the format wants.
        let matchable = &block[..block.len().saturating_sub(LAST_LITERALS)];
        let (room, mut literals_start) = (out.len(), 0);
        while let Some((start, source)) = self.find_start::<SHORT>(matchable, literals_start) {
            let mut found = self.choose_source::<LONG>(matchable, start, source);
            found.start -= common_bytes_before(matchable, start, start - found.distance).min(start - literals_start);
            out = sequence::put(matchable, literals_start, found, out)?;
            literals_start = found.end;
        }
        Some(room - sequence::put_last(&block[literals_start..], out)?.len())
    }

    /// The next position at which a match starts, and an earlier one with the same four bytes.
    #[inline(always)]
    fn find_start<const SLOTS: usize>(&mut self, data: &[u8], literals_start: usize) -> Option<(usize, usize)> {
        // The byte that ended a match is likely part of a value, and a poor key. A match can still grow back over it.
        let mut first = literals_start + 1;
        loop {
            let window = data.get(first..first + PROBES + 7)?;
            for probe in 0..PROBES {
                let (position, key) = (first + probe, word(window, probe));
                let slot = &mut self.short[slot_of::<SLOTS>(short_hash(key))];
                let source = usize::from(*slot);
                if data[source..source + MATCH_BYTES_MIN] == (key as u32).to_le_bytes() {
                    return Some((position, source));
                }
                // Only a miss replaces an entry: on records, a source that has matched beats a newer one.
                *slot = position as u16;
            }
            first += PROBES + 1 + ((first - literals_start) / MISSED_BYTES_PER_SKIP).min(SKIP_BYTES_MAX);
        }
    }

    /// The match at `start`: from the long table's source if that holds, and otherwise from `short_source`.
    #[inline(always)]
    fn choose_source<const SLOTS: usize>(&mut self, data: &[u8], start: usize, short_source: usize) -> Match {
        let extend = |source: usize, known: usize| {
            let end = start + known + common_bytes(data, start + known, source + known);
            Match { start, end, distance: start - source }
        };
        if let Some(key) = data.get(start..start + LONG_KEY_BYTES) {
            let (low, high) = (word(key, 0), word(key, 8));
            let slot = &mut self.long[slot_of::<SLOTS>(long_hash(low, high))];
            let source = usize::from(std::mem::replace(slot, start as u16));
            let earlier = &data[source..source + LONG_KEY_BYTES];
            if word(earlier, 8) == high && word(earlier, 0) == low {
                return extend(source, LONG_KEY_BYTES);
            }
        }
        extend(short_source, MATCH_BYTES_MIN)
    }
}

/// The shift makes the product drop the bytes that are not part of the key.
#[inline(always)]
fn short_hash(word: u64) -> u64 {
    word.wrapping_mul(MULTIPLIERS[0] << (8 * (8 - SHORT_KEY_BYTES)))
}

#[inline(always)]
fn long_hash(low: u64, high: u64) -> u64 {
    low.wrapping_mul(MULTIPLIERS[0]) ^ high.wrapping_mul(MULTIPLIERS[1])
}

/// The top bits of a product are the best mixed.
#[inline(always)]
fn slot_of<const SLOTS: usize>(hash: u64) -> usize {
    (hash >> (u64::BITS - SLOTS.ilog2())) as usize
}

/// How many bytes are equal from `position` and from the earlier `source`.
#[inline(always)]
fn common_bytes(data: &[u8], position: usize, source: usize) -> usize {
    if let Some(here) = data.get(position..position + 16)
        && let Some(earlier) = data.get(source..source + 16)
        && let difference @ 1.. = double_word(here) ^ double_word(earlier)
    {
        return difference.trailing_zeros() as usize / 8;
    }
    common_prefix(&data[position..], &data[source..])
}

#[cold]
fn common_prefix(here: &[u8], earlier: &[u8]) -> usize {
    let mut common = 0;
    for (here, earlier) in here.chunks_exact(16).zip(earlier.chunks_exact(16)) {
        match double_word(here) ^ double_word(earlier) {
            0 => common += 16,
            difference => return common + difference.trailing_zeros() as usize / 8,
        }
    }
    common + here[common..].iter().zip(&earlier[common..]).take_while(|(here, earlier)| here == earlier).count()
}

/// How many bytes are equal just before `position` and the earlier `source`. It looks at eight, to need no loop.
#[inline(always)]
fn common_bytes_before(data: &[u8], position: usize, source: usize) -> usize {
    if source < 8 {
        return 0;
    }
    // Counting leading zeros is slow on some x86 processors, unless the build targets them.
    (word(data, position - 8) ^ word(data, source - 8)).swap_bytes().trailing_zeros() as usize / 8
}

#[inline(always)]
fn word(data: &[u8], position: usize) -> u64 {
    let mut bytes = [0; 8];
    bytes.copy_from_slice(&data[position..position + 8]);
    u64::from_le_bytes(bytes)
}

#[inline(always)]
fn double_word(data: &[u8]) -> u128 {
    u128::from(word(data, 0)) | u128::from(word(data, 8)) << 64
}
