//! One way into every reader of a spool's files, for the mutation test and for the target in `fuzz/`.

use super::Store;
use super::encoding::checksummed;
use super::entry::{MAGIC, Outline};
use super::memory::MemoryDisk;
use super::segment::{self, Position};

pub(super) const SEPARATOR: &[u8] = b"<next file>";

/// `input` is a byte, and then a segment, the body of a state and that of a summary, with [`SEPARATOR`] between them.
/// The checksums are made right if that byte is odd, since a fuzzer would never get past them. Returns how many records
/// were read.
pub fn read_any_spool(input: &[u8]) -> usize {
    let [mode, input @ ..] = input else { return 0 };
    let (mut rest, mut files) = (input, std::collections::BTreeMap::new());
    for name in [segment::name(0), "state-0".into(), segment::summary_name(0)] {
        let end = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR).unwrap_or(rest.len());
        let mut file = if files.is_empty() { rest[..end].to_vec() } else { checksummed(&rest[..end]) };
        for offset in (0..file.len()).rev().filter(|_| mode % 2 == 1 && files.is_empty()) {
            if file[offset..].starts_with(&MAGIC) {
                Outline::mend_checksums(Position { segment: 0, offset: offset as u64 }, &mut file[offset..]);
            }
        }
        files.insert(name, file);
        rest = rest.get(end + SEPARATOR.len()..).unwrap_or_default();
    }
    let Ok(mut store) = Store::open(Box::new(MemoryDisk::with_files(files)), u64::MAX) else { return 0 };
    let records = store.records().flatten().count();
    _ = (store.usage(), store.close());
    records
}
