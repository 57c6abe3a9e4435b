//! `--verify`: reads a run back with Fetch, and compares the log with what the producer reported.

mod cluster;
mod connection;
mod ledger;
mod stamp;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use kafring::Report;

use cluster::Cluster;
pub use ledger::Findings;
use ledger::{Ledger, NumberSet};
pub use stamp::Stamp;

/// The verifier keeps two bits for each record.
pub const RECORDS_MAX: u64 = 1 << 32;

/// Under acks=0 or 1 a record counts as delivered before consumers can see it. It is lost only if the log has not
/// grown for this many pauses.
const QUIET_PAUSES: u32 = 30;
const PAUSE: Duration = Duration::from_millis(100);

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
            let mut failed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            for (_, value) in report.failed_records().iter().flat_map(|record| &record.headers) {
                if let Some(stamp) = value.as_deref().and_then(Stamp::from_bytes) {
                    failed.insert(stamp.number);
                }
            }
        }
    }
}

pub struct Verifier {
    pub run_id: u64,
    cluster: Cluster,
    /// The next offset to read in each partition.
    positions: Vec<i64>,
}

impl Verifier {
    /// Notes where each partition ends, so it must come before the first send.
    pub fn new(bootstrap_servers: &str, topic: &str) -> Result<Self> {
        let mut cluster = Cluster::new(bootstrap_servers, topic);
        let positions = cluster.end_offsets().context("--verify cannot read the topic")?;
        Ok(Self { run_id: fastrand::u64(..), cluster, positions })
    }

    /// Each sender had its numbers accepted up to its entry in `next_numbers`.
    pub fn check(mut self, next_numbers: Vec<u64>, failed: &FailedRecords) -> Result<Findings> {
        let failed = std::mem::take(&mut *failed.0.lock().unwrap_or_else(PoisonError::into_inner));
        let mut ledger = Ledger::new(next_numbers, failed);
        let mut quiet_pauses = 0;
        loop {
            let found_before = ledger.findings().found;
            self.read_to_the_end(&mut ledger).context("--verify cannot read the run back")?;
            let findings = ledger.findings();
            quiet_pauses = if findings.found > found_before { 0 } else { quiet_pauses + 1 };
            if findings.lost == 0 || quiet_pauses == QUIET_PAUSES {
                return Ok(findings);
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn read_to_the_end(&mut self, ledger: &mut Ledger) -> Result<()> {
        let ends = self.cluster.end_offsets()?;
        // Partitions may have been added during the run.
        self.positions.resize(ends.len(), 0);
        for (partition, (position, end)) in (0..).zip(self.positions.iter_mut().zip(ends)) {
            while *position < end {
                for record in self.cluster.fetch(partition, position)? {
                    let header = record.headers.get(Stamp::HEADER.as_bytes()).and_then(Option::as_deref);
                    if let Some(stamp) = header.and_then(Stamp::from_bytes).filter(|it| it.run_id == self.run_id) {
                        ledger.saw(partition, stamp.number);
                    }
                }
            }
        }
        Ok(())
    }
}
