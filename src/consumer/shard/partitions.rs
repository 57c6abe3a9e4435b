//! A shard's partitions, and what brokers' answers do to them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ListOffsetsRequest, OffsetForLeaderEpochRequest};
use uuid::Uuid;

use super::chunk::Chunk;
use super::partition::{Need, Partition, Question};
use super::session::FetchSession;
use super::unpacker::Unpacker;
use crate::consumer::error::PartitionErrorKind::{OutOfRange, TooLarge};
use crate::consumer::message::{Delivery, Layout};
use crate::consumer::partition::{Position, Start, TopicPartition};
use crate::consumer::settings::{ConsumerSettings, Isolation};
use crate::protocol::batch::fetched::FetchedBatch;
use crate::protocol::fetch::{FetchReply, PartitionData, TopicKey};
use crate::protocol::{ErrorCode, Malformed, Reply};
use crate::runtime::Instant;

/// An error that a partition has had this often in a row is logged, but no more than one in this time.
const FAILURES_TO_WARN: u32 = 3;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Partitions {
    settings: Arc<ConsumerSettings>,
    rng: fastrand::Rng,
    by_slot: BTreeMap<usize, Partition>,
    /// By topic and number.
    slots: HashMap<Box<[u8]>, BTreeMap<i32, usize>>,
    /// Of the topics that have been asked about by id.
    names: HashMap<Uuid, Arc<str>>,
    pub layout: Arc<Layout>,
    /// The slots whose question may have changed.
    changed: Vec<usize>,
    timers: BTreeSet<(Instant, usize)>,
    pub wants_metadata: bool,
    pub warning: Option<String>,
    warned_at: Option<Instant>,
    /// Everything for the user passes through it, and so stays in order.
    pub unpacker: Unpacker,
}

impl Partitions {
    pub fn new(settings: Arc<ConsumerSettings>, unpacker: Unpacker, rng: fastrand::Rng) -> Self {
        let (by_slot, slots, names, layout, changed, timers) = Default::default();
        Self {
            settings,
            rng,
            by_slot,
            slots,
            names,
            layout,
            changed,
            timers,
            wants_metadata: false,
            warning: None,
            warned_at: None,
            unpacker,
        }
    }

    pub fn name(&self, slot: usize) -> &TopicPartition {
        &self.by_slot[&slot].name
    }

    pub fn start(&mut self, mut partition: Partition) {
        let (name, slot) = (&partition.name, partition.reading.slot);
        self.slots.entry(name.topic.as_bytes().into()).or_default().insert(name.partition as i32, slot);
        if let Some(earlier) = self.by_slot.get(&slot) {
            partition.succeed(earlier);
            self.unpacker.discard(slot);
        }
        self.by_slot.insert(slot, partition);
        self.follow_layout(slot);
    }

    pub fn stop(&mut self, slot: usize) {
        self.unpacker.discard(slot);
        self.update(slot, |partition| {
            partition.stop();
            None
        });
    }

    pub fn set_layout(&mut self, layout: Arc<Layout>) {
        self.layout = layout;
        self.by_slot.keys().copied().collect::<Vec<_>>().into_iter().for_each(|slot| self.follow_layout(slot));
    }

    pub fn skip_validation(&mut self, slot: usize) {
        let reset = self.settings.offset_reset;
        self.update(slot, |partition| partition.validate(None, reset));
    }

    /// For a partition whose broker cannot be reached.
    pub fn return_to_leader(&mut self, slot: usize, now: Instant) {
        if self.by_slot[&slot].follower.is_some() {
            self.retry(slot, now);
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Tells `list` of each question that a node has gained or lost. Returns when to call again.
    pub fn route(&mut self, now: Instant, mut list: impl FnMut(i32, usize, Option<Question>)) -> Option<Instant> {
        while let Some(&(_, slot)) = self.timers.first().filter(|&&(at, _)| at <= now) {
            self.timers.pop_first();
            self.update(slot, |partition| {
                partition.retry_at.take_if(|at| *at <= now);
                partition.follower.take_if(|(_, until)| *until <= now);
                None
            });
        }
        for slot in self.changed.drain(..) {
            let Some(partition) = self.by_slot.get_mut(&slot) else { continue };
            let question = partition.question();
            let node = question.map(|question| question.node);
            if let Some(former) = std::mem::replace(&mut partition.listed_at, node).filter(|&it| Some(it) != node) {
                list(former, slot, None);
            }
            node.into_iter().for_each(|node| list(node, slot, question));
            self.wants_metadata |= partition.needs_leader();
        }
        self.timers.first().map(|&(at, _)| at)
    }

    /// Takes in the reply to ListOffsets or OffsetForLeaderEpoch.
    pub fn handle_lookups(
        &mut self,
        reply: Reply,
        asked: BTreeMap<usize, Question>,
        now: Instant,
    ) -> Result<(), Malformed> {
        let mut answers = BTreeMap::new();
        let mut note = |topic: &str, index, code, offset, epoch| {
            let answer = Position { epoch, ..Position::at(offset) };
            answers.extend(self.slot_of(topic.as_bytes(), index).map(|slot| (slot, (ErrorCode::new(code), answer))));
        };
        if reply.key == ApiKey::ListOffsets {
            for topic in reply.decode::<ListOffsetsRequest>()?.topics {
                for it in topic.partitions {
                    note(&topic.name, it.partition_index, it.error_code, it.offset, it.leader_epoch);
                }
            }
        } else {
            for topic in reply.decode::<OffsetForLeaderEpochRequest>()?.topics {
                for it in topic.partitions {
                    note(&topic.topic, it.partition, it.error_code, it.end_offset, it.leader_epoch);
                }
            }
        }
        let reset = self.settings.offset_reset;
        for (slot, question) in asked {
            match (answers.remove(&slot), question.need) {
                _ if self.by_slot[&slot].question() != Some(question) => {}
                (None, _) => self.retry(slot, now),
                (Some((Some(code), _)), _) => self.handle_error(slot, code, now),
                (Some((_, end)), Need::EpochEnd(_)) => self.update(slot, |it| it.validate(Some(end), reset)),
                (Some((_, Position { offset: ..0, .. })), Need::Offset(..0)) => self.retry(slot, now),
                (Some((_, found)), _) => self.update(slot, |partition| partition.locate(found)),
            }
        }
        Ok(())
    }

    /// Returns the error of the request as a whole. `is_cut` says that the reply was too long to keep all of it.
    pub fn handle_fetch(
        &mut self,
        reply: Reply,
        is_cut: bool,
        session: &mut FetchSession,
        now: Instant,
    ) -> Result<Option<ErrorCode>, Malformed> {
        let mut first_with_records = None;
        let decoded = FetchReply::decode(&reply.body, reply.version, |topic, data| {
            let name = match topic {
                TopicKey::Name(name) => Some(name),
                TopicKey::Id(id) => self.names.get(&id).map(|name| name.as_bytes()),
            };
            let Some(slot) = name.and_then(|name| self.slot_of(name, data.index)) else { return };
            let is_first = !data.records.is_empty() && *first_with_records.get_or_insert(slot) == slot;
            match session.asked(slot).filter(|&asked| self.by_slot[&slot].question() == Some(asked)) {
                Some(_) if data.is_cut && is_cut && is_first => self.refuse_oversized(slot, data.records),
                Some(asked) if !data.is_cut => self.handle_data(slot, asked.node, data, &reply.body, now),
                _ => {}
            }
        });
        match decoded {
            Ok(FetchReply { error: None, session_id }) => session.note_reply(session_id, first_with_records),
            Ok(FetchReply { error, .. }) => {
                session.restart();
                return Ok(error);
            }
            Err(_) if is_cut && first_with_records.is_some() => session.restart(),
            Err(malformed) => return Err(malformed),
        }
        Ok(None)
    }

    fn handle_data(&mut self, slot: usize, node: i32, data: PartitionData<'_>, reply: &Bytes, now: Instant) {
        let Some(partition) = self.by_slot.get_mut(&slot) else { return };
        if let Some(code) = data.error {
            return self.handle_error(slot, code, now);
        }
        partition.unconfirmed = None;
        match data.preferred_replica.filter(|&replica| replica != node) {
            Some(replica) if self.layout.brokers.contains_key(&replica) => {
                let until = now + self.settings.client.metadata_max_age;
                partition.follower = Some((replica, until));
                self.timers.insert((until, slot));
            }
            Some(_) if data.records.is_empty() => return self.retry(slot, now),
            _ => partition.failures = 0,
        }
        let reads_committed = self.settings.isolation == Isolation::ReadCommitted;
        let end = if reads_committed { data.last_stable_offset } else { -1 };
        let end = if end < 0 { data.high_watermark } else { end };
        let is_new_end = end >= 0 && partition.end.replace(end) != Some(end);
        if is_new_end || !data.records.is_empty() {
            // One byte is no batch, but unlike none it keeps the reply charged until the user has heard of the end.
            let records = if data.records.is_empty() { reply.slice(..1) } else { reply.slice_ref(data.records) };
            let aborted = if reads_committed { data.aborted } else { Vec::new() };
            let chunk = Chunk::new(partition, node, records, aborted, end);
            // The next fetch goes out before this one's batches are checked. A bad one stops the partition anyway.
            match chunk.claimed_end() {
                Some(position) => partition.position = position,
                None => partition.stop(),
            }
            self.unpacker.push_chunk(chunk);
        }
        self.changed.push(slot);
    }

    fn refuse_oversized(&mut self, slot: usize, start: &[u8]) {
        let kind = TooLarge(self.settings.batch_max_bytes);
        self.update(slot, |partition| {
            let next = FetchedBatch::start_of(start).map_or(0, FetchedBatch::next_offset);
            Some(partition.fail(kind, Start::Offset(next.max(partition.position.offset.saturating_add(1)))))
        });
    }

    fn handle_error(&mut self, slot: usize, code: ErrorCode, now: Instant) {
        let (partition, reset) = (&self.by_slot[&slot], self.settings.offset_reset);
        tracing::debug!("{}: the broker answered {code}", partition.name);
        if partition.failures >= FAILURES_TO_WARN && self.warned_at.is_none_or(|at| at + WARNING_INTERVAL <= now) {
            let warning = format!("{}: the broker keeps answering {code}", partition.name);
            (self.warning, self.warned_at) = (Some(warning), Some(now));
        }
        match code {
            // A follower may only lag, so it is the leader's word that counts.
            _ if partition.follower.is_some() => self.retry(slot, now),
            ErrorCode::OFFSET_OUT_OF_RANGE => self.update(slot, |partition| partition.lose_position(OutOfRange, reset)),
            ErrorCode::UNKNOWN_SERVER_ERROR => self.retry(slot, now),
            _ if code.is_retriable() && code != ErrorCode::CORRUPT_MESSAGE => self.retry(slot, now),
            _ => self.update(slot, |partition| Some(partition.refuse(code))),
        }
    }

    fn retry(&mut self, slot: usize, now: Instant) {
        let Some(partition) = self.by_slot.get_mut(&slot) else { return };
        partition.failures += 1;
        let at = now + self.settings.client.retry_backoff.pause(partition.failures, &mut self.rng);
        (partition.retry_at, partition.follower, self.wants_metadata) = (Some(at), None, true);
        self.timers.insert((at, slot));
        self.changed.push(slot);
    }

    fn follow_layout(&mut self, slot: usize) {
        let (layout, reset) = (self.layout.clone(), self.settings.offset_reset);
        self.update(slot, |partition| partition.follow(&layout, reset));
        let Partition { name, position, .. } = &self.by_slot[&slot];
        self.names.entry(position.topic_id).or_insert_with(|| name.topic.clone());
    }

    fn update(&mut self, slot: usize, change: impl FnOnce(&mut Partition) -> Option<Delivery>) {
        let Some(partition) = self.by_slot.get_mut(&slot) else { return };
        if let Some(delivery) = change(partition) {
            self.unpacker.push(partition.reading, delivery);
        }
        self.changed.push(slot);
    }

    fn slot_of(&self, topic: &[u8], index: i32) -> Option<usize> {
        self.slots.get(topic)?.get(&index).copied()
    }
}
