//! The producer's threads. Like the real event loop, a host polls its machine only when the doorbell, an event or the
//! machine's own deadline says so. A lost wake-up or a missing timer therefore stalls the run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;

use super::World;
use crate::runtime::sync::Doorbell;
use crate::runtime::{Event, Io, Machine, MakeMachine, SocketId};

/// A machine that asks this often in a row to be polled at once, with nothing new to look at or to report, is spinning.
/// Fewer can be the steps in which a shard compresses its whole buffer.
const SPINS_MAX: u32 = 200;

pub(super) struct HostDoorbell {
    pub doorbell: Arc<Doorbell>,
    has_rung: Arc<AtomicBool>,
}

impl HostDoorbell {
    pub fn new() -> Self {
        let has_rung = Arc::new(AtomicBool::new(false));
        let flag = has_rung.clone();
        Self { doorbell: Arc::new(Doorbell::new(move || flag.store(true, Relaxed))), has_rung }
    }
}

/// An [`Event`] that owns its bytes.
pub(super) enum OwnedEvent {
    Received(Bytes),
    Other(Event<'static>),
}

pub(super) struct Host {
    /// `None` once it has stopped.
    machine: Option<Box<dyn Machine>>,
    bell: HostDoorbell,
    events: Vec<(SocketId, OwnedEvent)>,
    spins: u32,
    pub io: Io,
    pub due: Option<Duration>,
    /// How much longer than others it takes to wake.
    pub slowness: Duration,
}

impl Host {
    pub fn new((make_machine, bell): (MakeMachine, HostDoorbell)) -> Self {
        let (machine, due) = (Some(make_machine()), Some(Duration::ZERO));
        Self { machine, bell, events: Vec::new(), spins: 0, io: Io::default(), due, slowness: Duration::ZERO }
    }

    pub fn kill(&mut self) {
        (self.machine, self.due) = (None, None);
    }
}

impl World {
    pub fn has_stopped(&self) -> bool {
        self.hosts.iter().all(|host| host.machine.is_none())
    }

    pub(super) fn tell(&mut self, host: usize, socket: SocketId, event: OwnedEvent) {
        self.hosts[host].events.push((socket, event));
        self.wake(host);
    }

    pub(super) fn wake(&mut self, host: usize) {
        let at = self.now + self.jitter() + self.hosts[host].slowness;
        let host = &mut self.hosts[host];
        host.due = host.machine.as_ref().map(|_| host.due.map_or(at, |due| due.min(at)));
    }

    pub(super) fn check_doorbells(&mut self) {
        for host in 0..self.hosts.len() {
            if self.hosts[host].bell.has_rung.swap(false, Relaxed) {
                self.wake(host);
            }
        }
    }

    pub(super) fn turn(&mut self, index: usize) {
        self.turns += 1;
        let (now, jitter) = (self.start + self.now, self.jitter());
        let host = &mut self.hosts[index];
        let machine = host.machine.as_mut().expect("a stopped host is never due");
        let had_work = host.bell.doorbell.reset() || !host.events.is_empty();
        for (socket, event) in host.events.drain(..) {
            match event {
                OwnedEvent::Received(bytes) => machine.handle(socket, Event::Received(&bytes), now, &mut host.io),
                OwnedEvent::Other(event) => machine.handle(socket, event, now, &mut host.io),
            }
        }
        let sleep = machine.poll(now, &mut host.io);
        let is_impatient = sleep.is_some_and(|sleep| sleep.until.is_some_and(|until| until <= now));
        host.spins = if is_impatient && !had_work { host.spins + 1 } else { 0 };
        assert!(host.spins < SPINS_MAX, "thread {index} spins");
        host.due = sleep.and_then(|sleep| sleep.until).map(|until| until.max(now) - self.start + jitter);

        while let Some((socket, action)) = self.hosts[index].io.pop() {
            self.perform(index, socket, action);
        }
        match sleep {
            Some(sleep) if self.hosts[index].bell.doorbell.try_sleep(sleep.wake_on) => {}
            Some(_) => self.wake(index),
            None => self.stop(index),
        }
        while let Ok(report) = self.reports.try_recv() {
            self.trace(format_args!("{report:?}"));
            self.hosts[index].spins = 0;
            self.history.borrow_mut().note_report(report);
            while let Some(outcome) = self.outcomes.poll() {
                self.history.borrow_mut().note_polled(outcome);
            }
        }
    }

    fn stop(&mut self, index: usize) {
        self.drop_sockets_of(index);
        self.hosts[index].due = None;
        if let Some(mut machine) = self.hosts[index].machine.take() {
            machine.stop(true, self.start + self.now);
        }
    }
}
