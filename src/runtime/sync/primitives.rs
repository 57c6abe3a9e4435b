//! What the lock-free code is built from. `tests/loom` compiles the same code against loom's versions of these.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicU32, AtomicU64, Ordering};
