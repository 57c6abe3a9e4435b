//! The boundary between protocol logic and the world.
//!
//! A [`Machine`] does no I/O and reads no clock: events and the time go in, actions and the next deadline come out.
//! The event loop performs the actions with io_uring or epoll; the simulation performs them on a model network.

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use super::sync::WakeOn;
use super::{Buffer, Frame, Instant, Loan, clock};

/// Call `handle` for each event, then `poll`, then perform the actions in [`Io`], then sleep as `poll` said.
pub(crate) trait Machine {
    /// Called once, on the thread that will run the machine, after that is pinned.
    fn start(&mut self) {}

    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io);

    /// Does all that is due. Returns `None` when the machine has finished for good.
    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Sleep>;

    /// For metrics: how often since the last call its loop has woken, and the kernel has taken only part of a send.
    fn count_io(&mut self, _wakeups: u64, _short_sends: u64) {}

    /// Called once, after its sockets are closed, however its loop ended and even if that never began.
    /// `is_orderly` says that `poll` had returned `None`.
    fn stop(&mut self, _is_orderly: bool, _now: Instant) {}
}

/// A machine cannot cross threads, so it is made on the one that runs it.
pub(crate) type MakeMachine = Box<dyn FnOnce() -> Box<dyn Machine> + Send + Sync>;

/// How long a machine may be left alone if no socket has an event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sleep {
    pub until: Option<Instant>,
    pub wake_on: WakeOn,
}

/// One attempt of one connection. Events for an earlier attempt may still arrive, and are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SocketId {
    pub connection: usize,
    pub attempt: u32,
}

/// Work that may block or take long, and so runs on a thread of its own.
pub(crate) type BlockingTask = Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>;

pub(crate) enum Action {
    /// A host name, and the port for its addresses.
    Resolve(String, u16),
    Run(BlockingTask),
    Connect(SocketAddr),
    /// Only one at a time on each socket. The runtime keeps the frame, and so its payloads, while the kernel needs
    /// them.
    Send(Frame),
    /// Asks for an [`Event::Progress`].
    AskProgress,
    /// Lets the kernel finish sending what it has taken.
    Close,
    /// Discards what the kernel has not sent yet.
    Abort,
}

pub(crate) enum Event<'a> {
    Resolved(io::Result<Vec<SocketAddr>>),
    /// What a [`BlockingTask`] returned.
    TaskDone(Box<dyn Any + Send>),
    Connected,
    /// The kernel has taken the whole frame.
    Sent,
    /// As `Sent`, but the kernel still refers to the frame's pages. Keep the loan until the reply.
    Lent(Loan),
    Progress(Progress),
    Received(&'a [u8]),
    /// The buffer from [`Io::receive_into`], with some more bytes in it.
    ReceivedInto(Buffer),
    /// The socket is of no further use. The machine must still close it.
    Broken(io::Error),
}

/// How far the bytes that a socket has taken have come.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    /// How many the other side's kernel has acknowledged.
    pub bytes_arrived: u64,
    pub has_bytes_left: bool,
    /// How many it has not even sent, for want of room on the link or at the other side.
    pub unsent_bytes: usize,
    /// The shortest between the two kernels, which has none of the other program's time in it.
    pub round_trip: Duration,
}

/// The actions that a machine has asked for, and the frames that it can reuse.
#[derive(Default)]
pub(crate) struct Io {
    actions: VecDeque<(SocketId, Action)>,
    spare_frames: Vec<Frame>,
    /// Whether the driver looks at `next_buffer` after each receive.
    takes_buffers: bool,
    pub(super) next_buffer: Option<Buffer>,
    /// Until there are this many bytes for that buffer, its socket need not wake the loop.
    pub(super) low_water: usize,
}

impl Io {
    pub(super) fn for_driver() -> Self {
        Self { takes_buffers: true, ..Self::default() }
    }

    /// Has a socket's next bytes written straight into the room of `buffer`, or hands that back if they cannot be.
    /// Call it only while handling that socket's last bytes. The machine may hear nothing until `low_water` more have
    /// come, so the other side must owe that many.
    pub fn receive_into(&mut self, buffer: Buffer, low_water: usize) -> Option<Buffer> {
        self.low_water = low_water;
        if self.takes_buffers { self.next_buffer.replace(buffer) } else { Some(buffer) }
    }

    /// The time by now, for the rare decision that must not go by the start of the turn.
    pub fn now(&self) -> Instant {
        clock::now()
    }

    pub fn push(&mut self, socket: SocketId, action: Action) {
        self.actions.push_back((socket, action));
    }

    pub fn pop(&mut self) -> Option<(SocketId, Action)> {
        self.actions.pop_front()
    }

    pub fn frame(&mut self) -> Frame {
        self.spare_frames.pop().unwrap_or_default()
    }

    /// Drops the frame's payloads, and keeps its buffers for the next one.
    pub fn recycle(&mut self, mut frame: Frame) {
        frame.clear();
        self.spare_frames.push(frame);
    }
}
