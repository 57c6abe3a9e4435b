//! Gives stored records their partitions, once a broker has described their topic. The spool replaces them with copies
//! in one step, since a move through memory could be cut short by a crash, and repeat or lose them.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Acquire;
use std::time::Instant;

use super::RETRY_AFTER;
use crate::accumulator::OutcomeSignal;
use crate::producer::message::spool::{Move, OwedOutcome, SpoolRequest};
use crate::producer::outcome::RecordPlace;
use crate::producer::send::Assigner;
use crate::producer::shard::Shard;
use crate::producer::shard::assignment::Misplaced;
use crate::producer::shard::batch::Batch;
use crate::producer::shard::partition::Spooled;
use crate::producer::topic::{SharedTopic, UNASSIGNED};
use crate::protocol::batch::{Codec, Compressor, FailedRecord, Placement, RecordFields, Timestamps, crc};
use crate::spool::{Checkpoint, Entries, Head, PartitionId, SpoolError, StoredTag};

/// The shard copies each record of a move by itself, and does nothing else meanwhile.
const MOVE_BYTES_MAX: usize = 1 << 20;

/// A move that the spool has not answered yet.
pub(in crate::producer::shard) struct Moving {
    pub batches: Vec<Batch>,
    /// For each of those: where its records have gone, if it is tracked, and those that no partition takes.
    fates: Vec<(Vec<(u32, RecordPlace)>, Misplaced)>,
    checkpoint: Checkpoint,
}

/// Copies for one partition, which become one entry.
struct Copies {
    bytes: Vec<u8>,
    records: u32,
    tags: Vec<StoredTag>,
    timestamps: Timestamps,
    opened_at: i64,
    signal: OwedOutcome,
}

impl Copies {
    fn new(timestamp: i64, opened_at: i64) -> Self {
        let (bytes, records, tags, signal) = Default::default();
        Self { bytes, records, tags, timestamps: Timestamps { base: timestamp, max: timestamp }, opened_at, signal }
    }

    /// Returns the record's index, unless it does not fit beside the others.
    fn add(&mut self, record: &FailedRecord, deadline: Option<i64>, bytes_max: usize) -> Option<u32> {
        let (headers, value, index) = (record.borrowed_headers(), record.value.as_deref(), self.records);
        let fields =
            RecordFields { key: record.key.as_deref(), value_bytes: value.map(<[u8]>::len), headers: &headers };
        let placement =
            Placement::new(fields.content_bytes(), index, record.timestamp.wrapping_sub(self.timestamps.base));
        if index > 0 && self.bytes.len() + placement.record_bytes() > bytes_max {
            return None;
        }
        fields.put_with(value.unwrap_or_default(), placement, &mut self.bytes);
        let has_tag = record.token.is_some() || deadline.is_some();
        self.tags.extend(has_tag.then_some(StoredTag { index, token: record.token, deadline }));
        (self.records, self.timestamps.max) = (index + 1, self.timestamps.max.max(record.timestamp));
        Some(index)
    }

    fn finish(
        self,
        topic: &SharedTopic,
        index: u32,
        compressor: &mut Compressor,
        entries: &mut Entries,
    ) -> OwedOutcome {
        let Self { bytes: plain, records, tags, timestamps, opened_at, signal } = self;
        let (codec, bytes) = compressor.compress(topic.policy.compression, &plain).unwrap_or((Codec::None, &plain));
        let (partition, plain_bytes) = (PartitionId { topic: topic.name.clone(), index }, plain.len() as u32);
        // The spool gives it its number.
        let head = Head { partition, number: 0, records, codec, plain_bytes, timestamps, opened_at };
        entries.push(head, &tags, crc::append(0, bytes), |out| out.extend_from_slice(bytes));
        signal
    }
}

impl Shard {
    /// If the partition is an unassigned one, how many its topic is known to have. Otherwise 0.
    pub(super) fn described_partitions(&self, slot: usize) -> u32 {
        let unassigned = self.partitions.topic_of(slot).unassigned.as_ref();
        unassigned.filter(|_| self.partitions[slot].index == UNASSIGNED).map_or(0, |it| it.described.load(Acquire))
    }

    pub(super) fn start_move(&mut self, slot: usize, now: Instant) {
        let count = self.described_partitions(slot);
        let is_free = |it: &Spooled| it.moving.is_none() && !it.is_saving() && it.retry_at.is_none_or(|at| at <= now);
        if count == 0 || self.closing.is_some() || !self.partitions[slot].spooled.as_deref().is_some_and(is_free) {
            return;
        }
        let (topic, clock) = (self.partitions.topic_of(slot).clone(), self.spool.clock);
        let (partition, context) = self.partitions.with_context(slot);
        let batches = partition.take_safe(self.spool.writes.bytes_max.min(MOVE_BYTES_MAX));
        let Some((last, spooled)) = batches.last().and_then(Batch::number).zip(partition.spooled.as_mut()) else {
            return;
        };
        spooled.list_through(last);
        let (mut assigner, compressor) =
            (Assigner::new(&topic, &self.partitioning, count), &mut context.scratch.compressor);
        let (mut open, mut copies, mut signals, mut fates) =
            (BTreeMap::new(), Entries::default(), Vec::new(), Vec::new());
        for batch in &batches {
            let (mut places, mut misplaced) = (Vec::new(), Misplaced::default());
            for ((position, record), deadline) in
                (0..).zip(batch.copy_records(&topic.name, UNASSIGNED)).zip(batch.deadlines())
            {
                let Ok(partition) = assigner.choose(&record).map_err(|cause| misplaced.add(position, cause)) else {
                    continue;
                };
                let new = || Copies::new(record.timestamp, clock.unix_millis_at(batch.opened_at));
                let (current, deadline) =
                    (open.entry(partition).or_insert_with(new), deadline.map(|at| clock.unix_millis_at(at)));
                let index = loop {
                    match current.add(&record, deadline, topic.limits.batch) {
                        Some(index) => break index,
                        None => signals.push(std::mem::replace(current, new()).finish(
                            &topic,
                            partition,
                            compressor,
                            &mut copies,
                        )),
                    }
                };
                if batch.is_tracked() {
                    let signal = current.signal.0.get_or_insert_with(OutcomeSignal::new).clone();
                    places.push((position, RecordPlace { signal, partition, index }));
                }
            }
            fates.push((places, misplaced));
        }
        signals.extend(open.into_iter().map(|(index, last)| last.finish(&topic, index, compressor, &mut copies)));
        drop(assigner);
        let checkpoint = partition.checkpoint();
        let moving = Moving { batches, fates, checkpoint: checkpoint.clone() };
        partition.spooled.as_mut().map(|spooled| spooled.moving.insert(moving));
        self.ask_spool(SpoolRequest::Move(Move { slot, topic, checkpoint, copies, signals }));
    }

    pub(super) fn note_moved(&mut self, slot: usize, result: Result<(), SpoolError>, now: Instant) {
        let (partition, context) = self.partitions.with_context(slot);
        let Some(spooled) = &mut partition.spooled else { return };
        let Some(Moving { batches, fates, checkpoint }) = spooled.moving.take() else { return };
        if result.is_ok() {
            spooled.note_moved(checkpoint);
            for (batch, (places, misplaced)) in batches.iter().zip(fates) {
                places.into_iter().for_each(|(position, place)| batch.record_move(position, place));
                misplaced.fail(batch, partition, context);
            }
        } else {
            spooled.retry_at = Some(now + RETRY_AFTER);
            batches.into_iter().rev().for_each(|batch| partition.batches.push_front(batch));
        }
        self.schedule(slot, now);
    }
}
