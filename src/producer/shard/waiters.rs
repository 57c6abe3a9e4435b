//! Senders that wait for memory. Those that wait for one broker's share are served first in, first out.

use std::sync::Arc;

use crate::accumulator::{Account, Grant, Intake, Pool, SLAB_BYTES};
use crate::producer::error::Error;
use crate::producer::message::{Granted, MemoryRequest, ShardHandle};
use crate::producer::topic::Admission;
use crate::runtime::Instant;

struct Waiter {
    request: MemoryRequest,
    since: Instant,
}

impl Waiter {
    fn deadline(&self) -> Instant {
        let blocks_until = self.request.blocked_since + self.request.topic.policy.max_block;
        self.request.deadline.map_or(blocks_until, |deadline| deadline.min(blocks_until))
    }

    fn bytes(&self) -> usize {
        self.request.bytes + usize::from(self.request.has_tag) * SLAB_BYTES
    }

    /// Whether it waits for another sender, or for its topic's partitions, rather than for memory.
    fn is_blocked(&self, intake: &Intake) -> bool {
        let MemoryRequest { topic, slot, is_of_writer, .. } = &self.request;
        let is_paused = topic.unassigned.as_ref().is_some_and(|it| it.admission() == Admission::Paused);
        is_paused && topic.partition_count() == 0 || !is_of_writer && intake.queue(*slot).is_blocked()
    }

    fn grant(&self, pool: &Arc<Pool>, account: Account) -> Option<Granted> {
        let take = |bytes| Grant::take(pool, bytes, account);
        // A grant that is given back rings the doorbell, and the shard would never sleep.
        if self.request.has_tag && !pool.can_give(self.bytes(), account) {
            return None;
        }
        let tag_page = if self.request.has_tag { Some(take(SLAB_BYTES)?) } else { None };
        Some(Granted { record: take(self.request.bytes)?, tag_page })
    }

    fn refusal(&self, now: Instant) -> Error {
        let waited = self.request.topic.policy.max_block.min(now - self.request.blocked_since);
        let full = Error::BufferFull { waited, setting: "buffer.memory" };
        if self.request.deadline.is_some_and(|at| at <= now) {
            Error::Expired { last: Some(full.into()) }
        } else {
            full
        }
    }
}

#[derive(Default)]
pub(super) struct MemoryWaiters {
    /// Oldest first.
    waiters: Vec<Waiter>,
    /// The accounts that the pool has been told are awaited.
    awaited: u64,
    in_the_way: u64,
}

impl MemoryWaiters {
    pub fn add(&mut self, request: MemoryRequest, now: Instant) {
        self.waiters.push(Waiter { request, since: now });
    }

    /// They are answered with [`Error::Closed`].
    pub fn dismiss(&mut self) {
        self.waiters.clear();
    }

    /// The accounts whose batches hold the memory that is waited for.
    pub fn in_the_way(&self) -> u64 {
        self.in_the_way
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.waiters.iter().map(Waiter::deadline).min()
    }

    pub fn serve(&mut self, ShardHandle { pool, index, .. }: &ShardHandle, intake: &Intake, now: Instant) {
        let (mut lacking, mut held_back, mut answers) = (0, 0, Vec::new());
        self.in_the_way = 0;
        for waiter in std::mem::take(&mut self.waiters) {
            // The slot of a closed topic may be another's by now.
            if waiter.request.promise.is_unwanted() || waiter.request.topic.is_closed() {
                answers.push((waiter, Err(Error::TopicClosed)));
                continue;
            }
            let (account, is_blocked) = (intake.queue(waiter.request.slot).account(), waiter.is_blocked(intake));
            // A backlog may delay a send, but must not fail one for which there is memory.
            let is_held_back =
                pool.backlog_limit.as_ref().is_some_and(|it| it.holds_back(account) && now < waiter.deadline());
            let is_next = lacking & account.bit() == 0 && !is_blocked && !is_held_back;
            match is_next.then(|| waiter.grant(pool, account)).flatten() {
                Some(granted) => answers.push((waiter, Ok(granted))),
                None if waiter.deadline() <= now => {
                    let refusal = waiter.refusal(now);
                    answers.push((waiter, Err(refusal)));
                }
                // It must not bar the way to other partitions.
                None if is_blocked => self.waiters.push(waiter),
                None if is_held_back => {
                    held_back |= account.bit();
                    self.waiters.push(waiter);
                }
                None => {
                    lacking |= account.bit();
                    self.in_the_way |= pool.accounts_in_the_way(waiter.bytes(), account);
                    self.waiters.push(waiter);
                }
            }
        }
        // Before anyone wakes, or their next record would find the way still barred.
        let awaited = lacking | held_back;
        if std::mem::replace(&mut self.awaited, awaited) != awaited {
            pool.set_awaited(awaited);
        }
        for (Waiter { request, since }, answer) in answers {
            request.topic.metrics.shards[*index].memory_wait_us.add((now - since).as_micros() as u64);
            request.promise.keep(answer);
        }
    }
}
