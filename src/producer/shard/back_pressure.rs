//! The shard's half of `max.backlog.bytes`: holds senders back while full batches wait in a queue that moves.
//!
//! Such a *backlog* makes nothing arrive sooner, and pushes the pool's busy part out of the cache. A queue that has
//! stopped is another matter: outlasting that is what `buffer.memory` is for.

use std::time::{Duration, Instant};

use super::connections::BrokerConnections;
use super::partition::Partition;
use super::partitions::Partitions;
use crate::accumulator::{Account, Pool, Serial};
use crate::runtime::earliest;

/// A queue that has not moved for so long has stopped. It outlasts a broker's usual pauses.
const STOPPED_AFTER: Duration = Duration::from_secs(1);
/// After an outage the backlog is many times the limit. So that no wait is long, senders get a turn whenever this many
/// times the limit has drained.
const LIMITS_DRAINED_MAX: usize = 4;

#[derive(Default)]
pub(super) struct BackPressure {
    queues: Vec<Queue>,
    /// The accounts that are held back, and how many bytes each held when that began.
    holds: Vec<(Account, usize)>,
}

/// A partition that has had a batch waiting.
struct Queue {
    slot: usize,
    first_batch: Serial,
    /// When that was first seen at the front.
    moved_at: Instant,
}

/// What waits in one account's moving queues.
#[derive(Default)]
struct Backlog {
    /// Counted no further than the limit.
    bytes: usize,
    /// When the first of them will count as stopped.
    stops_at: Option<Instant>,
}

impl BackPressure {
    /// Call when a partition's queue has changed.
    pub fn note_change(&mut self, slot: usize, partition: &mut Partition, now: Instant) {
        if !partition.is_backlogged && has_backlog(partition) {
            partition.is_backlogged = true;
            self.queues.push(Queue { slot, first_batch: partition.batches[0].serial, moved_at: now });
        }
    }

    /// Call before the slots of a closed topic are used again.
    pub fn forget_removed(&mut self, partitions: &Partitions) {
        self.queues.retain(|queue| partitions[queue.slot].is_in_use);
    }

    /// Holds accounts back and releases them. Returns when to do so again, should nothing else happen.
    pub fn apply(
        &mut self,
        pool: &Pool,
        short_accounts: u64,
        partitions: &mut Partitions,
        connections: &BrokerConnections,
        now: Instant,
    ) -> Option<Instant> {
        let limit = pool.backlog_limit.as_ref()?;
        // One that has filled its share of the pool cannot reach its threshold.
        let accounts = limit.take_reached() | limit.held_back() | short_accounts;
        if accounts == 0 {
            return None;
        }
        self.refresh(partitions, now);
        let mut due = None;
        for account in Account::all_in(accounts) {
            let held = pool.held_bytes(account);
            let backlog = if held == 0 {
                Backlog::default()
            } else {
                self.backlog(account, limit.bytes(), partitions, connections, now)
            };
            let hold = self.holds.extract_if(.., |&mut (it, _)| it == account).next().map(|(_, held)| held);
            match room(limit.bytes(), backlog.bytes, hold.map(|then| then.saturating_sub(held))) {
                Some(room) => limit.release(account, held + room),
                None => {
                    self.holds.push((account, hold.unwrap_or(held)));
                    limit.hold_back(account);
                    due = earliest([due, backlog.stops_at]);
                }
            }
        }
        due
    }

    fn refresh(&mut self, partitions: &mut Partitions, now: Instant) {
        self.queues.retain_mut(|queue| {
            let partition = &mut partitions[queue.slot];
            partition.is_backlogged = has_backlog(partition);
            if let Some(first) = partition.batches.front().filter(|first| first.serial != queue.first_batch) {
                (queue.first_batch, queue.moved_at) = (first.serial, now);
            }
            partition.is_backlogged
        });
    }

    fn backlog(
        &self,
        account: Account,
        limit: usize,
        partitions: &Partitions,
        connections: &BrokerConnections,
        now: Instant,
    ) -> Backlog {
        let (mut queued, mut needed, mut stops_at) = (0, 0, None);
        for queue in self.queues.iter().filter(|queue| partitions.intake.queue(queue.slot).account() == account) {
            let partition = &partitions[queue.slot];
            let Some(broker) = partition.connection.map(|index| &connections[index]) else { continue };
            let unanswered_since = broker.requests.front().and_then(|request| request.sent_at);
            let queue_stops_at = queue.moved_at.min(unanswered_since.unwrap_or(now)) + STOPPED_AFTER;
            if queue_stops_at <= now || !broker.connection.is_ready() || partition.is_retrying() {
                continue;
            }
            stops_at = earliest([stops_at, Some(queue_stops_at)]);
            // A far broker answers in bursts, and then as much must be ready as was in flight.
            if !broker.pipelining.is_near(now) {
                needed = needed.max(broker.requests.iter().map(|request| request.bytes).sum());
            }
            for batch in partition.batches.iter().rev().take_while(|batch| batch.request.is_none()) {
                queued += batch.plain_bytes;
                if queued >= needed + limit {
                    return Backlog { bytes: limit, stops_at };
                }
            }
        }
        Backlog { bytes: queued.saturating_sub(needed), stops_at }
    }
}

/// How many more bytes an account may take before the next look, or `None` if its senders must wait. `drained` is what
/// it has given back since they began to, if they have.
fn room(limit: usize, backlog: usize, drained: Option<usize>) -> Option<usize> {
    match drained {
        // Half must go first, or they would be woken for every batch.
        Some(drained) if backlog > limit / 2 => (drained / LIMITS_DRAINED_MAX >= limit).then_some(limit / 2),
        _ => (backlog < limit).then(|| limit - backlog),
    }
}

/// A spool is there to take what the brokers cannot, so its partitions have none.
fn has_backlog(partition: &Partition) -> bool {
    partition.spooled.is_none() && partition.batches.back().is_some_and(|last| last.request.is_none())
}
