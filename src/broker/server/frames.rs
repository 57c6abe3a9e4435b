//! Reads request frames into one buffer that is used again and again.

use std::io::{self, Read};
use std::mem;

use bytes::{Bytes, BytesMut};

use crate::broker::model::limits;

/// The buffer grows by this much at a time, so that it follows the bytes that arrive and not the length in the prefix.
const GROWTH_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct FrameReader {
    /// All of it is initialized, so nothing is zeroed twice. The last frame was a slice of it.
    buffer: Bytes,
}

impl FrameReader {
    pub fn read_length(mut stream: impl Read) -> io::Result<usize> {
        let mut prefix = [0; 4];
        stream.read_exact(&mut prefix)?;
        let length = u32::from_be_bytes(prefix) as usize;
        if length > limits::FRAME_BYTES {
            return Err(io::Error::other(format!("a frame of {length} bytes is above {}", limits::FRAME_BYTES)));
        }
        Ok(length)
    }

    /// The buffer is reused if the previous frame has been dropped.
    pub fn read_body(&mut self, mut stream: impl Read, length: usize) -> io::Result<Bytes> {
        let mut buffer: BytesMut = mem::take(&mut self.buffer).try_into_mut().unwrap_or_default();
        let mut filled = 0;
        while filled < length {
            if filled == buffer.len() {
                buffer.resize(length.min(filled + GROWTH_BYTES), 0);
            }
            let end = length.min(buffer.len());
            stream.read_exact(&mut buffer[filled..end])?;
            filled = end;
        }
        self.buffer = buffer.freeze();
        Ok(self.buffer.slice(..length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_share_one_buffer() {
        let mut reader = FrameReader::default();
        let first = reader.read_body(&[1; 100][..], 100).unwrap().as_ptr();
        let second = reader.read_body(&[2; 100][..], 60).unwrap();
        assert_eq!((second.as_ptr(), &second[..]), (first, &[2; 60][..]));
        drop(second);
        assert_eq!(reader.read_body(&[3; 100][..], 100).unwrap().as_ptr(), first);
    }
}
