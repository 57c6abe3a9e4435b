//! The records of a batch that the shard has taken.

use std::rc::Rc;
use std::sync::Arc;

use bytes::BufMut;

use super::SLAB_BYTES;
use super::cursor::Cursor;
use super::pool::{Chain, Pool};
use crate::runtime::Spans;
use crate::runtime::sync::primitives::Ordering::Relaxed;

/// The pool as its shard holds it.
#[allow(clippy::redundant_allocation, reason = "the `Rc` keeps the count off the cache line that writers read")]
pub(super) type LocalPool = Rc<Arc<Pool>>;

/// A counted reference to a batch's slabs, on the shard's thread alone. The shard holds one until the batch has an
/// outcome, and each write holds one until the kernel has finished with it. The last to go frees the slabs.
pub(crate) struct Payload {
    pool: LocalPool,
    head: u32,
    bytes: u32,
    has_attachments: bool,
}

impl Payload {
    /// # Safety
    ///
    /// `head` must start a sealed batch of `bytes` whose claims are all committed, and which has no payload yet.
    pub(super) unsafe fn new(pool: LocalPool, head: u32, bytes: u32, has_attachments: bool) -> Self {
        pool.holders(head).store(1, Relaxed);
        Self { pool, head, bytes, has_attachments }
    }

    /// Continues a CRC-32C over the bytes.
    pub fn continue_crc(&self, mut crc: u32) -> u32 {
        self.for_each_span(|span| crc = crc32c::crc32c_append(crc, span));
        crc
    }

    /// The bytes as one slice: where they lie if they are in one piece, and otherwise copied to `scratch`.
    pub fn contiguous<'a>(&'a self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let mut whole = None;
        scratch.clear();
        self.for_each_span(|span| if span.len() == self.len() { whole = Some(span) } else { scratch.put_slice(span) });
        whole.unwrap_or(scratch)
    }

    /// Replaces the bytes with fewer, and frees the slabs that are left over. Returns false if the payload is shared.
    pub fn shrink_to(&mut self, smaller: &[u8]) -> bool {
        if self.holders() > 1 || !(1..=self.len()).contains(&smaller.len()) {
            return false;
        }
        self.drop_attachments();
        // SAFETY: no other payload, and so no write, refers to these slabs, and the range is within them.
        unsafe { Cursor::over_slabs(&self.pool, self.head, self.head, 0, smaller.len()) }.put_slice(smaller);
        let before = self.slab_count();
        self.bytes = smaller.len() as u32;
        let kept = self.slab_count();
        if kept < before {
            self.pool.give_back(Chain { first: self.pool.nth(self.head, kept), len: before - kept });
        }
        true
    }

    fn slab_count(&self) -> u32 {
        self.len().div_ceil(SLAB_BYTES) as u32
    }

    /// Each slab, with the number of bytes that the batch has in it.
    fn slabs(&self) -> impl Iterator<Item = (u32, usize)> {
        let indexes = std::iter::successors(Some(self.head), |&slab| Some(self.pool.next(slab)));
        (0..self.len()).step_by(SLAB_BYTES).zip(indexes).map(|(at, slab)| (slab, SLAB_BYTES.min(self.len() - at)))
    }

    fn holders(&self) -> u32 {
        self.pool.holders(self.head).load(Relaxed)
    }

    fn set_holders(&self, holders: u32) {
        self.pool.holders(self.head).store(holders, Relaxed);
    }

    /// Only for the last holder.
    fn drop_attachments(&mut self) {
        if std::mem::take(&mut self.has_attachments) {
            // SAFETY: the slabs are ours alone, and `&mut self` shows that no span is borrowed.
            self.slabs().for_each(|(slab, _)| unsafe { *self.pool.side_data(slab).attachment.get() = None });
        }
    }
}

impl Spans for Payload {
    fn len(&self) -> usize {
        self.bytes as usize
    }

    /// Slabs that are neighbours in memory make one span.
    fn for_each_span<'a>(&'a self, mut visit: impl FnMut(&'a [u8])) {
        let pool = &**self.pool;
        let span = |(start, length): (*const u8, usize)| {
            // SAFETY: committed bytes of our slabs, which nobody writes while a payload is borrowed.
            unsafe { std::slice::from_raw_parts(start, length) }
        };
        let mut run = (pool.bytes(self.head).cast_const(), 0);
        let mut gap = 0;
        for (slab, length) in self.slabs() {
            let skip = length.min(gap);
            gap -= skip;
            // SAFETY: the writers have committed, so attachments change only through `&mut self`.
            let attached = self.has_attachments.then(|| unsafe { &*pool.side_data(slab).attachment.get() }.as_ref());
            let end = attached.flatten().map_or(length, |attachment| attachment.offset);
            let start = pool.bytes(slab).wrapping_add(skip).cast_const();
            if start != run.0.wrapping_add(run.1) {
                if run.1 > 0 {
                    visit(span(run));
                }
                run = (start, 0);
            }
            run.1 += end - skip;
            if let Some(attachment) = attached.flatten() {
                if run.1 > 0 {
                    visit(span(run));
                }
                visit(&attachment.value);
                run.1 = 0;
                gap = attachment.value.len() - (length - end);
            }
        }
        if run.1 > 0 {
            visit(span(run));
        }
    }
}

impl Clone for Payload {
    fn clone(&self) -> Self {
        self.set_holders(self.holders() + 1);
        Self { pool: self.pool.clone(), ..*self }
    }
}

impl Drop for Payload {
    fn drop(&mut self) {
        self.set_holders(self.holders() - 1);
        if self.holders() == 0 {
            self.drop_attachments();
            self.pool.give_back(Chain { first: self.head, len: self.slab_count() });
        }
    }
}
