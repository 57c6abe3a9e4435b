//! How a record waits while its topic's partitions are not known. It cannot say which partition it has named, so that
//! goes in front of its key, with whether it has a key. Spools hold such records, so this is part of their format.

use super::FailedRecord;

/// The number of the partition in which such records wait.
pub(crate) const UNASSIGNED: u32 = u32::MAX;

pub(crate) fn unassigned_prefix(partition: Option<u32>, has_key: bool) -> [u8; 5] {
    let [a, b, c, d] = partition.unwrap_or(UNASSIGNED).to_be_bytes();
    [a, b, c, d, has_key.into()]
}

impl FailedRecord {
    /// Gives the record its own key, and the partition that it named.
    pub(crate) fn strip_unassigned_prefix(&mut self) {
        let key = self.key.take().unwrap_or_default();
        if let Some((&[a, b, c, d, has_key], rest)) = key.split_first_chunk() {
            self.partition = Some(u32::from_be_bytes([a, b, c, d])).filter(|&partition| partition != UNASSIGNED);
            self.key = (has_key != 0).then(|| rest.to_vec());
        }
    }
}
