//! Sticky choice (KIP-794): stay on a partition for a batch's worth of bytes, then draw the next.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

/// A draw weighs at most this many partitions, so that it stays cheap on a topic with thousands.
const CANDIDATES_MAX: usize = 32;

/// One thread's current partition. Threads that share one may lose each other's updates, which only blurs when it
/// moves on; so plain loads and stores suffice.
#[repr(align(64))]
pub(crate) struct StickyChoice {
    partition: AtomicU32,
    bytes: AtomicUsize,
    had_choice: AtomicBool,
    seed: AtomicU64,
}

impl StickyChoice {
    pub fn new(seed: u64) -> Self {
        let (partition, had_choice) = (AtomicU32::new(u32::MAX), AtomicBool::new(false));
        Self { partition, bytes: AtomicUsize::new(0), had_choice, seed: AtomicU64::new(seed) }
    }

    /// The partition, which is out of range before the first draw, and the bytes that have gone to it.
    #[inline]
    pub fn current(&self) -> (u32, usize) {
        (self.partition.load(Relaxed), self.bytes.load(Relaxed))
    }

    /// False if no partition was eligible at the last draw.
    pub fn had_choice(&self) -> bool {
        self.had_choice.load(Relaxed)
    }

    #[inline]
    pub fn add(&self, bytes: usize) {
        self.bytes.store(self.bytes.load(Relaxed) + bytes, Relaxed);
    }

    pub fn move_to(&self, partition: u32) {
        self.partition.store(partition, Relaxed);
        self.bytes.store(0, Relaxed);
    }

    /// Moves to a random partition among those that `backlog` knows, the more likely the shorter its backlog; or to
    /// any, if it knows none.
    pub fn draw(&self, partitions: u32, backlog: impl Fn(u32) -> Option<u32>) -> u32 {
        let mut rng = fastrand::Rng::with_seed(self.seed.load(Relaxed));
        let start = rng.u32(..partitions);
        let eligible = (start..partitions).chain(0..start).filter_map(|p| Some((p, backlog(p)?)));
        let mut candidates = [(0, 0); CANDIDATES_MAX];
        let count = candidates.iter_mut().zip(eligible).map(|(place, candidate)| *place = candidate).count();
        let candidates = &candidates[..count];

        let longest = candidates.iter().map(|&(_, backlog)| backlog).max().unwrap_or(0);
        let weights = candidates.iter().map(|&(partition, backlog)| (partition, i64::from(longest - backlog) + 1));
        let mut drawn = rng.i64(0..weights.clone().map(|(_, weight)| weight).sum::<i64>().max(1));
        let winner = weights.into_iter().find(|(_, weight)| {
            drawn -= weight;
            drawn < 0
        });

        let partition = winner.map_or(start, |(partition, _)| partition);
        self.seed.store(rng.get_seed(), Relaxed);
        self.had_choice.store(winner.is_some(), Relaxed);
        self.move_to(partition);
        partition
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares<const N: usize>(backlogs: [Option<u32>; N]) -> [u32; N] {
        let (sticky, mut counts) = (StickyChoice::new(1), [0; N]);
        (0..80_000).for_each(|_| counts[sticky.draw(N as u32, |p| backlogs[p as usize]) as usize] += 1);
        counts.map(|count: u32| (count + 5_000) / 10_000)
    }

    #[test]
    fn short_backlogs_are_drawn_more_often() {
        assert_eq!(shares([Some(0), Some(3), Some(1)]), [4, 1, 3]);
    }

    #[test]
    fn leaderless_partitions_are_drawn_only_when_all_are() {
        assert_eq!(shares([None, Some(0), None, Some(0)]), [0, 4, 0, 4]);
        assert_eq!(shares([None; 4]), [2; 4]);
    }
}
