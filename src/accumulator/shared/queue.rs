//! One partition as all threads see it: the word of its open batch, and the limits that the shard sets for it.

use std::sync::Arc;

use super::commits::Words;
use super::lone::LoneWord;
use super::preemption;
use super::stall::Stall;
use super::word::{OpenBatch, Word};
use crate::accumulator::announcements::{Announcement, Event};
use crate::accumulator::memory::Tail;
use crate::accumulator::{Account, ClaimError, Pool, ReservedSlabs};
use crate::prefetch;
use crate::runtime::sync::primitives::Ordering::{AcqRel, Acquire, Relaxed};
use crate::runtime::sync::primitives::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};

/// No more records fit this than a batch can count: most would need four bytes for their index, and so ten in all.
const BATCH_BYTES_MAX: usize = 256 << 20;

#[repr(align(64))]
pub(crate) struct PartitionQueue {
    word: AtomicU64,
    pub(super) lone: LoneWord,
    pool: Arc<Pool>,
    /// The partition's place in its shard's intake.
    slot: u32,
    batch_bytes_max: AtomicU32,
    last_batch_bytes: AtomicU32,
    backlog: AtomicU16,
    account: AtomicU16,
    has_leader: AtomicBool,
    /// No batch may open, until the shard says so.
    is_stopped: AtomicBool,
    pub(in crate::accumulator) stall: Stall,
    /// False if the shard compresses the batches, and so has no use for a CRC of their plain bytes.
    is_checksummed: bool,
}

impl PartitionQueue {
    pub fn new(pool: Arc<Pool>, slot: u32, batch_bytes_max: usize, is_checksummed: bool) -> Self {
        Self {
            word: AtomicU64::new(Word::Vacant { serial: 0 }.pack()),
            lone: LoneWord::new(),
            pool,
            slot,
            batch_bytes_max: AtomicU32::new(batch_bytes_max.min(BATCH_BYTES_MAX) as u32),
            last_batch_bytes: AtomicU32::new(0),
            backlog: AtomicU16::new(0),
            account: AtomicU16::new(Account::LEADERLESS.0),
            has_leader: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            stall: Stall::default(),
            is_checksummed,
        }
    }

    #[inline]
    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    #[inline(always)]
    pub(super) fn word(&self) -> u64 {
        self.word.load(Acquire)
    }

    pub(super) fn last_batch_bytes(&self) -> u32 {
        self.last_batch_bytes.load(Relaxed)
    }

    pub fn slot(&self) -> usize {
        self.slot as usize
    }

    #[inline]
    pub fn account(&self) -> Account {
        Account(self.account.load(Relaxed))
    }

    pub fn set_account(&self, account: Account) {
        self.account.store(account.0, Relaxed);
    }

    pub fn has_leader(&self) -> bool {
        self.has_leader.load(Relaxed)
    }

    pub fn set_has_leader(&self, has_leader: bool) {
        self.has_leader.store(has_leader, Relaxed);
    }

    /// A sender may miss the change, so the shard has to look out for batches all the same.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    pub fn set_stopped(&self, is_stopped: bool) {
        self.is_stopped.store(is_stopped, Relaxed);
    }

    /// How many batches wait in the shard behind the first. It may be stale, and only steers records that have no key.
    pub fn backlog(&self) -> u32 {
        self.backlog.load(Relaxed).into()
    }

    pub fn set_backlog(&self, batches: u32) {
        self.backlog.store(batches.try_into().unwrap_or(u16::MAX), Relaxed);
    }

    #[inline]
    pub(in crate::accumulator) fn batch_bytes_max(&self) -> usize {
        self.batch_bytes_max.load(Relaxed) as usize
    }

    /// Whether shared batches get no more memory until one of its senders has finished a record.
    pub fn is_blocked(&self) -> bool {
        self.stall.has_used_its_share(self)
    }

    pub fn allow_batches_of(&self, bytes: usize) {
        self.batch_bytes_max.store(bytes.min(BATCH_BYTES_MAX) as u32, Relaxed);
    }

    /// Makes later batches smaller, once a broker has refused one for its size.
    pub fn limit_batches_to(&self, bytes: usize) {
        self.batch_bytes_max.fetch_min(bytes as u32, Relaxed);
    }

    pub(in crate::accumulator) fn is_checksummed(&self) -> bool {
        self.is_checksummed
    }

    /// Whether a sender should checksum a batch that has `bytes`. One that ends by its linger, far from full, has gone
    /// cold and costs the shard little; and its senders care more for the time of each call.
    pub(in crate::accumulator) fn wants_checksum(&self, bytes: usize, last_batch_bytes: u32) -> bool {
        self.is_checksummed && bytes.max(last_batch_bytes as usize) >= self.batch_bytes_max() / 4
    }

    pub(in crate::accumulator) fn is_closed(&self) -> bool {
        matches!(Word::unpack(self.word()), Word::Closed { .. })
    }

    /// Makes sure of `needed` more bytes for a batch that has `held`, and returns the first new extent. A batch grows
    /// to the size of the last one, and then by half. So a quiet partition holds little, and a busy one seldom has to
    /// ask. The extent's cache lines are on their way, and it may have been cleared.
    pub(in crate::accumulator) fn reserve(
        &self,
        reserved: &mut ReservedSlabs<'_>,
        needed: usize,
        held: usize,
        last_batch_bytes: u32,
    ) -> Result<u32, ClaimError> {
        let wanted = (last_batch_bytes as usize)
            .saturating_sub(held)
            .max(held / 2)
            .min(self.batch_bytes_max().saturating_sub(held));
        let was_held = reserved.holds(needed);
        let first = reserved.ensure(&self.pool, needed, wanted, self.account()).ok_or(ClaimError::NoMemory)?;
        let is_slow = wanted <= prefetch::SLOW_BATCH_BYTES_MAX;
        if !is_slow && !was_held {
            prefetch::clear_if_quicker(reserved.first_extent(), std::ptr::from_ref(self).addr());
        }
        prefetch::start_of(self.pool.bytes(first), if is_slow { needed } else { wanted.max(needed) });
        Ok(first)
    }

    #[inline(always)]
    pub(super) fn open_word(&self) -> Option<u64> {
        // A load alone would fetch the line as shared, and the exchange would have to ask for it again.
        prefetch::value(self);
        Some(self.word()).filter(|&bits| matches!(Word::unpack(bits), Word::Open { .. }))
    }

    /// For short records, whose code has no room for a wait. So it is `None` also if the lone word is worth one.
    #[inline(always)]
    pub(super) fn open_words(&self) -> Option<Words> {
        self.words_unless_held(self.open_word()?)
    }

    /// As [`Self::open_words`], with the batch: from this cache line alone, if the lone word has caught up.
    #[inline(always)]
    pub(super) fn open_batch(&self) -> Option<(Words, OpenBatch)> {
        self.open_words().map(|words| (words, self.batch_of(words)))
    }

    #[inline(always)]
    pub(super) fn batch_of(&self, words: Words) -> OpenBatch {
        // A forked child must find no room. The pool's descriptions are wiped there, but the copy is not.
        let has_copy = words.lone.is_some() && !self.pool.process.is_left_behind();
        let description = if has_copy { self.lone.tail() } else { self.description(words.word) };
        self.described_by(description, words.word)
    }

    /// Asks for what a send of so many `bytes` needs beyond the word's line, and waits for that one.
    #[inline(always)]
    pub fn prefetch_place(&self, bytes: usize) {
        let bits = self.word();
        if let Word::Open { used, .. } = Word::unpack(bits) {
            prefetch::start_of(self.pool.bytes(Word::tail_in(bits, &self.pool)).wrapping_add(used), bytes);
            if self.lone.caught_up_with(bits).is_none() {
                self.prefetch_description_of(bits);
            }
        }
    }

    /// Of the open batch's last extent. It waits for the word's line.
    #[inline(always)]
    pub(in crate::accumulator) fn prefetch_description(&self) {
        let bits = self.word();
        if let Word::Open { .. } = Word::unpack(bits) {
            self.prefetch_description_of(bits);
        }
    }

    #[inline(always)]
    fn prefetch_description_of(&self, bits: u64) {
        prefetch::line_to_read(std::ptr::from_ref(self.description(bits)).cast());
    }

    /// Of an open word's last extent.
    #[inline(always)]
    pub(super) fn description(&self, bits: u64) -> &Tail {
        &self.pool.slab(Word::tail_in(bits, &self.pool)).tail
    }

    /// The batch of an open word.
    #[inline(always)]
    pub(super) fn read(&self, bits: u64) -> OpenBatch {
        self.described_by(self.description(bits), bits)
    }

    #[inline(always)]
    fn described_by(&self, description: &Tail, bits: u64) -> OpenBatch {
        let ((before, capacity), used) = (description.before_and_capacity(), Word::used_in(bits));
        OpenBatch {
            base_timestamp: description.base_timestamp(),
            records: before.records() + Word::records_in(bits),
            bytes: before.bytes() + used,
            tail: Word::tail_in(bits, &self.pool),
            used,
            room: capacity.saturating_sub(used),
        }
    }

    /// The size of the open batch. Only the shard can trust it, as with [`Self::next_serial`].
    pub(in crate::accumulator) fn open_bytes(&self) -> Option<usize> {
        let bits = self.word();
        matches!(Word::unpack(bits), Word::Open { .. }).then(|| self.read(bits).bytes)
    }

    pub(super) fn serial_of(&self, batch: OpenBatch) -> u32 {
        self.pool.slab(batch.tail).serial.load(Relaxed)
    }

    /// The serial of the next batch to open. Only the shard can trust it, since it alone frees the slab that is read.
    pub(super) fn next_serial(&self) -> u32 {
        let bits = self.word();
        match Word::unpack(bits) {
            Word::Vacant { serial } | Word::Closed { serial } => serial,
            Word::Open { .. } => self.pool.slab(Word::tail_in(bits, &self.pool)).serial.load(Relaxed).wrapping_add(1),
        }
    }

    pub(super) fn announce_full(&self, batch: OpenBatch) {
        preemption::may_happen_here();
        let head = self.record_size(batch);
        Announcement { head, event: Event::Sealed }.push(&self.pool);
        preemption::may_happen_here();
        self.pool.doorbell.ring_unless_about_to_wake();
    }

    /// Returns the batch's head.
    fn record_size(&self, batch: OpenBatch) -> u32 {
        let head = self.pool.head_of(batch.tail);
        self.pool.slab(head).head.size.store(batch.size().0, Relaxed);
        if batch.records > 0 {
            self.last_batch_bytes.store(batch.bytes as u32, Relaxed);
        }
        self.stall.note_sealed(head, batch.size(), self);
        head
    }

    /// Release publishes a new last extent's description; acquire lets the winner use what earlier winners published.
    #[inline(always)]
    pub(super) fn exchange(&self, bits: u64, new: u64) -> bool {
        self.word.compare_exchange(bits, new, AcqRel, Relaxed).is_ok()
    }

    /// An exchange that claims for records which fit the last extent. Returns the words with the new one in place.
    #[inline(always)]
    pub(super) fn try_add(&self, before: Words, records: u32, bytes: usize) -> Option<Words> {
        let word = Word::add(before.word, records, bytes);
        self.exchange(before.word, word).then_some(Words { word, ..before })
    }

    /// An exchange for a word with a new last extent.
    pub(super) fn install(&self, bits: u64, new: u64) -> bool {
        self.exchange(bits, new).then(|| self.lone.start(bits, new, &self.pool)).is_some()
    }

    /// An exchange for a word without a batch.
    pub(super) fn vacate(&self, bits: u64, new: Word) -> bool {
        self.exchange(bits, new.pack()).then(|| self.lone.end(bits, &self.pool)).is_some()
    }

    /// The shard's way to end the open batch: any, or `only` the one with that serial. Returns the serial of the next
    /// batch to open, and the head of the one that this call sealed.
    pub(super) fn seal(&self, only: Option<u32>, close: bool) -> (u32, Option<u32>) {
        loop {
            let bits = self.word();
            let (serial, batch) = match Word::unpack(bits) {
                Word::Vacant { serial } if close => (serial, None),
                Word::Vacant { serial } | Word::Closed { serial } => return (serial, None),
                Word::Open { .. } => {
                    let batch = self.read(bits);
                    (self.serial_of(batch).wrapping_add(1), Some(batch))
                }
            };
            if only.is_some_and(|only| only.wrapping_add(1) != serial) {
                return (serial, None);
            }
            if self.vacate(bits, if close { Word::Closed { serial } } else { Word::Vacant { serial } }) {
                return (serial, batch.map(|batch| self.record_size(batch)));
            }
        }
    }

    /// For the shard. Returns whether the batch with this serial was open, and has now ended without a claim.
    pub(super) fn seal_if_empty(&self, serial: u32) -> bool {
        let (bits, serial) = (self.word(), serial.wrapping_add(1));
        matches!(Word::unpack(bits), Word::Open { used: 0, .. })
            && self.next_serial() == serial
            && self.vacate(bits, Word::Vacant { serial })
    }

    /// Refuses all records from now on, unless a batch has opened beyond the `taken` ones. Returns whether it does.
    pub(in crate::accumulator) fn close_if_empty(&self, taken: u32) -> bool {
        self.exchange(Word::Vacant { serial: taken }.pack(), Word::Closed { serial: taken }.pack())
    }

    /// Refuses all records, for a partition that no shard will ever serve.
    pub fn close_unused(&self) {
        self.seal(None, true);
    }
}
