//! Picks a record's partition, once, and claims its place there.

use std::sync::Arc;

use super::Refused;
use crate::accumulator::{Account, Claim, ClaimError, ClaimRequest, ReservedSlabs};
use crate::producer::error::Error;
use crate::producer::partitioner::{KeyHash, Keyless, Partitioner, StickyChoice, hash_key};
use crate::producer::topic::SharedTopic;
use crate::protocol::batch::Placement;
use crate::runtime::context;

/// When its own partition has no memory, a record without a key tries this many of the next ones. Neighbours are on
/// other shards and, as a rule, other brokers.
const NEIGHBOURS_TRIED: u32 = 8;

type Routed<'a> = Result<(u32, Claim<'a>), Refused>;

/// How a record's partition is found. It is settled once for each send, so a user's partitioner runs once.
#[derive(Clone, Copy)]
pub(super) enum Choice<'a> {
    Partition(u32),
    RoundRobin,
    Sticky(&'a StickyChoice),
}

/// One producer's rules for picking partitions.
pub(crate) struct Partitioning {
    pub custom: Option<Arc<dyn Partitioner>>,
    pub key_hash: KeyHash,
    pub keyless: Keyless,
    /// Tells this producer's shards from others, so that a sender on one can keep to its partitions.
    pub runtime: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Router<'a> {
    pub topic: &'a SharedTopic,
    pub rules: &'a Partitioning,
}

impl<'a> Router<'a> {
    #[inline(always)]
    pub(super) fn choose(self, named: Option<u32>, key: Option<&[u8]>) -> Result<Choice<'a>, Error> {
        let Self { topic, rules } = self;
        let partitions = topic.partition_count();
        let named = named.or_else(|| rules.custom.as_ref()?.partition(&topic.name, key, partitions));
        let key = match key {
            _ if rules.keyless == Keyless::HashAsEmpty => Some(key.unwrap_or_default()),
            Some([]) if rules.key_hash == KeyHash::Crc32 => None,
            key => key,
        };
        match named.or_else(|| Some(hash_key(rules.key_hash, key?)? % partitions)) {
            Some(partition) if partition < partitions => Ok(Choice::Partition(partition)),
            Some(partition) => Err(Error::InvalidPartition { topic: topic.name.clone(), partition, partitions }),
            None if rules.keyless == Keyless::RoundRobin => Ok(Choice::RoundRobin),
            None => Ok(Choice::Sticky(
                topic.keyless.sticky_choice(context::shard_of(self.rules.runtime), context::thread_number()),
            )),
        }
    }

    /// The usual case of [`Self::claim`]: the partition is known, and the record fits the slab that is being filled.
    #[inline(always)]
    pub(super) fn claim_in_tail(self, choice: Choice<'_>, request: ClaimRequest) -> Option<(u32, Claim<'a>)> {
        let partition = match choice {
            Choice::Partition(partition) => partition,
            Choice::Sticky(sticky) => sticky.current().0,
            Choice::RoundRobin => return None,
        };
        let claim = self.topic.queues.get(partition as usize)?.claim_in_tail(request)?;
        if let Choice::Sticky(sticky) = choice {
            sticky.add(claim.placement.record_bytes());
        }
        Some((partition, claim))
    }

    pub(super) fn claim(self, choice: Choice<'_>, request: ClaimRequest) -> Routed<'a> {
        match choice {
            Choice::Partition(partition) => self.claim_at(partition, request),
            Choice::RoundRobin => self.claim_round_robin(self.topic.partition_count(), request),
            Choice::Sticky(sticky) => self.claim_sticky(sticky, self.topic.partition_count(), request),
        }
    }

    pub(super) fn claim_granted(
        self,
        partition: u32,
        request: ClaimRequest,
        reserved: &mut ReservedSlabs<'_>,
    ) -> Result<Claim<'a>, Refused> {
        self.topic.queue(partition).claim(request, reserved).map_err(|refusal| refused(refusal, partition, request))
    }

    fn try_claim(self, partition: u32, request: ClaimRequest) -> Result<Claim<'a>, ClaimError> {
        let queue = self.topic.queue(partition);
        queue.claim(request, &mut ReservedSlabs::none(queue.pool()))
    }

    fn claim_at(self, partition: u32, request: ClaimRequest) -> Routed<'a> {
        self.try_claim(partition, request)
            .map(|claim| (partition, claim))
            .map_err(|refusal| refused(refusal, partition, request))
    }

    fn claim_round_robin(self, partitions: u32, request: ClaimRequest) -> Routed<'a> {
        let mut routed = self.claim_at(self.topic.keyless.take_turn(partitions), request);
        if let Err(Refused::NoMemory { had_turn, .. }) = &mut routed {
            self.topic.keyless.return_turn();
            *had_turn = true;
        }
        routed
    }

    fn claim_sticky(self, sticky: &StickyChoice, partitions: u32, request: ClaimRequest) -> Routed<'a> {
        let shard = context::shard_of(self.rules.runtime);
        let (partition, bytes) = sticky.current();
        let batch_bytes = self.topic.limits.batch;
        // Once a batch's worth has gone here, the choice stays only to fill the batch that is open.
        let may_open = bytes == 0 || bytes + request.content_bytes + Placement::BYTES_MAX <= batch_bytes;
        let stays =
            partition < partitions && bytes <= 2 * batch_bytes && (self.has_leader(partition) || !sticky.had_choice());
        let (partition, claim) = match stays.then(|| self.try_claim(partition, ClaimRequest { may_open, ..request })) {
            Some(Ok(claim)) => (partition, claim),
            Some(Err(ClaimError::NoMemory)) => self.claim_nearby(sticky, shard, partition, partitions, request)?,
            _ => self.claim_nearby(sticky, shard, self.draw(sticky, shard, partitions), partitions, request)?,
        };
        sticky.add(claim.placement.record_bytes());
        Ok((partition, claim))
    }

    fn draw(self, sticky: &StickyChoice, shard: Option<usize>, partitions: u32) -> u32 {
        let is_adaptive = self.rules.keyless != Keyless::Sticky;
        let backlog = |partition| if is_adaptive { self.topic.queue(partition).backlog() } else { 0 };
        let draw_on =
            |shard| sticky.draw(partitions, |partition| self.suits(partition, shard).then(|| backlog(partition)));
        let local = draw_on(shard);
        if sticky.had_choice() || shard.is_none() { local } else { draw_on(None) }
    }

    fn claim_nearby(
        self,
        sticky: &StickyChoice,
        shard: Option<usize>,
        first: u32,
        partitions: u32,
        request: ClaimRequest,
    ) -> Routed<'a> {
        let refusal = match self.claim_at(first, request) {
            Err(refusal @ Refused::NoMemory { .. }) => refusal,
            routed => return routed,
        };
        let stride = shard.map_or(1, |_| self.topic.shards as u32);
        let neighbours = (1..partitions.min(NEIGHBOURS_TRIED + 1)).map(|step| (first + step * stride) % partitions);
        let mut suitable = neighbours.filter(|&partition| self.suits(partition, shard));
        let found = suitable.find_map(|partition| self.claim_at(partition, request).ok());
        found.inspect(|&(partition, _)| sticky.move_to(partition)).ok_or(refusal)
    }

    /// A sender on a shard's thread keeps to that shard's partitions.
    fn suits(self, partition: u32, shard: Option<usize>) -> bool {
        shard.is_none_or(|shard| self.topic.shard_of(partition) == shard) && self.has_leader(partition)
    }

    fn has_leader(self, partition: u32) -> bool {
        self.topic.queue(partition).account() != Account::LEADERLESS
    }
}

#[cold]
fn refused(refusal: ClaimError, partition: u32, request: ClaimRequest) -> Refused {
    match refusal {
        ClaimError::Closed => Error::Closed.into(),
        _ => Refused::NoMemory { partition, bytes: request.content_bytes + Placement::BYTES_MAX, had_turn: false },
    }
}
