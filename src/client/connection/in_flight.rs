//! Frames requests, matches replies to them, and says when one is overdue.
//!
//! A broker answers in the order in which it was asked, so only the oldest request has a deadline. Its time starts anew
//! for as long as its bytes are seen to arrive.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;

use super::large_reply::LargeReply;
use crate::client::error::Cause;
use crate::protocol::{Malformed, Reader, Reply};
use crate::runtime::{Buffer, Frame, Instant, Io, Loan, Progress};

const LENGTH_BYTES: usize = 4;
/// Room for the metadata of about 200,000 partitions. Memory is taken as bytes arrive, not as they are announced.
const REPLY_BYTES_MAX: usize = 16 << 20;
/// A leader gives a reason for each record that it refuses, with the topic's name in it.
const REPLY_BYTES_PER_RECORD: usize = 512;
/// How often within a request's time the kernel is asked how far its bytes have come.
const PROGRESS_CHECKS: u32 = 4;

/// The reply that a request calls for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expected {
    Nothing,
    Reply,
    /// One that may speak of each of this many records.
    ReplyAbout(usize),
    /// One that goes into a buffer of the owner's.
    LargeReply,
}

struct Awaited {
    key: ApiKey,
    version: i16,
    correlation: i32,
    expected: Expected,
    /// How long the broker may hold it on purpose.
    wait: Duration,
    loan: Option<Loan>,
}

#[derive(Default)]
pub(super) struct InFlightRequests {
    next_correlation: i32,
    awaited: VecDeque<Awaited>,
    /// Whether the kernel has yet to take the last frame. Its reply can overtake the news that it has.
    is_writing: bool,
    /// When the oldest request's time started. A throttle puts that into the future.
    waiting_since: Option<Instant>,
    /// When the kernel was last asked for the progress, and its answer.
    checked_at: Option<Instant>,
    progress: Option<Progress>,
    /// Some servers answer a request that expects nothing.
    may_get_unasked: bool,
    returned: Option<Frame>,
    received: BytesMut,
    large: Option<LargeReply>,
    /// By the last large reply.
    is_link_fast: bool,
}

impl InFlightRequests {
    pub fn len(&self) -> usize {
        self.awaited.len()
    }

    pub fn is_writing(&self) -> bool {
        self.is_writing
    }

    pub fn is_busy(&self) -> bool {
        self.is_writing || !self.awaited.is_empty()
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        let wait = self.awaited.front().map_or(Duration::ZERO, |oldest| oldest.wait);
        self.waiting_since.filter(|_| self.is_busy()).map(|since| since + wait)
    }

    pub fn allow_wait(&mut self, wait: Duration) {
        self.awaited.back_mut().into_iter().for_each(|newest| newest.wait = wait);
    }

    pub fn restart_time(&mut self, at: Instant) {
        self.waiting_since = self.waiting_since.max(Some(at));
    }

    pub fn progress_check_at(&self, timeout: Duration) -> Option<Instant> {
        self.waiting_since().map(|since| self.checked_at.map_or(since, |at| at.max(since)) + timeout / PROGRESS_CHECKS)
    }

    /// Returns whether to ask the kernel now.
    pub fn begin_progress_check(&mut self, timeout: Duration, now: Instant) -> bool {
        let is_due = self.progress_check_at(timeout).is_some_and(|at| at <= now);
        self.checked_at = if is_due { Some(now) } else { self.checked_at };
        is_due
    }

    pub fn note_progress(&mut self, progress: Progress, now: Instant) {
        let before = self.progress.replace(progress);
        if before.is_some_and(|before| before.has_bytes_left && before.bytes_arrived < progress.bytes_arrived) {
            self.restart_time(now);
        }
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
    pub fn finish(&mut self, mut frame: Frame, expected: Expected, now: Instant) -> Frame {
        let length = (frame.len() - LENGTH_BYTES) as u32;
        frame.bytes[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        let mut header = &frame.bytes[LENGTH_BYTES..];
        let key = ApiKey::try_from(header.get_i16()).expect("`begin` wrote the key");
        let (version, correlation) = (header.get_i16(), header.get_i32());
        if !self.is_busy() {
            self.restart_time(now);
        }
        self.awaited.push_back(Awaited { key, version, correlation, expected, wait: Duration::ZERO, loan: None });
        self.next_correlation = correlation.wrapping_add(1) & i32::MAX;
        self.may_get_unasked |= expected == Expected::Nothing;
        self.is_writing = true;
        frame.will_be_answered = expected != Expected::Nothing;
        frame
    }

    pub fn sent(&mut self) {
        self.is_writing = false;
    }

    /// As [`Self::sent`]. A reply that came before this does not show that all was read, so that loan never ends.
    pub fn lent(&mut self, loan: Loan) {
        self.sent();
        if let Some(newest) = self.awaited.back_mut() {
            newest.loan = Some(loan);
        }
    }

    pub fn drop_loans(&mut self) {
        self.awaited.iter_mut().for_each(|request| request.loan = None);
    }

    /// The lent frame that the last reply was for.
    pub fn take_returned(&mut self) -> Option<Frame> {
        self.returned.take()
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        let rest = self.large.as_mut().map_or(bytes, |large| large.receive(bytes));
        self.received.extend_from_slice(rest);
    }

    pub fn receive_buffer(&mut self, buffer: Buffer) {
        if let Some(large) = &mut self.large {
            large.take_back(buffer);
        }
    }

    /// Starts a large reply if its length has come, and with `direct` lends its buffer to the socket.
    pub fn direct_large(&mut self, buffer_for: impl FnOnce(usize) -> Buffer, direct: Option<&mut Io>, now: Instant) {
        let is_next = self.awaited.front().is_some_and(|oldest| oldest.expected == Expected::LargeReply);
        if is_next && self.large.is_none() && self.received.len() >= LENGTH_BYTES {
            let length = self.received.get_u32() as usize;
            let rest =
                self.large.insert(LargeReply::new(length, buffer_for(length), now)).receive(&self.received).len();
            self.received.advance(self.received.len() - rest);
        }
        if let Some(large) = &mut self.large {
            direct.into_iter().for_each(|io| large.lend(self.is_link_fast, io));
            self.restart_time(now);
        }
    }

    pub fn next_reply(&mut self, now: Instant) -> Result<Option<Reply>, Cause> {
        while self.is_unasked_next() && split_frame(&mut self.received, REPLY_BYTES_MAX)?.is_some() {}
        let body = match self.awaited.front() {
            Some(oldest) if oldest.expected == Expected::LargeReply => {
                let Some(large) = self.large.take_if(|large| large.is_over()) else { return Ok(None) };
                self.is_link_fast = large.shows_fast_link(now).unwrap_or(self.is_link_fast);
                match large.finish() {
                    Some(frame) => strip_header(frame, oldest)?,
                    None => return Ok(None),
                }
            }
            Some(oldest) if oldest.expected != Expected::Nothing => {
                let records = if let Expected::ReplyAbout(records) = oldest.expected { records } else { 0 };
                match split_frame(&mut self.received, REPLY_BYTES_MAX + records * REPLY_BYTES_PER_RECORD)? {
                    Some(frame) => strip_header(frame, oldest)?,
                    None => return Ok(None),
                }
            }
            _ if !self.received.is_empty() && !self.may_get_unasked => {
                return Err(Cause::Malformed("nothing was asked"));
            }
            Some(_) if self.awaited.len() > 1 || !self.is_writing => Bytes::new(),
            _ => return Ok(None),
        };
        self.restart_time(now);
        self.progress = None;
        Ok(self.awaited.pop_front().map(|Awaited { key, version, loan, .. }| {
            self.returned = loan.map(Loan::end);
            Reply { key, version, body }
        }))
    }

    fn is_unasked_next(&self) -> bool {
        let correlation =
            self.received.get(LENGTH_BYTES..).and_then(<[u8]>::first_chunk).map(|&it| i32::from_be_bytes(it));
        let is_asked = |it: &Awaited| Some(it.correlation) == correlation && it.expected != Expected::Nothing;
        self.may_get_unasked && correlation.is_some() && !self.awaited.iter().any(is_asked)
    }
}

fn split_frame(received: &mut BytesMut, limit: usize) -> Result<Option<Bytes>, Cause> {
    let Some(&length) = received.first_chunk() else { return Ok(None) };
    let length = u32::from_be_bytes(length) as usize;
    if length > limit {
        return Err(Cause::Oversized { length, limit });
    }
    if received.len() < LENGTH_BYTES + length {
        return Ok(None);
    }
    received.advance(LENGTH_BYTES);
    let frame = received.split_to(length).freeze();
    if length > REPLY_BYTES_MAX {
        // Or the connection would keep all that memory.
        *received = BytesMut::from(&received[..]);
    }
    Ok(Some(frame))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(requests: &mut InFlightRequests, expected: Expected) {
        let frame = requests.begin(Frame::default(), ApiKey::Produce, 7, "");
        requests.finish(frame, expected, Instant::now());
        requests.sent();
    }

    fn reply(correlation: i32, body: &[u8]) -> Vec<u8> {
        [&(4 + body.len() as u32).to_be_bytes(), &correlation.to_be_bytes(), body].concat()
    }

    #[test]
    fn answers_to_requests_that_expect_none_are_skipped_however_they_are_cut() {
        let stream = [reply(0, b"unasked"), reply(1, b"unasked"), reply(2, b"asked")].concat();
        for piece in 1..=stream.len() {
            let (mut requests, mut bodies) = (InFlightRequests::default(), Vec::new());
            for expected in [Expected::Nothing, Expected::Nothing, Expected::Reply] {
                ask(&mut requests, expected);
            }
            for bytes in stream.chunks(piece) {
                requests.receive(bytes);
                bodies.extend(std::iter::from_fn(|| requests.next_reply(Instant::now()).unwrap()).map(|it| it.body));
            }
            assert_eq!(bodies, ["", "", "asked"]);
        }
    }

    #[test]
    fn a_reply_may_be_as_long_as_its_records_call_for() {
        for (expected, is_taken) in [(Expected::Reply, false), (Expected::ReplyAbout(1000), true)] {
            let mut requests = InFlightRequests::default();
            ask(&mut requests, expected);
            requests.receive(&reply(0, &vec![0; REPLY_BYTES_MAX]));
            assert_eq!(matches!(requests.next_reply(Instant::now()), Ok(Some(_))), is_taken);
        }
    }
}
