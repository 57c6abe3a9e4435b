//! The records of a batch that the shard has taken.

use std::ops::{Deref, Range};
use std::rc::Rc;
use std::sync::Arc;

use bytes::BufMut;

use super::checksum::{self, Checksum};
use super::memory::{Chain, Size, flag};
use super::{CHECKSUM_BYTES_MIN, Cursor, Pool, SLAB_BYTES, Tag};
use crate::crc;
use crate::prefetch;
use crate::runtime::Spans;
use crate::runtime::pages::replace_whole_pages;
use crate::runtime::sync::primitives::Ordering::Relaxed;

/// From there on the processor's own prefetcher keeps up with a CRC.
const PREFETCHED_BYTES_MAX: usize = 8 << 10;

/// The pool as its shard holds it. The `Rc` around it keeps a count off the cache lines that senders read.
pub(super) struct LocalPool(pub Arc<Pool>);

impl LocalPool {
    /// Keeps the batch's slabs from being freed, until [`Self::release`].
    pub fn hold(&self, head: u32, is_of_start: bool) {
        self.holders(head).counter(is_of_start).store(self.count(head, is_of_start) + 1, Relaxed);
    }

    /// The last holder to go frees the slabs.
    ///
    /// # Safety
    ///
    /// The caller must have a hold, and borrow nothing by it any more. If it is the last, no sender may be at work in
    /// the batch.
    pub unsafe fn release(&self, head: u32, is_of_start: bool) {
        self.holders(head).counter(is_of_start).store(self.count(head, is_of_start) - 1, Relaxed);
        if self.count(head, true) + self.count(head, false) == 0 {
            let description = &self.slab(head).head;
            let chain = Chain { first: head, bytes: Size(description.size.load(Relaxed)).bytes() };
            let flags = description.commits.load(Relaxed);
            if flags & flag::ATTACHED != 0 {
                // SAFETY: the whole batch is ours alone.
                unsafe { self.drop_attachments(chain) };
            }
            if flags & flag::TAGGED != 0 {
                self.free_tag_pages(head);
            }
            if self.loans(head) > 0 {
                // SAFETY: the whole batch is ours alone.
                unsafe { self.replace_pages(chain) };
                self.holders(head).loans.store(0, Relaxed);
            }
            self.give_back(chain);
        }
    }

    fn loans(&self, head: u32) -> u32 {
        self.holders(head).loans.load(Relaxed)
    }

    /// A request that was given up may yet be read, from a socket's queue or a network card's. It must not then show
    /// the records that have come to lie in its slabs.
    ///
    /// # Safety
    ///
    /// The chain must be the caller's alone.
    #[cold]
    unsafe fn replace_pages(&self, chain: Chain) {
        let mut extents = self.extents(chain).peekable();
        while let Some(first) = extents.next() {
            let (start, mut length) = (self.bytes(first.index), first.capacity);
            // A page may lie in two extents that are neighbours.
            while let Some(next) = extents.next_if(|next| self.bytes(next.index) == start.wrapping_add(length)) {
                length += next.capacity;
            }
            // SAFETY: the pool's memory is private and anonymous, and the caller vouches for the rest.
            unsafe { replace_whole_pages(start, length) };
        }
    }

    fn count(&self, head: u32, is_of_start: bool) -> u32 {
        self.holders(head).counter(is_of_start).load(Relaxed)
    }

    /// Each slab of the chain, with the part of the chain's bytes that lies in it.
    fn slabs(&self, chain: Chain) -> impl Iterator<Item = (u32, Range<usize>)> {
        self.extents(chain).flat_map(move |extent| {
            let starts = (extent.start..extent.end().min(chain.bytes)).step_by(SLAB_BYTES);
            (extent.index..).zip(starts.map(move |start| start..chain.bytes.min(start + SLAB_BYTES)))
        })
    }

    /// # Safety
    ///
    /// The chain's bytes must be committed, and none of their attachments borrowed.
    unsafe fn drop_attachments(&self, chain: Chain) {
        // SAFETY: the caller's promise.
        self.slabs(chain).for_each(|(slab, part)| unsafe { self.attachment(slab).clear(part.len()) });
    }
}

impl Deref for LocalPool {
    type Target = Arc<Pool>;

    fn deref(&self) -> &Arc<Pool> {
        &self.0
    }
}

/// A counted reference to records in a batch's slabs, on the shard's thread alone. The shard holds one until they have
/// an outcome, and each write holds one until the kernel has finished with it.
pub(crate) struct Payload {
    pool: Rc<LocalPool>,
    head: u32,
    /// Its range of the batch's bytes.
    start: u32,
    end: u32,
    checksum: Checksum,
    has_attachments: bool,
    has_tags: bool,
    may_overwrite: bool,
}

impl Payload {
    /// `flags` are the batch's, read with acquire ordering. `is_being_read` if its writer may still checksum the range.
    ///
    /// # Safety
    ///
    /// `range` must be whole, committed records of the batch at `head`, and no payload may have been made of them
    /// before. A sender that is still at work in the batch must have a hold on it.
    pub(super) unsafe fn new(
        pool: Rc<LocalPool>,
        head: u32,
        range: Range<usize>,
        flags: u32,
        is_being_read: bool,
    ) -> Self {
        let (start, end) = (range.start as u32, range.end as u32);
        let checksum = Some(checksum::so_far(&pool, head, flags).0).filter(|it| start == 0 && it.bytes <= end);
        pool.hold(head, start == 0);
        let (has_attachments, may_overwrite) = (flags & flag::ATTACHED != 0, start == 0 && !is_being_read);
        let (checksum, has_tags) = (checksum.unwrap_or_default(), flags & flag::TAGGED != 0);
        Self { pool, head, start, end, checksum, has_attachments, has_tags, may_overwrite }
    }

    #[inline]
    pub fn has_tags(&self) -> bool {
        self.has_tags
    }

    /// Visits the tags of the batch's records before `end`, with their indexes, the last first.
    #[inline]
    pub fn for_each_tag(&self, end: u32, visit: impl FnMut(u32, Tag)) {
        // SAFETY: we hold the batch.
        unsafe { self.pool.for_each_tag(self.head, end, visit) };
    }

    /// For a payload whose CRC is about to be computed.
    pub fn prefetch(&self) {
        if self.start == 0 && self.checksum.bytes == 0 {
            let start = Chain { first: self.head, bytes: self.len().min(PREFETCHED_BYTES_MAX) };
            for extent in self.pool.extents(start) {
                prefetch::to_read(self.pool.bytes(extent.index), extent.capacity.min(start.bytes - extent.start));
            }
        }
    }

    /// For a payload that is about to be dropped.
    pub fn prefetch_head(&self) {
        self.pool.prefetch_head(self.head);
    }

    /// Continues a CRC-32C over the bytes. Those that a sender or an earlier call has checksummed are not read again.
    pub fn continue_crc(&mut self, before: u32) -> u32 {
        let Checksum { mut crc, bytes } = self.checksum;
        // Joining costs as much as reading a small batch.
        if bytes == 0 && self.len() < CHECKSUM_BYTES_MIN {
            crc = before;
            self.for_each_span(|span| crc = crc::append(crc, span));
            return crc;
        }
        self.for_each_span_in(bytes as usize..self.len(), |span| crc = crc::append(crc, span));
        self.checksum = Checksum { crc, bytes: self.len() as u32 };
        crc::join(before, crc, self.checksum.bytes)
    }

    #[cfg(all(test, feature = "broker"))]
    pub(super) fn checksummed_bytes(&self) -> usize {
        self.checksum.bytes as usize
    }

    /// A range of the bytes as one slice: where it lies if it is in one piece, and otherwise copied to `scratch`.
    pub fn contiguous<'a>(&'a self, range: Range<usize>, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let (mut whole, length) = (None, range.len());
        scratch.clear();
        self.for_each_span_in(range, |span| if span.len() == length { whole = Some(span) } else { scratch.put(span) });
        whole.unwrap_or(scratch)
    }

    /// Replaces the bytes with fewer, and frees the slabs that are left over. Returns false if others can see them.
    pub fn shrink_to(&mut self, smaller: &[u8]) -> bool {
        let (pool, chain) = (&*self.pool, self.chain());
        let is_seen = pool.count(self.head, true) > 1 || pool.loans(self.head) > 0;
        if !self.may_overwrite || is_seen || !(1..=self.len()).contains(&smaller.len()) {
            return false;
        }
        if std::mem::take(&mut self.has_attachments) {
            // SAFETY: no other payload has these bytes, and `&mut self` shows that no span is borrowed.
            unsafe { pool.drop_attachments(chain) };
        }
        // SAFETY: as above, and the range is within ours.
        unsafe { Cursor::over_slabs(pool, self.head, self.head, 0, smaller.len()) }.put_slice(smaller);
        let size = &pool.slab(self.head).head.size;
        if pool.count(self.head, false) == 0 && Size(size.load(Relaxed)).bytes() == chain.bytes {
            pool.shorten(chain, smaller.len());
            size.store(Size::new(0, smaller.len()).0, Relaxed);
        }
        (self.end, self.checksum) = (smaller.len() as u32, Checksum::default());
        true
    }

    fn chain(&self) -> Chain {
        Chain { first: self.head, bytes: self.end as usize }
    }

    /// Visits `range` of the bytes. Parts that are neighbours in memory make one span.
    fn for_each_span_in<'a>(&'a self, range: Range<usize>, mut visit: impl FnMut(&'a [u8])) {
        assert!(range.end <= self.len());
        let wanted = self.start as usize + range.start..self.start as usize + range.end;
        // SAFETY: committed bytes of our slabs or of their attachments, which nobody writes while we are borrowed.
        let mut emit =
            |(start, length): (*const u8, usize)| visit(unsafe { std::slice::from_raw_parts(start, length) });
        let mut run: Option<(*const u8, usize)> = None;
        self.for_each_part(wanted.end, |address, part, is_in_pool| {
            let (from, to) = (part.start.max(wanted.start), part.end.min(wanted.end));
            if from < to {
                let address = address.wrapping_add(from - part.start);
                match &mut run {
                    Some((start, length)) if is_in_pool && start.wrapping_add(*length) == address => {
                        *length += to - from
                    }
                    _ => run.replace((address, to - from)).into_iter().for_each(&mut emit),
                }
                run.take_if(|_| !is_in_pool).into_iter().for_each(&mut emit);
            }
        });
        run.into_iter().for_each(emit);
    }

    /// Visits the batch from its start to `end` or beyond: the address of each part, the range of the batch's bytes
    /// that it holds, and whether it is in the pool.
    #[inline]
    fn for_each_part(&self, end: usize, mut visit: impl FnMut(*const u8, Range<usize>, bool)) {
        let (pool, chain) = (&*self.pool, Chain { first: self.head, bytes: end });
        if !self.has_attachments {
            return pool.extents(chain).for_each(|it| visit(pool.bytes(it.index), it.start..it.end(), true));
        }
        let mut visited = 0;
        for (slab, part) in pool.slabs(chain).filter(|(_, part)| part.end > self.start as usize) {
            // SAFETY: the bytes are committed, and an attachment that reaches into our range is in no other payload.
            let attached = unsafe { pool.attachment(slab).get(part.len()) };
            let (from, to) = (part.start.max(visited), attached.map_or(part.end, |(offset, _)| part.start + offset));
            visit(pool.bytes(slab).wrapping_add(from - part.start), from..to, true);
            if let Some((_, value)) = attached {
                visited = to + value.len();
                visit(value.as_ptr(), to..visited, false);
            }
        }
    }
}

impl Spans for Payload {
    fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    fn for_each_span<'a>(&'a self, visit: impl FnMut(&'a [u8])) {
        self.for_each_span_in(0..self.len(), visit);
    }

    /// An attachment's pages are the user's, and cannot be replaced.
    fn can_lend(&self) -> bool {
        !self.has_attachments
    }

    fn begin_loan(&self) {
        self.pool.holders(self.head).loans.store(self.pool.loans(self.head) + 1, Relaxed);
    }

    fn end_loan(&self) {
        self.pool.holders(self.head).loans.store(self.pool.loans(self.head) - 1, Relaxed);
    }
}

impl Clone for Payload {
    fn clone(&self) -> Self {
        self.pool.hold(self.head, self.start == 0);
        Self { pool: self.pool.clone(), ..*self }
    }
}

impl Drop for Payload {
    fn drop(&mut self) {
        // SAFETY: our hold ends with us, and a sender that is still at work has its own.
        unsafe { self.pool.release(self.head, self.start == 0) };
    }
}
