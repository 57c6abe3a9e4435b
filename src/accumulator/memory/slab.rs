//! What is known about each slab, apart from its bytes.

use crate::accumulator::{EXTENT_SLABS_MAX, SLAB_BYTES};
use crate::runtime::sync::Doorbell;
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed, Release};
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
/// Once a batch has outgrown its first extent, senders that overlap read one slab's `tail` and count in another's `head`,
/// so a commit does not take the line from those who read it.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Slab {
    /// Of the batch, in its head and in the first slab of each extent that has been its last. An exclusive batch has
    /// none yet, and names its partition here.
    pub serial: AtomicU32,
    /// Of the batch, in its head.
    pub slot: AtomicU32,
    /// How often the slab has started a shared batch's last extent, and the head of the latest such batch. Senders
    /// follow that before their exchange, so it is always the index of some slab.
    pub generation: AtomicU32,
    pub batch_head: AtomicU32,
    pub tail: Tail,
    pub head: Head,
}

/// What it takes to place a record in the last extent of an open batch.
#[derive(Default)]
pub(crate) struct Tail {
    /// A batch's head has it too.
    base_timestamp: AtomicU64,
    /// The [`Size`] of the batch before the extent, and in the top bits the extent's slabs.
    before_and_slabs: AtomicU64,
}

impl Tail {
    const SLABS_SHIFT: u32 = u64::BITS - (EXTENT_SLABS_MAX.ilog2() + 1);

    #[inline(always)]
    pub fn base_timestamp(&self) -> i64 {
        self.base_timestamp.load(Relaxed) as i64
    }

    #[inline(always)]
    pub fn before_and_capacity(&self) -> (Size, usize) {
        let bits = self.before_and_slabs.load(Relaxed);
        (Size(bits & ((1 << Self::SLABS_SHIFT) - 1)), (bits >> Self::SLABS_SHIFT) as usize * SLAB_BYTES)
    }

    #[inline(always)]
    pub fn is_blank(&self) -> bool {
        self.before_and_slabs.load(Relaxed) == 0
    }

    pub fn set(&self, base_timestamp: i64, before: Size, capacity: usize) {
        self.base_timestamp.store(base_timestamp as u64, Relaxed);
        self.set_before_and_capacity(before, capacity);
    }

    pub fn set_before_and_capacity(&self, before: Size, capacity: usize) {
        self.before_and_slabs.store(((capacity / SLAB_BYTES) as u64) << Self::SLABS_SHIFT | before.0, Relaxed);
    }

    pub fn copy_from(&self, other: &Self) {
        self.base_timestamp.store(other.base_timestamp.load(Relaxed), Relaxed);
        self.before_and_slabs.store(other.before_and_slabs.load(Relaxed), Relaxed);
    }
}

const _: () = assert!((flag::COUNT_MASK as u64) << u32::BITS < 1 << Tail::SLABS_SHIFT);

/// Meaningful while the slab is the first of a batch.
#[derive(Default)]
pub(crate) struct Head {
    /// The committed records, but for those that the partition's lone word still counts; and the [flags](flag).
    pub commits: AtomicU32,
    /// While the batch lacks a commit: the slabs of those that have been sealed behind it.
    pub slabs_behind: AtomicU32,
    pub max_timestamp: AtomicU64,
    /// A [`Size`]. Whoever seals a shared batch sets it. An exclusive batch's writer sets it for every record.
    pub size: AtomicU64,
    /// Links of the stack of announcements: one for the batch's opening, one for its sealing.
    pub older_announcement: [AtomicU32; 2],
}

impl Head {
    /// The count of a shared batch's commits. Acquire makes those records' bytes visible.
    #[inline(always)]
    pub fn committed(&self) -> u32 {
        self.commits.load(Acquire) & flag::COUNT_MASK
    }

    /// The records must have been written.
    #[inline(always)]
    pub fn add_commits(&self, records: u32, doorbell: &Doorbell) {
        if self.commits.fetch_add(records, Release) & flag::WATCHED != 0 {
            doorbell.ring();
        }
    }

    /// For a shared batch, before the commits with that timestamp are added.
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
        self.head.slabs_behind.store(0, Relaxed);
        self.slot.store(slot, Relaxed);
        self.head.max_timestamp.store(timestamp as u64, Relaxed);
        self.head.size.store(0, Relaxed);
        self.tail.base_timestamp.store(timestamp as u64, Relaxed);
    }

    /// In the head of an exclusive batch, which describes no tail: the index of the last record that raised the greatest
    /// timestamp. A sender with a stale word reads that as an extent without room.
    #[inline]
    pub fn latest_record(&self) -> &AtomicU64 {
        &self.tail.before_and_slabs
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
