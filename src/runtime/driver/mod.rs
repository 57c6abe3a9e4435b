//! What an event loop needs from the kernel, and the choice between the two ways to get it.

mod epoll;
mod epoll_set;
mod socket;
mod splice;
mod uring;

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use socket2::Socket;

pub(super) use socket::{new_socket, progress_of};
pub(super) use uring::probe as probe_ring;

use super::{Buffer, Event, Frame, Io, IoDriver, RuntimeError, RuntimeSettings, SocketId, limit_behind};

/// The most that one read takes from a socket.
const RECEIVE_BYTES: usize = 32 << 10;
/// The most spans that one `sendmsg` takes (`IOV_MAX`).
const SPANS_MAX: usize = 1024;

/// Takes each event, as [`Machine::handle`](super::Machine::handle) does.
pub(super) type Sink<'a> = &'a mut dyn FnMut(SocketId, Event<'_>, &mut Io);

/// An action on a socket that is gone is ignored. Dropping a driver closes its sockets and frees its frames.
pub(super) trait Driver {
    fn connect(&mut self, id: SocketId, socket: Socket, address: SocketAddr) -> io::Result<()>;

    fn send(&mut self, id: SocketId, frame: Frame);

    fn close(&mut self, id: SocketId, discard_unsent: bool);

    fn socket(&self, id: SocketId) -> Option<&Socket>;

    /// Whether [`Self::wait`] has a send to start, and so will have something to report at once.
    fn has_new_sends(&self) -> bool;

    /// Starts what was asked for, then waits for an event, the doorbell or the timeout.
    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()>;

    /// Reports what has happened. Returns whether anything had.
    fn dispatch(&mut self, io: &mut Io, sink: Sink<'_>) -> bool;

    /// How many sends the kernel has taken only in part since the last call.
    fn take_short_sends(&mut self) -> u64;

    /// From now on every event writes the doorbell's eventfd, so that an executor can wait for that alone.
    fn signal_through_eventfd(&mut self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// For another's event loop, in place of [`Self::wait`]: a descriptor that becomes readable at each event, and when
    /// the doorbell rings. Call it once.
    fn descriptor(&mut self) -> io::Result<OwnedFd>;

    /// Starts what was asked for and takes in what has happened, with no system call if it can tell that none is due.
    fn collect(&mut self) -> io::Result<()>;

    /// Starts what was asked for, unless that is left to [`Self::dispatch`].
    fn submit(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Keeps what has happened so far from making the descriptor readable, unless [`Self::collect`] does that.
    fn clear_descriptor(&mut self) {}

    /// Whether there is work of which the descriptor may not tell again.
    fn has_work(&mut self) -> bool;
}

/// Turns `Auto` into `Epoll` if there is no io_uring. If it stays, each shard tries for a ring of its own.
pub(crate) fn choose_driver(wanted: IoDriver) -> Result<IoDriver, RuntimeError> {
    if wanted == IoDriver::Epoll {
        return Ok(IoDriver::Epoll);
    }
    // Later releases of 5.10 carry a newer io_uring as a backport. That is used only if it is asked for.
    match if wanted == IoDriver::Auto { check_kernel().and_then(|()| probe_ring()) } else { probe_ring() } {
        Ok(()) => Ok(wanted),
        Err(cause) if wanted == IoDriver::Auto => {
            warn_of_epoll("the shards", &cause);
            Ok(IoDriver::Epoll)
        }
        Err(cause) => Err(RuntimeError::System("use io_uring, which io.driver demands", cause)),
    }
}

fn check_kernel() -> io::Result<()> {
    if is_kernel_at_least([5, 11]) { Ok(()) } else { Err(io::Error::other(format!("this is Linux {}", release()))) }
}

fn is_kernel_at_least(version: [u32; 2]) -> bool {
    release().split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0)).ge(version)
}

fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

pub(super) fn warn_of_epoll(shards: &str, cause: &io::Error) {
    let advice = match limit_behind("make an io_uring", cause) {
        "" => {
            ". It needs Linux 5.11, kernel.io_uring_disabled=0, and a seccomp profile that allows io_uring_setup, \
             io_uring_enter and io_uring_register, which Docker's default does not"
        }
        limit => limit,
    };
    tracing::warn!(
        "io_uring is not available ({cause}), so {shards} use epoll{advice}. Set io.driver=epoll to silence this."
    );
}

/// Only the calling thread may use the driver. A write to `eventfd` ends its wait.
pub(super) fn new_driver(settings: &RuntimeSettings, eventfd: &Arc<OwnedFd>) -> Result<Box<dyn Driver>, RuntimeError> {
    if settings.io_driver == IoDriver::Epoll {
        let driver = epoll::EpollDriver::new(eventfd, settings);
        return Ok(Box::new(driver.map_err(RuntimeError::system("make an epoll instance"))?));
    }
    let driver = uring::UringDriver::new(eventfd.clone(), settings);
    Ok(Box::new(driver.map_err(RuntimeError::system("make an io_uring"))?))
}

/// The event for `length` bytes, which are in the machine's buffer if it gave one, and otherwise in the driver's.
fn received(length: usize, machines: Option<Buffer>, drivers: &[u8]) -> Event<'_> {
    let Some(mut buffer) = machines else { return Event::Received(&drivers[..length]) };
    buffer.advance(length);
    Event::ReceivedInto(buffer)
}

fn iovec_of(span: &[u8]) -> libc::iovec {
    libc::iovec { iov_base: span.as_ptr().cast_mut().cast(), iov_len: span.len() }
}

/// Takes `bytes` off the front of `iovecs`. Returns how many of them that uses up.
fn skip_bytes(iovecs: &mut [libc::iovec], mut bytes: usize) -> usize {
    for (used_up, iovec) in iovecs.iter_mut().enumerate() {
        if bytes < iovec.iov_len {
            iovec.iov_base = iovec.iov_base.wrapping_byte_add(bytes);
            iovec.iov_len -= bytes;
            return used_up;
        }
        bytes -= iovec.iov_len;
    }
    iovecs.len()
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

fn hung_up() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the other side closed it")
}
