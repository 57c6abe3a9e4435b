//! Slabs that have left the pool, and belong to no batch yet.

use std::sync::Arc;

use super::{Account, Chain, Extent, Pool};
use crate::accumulator::{ClaimError, SLAB_BYTES};
use crate::runtime::sync::primitives::AtomicU32;
use crate::runtime::sync::primitives::Ordering::Relaxed;

/// The slabs that a sender holds while it tries to claim. What it does not hand over goes back to the pool.
pub(crate) struct ReservedSlabs<'a> {
    pool: &'a Pool,
    chain: Chain,
    heeds_backlog: bool,
}

impl<'a> ReservedSlabs<'a> {
    #[inline]
    pub fn none(pool: &'a Pool) -> Self {
        Self { pool, chain: Chain::default(), heeds_backlog: true }
    }

    /// For a record that was accepted before, and only moves within the buffer.
    pub fn none_for_move(pool: &'a Pool) -> Self {
        Self { pool, chain: Chain::default(), heeds_backlog: false }
    }

    pub(in crate::accumulator) fn holds(&self, bytes: usize) -> bool {
        self.chain.bytes >= bytes
    }

    /// Makes sure of a chain of `needed` bytes in `pool`, and returns its first extent. If memory is plentiful, its
    /// last extent may reach as far as `wanted`.
    #[inline]
    pub(in crate::accumulator) fn ensure(
        &mut self,
        pool: &Pool,
        needed: usize,
        wanted: usize,
        account: Account,
    ) -> Option<u32> {
        assert!(std::ptr::eq(self.pool, pool), "slabs from another shard's pool");
        if !self.holds(needed) {
            self.release();
            self.chain = match pool.backlog_limit.as_ref().filter(|_| self.heeds_backlog) {
                Some(limit) => pool.take_within(limit, needed, wanted, account)?,
                None => pool.take_for_sender(needed, wanted, account)?,
            };
        }
        Some(self.chain.first)
    }

    /// Makes sure of a page for a record's tag, in case its batch lacks that.
    pub fn ensure_tag_page(&mut self, account: Account) -> Result<(), ClaimError> {
        self.ensure(self.pool, SLAB_BYTES, SLAB_BYTES, account).map(drop).ok_or(ClaimError::NoMemory)
    }

    /// It is empty if nothing is held.
    pub(in crate::accumulator) fn first_extent(&mut self) -> &mut [u8] {
        let length = self.pool.extent(self.chain.first, 0).capacity.min(self.chain.bytes);
        // SAFETY: the slabs have left the pool, and nobody else learns of them until they are handed over.
        unsafe { std::slice::from_raw_parts_mut(self.pool.bytes(self.chain.first), length) }
    }

    pub(super) fn single_slab(&self, pool: &Pool) -> Extent {
        assert!(std::ptr::eq(self.pool, pool) && self.chain.bytes == SLAB_BYTES, "no page was reserved");
        pool.extent(self.chain.first, 0)
    }

    /// The extents up to `last` now belong to a batch. `last` was read before that, while its link was still ours.
    pub(in crate::accumulator) fn hand_over(&mut self, last: Extent) {
        self.chain = Chain { first: last.next, bytes: self.chain.bytes - last.end() };
    }

    #[inline]
    fn release(&mut self) {
        if self.chain.bytes > 0 && !self.pool.process.is_left_behind() {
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
    bytes: AtomicU32,
}

impl Grant {
    /// Sets aside room for a record of `bytes`.
    pub fn take(pool: &Arc<Pool>, bytes: usize, account: Account) -> Option<Self> {
        let Chain { first, bytes } = pool.take(bytes, bytes, account)?;
        Some(Self { pool: pool.clone(), first, bytes: AtomicU32::new(bytes as u32) })
    }

    pub fn redeem(&self) -> ReservedSlabs<'_> {
        let chain = Chain { first: self.first, bytes: self.bytes.swap(0, Relaxed) as usize };
        ReservedSlabs { pool: &self.pool, chain, heeds_backlog: true }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        drop(self.redeem());
    }
}
