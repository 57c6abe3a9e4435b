//! Gets a whole extent's cache lines at once, by filling it with zeros.
//!
//! A store to part of a line must first fetch the rest. From another die or from memory, that limits a sender to some
//! 10 GB/s however far it asks ahead. A string store overwrites whole lines and fetches none, which is several times as
//! fast. But where the lines are near it is only more work, and nothing says where they are. So a thread that fills
//! extent after extent times both ways, and mostly takes the quicker.

use std::cell::RefCell;
use std::time::{Duration, Instant};

/// A shorter string store fetches its lines after all.
const CLEARED_BYTES_MIN: usize = 16 << 10;
/// A slower sender gives prefetching time enough, and would rather not have one call take a microsecond.
const FILL_TIME_MAX: Duration = Duration::from_micros(50);
/// One extent in so many goes the slower way. It is a prime, so that this does not hit the same part of each batch.
const TRIAL_PERIOD: u32 = 23;
const SMOOTHING_EXTENTS: f32 = 32.0;
/// An extent counts as no slower than this many times the average: its sender may have slept, or lost its core.
const OUTLIER_FACTOR: f32 = 1.5;

/// For a new extent that the thread is about to fill. `partition` is any number that tells its partition from others.
pub(crate) fn clear_if_quicker(extent: &mut [u8], partition: usize) {
    thread_local!(static TIMINGS: RefCell<Timings> = const { RefCell::new(Timings::NONE) });
    let bytes = extent.len();
    if bytes >= CLEARED_BYTES_MIN && TIMINGS.with_borrow_mut(|it| it.should_clear(partition, bytes, Instant::now())) {
        clear(extent);
    }
}

fn clear(bytes: &mut [u8]) {
    // On some processors glibc's `memset` prefers vector stores, which fetch.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it writes the slice and no more, since Rust keeps the direction flag clear.
    unsafe {
        let (start, length) = (bytes.as_mut_ptr(), bytes.len());
        std::arch::asm!("rep stosb", inout("rdi") start => _, inout("rcx") length => _, in("al") 0u8, options(nostack));
    }
    #[cfg(not(target_arch = "x86_64"))]
    bytes.fill(0);
}

struct Timings {
    last: Option<Filling>,
    /// On average, to fill an extent as it comes, and to clear one and fill it.
    nanos_per_byte: [Option<f32>; 2],
    /// How many extents have been timed.
    turn: u32,
}

/// An extent that the thread has begun to fill.
#[derive(Clone, Copy)]
struct Filling {
    partition: usize,
    bytes: usize,
    taken_at: Instant,
    is_cleared: bool,
    /// The one before it was filled quickly, and was the same partition's.
    continues_flood: bool,
}

impl Timings {
    const NONE: Self = Self { last: None, nanos_per_byte: [None; 2], turn: 0 };

    fn should_clear(&mut self, partition: usize, bytes: usize, now: Instant) -> bool {
        let recent = self.last.filter(|last| now - last.taken_at <= FILL_TIME_MAX);
        let filled = recent.filter(|last| last.partition == partition);
        filled.inspect(|&filling| self.note_filled(filling, now));
        // Keyless records move on to another partition now and then. Keyed ones fill many extents at once, and the
        // cache would not keep them all.
        let is_flood = filled.is_some() || recent.is_some_and(|last| last.continues_flood);
        let is_trial = self.turn.is_multiple_of(TRIAL_PERIOD);
        let is_cleared = is_flood && self.is_clearing_quicker() != is_trial;
        self.last = Some(Filling { partition, bytes, taken_at: now, is_cleared, continues_flood: filled.is_some() });
        is_cleared
    }

    fn note_filled(&mut self, filling: Filling, now: Instant) {
        let took = (now - filling.taken_at).as_nanos().max(1) as f32 / filling.bytes as f32;
        let average = self.nanos_per_byte[usize::from(filling.is_cleared)].get_or_insert(took);
        *average += (took.min(*average * OUTLIER_FACTOR) - *average) / SMOOTHING_EXTENTS;
        self.turn = self.turn.wrapping_add(1);
    }

    fn is_clearing_quicker(&self) -> bool {
        matches!(self.nanos_per_byte, [Some(as_it_comes), Some(cleared)] if cleared < as_it_comes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Sender {
        timings: Timings,
        now: Instant,
    }

    impl Sender {
        fn new() -> Self {
            Self { timings: Timings::NONE, now: Instant::now() }
        }

        /// Fills 4,000 extents, and says which share of the second half it has cleared. `nanos` is the time that the nth
        /// takes, if it is cleared or not.
        fn cleared_share(&mut self, partition: fn(usize) -> usize, nanos: impl Fn(usize, bool) -> u64) -> f32 {
            let fill = |&nth: &usize| {
                let is_cleared = self.timings.should_clear(partition(nth), 64 << 10, self.now);
                self.now += Duration::from_nanos(nanos(nth, is_cleared));
                is_cleared
            };
            (0..4000).filter(fill).filter(|&nth| nth >= 2000).count() as f32 / 2000.0
        }
    }

    fn near(_: usize, is_cleared: bool) -> u64 {
        if is_cleared { 8500 } else { 8000 }
    }

    fn far(_: usize, is_cleared: bool) -> u64 {
        if is_cleared { 9500 } else { 12_000 }
    }

    /// Each batch has four extents.
    fn sticky(nth: usize) -> usize {
        nth / 4
    }

    #[test]
    fn a_flood_follows_the_quicker_way_as_that_changes() {
        let mut sender = Sender::new();
        for _ in 0..2 {
            assert!(sender.cleared_share(sticky, near) < 0.1);
            assert!(sender.cleared_share(sticky, far) > 0.9);
        }
    }

    #[test]
    fn a_pause_does_not_count_against_the_way_that_it_meets() {
        let with_pauses = |nth, is_cleared| if is_cleared && nth % 9 == 0 { 45_000 } else { far(nth, is_cleared) };
        assert!(Sender::new().cleared_share(sticky, with_pauses) > 0.9);
    }

    #[test]
    fn nothing_is_cleared_for_partitions_in_turn_or_a_slow_sender() {
        let mut sender = Sender::new();
        sender.cleared_share(sticky, far);
        assert_eq!(sender.cleared_share(|nth| nth % 12, far), 0.0);
        assert_eq!(sender.cleared_share(sticky, |nth, is_cleared| 10 * far(nth, is_cleared)), 0.0);
    }

    #[test]
    fn clearing_stays_within_its_bytes() {
        let mut bytes = vec![1; CLEARED_BYTES_MIN + 2];
        clear(&mut bytes[1..=CLEARED_BYTES_MIN]);
        assert_eq!(bytes, [&[1][..], &[0; CLEARED_BYTES_MIN], &[1]].concat());
    }
}
