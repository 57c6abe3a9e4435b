//! One LZ4 frame of independent blocks, since Kafka refuses linked ones. `lz4_flex` has a frame encoder, but it would
//! copy every byte twice more.

use lz4_flex::block::{CompressTable, compress_into_with_table};

/// The magic number; independent blocks, no checksums; blocks of up to 64 KiB; the checksum of those two bytes.
const FRAME_START: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const FRAME_END: [u8; 4] = [0; 4];
const STORED: u32 = 1 << 31;
/// Just under 64 KiB, which lets the coder use its faster table of 16-bit positions.
const BLOCK_BYTES: usize = u16::MAX as usize - 1;

pub(super) struct Encoder(CompressTable);

impl Default for Encoder {
    fn default() -> Self {
        Self(CompressTable::small())
    }
}

impl Encoder {
    pub fn compress(&mut self, plain: &[u8], mut out: &mut [u8]) -> Option<usize> {
        let room = out.len();
        out.split_off_mut(..FRAME_START.len())?.copy_from_slice(&FRAME_START);
        for block in plain.chunks(BLOCK_BYTES) {
            let size_field = out.split_off_mut(..4)?;
            let compressed = compress_into_with_table(block, out, &mut self.0).ok()?;
            let written = out.split_off_mut(..compressed.min(block.len()))?;
            let mut size = written.len() as u32;
            if compressed >= block.len() {
                written.copy_from_slice(block);
                size |= STORED;
            }
            size_field.copy_from_slice(&size.to_le_bytes());
        }
        out.split_off_mut(..FRAME_END.len())?.copy_from_slice(&FRAME_END);
        Some(room - out.len())
    }
}
