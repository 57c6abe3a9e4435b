//! Shards on event loops that are not ours, which give them turns and wait for one descriptor.
//!
//! No wake-up is lost, whether the loop sees levels or edges, because of the order before a sleep: the descriptor is
//! cleared first, and the driver and the doorbell are asked afterwards. What they do not know of yet is a new edge.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::driver::warn_of_epoll;
use super::process::Process;
use super::shard::RunningShard;
use super::sync::Doorbell;
use super::{Instant, IoDriver, RuntimeError, Sleep, UnstartedShard};

/// The deadline of a machine that has none.
const SLEEP_MAX: Duration = Duration::from_secs(3600);

pub(crate) struct PolledLoop {
    /// `None` once it has ended.
    shard: Option<RunningShard>,
    /// It outlives the shard, so that the user can still take it out of their loop.
    descriptor: OwnedFd,
    next: Next,
    pub has_ring: bool,
    pub process: Process,
}

#[derive(Clone, Copy)]
enum Next {
    Turn,
    /// What the last turn allows. Nobody writes to the descriptor for the doorbell yet.
    MaySleep(Sleep),
    Asleep(Instant),
}

impl PolledLoop {
    /// Call on the thread that will give it its turns.
    pub fn start(shard: UnstartedShard) -> Result<Self, RuntimeError> {
        let mut shard = shard.start()?;
        let event_loop = &mut shard.event_loop;
        if let Some(cause) = &event_loop.ring_refusal {
            warn_of_epoll("shards without a ring", cause);
        }
        let has_ring = event_loop.ring_refusal.is_none() && event_loop.setup.settings.io_driver != IoDriver::Epoll;
        let descriptor = event_loop.driver.descriptor().map_err(RuntimeError::system("make a shard's descriptor"))?;
        Ok(Self { shard: Some(shard), descriptor, next: Next::Turn, has_ring, process: Process::current() })
    }

    /// Does what is due, and never waits. Returns whether the shard still runs.
    pub fn turn(&mut self) -> Result<bool, RuntimeError> {
        let Some(shard) = &mut self.shard else { return Ok(false) };
        let has_slept = matches!(std::mem::replace(&mut self.next, Next::Turn), Next::Asleep(_));
        let ended = match work(shard, has_slept) {
            Ok(Some(sleep)) => {
                self.next = Next::MaySleep(sleep);
                return Ok(true);
            }
            Ok(None) if shard.has_panicked() => Err(RuntimeError::Crashed),
            Ok(None) => Ok(false),
            Err(cause) => Err(RuntimeError::System("poll the sockets", cause)),
        };
        self.shard = None;
        ended
    }

    /// When the next turn is due. Until that turn, the descriptor becomes readable if one is due earlier.
    pub fn deadline(&mut self) -> Instant {
        let now = Instant::now();
        let (sleep, event_loop) = match (self.next, &mut self.shard) {
            (Next::MaySleep(sleep), Some(shard)) => (sleep, &mut shard.event_loop),
            (Next::Asleep(until), _) => return until,
            _ => return now,
        };
        let (until, driver) = (sleep.until.unwrap_or(now + SLEEP_MAX), &mut event_loop.driver);
        if until <= now || driver.has_work() {
            return now;
        }
        driver.clear_descriptor();
        if driver.has_work() || !event_loop.setup.eventfd.doorbell.try_sleep(sleep.wake_on) {
            return now;
        }
        self.next = Next::Asleep(until);
        until
    }

    /// Is the event loop itself until `future` is done. If the shard ends first, this only waits for the future.
    pub fn run_until<T>(&mut self, future: impl Future<Output = T>) -> Result<T, RuntimeError> {
        let mut future = pin!(future);
        if let Some(shard) = &self.shard {
            let waker = Waker::from(Arc::new(Ringer(shard.event_loop.setup.eventfd.doorbell.clone())));
            // The turn resets the doorbell, so the future is polled after that and before the sleep.
            while self.turn()? {
                if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                    return Ok(output);
                }
                self.sleep().map_err(RuntimeError::system("wait for the sockets"))?;
            }
        }
        Ok(futures_lite::future::block_on(future))
    }

    fn sleep(&mut self) -> io::Result<()> {
        let timeout = self.deadline() - Instant::now();
        if timeout.is_zero() {
            return Ok(());
        }
        match poll(&mut [PollFd::new(&self.descriptor, PollFlags::IN)], timeout.try_into().ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
            Err(cause) => Err(cause.into()),
        }
    }
}

/// A send is started after the machine has asked for it, and as a rule ends at once. A second round sees to both, so
/// that neither waits for the user's other work. There is no third, so that this work does not wait for the shard.
fn work(shard: &mut RunningShard, has_slept: bool) -> io::Result<Option<Sleep>> {
    let round = |shard: &mut RunningShard, wakeups| match shard.turn(wakeups) {
        Some(sleep) => shard.event_loop.driver.submit().map(|()| Some(sleep)),
        None => Ok(None),
    };
    shard.event_loop.driver.collect()?;
    match round(shard, has_slept.into())? {
        Some(_) if shard.event_loop.driver.has_work() => round(shard, 0),
        sleep => Ok(sleep),
    }
}

impl AsFd for PolledLoop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for PolledLoop {
    fn drop(&mut self) {
        if let Some(shard) = self.shard.take_if(|_| self.process.is_left_behind()) {
            shard.abandon();
        }
    }
}

struct Ringer(Arc<Doorbell>);

impl Wake for Ringer {
    fn wake(self: Arc<Self>) {
        self.0.ring();
    }
}
