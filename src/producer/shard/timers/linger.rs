//! The topics whose batches linger alike, and so leave together.

use std::time::Duration;

use super::{Budget, UNNOTICED_MAX};
use crate::producer::settings::{Linger, Priority, TopicPolicy};
use crate::producer::shard::partitions::Partitions;
use crate::runtime::{Instant, earliest};

pub(super) struct LingerGroup {
    rule: Linger,
    priority: Priority,
    pub budget: Option<Box<Budget>>,
    /// How many are open.
    pub topics: usize,
    /// The partitions that have an open batch.
    pub slots: Vec<usize>,
    pub until: Option<Instant>,
}

impl LingerGroup {
    pub fn new(&TopicPolicy { linger: rule, priority, .. }: &TopicPolicy) -> Self {
        let budget = if let Linger::Budget(budget) = rule { Some(Box::new(Budget::new(budget))) } else { None };
        Self { rule, priority, budget, topics: 0, slots: Vec::new(), until: None }
    }

    pub fn suits(&self, policy: &TopicPolicy) -> bool {
        (self.rule, self.priority) == (policy.linger, policy.priority)
    }

    #[inline]
    pub fn linger(&self) -> Duration {
        match self.rule {
            Linger::Fixed(linger) => linger,
            Linger::Budget(_) => self.budget.as_ref().map_or(Duration::ZERO, |budget| budget.linger()),
        }
    }

    pub fn add(&mut self, slot: usize, until: Instant) {
        self.slots.push(slot);
        self.until = earliest([self.until, Some(until)]);
    }

    /// Returns whether it has made the open batches due.
    pub fn end_if_due(&mut self, partitions: &mut Partitions, now: Instant) -> bool {
        if self.until.is_none_or(|until| now < until) {
            return false;
        }
        let oldest = self.slots.iter().filter_map(|&slot| partitions.intake.oldest(slot)).min();
        let until = oldest.map(|opened_at| opened_at + self.linger());
        // The batch that set the timer may have filled and left, and the others may be younger.
        if until.is_some_and(|until| now < until) {
            self.until = until;
            return false;
        }
        // Under a steady flow, keeping the timer going spares the senders from waking us for each new batch.
        self.until = (until.is_some() && self.linger() <= UNNOTICED_MAX).then(|| now + self.linger());
        for &slot in &self.slots {
            partitions[slot].has_lingered = partitions.intake.open_since(slot).is_some();
        }
        true
    }
}
