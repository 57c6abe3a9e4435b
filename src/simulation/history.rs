//! All that the user was told, and all that happened to the logs. `check` compares the two.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use super::check::SLACK;
use super::record::{RecordSpec, number_of};
use super::transactions::TransactionHistory;
use crate::broker::StoredRecord;
use crate::broker::model::Api;
use crate::runtime::Instant;
use crate::{DeliveryError, Error, Outcome, Report};

pub(super) type PartitionName = (&'static str, u32);

#[derive(Clone, Debug)]
pub(super) enum RecordOutcome {
    Delivered { partition: u32, offset: Option<i64> },
    Failed(DeliveryError),
}

#[derive(Debug)]
pub(super) struct RecordHistory {
    pub spec: RecordSpec,
    pub transaction: Option<usize>,
    /// Orders the records by when their sends took their places.
    pub rank: u64,
    /// The count of its topic's partitions, if the producer had had time to act on that when the send began.
    pub partitions: Option<u32>,
    /// Its topic had no partitions when the user last looked.
    pub may_be_unassigned: bool,
    pub began_at: Duration,
    /// When its last attempt began. A sender that stalls is accepted much later.
    pub tried_at: Duration,
    pub accepted_at: Option<Duration>,
    /// As the callback was told.
    pub partition: Option<u32>,
    pub refusal: Option<Error>,
    pub outcome: Option<(RecordOutcome, Duration)>,
    /// When it last joined a request.
    pub sent_at: Option<Duration>,
    /// What came with its token: to the callback, and from the queue of outcomes.
    pub token_reports: Vec<Option<i64>>,
    pub polled: Vec<RecordOutcome>,
}

impl RecordHistory {
    pub fn failure(&self) -> Option<&DeliveryError> {
        if let Some((RecordOutcome::Failed(error), _)) = &self.outcome { Some(error) } else { None }
    }
}

/// A flush, or the close.
#[derive(Debug)]
pub(super) struct Flush {
    /// The records that had been accepted when it was called.
    pub covers: Vec<usize>,
    /// The one that was open then.
    pub transaction: Option<usize>,
    pub is_close: bool,
    pub deadline: Duration,
    /// `None` if its future was dropped.
    pub answer: Option<(Result<(), Error>, Duration)>,
}

/// A user's leave for a gapless partition to go on. The close of a topic gives it to all partitions.
#[derive(Debug)]
pub(super) struct Resumption {
    pub topic: &'static str,
    pub partition: Option<u32>,
    pub span: Range<Duration>,
}

/// A partition's log as it was at some moment.
pub(super) struct Log {
    pub name: PartitionName,
    pub records: Vec<StoredRecord>,
    /// If not, an election was about to cut it short.
    pub is_final: bool,
}

/// One call of the delivery callback.
#[derive(Debug)]
pub(super) struct Reported {
    numbers: Vec<usize>,
    count: u32,
    partition: u32,
    outcome: RecordOutcome,
    tokens: Vec<(u64, Option<i64>)>,
    sent_at: Option<Duration>,
}

impl Reported {
    pub fn new(report: &Report<'_>, start: Instant) -> Self {
        let (records, outcome) = match report.outcome() {
            Ok(receipt) => {
                let records = report.records();
                // A garbled reply can seem to have an append time.
                assert!(report.has_append_time() || receipt.timestamp == records[0].timestamp, "a wrong timestamp");
                (records, RecordOutcome::Delivered { partition: receipt.partition, offset: receipt.offset })
            }
            Err(error) => (report.failed_records(), RecordOutcome::Failed(error.clone())),
        };
        let numbers = records.iter().map(|record| number_of(record.timestamp)).collect();
        let (tokens, sent_at) = (report.tokens().collect(), report.sent_at().map(|at| at - start));
        Self { numbers, count: report.record_count(), partition: report.partition(), outcome, tokens, sent_at }
    }
}

#[derive(Default)]
pub(super) struct History {
    pub now: Duration,
    /// By the records' numbers.
    pub records: Vec<RecordHistory>,
    pub flushes: Vec<Flush>,
    pub closed_at: Option<Duration>,
    pub has_had_unassigned: bool,
    pub resumptions: Vec<Resumption>,
    /// Claims in batches that failed with a writer still in them, and whose reports therefore name no records.
    pub unnamed_failures: u64,
    /// Whether a writer was in the middle of a record while the producer closed.
    pub has_stalled_in_close: bool,
    /// When a sender was stopped before it had announced a batch.
    pub preemptions: Vec<Range<Duration>>,
    /// How many partitions the producer gave each topic, and since when.
    pub partition_counts: BTreeMap<&'static str, (u32, Duration)>,
    pub writers: u32,
    /// Logs that were deleted or truncated.
    pub old_logs: Vec<Log>,
    /// The last rank that had been given out when each partition's leader last forgot its producers.
    pub forgotten: BTreeMap<PartitionName, u64>,
    pub forgotten_again: BTreeSet<PartitionName>,
    /// Each time that a leader has kept nothing, with how many requests had been read by then.
    pub forgotten_wholly: Vec<(PartitionName, usize)>,
    pub last_rank: u64,

    pub transactions: Vec<TransactionHistory>,
    pub open_transaction: Option<usize>,
    pub failed_begins: Vec<Error>,
    /// When a rival got the transactional id.
    pub takeovers: Vec<Duration>,
    /// Requests that a node handled after the producer had closed their connections.
    pub late_requests: Vec<Api>,
}

impl History {
    pub fn add(&mut self, spec: RecordSpec) -> usize {
        let transaction = self.open_transaction;
        let counted = self.partition_counts.get(spec.topic).filter(|&&(_, since)| since + SLACK <= self.now);
        self.records.push(RecordHistory {
            spec,
            transaction,
            rank: 0,
            partitions: counted.map(|&(count, _)| count).filter(|&count| count > 0),
            may_be_unassigned: self.partition_counts.get(spec.topic).is_some_and(|&(count, _)| count == 0),
            began_at: self.now,
            tried_at: self.now,
            accepted_at: None,
            partition: None,
            refusal: None,
            outcome: None,
            sent_at: None,
            token_reports: Vec::new(),
            polled: Vec::new(),
        });
        self.records.len() - 1
    }

    pub fn note_partition_count(&mut self, topic: &'static str, count: u32) {
        if self.partition_counts.get(topic).is_none_or(|&(known, _)| known != count) {
            self.partition_counts.insert(topic, (count, self.now));
        }
    }

    /// Call just before each attempt to send the record.
    pub fn rank(&mut self, number: usize) {
        self.last_rank += 1;
        (self.records[number].rank, self.records[number].tried_at) = (self.last_rank, self.now);
    }

    pub fn note_send(&mut self, number: usize, refusal: Option<Error>) {
        self.records[number].accepted_at = refusal.is_none().then_some(self.now);
        self.records[number].refusal = refusal;
    }

    pub fn accepted(&self) -> impl Iterator<Item = (usize, &RecordHistory)> {
        self.records.iter().enumerate().filter(|(_, entry)| entry.accepted_at.is_some())
    }

    pub fn has_failures(&self) -> bool {
        self.records.iter().any(|entry| entry.failure().is_some())
    }

    pub fn is_settled(&self) -> bool {
        self.records.iter().rev().all(|entry| entry.accepted_at.is_none() || entry.outcome.is_some())
    }

    pub fn note_report(&mut self, Reported { numbers, count, partition, outcome, tokens, sent_at }: Reported) {
        tokens.into_iter().for_each(|(token, offset)| self.records[token as usize].token_reports.push(offset));
        if numbers.is_empty() && matches!(outcome, RecordOutcome::Failed(_)) {
            self.unnamed_failures += u64::from(count);
            return;
        }
        assert_eq!(numbers.len(), count as usize, "a report miscounts its records");
        for (position, number) in (0..).zip(numbers) {
            let mut outcome = outcome.clone();
            if let RecordOutcome::Delivered { offset: Some(offset), .. } = &mut outcome {
                *offset = offset.wrapping_add(position);
            }
            let entry = &mut self.records[number];
            (entry.partition, entry.sent_at) = (Some(partition), sent_at);
            assert!(entry.accepted_at.is_some(), "record {number} was not accepted, but has an outcome");
            assert!(entry.outcome.replace((outcome, self.now)).is_none(), "record {number} has a second outcome");
        }
    }

    pub fn note_polled(&mut self, Outcome { token, topic, partition, result, record, .. }: Outcome<'_>) {
        let entry = &mut self.records[token as usize];
        assert_eq!(topic, entry.spec.topic);
        if let Some(record) = record {
            assert_eq!((record.token, number_of(record.timestamp) as u64), (Some(token), token));
            assert!(entry.spec.is_copied_as(token as usize, record), "record {token} came back as {record:?}");
        }
        entry.polled.push(match result {
            Ok(offset) => RecordOutcome::Delivered { partition, offset },
            Err(error) => RecordOutcome::Failed(error.clone()),
        });
    }

    /// A `Delivery` must say what the callback has said before.
    pub fn note_delivery(&mut self, number: usize, outcome: RecordOutcome) {
        match &self.records[number].outcome {
            Some((reported, _)) => assert_eq!(format!("{reported:?}"), format!("{outcome:?}"), "record {number}"),
            None => {
                assert!(self.unnamed_failures > 0, "the callback did not hear of record {number}: {outcome:?}");
                self.records[number].outcome = Some((outcome, self.now));
            }
        }
    }
}
