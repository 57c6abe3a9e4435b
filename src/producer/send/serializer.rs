//! How keys and values become bytes.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;

use super::unmeasured::Unmeasured;
use crate::accumulator::Cursor;

/// A key or a value that can write itself into a batch.
///
/// It is implemented for bytes, strings (UTF-8), numbers (big-endian, as in Java), `Option` (where `None` is null) and
/// references to all those. A large [`Bytes`] value is sent from its own memory, unless it is compressed or encrypted;
/// `bytes` may allocate once to share it.
///
/// A key must be whole before it can be hashed, so one that has to be written goes to the stack first, or to the heap
/// if it is longer than 128 bytes.
///
/// ```
/// use std::io::{self, Write};
///
/// struct Point { x: f32, y: f32 }
///
/// impl kafring::Serializer for Point {
///     fn serialized_len(&self) -> io::Result<Option<usize>> {
///         Ok(Some(8))
///     }
///
///     fn write_to(&self, out: &mut kafring::Cursor<'_>) -> io::Result<()> {
///         out.write_all(&self.x.to_be_bytes())?;
///         out.write_all(&self.y.to_be_bytes())
///     }
/// }
/// ```
pub trait Serializer {
    /// Exactly how many bytes [`write_to`](Self::write_to) will write, or `None` for null.
    fn serialized_len(&self) -> io::Result<Option<usize>>;

    /// Writes the bytes. A failure, a panic or another length fails this record's send, and harms no other record.
    fn write_to(&self, out: &mut Cursor<'_>) -> io::Result<()>;

    /// The bytes, if they exist already. Then they are copied, and the other two methods are not called.
    fn as_serialized(&self) -> Option<&[u8]> {
        None
    }

    /// The bytes, if the producer may keep a reference to them until they have an outcome, and so need not copy them.
    fn as_shared(&self) -> Option<&Bytes> {
        None
    }

    /// As [`as_serialized`](Self::as_serialized), and also for null, and for a number, which goes to `buffer`.
    #[doc(hidden)]
    #[inline(always)]
    fn as_ready<'a>(&'a self, _buffer: Option<&'a mut [u8; 8]>) -> Option<Option<&'a [u8]>> {
        self.as_serialized().map(Some)
    }

    /// For kafring's own values whose length is known only once they are written.
    #[doc(hidden)]
    #[inline(always)]
    fn as_unmeasured(&self) -> Option<&dyn Unmeasured> {
        None
    }
}

macro_rules! as_they_are {
    ($([$($generics:tt)*] $type:ty { $($more:item)? })*) => {$(
        impl<$($generics)*> Serializer for $type {
            fn serialized_len(&self) -> io::Result<Option<usize>> {
                Ok(Some(self.len()))
            }

            fn write_to(&self, out: &mut Cursor<'_>) -> io::Result<()> {
                out.write_all(self.as_ref())
            }

            #[inline]
            fn as_serialized(&self) -> Option<&[u8]> {
                Some(self.as_ref())
            }

            $($more)?
        }
    )*};
}

as_they_are! {
    [] [u8] {}
    [const N: usize] [u8; N] {}
    [] Vec<u8> {}
    [] str {}
    [] String {}
    [] Bytes {
        fn as_shared(&self) -> Option<&Bytes> {
            Some(self)
        }
    }
}

macro_rules! big_endian {
    ($($type:ty)*) => {$(
        impl Serializer for $type {
            #[inline]
            fn serialized_len(&self) -> io::Result<Option<usize>> {
                Ok(Some(size_of::<Self>()))
            }

            #[inline]
            fn write_to(&self, out: &mut Cursor<'_>) -> io::Result<()> {
                out.write_all(&self.to_be_bytes())
            }

            #[inline(always)]
            fn as_ready<'a>(&'a self, buffer: Option<&'a mut [u8; 8]>) -> Option<Option<&'a [u8]>> {
                let bytes = &mut buffer?[..size_of::<Self>()];
                bytes.copy_from_slice(&self.to_be_bytes());
                Some(Some(bytes))
            }
        }
    )*};
}

big_endian!(i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);

/// `$inner` is an `Option` of what `$this` holds.
macro_rules! forward {
    ($([$($bounds:tt)*] $type:ty => |$this:ident| $inner:expr;)*) => {$(
        impl<S: Serializer + $($bounds)*> Serializer for $type {
            #[inline]
            fn serialized_len(&self) -> io::Result<Option<usize>> {
                let $this = self;
                $inner.map_or(Ok(None), S::serialized_len)
            }

            #[inline]
            fn write_to(&self, out: &mut Cursor<'_>) -> io::Result<()> {
                let $this = self;
                $inner.map_or(Ok(()), |inner| S::write_to(inner, out))
            }

            #[inline]
            fn as_serialized(&self) -> Option<&[u8]> {
                let $this = self;
                $inner.and_then(S::as_serialized)
            }

            #[inline]
            fn as_shared(&self) -> Option<&Bytes> {
                let $this = self;
                $inner.and_then(S::as_shared)
            }

            #[inline(always)]
            fn as_ready<'a>(&'a self, buffer: Option<&'a mut [u8; 8]>) -> Option<Option<&'a [u8]>> {
                let $this = self;
                $inner.map_or(Some(None), |inner| S::as_ready(inner, buffer))
            }

            #[inline]
            fn as_unmeasured(&self) -> Option<&dyn Unmeasured> {
                let $this = self;
                $inner.and_then(S::as_unmeasured)
            }
        }
    )*};
}

forward! {
    [?Sized] &S => |this| Some(&**this);
    [?Sized] Box<S> => |this| Some(&**this);
    [?Sized] Arc<S> => |this| Some(&**this);
    [?Sized + ToOwned] Cow<'_, S> => |this| Some(&**this);
    [Sized] Option<S> => |this| this.as_ref();
}

/// The key of a record that has none, and the value of a tombstone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Null;

impl Serializer for Null {
    #[inline]
    fn serialized_len(&self) -> io::Result<Option<usize>> {
        Ok(None)
    }

    fn write_to(&self, _: &mut Cursor<'_>) -> io::Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn as_ready<'a>(&'a self, _: Option<&'a mut [u8; 8]>) -> Option<Option<&'a [u8]>> {
        Some(None)
    }
}

/// The value of a [`Record::in_place`](crate::Record::in_place).
pub struct InPlace<F> {
    length: usize,
    write: Cell<Option<F>>,
}

impl<F> InPlace<F> {
    pub(super) fn new(length: usize, write: F) -> Self {
        Self { length, write: Cell::new(Some(write)) }
    }
}

impl<F: FnOnce(&mut Cursor<'_>) -> io::Result<()>> Serializer for InPlace<F> {
    fn serialized_len(&self) -> io::Result<Option<usize>> {
        Ok(Some(self.length))
    }

    fn write_to(&self, out: &mut Cursor<'_>) -> io::Result<()> {
        self.write.take().ok_or_else(|| io::Error::other("its closure has already run, and failed"))?(out)
    }
}

impl<F> std::fmt::Debug for InPlace<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("InPlace").field("length", &self.length).finish_non_exhaustive()
    }
}
