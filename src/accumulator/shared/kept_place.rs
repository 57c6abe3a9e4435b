//! Spares a sender the search for its place, while its records follow each other into one batch.
//!
//! A place holds for as long as the partition's word stays the same. So the sender keeps the one behind its last record.

use std::cell::{RefCell, RefMut};
use std::ptr;

use super::next_place::NextPlace;
use crate::accumulator::memory::Tail;
use crate::accumulator::{Appended, ClaimRequest, Queues};
use crate::protocol::batch::PutShort;

/// It serves records of one timestamp, which must come from the clock. So it is given up within a millisecond, long before
/// the [word](super::word) could come round again.
#[repr(C)]
pub(crate) struct KeptPlace {
    next: NextPlace,
    /// Of the queues in which the place was found, or 0.
    queues_id: u64,
    timestamp: i64,
    /// The description of the place's extent. A forked child still has the word, but finds this wiped.
    tail: *const Tail,
    pub partition: u32,
    /// For the sender: the number of the sticky choice that led to the partition.
    pub choice: usize,
}

/// The exchange waits for a send's stores to its place. Where in a line that starts changes the cost of a send by up to
/// 7%, so it is not left to the linker.
#[repr(align(64))]
struct OwnCacheLines(RefCell<KeptPlace>);

impl KeptPlace {
    pub const NONE: Self =
        Self { queues_id: 0, timestamp: 0, next: NextPlace::NONE, tail: ptr::null(), partition: 0, choice: 0 };

    /// `None` while it is borrowed.
    #[inline(always)]
    pub fn of_thread() -> Option<RefMut<'static, Self>> {
        thread_local!(static KEPT: OwnCacheLines = const { OwnCacheLines(RefCell::new(KeptPlace::NONE)) });
        // Were the whole send inside `with`, it might not be inlined.
        // SAFETY: it has no destructor, and so lasts as long as the thread, which the borrow cannot leave.
        unsafe { &*KEPT.with(ptr::from_ref) }.0.try_borrow_mut().ok()
    }

    /// As [`Appender::append_short`](crate::accumulator::Appender::append_short), in the kept place if that `is_wanted`
    /// and still holds. Otherwise `choose` gives a partition, and the choice that has led to it.
    ///
    /// The search is inlined too. At a moderate rate it runs once in a millisecond, and code that is called so seldom
    /// would be out of the cache.
    #[inline(always)]
    pub fn append(
        &mut self,
        queues: &Queues,
        (is_wanted, choose): (bool, impl FnOnce() -> Option<(u32, usize)>),
        request: ClaimRequest,
        is_tracked: bool,
        record: impl PutShort,
    ) -> Option<Appended> {
        let is_for_record = is_wanted && self.queues_id == queues.id() && self.timestamp == request.timestamp;
        // SAFETY: it was found in one of `queues`, and those never drop one, nor does that its pool.
        if !(is_for_record && unsafe { self.next.is_current() && !(*self.tail).is_blank() }) {
            let (partition, choice) = choose()?;
            let queue = queues.get(partition)?;
            // Not from the copy of the description: later records look at the original, and a check for a fork would be cold.
            let words = queue.open_words()?;
            let next = NextPlace::find(queue, (words, queue.read(words.word)), request.timestamp)?;
            let tail = queue.description(words.word);
            *self = Self { queues_id: queues.id(), timestamp: request.timestamp, next, tail, partition, choice };
        }
        // SAFETY: as above, and it is for this timestamp.
        unsafe { self.next.append(request, is_tracked, record, None) }
    }
}
