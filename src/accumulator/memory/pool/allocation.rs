//! Takes slabs from a pool and gives them back, within each account's share.

use super::{Account, BacklogLimit, Chain, Pool};
use crate::accumulator::memory::free_map::WHOLE_SLABS_MIN;
use crate::accumulator::{EXTENT_SLABS_MAX, SLAB_BYTES};
use crate::prefetch;
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed, Release};

/// While brokers share the pool, each may hold this many times what is left free. One that is dead ends up with
/// three quarters, a second with three quarters of the rest, and so on: something is always left for the others.
const SHARE_FACTOR: u64 = 3;
/// A sender takes more than it needs only up to this part of what is free, so the last slabs all hold records.
const SURPLUS_DIVISOR: u32 = 8;

impl Pool {
    /// As [`Self::take_for_sender`], but a refusal for the `limit` ends no linger: memory is not short.
    #[inline]
    pub(in crate::accumulator::memory) fn take_within(
        &self,
        limit: &BacklogLimit,
        needed: usize,
        wanted: usize,
        account: Account,
    ) -> Option<Chain> {
        let is_admitted = limit.admits(account, self.held_bytes(account));
        let chain = is_admitted.then(|| self.take_for_sender(needed, wanted, account)).flatten();
        limit.ring_if_reached(account, self.held_bytes(account), &self.doorbell);
        chain
    }

    /// Whether a sender that has just been refused `bytes` met the limit on the backlog, which may have lifted since.
    pub fn was_refused_for_backlog(&self, bytes: usize, account: Account) -> bool {
        let has_room = || self.pressure.awaited.load(Relaxed) & account.bit() == 0 && self.can_give(bytes, account);
        self.backlog_limit.as_ref().is_some_and(|limit| !limit.admits(account, self.held_bytes(account)) || has_room())
    }

    /// As [`Self::take`], but never ahead of a sender that waits. A refusal tells the shard to stop lingering.
    #[inline]
    pub(in crate::accumulator::memory) fn take_for_sender(
        &self,
        needed: usize,
        wanted: usize,
        account: Account,
    ) -> Option<Chain> {
        let may_take = self.pressure.awaited.load(Relaxed) & account.bit() == 0;
        let chain = may_take.then(|| self.take(needed, wanted, account)).flatten();
        let in_the_way = if chain.is_none() { self.accounts_in_the_way(needed, account) } else { 0 };
        if in_the_way != 0 && in_the_way & !(self.starved() & self.pressure.reported.load(Relaxed)) != 0 {
            self.pressure.starved.fetch_or(in_the_way, Relaxed);
            self.doorbell.ring();
            self.pressure.reported.fetch_or(in_the_way, Relaxed);
        }
        chain
    }

    /// Takes a chain of at least `needed` bytes, or nothing. Its last extent may reach as far as `wanted`.
    #[inline]
    pub(in crate::accumulator::memory) fn take(&self, needed: usize, wanted: usize, account: Account) -> Option<Chain> {
        let needed = needed.div_ceil(SLAB_BYTES) as u32;
        let counted = self.count_out(needed, wanted.div_ceil(SLAB_BYTES) as u32, account)?;
        Some(self.take_counted(needed, counted, account))
    }

    pub(super) fn take_counted(&self, needed: u32, counted: u32, account: Account) -> Chain {
        let (mut first, mut last, mut taken) = (0, None, 0);
        while taken < needed {
            let (index, slabs) = self.free_map.take((counted - taken).min(EXTENT_SLABS_MAX));
            // The next locked instruction waits for the link's line, so the taker's first lines can come meanwhile.
            self.prefetch_extent(index);
            self.describe(index, slabs, account);
            match last.replace(index) {
                Some(last) => self.link(last, index),
                None => first = index,
            }
            taken += slabs;
        }
        // Among many partitions, slabs are taken every few records, and are in no cache. So the next has time to come.
        if counted < WHOLE_SLABS_MIN {
            self.free_map.lowest_free().inspect(|&next| self.prefetch_extent(next));
        }
        if taken < counted {
            self.counters.free.fetch_add(counted - taken, Release);
        }
        self.counters.held[usize::from(account.0)].fetch_add(taken, Relaxed);
        Chain { first, bytes: taken as usize * SLAB_BYTES }
    }

    /// Asks for what the extent's taker writes first: its description, and room for two small records.
    #[inline]
    fn prefetch_extent(&self, index: u32) {
        prefetch::value(self.slab(index));
        prefetch::value(&self.links[index as usize]);
        prefetch::start_of(self.bytes(index), 256);
    }

    /// How many of the `free` slabs are not reserved for others.
    #[inline]
    pub(super) fn available(&self, free: u32, account: Account) -> u32 {
        free.saturating_sub(self.reservations.kept_from(account, |other| self.counters.held[other].load(Relaxed)))
    }

    pub fn is_half_available(&self, account: Account) -> bool {
        self.available(self.counters.free.load(Relaxed), account) as usize * SLAB_BYTES >= self.capacity_bytes() / 2
    }

    /// Whether a page, and then the rest of `bytes`, could be taken at this moment.
    pub fn can_give(&self, bytes: usize, account: Account) -> bool {
        let slabs = bytes.div_ceil(SLAB_BYTES) as u32;
        self.allowance(slabs, slabs, account, self.counters.free.load(Relaxed), 0).is_some()
    }

    /// Lowers the count of free slabs by `needed` or more, and says by how many.
    #[inline]
    fn count_out(&self, needed: u32, wanted: u32, account: Account) -> Option<u32> {
        let mut counted = 0;
        let lower =
            |free| self.allowance(needed, wanted, account, free, 1).inspect(|&it| counted = it).map(|it| free - it);
        self.counters.free.fetch_update(Acquire, Relaxed, lower).ok()?;
        Some(counted)
    }

    /// How many of the `free` slabs `account` gets. While it holds no more than `exempt`, it may exceed its share, so
    /// that the largest record fits beside the page for its tag.
    #[inline]
    fn allowance(&self, needed: u32, wanted: u32, account: Account, free: u32, exempt: u64) -> Option<u32> {
        let has_unassigned = self.pressure.unassigned.load(Relaxed) > 0;
        let is_shared = has_unassigned || self.pressure.is_shared.load(Relaxed);
        let held = if is_shared { u64::from(self.counters.held[usize::from(account.0)].load(Relaxed)) } else { 0 };
        let free = self.available(free, account);
        let is_fair =
            |slabs: u32, left: u32| held <= exempt || held + u64::from(slabs) <= SHARE_FACTOR * u64::from(left);
        let can_take = |&slabs: &u32| {
            free.checked_sub(slabs).is_some_and(|left| is_fair(slabs, left))
                && (!has_unassigned || self.leaves_room_for_moves(slabs, account))
        };
        [wanted.min(free / SURPLUS_DIVISOR).max(needed), needed].into_iter().find(can_take)
    }

    /// Shares alone do not see to this: each account may take three quarters of what the one before has left.
    #[cold]
    fn leaves_room_for_moves(&self, slabs: u32, taker: Account) -> bool {
        let held =
            |it: usize| self.counters.held[it].load(Relaxed) + if it == usize::from(taker.0) { slabs } else { 0 };
        self.reservations.leave_room_for_moves(taker, self.slabs.len() as u32, held)
    }

    fn describe(&self, extent: u32, slabs: u32, account: Account) {
        self.links[extent as usize].slabs.store(slabs as u16, Relaxed);
        self.links[extent as usize].account.store(account.0, Relaxed);
    }

    fn account_of(&self, extent: u32) -> Account {
        Account(self.links[extent as usize].account.load(Relaxed))
    }

    pub(in crate::accumulator) fn give_back(&self, chain: Chain) {
        let refund = |account: Account, slabs| self.counters.held[usize::from(account.0)].fetch_sub(slabs, Relaxed);
        let (mut account, mut unrefunded, mut total) = (self.account_of(chain.first), 0, 0);
        for extent in self.extents(chain) {
            let (charged, slabs) = (self.account_of(extent.index), (extent.capacity / SLAB_BYTES) as u32);
            if charged != account {
                refund(std::mem::replace(&mut account, charged), std::mem::take(&mut unrefunded));
            }
            self.free_map.give_back(extent.index, slabs);
            (unrefunded, total) = (unrefunded + slabs, total + slabs);
        }
        refund(account, unrefunded);
        self.counters.free.fetch_add(total, Release);
    }

    /// Gives back every slab of the chain that its first `kept` bytes do not need.
    pub(in crate::accumulator) fn shorten(&self, chain: Chain, kept: usize) {
        let last = self.last_extent(Chain { bytes: kept, ..chain });
        let (account, kept_slabs) = (self.account_of(last.index), (kept - last.start).div_ceil(SLAB_BYTES) as u32);
        let spare_slabs = (last.capacity / SLAB_BYTES) as u32 - kept_slabs;
        let spare_bytes = chain.bytes.max(last.end()) - last.start - kept_slabs as usize * SLAB_BYTES;
        let mut first = last.next;
        if spare_slabs > 0 {
            first = last.index + kept_slabs;
            self.describe(last.index, kept_slabs, account);
            self.describe(first, spare_slabs, account);
            self.link(first, last.next);
        }
        if spare_bytes > 0 {
            self.give_back(Chain { first, bytes: spare_bytes });
        }
    }
}
