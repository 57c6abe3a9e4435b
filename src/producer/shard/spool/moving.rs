//! Gives stored records their partitions, once a broker has described their topic. The spool replaces them with copies
//! in one step, since a move through memory could be cut short by a crash, and repeat or lose them.

use std::sync::atomic::Ordering::Acquire;

use super::RETRY_AFTER;
use super::copier::Copier;
use crate::producer::message::spool::{Move, SpoolRequest};
use crate::producer::outcome::RecordPlace;
use crate::producer::send::Assigner;
use crate::producer::shard::Shard;
use crate::producer::shard::assignment::Misplaced;
use crate::producer::shard::batch::Batch;
use crate::producer::shard::partition::Spooled;
use crate::producer::topic::UNASSIGNED;
use crate::runtime::Instant;
use crate::spool::{Checkpoint, SpoolError};

/// The shard copies each record of a move by itself, and does nothing else meanwhile.
const MOVE_BYTES_MAX: usize = 1 << 20;

/// A move that the spool has not answered yet.
pub(in crate::producer::shard) struct Moving {
    pub batches: Vec<Batch>,
    /// For each of those: where its records have gone, if it is tracked.
    places: Vec<Vec<RecordPlace>>,
    checkpoint: Checkpoint,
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
        let (mut assigner, mut copier) = (Assigner::new(&topic, &self.partitioning, count), Copier::new(&topic, clock));
        let mut moving = Moving { batches: Vec::new(), places: Vec::new(), checkpoint: partition.checkpoint() };
        for batch in batches {
            let (mut misplaced, mut kept, mut places) = (Misplaced::default(), Vec::new(), Vec::new());
            let from = (&batch, batch.is_tracked());
            let records = batch.copy_records(&topic.name, UNASSIGNED).into_iter().zip(batch.deadlines());
            for (position, (record, deadline)) in (0..).zip(records) {
                match assigner.choose(&record) {
                    Ok(index) => {
                        places.extend(copier.copy(&record, deadline, from, index, &mut context.scratch.compressor));
                        kept.push(position);
                    }
                    Err(cause) => misplaced.add(position, cause),
                }
            }
            misplaced.fail(&batch, partition, context);
            let is_whole = kept.len() == batch.records as usize;
            let rest = if is_whole {
                Some(batch)
            } else {
                batch.select(|it| kept.binary_search(&it).is_ok(), &mut context.scratch)
            };
            moving.places.extend(rest.as_ref().map(|_| places));
            moving.batches.extend(rest);
        }
        let ((copies, signals), checkpoint) =
            (copier.finish(&mut context.scratch.compressor), moving.checkpoint.clone());
        partition.spooled.as_mut().map(|spooled| spooled.moving.insert(moving));
        // Before the spool forgets the records that have failed, or a crash would leave them untold.
        self.report();
        self.ask_spool(SpoolRequest::Move(Move { slot, topic: topic.clone(), checkpoint, copies, signals }));
    }

    pub(super) fn note_moved(&mut self, slot: usize, result: Result<(), SpoolError>, now: Instant) {
        let partition = &mut self.partitions[slot];
        let Some(spooled) = &mut partition.spooled else { return };
        let Some(Moving { batches, places, checkpoint }) = spooled.moving.take() else { return };
        if result.is_ok() {
            spooled.note_moved(checkpoint);
            for (batch, places) in batches.iter().zip(places) {
                (0..).zip(places).for_each(|(position, place)| batch.record_move(position, place));
            }
        } else {
            spooled.retry_at = Some(now + RETRY_AFTER);
            batches.into_iter().rev().for_each(|batch| partition.batches.push_front(batch));
        }
        self.schedule(slot, now);
    }
}
