//! The io_uring driver: one ring for all of a shard's sockets, and one `io_uring_enter` for all that is due on them.
//!
//! The kernel holds raw pointers into a `UringSocket` or a `Transfer` while it has an operation on one. Each counts its
//! operations, and is reused or freed only at zero.

mod low_water;
mod ring;
#[cfg(test)]
mod tests;
mod transfer;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use io_uring::types::Fd;
use io_uring::{cqueue, opcode};
use socket2::{SockAddr, Socket};

use low_water::LowWater;
pub(in crate::runtime) use ring::probe;
use ring::{Operation, Ring};
use transfer::Transfer;

use super::epoll_set::EpollSet;
use super::socket::discard_on_close;
use super::splice::{Splice, Splicer};
use super::{Driver, RECEIVE_BYTES, Sink, hung_up, received};
use crate::runtime::{Buffer, Event, Frame, Io, RuntimeSettings, SocketId};

/// How long a driver that is being dropped waits for the kernel before it leaks the memory instead.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

struct UringSocket {
    id: SocketId,
    socket: Socket,
    address: Box<SockAddr>,
    buffer: Box<[u8]>,
    /// Where the machine wants the next bytes, in place of `buffer`.
    incoming: Option<Buffer>,
    low_water: LowWater,
    /// A connect, or else a receive.
    inbound: Option<Operation>,
    outbound: Option<Operation>,
    splice: Option<Splice>,
    is_closed: bool,
}

pub(super) struct UringDriver {
    ring: Ring,
    sockets: Vec<Option<UringSocket>>,
    /// The places in `sockets` of the sockets that have not been closed.
    open: BTreeMap<SocketId, usize>,
    transfers: Vec<Transfer>,
    eventfd: Arc<OwnedFd>,
    eventfd_count: Box<u64>,
    reads_eventfd: bool,
    /// What another's event loop waits for. The eventfd alone would do, but when a socket wakes a ring whose completions
    /// are deferred, Linux 7.3 writes that some 15 ms late.
    epoll: Option<EpollSet>,
    zero_copy: bool,
    splicer: Splicer,
    /// The places of the sockets whose splices the next `wait` starts.
    new_splices: Vec<usize>,
    can_poll_first: bool,
    has_new_sends: bool,
    short_sends: u64,
}

impl UringDriver {
    /// Only the calling thread may use the ring.
    pub fn new(eventfd: Arc<OwnedFd>, settings: &RuntimeSettings) -> io::Result<Self> {
        let ring = if settings.is_polled { Ring::for_eventfd() } else { Ring::new() }?;
        let zero_copy = settings.zero_copy_send == Some(true) && ring.supports(opcode::SendMsgZc::CODE);
        // Both came with Linux 5.19, and only operations can be probed for.
        let can_poll_first = ring.supports(opcode::Socket::CODE);
        let mut driver = Self {
            ring,
            sockets: Vec::new(),
            open: BTreeMap::new(),
            transfers: Vec::new(),
            eventfd,
            eventfd_count: Box::new(0),
            reads_eventfd: !settings.is_polled,
            epoll: None,
            zero_copy,
            splicer: Splicer::new(!zero_copy && settings.zero_copy_send != Some(false)),
            new_splices: Vec::new(),
            can_poll_first,
            has_new_sends: false,
            short_sends: 0,
        };
        driver.read_eventfd();
        Ok(driver)
    }

    fn read_eventfd(&mut self) {
        if self.reads_eventfd {
            let read = opcode::Read::new(Fd(self.eventfd.as_raw_fd()), (&raw mut *self.eventfd_count).cast(), 8);
            // SAFETY: the count is boxed, and `drop` waits for the read or leaks the box.
            unsafe { self.ring.push(read.build(), Operation::Doorbell) };
        }
    }

    fn receive(&mut self, place: usize) {
        let Some(socket) = &mut self.sockets[place] else { return };
        let room = socket.incoming.as_mut().map_or(&mut *socket.buffer, Buffer::room);
        let length = room.len().min(i32::MAX as usize) as u32;
        let receive = opcode::Recv::new(Fd(socket.socket.as_raw_fd()), room.as_mut_ptr(), length);
        let receive = receive.ioprio(socket.low_water.receive_flags());
        // SAFETY: the socket, and so both its buffers, stays until `inbound` has completed.
        unsafe { self.ring.push(receive.build(), *socket.inbound.insert(Operation::Receive(place))) };
    }

    fn send_rest(&mut self, index: usize) {
        let transfer = &mut self.transfers[index];
        let Some(socket) = &mut self.sockets[transfer.place] else { return };
        let send = transfer.next_send(Fd(socket.socket.as_raw_fd()));
        // SAFETY: the transfer keeps its frame and its iovecs until it has seen every completion of this send.
        unsafe { self.ring.push(send, *socket.outbound.insert(Operation::Send(index))) };
        self.has_new_sends = true;
    }

    /// The ring would hand a splice to a thread of its own. So we make those calls, and it only says when.
    fn continue_splice(&mut self, place: usize, waited: io::Result<usize>, io: &mut Io, sink: Sink<'_>) {
        let Some(socket) = &mut self.sockets[place] else { return };
        socket.outbound = None;
        let Some(mut splice) = socket.splice.take() else { return self.free_if_done(place) };
        match waited.and_then(|_| splice.advance(&socket.socket)) {
            Ok(true) => sink(socket.id, Event::Lent(splice.finish()), io),
            Ok(false) => {
                (socket.splice, self.short_sends) = (Some(splice), self.short_sends + 1);
                let room = opcode::PollAdd::new(Fd(socket.socket.as_raw_fd()), libc::POLLOUT as u32);
                // SAFETY: it points to nothing.
                unsafe { self.ring.push(room.build(), *socket.outbound.insert(Operation::Splice(place))) };
            }
            Err(cause) => sink(socket.id, Event::Broken(cause), io),
        }
    }

    fn complete_inbound(&mut self, place: usize, result: io::Result<usize>, io: &mut Io, sink: Sink<'_>) {
        let Some(socket) = &mut self.sockets[place] else { return };
        let was_connect = matches!(socket.inbound.take(), Some(Operation::Connect(_)));
        match result {
            _ if socket.is_closed => return self.free_if_done(place),
            Ok(_) if was_connect => sink(socket.id, Event::Connected, io),
            Ok(0) => return sink(socket.id, Event::Broken(hung_up()), io),
            Ok(length) => {
                sink(socket.id, received(length, socket.incoming.take(), &socket.buffer), io);
                socket.incoming = io.next_buffer.take();
                let is_heeded = self.can_poll_first && socket.incoming.is_some();
                socket.low_water.set(&socket.socket, if is_heeded { io.low_water } else { 0 });
            }
            // Splicing has made the socket a non-blocking one.
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock && !was_connect => {}
            Err(cause) => return sink(socket.id, Event::Broken(cause), io),
        }
        self.receive(place);
    }

    fn complete_send(&mut self, index: usize, result: io::Result<usize>, io: &mut Io, sink: Sink<'_>) {
        let transfer = &mut self.transfers[index];
        let place = transfer.place;
        let Some(socket) = &mut self.sockets[place] else { return };
        socket.outbound = None;
        match transfer.advance(result, &mut self.short_sends) {
            _ if socket.is_closed => self.free_if_done(place),
            Ok(true) => sink(socket.id, Event::Sent, io),
            Ok(false) => self.send_rest(index),
            Err(cause) => sink(socket.id, Event::Broken(cause), io),
        }
    }

    fn free_if_done(&mut self, place: usize) {
        self.sockets[place].take_if(|socket| socket.inbound.is_none() && socket.outbound.is_none());
    }
}

impl Driver for UringDriver {
    fn connect(&mut self, id: SocketId, socket: Socket, address: SocketAddr) -> io::Result<()> {
        // The kernel tells its latest waiter first, so the ring knows of an event by the time that the epoll set does.
        self.epoll.iter().try_for_each(|epoll| epoll.watch(&socket, id.connection))?;
        let place = vacancy(&mut self.sockets, Option::is_none);
        let (address, operation) = (Box::new(SockAddr::from(address)), Operation::Connect(place));
        let connect = opcode::Connect::new(Fd(socket.as_raw_fd()), address.as_ptr().cast(), address.len());
        // SAFETY: the address is boxed, and the socket stays until `inbound` has completed.
        unsafe { self.ring.push(connect.build(), operation) };
        let buffer = vec![0; RECEIVE_BYTES].into();
        self.sockets[place] = Some(UringSocket {
            id,
            socket,
            address,
            buffer,
            incoming: None,
            low_water: LowWater::default(),
            inbound: Some(operation),
            outbound: None,
            splice: None,
            is_closed: false,
        });
        self.open.insert(id, place);
        Ok(())
    }

    fn send(&mut self, id: SocketId, frame: Frame) {
        let Some(&place) = self.open.get(&id) else { return };
        let Some(socket) = &mut self.sockets[place] else { return };
        match self.splicer.begin(frame) {
            Ok(splice) => {
                (socket.splice, self.has_new_sends) = (Some(splice), true);
                self.new_splices.push(place);
                // SAFETY: it points to nothing.
                unsafe {
                    self.ring.push(opcode::Nop::new().build(), *socket.outbound.insert(Operation::Splice(place)))
                };
            }
            Err(frame) => {
                let index = vacancy(&mut self.transfers, Transfer::is_vacant);
                self.transfers[index].begin(place, frame, self.zero_copy);
                self.send_rest(index);
            }
        }
    }

    fn close(&mut self, id: SocketId, discard_unsent: bool) {
        let Some(place) = self.open.remove(&id) else { return };
        let Some(socket) = &mut self.sockets[place] else { return };
        tracing::trace!(address = ?socket.address.as_socket(), "closing a socket");
        (socket.is_closed, socket.splice) = (true, None);
        self.epoll.iter().for_each(|epoll| epoll.unwatch(&socket.socket));
        if discard_unsent {
            discard_on_close(&socket.socket);
        }
        [socket.inbound, socket.outbound].into_iter().flatten().for_each(|operation| self.ring.cancel(operation));
        self.free_if_done(place);
    }

    fn socket(&self, id: SocketId) -> Option<&Socket> {
        self.sockets[*self.open.get(&id)?].as_ref().map(|socket| &socket.socket)
    }

    fn has_new_sends(&self) -> bool {
        self.has_new_sends
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.has_new_sends = false;
        self.ring.enter(timeout)?;
        // After the ring's own sends, which are smaller, and may be more urgent.
        for place in self.new_splices.drain(..) {
            if let Some(UringSocket { socket, splice: Some(splice), .. }) = &mut self.sockets[place] {
                splice.start(socket);
            }
        }
        Ok(())
    }

    fn dispatch(&mut self, io: &mut Io, sink: Sink<'_>) -> bool {
        let mut any = false;
        while let Some((operation, result, flags)) = self.ring.pop() {
            any = true;
            match operation {
                Operation::Doorbell => self.read_eventfd(),
                Operation::Cancel => {}
                Operation::Connect(place) | Operation::Receive(place) => self.complete_inbound(place, result, io, sink),
                Operation::Splice(place) => self.continue_splice(place, result, io, sink),
                Operation::Send(index) => {
                    if !cqueue::notif(flags) {
                        self.complete_send(index, result, io, sink);
                    }
                    // A zero-copy send completes twice: when it is queued, and when the kernel lets go of its pages.
                    if !cqueue::more(flags) {
                        self.transfers[index].end_operation().into_iter().for_each(|frame| io.recycle(frame));
                    }
                }
            }
        }
        any
    }

    fn take_short_sends(&mut self) -> u64 {
        std::mem::take(&mut self.short_sends)
    }

    fn signal_through_eventfd(&mut self) -> io::Result<()> {
        self.reads_eventfd = false;
        self.ring.cancel(Operation::Doorbell);
        self.ring.signal_through(self.eventfd.as_raw_fd())
    }

    fn descriptor(&mut self) -> io::Result<OwnedFd> {
        self.ring.signal_through(self.eventfd.as_raw_fd())?;
        self.epoll.insert(EpollSet::new(&self.eventfd)?).descriptor()
    }

    fn collect(&mut self) -> io::Result<()> {
        if self.ring.needs_entering() { self.wait(Some(Duration::ZERO)) } else { Ok(()) }
    }

    fn submit(&mut self) -> io::Result<()> {
        self.collect()
    }

    fn clear_descriptor(&mut self) {
        self.epoll.iter_mut().for_each(EpollSet::clear);
    }

    fn has_work(&mut self) -> bool {
        self.ring.needs_entering() || self.ring.has_completions()
    }
}

impl Drop for UringDriver {
    fn drop(&mut self) {
        self.reads_eventfd = false;
        self.ring.cancel(Operation::Doorbell);
        while let Some((&id, _)) = self.open.first_key_value() {
            self.close(id, true);
        }
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while !self.ring.is_idle() {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || self.wait(Some(left)).is_err() {
                tracing::error!("the kernel has not finished with a shard's buffers, so they are leaked");
                let (sockets, transfers) = (std::mem::take(&mut self.sockets), std::mem::take(&mut self.transfers));
                return std::mem::forget((sockets, transfers, std::mem::take(&mut self.eventfd_count)));
            }
            self.dispatch(&mut Io::default(), &mut |_, _, _| {});
        }
    }
}

fn vacancy<T: Default>(places: &mut Vec<T>, is_vacant: impl Fn(&T) -> bool) -> usize {
    places.iter().position(is_vacant).unwrap_or_else(|| {
        places.push(T::default());
        places.len() - 1
    })
}
