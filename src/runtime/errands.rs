//! Work that can block, such as resolving a name. The control thread gives each errand a short-lived thread, so that
//! none runs on a pinned core and none waits for another.

use std::any::Any;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use super::Bell;
use crate::config::Address;
use crate::handoff::Mailbox;
use crate::machine::{Errand, Event, SocketId};

pub(super) enum Answer {
    Resolved(io::Result<Vec<SocketAddr>>),
    Ran(Box<dyn Any + Send>),
    Failed(io::Error),
}

impl From<Answer> for Event<'_> {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Resolved(addresses) => Event::Resolved(addresses),
            Answer::Ran(result) => Event::Answered(result),
            Answer::Failed(cause) => Event::Broken(cause),
        }
    }
}

pub(super) type Answers = Arc<Mailbox<(SocketId, Answer)>>;

struct Job {
    socket: SocketId,
    work: Box<dyn FnOnce() -> Answer + Send>,
    answers: Answers,
}

#[derive(Clone)]
pub(crate) struct Errands(Arc<Mailbox<Job>>);

impl Errands {
    pub fn new(control_bell: &Bell) -> Self {
        Self(Arc::new(Mailbox::new(control_bell.doorbell.clone())))
    }

    pub(super) fn resolve(&self, socket: SocketId, Address { host, port }: Address, answers: &Answers) {
        self.post(socket, move || Answer::Resolved((host, port).to_socket_addrs().map(Iterator::collect)), answers);
    }

    pub(super) fn run(&self, socket: SocketId, errand: Errand, answers: &Answers) {
        self.post(socket, move || Answer::Ran(errand()), answers);
    }

    fn post(&self, socket: SocketId, work: impl FnOnce() -> Answer + Send + 'static, answers: &Answers) {
        self.0.post(Job { socket, work: Box::new(work), answers: answers.clone() });
    }

    /// Only for the control thread.
    pub(super) fn start_posted(&self) {
        for Job { socket, work, answers } in self.0.drain() {
            let (thread, reply_to) = (std::thread::Builder::new().name("kafring-errand".into()), answers.clone());
            if let Err(cause) = thread.spawn(move || reply_to.post((socket, work()))) {
                answers.post((socket, Answer::Failed(cause)));
            }
        }
    }
}
