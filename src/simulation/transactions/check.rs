//! Holds what each transaction was told against what a `read_committed` consumer sees.

use std::collections::BTreeSet;

use super::{Ending, INPUT, TransactionHistory};
use crate::broker::model::{Api, Isolation, Release};
use crate::simulation::history::{History, RecordHistory};
use crate::simulation::plan::{Plan, Severity};
use crate::simulation::record::number_of;
use crate::simulation::world::World;
use crate::{Error, Recovery};

pub(in crate::simulation) fn all(world: &World, plan: &Plan) {
    let history = &*world.history.borrow();
    for (index, transaction) in history.transactions.iter().enumerate() {
        if plan.severity <= Severity::Benign {
            ended_as_asked(plan, history, index);
        }
        if is_committed(history, index) == Some(true) {
            let failure = transaction.offsets_answer.as_ref().and_then(|answer| answer.as_ref().err());
            assert!(failure.is_none(), "transaction {index} committed without its offsets: {failure:?}");
            let failed = records_of(history, index).find(|(_, entry)| entry.failure().is_some());
            assert!(failed.is_none(), "transaction {index} committed without a record: {failed:?}");
        }
        if plan.severity != Severity::Lying {
            is_all_or_nothing(world, plan, index);
        }
    }
}

/// Whether each record of the transaction, and then its offset, can be seen. Records of deleted topics are left out.
pub(in crate::simulation) fn visibility(world: &World, plan: &Plan, index: usize) -> Vec<bool> {
    let history = &*world.history.borrow();
    let committed = |&(topic, _): &(&'static str, _)| {
        let partitions = 0..world.cluster.partition_count(topic).unwrap_or(0);
        partitions.flat_map(move |partition| world.cluster.records(topic, partition, Isolation::Committed))
    };
    let visible: BTreeSet<_> = plan.topics.iter().flat_map(committed).map(|r| number_of(r.timestamp)).collect();
    let deleted = history.old_logs.iter().filter(|log| log.is_final).flat_map(|log| &log.records);
    let deleted: BTreeSet<_> = deleted.map(|stored| number_of(stored.timestamp)).collect();

    let accepted = records_of(history, index).filter(|(_, entry)| entry.accepted_at.is_some());
    let kept = accepted.map(|(number, _)| number).filter(|n| visible.contains(n) || !deleted.contains(n));
    let group = history.transactions[index].group;
    let offset = group.map(|group| world.cluster.committed_offset(group, INPUT, index as u32).is_some());
    kept.map(|number| visible.contains(&number)).chain(offset).collect()
}

fn is_all_or_nothing(world: &World, plan: &Plan, index: usize) {
    let (parts, history) = (visibility(world, plan, index), &*world.history.borrow());
    let Some(&is_visible) = parts.first() else { return };
    let transaction = &history.transactions[index];
    assert!(parts.iter().all(|&part| part == is_visible), "transaction {index} is torn: {parts:?} {transaction:?}");
    match is_committed(history, index) {
        Some(true) => assert!(is_visible, "transaction {index} was committed, but is invisible: {transaction:?}"),
        Some(false) => assert!(!is_visible, "transaction {index} was not committed, but is visible: {transaction:?}"),
        None => {}
    }

    let Some((_, ended_at)) = transaction.ending.filter(|_| is_visible) else { return };
    let is_zombie = history.takeovers.iter().any(|&at| history.transactions[0].began_at < at && at < ended_at);
    assert!(!is_zombie, "transaction {index} was committed after a rival had taken the id");
    let doomed = records_of(history, index).find_map(|(_, entry)| entry.refusal.as_ref()?.recovery());
    assert!(doomed.is_none(), "transaction {index} is visible, though a send was told: {doomed:?}");
}

/// As far as the user knows.
fn is_committed(history: &History, index: usize) -> Option<bool> {
    let TransactionHistory { ending: Some((Ending::Commit, _)), answer, .. } = &history.transactions[index] else {
        return Some(false);
    };
    match answer.as_ref()?.as_ref().map_err(|error| error.recovery().expect("every failure says what to do")) {
        Ok(()) => Some(true),
        Err(Recovery::OutcomeUnknown) => (index + 1 < history.transactions.len()).then_some(true),
        Err(_) => Some(false),
    }
}

/// Faults that pass fail no transaction, but for the two limits that the manual names.
fn ended_as_asked(plan: &Plan, history: &History, index: usize) {
    let cannot_renew = plan.cluster.release == Release::Kafka2_1 && plan.severity != Severity::Calm;
    let may_fence_itself = history
        .late_requests
        .iter()
        .any(|api| [Api::InitProducerId, Api::AddPartitionsToTxn, Api::AddOffsetsToTxn].contains(api));
    let has_culprit =
        |index| records_of(history, index).any(|(_, entry)| entry.failure().is_some() && plan.may_refuse(entry.spec));
    let is_excused = |error: &Error| match error.recovery() {
        Some(Recovery::Abort) => has_culprit(index),
        Some(Recovery::GiveUp | Recovery::OutcomeUnknown) if may_fence_itself || cannot_renew => true,
        // An abort leaves gaps in the sequences, which only a new epoch mends.
        Some(Recovery::GiveUp) => plan.cluster.release == Release::Kafka2_1 && history.has_failures(),
        _ => false,
    };
    let failure = history.transactions[index].answer.as_ref().and_then(|answer| answer.as_ref().err());
    for error in failure.into_iter().chain(&history.failed_begins) {
        assert!(is_excused(error), "transaction {index}, or a begin, failed for no good reason: {error}");
    }
}

fn records_of(history: &History, index: usize) -> impl Iterator<Item = (usize, &RecordHistory)> {
    history.records.iter().enumerate().filter(move |(_, entry)| entry.transaction == Some(index))
}
