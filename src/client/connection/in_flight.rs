//! Frames requests, and matches replies to them. A broker answers in the order in which it was asked.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;

use crate::client::error::{Cause, REPLY_BYTES_MAX};
use crate::protocol::{Malformed, Reader, Reply};
use crate::runtime::Frame;

const LENGTH_BYTES: usize = 4;

struct Awaited {
    key: ApiKey,
    version: i16,
    correlation: i32,
    expects_reply: bool,
    deadline: Instant,
}

#[derive(Default)]
pub(super) struct InFlightRequests {
    next_correlation: i32,
    awaited: VecDeque<Awaited>,
    /// The deadline of the frame that the kernel has not taken yet. Its reply can overtake the news that it has.
    writing: Option<Instant>,
    received: BytesMut,
}

impl InFlightRequests {
    pub fn len(&self) -> usize {
        self.awaited.len()
    }

    pub fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.deadline().is_some()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.awaited.front().map(|oldest| oldest.deadline).or(self.writing)
    }

    pub fn postpone_deadlines(&mut self, until: Instant) {
        let deadlines = self.awaited.iter_mut().map(|awaited| &mut awaited.deadline);
        deadlines.chain(&mut self.writing).for_each(|deadline| *deadline = until.max(*deadline));
    }

    pub fn begin(&self, mut frame: Frame, key: ApiKey, version: i16, client_id: &str) -> Frame {
        let out = &mut frame.bytes;
        out.put_u32(0);
        out.put_i16(key as i16);
        out.put_i16(version);
        out.put_i32(self.next_correlation);
        out.put_i16(client_id.len() as i16);
        out.put_slice(client_id.as_bytes());
        if key.request_header_version(version) >= 2 {
            out.put_u8(0);
        }
        frame
    }

    /// Fills in the length of a frame from [`Self::begin`], and starts to await its reply.
    pub fn finish(&mut self, mut frame: Frame, expects_reply: bool, deadline: Instant) -> Frame {
        let length = (frame.len() - LENGTH_BYTES) as u32;
        frame.bytes[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        let mut header = &frame.bytes[LENGTH_BYTES..];
        let key = ApiKey::try_from(header.get_i16()).expect("`begin` wrote the key");
        let (version, correlation) = (header.get_i16(), header.get_i32());
        self.awaited.push_back(Awaited { key, version, correlation, expects_reply, deadline });
        self.next_correlation = correlation.wrapping_add(1) & i32::MAX;
        self.writing = Some(deadline);
        frame
    }

    pub fn sent(&mut self) {
        self.writing = None;
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.received.extend_from_slice(bytes);
    }

    pub fn next_reply(&mut self) -> Result<Option<Reply>, Cause> {
        let body = match self.awaited.front() {
            Some(oldest) if oldest.expects_reply => match split_frame(&mut self.received)? {
                Some(frame) => strip_header(frame, oldest)?,
                None => return Ok(None),
            },
            _ if !self.received.is_empty() => return Err(Cause::Malformed("nothing was asked")),
            Some(_) if self.awaited.len() > 1 || !self.is_writing() => Bytes::new(),
            _ => return Ok(None),
        };
        Ok(self.awaited.pop_front().map(|Awaited { key, version, .. }| Reply { key, version, body }))
    }
}

fn split_frame(received: &mut BytesMut) -> Result<Option<Bytes>, Cause> {
    let Some(&length) = received.first_chunk() else { return Ok(None) };
    let length = u32::from_be_bytes(length) as usize;
    if length > REPLY_BYTES_MAX {
        return Err(Cause::Oversized(length));
    }
    if received.len() < LENGTH_BYTES + length {
        return Ok(None);
    }
    received.advance(LENGTH_BYTES);
    Ok(Some(received.split_to(length).freeze()))
}

fn strip_header(mut frame: Bytes, request: &Awaited) -> Result<Bytes, Malformed> {
    let mut reader = Reader::new(&frame, request.key.response_header_version(request.version) >= 1);
    if reader.i32()? != request.correlation {
        return Err(Malformed("it answers another request"));
    }
    reader.skip_tags()?;
    frame.advance(frame.len() - reader.rest().len());
    Ok(frame)
}
