//! One partition's part of a Fetch reply, and which of its batches the user may see.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::partition::Partition;
use crate::consumer::batch::Batch;
use crate::consumer::error::{PartitionError, PartitionErrorKind};
use crate::consumer::message::{Delivery, Reading};
use crate::consumer::partition::{Position, Start, TopicPartition};
use crate::protocol::batch::fetched::{FetchedBatch, NotABatch};
use crate::protocol::fetch::AbortedTransaction;

pub(super) struct Chunk {
    pub reading: Reading,
    partition: TopicPartition,
    broker: i32,
    /// Its last batch may be cut off.
    pub bytes: Bytes,
    /// How many of those have been dealt with, and the position after them.
    pub done: usize,
    pub position: Position,
    /// The partition's.
    end: i64,
    /// Those that have not begun yet, the first one last.
    aborted: Vec<AbortedTransaction>,
    /// The producers that are within one.
    aborting: BTreeSet<i64>,
}

/// Neighbouring batches that can be handed over as they are.
pub(super) struct Run {
    pub bytes: Bytes,
    pub skipped: usize,
    pub records: usize,
}

impl Chunk {
    pub fn new(of: &Partition, broker: i32, bytes: Bytes, mut aborted: Vec<AbortedTransaction>, end: i64) -> Self {
        aborted.sort_unstable_by(|a, b| b.cmp(a));
        let (reading, partition, position) = (of.reading, of.name.clone(), of.position);
        Self { reading, partition, broker, bytes, done: 0, position, end, aborted, aborting: BTreeSet::new() }
    }

    /// The position after its whole batches, by their headers alone. `None` if they make no sense.
    pub fn claimed_end(&self) -> Option<Position> {
        let (mut position, mut rest) = (self.position, &self.bytes[..]);
        while let Some(batch) = FetchedBatch::first_of(rest).ok()? {
            position = after(batch, position);
            rest = &rest[batch.len()..];
        }
        (rest.len() == self.bytes.len() || position != self.position).then_some(position)
    }

    /// Whether the batch holds records for the user. Ask once for each batch, in order.
    pub fn shows(&mut self, batch: FetchedBatch<'_>) -> bool {
        while let Some(begun) = self.aborted.pop_if(|aborted| aborted.first_offset < batch.next_offset()) {
            self.aborting.insert(begun.producer_id);
        }
        let producer = batch.transactional_producer();
        if let Some(producer) = producer.filter(|_| batch.is_abort_marker()) {
            self.aborting.remove(&producer);
        }
        let is_aborted = producer.is_some_and(|producer| self.aborting.contains(&producer));
        !batch.is_control() && !is_aborted && batch.count() > 0 && batch.next_offset() > self.position.offset
    }

    pub fn pass(&mut self, batch: FetchedBatch<'_>) {
        (self.done, self.position) = (self.done + batch.len(), after(batch, self.position));
    }

    /// `run` must end where the chunk has got to.
    pub fn deliver(&self, Run { bytes, skipped, records }: Run) -> Delivery {
        if records == 0 {
            return self.progress();
        }
        let (partition, broker) = (self.partition.clone(), self.broker);
        Delivery::Records(Batch { partition, broker, bytes, skipped, len: records, next: self.position }, self.end)
    }

    pub fn progress(&self) -> Delivery {
        Delivery::Progress {
            position: self.position,
            end: (self.end >= 0).then_some(self.end),
            _reply: self.bytes.clone(),
        }
    }

    /// For what is wrong with the batch that the chunk has got to.
    pub fn failure(&self, kind: PartitionErrorKind) -> Delivery {
        let (rest, offset) = (&self.bytes[self.done..], self.position.offset);
        let next = match FetchedBatch::first_of(rest) {
            // A damaged header may claim too many offsets. Those of the next batch, or its own count, can vouch.
            Ok(Some(batch)) if !batch.has_right_crc() => match rest[batch.len()..].first_chunk() {
                Some(&base_offset) => i64::from_be_bytes(base_offset),
                None => batch.next_offset().min(batch.base_offset().saturating_add(batch.count().into())),
            },
            Ok(Some(batch)) => batch.next_offset(),
            Err(NotABatch::OtherFormat { last_offset, .. }) => last_offset.saturating_add(1),
            _ => offset,
        };
        let resume_at = Start::Offset(next.max(offset.saturating_add(1)));
        Delivery::Failed(PartitionError { partition: self.partition.clone(), offset: Some(offset), kind, resume_at })
    }
}

fn after(batch: FetchedBatch<'_>, position: Position) -> Position {
    let next = Position { offset: batch.next_offset(), epoch: batch.leader_epoch(), ..position };
    if next.offset > position.offset { next } else { position }
}
