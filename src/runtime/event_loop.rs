//! Joins a state machine to a driver, a doorbell and the clock.

use std::io;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::blocking::{BlockingTasks, Completion, Completions};
use super::driver::{Driver, new_driver, new_socket, progress_of};
use super::eventfd::EventFd;
use super::sync::Mailbox;
use super::{Action, Event, Idle, Io, Machine, RuntimeError, RuntimeSettings, Sleep, SocketId};

/// What an event loop is made from. It can cross threads, which the loop cannot.
#[derive(Clone)]
pub(super) struct LoopSetup {
    pub settings: RuntimeSettings,
    pub eventfd: EventFd,
    pub blocking: BlockingTasks,
}

pub(super) struct EventLoop {
    pub driver: Box<dyn Driver>,
    pub setup: LoopSetup,
    io: Io,
    completions: Completions,
    last_work: Instant,
}

impl EventLoop {
    pub fn new(setup: LoopSetup) -> Result<Self, RuntimeError> {
        let driver = new_driver(&setup.settings, &setup.eventfd.fd)?;
        let completions = Arc::new(Mailbox::new(setup.eventfd.doorbell.clone()));
        Ok(Self { driver, setup, io: Io::default(), completions, last_work: Instant::now() })
    }

    /// Gives the machine all that has happened, and queues what it asks for. Returns `None` once it has finished.
    pub fn turn(&mut self, machine: &mut dyn Machine) -> Option<Sleep> {
        let had_work = self.setup.eventfd.doorbell.reset();
        // The clock is read afresh for each event, because a send can take long and an acknowledgement carries the
        // time.
        let mut handle = |socket, event: Event<'_>, io: &mut Io| machine.handle(socket, event, Instant::now(), io);
        let had_events = self.driver.dispatch(&mut self.io, &mut handle);
        for (socket, completion) in self.completions.drain() {
            handle(socket, completion.into(), &mut self.io);
        }
        let now = Instant::now();
        if had_work || had_events {
            self.last_work = now;
        }
        let sleep = machine.poll(now, &mut self.io);
        while let Some((socket, action)) = self.io.pop() {
            self.perform(socket, action);
        }
        sleep
    }

    /// Submits what is queued, and waits in the kernel if there is nothing else to do. Returns whether it slept.
    pub fn wait(&mut self, sleep: Sleep) -> io::Result<bool> {
        let now = Instant::now();
        let timeout = sleep.until.map(|until| until.saturating_duration_since(now));
        let spins = match self.setup.settings.idle {
            Idle::Park => false,
            Idle::SpinThenPark(spin) => now - self.last_work < spin,
            Idle::BusyPoll => true,
        };
        let is_busy = spins || timeout == Some(Duration::ZERO) || self.driver.has_new_sends();
        let sleeps = !is_busy && self.setup.eventfd.doorbell.try_sleep(sleep.wake_on);
        self.driver.wait(if sleeps { timeout } else { Some(Duration::ZERO) }).map(|()| sleeps)
    }

    /// The control thread's loop: it runs until the machine has finished, and starts every loop's blocking tasks.
    pub fn run_to_end(mut self, machine: &mut dyn Machine) -> io::Result<()> {
        while let Some(sleep) = self.turn(machine) {
            self.setup.blocking.start_posted();
            self.wait(sleep)?;
        }
        Ok(())
    }

    fn perform(&mut self, id: SocketId, action: Action) {
        let LoopSetup { settings, eventfd, blocking } = &self.setup;
        match action {
            Action::Send(frame) => self.driver.send(id, frame),
            Action::AskProgress => {
                if let Some(progress) = self.driver.socket(id).and_then(progress_of) {
                    self.completions.post((id, Completion::Progress(progress)));
                }
            }
            Action::Close => self.driver.close(id, false),
            Action::Abort => {
                self.driver.close(id, true);
                // That may have freed the payloads of an unsent frame, and someone may be waiting for their memory.
                eventfd.doorbell.ring_lazily();
            }
            Action::Resolve(host, port) => {
                let resolve = move || Completion::Resolved((host, port).to_socket_addrs().map(Iterator::collect));
                blocking.post(id, resolve, &self.completions);
            }
            Action::Run(task) => blocking.post(id, || Completion::TaskDone(task()), &self.completions),
            Action::Connect(address) => {
                let begun = new_socket(address, settings).and_then(|socket| self.driver.connect(id, socket, address));
                if let Err(cause) = begun {
                    self.completions.post((id, Completion::Failed(cause)));
                }
            }
        }
    }
}

pub(super) fn log_breakdown(cause: &io::Error) {
    tracing::error!("a thread stops, because it cannot wait for its sockets: {cause}");
}
