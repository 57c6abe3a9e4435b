//! Spares a sender the search for its place, while its records follow each other into one batch.
//!
//! The exchange that claims a place also proves that nothing has changed since it was found. So the sender keeps the
//! place behind its last record, and tries that first.

use std::cell::{RefCell, RefMut};
use std::ptr;

use super::next_place::NextPlace;
use crate::accumulator::{Appended, ClaimRequest, Queues};
use crate::protocol::batch::PutShort;

/// It serves records of one timestamp, which must come from the clock. So it is given up within a millisecond, long before
/// the [word](super::word) could come round again.
pub(crate) struct KeptPlace {
    /// Of the queues in which the place was found, or 0.
    queues_id: u64,
    timestamp: i64,
    next: NextPlace,
    pub partition: u32,
    /// For the sender: the number of the sticky choice that led to the partition.
    pub choice: usize,
}

impl KeptPlace {
    pub const NONE: Self = Self { queues_id: 0, timestamp: 0, next: NextPlace::NONE, partition: 0, choice: 0 };

    /// `None` while it is borrowed.
    #[inline(always)]
    pub fn of_thread() -> Option<RefMut<'static, Self>> {
        thread_local!(static KEPT: RefCell<KeptPlace> = const { RefCell::new(KeptPlace::NONE) });
        // Were the whole send inside `with`, it might not be inlined.
        // SAFETY: it has no destructor, and so lasts as long as the thread, which the borrow cannot leave.
        unsafe { &*KEPT.with(ptr::from_ref) }.try_borrow_mut().ok()
    }

    /// As [`Appender::append_short`](crate::accumulator::Appender::append_short), and keeps the place behind the record.
    #[inline(always)]
    pub fn find_and_append(
        &mut self,
        queues: &Queues,
        (partition, choice): (u32, usize),
        request: ClaimRequest,
        is_tracked: bool,
        record: impl PutShort,
    ) -> Option<Appended> {
        let next = NextPlace::find(queues.get(partition)?, request.timestamp)?;
        *self = Self { queues_id: queues.id(), timestamp: request.timestamp, next, partition, choice };
        // SAFETY: it has just been found.
        unsafe { self.next.append(Some(request.timestamp), request.tag, is_tracked, record) }
    }

    /// Puts the record in the place that is kept, if that is in `queues`, for this timestamp, and still free.
    #[inline(always)]
    pub fn append(
        &mut self,
        queues: &Queues,
        request: ClaimRequest,
        is_tracked: bool,
        record: impl PutShort,
    ) -> Option<Appended> {
        if self.queues_id != queues.id() || self.timestamp != request.timestamp {
            return None;
        }
        // The batch lacks the timestamp if the record for which the place was found has lost its race; and in a forked
        // child, which still has the word, but whose pool's descriptions are wiped.
        // SAFETY: it was found for this timestamp, in one of `queues`, and those never drop one.
        unsafe {
            if self.next.has_reached(request.timestamp) {
                self.next.append(None, request.tag, is_tracked, record)
            } else {
                None
            }
        }
    }
}
