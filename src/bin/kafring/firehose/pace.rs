//! When each record is due, and which ones have their latency measured.

use std::time::{Duration, Instant};

/// Tracking more records than this would begin to show in the cost that is being measured.
const SAMPLES_PER_SECOND_MAX: f64 = 200_000.0;
/// Flat out, a run gives at least this many samples if it has the records.
const SAMPLES_WANTED: u64 = 20_000;
const STRIDE_MAX: u64 = 1024;

/// When each record is due. A stall does not move these times, so the records that it held back count their whole wait.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub start: Instant,
    pub records_per_second: f64,
    /// This many fall due together, at the time of the first of them.
    pub burst: u64,
}

impl Schedule {
    /// `position` counts from 0 at the start, over all senders.
    pub fn due(&self, position: u64) -> Instant {
        let position = if self.burst > 1 { position - position % self.burst } else { position };
        self.start + Duration::from_secs_f64(position as f64 / self.records_per_second)
    }

    /// Every position below this one is due.
    pub fn due_by(&self, now: Instant) -> u64 {
        let Some(elapsed) = now.checked_duration_since(self.start) else { return 0 };
        let end = ((elapsed.as_secs_f64() * self.records_per_second) as u64).saturating_add(1);
        if self.burst > 1 { end.checked_next_multiple_of(self.burst).unwrap_or(end) } else { end }
    }
}

/// Waking up costs a sender far more CPU than a send does, so it sleeps at least this long and then sends all that is
/// due. That adds at most 2% of the linger to the measured latency.
pub fn shortest_sleep(linger: Duration) -> Duration {
    (linger / 50).min(Duration::from_millis(1))
}

/// One record in this many is tracked.
pub fn sample_stride(records: u64, records_per_second: Option<f64>) -> u64 {
    let flat_out = (records / SAMPLES_WANTED).clamp(1, STRIDE_MAX);
    records_per_second.map_or(flat_out, |rate| ((rate / SAMPLES_PER_SECOND_MAX).ceil() as u64).clamp(1, flat_out))
}

/// Picks one record at random from every `stride`. A fixed gap could fall in step with the batches, and see only
/// the records that open one.
pub struct Sampler {
    stride: u64,
    rng: fastrand::Rng,
    until_sample: u64,
    /// Records of the current stride that follow its sample.
    after_sample: u64,
}

impl Sampler {
    pub fn new(stride: u64, rng: fastrand::Rng) -> Self {
        let mut sampler = Self { stride, rng, until_sample: 0, after_sample: 0 };
        sampler.draw();
        sampler
    }

    #[inline]
    pub fn takes_next(&mut self) -> bool {
        let takes = self.until_sample == 0;
        if takes {
            self.draw();
        } else {
            self.until_sample -= 1;
        }
        takes
    }

    /// Passes over the records before the next sample, `most` at most, and says how many they are.
    pub fn skip(&mut self, most: u64) -> u64 {
        let skipped = self.until_sample.min(most);
        self.until_sample -= skipped;
        skipped
    }

    /// Takes back the end of the last [`Self::skip`], for records that were not sent after all.
    pub fn unskip(&mut self, records: u64) {
        self.until_sample += records;
    }

    fn draw(&mut self) {
        let place = self.rng.u64(..self.stride);
        self.until_sample = self.after_sample + place;
        self.after_sample = self.stride - 1 - place;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stride_gives_one_sample_and_every_place_is_as_likely() {
        let mut sampler = Sampler::new(8, fastrand::Rng::with_seed(3));
        let mut hits = [0; 8];
        for _ in 0..8000 {
            let places: Vec<_> = (0..8).filter(|_| sampler.takes_next()).collect();
            assert_eq!(places.len(), 1);
            hits[places[0]] += 1;
        }
        assert!(hits.iter().all(|count| (900..1100).contains(count)), "{hits:?}");
    }

    #[test]
    fn modest_rates_and_short_runs_track_every_record() {
        assert_eq!(sample_stride(u64::MAX, Some(200_000.0)), 1);
        assert_eq!(sample_stride(30_000, None), 1);
        assert_eq!(sample_stride(10_000_000, Some(1e6)), 5);
        assert_eq!(sample_stride(10_000_000, None), 500);
    }

    #[test]
    fn a_record_is_due_from_its_time_on() {
        let schedule = Schedule { start: Instant::now(), records_per_second: 4.0, burst: 1 };
        assert_eq!(schedule.due(6) - schedule.start, Duration::from_millis(1500));
        assert_eq!(schedule.due_by(schedule.due(6)), 7);
        assert_eq!(schedule.due_by(schedule.due(6) - Duration::from_micros(1)), 6);
    }

    #[test]
    fn a_burst_is_due_all_at_once_and_keeps_the_average_rate() {
        let schedule = Schedule { start: Instant::now(), records_per_second: 4.0, burst: 8 };
        let seconds = [0, 7, 8, 15, 16].map(|position| (schedule.due(position) - schedule.start).as_secs());
        assert_eq!(seconds, [0, 0, 2, 2, 4]);
        let due_by = |millis| schedule.due_by(schedule.start + Duration::from_millis(millis));
        assert_eq!([0, 1999, 2000].map(due_by), [8, 8, 16]);
    }
}
