//! The codecs. A shard owns one compressor, whose contexts and output buffer serve every batch.

mod gzip;
mod lz4;

use std::io::{self, Read};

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
    /// LZ4's fast coder, which has no levels.
    Lz4,
    /// Zstandard at level 3. Needs the `zstd` feature.
    Zstd,
    /// Zstandard at a level from -131072 to 22. Needs the `zstd` feature.
    ZstdLevel(i32),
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
    /// Replaces `plain` with what [`Compressor::compress`] was given.
    pub fn decompress(self, mut input: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
        plain.clear();
        match self {
            Self::None => input.read_to_end(plain),
            Self::Gzip => flate2::bufread::GzDecoder::new(input).read_to_end(plain),
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(input)?.as_slice().read_to_end(plain),
            Self::Lz4 => lz4_flex::frame::FrameDecoder::new(input).read_to_end(plain),
            #[cfg(feature = "zstd")]
            Self::Zstd => zstd::Decoder::with_buffer(input)?.read_to_end(plain),
        }
        .map(drop)
    }
}

/// Each context is made on first use.
#[derive(Default)]
pub(crate) struct Compressor {
    output: Vec<u8>,
    gzip: gzip::Encoder,
    lz4: Option<lz4::Encoder>,
    snappy: Option<Box<snap::raw::Encoder>>,
    #[cfg(feature = "zstd")]
    zstd: Option<zstd::zstd_safe::CCtx<'static>>,
}

impl Compressor {
    /// Returns `None` if the records are better sent plain: because they did not shrink, or because the coder failed.
    pub fn compress(&mut self, compression: Compression, plain: &[u8]) -> Option<(Codec, &[u8])> {
        if compression == Compression::None {
            return None;
        }
        // Snappy's worst case is the largest of the four.
        let room = snap::raw::max_compress_len(plain.len()) + 64;
        if self.output.len() < room {
            self.output.resize(room, 0);
        }
        let out = &mut self.output[..];
        let (codec, length) = match compression {
            Compression::Gzip => (Codec::Gzip, self.gzip.compress(6, plain, out)?),
            Compression::GzipLevel(level) => (Codec::Gzip, self.gzip.compress(level as u32, plain, out)?),
            Compression::Lz4 => (Codec::Lz4, self.lz4.get_or_insert_default().compress(plain, out)?),
            // One bare block, as librdkafka writes it. Every reader takes that as well as Java's chunked form.
            Compression::Snappy => {
                let encoder = self.snappy.get_or_insert_with(|| Box::new(snap::raw::Encoder::new()));
                (Codec::Snappy, encoder.compress(plain, out).ok()?)
            }
            #[cfg(feature = "zstd")]
            Compression::Zstd => (Codec::Zstd, self.zstd.get_or_insert_default().compress(out, plain, 3).ok()?),
            #[cfg(feature = "zstd")]
            Compression::ZstdLevel(level) => {
                (Codec::Zstd, self.zstd.get_or_insert_default().compress(out, plain, level).ok()?)
            }
            _ => return None,
        };
        (length < plain.len()).then(|| (codec, &self.output[..length]))
    }
}
