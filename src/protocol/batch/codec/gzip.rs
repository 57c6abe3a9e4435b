//! A gzip stream, from a context that is reset and not rebuilt for each batch.

use flate2::{Compress, Compression, FlushCompress, Status};

const WINDOW_BITS: u8 = 15;

/// One context for each level in use.
#[derive(Default)]
pub(super) struct Encoder([Option<Compress>; 10]);

impl Encoder {
    pub fn compress(&mut self, level: u32, plain: &[u8], out: &mut [u8]) -> Option<usize> {
        let context = self.0.get_mut(level as usize)?;
        let context = context.get_or_insert_with(|| Compress::new_gzip(Compression::new(level), WINDOW_BITS));
        context.reset();
        let status = context.compress(plain, out, FlushCompress::Finish).ok()?;
        (status == Status::StreamEnd).then(|| context.total_out() as usize)
    }
}
