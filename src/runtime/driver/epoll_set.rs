//! An edge-triggered epoll descriptor over the doorbell and the sockets.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use socket2::Socket;

const DOORBELL: Token = Token(usize::MAX);

pub(super) struct EpollSet {
    poll: Poll,
    /// Those of the last wait. A socket's token is its connection.
    pub events: Events,
}

impl EpollSet {
    pub fn new(eventfd: &OwnedFd) -> io::Result<Self> {
        let poll = Poll::new()?;
        // Each write is a new edge, so the count never needs to be read.
        poll.registry().register(&mut SourceFd(&eventfd.as_raw_fd()), DOORBELL, Interest::READABLE)?;
        Ok(Self { poll, events: Events::with_capacity(64) })
    }

    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        self.poll.registry().as_fd().try_clone_to_owned()
    }

    pub fn watch(&self, socket: &Socket, connection: usize) -> io::Result<()> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut SourceFd(&socket.as_raw_fd()), Token(connection), interest)
    }

    /// To close the socket would not do. A forked child may hold it, and its events must not reach the next attempt.
    pub fn unwatch(&self, socket: &Socket) {
        let _ = self.poll.registry().deregister(&mut SourceFd(&socket.as_raw_fd()));
    }

    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.poll.poll(&mut self.events, timeout)
    }

    /// Whether the last wait may have had no room for some events. Those are no new edge.
    pub fn has_more(&self) -> bool {
        self.events.iter().count() == self.events.capacity()
    }

    pub fn clear(&mut self) {
        while self.wait(Some(Duration::ZERO)).is_ok() && self.has_more() {}
    }
}
