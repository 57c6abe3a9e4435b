//! The coordinators of transactions and of consumer groups' offsets.

mod offsets;
mod transaction;

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;

use super::storage::Topics;
use super::{Cluster, ControlError, Millis, NodeId, Release, Settings, batch, limits};
pub(super) use offsets::OffsetKey;
use offsets::Offsets;
use transaction::Transaction;
pub(super) use transaction::{Enrolment, Participant, Protocol, Verdict};

/// Kafka's default `transaction.max.timeout.ms`.
const TIMEOUT_MAX_MS: Millis = 15 * 60 * 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Producer {
    pub id: i64,
    pub epoch: i16,
}

impl Producer {
    pub const NONE: Self = Self { id: -1, epoch: -1 };
}

/// Gives out producer ids, each once.
#[derive(Default)]
pub(super) struct ProducerIds {
    last: i64,
}

impl ProducerIds {
    pub fn fresh(&mut self) -> Producer {
        self.last += 1;
        Producer { id: self.last, epoch: 0 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Transactions,
    Groups,
}

/// The state that every node could load, and so the same wherever the coordinator is.
#[derive(Default)]
pub(super) struct Coordinator {
    pub ids: ProducerIds,
    /// Where transactions are coordinated while that node runs.
    home: NodeId,
    /// By transactional id.
    transactions: BTreeMap<String, Transaction>,
    committed: Offsets,
    /// No transaction has anything due before this.
    next_due: Option<Millis>,
    marker_delay: Millis,
    /// The protocol that the cluster has finalized, and how often that has changed.
    pub protocol: Protocol,
    pub features_epoch: i64,
}

impl Coordinator {
    pub fn new(settings: &Settings) -> Self {
        let v2 = settings.transactions_v2 && settings.release != Release::Kafka2_1;
        Self { protocol: if v2 { Protocol::V2 } else { Protocol::Classic }, ..Self::default() }
    }

    /// Gives the transactional id to the caller in a new epoch. `current` is what the caller holds, if anything.
    pub fn init(
        &mut self,
        name: &str,
        timeout: Millis,
        current: Option<Producer>,
        now: Millis,
    ) -> Result<Producer, ResponseError> {
        if name.is_empty() || name.len() > limits::NAME_BYTES {
            return Err(ResponseError::InvalidRequest);
        } else if !(1..=TIMEOUT_MAX_MS).contains(&timeout) {
            return Err(ResponseError::InvalidTransactionTimeout);
        }
        if !self.transactions.contains_key(name) {
            if self.transactions.len() == limits::TRANSACTIONAL_IDS {
                return Err(ResponseError::PolicyViolation);
            }
            let producer = self.ids.fresh();
            self.transactions.insert(name.to_owned(), Transaction::new(producer, timeout));
            return Ok(producer);
        }
        let (protocol, due) = (self.protocol, now.saturating_add(self.marker_delay));
        self.update(name, |transaction, ids| transaction.init(current, timeout, protocol, due, ids))
    }

    pub fn enrol(
        &mut self,
        name: &str,
        producer: Producer,
        participant: Participant<'_>,
        enrolment: Enrolment,
        now: Millis,
    ) -> Result<(), ResponseError> {
        self.update(name, |transaction, _| transaction.enrol(producer, participant, enrolment, now))
    }

    /// Holds an offset until the transaction ends. Its group must be enrolled.
    pub fn hold_offset(&mut self, name: &str, key: OffsetKey, offset: i64) -> Result<(), ResponseError> {
        if !self.committed.has_room_for(&key) {
            return Err(ResponseError::PolicyViolation);
        }
        self.update(name, |transaction, _| transaction.hold_offset(key, offset))
    }

    /// Gives the id and epoch for the next transaction.
    pub fn end(
        &mut self,
        name: &str,
        producer: Producer,
        verdict: Verdict,
        protocol: Protocol,
        now: Millis,
    ) -> Result<Producer, ResponseError> {
        let due = now.saturating_add(self.marker_delay);
        self.update(name, |transaction, ids| transaction.end(producer, verdict, protocol, due, ids))
    }

    /// Aborts the transactions that have timed out, and writes the markers that are due.
    pub fn advance(&mut self, topics: &mut Topics, now: Millis) {
        if self.next_due.is_none_or(|due| now < due) {
            return;
        }
        for transaction in self.transactions.values_mut() {
            transaction.time_out(now, self.protocol, now.saturating_add(self.marker_delay), &mut self.ids);
            let Some(ending) = transaction.finish(now) else { continue };
            let (header, marker) = batch::marker(ending.producer, ending.verdict, now);
            for id in ending.work.partitions {
                // Its topic may have been deleted.
                if let Some(offset) = topics.append(id, header, &marker)
                    && let Some(partition) = topics.partition_mut(id)
                {
                    partition.close_transaction(ending.producer.id, ending.verdict, offset);
                }
            }
            if ending.verdict == Verdict::Commit {
                self.committed.absorb(ending.work.offsets);
            }
        }
        self.next_due = self.transactions.values().filter_map(Transaction::due).min();
    }

    fn update<T>(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Transaction, &mut ProducerIds) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        let transaction = self.transactions.get_mut(name).ok_or(ResponseError::InvalidProducerIdMapping)?;
        let result = change(transaction, &mut self.ids);
        self.next_due = self.next_due.into_iter().chain(transaction.due()).min();
        result
    }
}

impl Cluster {
    /// When [`Cluster::advance`] may next have something to do.
    pub fn next_deadline(&self) -> Option<Millis> {
        self.coordinator.next_due
    }

    pub fn move_coordinator(&mut self, node: NodeId) -> Result<(), ControlError> {
        self.check_node(node)?;
        self.coordinator.home = node;
        Ok(())
    }

    pub fn delay_markers(&mut self, delay: Millis) {
        self.coordinator.marker_delay = delay;
    }

    pub fn upgrade_transactions(&mut self) {
        self.coordinator.protocol = Protocol::V2;
        self.coordinator.features_epoch += 1;
    }

    pub fn committed_offset(&self, group: &str, topic: &str, partition: u32) -> Option<i64> {
        let partition = self.topics.partition_id(topic, partition.try_into().ok()?)?;
        self.coordinator.committed.get(&OffsetKey { group: group.to_owned(), partition })
    }

    /// The first running node from the role's home. Groups are a node further on, so that a client must tell the two apart.
    pub(super) fn coordinator_node(&self, role: Role) -> Option<NodeId> {
        let count = self.nodes.len() as NodeId;
        let home = self.coordinator.home + NodeId::from(role == Role::Groups);
        (home..home + count).map(|node| node % count).find(|&node| self.is_running(node))
    }

    /// The coordinator, if `node` is it.
    pub(super) fn coordinator_at(&mut self, node: NodeId, role: Role) -> Result<&mut Coordinator, ResponseError> {
        if self.coordinator_node(role) == Some(node) {
            Ok(&mut self.coordinator)
        } else {
            Err(ResponseError::NotCoordinator)
        }
    }
}
