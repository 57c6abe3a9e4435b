//! The senders' half of `max.backlog.bytes`.
//!
//! A sender cannot tell a backlog from batches that are open or in flight, and the shard may be too late to stop it.
//! So the shard gives each account a *threshold*: what it may hold before the shard must look again.

use super::account::{ACCOUNTS, Account};
use crate::accumulator::SLAB_BYTES;
use crate::runtime::sync::Doorbell;
use crate::runtime::sync::primitives::Ordering::Relaxed;
use crate::runtime::sync::primitives::{AtomicU32, AtomicU64};

#[repr(align(128))]
pub(crate) struct BacklogLimit {
    slabs: u32,
    /// The accounts that have reached their thresholds since the shard last looked.
    reached: AtomicU64,
    /// Those that get nothing until their backlog has shrunk. Only the shard changes it.
    held_back: AtomicU64,
    thresholds: [AtomicU32; ACCOUNTS],
}

impl BacklogLimit {
    pub fn new(bytes: usize) -> Self {
        let slabs = slabs_of(bytes);
        let thresholds = std::array::from_fn(|_| AtomicU32::new(slabs));
        Self { slabs, reached: AtomicU64::new(0), held_back: AtomicU64::new(0), thresholds }
    }

    pub fn bytes(&self) -> usize {
        self.slabs as usize * SLAB_BYTES
    }

    /// Whether a sender may add to the `held` slabs of `account`. While the shard wakes, it may pass the threshold by
    /// the limit, so that it is not refused where there is no backlog.
    pub(super) fn admits(&self, account: Account, held: u32) -> bool {
        self.held_back() & account.bit() == 0 && held.saturating_sub(self.threshold(account)) < self.slabs
    }

    /// Call after a sender has taken slabs, or has been refused: the one that passed the threshold may have stopped.
    pub(super) fn ring_if_reached(&self, account: Account, held: u32, doorbell: &Doorbell) {
        if held >= self.threshold(account) && self.held_back() & account.bit() == 0 {
            self.reached.fetch_or(account.bit(), Relaxed);
            doorbell.ring();
        }
    }

    fn threshold(&self, account: Account) -> u32 {
        self.thresholds[usize::from(account.0)].load(Relaxed)
    }

    pub fn take_reached(&self) -> u64 {
        if self.reached.load(Relaxed) == 0 { 0 } else { self.reached.swap(0, Relaxed) }
    }

    pub fn held_back(&self) -> u64 {
        self.held_back.load(Relaxed)
    }

    pub fn hold_back(&self, account: Account) {
        self.held_back.fetch_or(account.bit(), Relaxed);
    }

    pub fn release(&self, account: Account, threshold_bytes: usize) {
        self.thresholds[usize::from(account.0)].store(slabs_of(threshold_bytes), Relaxed);
        self.held_back.fetch_and(!account.bit(), Relaxed);
    }
}

fn slabs_of(bytes: usize) -> u32 {
    bytes.div_ceil(SLAB_BYTES).try_into().unwrap_or(u32::MAX)
}
