//! Whether a connection's requests queue up in its own socket, where more of them would only take memory.
//!
//! Slow replies do not tell: a far broker and an object store need many requests in flight, and a busy Kafka does not.
//! But Kafka reads no request until it has answered the one before, and a full link takes none either. So at each reply
//! the kernel is asked whether the next two requests have left. If not, the broker has never lacked work.

use std::collections::VecDeque;

use super::request::Request;

/// One would not do: Kafka may read it before we have seen the reply.
const NEXT_REQUESTS: usize = 2;
/// Of the last eight checks. A shard that wakes late finds them gone now and then.
const HAD_LEFT_MIN: u32 = 2;

#[derive(Default)]
pub(super) struct SendQueue {
    /// While the kernel's answer is awaited, the bytes of the requests behind those two.
    later_bytes: Option<usize>,
    /// A bit for each check, the newest lowest.
    had_left: Option<u8>,
}

impl SendQueue {
    /// `None` before the first check.
    pub fn is_backed_up(&self) -> Option<bool> {
        self.had_left.map(|checks| checks.count_ones() < HAD_LEFT_MIN)
    }

    /// Call after a reply. Returns whether to ask the kernel, before anything more is sent.
    pub fn begin_check(&mut self, remaining: &VecDeque<Request>, max_in_flight: usize) -> bool {
        let is_due = remaining.len() >= NEXT_REQUESTS.min(max_in_flight - 1) && self.later_bytes.is_none();
        if is_due {
            self.later_bytes = Some(remaining.iter().skip(NEXT_REQUESTS).map(|request| request.bytes).sum());
        }
        is_due
    }

    /// Returns whether the kernel's answer was for [`Self::begin_check`].
    pub fn end_check(&mut self, unsent_bytes: usize) -> bool {
        let Some(later_bytes) = self.later_bytes.take() else { return false };
        // Starting one short lets the first check decide.
        self.had_left = Some(self.had_left.unwrap_or(1) << 1 | u8::from(unsent_bytes <= later_bytes));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After checks that find so many bytes unsent, each of four requests of 100 bytes.
    fn is_backed_up_after(checks: &[usize]) -> Option<bool> {
        let (mut queue, requests) =
            (SendQueue::default(), [100; 4].map(|bytes| Request { bytes, ..Request::default() }));
        let requests = VecDeque::from(requests);
        for &unsent_bytes in checks {
            assert!(queue.begin_check(&requests, 5) && !queue.begin_check(&requests, 5));
            assert!(queue.end_check(unsent_bytes) && !queue.end_check(unsent_bytes));
        }
        queue.is_backed_up()
    }

    #[test]
    fn the_first_check_decides_by_the_next_two_requests_alone() {
        assert_eq!([&[][..], &[200], &[201]].map(is_backed_up_after), [None, Some(false), Some(true)]);
    }

    #[test]
    fn one_check_in_eight_may_find_the_socket_empty() {
        let one_in = |period: usize| Vec::from_iter((0..=32).map(|nth| if nth % period == 0 { 0 } else { 400 }));
        assert_eq!([8, 4].map(|period| is_backed_up_after(&one_in(period))), [Some(true), Some(false)]);
    }
}
