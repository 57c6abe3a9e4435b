//! Lets full batches that come fast share a wake-up and a request.
//!
//! A shard that keeps up would be woken for each of them, and again for its reply. That is nearly half of its time.

use std::time::Duration;

use crate::runtime::Instant;

/// A full batch waits for at most this part of the linger.
const LINGER_DIVISOR: u32 = 8;
/// A request's worth. More would only leave the cache.
const GATHERED_BYTES_MAX: usize = 1 << 20;
/// Nor is more than this part of the pool gathered, so that memory does not run short for it.
const POOL_DIVISOR: usize = 16;

/// The batches of one turn that a flow of records has filled.
#[derive(Clone, Copy, Default)]
pub(in crate::producer::shard) struct FullBatches {
    count: u32,
    bytes: usize,
}

impl FullBatches {
    /// A record that fills a batch by itself does not count: its sender may be waiting for the outcome.
    #[inline]
    pub fn note(&mut self, records: u32, bytes: usize, batch_bytes_max: usize) {
        if records > 1 && bytes > batch_bytes_max / 2 {
            (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
        }
    }
}

#[derive(Default)]
pub(super) struct Gathering {
    bytes_max: usize,
    /// When the shard last took full batches.
    taken_at: Option<Instant>,
    until: Option<Instant>,
}

impl Gathering {
    pub fn new(pool_bytes: usize) -> Self {
        Self { bytes_max: GATHERED_BYTES_MAX.min(pool_bytes / POOL_DIVISOR), ..Self::default() }
    }

    /// Until when the batches that fill need not wake the shard, which has just taken the `full` ones.
    pub fn until(&mut self, full: FullBatches, linger: Duration, now: Instant) -> Option<Instant> {
        if full.count > 0 {
            self.until = self.taken_at.replace(now).and_then(|before| {
                let took = (now - before).as_secs_f64();
                let wait =
                    (took * self.bytes_max as f64 / full.bytes as f64).min((linger / LINGER_DIVISOR).as_secs_f64());
                // To wait for one batch would gain nothing.
                (wait >= 2.0 * took / f64::from(full.count)).then(|| now + Duration::from_secs_f64(wait))
            });
        }
        self.until.filter(|&until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCH_BYTES: usize = 256 << 10;

    fn batches(count: u32, records: u32, bytes: usize) -> FullBatches {
        let mut full = FullBatches::default();
        (0..count).for_each(|_| full.note(records, bytes, BATCH_BYTES));
        full
    }

    /// In microseconds, after `full` batches have come twice, `micros` apart.
    fn wait(full: FullBatches, micros: u64, linger_millis: u64, pool_bytes: usize) -> Option<u64> {
        let (mut gathering, linger) = (Gathering::new(pool_bytes), Duration::from_millis(linger_millis));
        let start = Instant::now();
        assert_eq!(gathering.until(full, linger, start), None);
        let now = start + Duration::from_micros(micros);
        let until = gathering.until(full, linger, now)?;
        // A turn without such batches neither ends the wait nor prolongs it.
        assert_eq!(gathering.until(FullBatches::default(), linger, now + (until - now) / 2), Some(until));
        assert_eq!(gathering.until(FullBatches::default(), linger, until), None);
        Some(((until - now).as_secs_f64() * 1e6).round() as u64)
    }

    #[test]
    fn the_wait_is_for_a_requests_worth_or_a_part_of_the_linger_or_of_the_pool() {
        let one = batches(1, 100, BATCH_BYTES);
        assert_eq!(wait(one, 50, 5, 32 << 20), Some(200));
        assert_eq!(wait(one, 300, 5, 32 << 20), Some(625));
        assert_eq!(wait(batches(3, 100, BATCH_BYTES), 900, 5, 32 << 20), Some(625));
        assert_eq!(wait(one, 50, 5, 12 << 20), Some(150));
    }

    #[test]
    fn there_is_none_unless_two_batches_would_fill_in_it() {
        let one = batches(1, 100, BATCH_BYTES);
        assert_eq!(wait(one, 320, 5, 32 << 20), None);
        assert_eq!(wait(one, 50, 0, 32 << 20), None);
        assert_eq!(wait(one, 50, 5, 4 << 20), None);
        assert_eq!(wait(one, u64::from(u32::MAX) << 20, 5, 32 << 20), None);
    }

    #[test]
    fn nor_for_batches_of_one_record_or_those_that_a_linger_has_ended() {
        assert_eq!(wait(batches(1, 1, BATCH_BYTES), 50, 5, 32 << 20), None);
        assert_eq!(wait(batches(100, 10, 1000), 50, 5, 32 << 20), None);
    }
}
