//! How the shard learns of batches without scanning idle partitions.
//!
//! A sender announces that it has opened or sealed a batch on a stack that is linked through the batches' heads, so
//! announcing allocates nothing. A head is freed only after both of its announcements have been read.

use std::collections::VecDeque;

use super::Pool;
use crate::runtime::sync::primitives::Ordering::{AcqRel, Relaxed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    Opened = 0,
    Sealed = 1,
}

#[derive(Clone, Copy)]
pub(super) struct Announcement {
    pub head: u32,
    pub event: Event,
}

impl Announcement {
    /// Either the shard's next [`collect`] finds this, or the caller sees all that the shard did before its last.
    pub fn push(self, pool: &Pool) {
        let link = &pool.slab(self.head).head.older_announcement[self.event as usize];
        let _ = pool.newest_announcement().fetch_update(AcqRel, Relaxed, |newest| {
            link.store(newest, Relaxed);
            Some(1 + 2 * self.head + self.event as u32)
        });
    }
}

/// A look that does not take the stack's cache line from the senders.
pub(super) fn are_waiting(pool: &Pool) -> bool {
    pool.newest_announcement().load(Relaxed) != 0
}

/// Empties the stack onto the end of `collected`, oldest first.
pub(super) fn collect(pool: &Pool, collected: &mut VecDeque<Announcement>) {
    let (mut newest, before) = (pool.newest_announcement().swap(0, AcqRel), collected.len());
    while let Some(code) = newest.checked_sub(1) {
        let (head, event) = (code / 2, if code % 2 == 0 { Event::Opened } else { Event::Sealed });
        newest = pool.slab(head).head.older_announcement[event as usize].load(Relaxed);
        collected.push_back(Announcement { head, event });
    }
    collected.make_contiguous()[before..].reverse();
}
