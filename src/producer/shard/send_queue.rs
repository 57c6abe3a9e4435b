//! Whether a connection's requests queue up in its own socket, where more of them would only take memory.
//!
//! Slow replies do not tell: a far broker and an object store need many requests in flight, and a busy Kafka does not.
//! But Kafka reads no request until it has answered the one before, and a full link takes none either. So at each reply
//! the kernel is asked whether the next two requests have left. If not, the broker has never lacked work.

use std::collections::VecDeque;
use std::time::Duration;

use super::pipelining::NEAR;
use super::request::Request;
use crate::runtime::{Instant, Progress};

/// One would not do: Kafka may read it before we have seen the reply.
const NEXT_REQUESTS: usize = 2;
/// Of the last eight checks. A shard that wakes late finds them gone now and then.
const HAD_LEFT_MIN: u32 = 2;
/// Over a short link, requests must flow for this long. A flood's first ones are small enough for Kafka's own socket,
/// and a Kafka that has just started is slow to answer them.
const FLOW_MIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct SendQueue {
    /// While the kernel's answer is awaited.
    check: Option<Check>,
    /// A bit for each check, the newest lowest.
    had_left: Option<u8>,
    checked_at: Option<Instant>,
    /// The spans of the checks that have found the requests gone, since those last backed up.
    flowed_for: Duration,
    is_link_long: bool,
}

struct Check {
    /// Of the requests behind the next two.
    later_bytes: usize,
    /// For how long the answered request has been in flight since the check before. Idle time shows nothing.
    span: Duration,
}

impl SendQueue {
    pub fn is_backed_up(&self) -> bool {
        self.had_left.is_some_and(|checks| checks.count_ones() < HAD_LEFT_MIN)
    }

    /// Whether the other side takes requests as they come. At first neither this nor the opposite is known.
    pub fn is_known_to_flow(&self) -> bool {
        !self.is_backed_up() && (self.is_link_long || self.flowed_for >= FLOW_MIN)
    }

    /// Call after a reply. Returns whether to ask the kernel, before anything more is sent.
    pub fn begin_check(
        &mut self,
        answered: &Request,
        remaining: &VecDeque<Request>,
        max_in_flight: usize,
        now: Instant,
    ) -> bool {
        let is_due = remaining.len() >= NEXT_REQUESTS.min(max_in_flight - 1) && self.check.is_none();
        if is_due {
            let later_bytes = remaining.iter().skip(NEXT_REQUESTS).map(|request| request.bytes).sum();
            let since = answered.sent_at.max(self.checked_at).unwrap_or(now);
            (self.check, self.checked_at) = (Some(Check { later_bytes, span: now - since }), Some(now));
        }
        is_due
    }

    /// Returns whether the kernel's answer was for [`Self::begin_check`].
    pub fn end_check(&mut self, Progress { unsent_bytes, round_trip, .. }: Progress) -> bool {
        let Some(Check { later_bytes, span }) = self.check.take() else { return false };
        let have_left = unsent_bytes <= later_bytes;
        // Starting one short lets the first check decide.
        self.had_left = Some(self.had_left.unwrap_or(1) << 1 | u8::from(have_left));
        self.is_link_long = round_trip >= NEAR;
        if self.is_backed_up() {
            self.flowed_for = Duration::ZERO;
        } else if have_left {
            self.flowed_for += span;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY_TIME: Duration = Duration::from_millis(100);

    /// After checks that find so many bytes unsent, each of four requests of 100 bytes, and come `interval` apart.
    fn checked(checks: &[usize], round_trip: Duration, interval: Duration) -> SendQueue {
        let request = |sent_at| Request { bytes: 100, sent_at, ..Request::default() };
        let (mut queue, remaining, mut now) = (SendQueue::default(), [None; 4].map(request).into(), Instant::now());
        for &unsent_bytes in checks {
            now += interval;
            let answered = request(Some(now - REPLY_TIME.min(interval)));
            assert!(queue.begin_check(&answered, &remaining, 5, now));
            assert!(!queue.begin_check(&answered, &remaining, 5, now));
            let progress = Progress { bytes_arrived: 0, has_bytes_left: true, unsent_bytes, round_trip };
            assert!(queue.end_check(progress) && !queue.end_check(progress));
        }
        queue
    }

    /// Whether it is backed up, and whether it flows.
    fn over_a_long_link(checks: &[usize]) -> (bool, bool) {
        let queue = checked(checks, NEAR, REPLY_TIME);
        (queue.is_backed_up(), queue.is_known_to_flow())
    }

    #[test]
    fn the_first_check_decides_by_the_next_two_requests_alone() {
        assert_eq!([&[][..], &[200], &[201]].map(over_a_long_link), [(false, false), (false, true), (true, false)]);
    }

    #[test]
    fn one_check_in_eight_may_find_the_socket_empty() {
        let one_in = |period: usize| Vec::from_iter((0..=32).map(|nth| if nth % period == 0 { 0 } else { 400 }));
        assert_eq!([8, 4].map(|period| over_a_long_link(&one_in(period))), [(true, false), (false, true)]);
    }

    #[test]
    fn a_short_link_needs_a_second_of_requests_in_flight_since_they_last_backed_up() {
        let flows = |checks: &[usize], interval| checked(checks, NEAR / 2, interval).is_known_to_flow();
        for interval in [REPLY_TIME, 100 * REPLY_TIME] {
            assert_eq!([9, 10].map(|count| flows(&vec![0; count], interval)), [false, true]);
        }
        let again = |count| flows(&[vec![0; 10], vec![400; 8], vec![0; count]].concat(), REPLY_TIME);
        assert_eq!([10, 11].map(again), [false, true]);
        // Checks that find them in the socket do not count, even while they are too few to decide.
        assert!(!flows(&[vec![0; 9], vec![400; 6]].concat(), REPLY_TIME));
    }
}
