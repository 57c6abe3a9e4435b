//! What the shards and the spool's thread say to each other. A shard names a partition by its slot, which it keeps
//! until it has the answer.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::accumulator::OutcomeSignal;
use crate::producer::error::{DeliveryError, Error};
use crate::producer::outcome::BatchOutcomes;
use crate::producer::topic::SharedTopic;
use crate::spool::{Checkpoint, Entries, Loaded, PartitionId, SpoolError, Waiting};

/// How long after its timeout a close waits for the disk.
pub(crate) const SPOOL_CLOSE_MAX: Duration = Duration::from_secs(30);

pub(crate) enum ToSpooler {
    /// From the shard with this index.
    Request(usize, SpoolRequest),
    Close,
}

pub(crate) enum SpoolRequest {
    /// What is there of this partition?
    Attach(usize, PartitionId),
    /// A shard has one at a time under way, so what arrives meanwhile shares the next sync.
    Write(Vec<(PartitionId, Checkpoint)>, Entries),
    Load(Load),
    Move(Move),
}

pub(crate) struct Load {
    pub slot: usize,
    pub partition: PartitionId,
    pub numbers: Range<u64>,
    /// Entries before this number are loaded whatever their size, and so is the first.
    pub needed_before: u64,
    pub bytes_max: u64,
}

/// Replaces unassigned records with copies in their partitions.
pub(crate) struct Move {
    pub slot: usize,
    pub topic: Arc<SharedTopic>,
    /// Of the unassigned partition, without those records.
    pub checkpoint: Checkpoint,
    pub copies: Entries,
    /// For each of those, how its records' `Delivery`s hear of it.
    pub signals: Vec<OwedOutcome>,
}

/// A signal on its way to the shard that will set it, if anybody listens. That shard may have closed.
#[derive(Default)]
pub(crate) struct OwedOutcome(pub Option<Arc<OutcomeSignal>>);

impl Drop for OwedOutcome {
    fn drop(&mut self) {
        let left = || BatchOutcomes::of_all(Err(DeliveryError::new(Error::Spooled, true)));
        self.0.iter().for_each(|signal| signal.set(Box::new(left())));
    }
}

pub(crate) enum SpoolReply {
    /// With whether any other partition of its topic has entries.
    Attached(usize, Waiting, bool),
    /// A write's checkpoints last.
    Saved,
    /// A write is over. The buffer comes back for the next.
    Written {
        result: Result<(), SpoolError>,
        entries: Entries,
        file_bytes: u64,
    },
    Loaded(usize, Result<Loaded, SpoolError>),
    Moved(usize, Result<(), SpoolError>),
    /// A move has added an entry to the partition in this slot.
    Added {
        slot: usize,
        number: u64,
        opened_at: i64,
        signal: OwedOutcome,
    },
}
