//! Work that can block, such as resolving a name. Each task gets a short-lived thread, so that none waits for another.
//! The control thread starts those, because a thread that a shard started would begin on the shard's pinned core.

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use super::cores::Cores;
use super::limits::naming_limit;
use super::sync::{Doorbell, Mailbox};
use super::{Event, Progress, SocketId};

/// The events that do not come from a driver. Unlike an [`Event`], these can cross threads.
pub(super) enum Completion {
    Resolved(io::Result<Vec<SocketAddr>>),
    TaskDone(Box<dyn Any + Send>),
    Progress(Progress),
    Failed(io::Error),
}

impl From<Completion> for Event<'_> {
    fn from(completion: Completion) -> Self {
        match completion {
            Completion::Resolved(addresses) => Event::Resolved(addresses),
            Completion::TaskDone(result) => Event::TaskDone(result),
            Completion::Progress(progress) => Event::Progress(progress),
            Completion::Failed(cause) => Event::Broken(cause),
        }
    }
}

pub(super) type Completions = Arc<Mailbox<(SocketId, Completion)>>;

struct Job {
    socket: SocketId,
    work: Box<dyn FnOnce() -> Completion + Send>,
    reply_to: Completions,
}

#[derive(Clone)]
pub(super) struct BlockingTasks {
    jobs: Arc<Mailbox<Job>>,
    pub cores: Cores,
}

impl BlockingTasks {
    pub fn new(control_doorbell: Arc<Doorbell>, cores: Cores) -> Self {
        Self { jobs: Arc::new(Mailbox::new(control_doorbell)), cores }
    }

    pub fn post(&self, socket: SocketId, work: impl FnOnce() -> Completion + Send + 'static, reply_to: &Completions) {
        self.jobs.post(Job { socket, work: Box::new(work), reply_to: reply_to.clone() });
    }

    /// Only for the control thread, or for a user's thread that runs a machine itself.
    pub fn start_posted(&self) {
        for Job { socket, work, reply_to } in self.jobs.drain() {
            let (cores, completions) = (self.cores.clone(), reply_to.clone());
            let run = move || {
                let _ = cores.enter();
                completions.post((socket, work()))
            };
            if let Err(cause) = std::thread::Builder::new().name("kafring-block".into()).spawn(run) {
                reply_to.post((socket, Completion::Failed(naming_limit("start a thread", cause))));
            }
        }
    }
}
