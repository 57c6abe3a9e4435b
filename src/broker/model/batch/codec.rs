//! Decompression up to a limit, accepting only what Kafka's own readers accept.

use std::io::{self, Read};

use bytes::Buf;
use kafka_protocol::ResponseError;

use super::BatchError;
use crate::broker::model::limits::PLAIN_BATCH_BYTES;

const NONE: i16 = 0;
const GZIP: i16 = 1;
const SNAPPY: i16 = 2;
const LZ4: i16 = 3;
pub(super) const ZSTD: i16 = 4;

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_LENGTH: usize = 16;
const LZ4_FLAGS_AT: usize = 4;
const LZ4_INDEPENDENT_BLOCKS: u8 = 0x20;

pub(super) fn decompress<'a>(codec: i16, input: &'a [u8], out: &'a mut Vec<u8>) -> Result<&'a [u8], BatchError> {
    out.clear();
    let result = match codec {
        NONE => return Ok(input),
        GZIP => drain(flate2::bufread::MultiGzDecoder::new(input), out),
        SNAPPY => snappy(input, out),
        LZ4 if input.get(LZ4_FLAGS_AT).is_some_and(|flags| flags & LZ4_INDEPENDENT_BLOCKS == 0) => {
            return Err(BatchError::invalid("lz4 blocks must be independent"));
        }
        LZ4 => drain(lz4_flex::frame::FrameDecoder::new(input), out),
        ZSTD => zstd::Decoder::with_buffer(input).and_then(|decoder| drain(decoder, out)),
        _ => return Err(BatchError::invalid("the codec is unknown")),
    };
    match result {
        Ok(()) => Ok(out),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(BatchError {
            message: Some("the batch is too large once decompressed"),
            ..ResponseError::MessageTooLarge.into()
        }),
        Err(_) => Err(BatchError::invalid("the records cannot be decompressed")),
    }
}

fn drain(decoder: impl Read, out: &mut Vec<u8>) -> io::Result<()> {
    check_size(decoder.take(PLAIN_BATCH_BYTES as u64 + 1).read_to_end(out)?)
}

/// One bare block, or xerial's framing of several.
fn snappy(input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    if !input.starts_with(XERIAL_MAGIC) {
        return snappy_block(input, out);
    }
    let mut rest = input.get(XERIAL_HEADER_LENGTH..).ok_or(io::ErrorKind::UnexpectedEof)?;
    while !rest.is_empty() {
        let length = rest.try_get_u32()? as usize;
        snappy_block(rest.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?, out)?;
    }
    Ok(())
}

fn snappy_block(block: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len();
    let end = start + snap::raw::decompress_len(block)?;
    check_size(end)?;
    out.resize(end, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
    Ok(())
}

fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > PLAIN_BATCH_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}
