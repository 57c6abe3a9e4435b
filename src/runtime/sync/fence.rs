//! A memory fence in two unequal halves: one that costs nothing, for code that runs all the time, and a system call,
//! for code that seldom runs. Together they order as two full fences would.

use std::sync::atomic::{Ordering, compiler_fence, fence};
use std::sync::{LazyLock, Once};

use rustix::thread::{MembarrierCommand, membarrier};

#[derive(Clone, Copy)]
pub(crate) struct AsymmetricFence {
    /// If not, both halves are full fences. A sandbox may forbid the system call.
    has_membarrier: bool,
}

impl AsymmetricFence {
    /// The first call in a process can take some milliseconds.
    pub fn new() -> Self {
        static IS_REGISTERED: LazyLock<bool> =
            LazyLock::new(|| membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok());
        Self { has_membarrier: *IS_REGISTERED }
    }

    /// Whether the light half costs nothing.
    #[inline(always)]
    pub fn is_asymmetric(self) -> bool {
        self.has_membarrier
    }

    #[inline(always)]
    pub fn light(self) {
        if self.has_membarrier { compiler_fence(Ordering::SeqCst) } else { full_fence() }
    }

    /// Briefly interrupts each core on which a thread of this process is running. Returns false if it was forbidden.
    #[must_use]
    pub fn heavy(self) -> bool {
        static WARNING: Once = Once::new();
        fence(Ordering::SeqCst);
        let warn = |cause: &_| WARNING.call_once(|| tracing::warn!("membarrier has become forbidden: {cause}"));
        !self.has_membarrier || membarrier(MembarrierCommand::PrivateExpedited).inspect_err(warn).is_ok()
    }
}

#[cold]
#[inline]
fn full_fence() {
    fence(Ordering::SeqCst);
}
