//! Picks a record's partition.

use std::sync::Arc;

use super::{Refused, out_of_line};
use crate::accumulator::{ClaimError, ClaimRequest};
use crate::producer::error::Error;
use crate::producer::partitioner::{
    KeyHash, Keyless, KeylessPartitioner, Partitioner, StickyChoice, hash_key, java_hash,
};
use crate::producer::topic::SharedTopic;
use crate::protocol::batch::Placement;
use crate::runtime::context;

/// When its own partition has no memory, a record without a key tries this many of the next ones. Neighbours are on
/// other shards and, as a rule, other brokers.
const NEIGHBOURS_TRIED: u32 = 8;

/// Claims a place in a partition and, if there is one, writes the record there.
type Attempt<'a> = &'a mut dyn FnMut(u32, ClaimRequest) -> Result<(), ClaimError>;

/// How a record's partition is found. It is settled once for each send, so a user's partitioner runs once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    Partition(u32),
    /// The user named a partition that the topic does not have.
    Invalid(u32),
    RoundRobin,
    Sticky,
    /// The topic's partitions are not known yet.
    Unassigned,
}

/// One producer's rules for picking partitions.
#[derive(Clone)]
pub(crate) struct Partitioning {
    custom: Option<Arc<dyn Partitioner>>,
    key_hash: KeyHash,
    keyless: Keyless,
    /// Whether, unless they name a partition, all keys go by murmur2; and all records without one by a sticky choice.
    is_murmur2: bool,
    is_sticky: bool,
    /// Tells this producer's shards from others, so that a sender on one can keep to its partitions.
    pub runtime: u64,
}

impl Partitioning {
    pub fn new(custom: Option<Arc<dyn Partitioner>>, key_hash: KeyHash, keyless: Keyless, runtime: u64) -> Self {
        Self {
            is_murmur2: custom.is_none() && key_hash == KeyHash::Murmur2,
            is_sticky: custom.is_none() && matches!(keyless, Keyless::Adaptive | Keyless::Sticky),
            custom,
            key_hash,
            keyless,
            runtime,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Router<'a> {
    pub topic: &'a SharedTopic,
    pub rules: &'a Partitioning,
    /// A writer's own. Other senders use their thread's.
    pub sticky: Option<&'a StickyChoice>,
    /// The record was accepted before, and is only being given its partition.
    pub is_assigning: bool,
}

impl<'a> Router<'a> {
    #[inline(always)]
    pub(super) fn choose(self, named: Option<u32>, key: Option<&[u8]>) -> Choice {
        match (named, key) {
            (None, None) if self.is_sticky() => Choice::Sticky,
            (None, Some(key)) if self.rules.is_murmur2 => {
                self.by_murmur2(key).map_or(Choice::Unassigned, Choice::Partition)
            }
            (Some(partition), _) if partition < self.topic.partition_count() => Choice::Partition(partition),
            _ => out_of_line(move || self.choose_among(self.topic.partition_count(), named, key)),
        }
    }

    /// What [`Self::choose`] would give, if the record has a key that goes by the usual hash.
    #[inline(always)]
    pub(super) fn hashed_partition(self, named: Option<u32>, key: Option<&[u8]>) -> Option<u32> {
        self.by_murmur2(key.filter(|_| named.is_none() && self.rules.is_murmur2)?)
    }

    #[inline(always)]
    fn by_murmur2(self, key: &[u8]) -> Option<u32> {
        java_hash(key).checked_rem(self.topic.partition_count())
    }

    /// Whether all records without a key or a partition go by a sticky choice.
    #[inline(always)]
    pub(super) fn is_sticky(self) -> bool {
        self.rules.is_sticky
    }

    /// Whether [`Self::choose`] would run the user's partitioner, which must see each record once and in turn.
    #[inline(always)]
    pub(super) fn asks_partitioner(self, named: Option<u32>) -> bool {
        named.is_none() && self.rules.custom.is_some()
    }

    pub(super) fn choose_among(self, partitions: u32, named: Option<u32>, key: Option<&[u8]>) -> Choice {
        let Self { topic, rules, .. } = self;
        if partitions == 0 {
            return Choice::Unassigned;
        }
        let named = named.or_else(|| rules.custom.as_ref()?.partition(&topic.name, key, partitions));
        if let Some(partition) = named {
            return if partition < partitions { Choice::Partition(partition) } else { Choice::Invalid(partition) };
        }
        let key = match key {
            _ if rules.keyless == Keyless::HashAsEmpty => Some(key.unwrap_or_default()),
            Some([]) if rules.key_hash == KeyHash::Crc32 => None,
            key => key,
        };
        match key.and_then(|key| hash_key(rules.key_hash, key)) {
            Some(hash) => Choice::Partition(hash % partitions),
            None if rules.keyless == Keyless::RoundRobin => Choice::RoundRobin,
            None => Choice::Sticky,
        }
    }

    /// The partition, if the record may join its open batch without further thought. It may be out of range. If it is
    /// a sticky choice's, that must be told of the record's bytes.
    #[inline(always)]
    pub(super) fn known_partition(self, choice: Choice) -> Option<(u32, Option<&'a StickyChoice>)> {
        match choice {
            Choice::Partition(partition) => Some((partition, None)),
            Choice::Sticky => Some(self.sticky()).map(|sticky| (sticky.current().0, Some(sticky))),
            Choice::Invalid(_) | Choice::RoundRobin | Choice::Unassigned => None,
        }
    }

    /// Notes that `bytes` have been accepted.
    #[inline(always)]
    pub(super) fn count(self, choice: Choice, bytes: usize) {
        if choice == Choice::Sticky {
            self.sticky().add(bytes);
        }
    }

    #[inline(always)]
    fn sticky(self) -> &'a StickyChoice {
        self.sticky.unwrap_or_else(|| &self.topic.keyless.choices()[self.choice_of_thread()])
    }

    /// The number of the calling thread's sticky choice.
    #[inline(always)]
    pub(super) fn choice_of_thread(self) -> usize {
        KeylessPartitioner::choice_number(context::shard_of(self.rules.runtime), context::thread_number())
    }

    /// Tries the partitions that `choice` allows, until one has a place.
    pub(super) fn place(self, choice: Choice, request: ClaimRequest, attempt: Attempt<'_>) -> Result<(), Refused> {
        let partitions = self.topic.partition_count();
        match choice {
            Choice::Partition(partition) => place_at(partition, request, attempt),
            Choice::Invalid(partition) => {
                // It may have been added since.
                self.topic.refresh.make();
                Err(self.topic.invalid_partition(partition, partitions).into())
            }
            Choice::RoundRobin => {
                let mut placed = place_at(self.topic.keyless.take_turn(partitions), request, attempt);
                if let Err(Refused::NoMemory { had_turn, .. }) = &mut placed {
                    self.topic.keyless.return_turn();
                    *had_turn = true;
                }
                placed
            }
            Choice::Sticky | Choice::Unassigned => self.place_sticky(partitions, request, attempt),
        }
    }

    fn place_sticky(self, partitions: u32, request: ClaimRequest, attempt: Attempt<'_>) -> Result<(), Refused> {
        let (sticky, shard) = (self.sticky(), context::shard_of(self.rules.runtime));
        let (partition, bytes) = sticky.current();
        let batch_bytes = self.topic.limits.batch;
        // Once a batch's worth has gone here, the choice stays only to fill the batch that is open.
        let may_open = bytes == 0 || bytes + request.content_bytes + Placement::BYTES_MAX <= batch_bytes;
        let stays =
            partition < partitions && bytes <= 2 * batch_bytes && (self.has_leader(partition) || !sticky.had_choice());
        let first = match stays.then(|| attempt(partition, ClaimRequest { may_open, ..request })) {
            Some(Ok(())) => return Ok(()),
            Some(Err(ClaimError::NoMemory)) => partition,
            _ => self.draw(sticky, shard, partitions),
        };
        let refusal = match place_at(first, request, attempt) {
            Err(refusal @ Refused::NoMemory { .. }) => refusal,
            placed => return placed,
        };
        let stride = shard.map_or(1, |_| self.topic.shards as u32);
        let mut neighbours = (1..partitions.min(NEIGHBOURS_TRIED + 1)).map(|step| (first + step * stride) % partitions);
        let found = neighbours.find(|&partition| self.suits(partition, shard) && attempt(partition, request).is_ok());
        found.map(|partition| sticky.move_to(partition)).ok_or(refusal)
    }

    fn draw(self, sticky: &StickyChoice, shard: Option<usize>, partitions: u32) -> u32 {
        let is_adaptive = self.rules.keyless != Keyless::Sticky;
        let backlog = |partition| if is_adaptive { self.topic.queues[partition].backlog() } else { 0 };
        let draw_on =
            |shard| sticky.draw(partitions, |partition| self.suits(partition, shard).then(|| backlog(partition)));
        let local = draw_on(shard);
        if sticky.had_choice() || shard.is_none() { local } else { draw_on(None) }
    }

    /// A sender on a shard's thread keeps to that shard's partitions.
    pub(super) fn suits(self, partition: u32, shard: Option<usize>) -> bool {
        shard.is_none_or(|shard| self.topic.shard_of(partition) == shard)
            && self.has_leader(partition)
            && !self.topic.queues[partition].is_stopped()
    }

    fn has_leader(self, partition: u32) -> bool {
        self.topic.queues[partition].has_leader()
    }
}

pub(super) fn place_at(partition: u32, request: ClaimRequest, attempt: Attempt<'_>) -> Result<(), Refused> {
    attempt(partition, request).map_err(|refusal| refusal_at(partition, request, refusal))
}

pub(super) fn refusal_at(partition: u32, request: ClaimRequest, refusal: ClaimError) -> Refused {
    match refusal {
        ClaimError::Closed => Error::Closed.into(),
        ClaimError::Stopped => Error::PartitionStopped { partition, cause: None }.into(),
        _ => Refused::NoMemory {
            partition,
            bytes: request.content_bytes + Placement::BYTES_MAX,
            has_tag: !request.tag.is_empty(),
            had_turn: false,
        },
    }
}
