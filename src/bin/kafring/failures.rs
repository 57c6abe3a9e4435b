//! Counts failed records by cause, so that a million of them take a few lines to explain.

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use indicatif::HumanCount;
use kafring::{Error, Report};

use crate::lock;

/// Messages name sizes and partitions, so there can be any number of different ones.
const CAUSES_MAX: usize = 8;

#[derive(Debug, Default)]
pub struct Failures {
    causes: Mutex<Vec<(String, u64)>>,
    has_timeouts: AtomicBool,
}

impl Failures {
    pub fn add(&self, records: u64, cause: impl Display) {
        let mut causes = lock(&self.causes);
        let mut cause = cause.to_string();
        if causes.len() >= CAUSES_MAX && causes.iter().all(|(known, _)| *known != cause) {
            cause = "other causes".into();
        }
        match causes.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, count)) => *count += records,
            None => causes.push((cause, records)),
        }
    }

    /// For the delivery callback. A delivered batch takes no lock.
    pub fn add_if_failed(&self, report: &Report<'_>) {
        if let Err(error) = report.outcome() {
            self.add(report.record_count().into(), error);
            self.has_timeouts.fetch_or(matches!(error.cause(), Error::TimedOut { .. }), Relaxed);
        }
    }

    pub fn has_timeouts(&self) -> bool {
        self.has_timeouts.load(Relaxed)
    }

    pub fn count(&self) -> u64 {
        lock(&self.causes).iter().map(|(_, count)| count).sum()
    }

    /// Says how many records failed out of all, with a line for each cause.
    pub fn describe(&self, delivered: u64) -> String {
        let (failed, all) = (HumanCount(self.count()), HumanCount(self.count() + delivered));
        let causes: String =
            lock(&self.causes).iter().map(|(cause, count)| format!("\n  {}: {cause}", HumanCount(*count))).collect();
        format!("{failed} of {all} records failed:{causes}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_causes_take_few_lines_and_lose_no_count() {
        let failures = Failures::default();
        (0..1000).for_each(|size| failures.add(2, size % 100));
        let text = failures.describe(5);
        assert_eq!(text.lines().count(), CAUSES_MAX + 2);
        assert!(
            text.starts_with("2,000 of 2,005 records failed:\n  20: 0\n") && text.ends_with("1,840: other causes"),
            "{text}"
        );
    }
}
