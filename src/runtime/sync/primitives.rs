//! What the lock-free code is built from. `tests/loom` compiles the same code against loom's versions of these.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicU32, AtomicU64, Ordering};

/// Gives up after about a microsecond, so nothing may depend on the condition's end.
pub(crate) fn spin_while(condition: impl Fn() -> bool) {
    const SPINS_MAX: usize = 32;
    (0..SPINS_MAX).take_while(|_| condition()).for_each(|_| std::hint::spin_loop());
}
