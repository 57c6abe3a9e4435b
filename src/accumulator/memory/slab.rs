//! What is known about each slab, apart from its bytes.

use crate::accumulator::{EXTENT_SLABS_MAX, SLAB_BYTES};
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed};
use crate::runtime::sync::primitives::{AtomicU16, AtomicU32, AtomicU64};
use crate::runtime::table::Zeroable;

/// The low bits of [`Head::commits`] count; these say what else is true of the batch.
pub(crate) mod flag {
    /// The shard waits for a commit. A sender that sees this must wake it.
    pub const WATCHED: u32 = 1 << 31;
    /// Some claim was aborted, so its bytes must be cut out.
    pub const ABORTED: u32 = 1 << 30;
    /// Some value is attached instead of copied.
    pub const ATTACHED: u32 = 1 << 29;
    /// Some sender holds the batch's outcome signal.
    pub const TRACKED: u32 = 1 << 28;
    /// A sender has computed part of the CRC.
    pub const CHECKSUMMED: u32 = 1 << 27;
    /// One writer owns the batch. It counts in [`Head::size`](super::Head::size), and not here.
    pub const EXCLUSIVE: u32 = 1 << 26;
    /// Some record has a tag.
    pub const TAGGED: u32 = 1 << 25;
    pub const COUNT_MASK: u32 = TAGGED - 1;
}

/// One cache line. Every field is atomic because a sender that holds a stale word may read it at any time. What such a
/// sender reads is garbage, and its exchange then fails.
///
/// Once a batch has outgrown its first extent, senders read one slab's `tail` and count in another's `head`, so a
/// commit does not take the line from those who read it.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Slab {
    /// Of the batch, in its head and in the first slab of each extent that has been its last.
    pub base_timestamp: AtomicU64,
    /// An exclusive batch has none yet, and names its partition here.
    pub serial: AtomicU32,
    /// Of the batch, in its head.
    pub slot: AtomicU32,
    pub tail: Tail,
    pub head: Head,
}

/// Meaningful while the slab starts the last extent of an open batch. Written once, so it stays in every cache.
#[derive(Default)]
pub(crate) struct Tail {
    pub generation: AtomicU32,
    pub head: AtomicU32,
    pub bytes_before: AtomicU32,
    /// High bits: the batch's records before the extent. Low bits: its slabs. Two fields would not fit the cache line.
    records_and_slabs: AtomicU32,
}

impl Tail {
    const SLABS_BITS: u32 = EXTENT_SLABS_MAX.ilog2() + 1;

    #[inline(always)]
    pub fn records_before_and_capacity(&self) -> (u32, usize) {
        let bits = self.records_and_slabs.load(Relaxed);
        (bits >> Self::SLABS_BITS, (bits & ((1 << Self::SLABS_BITS) - 1)) as usize * SLAB_BYTES)
    }

    pub fn set_records_before_and_capacity(&self, records: u32, capacity: usize) {
        self.records_and_slabs.store(records << Self::SLABS_BITS | (capacity / SLAB_BYTES) as u32, Relaxed);
    }
}

const _: () = assert!(flag::COUNT_MASK.leading_zeros() >= Tail::SLABS_BITS);

/// Meaningful while the slab is the first of a batch.
#[derive(Default)]
pub(crate) struct Head {
    /// The records that were committed with a locked instruction, and the [flags](flag).
    pub commits: AtomicU32,
    /// The records that were committed with a plain store, each by a sender that had the batch to itself.
    pub lone_commits: AtomicU32,
    pub max_timestamp: AtomicU64,
    /// A [`Size`]. Whoever seals a shared batch sets it. An exclusive batch's writer sets it for every record.
    pub size: AtomicU64,
    /// Links of the stack of announcements: one for the batch's opening, one for its sealing.
    pub older_announcement: [AtomicU32; 2],
}

impl Head {
    /// How many records of a shared batch are committed, and the flags. Acquire makes those records' bytes visible.
    #[inline(always)]
    pub fn committed(&self) -> (u32, u32) {
        // Read first, so that the flags include those that came with a lone commit.
        let lone = self.lone_commits.load(Acquire);
        let commits = self.commits.load(Acquire);
        (lone + (commits & flag::COUNT_MASK), commits)
    }

    /// For a sender that holds a claim in the shared batch.
    #[inline(always)]
    pub fn raise_timestamp(&self, timestamp: i64) {
        if timestamp as u64 > self.max_timestamp.load(Relaxed) {
            self.max_timestamp.fetch_max(timestamp as u64, Relaxed);
        }
    }
}

impl Slab {
    /// Makes the slab the head of a new batch.
    #[inline]
    pub fn start_batch(&self, slot: u32, timestamp: i64, flags: u32) {
        self.head.commits.store(flags, Relaxed);
        self.head.lone_commits.store(0, Relaxed);
        self.slot.store(slot, Relaxed);
        self.head.max_timestamp.store(timestamp as u64, Relaxed);
        self.head.size.store(0, Relaxed);
        self.base_timestamp.store(timestamp as u64, Relaxed);
    }

    /// In the head of an exclusive batch, which describes no tail: the index of the last record that raised the greatest
    /// timestamp.
    #[inline]
    pub fn latest_record(&self) -> &AtomicU32 {
        &self.tail.records_and_slabs
    }
}

/// A batch's records and bytes in one word, so that one store publishes both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size(pub u64);

impl Size {
    #[inline(always)]
    pub fn new(records: u32, bytes: usize) -> Self {
        Self(u64::from(records) << 32 | bytes as u64)
    }

    #[inline(always)]
    pub fn records(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    pub fn plus(self, more: Self) -> Self {
        Self(self.0 + more.0)
    }
}

/// Meaningful while the slab starts an extent. Kept apart from `Slab`, so that walking a chain touches few cache lines.
#[derive(Default)]
pub(crate) struct Link {
    /// The chain's next extent. Chains are measured in bytes, so the last link is never followed.
    pub next: AtomicU32,
    pub slabs: AtomicU16,
    pub account: AtomicU16,
}

/// Who keeps the batch that a slab heads from being freed. Only the shard touches it. There are two counts,
/// because records may be compressed in place while a writer and its stragglers still hold the rest of their batch.
#[derive(Default)]
pub(crate) struct Holders {
    /// Payloads that start at the batch's first byte.
    of_start: AtomicU32,
    /// Other payloads, and a writer that has not finished with the batch.
    others: AtomicU32,
    /// Sends that left the batch's pages with the kernel, and have had no reply. They hold nothing, but while any is
    /// counted, those pages must not be written.
    pub loans: AtomicU32,
}

impl Holders {
    pub fn counter(&self, is_of_start: bool) -> &AtomicU32 {
        if is_of_start { &self.of_start } else { &self.others }
    }
}

// SAFETY: atomic integers only.
unsafe impl Zeroable for Holders {}
// SAFETY: as above.
unsafe impl Zeroable for Slab {}
// SAFETY: as above.
unsafe impl Zeroable for Link {}
