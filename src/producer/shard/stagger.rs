//! Under `max.backlog.bytes`, puts partitions that fill together out of step.
//!
//! Keys fill the batches of all partitions at one rate. Left alone, those are all nearly full at the same moment, and
//! then queue up at once. Sealing the fullest a little early spreads their sizes, so that they hold far less.

use std::time::Duration;

use super::Shard;
use super::connections::BrokerConnections;
use super::partitions::Partitions;
use crate::runtime::Instant;

/// Open batches may hold this part of `batch.size` on average. Out of step, they are sealed at about twice that.
const AVERAGE_DIVISOR: usize = 3;
/// The least time between two measurements, for each partition. Each costs a cache line of the senders'.
const INTERVAL_EACH: Duration = Duration::from_micros(2);

#[derive(Default)]
pub(super) struct Stagger {
    /// Those to be sealed now, the fullest last.
    chosen: Vec<Candidate>,
    paused_until: Option<Instant>,
}

struct Candidate {
    slot: usize,
    opened_at: Instant,
    bytes: usize,
    percent_full: usize,
}

impl Stagger {
    /// Chooses the fullest open batches, until the rest are within their allowance.
    fn choose(&mut self, partitions: &Partitions, connections: &BrokerConnections, now: Instant) {
        if self.paused_until.is_some_and(|until| now < until) {
            return;
        }
        self.paused_until = Some(now + INTERVAL_EACH * partitions.len() as u32);
        let topics = || partitions.topics.iter().map(|topic| (topic.slots.len(), topic.shared.limits.batch));
        // With one whole batch more, a batch that fills alone is never touched.
        let mut allowance = topics().map(|(_, batch)| batch).max().unwrap_or(0);
        allowance += topics().map(|(count, batch)| count * (batch / AVERAGE_DIVISOR)).sum::<usize>();
        if partitions.handle().pool.used_bytes() <= allowance {
            return;
        }
        for slot in partitions.slots().filter(|&slot| may_seal_early(slot, partitions, connections, now)) {
            let batch = partitions.topic_of(slot).limits.batch.max(1);
            for (nth, (opened_at, bytes)) in partitions.intake.open_batches(slot).enumerate() {
                // Each writer has a batch of its own.
                allowance += if nth > 0 { batch / AVERAGE_DIVISOR } else { 0 };
                self.chosen.push(Candidate { slot, opened_at, bytes, percent_full: 100 * bytes / batch });
            }
        }
        self.chosen.sort_unstable_by_key(|it| it.percent_full);
        let mut bytes = 0;
        self.chosen.retain(|it| {
            bytes += it.bytes;
            bytes > allowance
        });
    }
}

/// Full batches are better for a spool, for a broker that is down, and for a far one, which gets only a few of them in
/// each round trip.
fn may_seal_early(slot: usize, partitions: &Partitions, connections: &BrokerConnections, now: Instant) -> bool {
    let partition = &partitions[slot];
    partition.spooled.is_none()
        && connections.answering(partition, now).is_some_and(|broker| !broker.is_bound_by_latency(now))
}

impl Shard {
    /// Does nothing unless senders have reached a threshold, which is when the memory in use may rise.
    pub(super) fn stagger_open_batches(&mut self, now: Instant) {
        if !self.handle.pool.backlog_limit.as_ref().is_some_and(|limit| limit.is_any_reached()) {
            return;
        }
        self.stagger.choose(&self.partitions, &self.connections, now);
        while let Some(Candidate { slot, opened_at, .. }) = self.stagger.chosen.pop() {
            self.partitions.take_due(slot, |at| at == opened_at, now);
            self.schedule(slot, now);
        }
    }
}
