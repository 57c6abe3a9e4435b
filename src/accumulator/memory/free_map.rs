//! Which slabs are free, one bit for each.
//!
//! Low slabs are taken first. So a producer that keeps up goes round in a small part of its pool, which stays in the
//! cache, and never touches the rest.

use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed, Release};
use crate::runtime::sync::primitives::{AtomicU32, AtomicU64};

const WORD_SLABS: u32 = u64::BITS;
const WORDS_SEARCHED: usize = 8;
/// Shorter extents fill the gaps. Thousands of partitions leave so many that a search would seldom pay.
pub(super) const WHOLE_SLABS_MIN: u32 = 16;

pub(in crate::accumulator) struct FreeMap {
    words: Box<[AtomicU64]>,
    /// Where a search starts. A race can leave it too high, which costs nothing but locality: searches wrap around.
    lowest: LowestWord,
}

#[repr(align(64))]
struct LowestWord(AtomicU32);

impl FreeMap {
    pub fn all_free(slabs: u32) -> Self {
        let word = |first: u32| AtomicU64::new(bits(0, (slabs - first).min(WORD_SLABS)));
        let words = (0..slabs).step_by(WORD_SLABS as usize).map(word).collect();
        Self { words, lowest: LowestWord(AtomicU32::new(0)) }
    }

    /// Takes neighbouring slabs, `most` at most, and returns the first and the count. The caller must have made sure
    /// that a slab is free for it.
    #[inline]
    pub fn take(&self, most: u32) -> (u32, u32) {
        let whole = if most >= WHOLE_SLABS_MIN { self.take_whole(most) } else { None };
        whole.map_or_else(|| self.take_lowest(most), |first| (first, most))
    }

    /// Each extent takes a sender the long way through a send, so short gaps are passed over if a longer one is near.
    fn take_whole(&self, len: u32) -> Option<u32> {
        let without_run = |free| first_run(free, len).map(|first| free & !bits(first, len));
        (self.lowest.0.load(Relaxed)..self.words.len() as u32).take(WORDS_SEARCHED).find_map(|index| {
            let free = self.words[index as usize].fetch_update(Acquire, Relaxed, without_run).ok()?;
            Some(index * WORD_SLABS + first_run(free, len)?)
        })
    }

    /// The lowest free slab and its free neighbours.
    #[inline]
    fn take_lowest(&self, most: u32) -> (u32, u32) {
        let lowest_run = |free: u64| {
            let first = free.trailing_zeros();
            (first, (free >> first).trailing_ones().min(most))
        };
        let without_run = |free| (free != 0).then(|| lowest_run(free)).map(|(first, len)| free & !bits(first, len));
        let start = self.lowest.0.load(Relaxed);
        let mut index = start;
        loop {
            if let Ok(free) = self.words[index as usize].fetch_update(Acquire, Relaxed, without_run) {
                if index != start {
                    let _ = self.lowest.0.compare_exchange(start, index, Relaxed, Relaxed);
                }
                let (first, len) = lowest_run(free);
                return (index * WORD_SLABS + first, len);
            }
            index = if index as usize + 1 == self.words.len() { 0 } else { index + 1 };
        }
    }

    /// A guess at where the next short extent will start.
    #[inline]
    pub fn lowest_free(&self) -> Option<u32> {
        (self.lowest.0.load(Relaxed)..self.words.len() as u32).take(2).find_map(|index| {
            let free = self.words[index as usize].load(Relaxed);
            (free != 0).then(|| index * WORD_SLABS + free.trailing_zeros())
        })
    }

    /// The slabs must be part of one run that [`Self::take`] gave.
    pub fn give_back(&self, first: u32, len: u32) {
        let index = first / WORD_SLABS;
        self.words[index as usize].fetch_or(bits(first % WORD_SLABS, len), Release);
        if index < self.lowest.0.load(Relaxed) {
            self.lowest.0.fetch_min(index, Relaxed);
        }
    }
}

/// The lowest of `len` bits in a row.
fn first_run(mut starts: u64, len: u32) -> Option<u32> {
    let mut known = 1;
    while known < len {
        let more = known.min(len - known);
        (starts, known) = (starts & starts >> more, known + more);
    }
    (starts != 0).then(|| starts.trailing_zeros())
}

fn bits(first: u32, len: u32) -> u64 {
    u64::MAX >> (WORD_SLABS - len) << first
}
