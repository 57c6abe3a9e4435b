//! The producer's kernel, and the wires. The kernel takes a frame segment by segment, as the socket has room, and reads
//! each segment from its slabs only then.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;

use super::World;
use super::host::OwnedEvent;
use super::server::{Damage, Server};
use crate::broker::model::{Api, NodeId, Request};
use crate::runtime::{Action, Event, Frame, Loan, Progress, SocketId};
use crate::simulation::one_in;
use crate::simulation::plan::Plan;

/// Makes a node behave as the model does not. It may change a reply, or return false to hang up instead.
type Quirk = fn(NodeId, &Request, &mut [u8]) -> bool;

const SLOW_SEGMENT_BYTES: usize = 1000;
/// This part of the window stands for the node's receive buffer. Further unread bytes are reported as unsent.
const RECEIVERS_SHARE: usize = 8;

pub(in crate::simulation) struct Network {
    /// One way. Each segment takes from half of this to all of it.
    pub latency: Duration,
    /// How many bytes a socket holds that its node has not read.
    pub window: usize,
    /// Of each socket, towards its node.
    pub bytes_per_second: Option<u32>,
    /// What will happen to the next replies of each kind.
    pub damage: VecDeque<(Api, Damage)>,
    pub quirk: Option<Quirk>,
    /// The epoch that comes with a new producer id. A real broker gives 0.
    pub(super) first_epoch: i16,
    pub(super) sockets: Vec<Socket>,
    /// The sockets that the producer has not closed, by their host.
    open: BTreeMap<(usize, SocketId), usize>,
}

pub(super) struct Socket {
    host: usize,
    id: SocketId,
    /// `None` if no node took the connection, or it has let go.
    pub server: Option<Server>,
    /// Nothing gets through, and neither side is told.
    is_half_open: bool,
    write: Option<Write>,
    bytes_under_way: usize,
    bytes_arrived: u64,
    /// When the last segment arrives at the node, and at the producer. Later ones cannot pass it.
    arrivals: [Duration; 2],
}

struct Write {
    frame: Frame,
    /// The frame's bytes when it was handed over.
    promised: Bytes,
    taken: usize,
}

fn gather(frame: &Frame) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(frame.len());
    frame.for_each_span(|span| bytes.extend_from_slice(span));
    bytes
}

impl Network {
    pub(super) fn new(&Plan { latency, window, bytes_per_second, first_epoch, .. }: &Plan) -> Self {
        let (damage, quirk, sockets, open) = Default::default();
        Self { latency, window, bytes_per_second, damage, quirk, first_epoch, sockets, open }
    }

    pub fn open_sockets(&self) -> usize {
        self.open.len()
    }

    pub(super) fn is_open(&self, socket: usize) -> bool {
        self.open.contains_key(&(self.sockets[socket].host, self.sockets[socket].id))
    }

    pub fn sockets_to(&self, node: NodeId) -> Vec<usize> {
        let is_to_node = |socket: &Socket| socket.server.as_ref().is_some_and(|server| server.node == node);
        (0..self.sockets.len()).filter(|&socket| is_to_node(&self.sockets[socket])).collect()
    }

    pub fn make_half_open(&mut self, socket: usize) {
        self.sockets[socket].is_half_open = true;
    }
}

impl World {
    pub(super) fn perform(&mut self, host: usize, id: SocketId, action: Action) {
        let answer = |world: &mut Self, event| {
            world.after(world.network.latency, move |world| world.tell(host, id, OwnedEvent::Other(event)));
        };
        match action {
            Action::Resolve(name, port) => answer(self, Event::Resolved(self.sites.resolve(&name, port))),
            Action::Run(task) => answer(self, Event::TaskDone(task())),
            Action::Connect(address) => self.connect(host, id, address),
            Action::Send(frame) => {
                let socket = self.network.open[&(host, id)];
                let write = Write { promised: gather(&frame).into(), frame, taken: 0 };
                assert!(self.network.sockets[socket].write.replace(write).is_none(), "two sends on one socket");
                self.take_bytes(socket);
            }
            Action::AskProgress => {
                let Socket { bytes_arrived, bytes_under_way, write, server, .. } =
                    &self.network.sockets[self.network.open[&(host, id)]];
                let has_bytes_left = *bytes_under_way > 0 || write.is_some();
                let unread_bytes = server.as_ref().map_or(0, Server::unread_bytes);
                let unsent_bytes = unread_bytes.saturating_sub(self.network.window / RECEIVERS_SHARE);
                // Each way takes half of the latency at least.
                let round_trip = self.network.latency;
                let progress = Progress { bytes_arrived: *bytes_arrived, has_bytes_left, unsent_bytes, round_trip };
                self.tell(host, id, OwnedEvent::Other(Event::Progress(progress)));
            }
            Action::Close => self.close_socket(host, id, false),
            Action::Abort => self.close_socket(host, id, true),
        }
    }

    pub(super) fn abort_sockets_of(&mut self, host: usize) {
        let open: Vec<_> = self.network.open.keys().filter(|&&(owner, _)| owner == host).copied().collect();
        open.into_iter().for_each(|(_, id)| self.close_socket(host, id, true));
    }

    pub(super) fn drop_sockets_of(&mut self, host: usize) {
        assert!(self.network.open.keys().all(|&(owner, _)| owner != host), "thread {host} left a socket open");
        self.network.sockets.iter_mut().filter(|socket| socket.host == host).for_each(|socket| socket.write = None);
    }

    /// The node's side goes away, and the producer hears of it after all that was sent before.
    pub fn reset(&mut self, socket: usize) {
        if self.network.sockets[socket].server.take().is_some() {
            self.send_down(socket, OwnedEvent::Other(Event::Broken(io::ErrorKind::ConnectionReset.into())));
        }
    }

    /// Resets the sockets on which nothing would ever be read again, as TCP does in the end.
    pub fn reset_dead_sockets(&mut self) {
        for index in 0..self.network.sockets.len() {
            let socket = &mut self.network.sockets[index];
            if std::mem::take(&mut socket.is_half_open) || socket.server.as_ref().is_some_and(Server::is_hung) {
                socket.server = None;
                self.send_down(index, OwnedEvent::Other(Event::Broken(io::ErrorKind::TimedOut.into())));
            }
        }
    }

    pub(super) fn send_down(&mut self, socket: usize, event: OwnedEvent) {
        let delay = self.delay(socket, 1);
        self.after(delay, move |world| {
            let Socket { host, id, is_half_open, .. } = world.network.sockets[socket];
            if !is_half_open {
                world.tell(host, id, event);
            }
        });
    }

    /// Lets the kernel take as much of the socket's frame as there is room for.
    pub(super) fn take_bytes(&mut self, index: usize) {
        let socket = &mut self.network.sockets[index];
        let unread = socket.bytes_under_way + socket.server.as_ref().map_or(0, Server::unread_bytes);
        let Some(write) = &mut socket.write else { return };
        let length = (write.promised.len() - write.taken).min(self.network.window.saturating_sub(unread));
        if length == 0 {
            return;
        }
        assert!(gather(&write.frame) == write.promised, "a frame changed while the kernel held it");
        let mut bytes = write.promised.slice(write.taken..write.taken + length);
        write.taken += length;
        socket.bytes_under_way += length;
        if write.taken == write.promised.len() {
            // Now and then the reply overtakes this news.
            let delay = if one_in(&mut self.rng, 16) { 3 * self.network.latency } else { Duration::ZERO };
            self.after(delay, move |world| world.finish_write(index));
        }
        while !bytes.is_empty() {
            let length = self.network.bytes_per_second.map_or(length, |_| SLOW_SEGMENT_BYTES.min(bytes.len()));
            self.send_up(index, bytes.split_to(length));
        }
    }

    fn send_up(&mut self, index: usize, segment: Bytes) {
        if let Some(rate) = self.network.bytes_per_second {
            let arrival = &mut self.network.sockets[index].arrivals[0];
            *arrival = self.now.max(*arrival) + Duration::from_secs(segment.len() as u64) / rate;
        }
        let delay = self.delay(index, 0);
        self.after(delay, move |world| {
            let socket = &mut world.network.sockets[index];
            if let Some(server) = socket.server.as_mut().filter(|_| !socket.is_half_open) {
                socket.bytes_under_way -= segment.len();
                socket.bytes_arrived += segment.len() as u64;
                server.receive(&segment);
                world.serve(index);
            }
        });
    }

    fn finish_write(&mut self, socket: usize) {
        let Socket { host, id, ref mut write, .. } = self.network.sockets[socket];
        if let Some(Write { frame, promised, .. }) = write.take() {
            assert!(gather(&frame) == promised, "a frame changed while the kernel held it");
            // A real driver lends only large frames.
            let event = if frame.will_be_answered && socket % 2 == 1 {
                Event::Lent(Loan::begin(frame, None))
            } else {
                self.hosts[host].io.recycle(frame);
                Event::Sent
            };
            self.tell(host, id, OwnedEvent::Other(event));
        }
    }

    fn connect(&mut self, host: usize, id: SocketId, address: SocketAddr) {
        let (index, dialled) = (self.network.sockets.len(), self.sites.dial(address));
        self.trace(format_args!("thread {host} dials {address} on socket {index}: {dialled:?}"));
        let server = dialled.as_ref().and_then(|dialled| dialled.as_ref().ok()).map(|&node| Server::new(node));
        let arrivals = [Duration::ZERO; 2];
        let socket = Socket {
            host,
            id,
            server,
            is_half_open: false,
            write: None,
            bytes_under_way: 0,
            bytes_arrived: 0,
            arrivals,
        };
        self.network.sockets.push(socket);
        assert!(self.network.open.insert((host, id), index).is_none(), "{id:?} was connected twice");
        if let Some(dialled) = dialled {
            self.send_down(index, OwnedEvent::Other(dialled.map_or_else(Event::Broken, |_| Event::Connected)));
        }
    }

    fn close_socket(&mut self, host: usize, id: SocketId, discards: bool) {
        let index = self.network.open.remove(&(host, id)).expect("only an open socket is closed");
        self.trace(format_args!("thread {host} {} socket {index}", if discards { "aborts" } else { "closes" }));
        let socket = &mut self.network.sockets[index];
        // A reset can be too late to stop what is under way. Then a request is served after it was given up.
        if discards && self.rng.bool() {
            socket.server = None;
        }
        // With epoll the frame is free at once, and no event says so. A ring keeps it until the cancellation completes.
        if self.rng.bool() {
            socket.write = None;
        } else {
            self.after(self.network.latency, move |world| world.finish_write(index));
        }
    }

    fn delay(&mut self, socket: usize, direction: usize) -> Duration {
        let arrival = &mut self.network.sockets[socket].arrivals[direction];
        *arrival = (self.now + self.network.latency.mul_f32(0.5 + self.rng.f32() / 2.0)).max(*arrival);
        *arrival - self.now
    }
}
