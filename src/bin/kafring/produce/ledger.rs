//! Follows each record from its place in the input to its outcome. Outcomes come in any order, and records leave in
//! that of the input, so the first that is left is where a second run should start.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use anyhow::Result;
use indicatif::HumanCount;
use kafring::{DeliveryError, ErrorCode, Report};

use super::args::Position;
use super::checkpoint::{Done, Prefix};
use super::input::Failure;
use super::reject::RejectFile;
use super::skips::Skips;
use crate::failures::kind_of;

/// About 30 MB, which only tiny records reach before they fill the producer's buffer.
const ENTRIES_MAX: usize = 1 << 19;
const SOURCE_BYTES_MAX: usize = 256 << 20;
const ADVANCE_EVERY: u64 = 1024;

/// A place between two records. The prefix is kept up only for a checkpoint.
#[derive(Clone, Copy)]
pub struct Mark {
    pub position: Position,
    pub prefix: Prefix,
}

#[derive(Clone)]
pub enum Outcome {
    Unknown,
    Delivered,
    /// The record itself is at fault. It would be refused again, and says nothing of those behind it.
    Skipped(Arc<Failure>),
    NotWritten,
    PossiblyWritten,
}

/// The tokens of a batch's records, and what became of them.
pub struct BatchOutcome(Vec<u64>, pub Outcome);

impl BatchOutcome {
    pub fn of(report: &Report<'_>) -> Self {
        let outcome = match report.outcome() {
            Ok(_) => Outcome::Delivered,
            Err(error) if is_the_records_fault(error, report.record_count()) => {
                Outcome::Skipped(Failure::new(kind_of(error.cause()), error.cause()).into())
            }
            Err(error) if error.possibly_written() => Outcome::PossiblyWritten,
            Err(_) => Outcome::NotWritten,
        };
        Self(report.tokens().map(|(token, _)| token).collect(), outcome)
    }
}

struct Entry {
    start: Mark,
    outcome: Outcome,
    /// How much of `sources` is this record's.
    source_bytes: usize,
}

pub struct Ledger {
    entries: VecDeque<Entry>,
    /// Tokens count the records. This is that of the first entry.
    first_token: u64,
    /// The entries' bytes in the input, if there is a file to keep them in.
    sources: VecDeque<u8>,
    batches: Receiver<BatchOutcome>,
    skips: Skips,
    pub reject: Option<RejectFile>,
    /// What follows the last entry.
    pub unread: Mark,
    /// Of the records that have left.
    delivered: u64,
    skipped: u64,
}

/// Where a second run should start, and how many records it would repeat: for certain, and perhaps.
pub struct Resumption {
    pub position: Position,
    delivered: u64,
    possibly_written: u64,
}

impl Ledger {
    pub fn new(batches: Receiver<BatchOutcome>, skips: Skips, reject: Option<RejectFile>) -> Self {
        let unread = Mark { position: Position::start_of(0), prefix: Prefix::default() };
        let (entries, sources) = Default::default();
        Self { entries, first_token: 0, sources, batches, skips, reject, unread, delivered: 0, skipped: 0 }
    }

    /// Gives the token for the record that starts at `line` and ends at `end`.
    #[inline]
    pub fn add(&mut self, line: u64, source: &[u8], end: Mark) -> Result<u64> {
        let token = self.first_token + self.entries.len() as u64;
        if token.is_multiple_of(ADVANCE_EVERY) {
            self.advance()?;
        }
        let source = if self.reject.is_some() { source } else { &[] };
        self.sources.extend(source);
        let mut start = std::mem::replace(&mut self.unread, end);
        start.position.line = line;
        self.entries.push_back(Entry { start, outcome: Outcome::Unknown, source_bytes: source.len() });
        Ok(token)
    }

    /// The caller should then wait for outcomes, and `advance`.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.entries.len() >= ENTRIES_MAX || self.sources.len() >= SOURCE_BYTES_MAX
    }

    pub fn settle(&mut self, token: u64, outcome: Outcome) {
        let index = token.checked_sub(self.first_token);
        if let Some(entry) = index.and_then(|index| self.entries.get_mut(index as usize)) {
            entry.outcome = outcome;
        }
    }

    /// Takes in the outcomes that have come, and lets the records leave that no second run would send.
    pub fn advance(&mut self) -> Result<()> {
        while let Ok(BatchOutcome(tokens, outcome)) = self.batches.try_recv() {
            tokens.into_iter().for_each(|token| self.settle(token, outcome.clone()));
        }
        loop {
            self.remove_delivered();
            match self.entries.front() {
                Some(Entry { outcome: Outcome::Skipped(_), .. }) => self.remove_undelivered(true)?,
                _ => return Ok(()),
            }
        }
    }

    /// What a checkpoint may say.
    pub fn done(&mut self) -> Result<Done> {
        self.advance()?;
        self.skips.end_run();
        self.reject.as_mut().map_or(Ok(()), RejectFile::sync)?;
        let prefix = self.entries.front().map_or(self.unread, |entry| entry.start).prefix;
        Ok(Done { prefix, delivered: self.delivered, failed: self.skipped })
    }

    /// For after the close and `done`. `None` if there is nothing to send again.
    pub fn resumption(&self, has_read_all: bool) -> Option<Resumption> {
        let count = |is_counted: fn(&Outcome) -> bool| self.entries.iter().filter(|it| is_counted(&it.outcome)).count();
        let start = self.entries.front().map(|entry| entry.start).or((!has_read_all).then_some(self.unread))?;
        Some(Resumption {
            position: start.position,
            delivered: count(|outcome| matches!(outcome, Outcome::Delivered)) as u64,
            possibly_written: count(|outcome| matches!(outcome, Outcome::PossiblyWritten)) as u64,
        })
    }

    /// Deals with the records behind the place to resume. A pipe cannot give them again, so they are rejected too,
    /// unless a checkpoint will bring them back.
    pub fn close(&mut self, rejects_them: bool) -> Result<()> {
        self.advance()?;
        while !self.entries.is_empty() {
            self.remove_undelivered(rejects_them)?;
            self.remove_delivered();
        }
        self.done().map(drop)
    }

    /// All those at the front.
    fn remove_delivered(&mut self) {
        let delivered = self.entries.iter().take_while(|entry| matches!(entry.outcome, Outcome::Delivered));
        let (count, source_bytes) = delivered.fold((0, 0), |(count, bytes), it| (count + 1, bytes + it.source_bytes));
        if count > 0 {
            self.remove(count, source_bytes);
            self.delivered += count as u64;
            self.skips.end_run();
        }
    }

    /// The first entry, which must not be delivered.
    fn remove_undelivered(&mut self, may_reject: bool) -> Result<()> {
        let Some(&Entry { start, ref outcome, source_bytes }) = self.entries.front() else { return Ok(()) };
        if let Some(reject) = self.reject.as_mut().filter(|_| may_reject && source_bytes > 0) {
            reject.add(&self.sources.range(..source_bytes).copied().collect::<Vec<_>>())?;
        }
        if let Outcome::Skipped(failure) = outcome {
            self.skipped += 1;
            self.skips.add(start.position, failure.clone());
        } else {
            self.skips.end_run();
        }
        self.remove(1, source_bytes);
        Ok(())
    }

    fn remove(&mut self, count: usize, source_bytes: usize) {
        self.entries.drain(..count);
        self.sources.drain(..source_bytes);
        self.first_token += count as u64;
    }
}

impl Resumption {
    pub fn describe_repeats(&self) -> String {
        let counts = [(self.delivered, "delivered"), (self.possibly_written, "possibly written")];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts.map(|(count, fate)| format!("{} {fate}", HumanCount(*count))).collect();
        match counts.is_empty() {
            true => "that repeats no record".into(),
            false => format!("that repeats some records: {}", counts.join(", ")),
        }
    }
}

/// The producer finds the culprits in a batch, except for a corrupt one and one that may have been written. An error
/// that only wraps such a code is another record's fault.
fn is_the_records_fault(error: &DeliveryError, records: u32) -> bool {
    const CODES: [ErrorCode; 4] = [
        ErrorCode::MESSAGE_TOO_LARGE,
        ErrorCode::RECORD_LIST_TOO_LARGE,
        ErrorCode::INVALID_TIMESTAMP,
        ErrorCode::INVALID_RECORD,
    ];
    let kafring::Error::Broker { code, .. } = error.cause() else { return false };
    !error.possibly_written() && (CODES.contains(code) || *code == ErrorCode::CORRUPT_MESSAGE && records == 1)
}
