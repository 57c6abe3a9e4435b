//! The writers' side of one partition: claiming room in its open batch, and opening the next.

use std::sync::Arc;

use super::SLAB_BYTES;
use super::claim::Claim;
use super::intake::{Announcement, announce};
use super::pool::{Account, Pool, ReservedSlabs};
use super::slab::OpenBatch;
use super::word::Word;
use crate::protocol::batch::Placement;
use crate::runtime::sync::primitives::Ordering::{AcqRel, Acquire, Relaxed};
use crate::runtime::sync::primitives::{AtomicU32, AtomicU64};

/// What a claim needs to know of a record.
#[derive(Clone, Copy)]
pub(crate) struct ClaimRequest {
    pub content_bytes: usize,
    /// Not negative.
    pub timestamp: i64,
    /// If not, the record may only join an open batch.
    pub may_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClaimError {
    NoMemory,
    /// The record needs a new batch, and `may_open` forbids that.
    WouldOpen,
    Closed,
}

#[repr(align(64))]
pub(crate) struct PartitionQueue {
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

impl PartitionQueue {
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
    pub fn claim_in_tail(&self, request: ClaimRequest) -> Option<Claim<'_>> {
        let bits = self.word.load(Acquire);
        let Word::Open { slab_id, used, records } = Word::unpack(bits) else { return None };
        let tail = self.pool.index_of(slab_id);
        let batch = self.pool.slab(tail).read(used, records);
        let placement = self.place(request, batch).filter(|placement| used + placement.record_bytes() <= SLAB_BYTES)?;
        self.exchange(bits, Word::add_record(bits, placement.record_bytes()))
            .then(|| Claim::new(&self.pool, batch, tail, used, placement, request.timestamp))
    }

    /// Reserves a record's place. Lock-free: an attempt is repeated only because another thread's succeeded.
    pub fn claim(&self, request: ClaimRequest, reserved: &mut ReservedSlabs<'_>) -> Result<Claim<'_>, ClaimError> {
        assert!(std::ptr::eq(reserved.pool, &*self.pool), "slabs from another shard's pool");
        loop {
            let bits = self.word.load(Acquire);
            let claimed = match Word::unpack(bits) {
                Word::Closed { .. } => return Err(ClaimError::Closed),
                Word::Vacant { .. } if !request.may_open => return Err(ClaimError::WouldOpen),
                Word::Vacant { serial } => self.try_open(request, bits, serial, None, reserved)?,
                Word::Open { slab_id, used, records } => {
                    let tail = self.pool.index_of(slab_id);
                    let batch = self.pool.slab(tail).read(used, records);
                    let serial = self.pool.slab(tail).serial.load(Relaxed);
                    match self.place(request, batch) {
                        Some(placement) => self
                            .try_append(bits, batch, serial, (tail, used), placement, reserved)?
                            .then(|| Claim::new(&self.pool, batch, tail, used, placement, request.timestamp)),
                        None if request.may_open => self.try_open(request, bits, serial + 1, Some(batch), reserved)?,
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
    fn place(&self, request: ClaimRequest, batch: OpenBatch) -> Option<Placement> {
        let placement = Placement::new(request.content_bytes, batch.records, request.timestamp - batch.base_timestamp);
        (batch.bytes + placement.record_bytes() <= self.batch_bytes_max.load(Relaxed) as usize).then_some(placement)
    }

    fn try_append(
        &self,
        bits: u64,
        batch: OpenBatch,
        serial: u64,
        (tail, used): (u32, usize),
        placement: Placement,
        reserved: &mut ReservedSlabs<'_>,
    ) -> Result<bool, ClaimError> {
        let new_slabs = ((used + placement.record_bytes()).div_ceil(SLAB_BYTES) - 1) as u32;
        if new_slabs == 0 {
            return Ok(self.exchange(bits, Word::add_record(bits, placement.record_bytes())));
        }
        let first_new = reserved.ensure(new_slabs, self.account()).ok_or(ClaimError::NoMemory)?;
        let grown = self.try_grow(bits, Growth { batch, serial, placement, first_new, new_slabs }, reserved);
        if grown {
            // Only our own claim crosses this link before our commit publishes it.
            self.pool.link(tail).next.store(first_new, Relaxed);
        }
        Ok(grown)
    }

    /// One exchange seals the `full` batch, opens the next and makes its first claim.
    fn try_open(
        &self,
        request: ClaimRequest,
        bits: u64,
        serial: u64,
        full: Option<OpenBatch>,
        reserved: &mut ReservedSlabs<'_>,
    ) -> Result<Option<Claim<'_>>, ClaimError> {
        let placement = Placement::new(request.content_bytes, 0, 0);
        let new_slabs = placement.record_bytes().div_ceil(SLAB_BYTES) as u32;
        let first = reserved.ensure(new_slabs, self.account()).ok_or(ClaimError::NoMemory)?;
        let head = &self.pool.slab(first).head;
        head.commits.store(0, Relaxed);
        head.slot.store(self.slot, Relaxed);
        head.max_timestamp.store(request.timestamp as u64, Relaxed);

        let batch = OpenBatch { head: first, base_timestamp: request.timestamp, bytes: 0, records: 0 };
        self.pool.slab(first).join(batch, serial);
        if !self.try_grow(bits, Growth { batch, serial, placement, first_new: first, new_slabs }, reserved) {
            return Ok(None);
        }
        announce(&self.pool, first, Announcement::Opened);
        match full {
            Some(full) => self.announce_full(full),
            None => self.pool.doorbell.ring_lazily(),
        }
        // A record that fills a batch by itself has nothing to linger for.
        if placement.record_bytes() >= self.batch_bytes_max.load(Relaxed) as usize {
            self.seal_lone(first, placement.record_bytes());
        }
        Ok(Some(Claim::new(&self.pool, batch, first, 0, placement, request.timestamp)))
    }

    fn try_grow(&self, bits: u64, growth: Growth, reserved: &mut ReservedSlabs<'_>) -> bool {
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

        let grown = self.exchange(bits, Word::Open { slab_id: self.pool.new_slab_id(last), used, records: 0 }.pack());
        if grown {
            reserved.hand_over(new_slabs, rest);
        }
        grown
    }

    /// Seals the batch at `head`, in which the caller holds the only claim that can fit, unless someone else has.
    fn seal_lone(&self, head: u32, bytes: usize) {
        let last = self.pool.nth(head, ((bytes - 1) / SLAB_BYTES) as u32);
        let used = (bytes - 1) % SLAB_BYTES + 1;
        let open = Word::Open { slab_id: self.pool.slab_id(last), used, records: 0 };
        let last = self.pool.slab(last);
        if self.exchange(open.pack(), Word::Vacant { serial: last.serial.load(Relaxed) + 1 }.pack()) {
            self.announce_full(last.read(used, 0));
        }
    }

    fn announce_full(&self, batch: OpenBatch) {
        self.record_size(batch);
        announce(&self.pool, batch.head, Announcement::Sealed);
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
                Word::Open { slab_id, used, records } => {
                    let tail = self.pool.slab(self.pool.index_of(slab_id));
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
