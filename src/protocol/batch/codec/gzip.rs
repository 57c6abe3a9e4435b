//! A gzip stream, from a context that is reset and not rebuilt for each batch.

use flate2::{Compress, Compression, FlushCompress, Status};

use super::Piece;

pub(super) const DEFAULT_LEVEL: i32 = 6;
/// Deflate looks for matches as the bytes come, so a step needs no flush and a small one costs no ratio.
pub(super) const STEP_BYTES: usize = 8 << 10;
const WINDOW_BITS: u8 = 15;

#[derive(Default)]
pub(super) struct Encoder {
    /// One for each level in use.
    contexts: [Option<Compress>; 10],
    /// The level whose stream has begun and not ended.
    unfinished: Option<usize>,
}

impl Encoder {
    pub fn write(&mut self, level: i32, piece: Piece<'_>, out: &mut [u8]) -> Option<usize> {
        let level = usize::try_from(level).ok().filter(|&level| level < self.contexts.len())?;
        // At level 1, zlib-rs remembers an open block across a reset, which would corrupt the next stream.
        if piece.is_first
            && let Some(abandoned) = self.unfinished.replace(level)
        {
            self.contexts[abandoned] = None;
        }
        let context =
            self.contexts[level].get_or_insert_with(|| Compress::new_gzip(Compression::new(level as u32), WINDOW_BITS));
        if piece.is_first {
            context.reset();
        }
        let (read_before, written_before) = (context.total_in(), context.total_out());
        let (flush, expected) =
            if piece.is_last { (FlushCompress::Finish, Status::StreamEnd) } else { (FlushCompress::None, Status::Ok) };
        let status = context.compress(piece.bytes, out, flush).ok()?;
        if status == Status::StreamEnd {
            self.unfinished = None;
        }
        let read_all = context.total_in() - read_before == piece.bytes.len() as u64;
        (status == expected && read_all).then(|| (context.total_out() - written_before) as usize)
    }
}
