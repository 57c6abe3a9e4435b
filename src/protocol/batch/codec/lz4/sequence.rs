//! The bytes of an LZ4 block: a run of sequences, of which the last has only literals.
//!
//! ```text
//! token | rest of the literal count | literals | distance | rest of the match length
//! ```
//!
//! The token holds four bits of each length. A length that fills them goes on in bytes, until one is below 255.

use std::ops::Range;

pub(super) const MATCH_BYTES_MIN: usize = 4;
const NIBBLE_MAX: usize = 15;

/// Bytes of the block that also stand `distance` bytes earlier.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub start: usize,
    pub end: usize,
    pub distance: usize,
}

/// Writes the literals from `literals_start` up to the match, then the match, and returns the rest of `out`. It may
/// scribble on the start of that rest.
#[inline(always)]
pub(super) fn put<'a>(block: &[u8], literals_start: usize, found: Match, out: &'a mut [u8]) -> Option<&'a mut [u8]> {
    let (literals, length) = (found.start - literals_start, found.end - found.start - MATCH_BYTES_MIN);
    // Most sequences are short. Writing too much, in copies of fixed size, saves them a call and several branches.
    if literals < NIBBLE_MAX
        && length < NIBBLE_MAX + 255
        && let Some(source) = block.get(literals_start..literals_start + 16)
        && let Some(room) = out.first_chunk_mut::<20>()
    {
        room[0] = token(literals, length);
        room[1..17].copy_from_slice(source);
        room[1 + literals..][..2].copy_from_slice(&(found.distance as u16).to_le_bytes());
        room[3 + literals] = length.wrapping_sub(NIBBLE_MAX) as u8;
        return out.get_mut(3 + literals + usize::from(length >= NIBBLE_MAX)..);
    }
    put_any(block, literals_start..found.start, length, found.distance as u16, out)
}

#[inline(never)]
fn put_any<'a>(
    block: &[u8],
    literals: Range<usize>,
    length: usize,
    distance: u16,
    out: &'a mut [u8],
) -> Option<&'a mut [u8]> {
    let out = put_literals(block.get(literals)?, length, out)?;
    let (distance_field, out) = out.split_first_chunk_mut()?;
    *distance_field = distance.to_le_bytes();
    put_rest_of_length(length, out)
}

/// Ends the block, and returns the rest of `out`.
pub(super) fn put_last<'a>(literals: &[u8], out: &'a mut [u8]) -> Option<&'a mut [u8]> {
    put_literals(literals, 0, out)
}

#[inline(always)]
fn put_literals<'a>(literals: &[u8], match_length: usize, out: &'a mut [u8]) -> Option<&'a mut [u8]> {
    let (token_field, out) = out.split_first_mut()?;
    *token_field = token(literals.len(), match_length);
    let mut out = put_rest_of_length(literals.len(), out)?;
    out.split_off_mut(..literals.len())?.copy_from_slice(literals);
    Some(out)
}

#[inline(always)]
fn put_rest_of_length(length: usize, mut out: &mut [u8]) -> Option<&mut [u8]> {
    let Some(mut rest) = length.checked_sub(NIBBLE_MAX) else { return Some(out) };
    if rest >= 255 {
        out.split_off_mut(..rest / 255)?.fill(255);
        rest %= 255;
    }
    *out.split_off_first_mut()? = rest as u8;
    Some(out)
}

#[inline(always)]
fn token(literals: usize, match_length: usize) -> u8 {
    (literals.min(NIBBLE_MAX) << 4 | match_length.min(NIBBLE_MAX)) as u8
}
