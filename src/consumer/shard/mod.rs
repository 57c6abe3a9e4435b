//! A shard, as a state machine: it fetches its partitions into its pool, and unpacks them for the user.
//!
//! A fetch goes out only if the pool has room for its reply, so a socket is never left unread, and a user who holds
//! memory stops the fetching.

mod chunk;
mod partition;
mod partitions;
mod session;
mod source;
#[cfg(test)]
mod tests;
mod unpacker;

use std::sync::Arc;

use partition::Partition;
use partitions::Partitions;
use source::{Awaited, Source};
use unpacker::{Step, Unpacker};

use super::message::{ToControl, ToShard, UserInbox};
use super::settings::ConsumerSettings;
use crate::client::{Cause, ConnectionError, Connector, FAILOVER_TIMEOUT};
use crate::protocol::{Malformed, Reply};
use crate::runtime::sync::{Mailbox, WakeOn};
use crate::runtime::{BufferPool, Event, Instant, Io, Machine, Sleep, SocketId, earliest};

pub(super) struct Shard {
    settings: Arc<ConsumerSettings>,
    connector: Connector,
    mailbox: Arc<Mailbox<ToShard>>,
    control: Arc<Mailbox<ToControl>>,
    rng: fastrand::Rng,
    partitions: Partitions,
    sources: Vec<Source>,
    /// The source that gets the next memory to come free.
    next_source: usize,
    replies: BufferPool,
}

impl Machine for Shard {
    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io) {
        let (index, batch_max_bytes) = (socket.connection, self.settings.batch_max_bytes);
        let Source { connection, awaited, round_trip, suspect_at, .. } = &mut self.sources[index];
        let buffer_for = |announced: usize| {
            let Some(Awaited::Fetch { reply_bytes, length, sent_at, .. }) = awaited else {
                return self.replies.take(0);
            };
            (*length, *suspect_at) = (Some(announced), None);
            *round_trip = round_trip.iter().copied().chain([now - *sent_at]).min();
            // Of a reply that is too large, the start is kept, which says whose batch is to blame.
            self.replies.take(if announced > *reply_bytes + batch_max_bytes { *reply_bytes } else { announced })
        };
        let handled = connection.handle_with_buffers((socket, event), buffer_for, now, io);
        if let Err(error) = handled.and_then(|()| self.read_reply(index, now, io)) {
            self.lose_connection(index, error, now);
        }
    }

    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Sleep> {
        for message in self.mailbox.drain() {
            match message {
                ToShard::Start { reading, partition, start, position } => {
                    self.partitions.start(Partition::new(partition, reading, start, position))
                }
                ToShard::Stop { slot } => self.partitions.stop(slot),
                ToShard::Layout(layout) => self.partitions.set_layout(layout),
                ToShard::Close => {
                    self.sources.iter_mut().for_each(|source| source.connection.close(io));
                    return None;
                }
            }
        }
        let step = self.partitions.unpacker.step();
        let mut until = self.route(now);
        let mut needs_memory = step == Step::NeedsMemory;
        let (first, count) = (self.next_source, self.sources.len());
        for index in (first..first + count).map(|index| index % count) {
            let due = self.drive(index, &mut needs_memory, now, io).unwrap_or_else(|error| {
                self.lose_connection(index, error, now);
                Some(now)
            });
            until = earliest([until, due, self.sources[index].connection.deadline()]);
        }
        if std::mem::take(&mut self.partitions.wants_metadata) {
            self.control.post(ToControl::RefreshMetadata);
        }
        if let Some(warning) = self.partitions.warning.take() {
            self.control.post(ToControl::Warn(warning));
        }
        let has_work = step == Step::Unfinished || self.partitions.has_changes();
        // A dropped buffer rings lazily.
        let wake_on = if needs_memory { WakeOn::AnyWork } else { WakeOn::UrgentWork };
        Some(Sleep { until: if has_work { Some(now) } else { until }, wake_on })
    }

    fn stop(&mut self, _is_orderly: bool, _now: Instant) {
        self.mailbox.close();
        self.control.post(ToControl::ShardStopped);
    }
}

impl Shard {
    pub fn new(
        settings: Arc<ConsumerSettings>,
        connector: Connector,
        (mailbox, control, user): (Arc<Mailbox<ToShard>>, Arc<Mailbox<ToControl>>, Arc<UserInbox>),
        [replies, decompressed]: [BufferPool; 2],
        mut rng: fastrand::Rng,
    ) -> Self {
        let partitions = Partitions::new(settings.clone(), Unpacker::new(&settings, decompressed, user), rng.fork());
        Self { settings, connector, mailbox, control, rng, partitions, sources: Vec::new(), next_source: 0, replies }
    }

    fn route(&mut self, now: Instant) -> Option<Instant> {
        let layout = self.partitions.layout.clone();
        self.partitions.route(now, |node, slot, question| {
            if self.sources.iter().all(|source| source.node != node)
                && let Some(address) = layout.brokers.get(&node)
            {
                let connection = self.connector.connection(self.sources.len(), address.clone(), &mut self.rng);
                self.sources.push(Source::new(node, connection));
            }
            self.sources.iter_mut().filter(|source| source.node == node).for_each(|source| source.set(slot, question));
        })
    }

    /// Sends a source its next request, if it can take one. Returns when to look again.
    fn drive(
        &mut self,
        index: usize,
        needs_memory: &mut bool,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<Instant>, ConnectionError> {
        let source = &mut self.sources[index];
        source.connection.handle_time(now, io)?;
        if let Some(address) = self.partitions.layout.brokers.get(&source.node)
            && address != source.connection.address()
        {
            source.connection.close(io);
            source.connection.set_address(address.clone());
            source.session.restart();
            source.awaited = None;
        }
        if !source.is_needed() {
            source.suspect_at = None;
            return Ok(None);
        }
        self.partitions.wants_metadata |= source.suspect_at.take_if(|at| *at <= now).is_some();
        source.retry_at.take_if(|at| *at <= now);
        let retry_at = source.retry_at.or_else(|| source.connection.open(now, io));
        if source.awaited.is_none() && retry_at.is_none() && source.connection.can_send() {
            source.suspect_at = None;
            if source.has_lookups() {
                source.look_up(&mut self.partitions, &self.settings, now, io)?;
            } else if let Some(limit) = self.room_for_reply(index) {
                self.sources[index].fetch(limit, &self.partitions, &self.settings, now, io)?;
                self.next_source = index + 1;
            } else {
                *needs_memory = true;
                return Ok(None);
            }
        }
        let suspect_at =
            self.sources[index].suspect_at.get_or_insert(now + self.settings.fetch_max_wait + FAILOVER_TIMEOUT);
        Ok(earliest([retry_at, Some(*suspect_at)]))
    }

    /// How many bytes the next fetch may ask for. Idle brokers' waiting fetches leave more than half to the others.
    fn room_for_reply(&mut self, index: usize) -> Option<usize> {
        let (capacity, busy) = (self.replies.capacity(), self.sources.iter().filter(|it| it.is_needed()).count());
        let wanted = self.settings.fetch_max_bytes.min(self.sources[index].useful_bytes(&self.settings));
        let limit = wanted.min(capacity / (2 * busy + 2));
        let promised: usize = self.sources.iter().map(Source::promised_bytes).sum();
        (self.replies.used() + promised + limit <= capacity).then_some(limit)
    }

    fn read_reply(&mut self, index: usize, now: Instant, io: &mut Io) -> Result<(), ConnectionError> {
        while let Some(reply) = self.sources[index].connection.next_reply(now, io)? {
            self.handle_reply(index, reply, now)
                .map_err(|cause| self.sources[index].connection.fail(cause, now, io))?;
        }
        Ok(())
    }

    fn handle_reply(&mut self, index: usize, reply: Reply, now: Instant) -> Result<(), Malformed> {
        let source = &mut self.sources[index];
        match source.awaited.take().ok_or(Malformed("nothing was asked"))? {
            Awaited::Lookups(asked) => self.partitions.handle_lookups(reply, asked, now)?,
            Awaited::Fetch { reply_bytes, length, .. } => {
                let is_cut = length > Some(reply_bytes + self.settings.batch_max_bytes);
                if let Some(code) = self.partitions.handle_fetch(reply, is_cut, &mut source.session, now)? {
                    tracing::debug!("broker {} answered a fetch with {code}", source.connection.address());
                    source.retry_at = Some(now + self.settings.client.retry_backoff.pause(1, &mut self.rng));
                }
            }
        }
        Ok(())
    }

    fn lose_connection(&mut self, index: usize, error: ConnectionError, now: Instant) {
        let source = &mut self.sources[index];
        let was_asked = source.awaited.take().is_some();
        source.session.restart();
        source.session.slots().for_each(|slot| self.partitions.return_to_leader(slot, now));
        if source.is_needed() && (was_asked || !matches!(error.cause(), Cause::Lost(_))) {
            self.control.post(ToControl::ConnectionFailed(error));
        }
    }
}
