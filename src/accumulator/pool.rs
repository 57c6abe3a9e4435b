//! One shard's slabs: their memory, the stack of free ones, and who holds how many.

use std::io;
use std::sync::Arc;

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::SLAB_BYTES;
use super::slab::{Slab, SlabLink, SlabSideData};
use crate::runtime::sync::Doorbell;
use crate::runtime::sync::primitives::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::runtime::sync::primitives::{AtomicBool, AtomicU32, AtomicU64};

const INDEX_BITS: u32 = 20;
const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;
const ACCOUNTS: usize = 64;
/// While brokers share the pool, each may hold this many times what is left free. One that is dead ends up with
/// three quarters, a second with three quarters of the rest, and so on: something is always left for the others.
const SHARE_FACTOR: u64 = 3;

/// Slabs are charged to the broker that leads their partition, so that one broker cannot come to hold them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Account(pub(super) u32);

impl Account {
    pub const LEADERLESS: Self = Self(0);

    pub fn of_broker(ordinal: usize) -> Self {
        Self((1 + ordinal % (ACCOUNTS - 1)) as u32)
    }

    /// This account's place in a set of them.
    pub fn bit(self) -> u64 {
        1 << self.0
    }
}

/// The words that change with every slab, kept apart from those that every record reads.
#[repr(C, align(128))]
struct Counters {
    /// The top free slab, below a tag that every change advances, against ABA.
    top: AtomicU64,
    /// Never more than the stack holds: taking lowers it first, and giving back raises it last.
    free: AtomicU32,
    /// The top of the stack of announcements, or 0. See `Intake`.
    newest_announcement: AtomicU32,
    /// How many slabs are charged to each account.
    held: [AtomicU32; ACCOUNTS],
}

/// What the shard and the writers tell each other when memory is short. It seldom changes.
#[derive(Default)]
#[repr(align(128))]
struct Pressure {
    /// The accounts for which a sender is waiting, and which nobody may overtake.
    awaited: AtomicU64,
    /// Whether the partitions have more than one leader between them.
    is_shared: AtomicBool,
    is_starved: AtomicBool,
}

pub(crate) struct Pool {
    memory: MmapRaw,
    slabs: Box<[Slab]>,
    links: Box<[SlabLink]>,
    /// How many `Payload`s share the batch that each slab heads. Only the shard touches these.
    holders: Box<[AtomicU32]>,
    side_data: Box<[SlabSideData]>,
    /// One less than a power of two. A slab id holds the slab's index in these bits, and its generation above them.
    index_mask: u64,
    pub(super) doorbell: Arc<Doorbell>,
    counters: Counters,
    pressure: Pressure,
}

impl Pool {
    pub fn new(bytes: usize, doorbell: Arc<Doorbell>) -> io::Result<Self> {
        let count = (bytes / SLAB_BYTES).clamp(1, 1 << INDEX_BITS);
        let memory = MmapRaw::from(MmapOptions::new().len(count * SLAB_BYTES).map_anon()?);
        // Huge pages spare the TLB, but the pool works without them.
        let _ = memory.advise(Advice::HugePage);
        let link = |index| SlabLink { next: AtomicU32::new(((index + 1) % count) as u32), account: AtomicU32::new(0) };
        Ok(Self {
            memory,
            slabs: (0..count).map(|_| Slab::default()).collect(),
            links: (0..count).map(link).collect(),
            holders: (0..count).map(|_| AtomicU32::new(0)).collect(),
            side_data: (0..count).map(|_| SlabSideData::new()).collect(),
            index_mask: count.next_power_of_two() as u64 - 1,
            doorbell,
            pressure: Pressure::default(),
            counters: Counters {
                top: AtomicU64::new(0),
                free: AtomicU32::new(count as u32),
                newest_announcement: AtomicU32::new(0),
                held: std::array::from_fn(|_| AtomicU32::new(0)),
            },
        })
    }

    /// Makes the kernel back every page now, on the caller's NUMA node, so that no send takes a page fault.
    pub fn touch(&self) {
        let Some(chain) = self.take(self.slabs.len() as u32, Account::LEADERLESS) else { return };
        for index in 0..chain.len {
            // SAFETY: we hold every slab.
            unsafe { self.bytes(index).write_volatile(0) };
        }
        self.give_back(chain);
    }

    pub fn capacity_bytes(&self) -> usize {
        self.slabs.len() * SLAB_BYTES
    }

    pub fn used_bytes(&self) -> usize {
        self.capacity_bytes() - self.counters.free.load(Relaxed) as usize * SLAB_BYTES
    }

    pub fn set_shared(&self, is_shared: bool) {
        self.pressure.is_shared.store(is_shared, Relaxed);
    }

    pub fn set_awaited(&self, accounts: u64) {
        self.pressure.awaited.store(accounts, Relaxed);
    }

    /// Whether a writer has been refused since [`Self::clear_starved`].
    pub fn is_starved(&self) -> bool {
        self.pressure.is_starved.load(Relaxed)
    }

    pub fn clear_starved(&self) {
        self.pressure.is_starved.store(false, Relaxed);
    }

    /// Sets aside room for a waiting sender's record.
    pub fn grant(self: &Arc<Self>, bytes: usize, account: Account) -> Option<Grant> {
        let chain = self.take(bytes.div_ceil(SLAB_BYTES) as u32, account)?;
        Some(Grant { pool: self.clone(), first: chain.first, len: AtomicU32::new(chain.len) })
    }

    #[inline]
    pub(super) fn slab(&self, index: u32) -> &Slab {
        &self.slabs[index as usize]
    }

    pub(super) fn side_data(&self, index: u32) -> &SlabSideData {
        &self.side_data[index as usize]
    }

    /// The address of a slab's bytes. The table in `mod.rs` says who may use it.
    #[inline]
    pub(super) fn bytes(&self, index: u32) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(index as usize * SLAB_BYTES)
    }

    #[inline]
    pub(super) fn index_of(&self, slab_id: u64) -> u32 {
        (slab_id & self.index_mask) as u32
    }

    pub(super) fn slab_id(&self, index: u32) -> u64 {
        u64::from(self.slab(index).tail.generation.load(Relaxed)) * (self.index_mask + 1) + u64::from(index)
    }

    /// Starts the next generation of a slab that the caller holds.
    pub(super) fn new_slab_id(&self, index: u32) -> u64 {
        let generation = &self.slab(index).tail.generation;
        generation.store(generation.load(Relaxed).wrapping_add(1), Relaxed);
        self.slab_id(index)
    }

    #[inline]
    pub(super) fn link(&self, index: u32) -> &SlabLink {
        &self.links[index as usize]
    }

    #[inline]
    pub(super) fn next(&self, index: u32) -> u32 {
        self.link(index).next.load(Relaxed)
    }

    pub(super) fn holders(&self, head: u32) -> &AtomicU32 {
        &self.holders[head as usize]
    }

    pub(super) fn nth(&self, first: u32, steps: u32) -> u32 {
        (0..steps).fold(first, |index, _| self.next(index))
    }

    pub(super) fn newest_announcement(&self) -> &AtomicU32 {
        &self.counters.newest_announcement
    }

    /// Takes `len` slabs or none.
    fn take(&self, len: u32, account: Account) -> Option<Chain> {
        let counters = &self.counters;
        let held = &counters.held[account.0 as usize];
        let already = if self.pressure.is_shared.load(Relaxed) { u64::from(held.load(Relaxed)) } else { 0 };
        let is_fair = |left: &u32| already == 0 || already + u64::from(len) <= SHARE_FACTOR * u64::from(*left);
        counters.free.fetch_update(Acquire, Relaxed, |free| free.checked_sub(len).filter(is_fair)).ok()?;
        held.fetch_add(len, Relaxed);

        // If another thread gets in first, the links read here are garbage, but then the tag has moved on.
        let pop = |top| Some(retag(top, self.nth((top & INDEX_MASK) as u32, len)));
        let (Ok(top) | Err(top)) = counters.top.fetch_update(AcqRel, Acquire, pop);
        let first = (top & INDEX_MASK) as u32;
        let mut index = first;
        for _ in 0..len {
            self.link(index).account.store(account.0, Relaxed);
            index = self.next(index);
        }
        Some(Chain { first, len })
    }

    /// The chain goes back whole and in order, so neighbours in memory tend to stay neighbours in a batch.
    pub(super) fn give_back(&self, chain: Chain) {
        let counters = &self.counters;
        let (mut last, mut run) = (self.link(chain.first), 1);
        let refund = |link: &SlabLink, run| counters.held[link.account.load(Relaxed) as usize].fetch_sub(run, Relaxed);
        for _ in 1..chain.len {
            let next = self.link(last.next.load(Relaxed));
            if next.account.load(Relaxed) != last.account.load(Relaxed) {
                refund(last, std::mem::take(&mut run));
            }
            (last, run) = (next, run + 1);
        }
        refund(last, run);

        let _ = counters.top.fetch_update(Release, Relaxed, |top| {
            last.next.store((top & INDEX_MASK) as u32, Relaxed);
            Some(retag(top, chain.first))
        });
        counters.free.fetch_add(chain.len, Release);
    }
}

fn retag(top: u64, index: u32) -> u64 {
    (top | INDEX_MASK).wrapping_add(1) | u64::from(index)
}

/// Linked slabs with one owner.
#[derive(Default)]
pub(super) struct Chain {
    pub first: u32,
    pub len: u32,
}

/// The slabs that a writer holds while it tries to claim. What it does not install goes back to the pool.
pub(crate) struct ReservedSlabs<'a> {
    pub(super) pool: &'a Pool,
    chain: Chain,
}

impl<'a> ReservedSlabs<'a> {
    #[inline]
    pub fn none(pool: &'a Pool) -> Self {
        Self { pool, chain: Chain::default() }
    }

    /// Makes sure of at least `len` slabs, and returns the first. A refusal tells the shard to stop lingering.
    pub(super) fn ensure(&mut self, len: u32, account: Account) -> Option<u32> {
        if self.chain.len < len {
            self.release();
            let pressure = &self.pool.pressure;
            let may_take = pressure.awaited.load(Relaxed) & account.bit() == 0;
            let Some(chain) = may_take.then(|| self.pool.take(len, account)).flatten() else {
                if !pressure.is_starved.load(Relaxed) {
                    pressure.is_starved.store(true, Relaxed);
                    self.pool.doorbell.ring();
                }
                return None;
            };
            self.chain = chain;
        }
        Some(self.chain.first)
    }

    /// The first `len` slabs now belong to a batch. `rest` was read before that, while the link was still ours.
    pub(super) fn hand_over(&mut self, len: u32, rest: u32) {
        self.chain = Chain { first: rest, len: self.chain.len - len };
    }

    #[inline]
    fn release(&mut self) {
        if self.chain.len > 0 {
            self.pool.give_back(std::mem::take(&mut self.chain));
            // A sender may be waiting for just these slabs.
            self.pool.doorbell.ring_lazily();
        }
    }
}

impl Drop for ReservedSlabs<'_> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

/// Slabs that the shard set aside for a waiting sender. If that sender has gone, dropping the grant frees them.
pub(crate) struct Grant {
    pool: Arc<Pool>,
    first: u32,
    len: AtomicU32,
}

impl Grant {
    pub fn redeem(&self) -> ReservedSlabs<'_> {
        ReservedSlabs { pool: &self.pool, chain: Chain { first: self.first, len: self.len.swap(0, Relaxed) } }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        drop(self.redeem());
    }
}
