//! Values as JSON.

use std::io;

use super::Serializer;
use super::unmeasured::{Unmeasured, ValueBuffer, length_of};
use crate::accumulator::Cursor;
use crate::runtime::context::NoBlocking;

/// Sends a value as JSON. It is serialized once, to the stack, and copied from there. Beyond 2 KiB it goes to a buffer
/// that the thread allocates once and keeps. As a key, or if the record has to wait for memory, it is serialized again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Json<T>(pub T);

impl<T: serde::Serialize> Unmeasured for Json<T> {
    #[inline]
    fn write_to_buffer(&self, buffer: &mut ValueBuffer) -> io::Result<usize> {
        let _no_blocking = NoBlocking::enter();
        serde_json::to_writer(&mut *buffer, &self.0)?;
        Ok(buffer.written())
    }
}

impl<T: serde::Serialize> Serializer for Json<T> {
    fn serialized_len(&self) -> io::Result<Option<usize>> {
        length_of(self).map(Some)
    }

    fn write_to(&self, out: &mut Cursor<'_>) -> io::Result<()> {
        Ok(serde_json::to_writer(out, &self.0)?)
    }

    #[inline]
    fn as_unmeasured(&self) -> Option<&dyn Unmeasured> {
        Some(self)
    }
}
