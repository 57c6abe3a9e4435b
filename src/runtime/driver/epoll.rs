//! The epoll driver: for the control thread, and for shards where io_uring is not to be had.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, Read};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use socket2::Socket;

use super::epoll_set::EpollSet;
use super::socket::discard_on_close;
use super::splice::{Splice, Splicer};
use super::{Driver, RECEIVE_BYTES, SPANS_MAX, Sink, hung_up, received, unless_blocked};
use crate::runtime::{Buffer, Event, Frame, Io, RuntimeSettings, SocketId};

struct EpollSocket {
    id: SocketId,
    socket: Socket,
    is_connected: bool,
    /// Readiness is edge-triggered, so it holds until a call would block.
    is_readable: bool,
    is_writable: bool,
    /// With how many of its bytes have been sent.
    outgoing: Option<(Frame, usize)>,
    /// In place of `outgoing`.
    splice: Option<Splice>,
    /// Where the machine wants the next bytes.
    incoming: Option<Buffer>,
}

pub(super) struct EpollDriver {
    epoll: EpollSet,
    /// By connection: each has one socket at a time.
    sockets: BTreeMap<usize, EpollSocket>,
    buffer: Box<[u8]>,
    splicer: Splicer,
    short_sends: u64,
}

impl EpollDriver {
    pub fn new(eventfd: &OwnedFd, settings: &RuntimeSettings) -> io::Result<Self> {
        let (epoll, buffer) = (EpollSet::new(eventfd)?, vec![0; RECEIVE_BYTES].into());
        let splicer = Splicer::new(settings.zero_copy_send != Some(false));
        Ok(Self { epoll, sockets: BTreeMap::new(), buffer, splicer, short_sends: 0 })
    }
}

impl EpollSocket {
    fn has_work(&self) -> bool {
        self.is_readable
            || (self.is_writable && (self.outgoing.is_some() || self.splice.is_some() || !self.is_connected))
    }

    fn write(&mut self, short_sends: &mut u64, io: &mut Io, sink: Sink<'_>) -> io::Result<()> {
        if !self.is_connected {
            self.socket.take_error()?.map_or(Ok(()), Err)?;
            self.is_connected = true;
            sink(self.id, Event::Connected, io);
        }
        while let Some((frame, sent)) = self.outgoing.as_mut().filter(|_| self.is_writable) {
            match unless_blocked(send_from(&self.socket, frame, *sent))? {
                Some(bytes) => *sent += bytes,
                None => (self.is_writable, *short_sends) = (false, *short_sends + 1),
            }
            if let Some((frame, _)) = self.outgoing.take_if(|(frame, sent)| *sent == frame.len()) {
                io.recycle(frame);
                sink(self.id, Event::Sent, io);
            }
        }
        if let Some(mut splice) = self.splice.take_if(|_| self.is_writable) {
            if splice.advance(&self.socket)? {
                sink(self.id, Event::Lent(splice.finish()), io);
            } else {
                (self.splice, self.is_writable, *short_sends) = (Some(splice), false, *short_sends + 1);
            }
        }
        Ok(())
    }

    /// Reads once only, so that a server that never stops talking cannot hold up the loop.
    fn read(&mut self, buffer: &mut [u8], io: &mut Io, sink: Sink<'_>) -> io::Result<()> {
        if self.is_readable {
            match unless_blocked((&self.socket).read(self.incoming.as_mut().map_or(&mut *buffer, Buffer::room)))? {
                Some(0) => return Err(hung_up()),
                Some(length) => {
                    sink(self.id, received(length, self.incoming.take(), buffer), io);
                    self.incoming = io.next_buffer.take();
                }
                None => self.is_readable = false,
            }
        }
        Ok(())
    }
}

fn send_from(socket: &Socket, frame: &Frame, mut skip: usize) -> io::Result<usize> {
    let (mut spans, mut count) = ([IoSlice::new(&[]); SPANS_MAX], 0);
    frame.for_each_span(|span| {
        let unsent = &span[skip.min(span.len())..];
        skip -= span.len() - unsent.len();
        if !unsent.is_empty() && count < SPANS_MAX {
            spans[count] = IoSlice::new(unsent);
            count += 1;
        }
    });
    socket.send_vectored_with_flags(&spans[..count], libc::MSG_NOSIGNAL)
}

impl Driver for EpollDriver {
    fn connect(&mut self, id: SocketId, socket: Socket, address: SocketAddr) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        self.epoll.watch(&socket, id.connection)?;
        let socket = EpollSocket {
            id,
            socket,
            is_connected: false,
            is_readable: false,
            is_writable: false,
            outgoing: None,
            splice: None,
            incoming: None,
        };
        self.sockets.insert(id.connection, socket);
        Ok(())
    }

    fn send(&mut self, id: SocketId, frame: Frame) {
        if let Some(socket) = self.sockets.get_mut(&id.connection).filter(|socket| socket.id == id) {
            match self.splicer.begin(frame) {
                Ok(splice) => socket.splice = Some(splice),
                Err(frame) => socket.outgoing = Some((frame, 0)),
            }
        }
    }

    fn close(&mut self, id: SocketId, discard_unsent: bool) {
        if let Some(socket) = self.sockets.remove(&id.connection) {
            self.epoll.unwatch(&socket.socket);
            if discard_unsent {
                discard_on_close(&socket.socket);
            }
        }
    }

    fn socket(&self, id: SocketId) -> Option<&Socket> {
        self.sockets.get(&id.connection).filter(|socket| socket.id == id).map(|socket| &socket.socket)
    }

    fn has_new_sends(&self) -> bool {
        self.sockets.values().any(EpollSocket::has_work)
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        match self.epoll.wait(timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        for event in &self.epoll.events {
            if let Some(socket) = self.sockets.get_mut(&event.token().0) {
                socket.is_readable |= event.is_readable() || event.is_read_closed() || event.is_error();
                socket.is_writable |= event.is_writable();
            }
        }
        Ok(())
    }

    fn dispatch(&mut self, io: &mut Io, sink: Sink<'_>) -> bool {
        let mut any = false;
        for socket in self.sockets.values_mut().filter(|socket| socket.has_work()) {
            any = true;
            let written = socket.write(&mut self.short_sends, io, sink);
            if let Err(cause) = written.and_then(|()| socket.read(&mut self.buffer, io, sink)) {
                (socket.is_readable, socket.is_writable) = (false, false);
                sink(socket.id, Event::Broken(cause), io);
            }
        }
        any
    }

    fn take_short_sends(&mut self) -> u64 {
        std::mem::take(&mut self.short_sends)
    }

    fn descriptor(&mut self) -> io::Result<OwnedFd> {
        self.epoll.descriptor()
    }

    fn collect(&mut self) -> io::Result<()> {
        self.wait(Some(Duration::ZERO))
    }

    fn has_work(&mut self) -> bool {
        self.has_new_sends() || self.epoll.has_more()
    }
}

#[cfg(test)]
#[test]
fn events_that_one_call_has_no_room_for_count_as_work() {
    let (listener, settings) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Default::default());
    let (address, eventfd) = (listener.local_addr().unwrap(), crate::runtime::eventfd::EventFd::new().unwrap());
    let (mut driver, mut connected) = (EpollDriver::new(&eventfd.fd, &settings).unwrap(), 0);
    let connect = |connection| {
        let socket = super::new_socket(address, &settings).unwrap();
        driver.connect(SocketId { connection, attempt: 0 }, socket, address).unwrap();
        listener.accept().unwrap()
    };
    let _theirs: Vec<_> = (0..100).map(connect).collect();
    while connected == 0 || driver.has_work() {
        driver.collect().unwrap();
        driver.dispatch(&mut Io::default(), &mut |_, _, _| connected += 1);
    }
    assert_eq!(connected, 100);
}
