//! Reads out every record that waits.

use super::Store;
use crate::protocol::batch::{FailedRecord, RawRecord, RawRecords, UNASSIGNED};
use crate::spool::disk::Result;
use crate::spool::{Checkpoint, Entry};

impl Store {
    /// It holds one entry at a time, and ends after an error.
    pub fn records(&mut self) -> impl Iterator<Item = Result<FailedRecord>> {
        let mut left: Vec<_> = self.partitions().map(|(id, _)| (id.clone(), self.waiting(id))).collect();
        left.reverse();
        let next_entry = move || {
            let (partition, waiting) = left.last_mut()?;
            let mut is_first = true;
            let loaded = match self.load(partition, waiting.numbers.clone(), |_, _| std::mem::take(&mut is_first)) {
                Ok(loaded) => loaded,
                Err(error) => {
                    left.clear();
                    return Some(vec![Err(error)]);
                }
            };
            let records =
                loaded.entries.iter().flat_map(|entry| unfinished(entry, &waiting.checkpoint)).map(Ok).collect();
            waiting.numbers.start = loaded.end;
            left.pop_if(|(_, waiting)| waiting.numbers.is_empty());
            Some(records)
        };
        std::iter::from_fn(next_entry).flatten()
    }
}

fn unfinished(entry: &Entry, checkpoint: &Checkpoint) -> Vec<FailedRecord> {
    let (head, mut plain) = (&entry.head, Vec::new());
    // Its CRC has shown that a producer compressed it.
    _ = head.codec.decompress(entry.payload(), &mut plain);
    let kept = RawRecords::new(&plain, head.timestamps.base).filter(|raw| checkpoint.keeps(head.number, raw.index));
    let whole = |raw: RawRecord<'_>| {
        let tag = entry.tags.binary_search_by_key(&raw.index, |tag| tag.index).ok();
        let (topic, partition) = (head.partition.topic.clone(), Some(head.partition.index));
        let mut record =
            FailedRecord { topic, partition, token: tag.and_then(|at| entry.tags[at].token), ..raw.decode()? };
        if partition == Some(UNASSIGNED) {
            record.strip_unassigned_prefix();
        }
        Some(record)
    };
    kept.filter_map(whole).collect()
}
