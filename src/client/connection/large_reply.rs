//! A reply on its way into a buffer of the connection's owner. Without TLS, the kernel writes most of it there itself.

use bytes::Bytes;

use crate::runtime::{Buffer, Instant, Io};

/// Shorter replies come in one burst, whatever the link.
const TELLING_BYTES_MIN: usize = 256 << 10;
/// A fast link carries this much in a fifth of a second, so that to wait for it in silence risks no timeout.
const LOW_WATER_MAX: usize = 2 << 20;
const FAST_BYTES_PER_SECOND: f64 = 5.0 * LOW_WATER_MAX as f64;

pub(super) struct LargeReply {
    /// `None` while the socket has it.
    buffer: Option<Buffer>,
    length: usize,
    /// Bytes that the buffer had no room for count too.
    arrived: usize,
    began_at: Instant,
}

impl LargeReply {
    /// `buffer` must have room for no more than `length`.
    pub fn new(length: usize, buffer: Buffer, now: Instant) -> Self {
        Self { buffer: Some(buffer), length, arrived: 0, began_at: now }
    }

    /// Returns the bytes that lie past the reply's end.
    pub fn receive<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (ours, rest) = bytes.split_at(bytes.len().min(self.length - self.arrived));
        self.buffer.iter_mut().for_each(|buffer| buffer.fill_from(ours));
        self.arrived += ours.len();
        rest
    }

    /// On a slow link each piece is news, since it shows that the broker is still there.
    pub fn lend(&mut self, is_link_fast: bool, io: &mut Io) {
        if let Some(mut buffer) = self.buffer.take_if(|buffer| !buffer.room().is_empty()) {
            let low_water = if is_link_fast { buffer.room().len().min(LOW_WATER_MAX) } else { 0 };
            self.buffer = io.receive_into(buffer, low_water);
        }
    }

    pub fn take_back(&mut self, buffer: Buffer) {
        (self.arrived, self.buffer) = (buffer.filled(), Some(buffer));
    }

    pub fn is_over(&self) -> bool {
        self.arrived == self.length
    }

    /// For one that has just ended. `None` if it was too short to tell.
    pub fn shows_fast_link(&self, now: Instant) -> Option<bool> {
        let fast_bytes = (now - self.began_at).as_secs_f64() * FAST_BYTES_PER_SECOND;
        (self.length >= TELLING_BYTES_MIN).then_some(self.length as f64 >= fast_bytes)
    }

    pub fn finish(self) -> Option<Bytes> {
        self.buffer.map(Buffer::freeze)
    }
}

#[cfg(test)]
#[test]
fn only_a_long_reply_that_came_quickly_shows_a_fast_link() {
    use crate::runtime::{BufferPool, sync::Doorbell};
    let (mut pool, start) = (BufferPool::new(4096, Doorbell::new(|| ()).into()).unwrap(), Instant::now());
    for (length, millis, shown) in [(1 << 20, 90, Some(true)), (1 << 20, 110, Some(false)), (100_000, 0, None)] {
        let end = start + std::time::Duration::from_millis(millis);
        assert_eq!(LargeReply::new(length, pool.take(0), start).shows_fast_link(end), shown);
    }
}
