//! What the shipper was told of each record, and whether the logs bear that out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::protocol::Remedy;
use crate::runtime::{Instant, clock};
use crate::simulation::history::PartitionName;
use crate::simulation::plan::{Plan, Severity};
use crate::simulation::record::{RecordSpec, number_of, timestamp_of};
use crate::simulation::world::{Seen, SeenBatch, World};
use crate::spool::Store;
use crate::spool::memory::MemoryDisk;
use crate::{DeliveryError, Error, ErrorCode, Receipt, Report, SpoolError};

pub(super) const HARD_CASES: usize = 5;

#[derive(Default)]
pub(super) struct Ledger {
    pub records: Vec<Fate>,
    pub may_be_forgotten: bool,
    /// Leaders restart, and then remember one batch. That is of no use if it is not in the spool.
    pub has_restarts: bool,
    /// Leaders call sequences out of order that are not, and a probe believes them.
    pub has_false_refusals: bool,
    /// A process has started on a spool with damaged batches, which leave gaps in the sequences.
    has_gaps: bool,
    /// A callback's panic would be caught.
    complaints: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Fate {
    spec: RecordSpec,
    sent_at: Instant,
    pub is_accepted: bool,
    pub is_safe: bool,
    pub is_damaged: bool,
    /// Each partition and offset that was reported.
    pub places: Vec<(u32, Option<i64>)>,
    pub failures: Vec<DeliveryError>,
    pub is_possible_repeat: bool,
    /// Since the last crash, it has had an outcome.
    is_told: bool,
    /// A crash has come after its failure, which the spool may not have heard of.
    may_be_retried: bool,
    /// It was safe, with no outcome, when a process crashed.
    has_outlasted_crash: bool,
}

impl Ledger {
    pub fn add(&mut self, spec: RecordSpec) -> usize {
        let (is_accepted, is_safe, is_damaged, places, failures, is_possible_repeat) = Default::default();
        let (sent_at, (is_told, may_be_retried, has_outlasted_crash)) = (clock::now(), Default::default());
        self.records.push(Fate {
            spec,
            sent_at,
            is_accepted,
            is_safe,
            is_damaged,
            places,
            failures,
            is_possible_repeat,
            is_told,
            may_be_retried,
            has_outlasted_crash,
        });
        self.records.len() - 1
    }

    pub fn note_report(&mut self, report: &Report<'_>) {
        let mut tokens = report.tokens().map(|(token, _)| token as usize);
        for (position, copy) in (0..).zip(report.records()) {
            let (number, fate) = (number_of(copy.timestamp), &mut self.records[number_of(copy.timestamp)]);
            let is_late =
                fate.spec.deadline.zip(report.sent_at()).is_some_and(|(it, at)| fate.sent_at + it + CLOCK_ERROR <= at);
            for (is_wrong, complaint) in [
                (std::mem::replace(&mut fate.is_told, true), "has a second outcome"),
                (!fate.spec.is_copied_as(number, &copy), "has changed"),
                (fate.spec.has_token && tokens.next() != Some(number), "has lost its token"),
                (is_late && report.outcome().is_ok(), "was sent too late"),
                (
                    fate.is_safe && fate.failures.is_empty() && report.outcome().is_err_and(|it| !is_its_own_fault(it)),
                    "was given up",
                ),
            ] {
                self.complaints.extend(is_wrong.then(|| format!("record {number} {complaint}: {report:?} {fate:?}")));
            }
            fate.is_possible_repeat |= report.is_possible_repeat();
            match report.outcome() {
                Ok(receipt) => fate.places.push((receipt.partition, receipt.offset.map(|base| base + position))),
                Err(error) => fate.failures.push(error.clone()),
            }
        }
    }

    pub fn note_delivery(&mut self, number: usize, outcome: Result<Receipt, DeliveryError>) {
        let fate = &mut self.records[number];
        let is_true = match outcome.as_ref().map_err(DeliveryError::cause) {
            Ok(receipt) => fate.places == [(receipt.partition, receipt.offset)],
            Err(Error::Spooled) => !fate.is_told,
            Err(Error::Spool(SpoolError::Damaged)) => fate.is_damaged,
            Err(cause) => fate.failures.iter().any(|it| it.cause().to_string() == cause.to_string()),
        };
        assert!(is_true, "the delivery of record {number} says {outcome:?}: {fate:?}");
    }

    fn accepted(&mut self, numbers: Range<usize>, topic: Option<&str>) -> impl Iterator<Item = &mut Fate> {
        self.records[numbers]
            .iter_mut()
            .filter(move |it| it.is_accepted && topic.is_none_or(|topic| topic == it.spec.topic))
    }

    pub fn note_synced(&mut self, numbers: Range<usize>, topic: Option<&'static str>) {
        self.accepted(numbers, topic).for_each(|fate| fate.is_safe |= fate.failures.is_empty());
    }

    pub fn note_flushed(&mut self, numbers: Range<usize>, topic: Option<&'static str>) {
        for fate in self.accepted(numbers, topic) {
            assert!(fate.is_told || fate.is_damaged, "a flush has not waited for {fate:?}");
        }
    }

    /// All that is safe and has no outcome must be on the disk, for a process that starts now.
    pub fn check_disk(&mut self, disk: &MemoryDisk) {
        let mut store = Store::open(Box::new(MemoryDisk::with_files(disk.state().files.clone())), u64::MAX).unwrap();
        let waiting = BTreeSet::from_iter(store.records().map(|record| number_of(record.unwrap().timestamp)));
        self.has_gaps |= store.usage().damaged > 0;
        for (number, fate) in self.records.iter().enumerate().filter(|(_, it)| it.is_safe && !it.is_damaged) {
            let has_outcome = !fate.places.is_empty() || !fate.failures.is_empty();
            assert!(has_outcome || waiting.contains(&number), "record {number} is not in the spool: {fate:?}");
        }
    }

    pub fn note_crash(&mut self) {
        for fate in &mut self.records {
            fate.may_be_retried |= !fate.failures.is_empty();
            fate.has_outlasted_crash |= fate.is_safe && fate.places.is_empty() && fate.failures.is_empty();
            fate.is_told = false;
        }
    }
}

/// The spool keeps deadlines in whole milliseconds, by a clock that each process reads anew.
const CLOCK_ERROR: std::time::Duration = std::time::Duration::from_millis(2);

fn is_its_own_fault(error: &DeliveryError) -> bool {
    match error.cause() {
        Error::Broker { code: ErrorCode::CORRUPT_MESSAGE, .. } => true,
        Error::Broker { code, .. } => matches!(code.remedy(), Remedy::Split | Remedy::DropInvalidRecords),
        Error::TimedOut { setting, .. } => *setting == "spool.max.age.ms",
        cause => matches!(cause, Error::Expired { .. } | Error::InvalidPartition { .. }),
    }
}

/// Whether a leader has read a batch only after its retry from a later connection. Behind a gap it refuses the retry,
/// which gets a new sequence; and then the late requests fill the gap, and the batch is written again.
fn has_late_batch(world: &World, partition: u32) -> bool {
    let all = world.seen.iter().flat_map(|seen| seen.batches().into_iter().map(|batch| (batch, seen.socket)));
    let all = Vec::from_iter(all.filter(|(batch, _)| batch.partition == partition as i32));
    (0..all.len()).any(|nth| all[..nth].iter().any(|&(batch, socket)| batch == all[nth].0 && socket > all[nth].1))
}

/// Whether a leader has lost the producer between the record's batch and a later one of the same connection. It takes
/// that one whatever became of the record, and so a probe learns nothing true.
fn was_forgotten_within_pipeline(world: &World, name: PartitionName, number: usize) -> bool {
    let series = |batch: SeenBatch| (batch.topic, batch.partition, batch.producer, batch.epoch);
    let history = world.history.borrow();
    history.forgotten_wholly.iter().filter(|it| it.0 == name).any(|&(_, read)| {
        let (before, after) = world.seen.split_at(read);
        let mut attempts = before.iter().filter_map(|seen| Some((seen.socket, seen.batch_with(timestamp_of(number))?)));
        attempts.any(|(socket, own)| {
            let mut behind = after.iter().filter(|seen| seen.socket == socket).flat_map(Seen::batches);
            behind.find(|&next| series(next) == series(own)).is_some_and(|next| next.sequence > own.sequence)
        })
    })
}

/// Returns the hard cases that the run has met.
pub(super) fn all(world: &World, plan: &Plan, ledger: &Ledger) -> Vec<&'static str> {
    assert!(ledger.complaints.is_empty(), "{}", ledger.complaints[0]);
    let mut places = vec![Vec::new(); ledger.records.len()];
    for log in plan.topics.iter().flat_map(|&(topic, _)| world.logs(topic)) {
        let mut last_by_writer = BTreeMap::new();
        for stored in &log.records {
            let (number, fate) = (number_of(stored.timestamp), &ledger.records[number_of(stored.timestamp)]);
            assert!(fate.is_accepted && fate.spec.is_stored_as(number, stored), "record {number} is not {fate:?}");
            places[number].push((log.name.1, Some(stored.offset)));
            // A request of a process that has ended can arrive late, with a batch that the next one has given up.
            let is_given_up = fate.is_damaged || !fate.failures.is_empty();
            let is_answered_for = fate.is_safe && !is_given_up || !fate.places.is_empty();
            // A leader that calls a producer's very first batch out of order still takes the probe behind it.
            let may_be_early = ledger.has_false_refusals && fate.is_possible_repeat;
            let is_excused = may_be_early || fate.may_be_retried || ledger.may_be_forgotten;
            if places[number].len() == 1 && is_answered_for && !is_excused {
                let last = last_by_writer.insert(fate.spec.writer, number);
                assert!(last < Some(number), "record {number} is behind {last:?} in {:?}", log.name);
            }
        }
    }
    let mut cases = Vec::new();
    for (number, (fate, places)) in ledger.records.iter().zip(places).enumerate() {
        let may_mislead = |partition| {
            ledger.has_false_refusals
                || places.is_empty() && was_forgotten_within_pipeline(world, (fate.spec.topic, partition), number)
        };
        let is_misled = fate.places.iter().any(|it| it.1.is_none() && may_mislead(it.0));
        let is_excused = fate.is_damaged || !fate.failures.is_empty() || is_misled;
        assert!(!places.is_empty() || !fate.is_safe || is_excused, "record {number} is lost: {fate:?}");
        let is_true = |reported: &(u32, Option<i64>)| {
            places.iter().any(|it| it.0 == reported.0 && reported.1.is_none_or(|_| it.1 == reported.1))
        };
        assert!(fate.places.iter().all(is_true) || is_misled, "record {number} is at {places:?}: {fate:?}");
        // Only a fault that makes a leader refuse a true retry can excuse a repeat.
        // A batch that is damaged before it has been told of is reported as possibly written, but without its records.
        let is_announced = fate.is_possible_repeat
            || fate.failures.iter().any(DeliveryError::possibly_written)
            || fate.is_damaged && fate.places.is_empty();
        let may_be_refused = || {
            plan.severity == Severity::Harsh
                || ledger.has_restarts
                || ledger.has_gaps && has_late_batch(world, places[0].0)
        };
        assert!(
            places.len() <= 1 || ledger.may_be_forgotten || is_announced && may_be_refused(),
            "record {number} is at {places:?}: {fate:?}"
        );
        let is_denied = fate.failures.iter().any(|it| !it.possibly_written()) && !fate.may_be_retried;
        assert!(
            places.is_empty() || !is_denied || ledger.may_be_forgotten,
            "record {number} is at {places:?}: {fate:?}"
        );
        for (is_met, case) in [
            (fate.has_outlasted_crash && places.len() == 1, "delivered after a crash"),
            (fate.places.len() > 1 && places.len() == 1, "recognised after a crash"),
            (fate.is_damaged && fate.is_safe && places.is_empty(), "damaged"),
            (ledger.has_restarts && fate.places.iter().any(|it| it.1.is_none()), "shown by a probe"),
            (fate.is_possible_repeat, "a possible repeat"),
        ] {
            cases.extend(is_met.then_some(case));
        }
    }
    cases
}
