//! The writers' side of one partition: claiming room in its open batch, and opening the next.

use std::sync::Arc;

use super::claim::Claim;
use super::intake::{Event, announce};
use super::pool::{Account, Pool, Spare};
use super::slab::OpenBatch;
use super::word::Word;
use crate::batch::Placement;
use crate::primitives::Ordering::{AcqRel, Acquire, Relaxed};
use crate::primitives::{AtomicU32, AtomicU64, SLAB_BYTES};

/// What a claim needs to know of a record.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub content_bytes: usize,
    /// Not negative.
    pub timestamp: i64,
    /// If not, the record may only join an open batch.
    pub may_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NoMemory,
    WouldOpen,
    Closed,
}

#[repr(align(64))]
pub(crate) struct Queue {
    word: AtomicU64,
    pool: Arc<Pool>,
    /// The partition's place in its shard's intake.
    slot: u32,
    batch_bytes_max: AtomicU32,
    account: AtomicU32,
    backlog: AtomicU32,
}

/// One attempt to put new slabs at the end of a batch, together with a claim that reaches into the last of them.
struct Growth {
    /// The batch before the claim.
    batch: OpenBatch,
    serial: u64,
    placement: Placement,
    first_new: u32,
    new_slabs: u32,
}

impl Queue {
    pub fn new(pool: Arc<Pool>, slot: u32, batch_bytes_max: usize) -> Self {
        Self {
            word: AtomicU64::new(Word::Vacant { serial: 0 }.pack()),
            pool,
            slot,
            batch_bytes_max: AtomicU32::new(batch_bytes_max as u32),
            account: AtomicU32::new(Account::LEADERLESS.0),
            backlog: AtomicU32::new(0),
        }
    }

    #[inline]
    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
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

    /// How many batches wait in the shard behind the first. It may be stale, and only steers records that have no key.
    pub fn backlog(&self) -> u32 {
        self.backlog.load(Relaxed)
    }

    pub fn set_backlog(&self, batches: u32) {
        self.backlog.store(batches, Relaxed);
    }

    /// Makes later batches smaller, once a broker has refused one for its size.
    pub fn limit_batches_to(&self, bytes: usize) {
        self.batch_bytes_max.fetch_min(bytes as u32, Relaxed);
    }

    /// The usual case of [`Self::claim`], tried once: the record fits the last slab of the open batch.
    #[inline(always)]
    pub fn claim_in_tail(&self, entry: Entry) -> Option<Claim<'_>> {
        let bits = self.word.load(Acquire);
        let Word::Open { ticket, used, records } = Word::unpack(bits) else { return None };
        let tail = self.pool.index_of(ticket);
        let batch = self.pool.slab(tail).read(used, records);
        let placement = self.place(entry, batch).filter(|placement| used + placement.record_bytes() <= SLAB_BYTES)?;
        self.exchange(bits, Word::add_record(bits, placement.record_bytes()))
            .then(|| Claim::new(&self.pool, batch, tail, used, placement, entry.timestamp))
    }

    /// Reserves a record's place. Lock-free: an attempt is repeated only because another thread's succeeded.
    pub fn claim(&self, entry: Entry, spare: &mut Spare<'_>) -> Result<Claim<'_>, Refusal> {
        assert!(std::ptr::eq(spare.pool, &*self.pool), "slabs from another shard's pool");
        loop {
            let bits = self.word.load(Acquire);
            let claimed = match Word::unpack(bits) {
                Word::Closed { .. } => return Err(Refusal::Closed),
                Word::Vacant { .. } if !entry.may_open => return Err(Refusal::WouldOpen),
                Word::Vacant { serial } => self.try_open(entry, bits, serial, None, spare)?,
                Word::Open { ticket, used, records } => {
                    let tail = self.pool.index_of(ticket);
                    let batch = self.pool.slab(tail).read(used, records);
                    let serial = self.pool.slab(tail).serial.load(Relaxed);
                    match self.place(entry, batch) {
                        Some(placement) => self
                            .try_append(bits, batch, serial, (tail, used), placement, spare)?
                            .then(|| Claim::new(&self.pool, batch, tail, used, placement, entry.timestamp)),
                        None if entry.may_open => self.try_open(entry, bits, serial + 1, Some(batch), spare)?,
                        None => {
                            if self.exchange(bits, Word::Vacant { serial: serial + 1 }.pack()) {
                                self.announce_full(batch);
                            }
                            None
                        }
                    }
                }
            };
            if let Some(claim) = claimed {
                return Ok(claim);
            }
        }
    }

    /// The record's place in `batch`, unless that is full.
    #[inline]
    fn place(&self, entry: Entry, batch: OpenBatch) -> Option<Placement> {
        let placement = Placement::new(entry.content_bytes, batch.records, entry.timestamp - batch.base_timestamp);
        (batch.bytes + placement.record_bytes() <= self.batch_bytes_max.load(Relaxed) as usize).then_some(placement)
    }

    fn try_append(
        &self,
        bits: u64,
        batch: OpenBatch,
        serial: u64,
        (tail, used): (u32, usize),
        placement: Placement,
        spare: &mut Spare<'_>,
    ) -> Result<bool, Refusal> {
        let new_slabs = ((used + placement.record_bytes()).div_ceil(SLAB_BYTES) - 1) as u32;
        if new_slabs == 0 {
            return Ok(self.exchange(bits, Word::add_record(bits, placement.record_bytes())));
        }
        let first_new = spare.ensure(new_slabs, self.account()).ok_or(Refusal::NoMemory)?;
        let grown = self.try_grow(bits, Growth { batch, serial, placement, first_new, new_slabs }, spare);
        if grown {
            // Only our own claim crosses this link before our commit publishes it.
            self.pool.link(tail).next.store(first_new, Relaxed);
        }
        Ok(grown)
    }

    /// One exchange seals the `full` batch, opens the next and makes its first claim.
    fn try_open(
        &self,
        entry: Entry,
        bits: u64,
        serial: u64,
        full: Option<OpenBatch>,
        spare: &mut Spare<'_>,
    ) -> Result<Option<Claim<'_>>, Refusal> {
        let placement = Placement::new(entry.content_bytes, 0, 0);
        let new_slabs = placement.record_bytes().div_ceil(SLAB_BYTES) as u32;
        let first = spare.ensure(new_slabs, self.account()).ok_or(Refusal::NoMemory)?;
        let head = &self.pool.slab(first).head;
        head.commits.store(0, Relaxed);
        head.slot.store(self.slot, Relaxed);
        head.max_timestamp.store(entry.timestamp as u64, Relaxed);

        let batch = OpenBatch { head: first, base_timestamp: entry.timestamp, bytes: 0, records: 0 };
        self.pool.slab(first).join(batch, serial);
        if !self.try_grow(bits, Growth { batch, serial, placement, first_new: first, new_slabs }, spare) {
            return Ok(None);
        }
        announce(&self.pool, first, Event::Opened);
        match full {
            Some(full) => self.announce_full(full),
            None => self.pool.doorbell.nudge(),
        }
        // A record that fills a batch by itself has nothing to linger for.
        if placement.record_bytes() >= self.batch_bytes_max.load(Relaxed) as usize {
            self.seal_lone(first, placement.record_bytes());
        }
        Ok(Some(Claim::new(&self.pool, batch, first, 0, placement, entry.timestamp)))
    }

    fn try_grow(&self, bits: u64, growth: Growth, spare: &mut Spare<'_>) -> bool {
        let Growth { batch, serial, placement, first_new, new_slabs } = growth;
        let last = self.pool.nth(first_new, new_slabs - 1);
        let rest = self.pool.next(last);
        let bytes = batch.bytes + placement.record_bytes();
        let used = (bytes - 1) % SLAB_BYTES + 1;

        self.pool.slab(last).join(batch, serial);
        let tail = &self.pool.slab(last).tail;
        tail.head.store(batch.head, Relaxed);
        tail.bytes_before.store((bytes - used) as u32, Relaxed);
        tail.records_before.store(batch.records + 1, Relaxed);

        let grown = self.exchange(bits, Word::Open { ticket: self.pool.new_ticket(last), used, records: 0 }.pack());
        if grown {
            spare.hand_over(new_slabs, rest);
        }
        grown
    }

    /// Seals the batch at `head`, in which the caller holds the only claim that can fit, unless someone else has.
    fn seal_lone(&self, head: u32, bytes: usize) {
        let last = self.pool.nth(head, ((bytes - 1) / SLAB_BYTES) as u32);
        let used = (bytes - 1) % SLAB_BYTES + 1;
        let open = Word::Open { ticket: self.pool.ticket(last), used, records: 0 };
        let last = self.pool.slab(last);
        if self.exchange(open.pack(), Word::Vacant { serial: last.serial.load(Relaxed) + 1 }.pack()) {
            self.announce_full(last.read(used, 0));
        }
    }

    fn announce_full(&self, batch: OpenBatch) {
        self.record_size(batch);
        announce(&self.pool, batch.head, Event::Sealed);
        self.pool.doorbell.ring();
    }

    fn record_size(&self, batch: OpenBatch) {
        let head = &self.pool.slab(batch.head).head;
        head.records.store(batch.records, Relaxed);
        head.bytes.store(batch.bytes as u32, Relaxed);
    }

    /// Release publishes a new tail slab's description; acquire lets the winner use what earlier winners published.
    #[inline]
    fn exchange(&self, bits: u64, new: u64) -> bool {
        self.word.compare_exchange(bits, new, AcqRel, Relaxed).is_ok()
    }

    /// The shard's way to end the open batch, if its serial is at most `up_to`. Returns the serial of the next batch
    /// to open, and the head of the one that this call sealed.
    pub(super) fn seal(&self, up_to: u64, close: bool) -> (u64, Option<u32>) {
        loop {
            let bits = self.word.load(Acquire);
            let (serial, batch) = match Word::unpack(bits) {
                Word::Vacant { serial } if close => (serial, None),
                Word::Vacant { serial } | Word::Closed { serial } => return (serial, None),
                Word::Open { ticket, used, records } => {
                    let tail = self.pool.slab(self.pool.index_of(ticket));
                    (tail.serial.load(Relaxed) + 1, Some(tail.read(used, records)))
                }
            };
            if serial - u64::from(batch.is_some()) > up_to {
                return (serial, None);
            }
            if self.exchange(bits, if close { Word::Closed { serial } } else { Word::Vacant { serial } }.pack()) {
                return (serial, batch.inspect(|&batch| self.record_size(batch)).map(|batch| batch.head));
            }
        }
    }

    /// Refuses all records, for a partition that no shard will ever serve.
    pub fn close_unused(&self) {
        self.seal(u64::MAX, true);
    }
}
