//! How a shared batch's written records are counted: in the partition's [lone word](super::lone), or else in its head.

use super::lone::{Lag, LoneCount};
use super::{PartitionQueue, preemption};
use crate::runtime::sync::primitives::spin_while;

/// One reading of an open word, and of the lone word if that had caught up. An exchange of the first confirms both.
#[derive(Clone, Copy)]
pub(super) struct Words {
    pub word: u64,
    pub lone: Option<LoneCount>,
}

impl PartitionQueue {
    /// `None` if the lone word is one record behind, and so worth [a wait](Self::words_after_wait).
    #[inline(always)]
    pub(super) fn words_unless_held(&self, word: u64) -> Option<Words> {
        match self.lone.compare_with(word) {
            Lag::CaughtUp(count) => Some(Words { word, lone: Some(count) }),
            Lag::OneBehind => None,
            Lag::Other => Some(Words { word, lone: None }),
        }
    }

    /// Gives the lone word's holder a moment to finish. To claim meanwhile would send all later commits in the extent,
    /// or even the batch, to the head: one more cache line for each of them to take from another core.
    #[inline(always)]
    pub(super) fn words_after_wait(&self, word: u64) -> Words {
        self.words_unless_held(word).unwrap_or_else(|| {
            preemption::may_happen_here();
            spin_while(|| self.words_unless_held(word).is_none());
            Words { word, lone: self.lone.caught_up_with(word) }
        })
    }

    /// For the holder of the lone word, whose claim has left the word `ours`. `count` includes its records, which must
    /// have been written.
    #[inline(always)]
    pub(super) fn commit_held(&self, count: LoneCount, ours: u64) {
        if self.word() == ours {
            // A shard that seals the batch just now gets no wake-up, and looks again by itself.
            preemption::may_happen_here();
            self.lone.commit(count);
        } else {
            self.lone.free(count, self.pool());
        }
    }

    /// For any other sender. `extent` is any that has been the batch's last.
    #[inline(never)]
    pub(super) fn commit_in_head(&self, extent: u32, records: u32, max_timestamp: i64) {
        let head = &self.pool().slab(self.pool().head_of(extent)).head;
        head.raise_timestamp(max_timestamp);
        head.add_commits(records, &self.pool().doorbell);
    }

    /// For a sender that has just added an extent, and so made the word `ours`: whether all earlier claims are
    /// committed. The count alone cannot tell, since a later claim may be in it; but then the word would have changed.
    pub(super) fn is_only_claim(&self, head: u32, records_before: u32, ours: u64) -> bool {
        self.pool().slab(head).head.committed() == records_before && self.word() == ours
    }

    /// How many records are committed in a batch. Only the shard can trust it, and only until it takes the batch.
    pub(super) fn committed(&self, head: u32) -> u32 {
        self.counts(head).0
    }

    /// For the shard: whether all `records` of a sealed batch are committed. If so, its head now says all about them.
    pub(super) fn settle(&self, head: u32, records: u32) -> bool {
        let (committed, lone) = self.counts(head);
        if let Some(count) = lone.filter(|_| committed == records) {
            self.lone.free(count, self.pool());
        }
        committed == records
    }

    #[cfg(test)]
    #[allow(dead_code, reason = "its tests need the embedded broker's feature, or loom")]
    pub fn is_lone_word_free(&self) -> bool {
        self.lone.count().is_none()
    }

    /// The batch's commits, and the lone word if it has a part of them.
    fn counts(&self, head: u32) -> (u32, Option<LoneCount>) {
        // In this order, a count that is on its way to the head may be missed, but is never seen twice.
        let in_head = self.pool().slab(head).head.committed();
        let lone = self.lone.count().filter(|count| count.head(self.pool()) == head);
        (in_head + lone.map_or(0, LoneCount::records), lone)
    }
}
