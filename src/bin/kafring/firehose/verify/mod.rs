//! `--verify`: reads a run back with Fetch, and compares the log with what the producer reported.

mod checker;
mod connection;
mod reader;
mod record_id;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use kafring::Report;

pub use checker::Findings;
use checker::{Checker, NumberSet};
use reader::TopicReader;
pub use record_id::RecordId;

use crate::lock;

/// The verifier keeps two bits for each record.
pub const RECORDS_MAX: u64 = 1 << 32;

/// Under acks=0 or 1 a record counts as delivered before consumers can see it. It is lost only if the log has not
/// grown for this many polls.
const IDLE_POLLS_MAX: u32 = 30;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The records that the producer reported as failed. The log may hold them or not.
#[derive(Clone)]
pub struct FailedRecords(Arc<Mutex<NumberSet>>);

impl FailedRecords {
    pub fn new(records: u64) -> Self {
        Self(Arc::new(Mutex::new(NumberSet::below(records))))
    }

    /// For the delivery callback.
    pub fn add_if_failed(&self, report: &Report<'_>) {
        if report.outcome().is_err() {
            let mut failed = lock(&self.0);
            for (_, value) in report.failed_records().iter().flat_map(|record| &record.headers) {
                if let Some(id) = value.as_deref().and_then(RecordId::from_bytes) {
                    failed.insert(id.number);
                }
            }
        }
    }
}

pub struct Verifier {
    pub run_id: u64,
    reader: TopicReader,
    /// The next offset to read in each partition.
    positions: Vec<i64>,
}

impl Verifier {
    /// Notes where each partition ends, so it must come before the first send.
    pub fn new(bootstrap_servers: &str, topic: &str) -> Result<Self> {
        let mut reader = TopicReader::new(bootstrap_servers, topic);
        let positions = reader.end_offsets().context("--verify cannot read the topic")?;
        Ok(Self { run_id: fastrand::u64(..), reader, positions })
    }

    /// `next_numbers` has, for each sender, the number of its first record that the producer did not accept.
    pub fn check(mut self, next_numbers: Vec<u64>, failed: &FailedRecords) -> Result<Findings> {
        let failed = std::mem::take(&mut *lock(&failed.0));
        let mut checker = Checker::new(next_numbers, failed);
        let mut idle_polls = 0;
        loop {
            let found_before = checker.findings().found;
            self.read_to_the_end(&mut checker).context("--verify cannot read the run back")?;
            let findings = checker.findings();
            idle_polls = if findings.found > found_before { 0 } else { idle_polls + 1 };
            if findings.lost == 0 || idle_polls == IDLE_POLLS_MAX {
                return Ok(findings);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn read_to_the_end(&mut self, checker: &mut Checker) -> Result<()> {
        let ends = self.reader.end_offsets()?;
        // Partitions may have been added during the run.
        self.positions.resize(ends.len(), 0);
        for (partition, (position, end)) in (0..).zip(self.positions.iter_mut().zip(ends)) {
            while *position < end {
                for record in self.reader.fetch(partition, position)? {
                    let header = record.headers.get(RecordId::HEADER.as_bytes()).and_then(Option::as_deref);
                    if let Some(id) = header.and_then(RecordId::from_bytes).filter(|it| it.run_id == self.run_id) {
                        checker.observe(partition, id.number);
                    }
                }
            }
        }
        Ok(())
    }
}
