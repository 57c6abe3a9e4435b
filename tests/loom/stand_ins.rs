//! The two parts of the runtime that loom cannot see through, in forms that it can.

use std::io;
use std::ops::{Deref, DerefMut};

use loom::sync::atomic::{Ordering, fence};

/// # Safety
///
/// Nothing relies on it here.
pub unsafe trait Zeroable: Default {}

/// loom's atomics cannot be made of zero bytes.
pub struct Table<T>(Vec<T>);

impl<T: Zeroable> Table<T> {
    pub fn new(len: usize) -> io::Result<Self> {
        Ok(Self((0..len).map(|_| T::default()).collect()))
    }

    pub fn prefer_huge_pages(&self) {}
}

impl<T> Deref for Table<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Table<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

/// A light fence orders nothing by itself, and acts as a full fence against a heavy one. Sequentially consistent fences
/// do just that, as long as no other code has any, and none has.
#[derive(Clone, Copy)]
pub struct AsymmetricFence;

impl AsymmetricFence {
    pub fn new() -> Self {
        Self
    }

    pub fn is_asymmetric(self) -> bool {
        true
    }

    pub fn light(self) {
        fence(Ordering::SeqCst);
    }

    pub fn heavy(self) -> bool {
        fence(Ordering::SeqCst);
        true
    }
}
