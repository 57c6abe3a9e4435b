//! Where a batch's records lie: in the slabs that their senders wrote them to, or in memory that the spool has filled.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use crate::accumulator::{Payload, Tag};
use crate::crc;
use crate::runtime::Spans;
use crate::spool::Entry;

#[derive(Clone)]
pub(super) enum Records {
    Slabs(Payload),
    Loaded(Rc<LoadedRecords>),
}

pub(super) struct LoadedRecords {
    pub entry: Entry,
    pub tags: Vec<(u32, Tag)>,
    pub _charge: Charge,
}

/// Bytes that count towards a total for as long as this lives.
pub(in crate::producer::shard) struct Charge(Rc<Cell<usize>>, usize);

impl Charge {
    pub fn new(total: &Rc<Cell<usize>>, bytes: usize) -> Self {
        total.set(total.get() + bytes);
        Self(total.clone(), bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.set(self.0.get() - self.1);
    }
}

/// As the methods of [`Payload`].
impl Records {
    #[inline]
    pub fn has_tags(&self) -> bool {
        match self {
            Self::Slabs(payload) => payload.has_tags(),
            Self::Loaded(loaded) => !loaded.tags.is_empty(),
        }
    }

    #[inline]
    pub fn for_each_tag(&self, end: u32, mut visit: impl FnMut(u32, Tag)) {
        match self {
            Self::Slabs(payload) => payload.for_each_tag(end, visit),
            Self::Loaded(loaded) => loaded.tags.iter().rev().filter(|it| it.0 < end).for_each(|it| visit(it.0, it.1)),
        }
    }

    pub fn prefetch(&self) {
        if let Self::Slabs(payload) = self {
            payload.prefetch();
        }
    }

    pub fn prefetch_head(&self) {
        if let Self::Slabs(payload) = self {
            payload.prefetch_head();
        }
    }

    pub fn continue_crc(&mut self, before: u32) -> u32 {
        match self {
            Self::Slabs(payload) => payload.continue_crc(before),
            Self::Loaded(loaded) => crc::join(before, loaded.entry.payload_crc, loaded.entry.payload().len() as u32),
        }
    }

    pub fn contiguous<'a>(&'a self, range: Range<usize>, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        match self {
            Self::Slabs(payload) => payload.contiguous(range, scratch),
            Self::Loaded(loaded) => &loaded.entry.payload()[range],
        }
    }

    pub fn shrink_to(&mut self, smaller: &[u8]) -> bool {
        if let Self::Slabs(payload) = self { payload.shrink_to(smaller) } else { false }
    }
}

impl Spans for Records {
    fn len(&self) -> usize {
        match self {
            Self::Slabs(payload) => payload.len(),
            Self::Loaded(loaded) => loaded.entry.payload().len(),
        }
    }

    fn for_each_span<'a>(&'a self, mut visit: impl FnMut(&'a [u8])) {
        match self {
            Self::Slabs(payload) => payload.for_each_span(visit),
            Self::Loaded(loaded) => visit(loaded.entry.payload()),
        }
    }

    fn can_lend(&self) -> bool {
        matches!(self, Self::Slabs(payload) if payload.can_lend())
    }

    fn begin_loan(&self) {
        if let Self::Slabs(payload) = self {
            payload.begin_loan();
        }
    }

    fn end_loan(&self) {
        if let Self::Slabs(payload) = self {
            payload.end_loan();
        }
    }
}
