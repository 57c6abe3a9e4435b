//! Where one partition's unfinished entries are. The place of each is known only in the segments that are being read or
//! written, so the memory does not grow with the entries.

use std::collections::VecDeque;
use std::ops::{Add, Range};

use super::Checkpoint;
use super::entry::Outline;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
    /// When the first of them opened, in milliseconds since the Unix epoch.
    pub oldest: Option<i64>,
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            batches: self.batches + other.batches,
            records: self.records.saturating_add(other.records),
            bytes: self.bytes + other.bytes,
            oldest: self.oldest.into_iter().chain(other.oldest).min(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub number: u64,
    pub offset: u64,
    pub bytes: u64,
    pub records: u32,
    opened_at: i64,
}

impl Place {
    pub fn new(offset: u64, outline: &Outline) -> Self {
        let head = &outline.head;
        Self {
            number: head.number,
            offset,
            bytes: outline.entry_bytes(),
            records: head.records,
            opened_at: head.opened_at,
        }
    }

    fn totals(&self) -> Totals {
        Totals { batches: 1, records: self.records.into(), bytes: self.bytes, oldest: Some(self.opened_at) }
    }
}

/// A partition's entries in one segment.
pub(super) struct Run {
    pub segment: u64,
    pub numbers: Range<u64>,
    pub totals: Totals,
    /// `None` until the segment is scanned.
    pub places: Option<VecDeque<Place>>,
}

impl Run {
    /// Returns how many records fewer these are than was thought.
    pub fn set_places(&mut self, places: VecDeque<Place>) -> u64 {
        let found = places.iter().map(Place::totals).fold(Totals::default(), Totals::add);
        self.places = Some(places);
        std::mem::replace(&mut self.totals, found).records.saturating_sub(found.records)
    }

    fn finish_before(&mut self, number: u64) {
        let Some(places) = self.places.as_mut().filter(|_| self.numbers.start < number) else { return };
        self.numbers.start = number;
        for place in places.drain(..places.partition_point(|place| place.number < number)) {
            self.totals.batches -= 1;
            self.totals.records -= u64::from(place.records);
            self.totals.bytes -= place.bytes;
        }
        self.totals.oldest = places.front().map(|place| place.opened_at);
    }
}

#[derive(Default)]
pub(super) struct Queue {
    pub checkpoint: Checkpoint,
    /// Oldest first.
    pub runs: VecDeque<Run>,
    /// The newest that has had one of its entries. While that exists, so must the checkpoint.
    pub last_segment: Option<u64>,
    /// Found to be damaged, and not yet told of.
    pub lost_records: u64,
}

impl Queue {
    /// No entry or part has a number as high.
    pub fn end(&self) -> u64 {
        self.runs.back().map_or(0, |run| run.numbers.end).max(self.checkpoint.next)
    }

    pub fn totals(&self) -> Totals {
        self.runs.iter().map(|run| run.totals).fold(Totals::default(), Totals::add)
    }

    /// Ignores a run that is finished, or out of order.
    pub fn push_run(&mut self, run: Run) {
        self.last_segment = self.last_segment.max(Some(run.segment));
        if self.is_new(run.numbers.start) || self.runs.is_empty() && self.is_new(run.numbers.end - 1) {
            self.runs.push_back(run);
        }
    }

    /// As [`Self::push_run`], for one entry.
    pub fn push(&mut self, segment: u64, place: Place) {
        let (numbers, totals, is_new) = (place.number..place.number + 1, place.totals(), self.is_new(place.number));
        match self.runs.back_mut().filter(|run| run.segment == segment) {
            Some(run) if is_new => {
                (run.numbers.end, run.totals) = (numbers.end, run.totals + totals);
                run.places.iter_mut().for_each(|places| places.push_back(place));
            }
            Some(_) => {}
            None => self.push_run(Run { segment, numbers, totals, places: Some([place].into()) }),
        }
    }

    fn is_new(&self, number: u64) -> bool {
        number >= self.runs.back().map_or(self.checkpoint.first_unfinished(), |run| run.numbers.end)
    }

    /// Forgets the entries that the checkpoint has passed. Returns a segment that must be scanned to count the rest.
    pub fn drop_finished(&mut self) -> Option<u64> {
        let first = self.checkpoint.first_unfinished();
        self.runs.drain(..self.runs.partition_point(|run| run.numbers.end <= first));
        let run = self.runs.front_mut()?;
        run.finish_before(first);
        (run.numbers.start < first).then_some(run.segment)
    }

    /// The first entry from `number` on and its segment; or a segment that must be scanned first.
    pub fn find(&self, number: u64) -> Result<Option<(u64, Place)>, u64> {
        for run in self.runs.range(self.runs.partition_point(|run| run.numbers.end <= number)..) {
            let places = run.places.as_ref().ok_or(run.segment)?;
            if let Some(&place) = places.get(places.partition_point(|place| place.number < number)) {
                return Ok(Some((run.segment, place)));
            }
        }
        Ok(None)
    }

    pub fn run_in(&mut self, segment: u64) -> Option<&mut Run> {
        let position = self.runs.binary_search_by_key(&segment, |run| run.segment).ok()?;
        self.runs.get_mut(position)
    }
}
