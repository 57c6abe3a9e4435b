//! All that the spool needs of a file system: one flat directory.

use std::ops::Range;
use std::path::Path;

use super::SpoolError;

pub(crate) type Result<T> = std::result::Result<T, SpoolError>;

/// Any call may block. Until a file is synced, a power cut may keep any part of what was done to it.
pub(crate) trait Disk: Send + Sync {
    /// For messages.
    fn directory(&self) -> &Path;

    /// Each file's name and length.
    fn list(&mut self) -> Result<Vec<(String, u64)>>;

    /// As much of `range` as the file has.
    fn read(&mut self, name: &str, range: Range<u64>) -> Result<Vec<u8>>;

    /// A hint that most of the file will soon be read. It does not block.
    fn read_ahead(&mut self, _name: &str) {}

    /// Makes the file if it is missing. After a failure, any part may have been written.
    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> Result<()>;

    fn truncate(&mut self, name: &str, length: u64) -> Result<()>;

    /// Makes the file's bytes last, and its name too.
    fn sync(&mut self, name: &str) -> Result<()>;

    /// A file that is missing is no failure.
    fn remove(&mut self, name: &str) -> Result<()>;
}
