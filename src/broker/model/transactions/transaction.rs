//! The life of one transactional id.
//!
//! ```text
//!         add           end, timeout, fence            markers written
//! Idle --------> Open ---------------------> Ending -------------------> Idle
//! ```
//!
//! Kafka calls these Empty or Complete, Ongoing, and Prepare. The holder is the producer that has the current epoch.

use std::collections::BTreeSet;
use std::mem;

use kafka_protocol::ResponseError::{self, *};

use super::{GroupOffset, OffsetKey, Offsets, ProducerEpoch, ProducerIds, has_room};
use crate::broker::model::{Millis, limits};

/// A producer never gets `i16::MAX`, so that its last transaction's markers can still raise the epoch.
const EPOCH_MAX: i16 = i16::MAX - 1;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::broker::model) enum Protocol {
    Classic,
    /// KIP-890: each transaction has its own epoch.
    #[default]
    V2,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::broker::model) enum TxnResult {
    Abort,
    Commit,
}

#[derive(Debug, Clone, Copy)]
pub(in crate::broker::model) enum Participant<'a> {
    /// By name, as in Kafka, so that a topic which is made again stays in the transaction.
    Partition(&'a str, i32),
    Group(&'a str),
}

/// What to do with a partition or group that is not in the transaction yet.
#[derive(Debug, Clone, Copy)]
pub(in crate::broker::model) enum IfAbsent {
    Add,
    /// Answer with this error: the client should have added it with a request of its own.
    Fail(ResponseError),
}

/// What has been added to a transaction.
#[derive(Default)]
pub(super) struct Contents {
    pub partitions: BTreeSet<(String, i32)>,
    groups: BTreeSet<String>,
    pub offsets: Offsets,
}

/// What the markers must say, and where they go.
pub(super) struct Markers {
    pub producer: ProducerEpoch,
    pub result: TxnResult,
    pub contents: Contents,
}

#[derive(Clone, Copy)]
enum State {
    /// With how the last transaction ended, unless the id has been initialized since.
    Idle(Option<TxnResult>),
    Open {
        deadline: Millis,
    },
    Ending {
        result: TxnResult,
        marker: ProducerEpoch,
        due: Millis,
    },
}

pub(super) struct Transaction {
    producer: ProducerEpoch,
    /// The id and epoch before the last bump, kept so that a retry of the request that caused it is recognized.
    previous: Option<ProducerEpoch>,
    timeout: Millis,
    state: State,
    contents: Contents,
}

impl Transaction {
    pub fn new(producer: ProducerEpoch, timeout: Millis) -> Self {
        Self { producer, previous: None, timeout, state: State::Idle(None), contents: Contents::default() }
    }

    /// `due` is when markers would be written, here and below.
    pub fn init(
        &mut self,
        current: Option<ProducerEpoch>,
        timeout: Millis,
        protocol: Protocol,
        due: Millis,
        ids: &mut ProducerIds,
    ) -> Result<ProducerEpoch, ResponseError> {
        let is_retry = current.is_some() && current == self.previous;
        if !is_retry && current.is_some_and(|current| current.id != self.producer.id) {
            return Err(ProducerFenced);
        }
        match self.state {
            State::Ending { .. } => return Err(ConcurrentTransactions),
            // Kafka does not look at the epoch here, so the holder can fence itself.
            State::Open { .. } => {
                self.fence(protocol, due, ids);
                return Err(ConcurrentTransactions);
            }
            State::Idle(_) if is_retry => {}
            State::Idle(_) if current.is_some_and(|current| current != self.producer) => return Err(ProducerFenced),
            State::Idle(_) => {
                self.bump(ids);
                self.previous = current;
            }
        }
        (self.state, self.timeout) = (State::Idle(None), timeout);
        Ok(self.producer)
    }

    pub fn add(
        &mut self,
        producer: ProducerEpoch,
        participant: Participant<'_>,
        if_absent: IfAbsent,
        now: Millis,
    ) -> Result<(), ResponseError> {
        self.check_holder(producer)?;
        if let State::Ending { .. } = self.state {
            return Err(ConcurrentTransactions);
        }
        let Contents { partitions, groups, .. } = &mut self.contents;
        match (participant, if_absent) {
            (Participant::Partition(topic, index), _) if partitions.contains(&(topic.to_owned(), index)) => {}
            (Participant::Group(group), _) if groups.contains(group) => {}
            (_, IfAbsent::Fail(error)) => return Err(error),
            (Participant::Partition(topic, index), IfAbsent::Add) => _ = partitions.insert((topic.to_owned(), index)),
            (Participant::Group(group), _) if group.len() > limits::NAME_BYTES => return Err(InvalidGroupId),
            (Participant::Group(_), _) if groups.len() == limits::GROUPS => return Err(PolicyViolation),
            (Participant::Group(group), IfAbsent::Add) => _ = groups.insert(group.to_owned()),
        }
        if let State::Idle(_) = self.state {
            self.state = State::Open { deadline: now + self.timeout };
        }
        Ok(())
    }

    pub fn add_offset(&mut self, key: OffsetKey, offset: GroupOffset) -> Result<(), ResponseError> {
        has_room(&self.contents.offsets, &key)
            .then(|| _ = self.contents.offsets.insert(key, offset))
            .ok_or(PolicyViolation)
    }

    pub fn pending_offsets(&self) -> &Offsets {
        &self.contents.offsets
    }

    pub fn end(
        &mut self,
        producer: ProducerEpoch,
        result: TxnResult,
        protocol: Protocol,
        due: Millis,
        ids: &mut ProducerIds,
    ) -> Result<ProducerEpoch, ResponseError> {
        let v2 = protocol == Protocol::V2;
        let has_ended = matches!(self.state, State::Ending { .. } | State::Idle(Some(_)));
        let from_old_epoch = v2 && has_ended && self.previous == Some(producer);
        if !from_old_epoch {
            self.check_holder(producer)?;
        }
        // The classic protocol keeps the epoch, so it cannot tell a repeated request from a new one.
        let may_be_retry = from_old_epoch || !v2;
        match self.state {
            State::Ending { result: ending, .. } if ending == result || !may_be_retry => {
                return Err(ConcurrentTransactions);
            }
            State::Idle(Some(ended)) if may_be_retry && ended == result => {}
            State::Idle(_) if !may_be_retry && result == TxnResult::Abort => self.end_epoch(result, due, ids),
            State::Open { .. } if v2 => self.end_epoch(result, due, ids),
            State::Open { .. } => self.state = State::Ending { result, marker: self.producer, due },
            State::Idle(_) | State::Ending { .. } => return Err(InvalidTxnState),
        }
        Ok(self.producer)
    }

    pub fn due(&self) -> Option<Millis> {
        match self.state {
            State::Idle(_) => None,
            State::Open { deadline: time } | State::Ending { due: time, .. } => Some(time),
        }
    }

    pub fn time_out(&mut self, now: Millis, protocol: Protocol, due: Millis, ids: &mut ProducerIds) {
        if matches!(self.state, State::Open { deadline } if deadline <= now) {
            self.fence(protocol, due, ids);
        }
    }

    /// Goes back to idle if the markers are due.
    pub fn finish(&mut self, now: Millis) -> Option<Markers> {
        let State::Ending { result, marker, due } = self.state else { return None };
        (due <= now).then(|| {
            self.state = State::Idle(Some(result));
            Markers { producer: marker, result, contents: mem::take(&mut self.contents) }
        })
    }

    fn check_holder(&self, producer: ProducerEpoch) -> Result<(), ResponseError> {
        if producer.id != self.producer.id {
            Err(InvalidProducerIdMapping)
        } else if producer.epoch != self.producer.epoch {
            Err(ProducerFenced)
        } else {
            Ok(())
        }
    }

    /// Aborts against the holder's will. Under v2 that looks like the holder's own abort, which it may then repeat.
    fn fence(&mut self, protocol: Protocol, due: Millis, ids: &mut ProducerIds) {
        self.end_epoch(TxnResult::Abort, due, ids);
        self.previous = self.previous.filter(|_| protocol == Protocol::V2);
    }

    /// The markers carry the next epoch, so that each partition refuses batches that come late.
    fn end_epoch(&mut self, result: TxnResult, due: Millis, ids: &mut ProducerIds) {
        self.state =
            State::Ending { result, marker: ProducerEpoch { epoch: self.producer.epoch + 1, ..self.producer }, due };
        self.bump(ids);
    }

    fn bump(&mut self, ids: &mut ProducerIds) {
        self.previous = Some(self.producer);
        if self.producer.epoch < EPOCH_MAX {
            self.producer.epoch += 1;
        } else {
            self.producer = ids.fresh();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_epoch_ends_with_a_new_id() {
        let mut ids = ProducerIds::default();
        let old = ProducerEpoch { epoch: EPOCH_MAX, ..ids.fresh() };
        let mut transaction = Transaction::new(old, 1000);
        transaction.add(old, Participant::Group("group"), IfAbsent::Add, 0).unwrap();

        let new = transaction.end(old, TxnResult::Commit, Protocol::V2, 10, &mut ids).unwrap();
        assert!(new.id != old.id && new.epoch == 0);
        assert!(transaction.finish(9).is_none());
        assert_eq!(transaction.finish(10).unwrap().producer, ProducerEpoch { epoch: i16::MAX, ..old });
        assert_eq!(transaction.end(old, TxnResult::Commit, Protocol::V2, 20, &mut ids), Ok(new));
    }
}
