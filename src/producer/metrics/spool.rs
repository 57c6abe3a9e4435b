//! What waits on disk.

/// What a producer's spool holds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SpoolMetrics {
    /// The size of its segments, which counts against the limit. Finished batches are among that for a while.
    pub bytes: u64,
    /// `spool.max.bytes`.
    pub bytes_limit: u64,
    /// Batches that have no outcome yet.
    pub batches: u64,
    /// The records in those.
    pub records: u64,
    /// The age in microseconds of the oldest of them, or 0.
    pub oldest_record_us: u64,
    /// Damaged batches, or stretches of them, that have been kept aside since the producer was built.
    pub damaged: u64,
}
