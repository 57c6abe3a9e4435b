//! The shard's half of `max.backlog.bytes`: holds senders back while sealed batches wait in a queue that moves.
//!
//! Such a *backlog* makes nothing arrive sooner, and pushes the pool's busy part out of the cache. A queue that has
//! stopped is another matter: outlasting that is what `buffer.memory` is for.

use std::time::Duration;

use super::connections::{BrokerConnections, STOPPED_AFTER};
use super::partition::Partition;
use super::partitions::Partitions;
use super::request::Request;
use crate::accumulator::{Account, Pool, Serial};
use crate::runtime::Instant;

/// After an outage the backlog is many times the limit. Senders get a turn this often while it shrinks.
const HOLD_MAX: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct BackPressure {
    queues: Vec<Queue>,
    /// The accounts that are held back, and until when at the latest.
    holds: Vec<(Account, Instant)>,
}

/// A partition that has had a batch waiting.
struct Queue {
    slot: usize,
    first_batch: Serial,
    /// When that was first seen at the front.
    moved_at: Instant,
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
        let accounts = limit.take_due() | short_accounts;
        if accounts == 0 {
            return None;
        }
        self.refresh(partitions, now);
        for account in Account::all_in(accounts).filter(|&it| limit.holds_back(it) || pool.held_bytes(it) > 0) {
            let backlog = self.backlog(account, limit.bytes, partitions, connections, now);
            let room = match self.holds.extract_if(.., |&mut (it, _)| it == account).next() {
                // Half must go first, or the senders would be woken for every batch.
                Some((_, until)) if backlog > limit.bytes / 2 && now < until => Err(until),
                Some(_) => Ok(limit.bytes - backlog.min(limit.bytes / 2)),
                None if backlog >= limit.bytes => Err(now + HOLD_MAX),
                None => Ok(limit.bytes - backlog),
            };
            match room {
                Ok(room) => limit.release(account, pool.held_bytes(account).saturating_add(room)),
                Err(until) => {
                    self.holds.push((account, until));
                    limit.hold_back(account);
                }
            }
        }
        self.holds.iter().map(|&(_, until)| until).min()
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

    /// The bytes that wait in the account's moving queues, counted no further than `limit`.
    fn backlog(
        &self,
        account: Account,
        limit: usize,
        partitions: &Partitions,
        connections: &BrokerConnections,
        now: Instant,
    ) -> usize {
        let is_ours = |slot| partitions.intake.queue(slot).account() == account;
        // A far broker answers in bursts, and then as much must be ready as was in flight.
        let in_flight = connections.iter().filter(|it| it.is_bound_by_latency(now)).flat_map(|it| &it.requests);
        let needed: usize =
            in_flight.filter(|it| it.slot_at(0).is_some_and(is_ours)).map(Request::uncompressed_bytes).sum();
        let mut queued: usize = 0;
        for queue in self.queues.iter().filter(|queue| now < queue.moved_at + STOPPED_AFTER && is_ours(queue.slot)) {
            let partition = &partitions[queue.slot];
            if connections.answering(partition, now).is_none() {
                continue;
            }
            for batch in partition.batches.iter().rev().take_while(|batch| batch.request.is_none()) {
                queued += batch.plain_bytes;
                if queued.saturating_sub(needed) >= limit {
                    return limit;
                }
            }
        }
        queued.saturating_sub(needed)
    }
}

/// A spool is there to take what the brokers cannot, so its partitions have none.
fn has_backlog(partition: &Partition) -> bool {
    partition.spooled.is_none() && partition.batches.back().is_some_and(|last| last.request.is_none())
}
