//! A file of entries, of any partitions: finding them in it, and the summary that spares a start from doing so.

use std::ops::Range;

use bytes::{Buf, BufMut};

use super::disk::Result;
use super::encoding::{checksummed, get_list, put_list, verified};
use super::entry::{HEAD_BYTES_MAX, MAGIC, Outline};
use super::queue::Totals;
use super::{Disk, PartitionId};

/// A scan reads this much at a time, unless it has just stepped over a larger entry.
const READ_AHEAD_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Position {
    pub segment: u64,
    pub offset: u64,
}

impl Position {
    pub fn plus(self, bytes: u64) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

pub(super) fn name(segment: u64) -> String {
    format!("{segment:012}.segment")
}

pub(super) fn summary_name(segment: u64) -> String {
    format!("{segment:012}.summary")
}

pub(super) fn damaged_name(position: Position) -> String {
    format!("{:012}-{}.damaged", position.segment, position.offset)
}

pub(super) fn number_in(file: &str) -> Option<u64> {
    file.strip_suffix(".segment")?.parse().ok().filter(|&segment: &u64| segment >> 63 == 0 && name(segment) == file)
}

/// The segment that a file of any kind is about.
pub(super) fn number_of_any(file: &str) -> Option<u64> {
    number_in(&format!("{}.segment", file.split(['.', '-']).next()?))
}

#[derive(Default)]
pub(super) struct Scan {
    /// Each with its offset. Their bodies have not been checked.
    pub entries: Vec<(u64, Outline)>,
    /// The stretches in which no head is whole.
    pub damage: Vec<Range<u64>>,
    /// Where an entry begins that the file ends in.
    pub torn_at: Option<u64>,
}

/// Reads the heads in the segment's first `length` bytes.
pub(super) fn scan(disk: &mut dyn Disk, segment: u64, length: u64) -> Result<Scan> {
    let (mut scan, file) = (Scan::default(), name(segment));
    let (mut offset, mut read_from, mut bytes, mut read_ahead) = (0, 0, Vec::new(), 0);
    while offset < length {
        if length.min(offset + HEAD_BYTES_MAX as u64) > read_from + bytes.len() as u64 {
            let end = length.min(offset + read_ahead + HEAD_BYTES_MAX as u64);
            (read_from, bytes) = (offset, disk.read(&file, offset..end)?);
            // What has been cut off since counts as damage.
            bytes.resize((end - offset) as usize, 0);
        }
        let rest = &bytes[(offset - read_from) as usize..];
        match Outline::decode(Position { segment, offset }, rest) {
            Some(outline) if offset + outline.entry_bytes() <= length => {
                read_ahead = if outline.entry_bytes() < READ_AHEAD_BYTES / 4 { READ_AHEAD_BYTES } else { 0 };
                let next = offset + outline.entry_bytes();
                scan.entries.push((std::mem::replace(&mut offset, next), outline));
            }
            None if !Outline::is_cut_short(rest) || scan.damage.last().is_some_and(|it| it.end == offset) => {
                let skipped = 1 + rest[1..].iter().position(|&byte| byte == MAGIC[0]).unwrap_or(rest.len() - 1) as u64;
                let start = scan.damage.pop_if(|it| it.end == offset).map_or(offset, |it| it.start);
                (offset, read_ahead) = (offset + skipped, READ_AHEAD_BYTES);
                scan.damage.push(start..offset);
            }
            _ => return Ok(Scan { torn_at: Some(offset), ..scan }),
        }
    }
    Ok(scan)
}

/// What a segment held of each partition when it was closed.
pub(super) struct Summary {
    /// The segment's.
    pub length: u64,
    /// Each with the numbers of its entries.
    pub partitions: Vec<(PartitionId, Range<u64>, Totals)>,
}

impl Summary {
    pub fn encode(&self) -> Vec<u8> {
        let mut body = self.length.to_be_bytes().to_vec();
        put_list(&mut body, &self.partitions, |out, (partition, numbers, totals)| {
            partition.put(out);
            let numbers = [numbers.start, numbers.end, totals.batches, totals.records, totals.bytes];
            numbers.into_iter().for_each(|it| out.put_u64(it));
            out.put_i64(totals.oldest.unwrap_or(0));
        });
        checksummed(&body)
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let input = &mut verified(bytes)?;
        let length = input.try_get_u64().ok()?;
        let partitions = get_list(input, |input| {
            let (partition, mut input) = (PartitionId::get(input)?, input.split_off(..48)?);
            let ([start, end, batches, records, bytes], oldest) = ([(); 5].map(|()| input.get_u64()), input.get_i64());
            let is_sound = start < end && end >> 63 == 0 && batches.max(bytes) >> 48 == 0 && records >> 48 == 0;
            is_sound.then_some((partition, start..end, Totals { batches, records, bytes, oldest: Some(oldest) }))
        })?;
        Some(Self { length, partitions })
    }
}
