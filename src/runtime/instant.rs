//! A moment on the monotonic clock, in one word.
//!
//! A shard adds, subtracts and compares times dozens of times for each batch. The standard type keeps seconds and
//! nanoseconds apart, and makes a call of most of that.

use std::num::NonZeroU64;
use std::ops::{Add, AddAssign, Sub};
use std::sync::LazyLock;
use std::time::{self, Duration};

/// The process's first reading of the clock.
static ORIGIN: LazyLock<time::Instant> = LazyLock::new(time::Instant::now);

/// As [`std::time::Instant`], but arithmetic stops at the ends of its range, 146 years before and after the origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(NonZeroU64);

impl Instant {
    const BITS_MAX: u64 = u64::MAX >> 1;
    const ORIGIN: Self = Self(NonZeroU64::new(1 << 62).unwrap());

    #[inline]
    pub fn now() -> Self {
        Self::ORIGIN + ORIGIN.elapsed()
    }

    #[inline]
    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// Nanoseconds, in 63 bits. Only `None` is 0.
    #[inline(always)]
    pub fn to_bits(instant: Option<Self>) -> u64 {
        instant.map_or(0, |instant| instant.0.get())
    }

    #[inline(always)]
    pub fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    #[inline(always)]
    fn nearest(bits: u64) -> Self {
        Self(NonZeroU64::new(bits.min(Self::BITS_MAX)).unwrap_or(NonZeroU64::MIN))
    }

    /// 0 if `earlier` is later.
    #[inline(always)]
    pub fn nanos_since(self, earlier: Self) -> u64 {
        self.0.get().saturating_sub(earlier.0.get())
    }
}

#[inline(always)]
fn nanos_in(duration: Duration) -> u64 {
    duration.as_nanos().min(Instant::BITS_MAX.into()) as u64
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline(always)]
    fn add(self, duration: Duration) -> Self {
        Self::nearest(self.0.get() + nanos_in(duration))
    }
}

impl AddAssign<Duration> for Instant {
    #[inline(always)]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    #[inline(always)]
    fn sub(self, duration: Duration) -> Self {
        Self::nearest(self.0.get().saturating_sub(nanos_in(duration)))
    }
}

/// Zero if the other is later.
impl Sub for Instant {
    type Output = Duration;

    #[inline(always)]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }
}

impl From<Instant> for time::Instant {
    #[inline]
    fn from(instant: Instant) -> Self {
        match instant < Instant::ORIGIN {
            true => *ORIGIN - (Instant::ORIGIN - instant),
            false => *ORIGIN + (instant - Instant::ORIGIN),
        }
    }
}

/// The first of several times, any of which may be absent.
#[inline(always)]
pub(crate) fn earliest(times: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    // Less one, an absent time wraps around to the greatest, and so needs no branch.
    let least = times.into_iter().map(|time| Instant::to_bits(time).wrapping_sub(1)).fold(u64::MAX, u64::min);
    Instant::from_bits(least.wrapping_add(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_and_counts_as_the_standard_type_does() {
        let (before, start, after) = (time::Instant::now(), Instant::now(), time::Instant::now());
        assert!((before..=after).contains(&time::Instant::from(start)));
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let [forth, back] = [(); 2].map(|()| Duration::from_nanos(rng.u64(..1 << 61) >> rng.u32(..61)));
            let (ours, standard) = (start + forth - back, time::Instant::from(start) + forth - back);
            assert_eq!(time::Instant::from(ours), standard);
            assert_eq!((ours - start, start - ours), (forth.saturating_sub(back), back.saturating_sub(forth)));
        }
    }

    #[test]
    fn arithmetic_stops_at_the_ends() {
        let (first, last) = (Instant::now() - Duration::MAX, Instant::now() + Duration::MAX);
        assert_eq!((first - Duration::MAX, last + Duration::MAX), (first, last));
        assert_eq!([first, last].map(Some).map(Instant::to_bits), [1, u64::MAX >> 1]);
        assert_eq!(time::Instant::from(last) - time::Instant::from(first), last - first);
    }

    #[test]
    fn the_earliest_passes_over_absent_times() {
        let [first, now, last] =
            [Instant::now() - Duration::MAX, Instant::now(), Instant::now() + Duration::MAX].map(Some);
        assert_eq!(earliest([None, last, now, None]), now);
        assert_eq!((earliest([now, first]), earliest([None, last])), (first, last));
        assert_eq!((earliest([None, None]), earliest([])), (None, None));
    }
}
