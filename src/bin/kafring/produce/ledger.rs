//! Follows each record from its place in the input to its outcome, to say where a second run should start.

use indicatif::HumanCount;
use kafring::{Delivery, DeliveryError, ErrorCode};

const SWEEP_AT_MIN: usize = 1024;
/// About 30 MB, which only tiny records reach before they fill the buffer.
const ENTRIES_MAX: usize = 1 << 19;

/// A place in the input. Records count from 1, the empty ones too, so that they are line numbers.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub input: usize,
    pub record: u64,
}

impl Position {
    pub fn start_of(input: usize) -> Self {
        Self { input, record: 1 }
    }
}

struct Entry {
    position: Position,
    delivery: Delivery,
    /// How many records between this entry and the next were delivered.
    delivered_after: u64,
}

pub struct Ledger {
    /// Records that had no outcome at the last sweep, or that are worth sending again, in the order of the input.
    entries: Vec<Entry>,
    sweep_at: usize,
    /// The first record that the producer has not been given.
    pub unsent: Option<Position>,
}

/// Where a second run should start, and how many records it would repeat: for certain, and perhaps.
pub struct Resumption {
    pub position: Position,
    delivered: u64,
    possibly_written: u64,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { entries: Vec::new(), sweep_at: SWEEP_AT_MIN, unsent: Some(Position::start_of(0)) }
    }
}

impl Ledger {
    /// If too many records have no outcome, this calls `flush`, which must wait for them.
    pub fn add(&mut self, position: Position, delivery: Delivery, flush: impl FnOnce()) {
        self.entries.push(Entry { position, delivery, delivered_after: 0 });
        if self.entries.len() >= self.sweep_at {
            self.sweep();
            if 2 * self.entries.len() > ENTRIES_MAX {
                flush();
                self.sweep();
            }
            self.sweep_at = SWEEP_AT_MIN.max(2 * self.entries.len());
        }
    }

    /// For after the close. `None` if there is nothing to send again.
    pub fn resumption(&mut self) -> Option<Resumption> {
        self.sweep();
        let is_in_doubt = |entry: &&Entry| !matches!(entry.delivery.outcome(), Some(Err(it)) if !it.possibly_written());
        Some(Resumption {
            position: self.entries.first().map(|entry| entry.position).or(self.unsent)?,
            delivered: self.entries.iter().map(|entry| entry.delivered_after).sum(),
            possibly_written: self.entries.iter().filter(is_in_doubt).count() as u64,
        })
    }

    fn sweep(&mut self) {
        let mut kept: usize = 0;
        for index in 0..self.entries.len() {
            let entry = &self.entries[index];
            let delivered = match entry.delivery.outcome() {
                Some(Ok(_)) => entry.delivered_after + 1,
                Some(Err(error)) if is_the_records_fault(&error) => entry.delivered_after,
                _ => {
                    self.entries.swap(kept, index);
                    kept += 1;
                    continue;
                }
            };
            if let Some(earlier) = self.entries[..kept].last_mut() {
                earlier.delivered_after += delivered;
            }
        }
        self.entries.truncate(kept);
    }
}

impl Resumption {
    pub fn describe(&self, place: &str) -> String {
        let counts = [(self.delivered, "delivered"), (self.possibly_written, "possibly written")];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts.map(|(count, fate)| format!("{} {fate}", HumanCount(*count))).collect();
        let repeats = match counts.is_empty() {
            true => "that repeats no record".into(),
            false => format!("that repeats some records: {}", counts.join(", ")),
        };
        format!("to resume, start at {place}; {repeats}")
    }
}

/// Such a record would be refused again, and says nothing of those behind it.
pub fn is_the_records_fault(error: &DeliveryError) -> bool {
    const CODES: [ErrorCode; 5] = [
        ErrorCode::CORRUPT_MESSAGE,
        ErrorCode::MESSAGE_TOO_LARGE,
        ErrorCode::RECORD_LIST_TOO_LARGE,
        ErrorCode::INVALID_TIMESTAMP,
        ErrorCode::INVALID_RECORD,
    ];
    !matches!(error.cause(), kafring::Error::TimedOut { .. })
        && error.cause().code().is_some_and(|code| CODES.contains(&code))
}
