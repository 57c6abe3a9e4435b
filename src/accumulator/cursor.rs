//! Writes through a claim's range, from one extent into the next.

use std::{fmt, io, mem};

use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut, Bytes};

use super::memory::flag;
use super::{Pool, SLAB_BYTES};
use crate::runtime::sync::primitives::Ordering::Relaxed;

/// Where a [`Serializer`](crate::Serializer) writes: straight into the memory that the kernel will send from.
///
/// It is an [`io::Write`] and a [`BufMut`], with room for exactly the length that the serializer declared. Writing
/// more does not panic; it fails the send.
pub struct Cursor<'a> {
    /// The unwritten part of the range in the current extent.
    chunk: &'a mut [u8],
    slabs: Option<Slabs<'a>>,
    /// How much more may be written. Never more than the range has left.
    room: usize,
    /// How much was refused for lack of room.
    excess: usize,
}

struct Slabs<'a> {
    pool: &'a Pool,
    head: u32,
    current: u32,
    /// The length of the range beyond the current extent.
    beyond: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn over(buffer: &'a mut [u8]) -> Self {
        Self { room: buffer.len(), chunk: buffer, slabs: None, excess: 0 }
    }

    /// # Safety
    ///
    /// For `'a`, the caller must have the sole right to the `length` bytes from `offset` in `extent` on, along its
    /// links.
    pub(super) unsafe fn over_slabs(pool: &'a Pool, head: u32, extent: u32, offset: usize, length: usize) -> Self {
        let here = length.min(pool.extent(extent, 0).capacity - offset);
        // SAFETY: the caller's range, cut off at the extent's end.
        let chunk = unsafe { std::slice::from_raw_parts_mut(pool.bytes(extent).add(offset), here) };
        let slabs = Slabs { pool, head, current: extent, beyond: length - here };
        Self { chunk, slabs: Some(slabs), room: length, excess: 0 }
    }

    /// Lets `write` fill the next `length` bytes and no more. Returns its result and how much it tried to write.
    #[inline]
    pub(crate) fn confine<T>(&mut self, length: usize, write: impl FnOnce(&mut Self) -> T) -> (T, usize) {
        let length = length.min(self.room);
        let after = mem::replace(&mut self.room, length) - length;
        let result = write(self);
        let written = length - self.room;
        self.room += after;
        (result, written.saturating_add(mem::take(&mut self.excess)))
    }

    /// Leaves a gap for `value`, which will be sent from its own memory. A value that is no longer than a slab is
    /// copied.
    pub(crate) fn attach(&mut self, value: &Bytes) {
        self.refill();
        let Some(slabs) = self.slabs.as_ref().filter(|_| (SLAB_BYTES + 1..=self.room).contains(&value.len())) else {
            return self.put_slice(value);
        };
        let position = self.chunk.as_ptr().addr() - slabs.pool.bytes(0).addr();
        // SAFETY: the value is longer than a slab, so our range reaches to the end of the one in which it starts.
        unsafe { slabs.pool.attachment((position / SLAB_BYTES) as u32).set(position % SLAB_BYTES, value.clone()) };
        slabs.pool.slab(slabs.head).head.commits.fetch_or(flag::ATTACHED, Relaxed);
        self.fill(value.len(), |_| {});
    }

    /// Moves on to the next extent if this one is used up.
    fn refill(&mut self) {
        if let Some(slabs) = self.slabs.as_mut().filter(|slabs| self.chunk.is_empty() && slabs.beyond > 0) {
            slabs.current = slabs.pool.extent(slabs.current, 0).next;
            let here = slabs.beyond.min(slabs.pool.extent(slabs.current, 0).capacity);
            slabs.beyond -= here;
            // SAFETY: the next part of the range that `over_slabs` was given.
            self.chunk = unsafe { std::slice::from_raw_parts_mut(slabs.pool.bytes(slabs.current), here) };
        }
    }

    /// Hands the next `length` bytes to `write`, an extent's part at a time; or none of them, if they do not all fit.
    #[inline]
    fn fill(&mut self, mut length: usize, mut write: impl FnMut(&mut [u8])) {
        if length > self.room {
            self.excess = self.excess.saturating_add(length);
            return;
        }
        self.room -= length;
        while length > self.chunk.len() {
            length -= self.chunk.len();
            write(mem::take(&mut self.chunk));
            self.refill();
        }
        let (part, rest) = mem::take(&mut self.chunk).split_at_mut(length);
        self.chunk = rest;
        write(part);
    }
}

// SAFETY: `chunk_mut` returns only unwritten bytes of our range, and is empty only when `remaining_mut` is 0.
unsafe impl BufMut for Cursor<'_> {
    #[inline]
    fn remaining_mut(&self) -> usize {
        self.room
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        self.fill(count, |_| {});
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.refill();
        let length = self.chunk.len().min(self.room);
        UninitSlice::new(&mut self.chunk[..length])
    }

    #[inline]
    fn put_slice(&mut self, mut source: &[u8]) {
        self.fill(source.len(), |part| source.copy_to_slice(part));
    }

    /// The source is never lent the slab, in which it could read or leave an earlier record's bytes.
    fn put<T: Buf>(&mut self, mut source: T) {
        while let (chunk @ [_, ..], 0) = (source.chunk(), self.excess) {
            self.put_slice(chunk);
            source.advance(chunk.len());
        }
    }

    fn put_bytes(&mut self, value: u8, count: usize) {
        self.fill(count, |part| part.fill(value));
    }
}

impl io::Write for Cursor<'_> {
    #[inline]
    fn write(&mut self, source: &[u8]) -> io::Result<usize> {
        self.put_slice(source);
        if self.excess > 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(source.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Cursor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("room", &self.room).finish_non_exhaustive()
    }
}
