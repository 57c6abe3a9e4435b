//! Chooses the longest linger that keeps 99 records in 100 within a latency budget.
//!
//! A record's latency is its part of the linger, plus an *overhead*: the timer's lateness, the queue, the round trip.
//! The overheads of recent batches say how many records any linger would have made late.

use std::time::Duration;

use crate::runtime::Instant;

/// Lingers and overheads are counted in these parts of the budget.
const STEPS: usize = 32;
/// The overhead grows with the batches, so the linger feels its way up.
const RISE_STEPS_MAX: usize = 4;
const LATE_SHARE_MAX: f32 = 0.01;
const CHOICE_INTERVAL: Duration = Duration::from_millis(10);
/// What was measured counts half after this long, or after so many budgets if that is longer.
const HALF_LIFE: Duration = Duration::from_secs(1);
const HALF_LIFE_BUDGETS: u32 = 100;
/// A linger in which fewer records than this arrive delays each, and saves few requests.
const ARRIVALS_MIN: f32 = 0.5;

pub(in crate::producer::shard) struct Budget {
    budget: Duration,
    /// Records by their overhead in whole steps. The last holds all that were late without any linger.
    records: [f32; STEPS + 1],
    batches: f32,
    seconds: f32,
    linger_steps: usize,
    linger: Duration,
    is_met: bool,
    chosen_at: Option<Instant>,
}

impl Budget {
    pub fn new(budget: Duration) -> Self {
        let (records, linger) = ([0.0; STEPS + 1], Duration::ZERO);
        Self { budget, records, batches: 0.0, seconds: 0.0, linger_steps: 0, linger, is_met: true, chosen_at: None }
    }

    pub fn linger(&self) -> Duration {
        self.linger
    }

    pub fn is_met(&self) -> bool {
        self.is_met
    }

    /// For a batch that is acknowledged now.
    pub fn note(&mut self, records: u32, opened_at: Instant, sealed_at: Instant, now: Instant) {
        let overhead = now - sealed_at.min(opened_at + self.linger);
        let steps = (overhead.div_duration_f32(self.budget) * STEPS as f32) as usize;
        self.records[steps.min(STEPS)] += records as f32;
        self.batches += 1.0;
        let elapsed = now - *self.chosen_at.get_or_insert(opened_at);
        if elapsed >= CHOICE_INTERVAL {
            self.seconds += elapsed.as_secs_f32();
            self.choose();
            let kept = 0.5_f32.powf(elapsed.div_duration_f32(HALF_LIFE.max(self.budget * HALF_LIFE_BUDGETS)));
            self.records.iter_mut().chain([&mut self.batches, &mut self.seconds]).for_each(|it| *it *= kept);
            self.chosen_at = Some(now);
        }
    }

    fn choose(&mut self) {
        let (records, unavoidable) = (self.records.iter().sum::<f32>(), self.late_share(0));
        // The other half of what is left to spend is for what has not been measured yet.
        let is_affordable = |&steps: &usize| self.late_share(steps) <= (unavoidable + LATE_SHARE_MAX) / 2.0;
        let longest = (1..STEPS.min(self.linger_steps + RISE_STEPS_MAX + 1)).rev().find(is_affordable);
        (self.linger_steps, self.is_met) = (longest.unwrap_or(0), unavoidable <= LATE_SHARE_MAX);
        let linger = self.budget / STEPS as u32 * self.linger_steps as u32;
        let is_worthwhile = records * linger.as_secs_f32() >= ARRIVALS_MIN * self.seconds;
        self.linger = if is_worthwhile { linger } else { Duration::ZERO };
    }

    /// A batch's first record waits for the whole linger, and the others arrive evenly during it.
    fn late_share(&self, linger_steps: usize) -> f32 {
        let all = self.records.iter().sum::<f32>();
        let late = (0..).zip(self.records).map(|(overhead, records): (usize, f32)| {
            match (linger_steps + overhead + 1).saturating_sub(STEPS) {
                0 => 0.0,
                excess => {
                    let of_others = (excess as f32 / linger_steps as f32).min(1.0);
                    records * (of_others + (1.0 - of_others) * self.batches / all)
                }
            }
        });
        late.sum::<f32>() / all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUDGET: Duration = Duration::from_millis(2);

    /// Sends at `rate` for `seconds`, with the overhead of each batch in microseconds.
    fn run(budget: &mut Budget, now: &mut Instant, rate: f64, seconds: u64, overhead: impl Fn(u64) -> u64) {
        let end = *now + Duration::from_secs(seconds);
        for batch in 0.. {
            let (linger, overhead) = (budget.linger(), Duration::from_micros(overhead(batch)));
            let records = 1 + (rate * linger.as_secs_f64()) as u32;
            budget.note(records, *now, *now + linger, *now + linger + overhead);
            *now += Duration::from_secs_f64(f64::from(records) / rate);
            if *now >= end {
                return;
            }
        }
    }

    fn linger_after(rate: f64, overhead: impl Fn(u64) -> u64) -> u128 {
        let mut budget = Budget::new(BUDGET);
        run(&mut budget, &mut Instant::now(), rate, 3, overhead);
        budget.linger().as_micros()
    }

    #[test]
    fn the_linger_takes_what_the_round_trip_leaves() {
        assert!((1600..=1700).contains(&linger_after(100_000.0, |_| 300)));
        assert!((400..=500).contains(&linger_after(100_000.0, |_| 1500)));
    }

    #[test]
    fn a_common_slow_answer_counts_and_a_rare_one_does_not() {
        assert!((700..=900).contains(&linger_after(100_000.0, |batch| if batch % 10 == 9 { 1200 } else { 300 })));
        assert!(linger_after(100_000.0, |batch| if batch % 500 == 499 { 1200 } else { 300 }) >= 1600);
    }

    #[test]
    fn sparse_records_do_not_linger() {
        assert_eq!(linger_after(50.0, |_| 300), 0);
    }

    #[test]
    fn a_budget_that_cannot_be_met_stops_the_linger_until_it_can() {
        let (mut budget, mut now) = (Budget::new(BUDGET), Instant::now());
        run(&mut budget, &mut now, 10_000.0, 1, |_| 300);
        run(&mut budget, &mut now, 10_000.0, 1, |_| 2500);
        assert_eq!((budget.is_met(), budget.linger()), (false, Duration::ZERO));
        run(&mut budget, &mut now, 10_000.0, 9, |_| 300);
        assert!(budget.is_met() && budget.linger() > BUDGET / 2);
    }
}
