//! The time of day for records' timestamps.
//!
//! Reading the system's clock for every record took a quarter of a send. The coarse clock is cheap, but up to a tick
//! behind. So a thread reuses its last reading for as long as the processor's cycle counter proves that the millisecond
//! has not ended. The result is exact, and needs no calibration.

use std::cell::Cell;
use std::time::SystemTime;

/// No x86-64 cycle counter runs slower than one tick in this many nanoseconds.
const NANOS_PER_TICK_MAX: u32 = 2;
/// The processor may read its counter a little ahead of the instructions before that.
const MARGIN_NANOS: u32 = 1_000;

#[derive(Clone, Copy)]
struct Reading {
    millis: i64,
    taken_at: u64,
    holds_for: u64,
}

thread_local!(static LAST: Cell<Reading> = const { Cell::new(Reading { millis: 0, taken_at: 0, holds_for: 0 }) });

/// Milliseconds since the Unix epoch.
#[inline]
pub fn unix_millis() -> i64 {
    let (last, now) = (LAST.get(), ticks());
    if now.is_some_and(|now| now.wrapping_sub(last.taken_at) < last.holds_for) { last.millis } else { read(now) }
}

#[inline(never)]
fn read(ticks: Option<u64>) -> i64 {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let nanos_left = (1_000_000 - time.subsec_nanos() % 1_000_000).saturating_sub(MARGIN_NANOS);
    let millis = time.as_millis() as i64;
    LAST.set(Reading { millis, taken_at: ticks.unwrap_or(0), holds_for: (nanos_left / NANOS_PER_TICK_MAX).into() });
    millis
}

#[inline]
fn ticks() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}
