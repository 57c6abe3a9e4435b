//! The codecs. A shard owns one compressor, whose contexts and output buffer serve every batch.

mod decompressor;
mod gzip;
mod lz4;
#[cfg(test)]
pub(super) mod samples;
mod snappy;
#[cfg(test)]
mod tests;
#[cfg(feature = "zstd")]
mod zstd;

use std::io::{self, Read};

pub(crate) use decompressor::{DecompressError, Decompressor};

/// How batches are compressed (`compression.type`). A batch that does not shrink is sent plain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    #[default]
    None,
    /// gzip at level 6.
    Gzip,
    /// gzip at a level from 1 to 9.
    GzipLevel(i32),
    /// Snappy.
    Snappy,
    /// LZ4, from kafring's own fast coder, which is tuned for structured records. It has no levels.
    Lz4,
    /// Zstandard at level 3. Needs the `zstd` feature.
    Zstd,
    /// Zstandard at a level from -131072 to 22. Needs the `zstd` feature.
    ZstdLevel(i32),
    /// LZ4, from the coder of the `lz4_flex` crate. The format is that of [`Lz4`](Self::Lz4). Batches of structured
    /// records tend to come out larger, and those of prose a little smaller.
    Lz4Flex,
}

/// The low bits of a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    #[cfg(feature = "zstd")]
    Zstd = 4,
}

impl Codec {
    /// `None` if there is no coder to run.
    fn of(compression: Compression) -> Option<Self> {
        match compression {
            Compression::None => None,
            Compression::Gzip | Compression::GzipLevel(_) => Some(Self::Gzip),
            Compression::Snappy => Some(Self::Snappy),
            Compression::Lz4 | Compression::Lz4Flex => Some(Self::Lz4),
            #[cfg(feature = "zstd")]
            Compression::Zstd | Compression::ZstdLevel(_) => Some(Self::Zstd),
            #[cfg(not(feature = "zstd"))]
            Compression::Zstd | Compression::ZstdLevel(_) => None,
        }
    }

    /// `None` if this build does not have it.
    pub fn numbered(number: u8) -> Option<Self> {
        use Compression::*;
        let mut all = [Gzip, Snappy, Lz4, Zstd].into_iter().filter_map(Self::of).chain([Self::None]);
        all.find(|&codec| codec as u8 == number)
    }

    /// Replaces `plain` with what [`Compressor::compress`] was given.
    pub fn decompress(self, mut input: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
        plain.clear();
        match self {
            Self::None => input.read_to_end(plain),
            Self::Gzip => flate2::bufread::GzDecoder::new(input).read_to_end(plain),
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(input)?.as_slice().read_to_end(plain),
            Self::Lz4 => lz4_flex::frame::FrameDecoder::new(input).read_to_end(plain),
            #[cfg(feature = "zstd")]
            Self::Zstd => ::zstd::Decoder::with_buffer(input)?.read_to_end(plain),
        }
        .map(drop)
    }
}

/// Some of a batch's plain bytes. Each coder's `write` takes the pieces in order, and returns how many bytes it wrote.
#[derive(Clone, Copy)]
struct Piece<'a> {
    bytes: &'a [u8],
    batch_bytes: usize,
    is_first: bool,
    is_last: bool,
}

/// How far a batch has come.
struct Progress {
    compression: Compression,
    codec: Codec,
    plain_bytes: usize,
    read: usize,
    written: usize,
}

/// Compresses one batch at a time: at once, or in steps between which the caller can do other work. Each context is
/// made on first use.
#[derive(Default)]
pub(crate) struct Compressor {
    /// `None` between batches, and once a coder has failed.
    progress: Option<Progress>,
    output: Vec<u8>,
    gzip: gzip::Encoder,
    lz4: lz4::Encoder,
    snappy: snappy::Encoder,
    #[cfg(feature = "zstd")]
    zstd: zstd::Encoder,
}

impl Compressor {
    /// The most plain bytes to give `write` between two looks at the sockets, so that a step takes roughly 100 to 150
    /// microseconds at the default levels on JSON.
    pub fn step_bytes(compression: Compression) -> usize {
        match compression {
            Compression::Gzip | Compression::GzipLevel(_) => gzip::STEP_BYTES,
            Compression::Snappy => snappy::STEP_BYTES,
            Compression::Lz4 => lz4::STEP_BYTES,
            Compression::Lz4Flex => lz4::FLEX_STEP_BYTES,
            #[cfg(feature = "zstd")]
            Compression::Zstd | Compression::ZstdLevel(_) => zstd::STEP_BYTES,
            // There is no work to divide, and no batch is larger than this.
            _ => i32::MAX as usize,
        }
    }

    /// A whole batch in one step. Like [`begin`](Self::begin), it forgets any batch that was under way.
    pub fn compress(&mut self, compression: Compression, plain: &[u8]) -> Option<(Codec, &[u8])> {
        self.begin(compression, plain.len());
        self.write(plain);
        self.finish()
    }

    /// Starts a batch of `plain_bytes`, and forgets any that was under way.
    pub fn begin(&mut self, compression: Compression, plain_bytes: usize) {
        self.progress =
            Codec::of(compression).map(|codec| Progress { compression, codec, plain_bytes, read: 0, written: 0 });
        // Snappy's worst case is the largest of the four.
        let room = snap::raw::max_compress_len(plain_bytes) + 64;
        if self.progress.is_some() && self.output.len() < room {
            self.output.resize(room, 0);
        }
    }

    /// Compresses the batch's next bytes. Pieces shorter than [`step_bytes`](Self::step_bytes) cost ratio.
    pub fn write(&mut self, piece: &[u8]) {
        if !piece.is_empty() {
            self.progress = self.progress.take().and_then(|progress| self.advance(progress, piece));
        }
    }

    /// Returns `None` if the records are better sent plain: because they did not shrink, or because the coder failed.
    /// Pieces that do not add up to the size given to [`begin`](Self::begin) count as a failure.
    pub fn finish(&mut self) -> Option<(Codec, &[u8])> {
        let Progress { codec, plain_bytes, read, written, .. } = self.progress.take()?;
        (read == plain_bytes && written < plain_bytes).then(|| (codec, &self.output[..written]))
    }

    fn advance(&mut self, progress: Progress, bytes: &[u8]) -> Option<Progress> {
        let Progress { compression, plain_bytes, read, written, .. } = progress;
        let unread = (plain_bytes - read).checked_sub(bytes.len())?;
        let piece = Piece { bytes, batch_bytes: plain_bytes, is_first: read == 0, is_last: unread == 0 };
        let out = &mut self.output[written..];
        let added = match compression {
            Compression::Gzip => self.gzip.write(gzip::DEFAULT_LEVEL, piece, out),
            Compression::GzipLevel(level) => self.gzip.write(level, piece, out),
            Compression::Snappy => self.snappy.write(piece, &mut self.output, written),
            Compression::Lz4 => self.lz4.write(piece, out),
            Compression::Lz4Flex => self.lz4.write_with_flex(piece, out),
            #[cfg(feature = "zstd")]
            Compression::Zstd => self.zstd.write(zstd::DEFAULT_LEVEL, piece, out),
            #[cfg(feature = "zstd")]
            Compression::ZstdLevel(level) => self.zstd.write(level, piece, out),
            _ => None,
        }?;
        Some(Progress { read: read + bytes.len(), written: written + added, ..progress })
    }
}
