//! A shard's part in a transaction: holding batches back until the coordinator has added their partitions, and
//! draining or discarding them at its end.
//!
//! Only the coordinator gives out epochs here. So a gap in a partition's sequences, which an idempotent producer mends
//! by itself, fails the transaction.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::flush::Watermarks;
use super::partitions::Partitions;
use crate::accumulator::Pool;
use crate::producer::error::Error;
use crate::producer::message::ToControl;
use crate::producer::message::transaction::{Drain, TopicPartition, TransactionEvent, TransactionProtocol};
use crate::protocol::ErrorCode;
use crate::protocol::produce::PRODUCE_VERSIONS;
use crate::runtime::sync::Mailbox;

/// A leader that gets a Produce request of this version or later adds the partition to the transaction itself.
const FIRST_VERSION_OF_V2: i16 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Added {
    No,
    Asked,
    Yes,
}

/// The latest transaction. Between two, a shard has no records.
pub(super) struct ShardTransaction {
    control: Arc<Mailbox<ToControl>>,
    /// `None` if the producer has begun none.
    protocol: Option<TransactionProtocol>,
    /// By slot.
    added: Vec<Added>,
    to_add: Vec<TopicPartition>,
    has_sent: bool,
    /// Why nothing more is sent.
    failure: Option<Error>,
    drains: Vec<(Watermarks, Arc<Drain>)>,
}

impl ShardTransaction {
    pub fn new(control: Arc<Mailbox<ToControl>>) -> Self {
        let (added, to_add, drains) = Default::default();
        Self { control, protocol: None, added, to_add, has_sent: false, failure: None, drains }
    }

    pub fn begin(&mut self, protocol: TransactionProtocol) {
        *self = Self { protocol: Some(protocol), ..Self::new(self.control.clone()) };
    }

    /// Returns the slots of those that are this shard's, which is the one with `pool`.
    pub fn note_added(&mut self, partitions: &[TopicPartition], pool: &Arc<Pool>) -> Vec<usize> {
        let queues = partitions.iter().map(|added| &added.topic.queues[added.partition]);
        let slots = queues.filter(|queue| Arc::ptr_eq(queue.pool(), pool)).map(|queue| queue.slot());
        slots.inspect(|&slot| self.added[slot] = Added::Yes).collect()
    }

    pub fn discard(&mut self, cause: Error) {
        self.failure = Some(cause);
    }

    pub fn drain(&mut self, watermarks: Watermarks, drain: Arc<Drain>) {
        self.drains.push((watermarks, drain));
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub fn fail(&mut self, cause: Error) {
        if self.protocol.is_some() && self.failure.is_none() {
            self.failure = Some(Error::TransactionAborted);
            self.tell_control(TransactionEvent::Failed(cause));
        }
    }

    /// Whether the transaction, if there is one, lets this partition send.
    #[inline]
    pub fn admits(&mut self, slot: usize, partitions: &Partitions) -> bool {
        let Some(protocol) = self.protocol else { return true };
        let partition = &partitions[slot];
        if self.failure.is_some() || partition.batches.is_empty() && partitions.intake.oldest(slot).is_none() {
            return false;
        } else if partition.has_gap() {
            self.fail(partition.last_error().cloned().unwrap_or(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER.into()));
            return false;
        } else if protocol == TransactionProtocol::V2 {
            return true;
        }
        self.added.resize(partitions.len(), Added::No);
        if self.added[slot] == Added::No {
            self.added[slot] = Added::Asked;
            self.to_add.push(TopicPartition { topic: partitions.topic_of(slot).clone(), partition: partition.index });
        }
        self.added[slot] == Added::Yes
    }

    pub fn produce_versions(&self) -> RangeInclusive<i16> {
        match self.protocol {
            None => PRODUCE_VERSIONS,
            Some(TransactionProtocol::Classic) => *PRODUCE_VERSIONS.start()..=FIRST_VERSION_OF_V2 - 1,
            Some(TransactionProtocol::V2) => FIRST_VERSION_OF_V2..=*PRODUCE_VERSIONS.end(),
        }
    }

    pub fn note_request(&mut self) {
        if self.protocol == Some(TransactionProtocol::V2) && !std::mem::replace(&mut self.has_sent, true) {
            self.tell_control(TransactionEvent::Started);
        }
    }

    /// Tells the control thread which partitions wait to be added, and which drains are done.
    pub fn report_progress(&mut self, partitions: &Partitions) {
        if !self.to_add.is_empty() {
            let to_add = std::mem::take(&mut self.to_add);
            self.tell_control(TransactionEvent::AddPartitions(to_add));
        }
        let has_reached = |slot, watermark| partitions.has_reached(slot, watermark);
        for (_, drain) in self.drains.extract_if(.., |(watermarks, _)| watermarks.are_reached(has_reached)) {
            drain.confirm(partitions.iter().any(|partition| partition.has_gap()));
        }
    }

    fn tell_control(&self, event: TransactionEvent) {
        self.control.post(ToControl::Transaction(event));
    }
}
