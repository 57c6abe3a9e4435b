//! Wakes a sleeping event loop, with a system call only if it really sleeps.
//!
//! Both sides use read-modify-write operations on one word, so the word's own order decides every race: either the
//! ringer sees the sleep bit and wakes the loop, or the loop's attempt to set that bit fails.

use crate::primitives::{AtomicU32, Ordering};

const NEWS: u32 = 1;
const URGENT_NEWS: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sleep {
    /// Any news wakes the loop.
    Park = 4,
    /// A timer will soon wake the loop anyway, so only urgent news does.
    Doze = 8,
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
        let before = self.state.fetch_or(URGENT_NEWS, Ordering::Release);
        if before == Sleep::Park as u32 || before & !NEWS == Sleep::Doze as u32 {
            (self.wake)();
        }
    }

    /// Call after publishing work that can wait for the end of a doze.
    pub fn nudge(&self) {
        if self.state.fetch_or(NEWS, Ordering::Release) == Sleep::Park as u32 {
            (self.wake)();
        }
    }

    /// The loop calls this before it looks for work. Returns whether anyone has announced some.
    pub fn rise(&self) -> bool {
        self.state.swap(0, Ordering::Acquire) & (NEWS | URGENT_NEWS) != 0
    }

    /// Returns whether the loop may sleep. If not, work has come since it rose.
    pub fn try_sleep(&self, sleep: Sleep) -> bool {
        self.state.compare_exchange(0, sleep as u32, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }
}
