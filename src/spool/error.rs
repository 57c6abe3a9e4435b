//! What can go wrong with a spool.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Why a spool cannot be opened, written or read.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpoolError {
    /// Another producer has it open.
    #[error("the spool in {} is in use by another producer: give each its own spool.dir", directory.display())]
    #[non_exhaustive]
    InUse {
        /// The spool's directory.
        directory: PathBuf,
    },
    /// A later release has written it, or the directory is no spool.
    #[error("{} says {found:?}, and this release reads only {known:?}", path.display())]
    #[non_exhaustive]
    UnknownFormat {
        /// The file that names the format.
        path: PathBuf,
        /// The start of its text.
        found: String,
        /// What it would have to say.
        known: &'static str,
    },
    /// It has reached its size limit. There will be room once its oldest batches have their outcomes.
    #[error("the spool has reached spool.max.bytes ({limit})")]
    #[non_exhaustive]
    Full {
        /// That limit.
        limit: u64,
    },
    /// The file system refused, as when the disk is full.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What the spool tried to do.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// What the system answered.
        #[source]
        cause: Arc<io::Error>,
    },
    /// The record's batch no longer has its checksum. Its bytes are kept in the spool's directory.
    #[error("its batch was damaged in the spool, and is kept aside there")]
    #[non_exhaustive]
    Damaged,
}

impl SpoolError {
    pub(super) fn is_lack_of_room(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }
}
