//! Joins a state machine to a driver, a doorbell and the clock.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Bell;
use super::driver::{Driver, new_socket};
use super::errands::{Answer, Answers, Errands};
use crate::config::{Config, Idle};
use crate::handoff::Mailbox;
use crate::machine::{Action, Io, Machine, Rest, SocketId};

pub(super) struct EventLoop {
    pub driver: Box<dyn Driver>,
    pub bell: Bell,
    io: Io,
    config: Arc<Config>,
    errands: Errands,
    answers: Answers,
    last_work: Instant,
}

impl EventLoop {
    pub fn new(driver: Box<dyn Driver>, bell: Bell, errands: Errands, config: Arc<Config>) -> Self {
        let answers = Arc::new(Mailbox::new(bell.doorbell.clone()));
        Self { driver, bell, io: Io::default(), config, errands, answers, last_work: Instant::now() }
    }

    /// Gives the machine all that has happened, and queues what it asks for. Returns `None` once it has finished.
    pub fn turn(&mut self, machine: &mut impl Machine) -> Option<Rest> {
        let had_news = self.bell.doorbell.rise();
        // The clock is read afresh for each event, because a send can take long and an acknowledgement carries the time.
        let mut handle =
            |socket, event: crate::machine::Event<'_>, io: &mut Io| machine.handle(socket, event, Instant::now(), io);
        let had_events = self.driver.dispatch(&mut self.io, &mut handle);
        for (socket, answer) in self.answers.drain() {
            handle(socket, answer.into(), &mut self.io);
        }
        let now = Instant::now();
        if had_news || had_events {
            self.last_work = now;
        }
        let rest = machine.poll(now, &mut self.io);
        while let Some((socket, action)) = self.io.pop() {
            self.perform(socket, action);
        }
        rest
    }

    /// Submits what is queued, and waits in the kernel if there is nothing else to do. Returns whether it slept.
    pub fn rest(&mut self, rest: Rest, idle: Idle) -> io::Result<bool> {
        let now = Instant::now();
        let timeout = rest.until.map(|until| until.saturating_duration_since(now));
        let spins = match idle {
            Idle::Park => false,
            Idle::SpinThenPark(spin) => now - self.last_work < spin,
            Idle::BusyPoll => true,
        };
        let is_busy = spins || timeout == Some(Duration::ZERO) || self.driver.has_new_sends();
        let sleeps = !is_busy && self.bell.doorbell.try_sleep(rest.sleep);
        self.driver.wait(if sleeps { timeout } else { Some(Duration::ZERO) }).map(|()| sleeps)
    }

    /// Runs a machine that starts its own errands, until it has finished.
    pub fn run_to_end(&mut self, machine: &mut impl Machine) -> io::Result<()> {
        while let Some(rest) = self.turn(machine) {
            self.errands.start_posted();
            self.rest(rest, Idle::Park)?;
        }
        Ok(())
    }

    fn perform(&mut self, id: SocketId, action: Action) {
        match action {
            Action::Send(frame) => self.driver.send(id, frame),
            Action::Close => self.driver.close(id, false),
            Action::Abort => {
                self.driver.close(id, true);
                // That may have freed the slabs of an unsent frame, for which a sender waits.
                self.bell.doorbell.nudge();
            }
            Action::Resolve(address) => self.errands.resolve(id, address, &self.answers),
            Action::Run(errand) => self.errands.run(id, errand, &self.answers),
            Action::Connect(address) => {
                let begun =
                    new_socket(address, &self.config).and_then(|socket| self.driver.connect(id, socket, address));
                if let Err(cause) = begun {
                    self.answers.post((id, Answer::Failed(cause)));
                }
            }
        }
    }
}
