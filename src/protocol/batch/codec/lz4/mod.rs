//! One LZ4 frame of independent blocks, since Kafka refuses linked ones. `lz4_flex` has a frame encoder, but it would
//! copy every byte twice more.

mod block;
mod sequence;
#[cfg(test)]
mod tests;

use lz4_flex::block::{CompressTable, compress_into_with_table};

use super::Piece;

/// The magic number; independent blocks, no checksums; blocks of up to 64 KiB; the checksum of those two bytes.
const FRAME_START: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const FRAME_END: [u8; 4] = [0; 4];
const STORED: u32 = 1 << 31;

/// One block.
pub(super) const STEP_BYTES: usize = block::BYTES_MAX;
/// One block of just under 64 KiB, which lets `lz4_flex` use its faster table of 16-bit positions.
pub(super) const FLEX_STEP_BYTES: usize = u16::MAX as usize - 1;

#[derive(Default)]
pub(super) struct Encoder {
    own: Option<Box<block::Encoder>>,
    flex: Option<CompressTable>,
}

impl Encoder {
    pub fn write(&mut self, piece: Piece<'_>, out: &mut [u8]) -> Option<usize> {
        let encoder = self.own.get_or_insert_default();
        write_blocks(piece, STEP_BYTES, out, |block, out| encoder.compress(block, out))
    }

    pub fn write_with_flex(&mut self, piece: Piece<'_>, out: &mut [u8]) -> Option<usize> {
        let table = self.flex.get_or_insert_with(CompressTable::small);
        write_blocks(piece, FLEX_STEP_BYTES, out, |block, out| compress_into_with_table(block, out, table).ok())
    }
}

fn write_blocks(
    piece: Piece<'_>,
    block_bytes: usize,
    mut out: &mut [u8],
    mut compress: impl FnMut(&[u8], &mut [u8]) -> Option<usize>,
) -> Option<usize> {
    let room = out.len();
    if piece.is_first {
        out.split_off_mut(..FRAME_START.len())?.copy_from_slice(&FRAME_START);
    }
    for block in piece.bytes.chunks(block_bytes) {
        let size_field = out.split_off_mut(..4)?;
        let compressed = compress(block, out)?;
        let written = out.split_off_mut(..compressed.min(block.len()))?;
        let mut size = written.len() as u32;
        if compressed >= block.len() {
            written.copy_from_slice(block);
            size |= STORED;
        }
        size_field.copy_from_slice(&size.to_le_bytes());
    }
    if piece.is_last {
        out.split_off_mut(..FRAME_END.len())?.copy_from_slice(&FRAME_END);
    }
    Some(room - out.len())
}
