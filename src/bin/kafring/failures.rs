//! Counts failed records by cause, so that a million of them take a few lines to explain.

use std::cmp::Reverse;
use std::fmt::Display;
use std::mem::discriminant;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use indicatif::HumanCount;
use kafring::{Error, Report};

use crate::lock;

#[derive(Debug, Default)]
pub struct Failures {
    causes: Mutex<Vec<Cause>>,
    has_timeouts: AtomicBool,
}

#[derive(Debug)]
struct Cause {
    kind: String,
    /// That of the first failure. Those of the others may name other sizes, partitions or brokers.
    message: String,
    has_other_messages: bool,
    records: u64,
}

impl Failures {
    /// Failures of one `kind` share a line.
    pub fn add(&self, records: u64, kind: &str, message: impl Display) {
        let (mut causes, message) = (lock(&self.causes), message.to_string());
        match causes.iter_mut().find(|cause| cause.kind == kind) {
            Some(cause) => {
                cause.records += records;
                cause.has_other_messages |= cause.message != message;
            }
            None => causes.push(Cause { kind: kind.into(), message, has_other_messages: false, records }),
        }
    }

    pub fn add_error(&self, records: u64, error: &Error) {
        self.add(records, &kind_of(error), error);
    }

    /// For the delivery callback. A delivered batch takes no lock.
    pub fn add_if_failed(&self, report: &Report<'_>) {
        if let Err(error) = report.outcome() {
            self.add_error(report.record_count().into(), &error.clone().into());
            self.has_timeouts.fetch_or(matches!(error.cause(), Error::TimedOut { .. }), Relaxed);
        }
    }

    pub fn has_timeouts(&self) -> bool {
        self.has_timeouts.load(Relaxed)
    }

    pub fn count(&self) -> u64 {
        lock(&self.causes).iter().map(|cause| cause.records).sum()
    }

    /// Says how many records failed out of all, with a line for each cause, the commonest first.
    pub fn describe(&self, delivered: u64) -> String {
        let (failed, all) = (HumanCount(self.count()), HumanCount(self.count() + delivered));
        let mut causes = lock(&self.causes);
        causes.sort_by_key(|cause| Reverse(cause.records));
        let line = |cause: &Cause| {
            let others = if cause.has_other_messages { " (the first; others differ in detail)" } else { "" };
            format!("\n  {}: {}{others}", HumanCount(cause.records), cause.message)
        };
        format!("{failed} of {all} records failed:{}", causes.iter().map(line).collect::<String>())
    }
}

/// What is left of an error without its sizes, partitions, addresses and times. For a record that is too large, that is
/// the name of the setting.
pub fn kind_of(error: &Error) -> String {
    match error {
        Error::RecordTooLarge { setting, .. } => (*setting).into(),
        Error::Delivery(error) => format!("{} {}", error.possibly_written(), kind_of(error.cause())),
        Error::TimedOut { setting, last, .. } => format!("{setting} {:?}", last.as_deref().map(kind_of)),
        Error::Transaction { cause, .. } => kind_of(cause),
        Error::Connection(error) => format!("{:?}", error.kind()),
        other => format!("{:?} {:?}", discriminant(other), other.code()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_takes_one_line_and_loses_no_count() {
        let failures = Failures::default();
        (0..3).for_each(|_| failures.add_error(1, &Error::Closed));
        (0..1000).for_each(|size| failures.add(2, "size", size));
        let lines = ["2,003 of 2,008 records failed:", "  2,000: 0 (the first; others differ in detail)"];
        assert_eq!(failures.describe(5), format!("{}\n  3: {}", lines.join("\n"), Error::Closed));
    }
}
