//! How far each partition has come, and the sequences of the batches that may be on their way.
//!
//! Two files take turns, and each is overwritten in place. So a torn write leaves the other, and a full disk does not
//! stop the progress that would empty it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::Disk;
use super::disk::Result;
use super::encoding::{checksummed, get_list, get_text, put_list, put_text, verified};
use super::segment::Position;
use crate::protocol::batch::{BatchSequence, ProducerId};
use crate::protocol::is_topic_name;

const NAMES: [&str; 2] = ["state-0", "state-1"];
/// A file keeps room for five parts of each partition, and for some more, against the day when the disk is full.
const PARTS_BYTES: usize = 5 * 32;
const SPARE_BYTES: usize = if cfg!(test) { 1 << 10 } else { 64 << 10 };

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PartitionId {
    pub topic: Arc<str>,
    /// `u32::MAX` for records that have no partition yet.
    pub index: u32,
}

impl PartitionId {
    pub(super) fn put(&self, out: &mut impl BufMut) {
        out.put_u32(self.index);
        put_text(out, &self.topic);
    }

    pub(super) fn get(input: &mut &[u8]) -> Option<Self> {
        let (index, topic) = (input.try_get_u32().ok()?, get_text(input)?);
        is_topic_name(topic).then(|| Self { topic: topic.into(), index })
    }
}

/// What is left of one partition's entries: the parts, in order, and then all from `next` on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Checkpoint {
    pub parts: Vec<Part>,
    pub next: u64,
}

/// Records of one entry that are sent as one batch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    pub number: u64,
    /// Their indexes; or none, for the whole entry.
    pub ranges: Vec<Range<u32>>,
    pub sequence: Option<BatchSequence>,
    /// A leader may have them under that sequence. After a crash that holds for all that have one.
    pub maybe_written: bool,
    /// A leader may have them under an earlier one.
    pub may_repeat: bool,
}

impl Part {
    pub fn contains(&self, index: u32) -> bool {
        let range = self.ranges.get(self.ranges.partition_point(|range| range.end <= index));
        self.ranges.is_empty() || range.is_some_and(|range| range.contains(&index))
    }

    fn put(&self, out: &mut Vec<u8>) {
        let sequence = self.sequence.unwrap_or(BatchSequence::NONE);
        out.put_u64(self.number);
        out.put_i64(sequence.producer.id);
        out.put_i16(sequence.producer.epoch);
        out.put_i32(sequence.base);
        out.put_u8(self.may_repeat.into());
        put_list(out, &self.ranges, |out, range| out.put_u64(u64::from(range.start) << 32 | u64::from(range.end)));
    }

    fn get(input: &mut &[u8]) -> Option<Self> {
        let number = input.try_get_u64().ok()?;
        let producer = ProducerId::new(input.try_get_i64().ok()?, input.try_get_i16().ok()?).ok();
        let (base, may_repeat) = (input.try_get_i32().ok()?, input.try_get_u8().ok()? != 0);
        let ranges = get_list(input, |input| Some(input.try_get_u32().ok()?..input.try_get_u32().ok()?))?;
        let sequence = producer.map(|producer| BatchSequence { producer, base });
        Some(Self { number, ranges, sequence, maybe_written: sequence.is_some(), may_repeat })
    }
}

impl Checkpoint {
    /// All entries before this one have their outcomes.
    pub fn first_unfinished(&self) -> u64 {
        self.parts.first().map_or(self.next, |part| part.number)
    }

    /// Whether the entry's record at `index` is still to be sent.
    pub fn keeps(&self, number: u64, index: u32) -> bool {
        number >= self.next || self.parts.iter().any(|part| part.number == number && part.contains(index))
    }

    fn get(input: &mut &[u8]) -> Option<Self> {
        let (next, parts) = (input.try_get_u64().ok()?, get_list(input, Part::get)?);
        (next < u64::MAX / 2 && parts.iter().all(|part| part.number < next)).then_some(Self { parts, next })
    }
}

#[derive(Default)]
pub(super) struct State {
    /// Segments before this one hold nothing that is needed.
    pub first_segment: u64,
    /// No number before this is used again, since a power cut can bring back a summary that was removed.
    pub next_segment: u64,
    /// That segment's entries from here on are copies, whose originals are not marked as finished yet.
    pub void_from: Option<Position>,
    pub cluster_id: Option<String>,
    pub checkpoints: BTreeMap<PartitionId, Checkpoint>,
}

impl State {
    fn encode(&self, generation: u64) -> Vec<u8> {
        let mut body = [generation, self.first_segment, self.next_segment].map(u64::to_be_bytes).concat();
        put_list(&mut body, self.void_from, |out, at| {
            [at.segment, at.offset].into_iter().for_each(|it| out.put_u64(it))
        });
        put_list(&mut body, &self.cluster_id, |out, id| put_text(out, id));
        put_list(&mut body, &self.checkpoints, |out, (partition, checkpoint)| {
            partition.put(out);
            out.put_u64(checkpoint.next);
            put_list(out, &checkpoint.parts, |out, part| part.put(out));
        });
        checksummed(&body)
    }

    fn decode(bytes: &[u8]) -> Option<(u64, Self)> {
        let (input, number) =
            (&mut verified(bytes)?, |input: &mut &[u8]| input.try_get_u64().ok().filter(|it| it >> 63 == 0));
        let (generation, first_segment, next_segment) = (number(input)?, number(input)?, number(input)?);
        let void_from =
            get_list(input, |input| Some(Position { segment: number(input)?, offset: number(input)? }))?.pop();
        let cluster_id = get_list(input, |input| get_text(input).map(String::from))?.pop();
        let checkpoints = get_list(input, |input| Some((PartitionId::get(input)?, Checkpoint::get(input)?)))?;
        Some((
            generation,
            Self { first_segment, next_segment, void_from, cluster_id, checkpoints: checkpoints.into_iter().collect() },
        ))
    }
}

pub(super) struct StateFiles {
    /// Of the newest state. Its lowest bit says which file has that.
    generation: u64,
    lengths: [usize; 2],
}

impl StateFiles {
    /// `files` are the directory's, with their lengths. Returns the newest state that is whole, if any is.
    pub fn open(disk: &mut dyn Disk, files: &BTreeMap<String, u64>) -> Result<(Self, Option<State>)> {
        let (lengths, mut states) = (NAMES.map(|name| files.get(name).map_or(0, |&it| it as usize)), Vec::new());
        for (name, length) in NAMES.into_iter().zip(lengths).filter(|&(_, length)| length > 0) {
            // A process that was killed may have left it unsynced, and the other is about to be overwritten.
            disk.sync(name)?;
            states.extend(State::decode(&disk.read(name, 0..length as u64)?));
        }
        let (generation, state) = states.into_iter().max_by_key(|&(generation, _)| generation).unzip();
        let mut files = Self { generation: generation.unwrap_or(0), lengths };
        if lengths.contains(&0) {
            files.write(disk, state.as_ref().unwrap_or(&State::default()))?;
        }
        Ok((files, state))
    }

    pub fn write(&mut self, disk: &mut dyn Disk, state: &State) -> Result<()> {
        let (turn, bytes) = ((self.generation + 1) as usize % 2, state.encode(self.generation + 1));
        let wanted = bytes.len() + PARTS_BYTES * state.checkpoints.len();
        for (name, length) in NAMES.into_iter().zip(&mut self.lengths).filter(|(_, length)| **length < wanted) {
            let zeros = vec![0; 2 * wanted + SPARE_BYTES - *length];
            // On a full disk, the room that is there may yet do.
            if disk.write(name, *length as u64, &zeros).and_then(|()| disk.sync(name)).is_ok() {
                *length += zeros.len();
            }
        }
        self.lengths[turn] = self.lengths[turn].max(bytes.len());
        disk.write(NAMES[turn], 0, &bytes)?;
        disk.sync(NAMES[turn])?;
        self.generation += 1;
        Ok(())
    }
}
