//! One shard, as a state machine: it takes its partitions' batches, sends them to their leaders, and settles each one.
//!
//! Everything here has a single owner, the shard's thread, so nothing is atomic and nothing is locked.

mod batch;
mod flush;
mod link;
mod partition;
mod reply;
mod report;
mod request;
mod routing;
mod schedule;
mod sequence;
mod settle;
mod transaction;
mod waiters;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use batch::{Batch, Workbench};
use flush::Flushes;
use link::Link;
use partition::Partition;
pub(crate) use report::Callback;
pub use report::Report;
use routing::Topic;
use schedule::Agenda;
#[cfg(all(test, feature = "broker"))]
pub(crate) use sequence::FIRST_SEQUENCE;
use waiters::Waiters;

use crate::accumulator::Intake;
use crate::batch::ProducerId;
use crate::config::Config;
use crate::error::Error;
use crate::handoff::{Mailbox, Sleep};
use crate::machine::{Event, Io, Machine, Rest, SocketId, earliest};
use crate::message::{Opening, ShardPort, ToControl, ToShard};
use crate::outcome::BatchOutcome;
use crate::security::Keyring;
use crate::wire::PartitionReply;

/// A doze blurs when a batch opened, and so when it expires, by at most this much.
const DOZE_MAX: Duration = Duration::from_millis(10);

/// All that a shard starts from. It can cross threads, which a shard cannot.
pub(crate) struct Seed {
    pub config: Arc<Config>,
    pub keyring: Keyring,
    pub port: Arc<ShardPort>,
    pub control: Arc<Mailbox<ToControl>>,
    pub on_delivery: Option<Callback>,
    pub rng: fastrand::Rng,
}

pub(crate) struct Shard {
    config: Arc<Config>,
    keyring: Keyring,
    port: Arc<ShardPort>,
    control: Arc<Mailbox<ToControl>>,
    on_delivery: Option<Callback>,
    rng: fastrand::Rng,

    intake: Intake,
    /// By topic number.
    topics: Vec<Topic>,
    /// By slot, as in the intake.
    partitions: Vec<Partition>,
    links: Vec<Link>,
    /// Each broker's first link. Its others follow that one.
    first_link: BTreeMap<i32, usize>,
    identity: Option<ProducerId>,
    knows_all_topic_ids: bool,
    transaction: Option<transaction::Share>,

    agenda: Agenda,
    waiters: Waiters,
    flushes: Flushes,
    warm_ups: Vec<Arc<Opening>>,
    closing: Option<Closing>,
    /// What has been asked of the control thread, and not yet answered.
    awaits_routes: bool,
    awaits_identity: bool,
    dozing_since: Option<Instant>,

    // Kept only for their capacity.
    workbench: Workbench,
    settled: Vec<(Batch, BatchOutcome)>,
    answers: Vec<Option<PartitionReply>>,
}

struct Closing {
    timeout: Duration,
    deadline: Instant,
}

impl Shard {
    pub fn new(Seed { config, keyring, port, control, on_delivery, rng }: Seed) -> Self {
        Self {
            intake: Intake::new(port.pool.clone()),
            config,
            keyring,
            port,
            control,
            on_delivery,
            rng,
            topics: Vec::new(),
            partitions: Vec::new(),
            links: Vec::new(),
            first_link: BTreeMap::new(),
            identity: None,
            knows_all_topic_ids: false,
            transaction: None,
            agenda: Agenda::default(),
            waiters: Waiters::default(),
            flushes: Flushes::default(),
            warm_ups: Vec::new(),
            closing: None,
            awaits_routes: false,
            awaits_identity: false,
            dozing_since: None,
            workbench: Workbench::default(),
            settled: Vec::new(),
            answers: Vec::new(),
        }
    }

    fn obey(&mut self, message: ToShard, now: Instant, io: &mut Io) {
        match message {
            ToShard::AddPartitions(table, queues) => self.add_partitions(table, queues),
            ToShard::Routes(routes) => self.apply_routes(&routes, now, io),
            ToShard::WarmUp(opening) => self.warm_up(opening, now, io),
            ToShard::Identity(identity) => {
                (self.identity, self.awaits_identity) = (Some(identity), false);
                self.schedule_all(now);
            }
            ToShard::WaitForMemory(wish) if self.closing.is_none() => {
                self.waiters.add(wish, now + self.config.max_block)
            }
            ToShard::WaitForMemory(_) => {}
            ToShard::Flush(promise) => {
                let marks = (0..self.partitions.len()).map(|slot| self.intake.seal_all(slot)).collect();
                self.flushes.begin(marks, promise);
                self.schedule_all(now);
            }
            ToShard::Transaction(order) => self.obey_transaction(order, now),
            ToShard::Close(timeout) => {
                if self.closing.as_ref().is_none_or(|closing| now + timeout < closing.deadline) {
                    self.closing = Some(Closing { timeout, deadline: now + timeout });
                }
                self.waiters = Waiters::default();
                let marks = (0..self.partitions.len()).map(|slot| self.intake.close(slot)).collect();
                self.flushes.begin_last(marks);
                self.schedule_all(now);
            }
        }
    }

    fn rest(&mut self, links_until: Option<Instant>, now: Instant) -> Rest {
        let closing = self.closing.as_ref().map(|closing| closing.deadline);
        let until = earliest([links_until, self.agenda.deadline(), self.waiters.deadline(), closing]);
        // If a timer is due within the linger time anyway, a batch that opens meanwhile need not wake us.
        let may_doze = !self.is_starved() && until.is_some_and(|until| until <= now + self.config.linger.min(DOZE_MAX));
        self.dozing_since = may_doze.then_some(now);
        Rest { until, sleep: if may_doze { Sleep::Doze } else { Sleep::Park } }
    }

    fn is_starved(&self) -> bool {
        self.port.pool.is_starved() || !self.waiters.is_empty()
    }
}

impl Machine for Shard {
    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io) {
        let link = socket.connection;
        let handled = self.links[link].connection.handle(socket, event, now, io);
        if let Err(error) = handled.and_then(|()| self.read_replies(link, now, io)) {
            self.lose_link(link, error, now);
        }
    }

    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Rest> {
        self.intake.collect();
        for message in self.port.mailbox.drain() {
            self.obey(message, now, io);
        }
        let opened_at = self.dozing_since.unwrap_or(now);
        while let Some(slot) = self.intake.next_changed(opened_at) {
            self.schedule(slot, now);
        }
        self.work_agenda(now);
        let links_until = self.serve_links(now, io);
        self.finish_warm_ups();
        self.waiters.serve(&self.port.pool, &self.intake, self.config.max_block, now);

        if let Some(&Closing { timeout, .. }) = self.closing.as_ref().filter(|closing| closing.deadline <= now) {
            self.fail_everything(|last| Error::timed_out("the timeout of close", timeout, last), now);
        }
        self.report_transaction();
        let (partitions, intake) = (&self.partitions, &self.intake);
        if self.flushes.finish(|slot| partitions[slot].oldest_serial().unwrap_or(intake.taken(slot))) {
            self.links.iter_mut().for_each(|link| link.connection.close(io));
            return None;
        }
        Some(self.rest(links_until, now))
    }
}

impl Shard {
    /// Must be called however the shard's loop ends, so that every record and every waiting future gets an answer.
    pub fn stop(mut self, is_orderly: bool, now: Instant) {
        self.intake.collect();
        for message in self.port.mailbox.close() {
            if let ToShard::AddPartitions(table, queues) = message {
                self.add_partitions(table, queues);
            }
        }
        self.fail_everything(|_| Error::Crashed, now);
        self.flushes.finish(|_| u64::MAX);
        let failures = self.flushes.take_unreported();
        self.control.post(ToControl::ShardStopped { failures, is_orderly });
    }
}
