//! All of a shard's partitions, by slot, and the way of their batches from the accumulator into their queues.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::batch::{Batch, Scratch};
use super::partition::{Completed, Contents, Context, Partition};
use super::timers::FullBatches;
use super::topics::{ShardTopic, ShardTopics};
use crate::accumulator::{Intake, QueueRef, Watermark};
use crate::prefetch;
use crate::producer::error::{DeliveryError, Error};
use crate::producer::message::{Goal, ShardHandle};
use crate::producer::settings::ProducerSettings;
use crate::producer::topic::{SharedTopic, UNASSIGNED};
use crate::protocol::produce::{ErrorDetail, PartitionReply};
use crate::protocol::{ErrorCode, Remedy};
use crate::runtime::clock::WallClock;
use crate::runtime::{Instant, earliest};

/// How long batches stay small after one was refused for its size. The topic's limit may have been raised since.
const BATCH_LIMIT_MEMORY: Duration = Duration::from_secs(30);

/// So many spread their batches over more of the pool's descriptions than the TLB covers with small pages.
const MANY_PARTITIONS: usize = 256;

const UNFINISHED: Error = Error::Misuse("a sender or its serializer had not finished writing to the batch");

/// It derefs to the partitions, so that a slot can index it.
pub(super) struct Partitions {
    pub intake: Intake,
    pub topics: ShardTopics,
    /// Those that have been taken in this turn.
    pub full_batches: FullBatches,
    by_slot: Vec<Partition>,
    /// The slots of partitions with a sealed batch in which someone still writes.
    stalled: VecDeque<usize>,
    count: usize,
    context: Context,
    handle: Arc<ShardHandle>,
}

/// What becomes of a batch that must fail while someone still writes in it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unfinished {
    /// A deadline has passed, so it fails now, although the callback cannot be given its records.
    Abandon,
    Leave,
}

impl Partitions {
    pub fn new(handle: Arc<ShardHandle>, settings: &ProducerSettings, clock: WallClock, rng: fastrand::Rng) -> Self {
        let context = Context {
            retries: settings.retries,
            in_flight_max: settings.partition_in_flight_max(),
            clock: (settings.is_idempotent() && settings.transactional_id.is_none()).then_some(clock),
            backoff: settings.client.retry_backoff,
            rng,
            scratch: Scratch::default(),
            completed: Vec::new(),
        };
        let (topics, full_batches, by_slot, stalled) = Default::default();
        let intake = Intake::new(handle.pool.clone());
        Self { intake, topics, full_batches, by_slot, stalled, count: 0, context, handle }
    }

    /// The topic must be among `topics`. Returns the partition's slot.
    pub fn add(&mut self, number: usize, index: u32) -> usize {
        let topic = &mut self.topics[number];
        let queue = match &topic.shared.unassigned {
            Some(unassigned) if index == UNASSIGNED => QueueRef { queues: unassigned.queues.clone(), partition: 0 },
            _ => QueueRef { queues: topic.shared.queues.clone(), partition: index },
        };
        let slot = queue.slot();
        match index {
            UNASSIGNED => topic.unassigned_slot = Some(slot),
            _ => topic.slots.push(slot),
        }
        self.by_slot.resize_with(self.by_slot.len().max(slot + 1), Partition::default);
        self.by_slot[slot] = Partition::new(slot, number, index, topic.shared.policy.is_gapless);
        self.handle.backlogs.set_leader(slot, None);
        self.intake.add(queue);
        self.count += 1;
        if self.count == MANY_PARTITIONS {
            self.handle.pool.expect_wide_use();
        }
        slot
    }

    /// Frees the slots of a closed topic whose partitions are all idle.
    pub fn remove_topic(&mut self, number: usize) -> ShardTopic {
        let topic = self.topics.remove(number);
        let slots = topic.all_slots();
        self.intake.vacate(&slots);
        self.count -= slots.len();
        for slot in slots {
            self.by_slot[slot] = Partition::default();
            self.handle.backlogs.set_oldest(slot, None);
        }
        self.publish_leader_count();
        topic
    }

    /// How many are in use.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Those that are not in use too.
    pub fn slots(&self) -> Range<usize> {
        0..self.by_slot.len()
    }

    /// `None` if the partition is not this shard's.
    pub fn slot_of(&self, topic: usize, partition: u32) -> Option<usize> {
        let ShardTopic { shared, slots, .. } = &self.topics[topic];
        slots.get(partition as usize / shared.shards).copied().filter(|&slot| self[slot].index == partition)
    }

    pub fn topic_of(&self, slot: usize) -> &Arc<SharedTopic> {
        &self.topics[self[slot].topic].shared
    }

    pub fn handle(&self) -> &ShardHandle {
        &self.handle
    }

    pub fn with_context(&mut self, slot: usize) -> (&mut Partition, &mut Context) {
        (&mut self.by_slot[slot], &mut self.context)
    }

    /// As [`Intake::prefetch_ahead`], with the shard's own parts.
    #[inline(always)]
    pub fn prefetch_ahead(&self, upcoming: impl Fn(usize) -> Option<usize>) {
        let Some(near) = upcoming(2) else { return };
        self.by_slot.get(near).inspect(|partition| prefetch::value(partition.batches.as_slices().0.as_ptr()));
        if let Some(far) = upcoming(6) {
            prefetch::value(self.by_slot.as_ptr().wrapping_add(far));
            self.handle.backlogs.prefetch(far);
        }
        self.intake.prefetch_ahead(upcoming);
    }

    /// Whether every batch that the watermark covers has its outcome.
    pub fn has_reached(&self, slot: usize, watermark: Watermark) -> bool {
        self.has_reached_goal(slot, watermark, Goal::Outcome)
    }

    pub fn has_reached_goal(&self, slot: usize, watermark: Watermark, goal: Goal) -> bool {
        self.intake.taken(slot).includes(watermark) && self[slot].has_reached(watermark, goal)
    }

    /// When the partition's first batch opened, wherever it is.
    #[inline]
    pub fn oldest(&self, slot: usize) -> Option<Instant> {
        let evicted = self[slot].spooled.as_ref().and_then(|spooled| spooled.evicted()).map(|it| it.oldest);
        earliest([self.intake.oldest(slot), self[slot].batches.front().map(|batch| batch.opened_at), evicted])
    }

    /// As [`Self::oldest`], among the batches that are not stored, and so can time out.
    pub fn oldest_unstored(&self, slot: usize) -> Option<Instant> {
        let first = self[slot].batches.get(self[slot].stored_count());
        earliest([self.intake.oldest(slot), first.map(|batch| batch.opened_at)])
    }

    /// Moves the batches that senders have finished with to the partition's queue.
    pub fn take_sealed(&mut self, slot: usize, now: Instant) {
        let partition = &mut self.by_slot[slot];
        while let Some((serial, sealed)) = self.intake.take(slot) {
            // An open batch that is due and older is a quiet sender's. It must not wait for a busy one to pause.
            if std::mem::take(&mut partition.has_lingered) {
                self.intake.seal_due(slot, |opened_at| opened_at < sealed.opened_at, now);
            }
            if let Some(mut batch) = Batch::new(serial, sealed, now, &mut self.context.scratch) {
                let topic = &self.topics[partition.topic].shared;
                self.full_batches.note(batch.records, batch.plain_bytes, topic.limits.batch);
                if batch.has_tags() && topic.has_deadlines.load(Relaxed) {
                    batch.find_deadline();
                }
                partition.push(batch, &mut self.context);
            }
        }
        partition.has_lingered &= self.intake.open_since(slot).is_some();
        if self.intake.stalled_since(slot).is_some() && !std::mem::replace(&mut partition.is_stalled, true) {
            self.stalled.push_back(slot);
        }
    }

    /// Ends the open batches that are due, by the time at which they opened, and takes them.
    pub fn take_due(&mut self, slot: usize, is_due: impl Fn(Instant) -> bool, now: Instant) {
        self.intake.seal_due(slot, is_due, now);
        self.take_sealed(slot, now);
    }

    pub fn stalled_count(&self) -> usize {
        self.stalled.len()
    }

    /// A partition to look at again, since its sender may have finished.
    pub fn pop_stalled(&mut self) -> usize {
        let slot = self.stalled.pop_front().expect("the caller counted them");
        self[slot].is_stalled = false;
        slot
    }

    /// Tells senders how long the partition's queue is. Its cache line is theirs, so it is written only on a change.
    pub fn publish_backlog(&mut self, slot: usize) {
        let backlog = self[slot].batches.len().saturating_sub(1) as u32;
        if std::mem::replace(&mut self[slot].published_backlog, backlog) != backlog {
            self.intake.queue(slot).set_backlog(backlog);
        }
    }

    /// Lets the pool know whether it has to be fair to several brokers.
    pub fn publish_leader_count(&self) {
        let slots = self.topics.iter().flat_map(|topic| &topic.slots);
        let accounts = slots.fold(0, |set, &slot| set | self.intake.queue(slot).account().bit());
        self.handle.pool.set_shared(accounts.count_ones() > 1);
    }

    /// Acts on one partition's part of the reply to `request`. Returns the error in it, if any.
    pub fn apply_reply(
        &mut self,
        slot: usize,
        connection: usize,
        request: u32,
        reply: PartitionReply,
        now: Instant,
    ) -> Option<(ErrorCode, Box<ErrorDetail>)> {
        let (partition, context) = (&mut self.by_slot[slot], &mut self.context);
        let (position, is_from_leader) = (partition.end_request(request), partition.connection == Some(connection));
        let Some(code) = reply.error.filter(|code| code.remedy() != Remedy::AlreadyDelivered) else {
            let ack = partition.batches[position?].acknowledgement(&reply, now);
            partition.deliver(position?, ack, is_from_leader, context);
            return None;
        };
        let detail = reply.detail.unwrap_or_default();
        tracing::debug!(topic = %self.topics[partition.topic].shared.name, partition = partition.index, "answered {code}");
        if let Some(position) = position {
            let batch = &partition.batches[position];
            if code.remedy() == Remedy::Split && batch.records > 1 {
                self.intake.queue(slot).limit_batches_to(batch.plain_bytes * 3 / 4);
                partition.limited_at = Some(now);
                self.handle.metrics.splits.add(1);
            }
            partition.refuse(position, code, &detail, now, context);
        }
        partition.doubts_leader |= is_from_leader && code.remedy() == Remedy::Reroute;
        Some((code, detail))
    }

    /// Fails what senders have added to a partition that has stopped at a gap. Returns a watermark that covers it.
    pub fn enforce_stop(&mut self, slot: usize, now: Instant) -> Watermark {
        let watermark = self.intake.seal(slot, now);
        self.take_sealed(slot, now);
        watermark
    }

    /// Ends the partition's backoff, and the limit on its batches, if their time is up.
    pub fn lift_restraints(&mut self, slot: usize, now: Instant) {
        self[slot].retry_at.take_if(|at| *at <= now);
        if self[slot].limited_at.take_if(|at| *at + BATCH_LIMIT_MEMORY <= now).is_some() {
            self.intake.queue(slot).allow_batches_of(self.topic_of(slot).limits.batch);
        }
    }

    /// Fails the partition's batches that `must_fail` by the time at which they opened, unless they are stored. `cause`
    /// is given the partition's last error.
    pub fn fail_old(
        &mut self,
        slot: usize,
        must_fail: impl Fn(Instant) -> bool,
        cause: impl Fn(Option<Error>) -> Error,
        unfinished: Unfinished,
        now: Instant,
    ) {
        loop {
            let taken = self.intake.taken(slot);
            self.take_due(slot, &must_fail, now);
            let partition = &mut self.by_slot[slot];
            let last = partition.last_error().cloned();
            // Batches of different writers are not queued by age.
            let is_old = |batch: &Batch| batch.stored.is_none() && must_fail(batch.opened_at);
            partition.fail_where(is_old, || cause(last.clone()), &mut self.context);
            if self.intake.taken(slot) != taken {
                continue;
            }
            let must_abandon =
                unfinished == Unfinished::Abandon && self.intake.stalled_since(slot).is_some_and(&must_fail);
            let Some(abandoned) = must_abandon.then(|| self.intake.abandon(slot)).flatten() else { return };
            let error = DeliveryError::new(cause(Some(UNFINISHED)), false);
            partition.fail_at(partition.batches.len(), Contents::Abandoned(abandoned), error, &mut self.context);
        }
    }

    /// Fails all that the partition had accepted. It must have been closed, at the watermark `end`.
    pub fn fail_all(&mut self, slot: usize, end: Watermark, cause: impl Fn(Option<Error>) -> Error, now: Instant) {
        loop {
            self.fail_old(slot, |_| true, &cause, Unfinished::Abandon, now);
            if self.intake.taken(slot).includes(end) {
                return;
            }
            // Two senders have stopped at once, in steps where only the scheduler can hold them up.
            std::thread::sleep(Duration::from_millis(1));
            self.intake.catch_up(now);
        }
    }

    /// Fails every batch but those in flight, which are left to be answered so that none arrives after an abort.
    pub fn discard_unsent(&mut self, slot: usize, cause: &Error, now: Instant) {
        self.intake.seal(slot, now);
        self.take_sealed(slot, now);
        self.by_slot[slot].fail_where(|batch| batch.request.is_none(), || cause.clone(), &mut self.context);
    }

    #[inline]
    pub fn has_completed(&self) -> bool {
        !self.context.completed.is_empty()
    }

    /// Hands each batch that has got its outcome to `report`, with its partition and topic, and then frees it.
    #[inline]
    pub fn drain_completed(&mut self, mut report: impl FnMut(Completed, &Partition, &ShardTopic)) {
        for completed in self.context.completed.drain(..) {
            let partition = &mut self.by_slot[completed.slot];
            if let (Some(spooled), Contents::Batch(batch)) = (&mut partition.spooled, &completed.contents) {
                batch.number().into_iter().for_each(|number| spooled.list_through(number));
            }
            report(completed, partition, &self.topics[partition.topic]);
        }
        if self.handle.pool.starved() != 0 {
            self.handle.pool.clear_starved();
        }
    }
}

impl Deref for Partitions {
    type Target = [Partition];

    fn deref(&self) -> &[Partition] {
        &self.by_slot
    }
}

impl DerefMut for Partitions {
    fn deref_mut(&mut self) -> &mut [Partition] {
        &mut self.by_slot
    }
}
