//! Looks into a spool without changing it.

use std::fmt;
use std::path::Path;

use super::store::VERSION_FILE;
use super::{Disk, Files, PartitionId, SpoolError, Store};
use crate::protocol::batch::{FailedRecord, UNASSIGNED};

/// A spool as it was when this was made. It takes no lock, so it can look at the spool of a running producer; but then
/// its records may be gone before they are read, which is an error.
///
/// ```no_run
/// let mut spool = kafring::spool::Spool::open("/var/spool/shipper")?;
/// for waiting in spool.partitions() {
///     println!("{} records for {}", waiting.records, waiting.topic);
/// }
/// for record in spool.records() {
///     println!("{:?}", record?.value);
/// }
/// # Ok::<(), kafring::SpoolError>(())
/// ```
pub struct Spool {
    store: Store,
    files_kept_aside: Vec<String>,
}

/// What waits for one partition. Of a batch that was divided, the finished records are counted too.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpooledPartition {
    /// The topic's name.
    pub topic: String,
    /// The partition, unless the topic's were not known yet.
    pub partition: Option<u32>,
    /// How many batches.
    pub batches: u64,
    /// The records in those.
    pub records: u64,
    /// What those take on disk.
    pub bytes: u64,
    /// When the first was sent, in milliseconds since the Unix epoch.
    pub oldest: Option<i64>,
}

impl Spool {
    /// Fails if the directory holds no spool, or one of a later release.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, SpoolError> {
        let mut files = Files::read_only(directory.as_ref());
        let names = files.list()?.into_iter().map(|(name, _)| name);
        let mut files_kept_aside: Vec<_> = names.filter(|name| name.ends_with(".damaged")).collect();
        files_kept_aside.sort();
        files.read(VERSION_FILE, 0..0)?;
        Ok(Self { store: Store::open(Box::new(files), u64::MAX)?, files_kept_aside })
    }

    /// The cluster that its records are meant for, if it has any and the producer had seen one.
    pub fn cluster_id(&self) -> Option<&str> {
        self.store.cluster_id.as_deref()
    }

    /// The size of its segments.
    pub fn bytes(&self) -> u64 {
        self.store.usage().file_bytes
    }

    /// The partitions that have records, in order.
    pub fn partitions(&self) -> Vec<SpooledPartition> {
        let listed = |(id, totals): (&PartitionId, super::queue::Totals)| SpooledPartition {
            topic: id.topic.to_string(),
            partition: Some(id.index).filter(|&index| index != UNASSIGNED),
            batches: totals.batches,
            records: totals.records,
            bytes: totals.bytes,
            oldest: totals.oldest,
        };
        self.store.partitions().map(listed).collect()
    }

    /// The names of the files in which producers have kept damaged bytes.
    pub fn files_kept_aside(&self) -> &[String] {
        &self.files_kept_aside
    }

    /// How many damaged batches, or stretches of them, this has come upon. [`records`](Self::records) leaves them out.
    pub fn damaged(&self) -> u64 {
        self.store.usage().damaged
    }

    /// Copies of the records that wait, partition by partition and in order. The first few batches of each may be in
    /// the log already. It ends after an error.
    pub fn records(&mut self) -> impl Iterator<Item = Result<FailedRecord, SpoolError>> {
        self.store.records()
    }
}

impl fmt::Debug for Spool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spool").field("partitions", &self.partitions()).finish_non_exhaustive()
    }
}
