//! The senders' half of `max.backlog.bytes`.
//!
//! A sender cannot tell a backlog from batches that are open or in flight, and the shard may be too late to stop it.
//! So the shard gives each account a *threshold*: how many bytes it may hold before the shard must look again.

use super::account::{ACCOUNTS, Account};
use crate::accumulator::SLAB_BYTES;
use crate::runtime::sync::Doorbell;
use crate::runtime::sync::primitives::AtomicU64;
use crate::runtime::sync::primitives::Ordering::Relaxed;

#[repr(align(128))]
pub(crate) struct BacklogLimit {
    pub bytes: usize,
    /// The accounts that have reached their thresholds since the shard last looked.
    reached: AtomicU64,
    /// Those that get nothing until their backlog has shrunk. Only the shard changes it.
    held_back: AtomicU64,
    thresholds: [AtomicU64; ACCOUNTS],
}

impl BacklogLimit {
    pub fn new(bytes: usize) -> Self {
        // With less, the page for a record's tag would shut out the record.
        let bytes = bytes.max(2 * SLAB_BYTES);
        let thresholds = std::array::from_fn(|_| AtomicU64::new(bytes as u64));
        Self { bytes, reached: AtomicU64::new(0), held_back: AtomicU64::new(0), thresholds }
    }

    /// Whether a sender may add to the `held` bytes of `account`. While the shard wakes, it may pass the threshold by
    /// half the limit, so that it is seldom refused where there is no backlog.
    pub(super) fn admits(&self, account: Account, held: usize) -> bool {
        !self.holds_back(account) && held.saturating_sub(self.threshold(account)) < self.bytes / 2
    }

    /// Call after a sender has taken slabs, or has been refused: the one that passed the threshold may have stopped.
    pub(super) fn ring_if_reached(&self, account: Account, held: usize, doorbell: &Doorbell) {
        if held >= self.threshold(account) && !self.holds_back(account) {
            self.reached.fetch_or(account.bit(), Relaxed);
            doorbell.ring();
        }
    }

    fn threshold(&self, account: Account) -> usize {
        self.thresholds[usize::from(account.0)].load(Relaxed) as usize
    }

    /// The accounts that the shard must look at. Each that has reached its threshold is named once.
    pub fn take_due(&self) -> u64 {
        let reached = if self.is_any_reached() { self.reached.swap(0, Relaxed) } else { 0 };
        reached | self.held_back.load(Relaxed)
    }

    pub fn is_any_reached(&self) -> bool {
        self.reached.load(Relaxed) != 0
    }

    pub fn holds_back(&self, account: Account) -> bool {
        self.held_back.load(Relaxed) & account.bit() != 0
    }

    pub fn hold_back(&self, account: Account) {
        self.held_back.fetch_or(account.bit(), Relaxed);
    }

    pub fn release(&self, account: Account, threshold: usize) {
        self.thresholds[usize::from(account.0)].store(threshold as u64, Relaxed);
        self.held_back.fetch_and(!account.bit(), Relaxed);
    }
}
