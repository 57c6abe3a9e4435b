//! What is known about each slab, apart from its bytes.

use std::any::Any;
use std::cell::UnsafeCell;
use std::sync::Arc;

use bytes::Bytes;

use crate::runtime::sync::Signal;
use crate::runtime::sync::primitives::Ordering::Relaxed;
use crate::runtime::sync::primitives::{AtomicU32, AtomicU64};

/// Carries what became of a batch from its shard to its writers. The accumulator never looks at the value.
pub(crate) type OutcomeSignal = Signal<Box<dyn Any + Send + Sync>>;

/// The low bits of [`Head::commits`] count; these say what else happened to the batch.
pub(super) mod flag {
    /// The shard waits for a commit, and must be woken by it.
    pub const WATCHED: u32 = 1 << 31;
    /// Some claim was aborted, so its bytes must be cut out.
    pub const ABORTED: u32 = 1 << 30;
    /// Some value is an `Attachment`.
    pub const ATTACHED: u32 = 1 << 29;
    /// Some writer holds the batch's outcome signal.
    pub const TRACKED: u32 = 1 << 28;
    pub const COUNT_MASK: u32 = TRACKED - 1;
}

/// One cache line. Every field is atomic because a writer that holds a stale word may read it at any time. What such a
/// writer reads is garbage, and its exchange then fails. The word and the stack of announcements order the rest, so
/// access is relaxed.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Slab {
    /// Of the batch, in its first slab and in each that has been its last.
    pub base_timestamp: AtomicU64,
    pub serial: AtomicU64,
    pub tail: Tail,
    pub head: Head,
}

/// Meaningful while the slab is the last of an open batch. Written once, so it stays in every writer's cache.
#[derive(Default)]
pub(super) struct Tail {
    pub generation: AtomicU32,
    pub head: AtomicU32,
    pub bytes_before: AtomicU32,
    pub records_before: AtomicU32,
}

/// Meaningful while the slab is the first of a batch.
#[derive(Default)]
pub(super) struct Head {
    pub commits: AtomicU32,
    pub slot: AtomicU32,
    pub max_timestamp: AtomicU64,
    /// Set by whoever seals the batch.
    pub records: AtomicU32,
    pub bytes: AtomicU32,
    /// Links of the pool's stack of announcements: one for the batch's opening, one for its sealing.
    pub older_announcement: [AtomicU32; 2],
}

/// Kept apart from `Slab`, so that walking a chain of neighbours misses the cache once in eight slabs.
#[derive(Default)]
pub(super) struct SlabLink {
    /// The next slab of the batch, or of the free list. Chains are counted, so the last link is never followed.
    pub next: AtomicU32,
    pub account: AtomicU32,
}

/// An open batch as one reading of the word and the tail slab showed it.
#[derive(Clone, Copy)]
pub(super) struct OpenBatch {
    pub head: u32,
    pub base_timestamp: i64,
    pub bytes: usize,
    pub records: u32,
}

impl Slab {
    /// The batch that ends in this slab, given what the word says of the slab.
    #[inline]
    pub fn read(&self, used: usize, records: u32) -> OpenBatch {
        OpenBatch {
            head: self.tail.head.load(Relaxed),
            base_timestamp: self.base_timestamp.load(Relaxed) as i64,
            bytes: self.tail.bytes_before.load(Relaxed) as usize + used,
            records: self.tail.records_before.load(Relaxed) + records,
        }
    }

    pub fn join(&self, batch: OpenBatch, serial: u64) {
        self.base_timestamp.store(batch.base_timestamp as u64, Relaxed);
        self.serial.store(serial, Relaxed);
    }
}

/// A large value that is sent from its own memory. The slabs keep a gap for it, so it counts against the pool.
pub(super) struct Attachment {
    /// Where in its slab the gap starts.
    pub offset: usize,
    pub value: Bytes,
}

/// The parts of a slab's description that own memory, and that plain records never touch.
pub(super) struct SlabSideData {
    /// Claims on the batch that this slab heads may clone it; the shard replaces it once they have all committed.
    pub outcome: UnsafeCell<Arc<OutcomeSignal>>,
    /// Belongs to whoever may touch the slab's last byte, since an attached value always covers that.
    pub attachment: UnsafeCell<Option<Attachment>>,
}

// SAFETY: the fields' rules above give each a single writer, ordered with its readers by the batch's commit count.
unsafe impl Sync for SlabSideData {}

impl SlabSideData {
    pub fn new() -> Self {
        Self { outcome: UnsafeCell::new(Signal::new()), attachment: UnsafeCell::new(None) }
    }
}
