//! Where records wait while nobody knows how many partitions their topic has.
//!
//! It is one more partition of the topic's first shard, which never gets a leader. So its records have their memory,
//! deadlines and reports like any other. Once a broker has described the topic, that shard moves them to their
//! partitions, and closes this one at a moment when it is empty. Only then do senders see the real ones.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

use super::SharedTopic;
use crate::accumulator::Queues;

/// Whether senders may add records. It only ever gets stricter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Open,
    /// The shard has not been able to catch up with the senders.
    Paused,
    Closing,
}

#[derive(Default)]
pub(crate) struct Unassigned {
    /// Just one.
    pub queues: Arc<Queues>,
    /// How many partitions the topic has, or 0 until that is known.
    pub described: AtomicU32,
    admission: AtomicU8,
}

impl Unassigned {
    pub fn admission(&self) -> Admission {
        [Admission::Open, Admission::Paused, Admission::Closing][usize::from(self.admission.load(Acquire))]
    }

    pub fn restrict(&self, admission: Admission) {
        self.admission.fetch_max(admission as u8, Release);
    }
}

impl SharedTopic {
    /// For whoever finds the unassigned partition closed. Returns whether there are real ones to send to.
    pub fn reveal_partitions(&self) -> bool {
        let described = self.unassigned.as_ref().map_or(0, |it| it.described.load(Acquire));
        _ = self.partitions.compare_exchange(0, described, AcqRel, Acquire);
        self.partition_count() > 0
    }
}
