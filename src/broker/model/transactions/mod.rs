//! The coordinators of transactions and of consumer groups' offsets.

mod transaction;

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;

use super::nodes::Nodes;
use super::storage::{PartitionId, Topics};
use super::{Millis, NodeId, Release, Settings, batch, limits};
use transaction::Transaction;
pub(super) use transaction::{IfAbsent, Participant, Protocol, TxnResult};

/// Kafka's default `transaction.max.timeout.ms`.
const TIMEOUT_MAX_MS: Millis = 15 * 60 * 1000;

/// A producer id, in one of its epochs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ProducerEpoch {
    pub id: i64,
    pub epoch: i16,
}

impl ProducerEpoch {
    pub const NONE: Self = Self { id: -1, epoch: -1 };
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OffsetKey {
    pub group: String,
    pub partition: PartitionId,
}

#[derive(Clone)]
pub(super) struct GroupOffset {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
}

impl GroupOffset {
    pub fn new(offset: i64, leader_epoch: i32, metadata: Option<&str>) -> Result<Self, ResponseError> {
        match metadata.unwrap_or_default() {
            text if text.len() > limits::OFFSET_METADATA_BYTES => Err(ResponseError::OffsetMetadataTooLarge),
            text => Ok(Self { offset, leader_epoch, metadata: text.into() }),
        }
    }
}

/// Consumer groups' offsets, committed or pending in a transaction.
type Offsets = BTreeMap<OffsetKey, GroupOffset>;

fn has_room(offsets: &Offsets, key: &OffsetKey) -> bool {
    offsets.len() < limits::OFFSETS || offsets.contains_key(key)
}

/// Gives out producer ids, each once.
#[derive(Default)]
pub(super) struct ProducerIds {
    last: i64,
}

impl ProducerIds {
    pub fn fresh(&mut self) -> ProducerEpoch {
        self.last += 1;
        ProducerEpoch { id: self.last, epoch: 0 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CoordinatorType {
    Transaction,
    Group,
}

/// What Kafka keeps in `__transaction_state` and `__consumer_offsets`. It stays the same when a coordinator moves.
#[derive(Default)]
pub(super) struct Coordinator {
    pub ids: ProducerIds,
    /// The transaction coordinator, for as long as it runs.
    pub preferred_node: NodeId,
    /// By transactional id.
    transactions: BTreeMap<String, Transaction>,
    committed: Offsets,
    /// No transaction has anything due before this.
    next_due: Option<Millis>,
    pub marker_delay: Millis,
    /// The protocol that the cluster has finalized, and how often that has changed.
    pub protocol: Protocol,
    pub features_epoch: i64,
}

impl Coordinator {
    pub fn new(settings: &Settings) -> Self {
        let v2 = settings.transactions_v2 && settings.release != Release::Kafka2_1;
        Self { protocol: if v2 { Protocol::V2 } else { Protocol::Classic }, ..Self::default() }
    }

    /// The first running node from the preferred one on. Groups start a node further, so that a client which mixes up
    /// the two coordinators is found out.
    pub fn node(&self, kind: CoordinatorType, nodes: &Nodes) -> Option<NodeId> {
        let first = self.preferred_node + NodeId::from(kind == CoordinatorType::Group);
        (first..first + nodes.count()).map(|node| node % nodes.count()).find(|&node| nodes.is_running(node))
    }

    /// When [`Self::advance`] may next have something to do.
    pub fn next_deadline(&self) -> Option<Millis> {
        self.next_due
    }

    pub fn committed_offset(&self, key: &OffsetKey) -> Option<i64> {
        self.committed.get(key).map(|it| it.offset)
    }

    pub fn commit_offset(&mut self, key: OffsetKey, offset: GroupOffset) -> Result<(), ResponseError> {
        if !(1..=limits::NAME_BYTES).contains(&key.group.len()) {
            return Err(ResponseError::InvalidGroupId);
        } else if !has_room(&self.committed, &key) {
            return Err(ResponseError::PolicyViolation);
        }
        self.committed.insert(key, offset);
        Ok(())
    }

    /// A group's committed offsets, and the partitions for which a transaction holds one that may yet be committed.
    pub fn offsets_of(&self, group: &str) -> (BTreeMap<PartitionId, &GroupOffset>, BTreeSet<PartitionId>) {
        let committed = self.committed.iter().filter(|(key, _)| key.group == group);
        let pending = self.transactions.values().flat_map(|transaction| transaction.pending_offsets().keys());
        (
            committed.map(|(key, offset)| (key.partition, offset)).collect(),
            pending.filter(|key| key.group == group).map(|key| key.partition).collect(),
        )
    }

    /// Gives the transactional id to the caller in a new epoch. `current` is what the caller holds, if anything.
    pub fn init(
        &mut self,
        transactional_id: &str,
        timeout: Millis,
        current: Option<ProducerEpoch>,
        now: Millis,
    ) -> Result<ProducerEpoch, ResponseError> {
        if transactional_id.is_empty() || transactional_id.len() > limits::NAME_BYTES {
            return Err(ResponseError::InvalidRequest);
        } else if !(1..=TIMEOUT_MAX_MS).contains(&timeout) {
            return Err(ResponseError::InvalidTransactionTimeout);
        }
        if !self.transactions.contains_key(transactional_id) {
            if self.transactions.len() == limits::TRANSACTIONAL_IDS {
                return Err(ResponseError::PolicyViolation);
            }
            let producer = self.ids.fresh();
            self.transactions.insert(transactional_id.to_owned(), Transaction::new(producer, timeout));
            return Ok(producer);
        }
        let (protocol, due) = (self.protocol, now.saturating_add(self.marker_delay));
        self.update(transactional_id, |transaction, ids| transaction.init(current, timeout, protocol, due, ids))
    }

    pub fn add(
        &mut self,
        transactional_id: &str,
        producer: ProducerEpoch,
        participant: Participant<'_>,
        if_absent: IfAbsent,
        now: Millis,
    ) -> Result<(), ResponseError> {
        self.update(transactional_id, |transaction, _| transaction.add(producer, participant, if_absent, now))
    }

    /// Keeps an offset until the transaction ends. Its group must have been added to the transaction.
    pub fn add_offset(
        &mut self,
        transactional_id: &str,
        key: OffsetKey,
        offset: GroupOffset,
    ) -> Result<(), ResponseError> {
        if !has_room(&self.committed, &key) {
            return Err(ResponseError::PolicyViolation);
        }
        self.update(transactional_id, |transaction, _| transaction.add_offset(key, offset))
    }

    /// Gives the id and epoch for the next transaction.
    pub fn end(
        &mut self,
        transactional_id: &str,
        producer: ProducerEpoch,
        result: TxnResult,
        protocol: Protocol,
        now: Millis,
    ) -> Result<ProducerEpoch, ResponseError> {
        let due = now.saturating_add(self.marker_delay);
        self.update(transactional_id, |transaction, ids| transaction.end(producer, result, protocol, due, ids))
    }

    /// Aborts the transactions that have timed out, and writes the markers that are due.
    pub fn advance(&mut self, topics: &mut Topics, now: Millis) {
        if self.next_due.is_none_or(|due| now < due) {
            return;
        }
        for transaction in self.transactions.values_mut() {
            transaction.time_out(now, self.protocol, now.saturating_add(self.marker_delay), &mut self.ids);
            let Some(markers) = transaction.finish(now) else { continue };
            let (header, marker) = batch::marker(markers.producer, markers.result, now);
            for (topic, index) in markers.contents.partitions {
                // Its topic may have been deleted.
                if let Some(id) = topics.partition_id(&topic, index)
                    && let Some(offset) = topics.append(id, header, &marker)
                    && let Some(partition) = topics.partition_mut(id)
                {
                    partition.close_transaction(markers.producer.id, markers.result, offset);
                }
            }
            if markers.result == TxnResult::Commit {
                self.committed.extend(markers.contents.offsets);
            }
        }
        self.next_due = self.transactions.values().filter_map(Transaction::due).min();
    }

    fn update<T>(
        &mut self,
        transactional_id: &str,
        change: impl FnOnce(&mut Transaction, &mut ProducerIds) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        let transaction = self.transactions.get_mut(transactional_id).ok_or(ResponseError::InvalidProducerIdMapping)?;
        let result = change(transaction, &mut self.ids);
        self.next_due = self.next_due.into_iter().chain(transaction.due()).min();
        result
    }
}
