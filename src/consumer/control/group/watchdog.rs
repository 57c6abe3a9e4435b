//! Notices a user who has stopped polling, with no clock on the user's thread.
//!
//! A task that is waiting for events cannot be told from one that has gone. So it is woken now and then, and if it is
//! alive it polls again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::consumer::message::UserInbox;
use crate::runtime::Instant;

const CHECKS_PER_INTERVAL: u32 = 8;
const CHECK_PERIOD_MAX: Duration = Duration::from_secs(1);

pub(super) struct PollWatchdog {
    user: Arc<UserInbox>,
    interval: Duration,
    polls: u64,
    /// When `polls` was seen to have changed, which is no earlier than the poll.
    polled_at: Instant,
    pub check_at: Instant,
}

impl PollWatchdog {
    pub fn new(user: Arc<UserInbox>, interval: Duration, now: Instant) -> Self {
        Self { polls: user.polls.load(Ordering::Relaxed), user, interval, polled_at: now, check_at: now }
    }

    /// Whether `max.poll.interval.ms` has passed since the last poll.
    pub fn is_overdue(&mut self, now: Instant) -> bool {
        let polls = self.user.polls.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.polls, polls) != polls {
            self.polled_at = now;
        }
        if self.check_at <= now {
            self.check_at =
                now + (self.interval / CHECKS_PER_INTERVAL).clamp(Duration::from_millis(1), CHECK_PERIOD_MAX);
            self.user.wake();
        }
        self.polled_at + self.interval < now
    }
}
