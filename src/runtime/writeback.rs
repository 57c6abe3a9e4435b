//! Sets the disk to work before a sync asks it to.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// Starts to write this part of the file, and does not wait. A failure is left for the sync to report.
pub(crate) fn start_writeback(file: &File, range: Range<u64>) {
    let (offset, length) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: the call takes no pointer, and the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE) };
}
