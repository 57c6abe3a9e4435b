//! Values whose length is known only once they have been written. They are written once, and not measured first.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Write};

use arrayvec::ArrayVec;

use super::Serializer;
use crate::accumulator::Cursor;
use crate::runtime::context::NoBlocking;

const STACK_BYTES: usize = 2048;

thread_local!(static KEPT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// Public only because [`Serializer`] mentions it. Users can neither name nor implement it.
pub trait Unmeasured {
    /// The most that it writes, if that is known.
    fn bound(&self) -> Option<usize> {
        None
    }

    /// Writes the value at the start of `out`, which is as long as the bound, and returns its length.
    fn write_within(&self, _out: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Returns the value's length. `buffer` is empty.
    fn write_to_buffer(&self, buffer: &mut ValueBuffer) -> io::Result<usize>;
}

/// Writes `value` to a buffer, and lends the bytes to `then`. Far beyond `limit` it only counts, and gives the length.
#[inline(always)]
pub(super) fn with_bytes<T>(
    value: &dyn Unmeasured,
    limit: usize,
    then: impl FnOnce(Result<&[u8], usize>) -> T,
) -> io::Result<T> {
    let mut buffer = ValueBuffer { stack: ArrayVec::new(), heap: Vec::new(), spilled: 0, limit };
    let length = value.write_to_buffer(&mut buffer)?;
    let bytes = if buffer.spilled == 0 {
        Ok(&buffer.stack[..length])
    } else {
        buffer.spill(&[])?;
        buffer.heap.get(..length).ok_or(length)
    };
    Ok(then(bytes))
}

pub(crate) fn length_of(value: &dyn Unmeasured) -> io::Result<usize> {
    with_bytes(value, 0, |bytes| bytes.map_or_else(|length| length, <[u8]>::len))
}

/// Holds a small value on the stack, and a larger one in memory that the thread keeps for the next.
#[derive(Debug)]
pub struct ValueBuffer {
    /// The newest bytes.
    stack: ArrayVec<u8, STACK_BYTES>,
    heap: Vec<u8>,
    /// How many bytes came before those. The heap has them all, unless they are more than the limit.
    spilled: usize,
    limit: usize,
}

impl ValueBuffer {
    #[inline]
    #[cfg(feature = "json")]
    pub(crate) fn written(&self) -> usize {
        self.spilled + self.stack.len()
    }

    #[inline]
    fn zeros(&mut self, length: usize) -> io::Result<&mut [u8]> {
        if length <= STACK_BYTES {
            self.stack.extend(std::iter::repeat_n(0, length));
            return Ok(&mut self.stack);
        }
        self.reserve(length)?;
        self.heap.resize(length, 0);
        self.spilled = length;
        Ok(&mut self.heap)
    }

    #[cold]
    fn spill(&mut self, more: &[u8]) -> io::Result<()> {
        self.spilled += self.stack.len() + more.len();
        if self.spilled <= self.limit {
            self.reserve(self.stack.len() + more.len())?;
            self.heap.extend_from_slice(&self.stack);
            self.heap.extend_from_slice(more);
        }
        self.stack.clear();
        Ok(())
    }

    /// The thread's memory is taken out while in use, since the value's own code may send too.
    fn reserve(&mut self, more: usize) -> io::Result<()> {
        if self.heap.capacity() == 0 {
            self.heap = KEPT.try_with(Cell::take).unwrap_or_default();
        }
        Ok(self.heap.try_reserve(more)?)
    }
}

impl Write for ValueBuffer {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stack.try_extend_from_slice(bytes).or_else(|_| self.spill(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for ValueBuffer {
    #[inline]
    fn drop(&mut self) {
        if self.heap.capacity() > 0 {
            self.heap.clear();
            let _ = KEPT.try_with(|kept| kept.set(std::mem::take(&mut self.heap)));
        }
    }
}

/// The value of a [`Record::bounded`](crate::Record::bounded).
#[derive(Clone, Copy)]
pub struct Bounded<F> {
    max: usize,
    write: F,
}

impl<F> Bounded<F> {
    pub(super) fn new(max: usize, write: F) -> Self {
        Self { max, write }
    }
}

impl<F: Fn(&mut [u8]) -> io::Result<usize>> Unmeasured for Bounded<F> {
    #[inline]
    fn bound(&self) -> Option<usize> {
        Some(self.max)
    }

    #[inline]
    fn write_within(&self, out: &mut [u8]) -> io::Result<usize> {
        // An encoder may skip padding, and an earlier record's bytes must not show through.
        out.fill(0);
        self.run(out)
    }

    #[inline]
    fn write_to_buffer(&self, buffer: &mut ValueBuffer) -> io::Result<usize> {
        self.run(buffer.zeros(self.max)?)
    }
}

impl<F: Fn(&mut [u8]) -> io::Result<usize>> Bounded<F> {
    #[inline]
    fn run(&self, zeros: &mut [u8]) -> io::Result<usize> {
        let _no_blocking = NoBlocking::enter();
        match (self.write)(zeros)? {
            length if length <= self.max => Ok(length),
            length => Err(too_long(self.max, length)),
        }
    }
}

#[cold]
fn too_long(max: usize, length: usize) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it had {max} bytes, and said that it wrote {length}"))
}

impl<F: Fn(&mut [u8]) -> io::Result<usize>> Serializer for Bounded<F> {
    fn serialized_len(&self) -> io::Result<Option<usize>> {
        length_of(self).map(Some)
    }

    fn write_to(&self, out: &mut Cursor<'_>) -> io::Result<()> {
        with_bytes(self, usize::MAX, |bytes| out.write_all(bytes.unwrap_or_default()))?
    }

    #[inline]
    fn as_unmeasured(&self) -> Option<&dyn Unmeasured> {
        Some(self)
    }
}

impl<F> fmt::Debug for Bounded<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bounded").field("max", &self.max).finish_non_exhaustive()
    }
}
