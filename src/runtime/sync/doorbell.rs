//! Wakes a sleeping event loop, with a system call only if it really sleeps.
//!
//! Both sides use read-modify-write operations on one word, so the word's own order decides every race: either the
//! ringer sees the sleep bit and wakes the loop, or the loop's attempt to set that bit fails.

use super::primitives::{AtomicU32, Ordering};

const WORK: u32 = 1;
const URGENT_WORK: u32 = 2;

/// What ends a loop's sleep early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WakeOn {
    AnyWork = 4,
    /// For a loop whose timer is so near that other work can wait for it.
    UrgentWork = 8,
}

#[repr(align(128))]
pub(crate) struct Doorbell {
    state: AtomicU32,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl Doorbell {
    /// `wake` must end the loop's current sleep, or its next one if it has not begun.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { state: AtomicU32::new(0), wake: Box::new(wake) }
    }

    /// Call after publishing work that cannot wait.
    pub fn ring(&self) {
        let before = self.state.fetch_or(URGENT_WORK, Ordering::Release);
        if before == WakeOn::AnyWork as u32 || before & !WORK == WakeOn::UrgentWork as u32 {
            (self.wake)();
        }
    }

    /// Call after publishing work that can wait for a timer that is near.
    pub fn ring_lazily(&self) {
        if self.state.fetch_or(WORK, Ordering::Release) == WakeOn::AnyWork as u32 {
            (self.wake)();
        }
    }

    /// The loop calls this before it looks for work. Returns whether anyone has announced some.
    pub fn reset(&self) -> bool {
        self.state.swap(0, Ordering::Acquire) & (WORK | URGENT_WORK) != 0
    }

    /// Returns whether the loop may sleep. If not, work has come since [`Self::reset`].
    pub fn try_sleep(&self, wake_on: WakeOn) -> bool {
        self.state.compare_exchange(0, wake_on as u32, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }
}
