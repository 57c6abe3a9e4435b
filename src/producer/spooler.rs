//! The spool's thread. It alone waits for the disk, so a slow one holds up no shard; and it serves all shards, so their
//! batches share each sync.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::client::Connector;
use crate::producer::health::{FAULT_MEMORY, Fault, SharedStatus, lasting_at};
use crate::producer::message::spool::{Load, Move, SpoolReply, SpoolRequest, ToSpooler};
use crate::producer::message::{Shards, ToControl, ToShard};
use crate::producer::metrics::SpoolMetrics;
use crate::producer::topic::UNASSIGNED;
use crate::runtime::clock::WallClock;
use crate::runtime::sync::{Mailbox, WakeOn};
use crate::runtime::{Event, Instant, Io, Machine, Sleep, SocketId};
use crate::spool::{Entries, PartitionId, SpoolError, Store};

/// Each loaded entry costs more memory than its bytes.
const LOADED_ENTRIES_MAX: usize = 64;

pub(super) struct Spooler {
    /// `None` once it is closed.
    pub store: Option<Store>,
    /// Each shard's entries that have been written, and are synced in the next turn.
    pub unsynced: Vec<(usize, Entries)>,
    pub limit: u64,
    pub mailbox: Arc<Mailbox<ToSpooler>>,
    pub shards: Shards,
    pub control: Arc<Mailbox<ToControl>>,
    pub connector: Connector,
    pub status: Arc<SharedStatus>,
    pub clock: WallClock,
}

impl Machine for Spooler {
    fn handle(&mut self, _: SocketId, _: Event<'_>, _: Instant, _: &mut Io) {}

    fn poll(&mut self, now: Instant, _: &mut Io) -> Option<Sleep> {
        let mut store = self.store.take()?;
        self.finish_writes(&mut store, now);
        let messages = self.mailbox.drain();
        // Any sequence in those messages was given by this cluster.
        self.connector.cluster_id.first_seen().into_iter().for_each(|id| store.set_cluster(id));
        let (mut writes, mut loads, mut is_closing) = (Vec::new(), Vec::new(), false);
        let mut topics_with_entries = None;
        for message in messages {
            match message {
                ToSpooler::Request(shard, SpoolRequest::Attach(slot, partition)) => {
                    let assigned = || store.partitions().filter(|(it, _)| it.index != UNASSIGNED);
                    let topics = topics_with_entries
                        .get_or_insert_with(|| BTreeSet::from_iter(assigned().map(|(it, _)| it.topic.clone())));
                    let reply =
                        SpoolReply::Attached(slot, store.waiting(&partition), topics.contains(&partition.topic));
                    self.reply(shard, reply);
                }
                ToSpooler::Request(shard, SpoolRequest::Write(checkpoints, entries)) => {
                    checkpoints.into_iter().for_each(|(partition, it)| store.set_checkpoint(&partition, it));
                    store.expect(&entries);
                    writes.push((shard, entries));
                }
                ToSpooler::Request(shard, SpoolRequest::Load(load)) => loads.push((shard, load)),
                ToSpooler::Request(shard, SpoolRequest::Move(request)) => self.replace(&mut store, shard, request, now),
                ToSpooler::Close => is_closing = true,
            }
        }
        let saved = if writes.is_empty() { Ok(()) } else { store.save() };
        loads.into_iter().for_each(|(shard, load)| self.load(&mut store, shard, load, now));
        if !writes.is_empty() {
            self.start_writes(&mut store, writes, saved, now);
        }
        if is_closing {
            self.finish_writes(&mut store, now);
            _ = self.noting_fault(store.close(), now);
            return None;
        }
        self.store = Some(store);
        Some(Sleep { until: (!self.unsynced.is_empty()).then_some(now), wake_on: WakeOn::AnyWork })
    }

    fn stop(&mut self, is_orderly: bool, _: Instant) {
        self.mailbox.close();
        self.store = None;
        self.control.post(ToControl::SpoolerStopped { is_orderly });
    }
}

impl Spooler {
    fn start_writes(
        &mut self,
        store: &mut Store,
        mut writes: Vec<(usize, Entries)>,
        saved: Result<(), SpoolError>,
        now: Instant,
    ) {
        // The shards send, and stage their next writes, while this thread waits for the disk and needs no core.
        writes.iter().filter(|_| saved.is_ok()).for_each(|&(shard, _)| self.reply(shard, SpoolReply::Saved));
        let mut all: Vec<_> = writes.iter_mut().map(|(_, entries)| entries).collect();
        match saved.and_then(|()| store.start_append(&mut all)) {
            Ok(()) => self.unsynced = writes,
            failed => self.answer_writes(store, writes, failed, now),
        }
    }

    fn finish_writes(&mut self, store: &mut Store, now: Instant) {
        let writes = std::mem::take(&mut self.unsynced);
        if !writes.is_empty() {
            let synced = store.finish_append(&Vec::from_iter(writes.iter().map(|(_, entries)| entries)));
            self.answer_writes(store, writes, synced, now);
        }
    }

    fn answer_writes(
        &self,
        store: &mut Store,
        writes: Vec<(usize, Entries)>,
        written: Result<(), SpoolError>,
        now: Instant,
    ) {
        let written = self.noting_fault(written, now);
        store.stop_expecting();
        self.publish(store);
        let file_bytes = store.file_bytes();
        for (shard, entries) in writes {
            // A write of checkpoints alone has no part in another shard's lack of room.
            let result = if entries.is_empty() && store.is_saved() { Ok(()) } else { written.clone() };
            self.reply(shard, SpoolReply::Written { result, entries, file_bytes });
        }
    }

    fn load(&self, store: &mut Store, shard: usize, load: Load, now: Instant) {
        let (mut count, mut total) = (0, 0);
        let wants = |number, bytes| {
            (count, total) = (count + 1, total + bytes);
            count == 1 || number < load.needed_before || total <= load.bytes_max && count <= LOADED_ENTRIES_MAX
        };
        let loaded = store.load(&load.partition, load.numbers.clone(), wants);
        self.reply(shard, SpoolReply::Loaded(load.slot, self.noting_fault(loaded, now)));
    }

    /// The copies' shards hear of them before any sender can see their partitions.
    fn replace(&self, store: &mut Store, shard: usize, request: Move, now: Instant) {
        let Move { slot, topic, checkpoint, mut copies, signals } = request;
        let source = PartitionId { topic: topic.name.clone(), index: UNASSIGNED };
        let moved = self.noting_fault(store.replace(&source, checkpoint, &mut copies), now);
        for (head, signal) in copies.heads().zip(signals).filter(|_| moved.is_ok()) {
            let (index, number, opened_at) = (head.partition.index, head.number, head.opened_at);
            let slot = topic.queues[index].slot();
            self.reply(topic.shard_of(index), SpoolReply::Added { slot, number, opened_at, signal });
        }
        self.publish(store);
        self.reply(shard, SpoolReply::Moved(slot, moved));
    }

    fn reply(&self, shard: usize, reply: SpoolReply) {
        self.shards[shard].mailbox.post(ToShard::Spool(reply));
    }

    pub fn publish(&self, store: &Store) {
        let usage = store.usage();
        let (batches, records, damaged) = (usage.waiting.batches, usage.waiting.records, usage.damaged);
        let (bytes, bytes_limit) = (usage.file_bytes, self.limit);
        let metrics = SpoolMetrics { bytes, bytes_limit, batches, records, oldest_record_us: 0, damaged };
        self.status.lock().spooled = Some((metrics, usage.waiting.oldest.map(|it| self.clock.instant_at(it))));
    }

    /// Tells the health of a failure, and the log of the first in a row.
    fn noting_fault<T>(&self, result: Result<T, SpoolError>, now: Instant) -> Result<T, SpoolError> {
        result.inspect_err(|error| {
            let mut status = self.status.lock();
            let since = status.spool_fault.as_ref().and_then(|fault| lasting_at(fault, now)).map(|fault| fault.since);
            let fault = Fault { since: since.unwrap_or(now.into()), cause: error.clone().into() };
            status.spool_fault = Some((fault, Some(now + FAULT_MEMORY)));
            drop(status);
            if since.is_none() {
                tracing::warn!("{error}");
            }
        })
    }
}
