//! Wakes a sleeping event loop, with a system call only if it really sleeps.
//!
//! Both sides use read-modify-write operations on one word, so the word's own order decides every race: either the
//! ringer sees the sleep bit and wakes the loop, or the loop's attempt to set that bit fails.
//!
//! A ringer may be stopped between seeing that bit and waking the loop. So the others leave the waking to it only once
//! it has finished, and has said so in the word.

use super::primitives::{AtomicU64, Ordering};

const WORK: u64 = 1;
const URGENT_WORK: u64 = 2;
/// This turn's sleep has been ended.
const WOKEN: u64 = 32;
/// The bits from here up count the loop's turns, so that a late ringer cannot mark a later sleep as ended.
const TURN: u64 = 64;

/// What ends a loop's sleep early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WakeOn {
    AnyWork = 4,
    /// For a loop whose timer is so near that other work can wait for it.
    UrgentWork = 8,
    /// For such a loop that is about to wake anyway: its peers are all busy and will answer, or it gathers work for them.
    WorkThatCannotWait = 16,
}

#[repr(align(128))]
pub(crate) struct Doorbell {
    state: AtomicU64,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl Doorbell {
    /// `wake` must end the loop's current sleep, or its next one if it has not begun.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { state: AtomicU64::new(0), wake: Box::new(wake) }
    }

    /// Call after publishing work that cannot wait.
    pub fn ring(&self) {
        self.announce(
            URGENT_WORK,
            WakeOn::AnyWork as u64 | WakeOn::UrgentWork as u64 | WakeOn::WorkThatCannotWait as u64,
        );
    }

    /// Call after publishing work that should go to a peer at once, unless it would only queue there or more is on its way.
    pub fn ring_unless_about_to_wake(&self) {
        self.announce(URGENT_WORK, WakeOn::AnyWork as u64 | WakeOn::UrgentWork as u64);
    }

    /// Call after publishing work that can wait for a timer that is near.
    pub fn ring_lazily(&self) {
        self.announce(WORK, WakeOn::AnyWork as u64);
    }

    fn announce(&self, work: u64, sleeps_to_end: u64) {
        let before = self.state.fetch_or(work, Ordering::Release);
        if before & sleeps_to_end != 0 && before & WOKEN == 0 {
            (self.wake)();
            // If the word has changed, the worst that follows is one more call.
            let rung = before | work;
            let _ = self.state.compare_exchange(rung, rung | WOKEN, Ordering::Relaxed, Ordering::Relaxed);
        }
    }

    /// The loop calls this before it looks for work. Returns whether anyone has announced some.
    pub fn reset(&self) -> bool {
        self.state.swap(self.turn().wrapping_add(TURN), Ordering::Acquire) & (WORK | URGENT_WORK) != 0
    }

    /// Returns whether the loop may sleep. If not, work has come since [`Self::reset`].
    pub fn try_sleep(&self, wake_on: WakeOn) -> bool {
        let turn = self.turn();
        self.state.compare_exchange(turn, turn | wake_on as u64, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    /// Only the loop changes these bits.
    fn turn(&self) -> u64 {
        self.state.load(Ordering::Relaxed) & !(TURN - 1)
    }
}
