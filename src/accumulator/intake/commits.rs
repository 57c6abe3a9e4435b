//! When to look again at sealed batches that lack a commit. A lone commit is a plain store, and rings no doorbell.
//! A sender makes one only if it saw the batch open, but the seal can come before its store.

use std::time::Duration;

use super::Intake;
use crate::runtime::{Instant, earliest};

/// The store is due within nanoseconds, unless its thread has been preempted. So the wait starts short, and doubles.
const WAIT_MIN: Duration = Duration::from_micros(100);
const WAIT_MAX: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct AwaitedCommits {
    /// Each batch's slot and serial. There is at most one for each sender that is at work.
    batches: Vec<(usize, u64)>,
    /// The last wait, or zero if a batch has been added since.
    wait: Duration,
    due: Option<Instant>,
}

impl AwaitedCommits {
    #[cold]
    pub fn add(&mut self, slot: usize, serial: u64) {
        if !self.batches.contains(&(slot, serial)) {
            self.batches.push((slot, serial));
            self.wait = Duration::ZERO;
        }
    }
}

impl Intake {
    /// When to try again for stalled and abandoned batches, for a caller who has just tried.
    pub fn plan_look_for_commits(&mut self, now: Instant) -> Option<Instant> {
        let AwaitedCommits { batches, wait, due } = &mut self.awaited;
        batches.retain(|&(slot, serial)| self.partitions[slot].shared.taken() == serial);
        *due = due.filter(|&due| now < due);
        if batches.is_empty() && self.abandoned.is_empty() {
            *due = None;
        } else if due.is_none() || wait.is_zero() {
            *wait = (*wait * 2).clamp(WAIT_MIN, WAIT_MAX);
            *due = earliest([*due, Some(now + *wait)]);
        }
        *due
    }
}
