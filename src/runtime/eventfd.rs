//! A doorbell that wakes its loop through an eventfd, or directly if the loop is a task on the ringer's own thread.

use std::cell::RefCell;
use std::future::poll_fn;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::task::{Poll, Waker};

use rustix::event::{EventfdFlags, eventfd};

use super::RuntimeError;
use super::process::Process;
use super::sync::Doorbell;

thread_local! {
    /// The loops that sleep as tasks of this thread, by their eventfds.
    static SLEEPERS: RefCell<Vec<(RawFd, Waker)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone)]
pub(super) struct EventFd {
    pub doorbell: Arc<Doorbell>,
    pub fd: Arc<OwnedFd>,
}

impl EventFd {
    pub fn new() -> Result<Self, RuntimeError> {
        let made = eventfd(0, EventfdFlags::CLOEXEC);
        let fd = Arc::new(made.map_err(|cause| RuntimeError::System("make an eventfd", cause.into()))?);
        let (writer, process) = (fd.clone(), Process::current());
        let doorbell = Doorbell::new(move || match take_sleeper(writer.as_raw_fd()) {
            // A child may have closed the descriptor, and given its number to a file.
            _ if process.is_left_behind() => {}
            Some(waker) => waker.wake(),
            // The write could fail or block only if the counter were near 2^64.
            None => _ = rustix::io::write(&writer, &1u64.to_ne_bytes()),
        });
        Ok(Self { doorbell: Arc::new(doorbell), fd })
    }

    /// Ends when this thread rings the doorbell. That needs no system call, and no look at the executor's rings.
    pub async fn rung_here(&self) {
        struct Sleeper(RawFd);

        impl Drop for Sleeper {
            fn drop(&mut self) {
                take_sleeper(self.0);
            }
        }

        let (sleeper, mut is_new) = (Sleeper(self.fd.as_raw_fd()), true);
        poll_fn(|cx| {
            if take_sleeper(sleeper.0).is_none() && !std::mem::take(&mut is_new) {
                return Poll::Ready(());
            }
            SLEEPERS.with_borrow_mut(|sleepers| sleepers.push((sleeper.0, cx.waker().clone())));
            Poll::Pending
        })
        .await
    }
}

fn take_sleeper(fd: RawFd) -> Option<Waker> {
    let take =
        |sleepers: &mut Vec<(RawFd, Waker)>| Some(sleepers.swap_remove(sleepers.iter().position(|it| it.0 == fd)?).1);
    SLEEPERS.try_with(|sleepers| take(&mut sleepers.borrow_mut())).ok()?
}
