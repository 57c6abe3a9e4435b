//! A fixed array whose pages cost nothing until they are first written. In a forked child it is as new.

use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::process::wipe_on_fork;

/// # Safety
///
/// Zero bytes must be a valid value, and the same as the default.
pub(crate) unsafe trait Zeroable: Default {}

pub(crate) struct Table<T> {
    memory: MmapRaw,
    len: usize,
    _items: PhantomData<T>,
}

impl<T: Zeroable> Table<T> {
    pub fn new(len: usize) -> io::Result<Self> {
        const { assert!(align_of::<T>() <= 4096) };
        let bytes = len.checked_mul(size_of::<T>()).ok_or(io::ErrorKind::OutOfMemory)?;
        let memory = MmapOptions::new().len(bytes).map_anon()?.into();
        // SAFETY: zeros are valid items, and what the old ones owned is only leaked.
        unsafe { wipe_on_fork(&memory) };
        Ok(Self { memory, len, _items: PhantomData })
    }

    /// For a table that is read at random. It works without them.
    pub fn prefer_huge_pages(&self) {
        let _ = self.memory.advise(Advice::HugePage);
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping starts at a page, holds `len` items, and began as zeros, which are valid.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for Table<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the table is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_mut_ptr().cast(), self.len) }
    }
}

impl<T> Drop for Table<T> {
    fn drop(&mut self) {
        // SAFETY: as in `deref`, and the items are not used again.
        unsafe { std::ptr::slice_from_raw_parts_mut(self.memory.as_mut_ptr().cast::<T>(), self.len).drop_in_place() };
    }
}
