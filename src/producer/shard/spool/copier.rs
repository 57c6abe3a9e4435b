//! Makes entries for a topic's partitions out of single records.

use std::collections::BTreeMap;

use crate::accumulator::OutcomeSignal;
use crate::crc;
use crate::producer::message::spool::OwedOutcome;
use crate::producer::outcome::RecordPlace;
use crate::producer::shard::batch::Batch;
use crate::producer::topic::SharedTopic;
use crate::protocol::batch::{Codec, Compressor, FailedRecord, Placement, RecordFields, Timestamps};
use crate::runtime::Instant;
use crate::runtime::clock::WallClock;
use crate::spool::{Entries, Head, PartitionId, StoredTag};

pub(super) struct Copier<'a> {
    topic: &'a SharedTopic,
    clock: WallClock,
    /// By partition.
    open: BTreeMap<u32, OpenEntry>,
    entries: Entries,
    signals: Vec<OwedOutcome>,
}

struct OpenEntry {
    plain: Vec<u8>,
    records: u32,
    tags: Vec<StoredTag>,
    timestamps: Timestamps,
    opened_at: i64,
    signal: OwedOutcome,
}

impl<'a> Copier<'a> {
    pub fn new(topic: &'a SharedTopic, clock: WallClock) -> Self {
        Self { topic, clock, open: BTreeMap::new(), entries: Entries::default(), signals: Vec::new() }
    }

    /// Returns the record's new place, if the batch that it is `from` is tracked.
    pub fn copy(
        &mut self,
        record: &FailedRecord,
        deadline: Option<Instant>,
        (from, is_tracked): (&Batch, bool),
        partition: u32,
        compressor: &mut Compressor,
    ) -> Option<RecordPlace> {
        let (headers, key, value) = (record.borrowed_headers(), record.key.as_deref(), record.value.as_deref());
        let fields = RecordFields { key, value_bytes: value.map(<[u8]>::len), headers: &headers };
        let room = self.topic.limits.batch.saturating_sub(Placement::BYTES_MAX + fields.content_bytes());
        if self.open.get(&partition).is_some_and(|entry| entry.plain.len() > room) {
            self.close(partition, compressor);
        }
        let entry = self.open.entry(partition).or_insert_with(|| {
            let (timestamps, (plain, records, tags, signal)) =
                (Timestamps { base: record.timestamp, max: record.timestamp }, Default::default());
            OpenEntry { plain, records, tags, timestamps, opened_at: self.clock.unix_millis_at(from.opened_at), signal }
        });
        let (index, delta) = (entry.records, record.timestamp.wrapping_sub(entry.timestamps.base));
        fields.put_with(
            value.unwrap_or_default(),
            Placement::new(fields.content_bytes(), index, delta),
            &mut entry.plain,
        );
        (entry.records, entry.timestamps.max) = (index + 1, entry.timestamps.max.max(record.timestamp));
        let (token, deadline) = (record.token, deadline.map(|at| self.clock.unix_millis_at(at)));
        entry.tags.extend((token.is_some() || deadline.is_some()).then_some(StoredTag { index, token, deadline }));
        let signal = is_tracked.then(|| entry.signal.0.get_or_insert_with(OutcomeSignal::new).clone())?;
        Some(RecordPlace { signal, partition, index })
    }

    /// With a signal for each entry.
    pub fn finish(mut self, compressor: &mut Compressor) -> (Entries, Vec<OwedOutcome>) {
        while let Some(&partition) = self.open.keys().next() {
            self.close(partition, compressor);
        }
        (self.entries, self.signals)
    }

    fn close(&mut self, index: u32, compressor: &mut Compressor) {
        let Some(OpenEntry { plain, records, tags, timestamps, opened_at, signal }) = self.open.remove(&index) else {
            return;
        };
        let (codec, bytes) =
            compressor.compress(self.topic.policy.compression, &plain).unwrap_or((Codec::None, &plain));
        let (partition, plain_bytes) = (PartitionId { topic: self.topic.name.clone(), index }, plain.len() as u32);
        // The spool gives it its number.
        let head = Head { partition, number: 0, records, codec, plain_bytes, timestamps, opened_at };
        self.entries.push(head, &tags, crc::append(0, bytes), |out| out.extend_from_slice(bytes));
        self.signals.push(signal);
    }
}
