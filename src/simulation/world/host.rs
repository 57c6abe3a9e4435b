//! The producer's threads. Like the real event loop, a host polls its machine only when the doorbell, an event or the
//! machine's own deadline says so. A lost wake-up or a missing timer therefore stalls the run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;

use super::World;
use crate::control::{self, Control};
use crate::handoff::Doorbell;
use crate::machine::{Event, Io, Machine, SocketId};
use crate::shard::{self, Shard};

/// A machine that asks this often in a row to be polled at once, with nothing new to look at, is spinning.
const SPINS_MAX: u32 = 20;

pub(super) struct Bell {
    pub doorbell: Arc<Doorbell>,
    has_rung: Arc<AtomicBool>,
}

impl Bell {
    pub fn new() -> Self {
        let has_rung = Arc::new(AtomicBool::new(false));
        let flag = has_rung.clone();
        Self { doorbell: Arc::new(Doorbell::new(move || flag.store(true, Relaxed))), has_rung }
    }
}

/// An [`Event`] that owns its bytes.
pub(super) enum News {
    Received(Bytes),
    Other(Event<'static>),
}

enum Role {
    Control(Box<Control>),
    Shard(Box<Shard>),
}

pub(super) struct Host {
    /// `None` once it has stopped.
    role: Option<Role>,
    bell: Bell,
    news: Vec<(SocketId, News)>,
    spins: u32,
    pub io: Io,
    pub due: Option<Duration>,
}

impl Host {
    pub fn all(control: control::Seed, shards: Vec<shard::Seed>, bells: Vec<Bell>) -> Vec<Self> {
        let shards = shards.into_iter().map(|seed| Role::Shard(Box::new(Shard::new(seed))));
        let roles = [Role::Control(Box::new(Control::new(control)))].into_iter().chain(shards).map(Some);
        let due = Some(Duration::ZERO);
        roles
            .zip(bells)
            .map(|(role, bell)| Self { role, bell, news: Vec::new(), spins: 0, io: Io::default(), due })
            .collect()
    }
}

impl World {
    pub fn has_stopped(&self) -> bool {
        self.hosts.iter().all(|host| host.role.is_none())
    }

    pub(super) fn tell(&mut self, host: usize, socket: SocketId, news: News) {
        self.hosts[host].news.push((socket, news));
        self.wake(host);
    }

    pub(super) fn wake(&mut self, host: usize) {
        let at = self.now + self.jitter();
        let host = &mut self.hosts[host];
        host.due = host.role.as_ref().map(|_| host.due.map_or(at, |due| due.min(at)));
    }

    pub(super) fn hear_bells(&mut self) {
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
        let machine: &mut dyn Machine = match host.role.as_mut().expect("a stopped host is never due") {
            Role::Control(control) => &mut **control,
            Role::Shard(shard) => &mut **shard,
        };
        let had_news = host.bell.doorbell.rise() || !host.news.is_empty();
        for (socket, news) in host.news.drain(..) {
            match news {
                News::Received(bytes) => machine.handle(socket, Event::Received(&bytes), now, &mut host.io),
                News::Other(event) => machine.handle(socket, event, now, &mut host.io),
            }
        }
        let rest = machine.poll(now, &mut host.io);
        let is_impatient = rest.is_some_and(|rest| rest.until.is_some_and(|until| until <= now));
        host.spins = if is_impatient && !had_news { host.spins + 1 } else { 0 };
        assert!(host.spins < SPINS_MAX, "thread {index} spins");
        host.due = rest.and_then(|rest| rest.until).map(|until| until.max(now) - self.start + jitter);

        while let Some((socket, action)) = self.hosts[index].io.pop() {
            self.perform(index, socket, action);
        }
        match rest {
            Some(rest) if self.hosts[index].bell.doorbell.try_sleep(rest.sleep) => {}
            Some(_) => self.wake(index),
            None => self.stop(index),
        }
        while let Ok(report) = self.reports.try_recv() {
            self.trace(format_args!("{report:?}"));
            self.ledger.borrow_mut().note_report(report);
        }
    }

    fn stop(&mut self, index: usize) {
        self.drop_sockets_of(index);
        self.hosts[index].due = None;
        match self.hosts[index].role.take() {
            Some(Role::Control(control)) => control.stop(true),
            Some(Role::Shard(shard)) => shard.stop(true, self.start + self.now),
            None => {}
        }
    }
}
