//! Holds what the user was told against the logs. Call it after the close.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use super::history::{History, Log, RecordHistory, RecordOutcome};
use super::plan::{Plan, Severity};
use super::record::number_of;
use super::world::World;
use super::{ms, service, transactions};
use crate::broker::model::millis;
use crate::{Acks, DeliveryError, Error};

/// How late a deadline may be kept: expiry is swept every few milliseconds, and threads take time to wake.
pub(super) const SLACK: Duration = ms(8);

/// How early a deadline may be: a sleeping shard dates a batch back, and seals it only at its next sweep.
const UNNOTICED: Duration = ms(16);

pub(super) fn all(world: &mut World, plan: &Plan) {
    if plan.is_transactional() {
        // The coordinator aborts what was left open, and then writes the markers.
        for _ in 0..2 {
            world.run_for(world.settings.transaction_timeout);
            world.cluster.advance(millis(world.now()));
        }
        transactions::check::all(world, plan);
    }
    let (world, history) = (&*world, &*world.history.borrow());
    // A sender that outlasts its shard keeps its batch's slabs, until the pool itself is freed.
    let has_outlasted = history.unnamed_failures > 0 || history.has_stalled_in_close;
    assert!(world.bytes_in_use() == 0 || has_outlasted, "slabs are missing");
    outcomes_came_in_time(world, history);
    flushes_told_the_truth(plan, history);
    if plan.severity <= Severity::Benign {
        only_culprits_failed(plan, history, 0);
    }
    failures_had_their_chance(world, history);
    service::each_token_came_back_once(history);
    service::deadlines_were_kept(world, history);
    if plan.severity != Severity::Lying {
        let current: Vec<_> = plan.topics.iter().flat_map(|(topic, _)| world.logs(topic)).collect();
        let logs: Vec<_> = history.old_logs.iter().chain(&current).collect();
        logs.iter().for_each(|log| log_holds_only_what_it_may(world, plan, history, log));
        delivered_records_are_in_place(world, plan, history, &logs);
        let gapless = logs.iter().filter(|log| world.settings.policy_of(log.name.0).is_gapless);
        gapless.for_each(|log| service::gapless_log_is_a_prefix(history, log));
    }
}

fn outcomes_came_in_time(world: &World, history: &History) {
    for (number, entry) in history.accepted() {
        let timeout = world.settings.policy_of(entry.spec.topic).delivery_timeout;
        let allowed = timeout + delay_of(entry, history).min(ms(100).max(timeout / 12)) + SLACK;
        let deadline = entry.accepted_at.unwrap() + allowed * if entry.may_be_unassigned { 2 } else { 1 };
        assert!(entry.outcome.as_ref().is_some_and(|&(_, at)| at <= deadline), "record {number} is overdue: {entry:?}");
    }
    for (number, entry) in history.records.iter().enumerate() {
        let is_wrongly_closed = matches!(entry.refusal, Some(Error::Closed)) && history.closed_at.is_none();
        let is_aborted = entry.failure().is_some_and(|error| matches!(error.cause(), Error::Crashed));
        assert!(!is_wrongly_closed && !is_aborted, "record {number}: {entry:?}");
    }
}

fn flushes_told_the_truth(plan: &Plan, history: &History) {
    let failed_by = |time| {
        let failed = history.records.iter().filter(|entry| entry.failure().is_some());
        failed.filter(|entry| entry.outcome.as_ref().is_some_and(|&(_, at)| at <= time)).count() as u64
    };
    let told_by = |time, transaction| {
        let flushes = history.flushes.iter().filter(|flush| flush.transaction == transaction);
        let answers = flushes.filter_map(|flush| flush.answer.as_ref()).filter(|&&(_, at)| at <= time);
        answers.map(|(result, _)| undelivered(result)).sum::<u64>()
    };
    for (index, flush) in history.flushes.iter().enumerate() {
        let Some((result, at)) = &flush.answer else { continue };
        assert!(*at <= flush.deadline + SLACK, "flush {index} is overdue: {flush:?}");
        match result {
            Ok(()) | Err(Error::Undelivered { .. }) => {}
            Err(Error::Closed | Error::Transaction { .. })
                if history.closed_at.is_some_and(|closed_at| closed_at <= *at) =>
            {
                continue;
            }
            Err(error) => panic!("flush {index} failed with: {error}"),
        }
        assert!(undelivered(result) <= failed_by(*at) + history.unnamed_failures, "flush {index} made up failures");

        let covered = flush.covers.iter().map(|&number| &history.records[number]);
        // A record of an unnamed failure is known only when its `Delivery` has been polled.
        let lag = if history.unnamed_failures > 0 { SLACK } else { Duration::ZERO };
        let is_early = covered.clone().any(|entry| entry.outcome.as_ref().is_none_or(|(_, known)| *known > *at + lag));
        assert!(!is_early, "flush {index} did not wait for all its records");
        // The end of a transaction, be it by the close, tells of its failures too.
        let failed = covered.filter(|entry| entry.transaction == flush.transaction && entry.failure().is_some());
        let is_told =
            told_by(*at, flush.transaction) >= failed.count() as u64 || flush.is_close && plan.is_transactional();
        assert!(is_told, "flush {index} kept quiet about a failure that nobody had heard of");
    }
    let is_told = told_by(Duration::MAX, None) >= failed_by(Duration::MAX) || plan.is_transactional();
    assert!(is_told, "no flush, nor the close, told of a failure");
}

fn undelivered(result: &Result<(), Error>) -> u64 {
    if let Err(Error::Undelivered { records, .. }) = result { *records } else { 0 }
}

/// Whatever the faults, no record is given up early, or sent to a partition that is known to be gone.
fn failures_had_their_chance(world: &World, history: &History) {
    for (number, entry) in history.accepted() {
        let Some((RecordOutcome::Failed(error), at)) = &entry.outcome else { continue };
        let is_astray = entry.partition.zip(entry.partitions).is_some_and(|(partition, count)| partition >= count);
        assert!(
            !is_astray || entry.spec.partition.is_some(),
            "record {number} went to a vanished partition: {entry:?}"
        );
        // A batch that is given up with a sender in it takes the records that were accepted late along.
        if let (Error::TimedOut { setting: "delivery.timeout.ms", .. }, Some(_)) = (error.cause(), entry.partition) {
            let had = *at - entry.tried_at + delay_of(entry, history) + UNNOTICED;
            let timeout = world.settings.policy_of(entry.spec.topic).delivery_timeout;
            assert!(had >= timeout * 9 / 10, "record {number} was given up early: {entry:?}");
        }
    }
}

/// For how long a stopped sender may have kept the shard from hearing of the record's batch.
fn delay_of(entry: &RecordHistory, history: &History) -> Duration {
    let covers = |span: &&Range<Duration>| entry.accepted_at.is_some_and(|at| span.start <= at && at <= span.end);
    history.preemptions.iter().filter(covers).map(|span| span.end - span.start).sum()
}

/// From the record with the number `first` on.
pub(super) fn only_culprits_failed(plan: &Plan, history: &History, first: usize) {
    for (number, entry) in history.records.iter().enumerate().skip(first) {
        // Records fail together with their transaction, whose reasons have a check of their own.
        let may_fail = plan.may_refuse(entry.spec) || entry.transaction.is_some();
        // And these have theirs.
        let is_by_choice =
            |it: &DeliveryError| matches!(it.cause(), Error::Expired { .. } | Error::PartitionStopped { .. });
        assert!(
            entry.failure().is_none_or(is_by_choice) || may_fail,
            "record {number} failed for no good reason: {entry:?}"
        );
        let has_waited = matches!(entry.refusal, Some(Error::BufferFull { waited, .. }) if !waited.is_zero());
        assert!(!has_waited, "record {number} never got its memory");
    }
}

fn log_holds_only_what_it_may(world: &World, plan: &Plan, history: &History, log: &Log) {
    let (name @ (topic, partition), is_idempotent) = (log.name, world.settings.is_idempotent());
    let (mut seen, mut last_ranks) = (BTreeSet::new(), BTreeMap::new());
    // A leader that has forgotten the producer takes any batch, so it can repeat or reorder what had been sent by then.
    let forgotten = history.forgotten.get(&name).copied();
    // Batches that were given up can be late, unless a newer epoch of the same id shuts them out.
    let was_remade = history.old_logs.iter().any(|old| old.is_final && old.name.0 == topic);
    let is_fenced = is_idempotent && forgotten.is_none() && !was_remade && plan.first_epoch == 0;
    // With acks=0 a topic can close while its records are under way, and open again on another connection.
    let may_overtake = world.settings.acks == Acks::None && plan.service.closes_topics;
    for stored in &log.records {
        let number = number_of(stored.timestamp);
        let entry = &history.records[number];
        let RecordHistory { spec, rank, .. } = *entry;
        let place = format!("record {number} at offset {} of {name:?}", stored.offset);
        assert!(entry.accepted_at.is_some(), "{place} was never accepted");
        assert!(spec.topic == topic && spec.partition.is_none_or(|wanted| wanted == partition), "{place} is astray");
        assert!(spec.is_stored_as(number, stored), "{place} is not what was sent");
        assert!(entry.failure().is_none_or(|error| error.possibly_written()), "{place} was called not written");

        let may_repeat =
            plan.severity != Severity::Calm && (!is_idempotent || forgotten.is_some_and(|last| rank <= last));
        assert!(seen.insert(number) || may_repeat, "{place} is a duplicate");
        let is_in_order = last_ranks.insert(spec.writer, rank) < Some(rank);
        assert!(
            is_in_order || !(is_fenced || plan.severity == Severity::Calm && !may_overtake),
            "{place} is out of order"
        );
    }
}

fn delivered_records_are_in_place(world: &World, plan: &Plan, history: &History, logs: &[&Log]) {
    let acks = world.settings.acks;
    if acks == Acks::None && plan.severity != Severity::Calm {
        return;
    }
    let mut places = vec![Vec::new(); logs.len()];
    for (number, entry) in history.accepted() {
        let Some((RecordOutcome::Delivered { partition, offset }, _)) = entry.outcome else { continue };
        assert!(
            offset.is_some() || acks == Acks::None || plan.severity == Severity::Harsh,
            "record {number} has no offset"
        );
        let is_it = |stored: &crate::broker::StoredRecord| number_of(stored.timestamp) == number;
        let is_in = |log: &Log| match offset {
            Some(offset) => log
                .records
                .binary_search_by_key(&offset, |stored| stored.offset)
                .is_ok_and(|at| is_it(&log.records[at])),
            None => log.records.iter().any(is_it),
        };
        // With acks=1, an election may lose what was delivered.
        let counts = |log: &Log| log.name == (entry.spec.topic, partition) && (log.is_final || acks != Acks::All);
        let found = logs.iter().rposition(|log| counts(log) && is_in(log));
        let log = found.unwrap_or_else(|| panic!("record {number} is not where it was delivered: {entry:?}"));
        // A leader that has forgotten the producer appends a retry again, and the receipt then names that second copy.
        let may_be_copy = history.forgotten.get(&logs[log].name).is_some_and(|&last| entry.rank <= last);
        // Forgetting once lets a batch pass one that is in doubt, and forgetting again lets that one in behind it.
        if may_be_copy && history.forgotten_again.contains(&logs[log].name) {
            continue;
        }
        let first_copy = || logs[log].records.iter().find(|stored| is_it(stored)).map(|stored| stored.offset);
        let offset = if may_be_copy { offset.and(first_copy()) } else { offset };
        places[log].extend(offset.map(|offset| (entry.spec.writer, offset, entry.rank, number)));
    }
    for mut places in places {
        places.sort_unstable();
        let swapped = places.windows(2).find(|pair| pair[0].0 == pair[1].0 && pair[0].2 > pair[1].2);
        assert!(swapped.is_none(), "delivered out of order (writer, offset, rank, number): {swapped:?}");
    }
}
