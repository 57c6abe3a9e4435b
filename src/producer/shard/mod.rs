//! One shard, as a state machine: it takes its partitions' batches, sends them to their leaders, and reports each
//! one's outcome. Everything here has a single owner, the shard's thread, so nothing is atomic and nothing is locked.
//!
//! Each part owns its state, and [`Shard`] is the loop that joins them. A batch passes through them in this order:
//!
//! | Part | Its question |
//! |---|---|
//! | [`Partitions`] | Which batches has each partition, and which of them may go next? |
//! | [`Timers`] | When has a batch lingered enough, and when does a backoff or a timeout end? |
//! | [`Deadlines`] | When may a record's own deadline have passed? |
//! | [`ShardTransaction`] | Does the transaction let this partition send? |
//! | [`CompressionQueue`] | Which batches are too much work to compress between two looks at the sockets? |
//! | [`BrokerConnections`] | Which partitions wait for each connection, and which requests does it carry? |
//! | [`BackPressure`] | Do so many batches wait their turn that the senders should wait too? |
//! | [`Stagger`] | Do open batches hold so much that the fullest should leave early? |
//! | [`ShardSpool`] | Which batches must go to disk, or come back from there? |
//! | [`Reporter`] | Who must hear of an outcome: the metrics, the callback, a flush, a `Delivery`? |
//!
//! The loop's longer steps have files of their own: `commands` for messages, `network` for requests and replies,
//! `expiry` for what is overdue, and `assignment` for records that have no partition yet.

mod assignment;
mod back_pressure;
mod batch;
mod commands;
mod compression;
mod connections;
mod control_client;
mod expiry;
mod flush;
mod network;
mod open_ahead;
mod partition;
mod partitions;
mod pipelining;
mod refusals;
mod reply;
mod report;
mod reporter;
mod request;
mod request_limit;
mod routing;
mod send_queue;
mod spool;
mod stagger;
mod timers;
mod topics;
mod transaction;
mod waiters;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use assignment::Assignment;
use back_pressure::BackPressure;
use compression::CompressionQueue;
use connections::BrokerConnections;
use control_client::ControlClient;
use flush::Watermarks;
#[cfg(all(test, feature = "broker"))]
pub(crate) use partition::FIRST_SEQUENCE;
use partition::{Next, Partition};
use partitions::Partitions;
use refusals::Refusals;
use reply::ReplyMatcher;
pub(crate) use report::Callback;
pub use report::Report;
use reporter::Reporter;
use spool::ShardSpool;
use stagger::Stagger;
use timers::{Deadlines, Timers};
use transaction::ShardTransaction;
use waiters::MemoryWaiters;

use crate::accumulator::SLAB_BYTES;
use crate::client::Connector;
use crate::producer::error::Error;
use crate::producer::message::{Promise, ShardHandle, ToControl, ToShard};
use crate::producer::send::Partitioning;
use crate::producer::settings::ProducerSettings;
use crate::producer::topic::SharedTopic;
use crate::runtime::clock::WallClock;
use crate::runtime::sync::Mailbox;
use crate::runtime::{Event, Instant, Io, Machine, Sleep, SocketId, earliest};

/// What of the user's runs on a shard's thread.
pub(crate) struct UserCode {
    pub on_delivery: Option<Callback>,
    /// For records that were sent before their topic's partitions were known.
    pub partitioning: Partitioning,
}

pub(crate) struct Shard {
    settings: Arc<ProducerSettings>,
    handle: Arc<ShardHandle>,
    control: ControlClient,
    partitions: Partitions,
    timers: Timers,
    deadlines: Deadlines,
    transaction: ShardTransaction,
    compressions: CompressionQueue,
    connections: BrokerConnections,
    replies: ReplyMatcher,
    reporter: Reporter,
    refusals: Refusals,
    back_pressure: BackPressure,
    stagger: Stagger,
    waiters: MemoryWaiters,
    spool: ShardSpool,
    partitioning: Partitioning,
    assignments: Vec<Assignment>,
    /// The partitions that a user wants to go on.
    resuming: Vec<(Arc<SharedTopic>, u32, Promise<()>)>,
    /// The numbers of the topics that take no more records, and what they still have.
    closing_topics: Vec<(usize, Watermarks)>,
    /// Requests of normal priority have stood back in the last turn.
    has_yielded: bool,
    /// The timeout of the close that is under way, and when it passes.
    closing: Option<(Duration, Instant)>,
}

impl Machine for Shard {
    fn start(&mut self) {
        if self.settings.is_memory_resident {
            self.handle.pool.make_resident();
        }
    }

    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io) {
        let index = socket.connection;
        let handled = self.connections[index].handle(socket, event, now, io);
        if let Err(error) = handled.and_then(|()| self.read_replies(index, now, io)) {
            self.lose_connection(index, error, now);
        }
    }

    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Sleep> {
        let urgent = self.deadlines.take_urgent(&self.handle.pool, now);
        self.partitions.intake.collect();
        for message in self.handle.mailbox.drain() {
            self.handle_message(message, now, io);
        }
        self.partitions.intake.watch_cuts(self.is_short_of_memory(), now);
        while let Some(slot) = self.partitions.intake.next_changed(self.timers.unnoticed_since(now)) {
            self.partitions.prefetch_ahead(|turns| self.partitions.intake.upcoming_change(turns));
            self.schedule(slot, now);
        }
        self.handle_time(urgent, now);
        self.stagger_open_batches(now);
        let requests_before = self.handle.metrics.requests.get();
        let connections_due = self.serve_connections(now, io);
        let compression_due = self.compress(self.handle.metrics.requests.get() != requests_before, now);
        let short = self.short_accounts();
        let holds_due =
            self.back_pressure.apply(&self.handle.pool, short, &mut self.partitions, &self.connections, now);
        let assignments_due = self.advance_assignments(now);
        let spool_due = self.serve_spool(now);
        self.warn_of_small_batches();
        self.connections.finish_warm_ups();
        self.waiters.serve(&self.handle, &self.partitions.intake, now);

        if let Some((timeout, _)) = self.closing.filter(|&(_, deadline)| deadline <= now) {
            self.fail_everything(|last| Error::timed_out("the timeout of close", timeout, last), timeout, now);
        }
        self.report_late_tokens();
        let resumes_due = self.finish_resumes(now);
        self.transaction.report_progress(&self.partitions);
        self.tell_of_failures();
        let is_closed = self
            .reporter
            .flushes
            .finish(|slot, watermark, goal| self.partitions.has_reached_goal(slot, watermark, goal));
        self.release_topics();
        if is_closed && self.partitions.iter().all(Partition::is_settled) {
            self.connections.close_all(io);
            return None;
        }
        let due = earliest([
            connections_due,
            compression_due,
            holds_due,
            assignments_due,
            spool_due,
            resumes_due,
            self.deadlines.due_at(),
            self.waiters.deadline(),
            self.partitions.intake.cuts_due(self.is_short_of_memory()),
            self.partitions.intake.plan_look_for_commits(now),
            self.closing.map(|(_, deadline)| deadline).filter(|&deadline| now < deadline || spool_due.is_none()),
        ]);
        Some(self.plan_sleep(due, now))
    }

    fn count_io(&mut self, wakeups: u64, short_sends: u64) {
        self.handle.metrics.wakeups.add(wakeups);
        self.handle.metrics.short_sends.add(short_sends);
    }

    /// Gives every record and every waiting future an answer.
    fn stop(&mut self, is_orderly: bool, now: Instant) {
        self.partitions.intake.collect();
        for message in self.handle.mailbox.close() {
            if let ToShard::AddPartitions(topic, partitions) = message {
                self.add_partitions(topic, &partitions);
            }
        }
        self.leave_to_spool();
        self.fail_everything(|_| Error::Crashed, Duration::ZERO, now);
        self.report_late_tokens();
        self.tell_of_failures();
        self.reporter.flushes.finish(|_, _, _| true);
        self.control.report_stop(self.reporter.flushes.take_unreported(), is_orderly);
    }
}

impl Shard {
    pub fn new(
        settings: Arc<ProducerSettings>,
        connector: Connector,
        handle: Arc<ShardHandle>,
        control: Arc<Mailbox<ToControl>>,
        UserCode { on_delivery, partitioning }: UserCode,
        clock: WallClock,
        mut rng: fastrand::Rng,
    ) -> Self {
        Self {
            control: ControlClient::new(control.clone()),
            transaction: ShardTransaction::new(control),
            connections: BrokerConnections::new(connector, handle.clone(), &settings, rng.fork()),
            partitions: Partitions::new(handle.clone(), &settings, clock, rng),
            timers: Timers::new(settings.shortest_delivery_timeout(), handle.pool.capacity_bytes()),
            deadlines: Deadlines::default(),
            compressions: CompressionQueue::default(),
            replies: ReplyMatcher::new(&settings.client),
            reporter: Reporter::new(handle.clone(), on_delivery),
            back_pressure: BackPressure::default(),
            stagger: Stagger::default(),
            waiters: MemoryWaiters::default(),
            spool: ShardSpool::new(&settings, clock),
            refusals: Refusals::default(),
            partitioning,
            assignments: Vec::new(),
            resuming: Vec::new(),
            closing_topics: Vec::new(),
            has_yielded: false,
            closing: None,
            settings,
            handle,
        }
    }

    /// Call after anything about a partition has changed. Sets its timers, and lists it for its connection if it can
    /// send.
    fn schedule(&mut self, slot: usize, now: Instant) {
        if !self.partitions[slot].is_in_use {
            return;
        }
        self.partitions.take_sealed(slot, now);
        if self.partitions[slot].stopped_by.is_some() {
            self.partitions.enforce_stop(slot, now);
        }
        if let Some(cause) = self.transaction.failure() {
            self.partitions.discard_unsent(slot, cause, now);
        }
        self.report();
        let oldest = self.timers.track(slot, &mut self.partitions, now);
        self.handle.backlogs.set_oldest(slot, oldest);
        if oldest.is_some() { self.list_if_sendable(slot, now) } else { self.publish_change(slot) }
    }

    /// Tells the senders and the spool.
    fn publish_change(&mut self, slot: usize) {
        self.partitions.publish_backlog(slot);
        self.spool.note_change(slot, &mut self.partitions[slot]);
    }

    /// The last part of [`Self::schedule`]. It is enough when a linger has ended or a batch has been sent, since neither
    /// gives the partition a batch that its timers do not cover.
    fn list_if_sendable(&mut self, slot: usize, now: Instant) {
        // A batch that was opened ahead in vain must not wait for a connection, as if it had records.
        if self.partitions[slot].has_lingered && self.partitions.intake.seal_if_empty(slot) {
            return self.schedule(slot, now);
        }
        self.publish_change(slot);
        if self.handle.pool.backlog_limit.is_some() {
            self.back_pressure.note_change(slot, &mut self.partitions[slot], now);
        }
        if self.partitions.topic_of(slot).has_deadlines.load(Ordering::Relaxed) {
            self.deadlines.track(slot, &self.partitions[slot]);
            self.partitions[slot].connection.inspect(|&index| self.connections[index].pipelining.note_deadlines());
        }
        match self.partitions[slot].connection {
            None => routing::seek_leader(slot, &mut self.partitions, &mut self.control, now),
            Some(_) if self.partitions[slot].is_listed => {}
            Some(index) => {
                // Spooled batches are made ready only once they have a connection, which opens for those who wait.
                let needs_connection =
                    || !self.partitions[slot].is_in_memory() && !self.connections[index].connection.is_ready();
                if needs_connection() || self.sendable(slot, now).is_some() {
                    self.partitions[slot].is_listed = true;
                    self.connections[index].ready.push_back(slot);
                }
            }
        }
    }

    /// The position of the batch that may be sent now. One past the end stands for the open batch.
    fn sendable(&mut self, slot: usize, now: Instant) -> Option<usize> {
        if !self.transaction.admits(slot, &self.partitions) {
            return None;
        }
        let (partition, context) = self.partitions.with_context(slot);
        let next = partition.next(self.settings.is_idempotent().then_some(self.control.producer_id()), now, context);
        self.report();
        match next {
            Next::Position(position) => return Some(position),
            Next::NeedsProducerId => self.control.ask_for_new_producer_id(),
            Next::Wait => {}
        }
        None
    }

    /// Reports the batches that have just got their outcomes.
    #[inline(always)]
    fn report(&mut self) {
        if self.partitions.has_completed() {
            self.report_completed();
        }
    }

    #[inline(never)]
    fn report_completed(&mut self) {
        self.partitions.drain_completed(|completed, partition, topic| {
            let (budget, is_expected) = (self.timers.budget_of(topic), self.transaction.failure().is_some());
            // Before the user hears of the failure, so that their next send is refused.
            if let Some(queue) = partition.stopped_by.as_ref().and_then(|_| topic.shared.queue(partition.index)) {
                queue.set_stopped(true);
            }
            self.reporter.report(&completed, &topic.shared, budget, is_expected);
            self.refusals.note_outcome(completed.slot, &topic.shared, partition, completed.outcome.is_ok());
            if let Err(error) = &completed.outcome {
                self.transaction.fail(error.clone().into());
            }
        });
    }

    fn report_late_tokens(&mut self) {
        while let Some((slot, tokens)) = self.partitions.intake.pop_late_tokens() {
            self.reporter.report_late_tokens(&tokens, self.partitions.topic_of(slot), self.partitions[slot].index);
        }
    }

    /// For the log and the health.
    fn tell_of_failures(&mut self) {
        if !self.reporter.unlogged.is_empty() {
            self.control.tell(ToControl::BatchesFailed(std::mem::take(&mut self.reporter.unlogged)));
        }
        if !self.refusals.untold.is_empty() {
            self.control.tell(ToControl::Refusals(std::mem::take(&mut self.refusals.untold)));
        }
    }

    /// Each busy partition needs a slab to fill, and another for the batch that is on its way.
    fn warn_of_small_batches(&mut self) {
        let (partitions, share) = (self.partitions.count(), self.handle.pool.capacity_bytes());
        let needed = 2 * SLAB_BYTES * partitions;
        if needed > share
            && self.is_short_of_memory()
            && !self.handle.has_warned_of_memory.swap(true, Ordering::Relaxed)
        {
            let needed = needed * self.settings.runtime.shard_count();
            tracing::warn!(
                "batches stay small: buffer.memory should be {needed} or more for {partitions} partitions on a shard"
            );
        }
    }

    /// To save a wake-up for each, batches that fill wait for the next reply if the brokers are busy, and otherwise for each
    /// other if they come fast.
    fn plan_sleep(&mut self, due: Option<Instant>, now: Instant) -> Sleep {
        // A deadline ends only once its record is in flight, and a spool has work for the batch meanwhile.
        let may_wait = self.deadlines.due_at().is_none() && self.settings.spool.directory.is_none();
        let is_busy = may_wait && self.connections.are_all_busy(now);
        let full = std::mem::take(&mut self.partitions.full_batches);
        let gathered_at = self.timers.gather_until(full, now).filter(|_| may_wait && !is_busy);
        self.timers.sleep(earliest([due, gathered_at]), self.short_accounts(), is_busy || gathered_at.is_some(), now)
    }

    fn is_short_of_memory(&self) -> bool {
        self.short_accounts() != 0
    }

    fn short_accounts(&self) -> u64 {
        self.handle.pool.starved() | self.waiters.in_the_way()
    }
}
