//! What the lock-free code is built from. `tests/loom` compiles the same code against loom's versions of these.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};
pub(crate) use std::thread::yield_now;

/// The size of a slab. Small, so that memory follows the data and not the number of partitions.
pub(crate) const SLAB_BYTES: usize = 4096;
