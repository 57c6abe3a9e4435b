//! The boundary between protocol logic and the world.
//!
//! The shards and the control thread are [`Machine`]s: events and the time go in, actions and the next deadline come
//! out. The runtime performs the actions with io_uring or epoll; the simulation performs them on a model network.

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use crate::config::Address;
use crate::handoff::Sleep;
use crate::wire::Frame;

/// Call `handle` for each event, then `poll`, then perform the actions in [`Io`], then rest as `poll` said.
pub(crate) trait Machine {
    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io);

    /// Does all that is due. Returns `None` when the machine has finished for good.
    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Rest>;
}

/// How a machine may wait for its next event or doorbell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rest {
    pub until: Option<Instant>,
    pub sleep: Sleep,
}

/// One attempt of one connection. Events for an earlier attempt may still arrive, and are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SocketId {
    pub connection: usize,
    pub attempt: u32,
}

/// Work that may block or take long, and so runs on a thread that is not pinned.
pub(crate) type Errand = Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>;

pub(crate) enum Action {
    Resolve(Address),
    Run(Errand),
    Connect(SocketAddr),
    /// Only one at a time on each socket. The runtime keeps the frame, and so its slabs, while the kernel needs them.
    Send(Frame),
    /// Lets the kernel finish sending what it has taken.
    Close,
    /// Discards what the kernel has not sent yet.
    Abort,
}

pub(crate) enum Event<'a> {
    Resolved(io::Result<Vec<SocketAddr>>),
    Answered(Box<dyn Any + Send>),
    Connected,
    /// The kernel has taken the whole frame.
    Sent,
    Received(&'a [u8]),
    /// The socket is of no further use. The machine must still close it.
    Broken(io::Error),
}

/// The actions that a machine has asked for, and the frames that it can reuse.
#[derive(Default)]
pub(crate) struct Io {
    actions: VecDeque<(SocketId, Action)>,
    spare_frames: Vec<Frame>,
}

impl Io {
    pub fn push(&mut self, socket: SocketId, action: Action) {
        self.actions.push_back((socket, action));
    }

    pub fn pop(&mut self) -> Option<(SocketId, Action)> {
        self.actions.pop_front()
    }

    pub fn frame(&mut self) -> Frame {
        self.spare_frames.pop().unwrap_or_default()
    }

    /// Lets go of the frame's slabs.
    pub fn recycle(&mut self, mut frame: Frame) {
        frame.clear();
        self.spare_frames.push(frame);
    }
}

pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}
