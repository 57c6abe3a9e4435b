//! Picks a record's partition, once, and claims its place there.

use super::Topic;
use super::write::Refused;
use crate::accumulator::{Account, Claim, Entry, Refusal, Spare};
use crate::batch::Placement;
use crate::config::{KeyHash, Keyless};
use crate::error::Error;
use crate::partition::{Lane, hash_key};
use crate::runtime::context;

/// When its own partition has no memory, a record without a key tries this many of the next ones. Neighbours are on
/// other shards and, as a rule, other brokers.
const NEIGHBOURS_TRIED: u32 = 8;

type Routed<'a> = Result<(u32, Claim<'a>), Refused>;

/// How a record's partition is found. It is settled once for each send, so a user's partitioner runs once.
#[derive(Clone, Copy)]
pub(super) enum Choice<'a> {
    Partition(u32),
    InTurn,
    Sticky(&'a Lane),
}

impl Topic {
    #[inline(always)]
    pub(super) fn choose(&self, named: Option<u32>, key: Option<&[u8]>) -> Result<Choice<'_>, Error> {
        let (table, config) = (&*self.table, &*self.core.config);
        let partitions = table.partition_count();
        let named = named.or_else(|| self.core.partitioner.as_ref()?.partition(&table.name, key, partitions));
        let key = match key {
            _ if config.keyless == Keyless::HashAsEmpty => Some(key.unwrap_or_default()),
            Some([]) if config.key_hash == KeyHash::Crc32 => None,
            key => key,
        };
        match named.or_else(|| Some(hash_key(config.key_hash, key?)? % partitions)) {
            Some(partition) if partition < partitions => Ok(Choice::Partition(partition)),
            Some(partition) => Err(Error::InvalidPartition { topic: table.name.clone(), partition, partitions }),
            None if config.keyless == Keyless::RoundRobin => Ok(Choice::InTurn),
            None => Ok(Choice::Sticky(table.chooser.lane(context::shard_of(self.core.id), context::thread_number()))),
        }
    }

    /// The usual case of [`Self::claim`]: the partition is known, and the record fits the slab that is being filled.
    #[inline(always)]
    pub(super) fn claim_quickly(&self, choice: Choice<'_>, entry: Entry) -> Option<(u32, Claim<'_>)> {
        let partition = match choice {
            Choice::Partition(partition) => partition,
            Choice::Sticky(lane) => lane.current().0,
            Choice::InTurn => return None,
        };
        let claim = self.table.queues.get(partition as usize)?.claim_in_tail(entry)?;
        if let Choice::Sticky(lane) = choice {
            lane.add(claim.placement.record_bytes());
        }
        Some((partition, claim))
    }

    pub(super) fn claim(&self, choice: Choice<'_>, entry: Entry) -> Routed<'_> {
        match choice {
            Choice::Partition(partition) => self.claim_plainly(partition, entry),
            Choice::InTurn => self.claim_in_turn(self.table.partition_count(), entry),
            Choice::Sticky(lane) => self.claim_stickily(lane, self.table.partition_count(), entry),
        }
    }

    pub(super) fn claim_on(&self, partition: u32, entry: Entry, spare: &mut Spare<'_>) -> Result<Claim<'_>, Refused> {
        self.table.queue(partition).claim(entry, spare).map_err(|refusal| refused(refusal, partition, entry))
    }

    fn try_claim(&self, partition: u32, entry: Entry) -> Result<Claim<'_>, Refusal> {
        let queue = self.table.queue(partition);
        queue.claim(entry, &mut Spare::none(queue.pool()))
    }

    fn claim_plainly(&self, partition: u32, entry: Entry) -> Routed<'_> {
        self.try_claim(partition, entry)
            .map(|claim| (partition, claim))
            .map_err(|refusal| refused(refusal, partition, entry))
    }

    fn claim_in_turn(&self, partitions: u32, entry: Entry) -> Routed<'_> {
        let mut routed = self.claim_plainly(self.table.chooser.take_turn(partitions), entry);
        if let Err(Refused::NoMemory { had_turn, .. }) = &mut routed {
            self.table.chooser.return_turn();
            *had_turn = true;
        }
        routed
    }

    fn claim_stickily(&self, lane: &Lane, partitions: u32, entry: Entry) -> Routed<'_> {
        let shard = context::shard_of(self.core.id);
        let (partition, bytes) = lane.current();
        let batch_bytes = self.table.limits.batch;
        // Once a batch's worth has gone here, the lane stays only to fill the batch that is open.
        let may_open = bytes == 0 || bytes + entry.content_bytes + Placement::BYTES_MAX <= batch_bytes;
        let stays =
            partition < partitions && bytes <= 2 * batch_bytes && (self.has_leader(partition) || !lane.had_choice());
        let (partition, claim) = match stays.then(|| self.try_claim(partition, Entry { may_open, ..entry })) {
            Some(Ok(claim)) => (partition, claim),
            Some(Err(Refusal::NoMemory)) => self.claim_nearby(lane, shard, partition, partitions, entry)?,
            _ => self.claim_nearby(lane, shard, self.draw(lane, shard, partitions), partitions, entry)?,
        };
        lane.add(claim.placement.record_bytes());
        Ok((partition, claim))
    }

    fn draw(&self, lane: &Lane, shard: Option<usize>, partitions: u32) -> u32 {
        let is_adaptive = self.core.config.keyless != Keyless::Sticky;
        let backlog = |partition| if is_adaptive { self.table.queue(partition).backlog() } else { 0 };
        let draw_on =
            |shard| lane.draw(partitions, |partition| self.suits(partition, shard).then(|| backlog(partition)));
        let local = draw_on(shard);
        if lane.had_choice() || shard.is_none() { local } else { draw_on(None) }
    }

    fn claim_nearby(&self, lane: &Lane, shard: Option<usize>, first: u32, partitions: u32, entry: Entry) -> Routed<'_> {
        let refusal = match self.claim_plainly(first, entry) {
            Err(refusal @ Refused::NoMemory { .. }) => refusal,
            routed => return routed,
        };
        let stride = shard.map_or(1, |_| self.table.shards as u32);
        let neighbours = (1..partitions.min(NEIGHBOURS_TRIED + 1)).map(|step| (first + step * stride) % partitions);
        let mut suitable = neighbours.filter(|&partition| self.suits(partition, shard));
        let found = suitable.find_map(|partition| self.claim_plainly(partition, entry).ok());
        found.inspect(|&(partition, _)| lane.move_to(partition)).ok_or(refusal)
    }

    /// A sender on a shard's thread keeps to that shard's partitions.
    fn suits(&self, partition: u32, shard: Option<usize>) -> bool {
        shard.is_none_or(|shard| self.table.shard_of(partition) == shard) && self.has_leader(partition)
    }

    fn has_leader(&self, partition: u32) -> bool {
        self.table.queue(partition).account() != Account::LEADERLESS
    }
}

#[cold]
fn refused(refusal: Refusal, partition: u32, entry: Entry) -> Refused {
    match refusal {
        Refusal::Closed => Error::Closed.into(),
        _ => Refused::NoMemory { partition, bytes: entry.content_bytes + Placement::BYTES_MAX, had_turn: false },
    }
}
