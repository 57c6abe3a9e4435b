//! Reads a file that a setting names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Reads a whole file, or refuses it quickly if it is too large or has no end.
pub(crate) fn read_at_most(path: &Path, mebibytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let limit = mebibytes << 20;
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {mebibytes} MiB")));
    }
    Ok(bytes)
}
