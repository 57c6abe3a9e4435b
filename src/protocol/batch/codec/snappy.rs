//! One bare snappy block, as librdkafka writes it. Every reader takes that as well as Java's chunked form.
//!
//! A block is its plain length as a varint and then elements, so the elements of several can stand under one length.

use super::Piece;
use crate::protocol::varint;

/// The coder starts afresh after this many bytes anyway, so steps do not change its output.
pub(super) const STEP_BYTES: usize = 64 << 10;
const LENGTH_BYTES_MAX: usize = 5;

#[derive(Default)]
pub(super) struct Encoder(Option<Box<snap::raw::Encoder>>);

impl Encoder {
    /// Adds to the first `filled` bytes of `block`, and returns how many it added.
    pub fn write(&mut self, piece: Piece<'_>, block: &mut [u8], filled: usize) -> Option<usize> {
        let encoder = self.0.get_or_insert_with(|| Box::new(snap::raw::Encoder::new()));
        let elements_start = if piece.is_first { put_length(piece.batch_bytes, block)? } else { filled };
        // The coder puts the piece's own length first. Letting that cover earlier bytes, and then restoring those,
        // saves moving the elements.
        let covered_bytes = put_length(piece.bytes.len(), &mut [0; LENGTH_BYTES_MAX])?;
        let start = elements_start.checked_sub(covered_bytes)?;
        let out = block.get_mut(start..)?;
        let saved: [u8; LENGTH_BYTES_MAX] = *out.first_chunk()?;
        let written = encoder.compress(piece.bytes, out).ok()?;
        out[..covered_bytes].copy_from_slice(&saved[..covered_bytes]);
        Some(start + written - filled)
    }
}

/// Returns the size of the varint.
fn put_length(length: usize, out: &mut [u8]) -> Option<usize> {
    let mut room = out.get_mut(..LENGTH_BYTES_MAX)?;
    varint::put_unsigned(&mut room, u32::try_from(length).ok()?.into());
    Some(LENGTH_BYTES_MAX - room.len())
}
