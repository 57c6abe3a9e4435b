//! The time of day, cheap enough to read for every message.
//!
//! Reading the system's clock each time took a quarter of a send. The coarse clock is cheap, but up to a tick
//! behind. So a thread reuses its last reading for as long as the processor's cycle counter proves that the millisecond
//! has not ended. The result is exact, and needs no calibration.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use super::Instant;

/// The processor may read its counter a little ahead of the instructions before that.
const MARGIN_NANOS: u32 = 1_000;

#[cfg(target_arch = "aarch64")]
macro_rules! system_register {
    ($name:literal) => {{
        let value: u64;
        // SAFETY: Linux lets every process read the counter and its rate, and the instruction touches no memory.
        unsafe { std::arch::asm!(concat!("mrs {}, ", $name), out(reg) value, options(nomem, nostack, preserves_flags)) };
        value
    }};
}

#[derive(Clone, Copy)]
struct Reading {
    millis: i64,
    taken_at: u64,
    holds_for: u64,
}

thread_local!(static LAST: Cell<Reading> = const { Cell::new(Reading { millis: 0, taken_at: 0, holds_for: 0 }) });

/// Gives the time of day of an `Instant`, to logic that reads no clock. It does not follow a clock that is set later.
#[derive(Clone, Copy)]
pub struct WallClock {
    pub instant: Instant,
    pub unix_millis: i64,
}

impl WallClock {
    pub fn now() -> Self {
        Self { instant: Instant::now(), unix_millis: unix_millis() }
    }

    pub fn unix_millis_at(self, instant: Instant) -> i64 {
        let millis = |from: Instant, to: Instant| (to.nanos_since(from) / 1_000_000) as i64;
        self.unix_millis + millis(self.instant, instant) - millis(instant, self.instant)
    }

    /// A time that is more than a century off counts as one that is a century off.
    pub fn instant_at(self, unix_millis: i64) -> Instant {
        let distance = Duration::from_millis(unix_millis.abs_diff(self.unix_millis).min(100 * 365 * 86_400_000));
        if unix_millis < self.unix_millis { self.instant - distance } else { self.instant + distance }
    }
}

#[cfg(test)]
thread_local!(pub static SIMULATED_NOW: Cell<Option<Instant>> = const { Cell::new(None) });

#[cfg(test)]
thread_local!(pub static SIMULATED_UNIX_MILLIS: Cell<Option<i64>> = const { Cell::new(None) });

/// For the users' threads, which no event loop tells the time.
#[inline]
pub fn now() -> Instant {
    #[cfg(test)]
    if let Some(now) = SIMULATED_NOW.get() {
        return now;
    }
    Instant::now()
}

/// Milliseconds since the Unix epoch.
#[inline]
pub fn unix_millis() -> i64 {
    #[cfg(test)]
    if let Some(millis) = SIMULATED_UNIX_MILLIS.get() {
        return millis;
    }
    let (last, now) = (LAST.get(), ticks());
    if now.wrapping_sub(last.taken_at) < last.holds_for { last.millis } else { read(now) }
}

#[cold]
fn read(ticks: u64) -> i64 {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let nanos_left = (1_000_000 - time.subsec_nanos() % 1_000_000).saturating_sub(MARGIN_NANOS);
    let millis = time.as_millis() as i64;
    LAST.set(Reading { millis, taken_at: ticks, holds_for: ticks_within(nanos_left.into()) });
    millis
}

/// The cycle counter, or 0 on a processor whose counter we do not know.
#[inline]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    return system_register!("cntvct_el0");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    0
}

/// A number of ticks that is sure to pass in less than `nanos`.
fn ticks_within(nanos: u64) -> u64 {
    // No x86-64 counter runs slower than 500 MHz. Arm's states its rate, and half of that allows for any drift.
    #[cfg(not(target_arch = "aarch64"))]
    let hertz_min = if cfg!(target_arch = "x86_64") { 500_000_000 } else { 0 };
    #[cfg(target_arch = "aarch64")]
    let hertz_min = system_register!("cntfrq_el0") / 2;
    nanos * hertz_min / 1_000_000_000
}

#[cfg(test)]
#[test]
fn the_time_is_never_stale_and_is_reused() {
    let system = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let (end, mut has_reused) = (system() + 50, false);
    while system() < end || !has_reused && system() < end + 10_000 {
        let (taken_at, before, ours, after) = (LAST.get().taken_at, system(), unix_millis(), system());
        assert!((before..=after).contains(&ours), "{ours} is not from {before} to {after}");
        has_reused |= LAST.get().taken_at == taken_at;
    }
    assert!(has_reused, "the cycle counter spared no reading of the clock");
}
