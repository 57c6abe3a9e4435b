//! One shard's slabs: their memory, their descriptions, and who holds how many.

mod allocation;

use std::io;
use std::sync::Arc;

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::account::{ACCOUNTS, Account, Reservations};
use super::backlog_limit::BacklogLimit;
use super::free_map::FreeMap;
use super::side_data::{Attachment, OutcomeSignal, SideData};
use super::slab::{Holders, Link, Slab, flag};
use crate::accumulator::{SLAB_BYTES, Tag};
use crate::prefetch;
use crate::runtime::Instant;
use crate::runtime::process::{Process, wipe_on_fork};
use crate::runtime::sync::Doorbell;
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed};
use crate::runtime::sync::primitives::{AtomicBool, AtomicU32, AtomicU64};
use crate::runtime::table::Table;

const SLABS_MAX: usize = 1 << 22;

/// Linked extents with one owner: as many as it takes to hold `bytes`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Chain {
    pub first: u32,
    pub bytes: usize,
}

/// One extent, as a walk along its chain finds it.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    /// The index of its first slab.
    pub index: u32,
    /// How many bytes the walk has passed before it.
    pub start: usize,
    pub capacity: usize,
    pub next: u32,
}

impl Extent {
    #[inline]
    pub fn end(self) -> usize {
        self.start + self.capacity
    }
}

/// The words that change with every extent, kept apart from those that every record reads.
#[repr(C, align(128))]
struct Counters {
    /// Never more than the free map holds: taking lowers it first, and giving back raises it last.
    free: AtomicU32,
    /// The top of the stack of announcements, or 0.
    newest_announcement: AtomicU32,
    /// How many slabs are charged to each account.
    held: [AtomicU32; ACCOUNTS],
}

/// What the shard and the senders tell each other when memory is short. It seldom changes.
#[derive(Default)]
#[repr(align(128))]
struct Pressure {
    /// The accounts for which a sender is waiting, and which nobody may overtake.
    awaited: AtomicU64,
    /// Whether the partitions have more than one account between them.
    is_shared: AtomicBool,
    /// How many partitions hold records that must yet be moved to others, and so must leave room as well.
    unassigned: AtomicU32,
    /// The accounts whose open batches should leave at once, because a sender has been refused.
    starved: AtomicU64,
    /// Those of them for which the doorbell has been rung. Until then their sender may be stopped, so others ring too.
    reported: AtomicU64,
}

/// The complement of the earliest deadline that a record has got since the shard last cleared this, or 0.
#[derive(Default)]
#[repr(align(128))]
struct EarliestDeadline(AtomicU64);

/// Nothing of it is backed by memory until it is first used, or [made resident](Self::make_resident).
pub(crate) struct Pool {
    /// In any other, nothing may be taken from the pool or given back.
    pub process: Process,
    pub reservations: Reservations,
    pub backlog_limit: Option<Box<BacklogLimit>>,
    memory: MmapRaw,
    slabs: Table<Slab>,
    /// One less than a power of two. A slab id holds the slab's index in these bits, and its generation above them.
    index_mask: u64,
    links: Table<Link>,
    holders: Table<Holders>,
    side_data: Table<SideData>,
    attachments: Table<Attachment>,
    pub(in crate::accumulator) doorbell: Arc<Doorbell>,
    free_map: FreeMap,
    counters: Counters,
    pressure: Pressure,
    deadline: EarliestDeadline,
}

impl Pool {
    pub fn new(bytes: usize, doorbell: Arc<Doorbell>) -> io::Result<Self> {
        let count = (bytes / SLAB_BYTES).clamp(1, SLABS_MAX);
        let memory = MmapRaw::from(MmapOptions::new().len(count * SLAB_BYTES).map_anon()?);
        // Huge pages spare the TLB, but the pool works without them.
        let _ = memory.advise(Advice::HugePage);
        // SAFETY: a child finds no room in the wiped tables and trusts no copy of them, and so never comes to the bytes.
        unsafe { wipe_on_fork(&memory) };
        Ok(Self {
            process: Process::current(),
            reservations: Reservations::default(),
            backlog_limit: None,
            memory,
            slabs: Table::new(count)?,
            index_mask: count.next_power_of_two() as u64 - 1,
            links: Table::new(count)?,
            holders: Table::new(count)?,
            side_data: Table::new(count)?,
            attachments: Table::new(count)?,
            doorbell,
            free_map: FreeMap::all_free(count as u32),
            pressure: Pressure::default(),
            deadline: EarliestDeadline::default(),
            counters: Counters {
                free: AtomicU32::new(count as u32),
                newest_announcement: AtomicU32::new(0),
                held: std::array::from_fn(|_| AtomicU32::new(0)),
            },
        })
    }

    /// Makes the kernel back every page now, on the caller's NUMA node, so that no send takes a page fault or
    /// allocates.
    pub fn make_resident(&self) {
        self.expect_wide_use();
        let all = self.slabs.len() as u32;
        if self.counters.free.compare_exchange(all, 0, Acquire, Relaxed).is_err() {
            return;
        }
        let chain = self.take_counted(all, all, Account::LEADERLESS);
        for index in 0..all {
            // SAFETY: we hold every slab.
            unsafe { self.bytes(index).write_volatile(0) };
            // These touch the tables' pages.
            self.slab(index).head.size.store(0, Relaxed);
            self.side_data(index).renew_signal();
        }
        self.give_back(chain);
    }

    /// Puts the descriptions on huge pages. For a pool of which little is used, one of those would be mostly waste.
    pub fn expect_wide_use(&self) {
        self.slabs.prefer_huge_pages();
    }

    pub fn capacity_bytes(&self) -> usize {
        self.slabs.len() * SLAB_BYTES
    }

    pub fn used_bytes(&self) -> usize {
        self.capacity_bytes() - self.free_bytes()
    }

    pub(in crate::accumulator) fn free_bytes(&self) -> usize {
        self.counters.free.load(Relaxed) as usize * SLAB_BYTES
    }

    pub fn held_bytes(&self, account: Account) -> usize {
        self.counters.held[usize::from(account.0)].load(Relaxed) as usize * SLAB_BYTES
    }

    pub fn set_shared(&self, is_shared: bool) {
        self.pressure.is_shared.store(is_shared, Relaxed);
    }

    /// Call before any sender can see an unassigned partition, and [`Self::remove_unassigned`] once that is closed.
    pub fn add_unassigned(&self) {
        self.pressure.unassigned.fetch_add(1, Relaxed);
    }

    pub fn remove_unassigned(&self) {
        self.pressure.unassigned.fetch_sub(1, Relaxed);
    }

    pub fn set_awaited(&self, accounts: u64) {
        self.pressure.awaited.store(accounts, Relaxed);
    }

    /// The accounts whose batches stand between `account` and the `bytes` that it was refused: its own, if it has only
    /// reached its share, and otherwise all.
    pub fn accounts_in_the_way(&self, bytes: usize, account: Account) -> u64 {
        let available = self.available(self.counters.free.load(Relaxed), account);
        if bytes <= available as usize * SLAB_BYTES { account.bit() } else { u64::MAX }
    }

    /// The accounts that have been in a sender's way since [`Self::clear_starved`].
    pub fn starved(&self) -> u64 {
        self.pressure.starved.load(Relaxed)
    }

    pub fn clear_starved(&self) {
        self.pressure.starved.store(0, Relaxed);
        self.pressure.reported.store(0, Relaxed);
    }

    /// The shard cannot read an open batch's tags, so this tells it by when to look at those batches.
    #[inline(never)]
    pub(super) fn note_deadline(&self, tag: Tag) {
        if !tag.bits > self.deadline.0.load(Relaxed) {
            self.deadline.0.fetch_max(!tag.bits, Relaxed);
            self.doorbell.ring();
        }
    }

    #[inline]
    pub fn earliest_deadline(&self) -> Option<Instant> {
        Self::deadline_in(self.deadline.0.load(Relaxed))
    }

    /// As [`Self::earliest_deadline`], and the next record's counts afresh.
    pub fn take_earliest_deadline(&self) -> Option<Instant> {
        Self::deadline_in(self.deadline.0.swap(0, Relaxed))
    }

    #[inline]
    fn deadline_in(word: u64) -> Option<Instant> {
        (word != 0).then(|| Tag { token: 0, bits: !word }.deadline())?
    }
}

/// Finding a slab's parts.
impl Pool {
    #[inline]
    pub(in crate::accumulator) fn slab(&self, index: u32) -> &Slab {
        &self.slabs[index as usize]
    }

    /// The head of the shared batch that has, or has had, this last extent.
    #[inline(always)]
    pub(in crate::accumulator) fn head_of(&self, tail: u32) -> u32 {
        self.slab(tail).batch_head.load(Relaxed)
    }

    /// For a batch that the shard is about to take or free.
    #[inline]
    pub(in crate::accumulator) fn prefetch_head(&self, head: u32) {
        prefetch::value(self.slab(head));
        prefetch::value(self.holders(head));
        prefetch::line_to_read(std::ptr::from_ref(&self.links[head as usize]).cast());
    }

    /// For a sender that is about to fill an extent from `used` on, and link another to it. Among thousands of
    /// partitions none of these lines is near, and they come while it takes the slabs.
    #[inline]
    pub(in crate::accumulator) fn prefetch_end(&self, extent: u32, used: usize) {
        prefetch::value(self.slab(extent));
        prefetch::value(&self.links[extent as usize]);
        prefetch::start_of(self.bytes(extent).wrapping_add(used), 128);
    }

    /// For a writer's batch that the shard is about to hear of.
    pub(in crate::accumulator) fn prefetch_writers_head(&self, head: u32) {
        self.prefetch_head(head);
        prefetch::value(self.side_data(head));
    }

    pub(in crate::accumulator) fn holders(&self, head: u32) -> &Holders {
        &self.holders[head as usize]
    }

    pub(in crate::accumulator) fn side_data(&self, index: u32) -> &SideData {
        &self.side_data[index as usize]
    }

    /// Notes that a sender wants to hear of the batch's outcome, and returns the signal that will carry it.
    ///
    /// # Safety
    ///
    /// The caller must hold a claim in the batch at `head`, so that the shard leaves the signal alone.
    pub(in crate::accumulator) unsafe fn track(&self, head: u32) -> Arc<OutcomeSignal> {
        let commits = &self.slab(head).head.commits;
        if commits.load(Relaxed) & flag::TRACKED == 0 {
            commits.fetch_or(flag::TRACKED, Relaxed);
        }
        // SAFETY: the caller's promise.
        unsafe { self.side_data(head).signal() }
    }

    pub(in crate::accumulator) fn attachment(&self, index: u32) -> &Attachment {
        &self.attachments[index as usize]
    }

    /// The address of a slab's bytes. The table in the accumulator's `mod.rs` says who may use it.
    #[inline]
    pub(in crate::accumulator) fn bytes(&self, index: u32) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(index as usize * SLAB_BYTES)
    }

    #[inline]
    pub(in crate::accumulator) fn index_of(&self, slab_id: u64) -> u32 {
        (slab_id & self.index_mask) as u32
    }

    pub(in crate::accumulator) fn slab_id(&self, index: u32) -> u64 {
        u64::from(self.slab(index).generation.load(Relaxed)) * (self.index_mask + 1) + u64::from(index)
    }

    pub(in crate::accumulator) fn newest_announcement(&self) -> &AtomicU32 {
        &self.counters.newest_announcement
    }

    #[inline]
    pub(in crate::accumulator) fn extent(&self, index: u32, start: usize) -> Extent {
        let link = &self.links[index as usize];
        let capacity = usize::from(link.slabs.load(Relaxed)) * SLAB_BYTES;
        Extent { index, start, capacity, next: link.next.load(Relaxed) }
    }

    /// The first extent, even if the chain has no bytes, and each that follows.
    #[inline]
    pub(in crate::accumulator) fn extents(&self, chain: Chain) -> impl Iterator<Item = Extent> {
        let following = move |it: &Extent| (it.end() < chain.bytes).then(|| self.extent(it.next, it.end()));
        std::iter::successors(Some(self.extent(chain.first, 0)), following)
    }

    #[inline]
    pub(in crate::accumulator) fn last_extent(&self, chain: Chain) -> Extent {
        self.extents(chain).last().expect("a chain has a first extent")
    }

    pub(in crate::accumulator) fn link(&self, extent: u32, next: u32) {
        self.links[extent as usize].next.store(next, Relaxed);
    }
}
