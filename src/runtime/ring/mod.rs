//! The io_uring driver: one ring for all of a shard's sockets, and one `io_uring_enter` for all that is due on them.
//!
//! The kernel holds raw pointers into a `Peer` or a `Transfer` while it has an operation on one. Each counts its
//! operations, and is reused or freed only at zero.

mod queue;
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

pub(super) use queue::probe;
use queue::{Operation, Queue};
use transfer::Transfer;

use super::driver::{Driver, RECEIVE_BYTES, Sink, discard_on_close, hung_up};
use crate::machine::{Event, Io, SocketId};
use crate::wire::Frame;

/// How long a driver that is being dropped waits for the kernel before it leaks the memory instead.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

struct Peer {
    id: SocketId,
    socket: Socket,
    address: Box<SockAddr>,
    buffer: Box<[u8]>,
    /// A connect, or else a receive.
    inbound: Option<Operation>,
    outbound: Option<Operation>,
    is_closed: bool,
}

pub(super) struct Ring {
    queue: Queue,
    peers: Vec<Option<Peer>>,
    /// The places in `peers` of the sockets that have not been closed.
    open: BTreeMap<SocketId, usize>,
    transfers: Vec<Transfer>,
    bell: Arc<OwnedFd>,
    bell_count: Box<u64>,
    listens_to_bell: bool,
    zero_copy: bool,
    has_new_sends: bool,
    short_sends: u64,
}

impl Ring {
    /// Only the calling thread may use the ring.
    pub fn new(bell: Arc<OwnedFd>, zero_copy: bool) -> io::Result<Self> {
        let queue = Queue::new()?;
        let zero_copy = zero_copy && queue.supports(opcode::SendMsgZc::CODE);
        let mut ring = Self {
            queue,
            peers: Vec::new(),
            open: BTreeMap::new(),
            transfers: Vec::new(),
            bell,
            bell_count: Box::new(0),
            listens_to_bell: true,
            zero_copy,
            has_new_sends: false,
            short_sends: 0,
        };
        ring.listen_to_bell();
        Ok(ring)
    }

    fn listen_to_bell(&mut self) {
        if self.listens_to_bell {
            let read = opcode::Read::new(Fd(self.bell.as_raw_fd()), (&raw mut *self.bell_count).cast(), 8);
            // SAFETY: the count is boxed, and `drop` waits for the read or leaks the box.
            unsafe { self.queue.push(read.build(), Operation::Bell) };
        }
    }

    fn receive(&mut self, place: usize) {
        let Some(peer) = &mut self.peers[place] else { return };
        let receive = opcode::Recv::new(Fd(peer.socket.as_raw_fd()), peer.buffer.as_mut_ptr(), RECEIVE_BYTES as u32);
        // SAFETY: the peer, and so its buffer, stays until `inbound` has completed.
        unsafe { self.queue.push(receive.build(), *peer.inbound.insert(Operation::Receive(place))) };
    }

    fn send_rest(&mut self, index: usize) {
        let transfer = &mut self.transfers[index];
        let Some(peer) = &mut self.peers[transfer.peer] else { return };
        let send = transfer.next_send(Fd(peer.socket.as_raw_fd()));
        // SAFETY: the transfer keeps its frame and its iovecs until it has seen every completion of this send.
        unsafe { self.queue.push(send, *peer.outbound.insert(Operation::Send(index))) };
        self.has_new_sends = true;
    }

    fn complete_inbound(&mut self, place: usize, result: io::Result<usize>, io: &mut Io, sink: Sink<'_>) {
        let Some(peer) = &mut self.peers[place] else { return };
        let was_connect = matches!(peer.inbound.take(), Some(Operation::Connect(_)));
        match result {
            _ if peer.is_closed => return self.free_if_done(place),
            Ok(_) if was_connect => sink(peer.id, Event::Connected, io),
            Ok(0) => return sink(peer.id, Event::Broken(hung_up()), io),
            Ok(length) => sink(peer.id, Event::Received(&peer.buffer[..length]), io),
            Err(cause) => return sink(peer.id, Event::Broken(cause), io),
        }
        self.receive(place);
    }

    fn complete_send(&mut self, index: usize, result: io::Result<usize>, io: &mut Io, sink: Sink<'_>) {
        let transfer = &mut self.transfers[index];
        let place = transfer.peer;
        let Some(peer) = &mut self.peers[place] else { return };
        peer.outbound = None;
        match transfer.advance(result, &mut self.short_sends) {
            _ if peer.is_closed => self.free_if_done(place),
            Ok(true) => sink(peer.id, Event::Sent, io),
            Ok(false) => self.send_rest(index),
            Err(cause) => sink(peer.id, Event::Broken(cause), io),
        }
    }

    fn free_if_done(&mut self, place: usize) {
        self.peers[place].take_if(|peer| peer.inbound.is_none() && peer.outbound.is_none());
    }
}

impl Driver for Ring {
    fn connect(&mut self, id: SocketId, socket: Socket, address: SocketAddr) -> io::Result<()> {
        let place = vacancy(&mut self.peers, Option::is_none);
        let (address, operation) = (Box::new(SockAddr::from(address)), Operation::Connect(place));
        let connect = opcode::Connect::new(Fd(socket.as_raw_fd()), address.as_ptr().cast(), address.len());
        // SAFETY: the address is boxed, and the peer stays until `inbound` has completed.
        unsafe { self.queue.push(connect.build(), operation) };
        let buffer = vec![0; RECEIVE_BYTES].into();
        self.peers[place] =
            Some(Peer { id, socket, address, buffer, inbound: Some(operation), outbound: None, is_closed: false });
        self.open.insert(id, place);
        Ok(())
    }

    fn send(&mut self, id: SocketId, frame: Frame) {
        if let Some(&place) = self.open.get(&id) {
            let index = vacancy(&mut self.transfers, Transfer::is_vacant);
            self.transfers[index].begin(place, frame, self.zero_copy);
            self.send_rest(index);
        }
    }

    fn close(&mut self, id: SocketId, discard_unsent: bool) {
        let Some(place) = self.open.remove(&id) else { return };
        let Some(peer) = &mut self.peers[place] else { return };
        tracing::trace!(address = ?peer.address.as_socket(), "closing a socket");
        peer.is_closed = true;
        if discard_unsent {
            discard_on_close(&peer.socket);
        }
        [peer.inbound, peer.outbound].into_iter().flatten().for_each(|operation| self.queue.cancel(operation));
        self.free_if_done(place);
    }

    fn has_new_sends(&self) -> bool {
        self.has_new_sends
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.has_new_sends = false;
        self.queue.enter(timeout)
    }

    fn dispatch(&mut self, io: &mut Io, sink: Sink<'_>) -> bool {
        let mut any = false;
        while let Some((operation, result, flags)) = self.queue.pop() {
            any = true;
            match operation {
                Operation::Bell => self.listen_to_bell(),
                Operation::Cancel => {}
                Operation::Connect(place) | Operation::Receive(place) => self.complete_inbound(place, result, io, sink),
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

    #[cfg(feature = "glommio")]
    fn signal_through_bell(&mut self) -> io::Result<()> {
        self.listens_to_bell = false;
        self.queue.cancel(Operation::Bell);
        self.queue.signal_through(self.bell.as_raw_fd())
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.listens_to_bell = false;
        self.queue.cancel(Operation::Bell);
        while let Some((&id, _)) = self.open.first_key_value() {
            self.close(id, true);
        }
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while !self.queue.is_idle() {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || self.wait(Some(left)).is_err() {
                tracing::error!("the kernel has not finished with a shard's buffers, so they are leaked");
                let (peers, transfers) = (std::mem::take(&mut self.peers), std::mem::take(&mut self.transfers));
                return std::mem::forget((peers, transfers, std::mem::take(&mut self.bell_count)));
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
