//! Lets senders that do not overlap stay in the partition's own cache line, and commit with a plain store.
//!
//! A second word follows the partition's word through the open batch's last extent, and counts the commits there:
//!
//! ```text
//!          63                                31 30                  14 13         0
//! word    | slab id: last extent, generation   | bytes used           | records    |   claimed
//! lone    | the same                           | greatest timestamp   | records    |   committed
//! ```
//!
//! It has *caught up* with a word that has the same slab id and records. Only one exchange of that word can succeed, and
//! whoever made it *holds* the lone word. So each holder can hand it to the next without a locked instruction:
//!
//! | A holder that has | Does this |
//! |---|---|
//! | written its records, and finds no later exchange | Adds them: a *lone commit* |
//! | written its records, and finds one | Moves the count, with those, to the batch's head, and leaves the lone word free |
//! | installed an extent | Moves the count, and starts anew. Whoever installs one can take a free lone word, too |
//! | sealed the batch | Moves the count, and leaves it free |
//!
//! Whoever made that exchange may have looked at the lone word too soon: just before a lone commit, or before its start.
//! Then nobody holds it, and senders do without until the shard frees it as it takes that batch.
//!
//! To keep both cases rare, a sender that finds the lone word one record behind waits a moment before its exchange.

use super::word::{RECORD_BITS, USED_BITS, Word};
use crate::accumulator::Pool;
use crate::accumulator::memory::Tail;
use crate::runtime::sync::primitives::AtomicU64;
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed, Release};

/// Neither of these catches up with any word, since no extent has so many records.
const FREE: u64 = u64::MAX;
/// Its holder is writing the copy of the description.
const STARTING: u64 = FREE - 1;

const TIMESTAMP_MASK: u64 = ((1 << USED_BITS) - 1) << RECORD_BITS;
/// A timestamp is stored as its delta plus this, so that 0 can stand for none.
const DELTA_BIAS: i64 = 1 << (USED_BITS - 1);

/// A timestamp as the lone word stores it.
#[derive(Clone, Copy)]
pub(super) struct LoneTimestamp(u64);

impl LoneTimestamp {
    /// `None` if it is over a minute from the batch's base timestamp.
    #[inline(always)]
    pub fn new(delta: i64) -> Option<Self> {
        (1 - DELTA_BIAS..DELTA_BIAS).contains(&delta).then(|| Self(((delta + DELTA_BIAS) as u64) << RECORD_BITS))
    }
}

/// One reading of a lone word that is in use.
#[derive(Clone, Copy)]
pub(super) struct LoneCount(u64);

impl LoneCount {
    pub fn records(self) -> u32 {
        Word::records_in(self.0)
    }

    /// With the slab id and the records alike, the greater word is the one with the greater timestamp.
    #[inline(always)]
    pub fn raised_to(self, LoneTimestamp(timestamp): LoneTimestamp) -> Self {
        Self(self.0.max(self.0 & !TIMESTAMP_MASK | timestamp))
    }

    #[inline(always)]
    pub fn plus(self, records: u32) -> Self {
        Self(self.0 + u64::from(records))
    }

    /// The head of the batch that it counts for, which must not have been freed.
    pub fn head(self, pool: &Pool) -> u32 {
        pool.head_of(Word::tail_in(self.0, pool))
    }

    /// Counts its records in their batch's head. The lone word must have changed first, or the shard could see them twice.
    fn move_to_head(self, pool: &Pool) {
        if self.records() == 0 {
            return;
        }
        let (head, biased) = (pool.slab(self.head(pool)), ((self.0 & TIMESTAMP_MASK) >> RECORD_BITS) as i64);
        if biased != 0 {
            head.head.raise_timestamp(head.tail.base_timestamp() + (biased - DELTA_BIAS));
        }
        head.head.add_commits(self.records(), &pool.doorbell);
    }
}

/// How the lone word stands to a word.
pub(super) enum Lag {
    CaughtUp(LoneCount),
    /// It lacks only the last record, whose sender is likely to be about to commit.
    OneBehind,
    Other,
}

pub(super) struct LoneWord {
    bits: AtomicU64,
    /// A copy of the description of the extent that it counts in.
    tail: Tail,
}

impl LoneWord {
    pub fn new() -> Self {
        Self { bits: AtomicU64::new(FREE), tail: Tail::default() }
    }

    /// `word` must be an open one.
    #[inline(always)]
    pub fn compare_with(&self, word: u64) -> Lag {
        let bits = self.bits.load(Acquire);
        let is_level = |bits: u64| (bits ^ word) & !TIMESTAMP_MASK == 0;
        if is_level(bits) {
            Lag::CaughtUp(LoneCount(bits))
        } else if is_level(bits.saturating_add(1)) {
            Lag::OneBehind
        } else {
            Lag::Other
        }
    }

    /// `word` must be an open one.
    #[inline(always)]
    pub fn caught_up_with(&self, word: u64) -> Option<LoneCount> {
        if let Lag::CaughtUp(count) = self.compare_with(word) { Some(count) } else { None }
    }

    /// It holds for as long as the word does that this has caught up with.
    #[inline(always)]
    pub fn tail(&self) -> &Tail {
        &self.tail
    }

    /// Acquire makes the counted records' bytes visible.
    pub fn count(&self) -> Option<LoneCount> {
        Some(self.bits.load(Acquire)).filter(|&bits| bits < STARTING).map(LoneCount)
    }

    /// For the holder.
    #[inline(always)]
    pub fn commit(&self, LoneCount(bits): LoneCount) {
        self.bits.store(bits, Release);
    }

    /// For the holder, or for the shard once all of the batch is committed.
    #[inline(never)]
    pub fn free(&self, count: LoneCount, pool: &Pool) {
        self.bits.store(FREE, Release);
        count.move_to_head(pool);
    }

    /// For whoever has just exchanged the word `old` for one with a new last extent, and has not committed yet.
    pub fn start(&self, old: u64, new: u64, pool: &Pool) {
        if let Some(count) = self.held_by_exchange_of(old) {
            self.bits.store(STARTING, Relaxed);
            count.move_to_head(pool);
        } else if self.bits.compare_exchange(FREE, STARTING, Acquire, Relaxed).is_err() {
            return;
        }
        self.tail.copy_from(&pool.slab(Word::tail_in(new, pool)).tail);
        self.bits.store(new & !TIMESTAMP_MASK, Release);
    }

    /// For whoever has just exchanged the word `old` for one without a batch, and has not announced that yet.
    pub fn end(&self, old: u64, pool: &Pool) {
        if let Some(count) = self.held_by_exchange_of(old) {
            self.free(count, pool);
        }
    }

    fn held_by_exchange_of(&self, old: u64) -> Option<LoneCount> {
        matches!(Word::unpack(old), Word::Open { .. }).then(|| self.caught_up_with(old))?
    }
}
