//! HdrHistograms that one thread records into while others read.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;

use super::Counter;

/// Two significant digits: each doubling of the value is cut into this many buckets, as in the snapshot.
const STEP_BITS: u32 = 7;
const BUCKETS: usize = ((u32::BITS - STEP_BITS + 1) as usize) << STEP_BITS;

/// The shard's side: the buckets as plain counters. Values above `u32::MAX` count as that.
pub(crate) struct Recorder(Box<[Counter]>);

impl Default for Recorder {
    fn default() -> Self {
        Self((0..BUCKETS).map(|_| Counter::default()).collect())
    }
}

impl Recorder {
    #[inline]
    pub fn record(&self, value: u64, weight: u32) {
        let value = value.min(u32::MAX.into());
        let shift = (value | 1).ilog2().saturating_sub(STEP_BITS);
        self.0[((shift as usize) << STEP_BITS) + (value >> shift) as usize].add(weight.into());
    }

    #[inline]
    pub fn record_micros(&self, duration: Duration, weight: u32) {
        self.record(duration.as_micros() as u64, weight);
    }

    pub fn read(&self) -> Distribution {
        let mut distribution = Distribution::default();
        for (bucket, count) in self.0.iter().map(Counter::get).enumerate().filter(|&(_, count)| count > 0) {
            let shift = (bucket >> STEP_BITS).saturating_sub(1);
            distribution.0.saturating_record_n(((bucket - (shift << STEP_BITS)) as u64) << shift, count);
        }
        distribution
    }
}

/// How a quantity was spread, to two significant digits.
#[derive(Clone)]
pub struct Distribution(Histogram<u64>);

impl Default for Distribution {
    fn default() -> Self {
        Self(Histogram::new_with_max(u32::MAX.into(), 2).expect("constant bounds"))
    }
}

impl Distribution {
    /// How many values were recorded.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// Their mean, or 0 if there are none.
    pub fn mean(&self) -> f64 {
        self.0.mean()
    }

    /// The largest.
    pub fn max(&self) -> u64 {
        self.0.max()
    }

    /// The value that this share of them, from 0 to 1, does not exceed.
    pub fn quantile(&self, quantile: f64) -> u64 {
        self.0.value_at_quantile(quantile)
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.0 += &other.0;
    }
}

impl fmt::Debug for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, p50, p99, max) = (self.count(), self.quantile(0.5), self.quantile(0.99), self.max());
        write!(f, "{{ count: {count}, p50: {p50}, p99: {p99}, max: {max} }}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_equals_a_histogram_that_recorded_the_same_values() {
        let (recorder, mut expected) = (Recorder::default(), Distribution::default());
        let mut rng = fastrand::Rng::with_seed(1);
        let random = (0..10_000).map(|_| u64::from(rng.u32(..) >> rng.u32(..32)));
        for value in random.chain([0, 1, 255, 256, u32::MAX.into()]) {
            recorder.record(value, 3);
            expected.0.record_n(value, 3).unwrap();
        }
        assert!(recorder.read().0 == expected.0);
    }
}
