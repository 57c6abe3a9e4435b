//! Reads a partition's entries back, and sets aside those that are damaged.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::Store;
use crate::spool::disk::Result;
use crate::spool::queue::Place;
use crate::spool::segment::{self, Position};
use crate::spool::{Checkpoint, Entry, PartitionId};

const RUNS_AHEAD: usize = 3;
/// The one that the drain has come to, and the next.
const SEGMENTS_READ_AHEAD: usize = 2;

/// What the spool has of one partition.
pub(crate) struct Waiting {
    pub checkpoint: Checkpoint,
    /// The numbers of its unfinished entries are among these.
    pub numbers: Range<u64>,
    pub oldest: Option<i64>,
    /// For its next entry.
    pub next_number: u64,
}

#[derive(Default)]
pub(crate) struct Loaded {
    pub entries: Vec<Entry>,
    /// No other entry before this number is whole.
    pub end: u64,
    pub lost_records: u64,
}

impl Store {
    pub fn waiting(&self, partition: &PartitionId) -> Waiting {
        let queue = self.queues.get(partition);
        let checkpoint = queue.map(|queue| queue.checkpoint.clone()).unwrap_or_default();
        let numbers = checkpoint.first_unfinished()..queue.map_or(0, |queue| queue.end());
        let next_number = if queue.is_some() { numbers.end } else { self.next_number };
        Waiting { checkpoint, numbers, oldest: queue.and_then(|queue| queue.totals().oldest), next_number }
    }

    /// Reads entries among `numbers` in order, for as long as `wants` says so, given each one's number and size.
    pub fn load(
        &mut self,
        partition: &PartitionId,
        numbers: Range<u64>,
        mut wants: impl FnMut(u64, u64) -> bool,
    ) -> Result<Loaded> {
        let mut loaded = Loaded { end: numbers.start, ..Loaded::default() };
        loop {
            match self.queues.get(partition).map_or(Ok(None), |queue| queue.find(loaded.end)) {
                Err(segment) => {
                    for soon in self.worth_reading_ahead(partition, segment) {
                        self.disk.read_ahead(&segment::name(soon));
                    }
                    self.locate(segment, Some(partition))?;
                }
                Ok(Some((segment, place))) if place.number < numbers.end => {
                    loaded.end = place.number;
                    if !wants(place.number, place.bytes) {
                        break;
                    }
                    let range = place.offset..place.offset + place.bytes;
                    let bytes = self.disk.read(&segment::name(segment), range.clone())?;
                    match Entry::decode(Position { segment, offset: place.offset }, bytes) {
                        Some(entry) => loaded.entries.push(entry),
                        None => {
                            self.set_aside(segment, range)?;
                            loaded.lost_records += u64::from(place.records);
                        }
                    }
                    loaded.end += 1;
                }
                Ok(_) => {
                    loaded.end = numbers.end;
                    break;
                }
            }
        }
        loaded.lost_records +=
            self.queues.get_mut(partition).map_or(0, |queue| std::mem::take(&mut queue.lost_records));
        Ok(loaded)
    }

    /// The partition's next segments from `segment` on, unless they are mostly finished.
    pub(in crate::spool) fn worth_reading_ahead(&mut self, partition: &PartitionId, segment: u64) -> Vec<u64> {
        let all = self.queues.get(partition).into_iter().flat_map(|queue| &queue.runs).map(|run| run.segment);
        let mut next: Vec<_> = all.skip_while(|&it| it < segment).take(SEGMENTS_READ_AHEAD).collect();
        next.retain(|&segment| {
            let waiting: u64 = self.queues.values_mut().filter_map(|it| Some(it.run_in(segment)?.totals.bytes)).sum();
            self.segments.get(&segment).is_some_and(|&length| waiting > length / 2)
        });
        next
    }

    /// Finds the places of the entries in a closed segment, for `wanted` and for the others that will come to it soon.
    pub(super) fn locate(&mut self, segment: u64, wanted: Option<&PartitionId>) -> Result<()> {
        let length = self.segments.get(&segment).copied().unwrap_or(0);
        let scan = segment::scan(&mut *self.disk, segment, length)?;
        let cut_off = scan.torn_at.map(|offset| offset..length);
        scan.damage.into_iter().chain(cut_off).try_for_each(|range| self.set_aside(segment, range))?;
        let mut found = BTreeMap::<_, VecDeque<Place>>::new();
        for (offset, outline) in &scan.entries {
            let places = found.entry(&outline.head.partition).or_default();
            if places.back().is_none_or(|last| last.number < outline.head.number) {
                places.push_back(Place::new(*offset, outline));
            }
        }
        for (id, queue) in &mut self.queues {
            let is_soon = wanted == Some(id) || queue.runs.iter().take(RUNS_AHEAD).any(|run| run.segment == segment);
            if let Some(run) = queue.run_in(segment).filter(|run| run.places.is_none() && is_soon) {
                let mut places = found.remove(id).unwrap_or_default();
                places.retain(|place| run.numbers.contains(&place.number));
                queue.lost_records += run.set_places(places);
                queue.drop_finished();
            }
        }
        Ok(())
    }

    /// Copies damaged bytes to a file of their own, which the spool never removes.
    pub(super) fn set_aside(&mut self, segment: u64, range: Range<u64>) -> Result<()> {
        let (name, length) =
            (segment::damaged_name(Position { segment, offset: range.start }), range.end - range.start);
        let bytes = self.disk.read(&segment::name(segment), range)?;
        match self.disk.write(&name, 0, &bytes).and_then(|()| self.disk.sync(&name)) {
            Ok(()) => tracing::warn!(
                "{length} bytes of the spool are damaged: see {}",
                self.disk.directory().join(name).display()
            ),
            // To wait for room would stop the drain that makes it.
            Err(error) if error.is_lack_of_room() => {
                tracing::warn!("{length} bytes of the spool are damaged, and cannot be kept: {error}")
            }
            Err(error) => return Err(error),
        }
        self.damaged += 1;
        Ok(())
    }
}
