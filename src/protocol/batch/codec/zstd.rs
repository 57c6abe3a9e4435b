//! One zstd frame that states its content size.

use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective::{ZSTD_e_end, ZSTD_e_flush};
use zstd::zstd_safe::{CCtx, CParameter, InBuffer, OutBuffer, ResetDirective};

use super::Piece;

pub(super) const DEFAULT_LEVEL: i32 = 3;
/// Each step ends a block, and each block pays for its own entropy tables, so smaller steps cost ratio and CPU.
/// A batch of 256 KiB takes five.
pub(super) const STEP_BYTES: usize = 52 << 10;

#[derive(Default)]
pub(super) struct Encoder(Option<CCtx<'static>>);

impl Encoder {
    pub fn write(&mut self, level: i32, piece: Piece<'_>, out: &mut [u8]) -> Option<usize> {
        let context = self.0.get_or_insert_default();
        // Unlike a stream, this does not copy its input.
        if piece.is_first && piece.is_last {
            return context.compress(out, piece.bytes, level).ok();
        }
        if piece.is_first {
            context.reset(ResetDirective::SessionOnly).ok()?;
            context.set_parameter(CParameter::CompressionLevel(level)).ok()?;
            context.set_parameter(CParameter::MinMatch(shortest_match(level))).ok()?;
            context.set_pledged_src_size(Some(piece.batch_bytes as u64)).ok()?;
        }
        // Without a flush, zstd would put the work off until it had 128 KiB.
        let directive = if piece.is_last { ZSTD_e_end } else { ZSTD_e_flush };
        let (mut input, mut output) = (InBuffer::around(piece.bytes), OutBuffer::around(out));
        let unwritten = context.compress_stream2(&mut output, &mut input, directive).ok()?;
        (unwritten == 0 && input.pos() == piece.bytes.len()).then(|| output.pos())
    }
}

/// Zero leaves the choice to zstd. Its level 3 takes 4 for inputs of 128 to 256 KiB, and 5 for the sizes on either
/// side. On records, 5 is faster and seldom larger, which wins back most of what the extra blocks cost.
fn shortest_match(level: i32) -> u32 {
    if level == DEFAULT_LEVEL { 5 } else { 0 }
}
