//! Moves the records in a topic's unassigned partition to their real ones, a batch in each turn, and then closes it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use super::Shard;
use super::batch::Batch;
use super::partition::{Contents, Context, Partition};
use super::partitions::Partitions;
use crate::producer::error::{DeliveryError, Error};
use crate::producer::message::ToControl;
use crate::producer::send::{Assigner, Partitioning, Refused};
use crate::producer::topic::{Admission, SharedTopic, UNASSIGNED, Unassigned};
use crate::runtime::Instant;

/// What a move waits for, or what waits for a move, may be on another shard, which does not say when it is ready.
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(2);
/// Senders are paused if the move takes this many turns more than twice the batches that there were at its start.
const SPARE_TURNS: usize = 16;

pub(super) struct Assignment {
    topic: Arc<SharedTopic>,
    slot: usize,
    turns_left: Option<usize>,
    retry_at: Option<Instant>,
}

impl Assignment {
    pub fn new(topic: Arc<SharedTopic>, slot: usize) -> Self {
        Self { topic, slot, turns_left: None, retry_at: None }
    }

    fn is_due(&mut self, now: Instant) -> bool {
        self.retry_at.take_if(|at| *at <= now);
        let has_begun = |it: &Unassigned| it.described.load(Acquire) > 0 || it.admission() == Admission::Closing;
        self.retry_at.is_none() && self.topic.unassigned.as_ref().is_some_and(has_begun)
    }

    /// Returns whether the partition is closed and empty.
    fn advance(&mut self, partitions: &mut Partitions, rules: &Partitioning, now: Instant) -> bool {
        let (slot, Some(unassigned)) = (self.slot, &self.topic.unassigned) else { return true };
        let (count, is_closing) = (unassigned.described.load(Acquire), unassigned.admission() == Admission::Closing);
        // Stored records are moved within the spool, and go first.
        if !partitions[slot].is_settled()
            || count == 0 && partitions[slot].spooled.as_ref().is_some_and(|it| it.awaits_partitions)
        {
            return false;
        }
        partitions.intake.seal(slot, now);
        partitions.take_sealed(slot, now);
        if count > 0 && !partitions[slot].batches.is_empty() {
            let turns_left = self.turns_left.get_or_insert(2 * partitions[slot].batches.len() + SPARE_TURNS);
            *turns_left = turns_left.saturating_sub(1);
            if *turns_left == 0 {
                unassigned.restrict(Admission::Paused);
            }
            let is_whole = move_batch(slot, Assigner::new(&self.topic, rules, count), partitions);
            self.retry_at = Some(if is_whole { now } else { now + RETRY_AFTER });
        }
        // While it is stopped, the records that follow a failed one must not reach their partitions either.
        let may_close = partitions[slot].batches.is_empty() && (is_closing || partitions[slot].stopped_by.is_none());
        let has_closed = may_close && partitions.intake.close_if_empty(slot);
        partitions[slot].spooled.iter_mut().for_each(|spooled| spooled.awaits_partitions &= !has_closed);
        if has_closed && !is_closing {
            self.topic.reveal_partitions();
        }
        has_closed
    }
}

/// The positions of a batch's records that no partition takes, by their causes.
#[derive(Default)]
pub(super) struct Misplaced(BTreeMap<String, (Error, Vec<u32>)>);

impl Misplaced {
    pub fn add(&mut self, position: u32, cause: Error) {
        self.0.entry(cause.to_string()).or_insert((cause, Vec::new())).1.push(position);
    }

    pub fn fail(self, batch: &Batch, partition: &Partition, context: &mut Context) {
        for (cause, positions) in self.0.into_values() {
            if let Some(failed) = batch.select(|it| positions.binary_search(&it).is_ok(), &mut context.scratch) {
                partition.complete(Contents::Batch(failed), Err(DeliveryError::new(cause, false)), context);
            }
        }
    }
}

/// Returns false if some of the first batch's records have to wait for memory.
fn move_batch(slot: usize, mut assigner: Assigner<'_>, partitions: &mut Partitions) -> bool {
    let (name, is_gapless) = (partitions.topic_of(slot).name.clone(), partitions.topic_of(slot).policy.is_gapless);
    let (partition, context) = partitions.with_context(slot);
    let Some(batch) = partition.batches.pop_front() else { return true };
    let (mut moved, mut failures) = (0, Misplaced::default());
    let mut gap = None;
    for (record, deadline) in batch.copy_records(&name, UNASSIGNED).iter().zip(batch.deadlines()) {
        match assigner.assign(record, deadline, batch.is_tracked()) {
            Ok(place) => place.into_iter().for_each(|place| batch.record_move(moved, place)),
            Err(Refused::NoMemory { .. }) => break,
            Err(Refused::Error(error)) if is_gapless && leaves_gap(&error) => {
                gap = Some(error);
                break;
            }
            Err(Refused::Error(error)) => failures.add(moved, error),
        }
        moved += 1;
    }
    failures.fail(&batch, partition, context);
    let rest = match moved {
        0 => Some(batch),
        _ => batch.select(|it| it >= moved, &mut context.scratch).inspect(Batch::tell_early),
    };
    let Some(rest) = rest else { return true };
    partition.batches.push_front(rest);
    match gap {
        Some(cause) => partition.fail_records(0, &[0], cause, context),
        None => return false,
    }
    true
}

/// A partition that does not exist has no later records, and one that has stopped refuses them itself.
fn leaves_gap(error: &Error) -> bool {
    !matches!(error, Error::InvalidPartition { .. } | Error::PartitionStopped { .. })
}

impl Shard {
    /// Returns when to go on.
    pub(super) fn advance_assignments(&mut self, now: Instant) -> Option<Instant> {
        if self.assignments.is_empty() {
            return None;
        }
        let mut assignments = std::mem::take(&mut self.assignments);
        assignments.retain_mut(|assignment| {
            // The partitions are closed by now, and the spool keeps what the next producer can move.
            let is_too_late = self.closing.is_some() && self.partitions[assignment.slot].spooled.is_some();
            if !assignment.is_due(now) || is_too_late {
                return true;
            }
            let is_done = assignment.advance(&mut self.partitions, &self.partitioning, now);
            self.schedule(assignment.slot, now);
            if is_done {
                self.handle.pool.remove_unassigned();
                self.control.tell(ToControl::Assigned(assignment.topic.name.clone()));
            }
            !is_done
        });
        self.assignments = assignments;
        self.assignments.iter().filter_map(|assignment| assignment.retry_at).min()
    }
}
