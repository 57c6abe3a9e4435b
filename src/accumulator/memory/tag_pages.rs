//! Where a batch keeps its records' [tags](Tag): in *pages*, which are single slabs of the pool.
//!
//! A record's index says which page has its tag, and where. So senders need no further agreement, except on who adds a
//! page. The pages are a list, the highest first, which only grows until the batch is freed. A batch without tags has
//! none.
//!
//! ```text
//! head's side data --> page 2 --> page 0      (no record from 64 to 127 has a tag)
//! ```

// Tags lie among plain bytes, where loom's atomics cannot.
use std::sync::atomic::AtomicU64 as TagWord;

use super::{Chain, Pool, ReservedSlabs, flag};
use crate::accumulator::tag::HAS_TOKEN;
use crate::accumulator::{SLAB_BYTES, Tag};
use crate::prefetch;
use crate::runtime::sync::primitives::Ordering::{AcqRel, Acquire, Relaxed, Release};

const PAGE_TAGS: u32 = (SLAB_BYTES / size_of::<[TagWord; 2]>()) as u32;

/// A link to a page: one more than its number, above its slab. 0 ends the list.
#[derive(Clone, Copy)]
pub(crate) struct TagPage(u64);

impl TagPage {
    fn rank_for(index: u32) -> u32 {
        index / PAGE_TAGS + 1
    }

    fn rank(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn slab(self) -> u32 {
        self.0 as u32
    }
}

impl Pool {
    /// The page for the record with this index, if that is the batch's highest. A sender may ask before its claim, and
    /// can trust the answer if that succeeds.
    #[inline(always)]
    pub(in crate::accumulator) fn tag_page(&self, head: u32, index: u32) -> Option<TagPage> {
        let page = TagPage(self.side_data(head).tag_page.load(Acquire));
        (page.rank() == TagPage::rank_for(index)).then_some(page)
    }

    /// The page for the record with this index. If there is none yet, it is made of `spare`, which must hold a slab.
    ///
    /// # Safety
    ///
    /// The caller must hold a claim in the batch.
    pub(in crate::accumulator) unsafe fn ensure_tag_page(
        &self,
        head: u32,
        index: u32,
        spare: &mut ReservedSlabs<'_>,
    ) -> TagPage {
        let (rank, mut link) = (TagPage::rank_for(index), &self.side_data(head).tag_page);
        loop {
            let page = TagPage(link.load(Acquire));
            if page.rank() == rank {
                return page;
            } else if page.rank() > rank {
                link = &self.side_data(page.slab()).tag_page;
                continue;
            }
            let extent = spare.single_slab(self);
            // SAFETY: the slab is reserved for us.
            unsafe { self.bytes(extent.index).write_bytes(0, SLAB_BYTES) };
            let (new, onward) =
                (u64::from(rank) << 32 | u64::from(extent.index), &self.side_data(extent.index).tag_page);
            onward.store(page.0, Relaxed);
            if link.compare_exchange(page.0, new, AcqRel, Relaxed).is_ok() {
                spare.hand_over(extent);
                self.slab(head).head.commits.fetch_or(flag::TAGGED, Relaxed);
                return TagPage(new);
            }
            onward.store(0, Relaxed);
        }
    }

    /// # Safety
    ///
    /// The caller must hold the claim with this index, in the batch that has the page, and be about to commit it.
    #[inline(always)]
    pub(in crate::accumulator) unsafe fn put_tag(&self, page: TagPage, index: u32, tag: Tag) {
        // SAFETY: the claim keeps the batch from being freed.
        let [token, bits] = unsafe { self.tag_words(page, index) };
        token.store(tag.token, Relaxed);
        bits.store(tag.bits, Release);
        if tag.has_deadline() {
            self.note_deadline(tag);
        }
    }

    /// Visits the tags of the batch's records before `end`, with their indexes, the last first.
    ///
    /// # Safety
    ///
    /// The batch must not be freed meanwhile.
    #[inline]
    pub(in crate::accumulator) unsafe fn for_each_tag(&self, head: u32, end: u32, mut visit: impl FnMut(u32, Tag)) {
        let mut pages = self.tag_pages(head).peekable();
        while let Some((page, first)) = pages.next() {
            // They were written on another core, and lie apart.
            pages.peek().inspect(|(next, _)| prefetch::start_of(self.bytes(next.slab()), SLAB_BYTES));
            for index in (first..end.min(first + PAGE_TAGS)).rev() {
                // SAFETY: the caller's promise.
                let [token, bits] = unsafe { self.tag_words(page, index) };
                let tag = Tag { bits: bits.load(Relaxed), token: token.load(Relaxed) };
                if !tag.is_empty() {
                    visit(index, tag);
                }
            }
        }
    }

    /// The tokens, in order, that no earlier call has taken. Senders may still be at work in the batch.
    ///
    /// # Safety
    ///
    /// As for [`Self::for_each_tag`].
    pub(in crate::accumulator) unsafe fn take_tokens(&self, head: u32) -> Vec<u64> {
        let places = self.tag_pages(head).flat_map(|(page, _)| (0..PAGE_TAGS).rev().map(move |index| (page, index)));
        // SAFETY: the caller's promise.
        let words = places.map(|(page, index)| unsafe { self.tag_words(page, index) });
        let taken = words.filter(|[_, bits]| bits.fetch_and(!HAS_TOKEN, Acquire) & HAS_TOKEN != 0);
        let mut tokens: Vec<_> = taken.map(|[token, _]| token.load(Relaxed)).collect();
        tokens.reverse();
        tokens
    }

    /// Leaves every link at 0, as a new batch must find its own.
    pub(in crate::accumulator) fn free_tag_pages(&self, head: u32) {
        let unlink = |slab| {
            let link = &self.side_data(slab).tag_page;
            Some(TagPage(link.load(Relaxed))).filter(|page| page.0 != 0).inspect(|_| link.store(0, Relaxed))
        };
        let mut next = unlink(head);
        while let Some(page) = next {
            next = unlink(page.slab());
            self.give_back(Chain { first: page.slab(), bytes: SLAB_BYTES });
        }
    }

    /// Each with the index of its first record.
    #[inline]
    fn tag_pages(&self, head: u32) -> impl Iterator<Item = (TagPage, u32)> {
        let after = |slab| Some(TagPage(self.side_data(slab).tag_page.load(Acquire))).filter(|page| page.0 != 0);
        std::iter::successors(after(head), move |page| after(page.slab())).map(|it| (it, (it.rank() - 1) * PAGE_TAGS))
    }

    /// # Safety
    ///
    /// The page must stay in its batch while they are borrowed.
    #[inline(always)]
    unsafe fn tag_words(&self, page: TagPage, index: u32) -> &[TagWord; 2] {
        // SAFETY: slabs are aligned, the place is within this one, and a page's bytes are only used as these atomics.
        unsafe { &*self.bytes(page.slab()).cast::<[TagWord; 2]>().add((index % PAGE_TAGS) as usize) }
    }
}
