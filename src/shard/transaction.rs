//! A shard's part in a transaction: holding batches back until their partitions are enrolled, and draining or
//! discarding them at its end.
//!
//! Only the coordinator gives out epochs here. So a gap in a partition's sequences, which an idempotent producer mends
//! by itself, fails the transaction.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use super::Shard;
use super::flush::Marks;
use crate::error::{Error, ErrorCode};
use crate::message::ToControl;
use crate::message::transaction::{Drain, News, Order, Participant, Protocol};
use crate::wire::PRODUCE_VERSIONS;

/// A leader takes a Produce request of this version or later as a wish to be enrolled.
const FIRST_VERSION_OF_V2: i16 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Enrolment {
    Unasked,
    Asked,
    Done,
}

/// The latest transaction. Between two, a shard has no records.
#[derive(Default)]
pub(super) struct Share {
    protocol: Protocol,
    /// By slot.
    enrolments: Vec<Enrolment>,
    to_enrol: Vec<Participant>,
    has_sent: bool,
    /// Why nothing more is sent.
    doom: Option<Error>,
    drains: Vec<(Marks, Arc<Drain>)>,
}

impl Shard {
    pub(super) fn obey_transaction(&mut self, order: Order, now: Instant) {
        let share = self.transaction.get_or_insert_default();
        match order {
            Order::Begin(epoch) => {
                *share = Share { protocol: epoch.protocol, ..Share::default() };
                // The end of the last transaction has told of its failures, and a flush in this one must not.
                self.flushes.take_unreported();
                if self.identity.replace(epoch.producer) != Some(epoch.producer) {
                    self.partitions.iter_mut().for_each(|partition| partition.forget_sequences());
                }
            }
            Order::Enrolled(participants) => {
                let pool = &self.port.pool;
                let queues = participants.iter().map(|participant| participant.table.queue(participant.partition));
                let slots: Vec<_> = queues.filter(|q| Arc::ptr_eq(q.pool(), pool)).map(|queue| queue.slot()).collect();
                slots.iter().for_each(|&slot| share.enrolments[slot] = Enrolment::Done);
                slots.into_iter().for_each(|slot| self.schedule(slot, now));
            }
            Order::Discard(cause) => {
                share.doom = Some(cause);
                self.schedule_all(now);
            }
            Order::Drain(drain) => {
                let serials = (0..self.partitions.len()).map(|slot| self.intake.seal_all(slot)).collect();
                share.drains.push((Marks::new(serials), drain));
                self.schedule_all(now);
            }
        }
    }

    /// Whether the transaction, if there is one, lets this partition send.
    #[inline]
    pub(super) fn transaction_admits(&mut self, slot: usize) -> bool {
        let Some(share) = &mut self.transaction else { return true };
        let partition = &self.partitions[slot];
        if share.doom.is_some() || partition.batches.is_empty() && self.intake.front(slot).is_none() {
            return false;
        } else if partition.has_gap() {
            let cause = partition.last_error.clone().unwrap_or(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER.into());
            self.fail_transaction(cause);
            return false;
        } else if share.protocol == Protocol::V2 {
            return true;
        }
        share.enrolments.resize(self.partitions.len(), Enrolment::Unasked);
        if share.enrolments[slot] == Enrolment::Unasked {
            share.enrolments[slot] = Enrolment::Asked;
            let table = self.topics[partition.topic].table.clone();
            share.to_enrol.push(Participant { table, partition: partition.index });
        }
        share.enrolments[slot] == Enrolment::Done
    }

    /// Batches in flight are left to land, so that none arrives after the abort.
    #[inline]
    pub(super) fn discard_if_doomed(&mut self, slot: usize, now: Instant) {
        let Some(cause) = self.transaction.as_ref().and_then(|share| share.doom.clone()) else { return };
        self.intake.seal_all(slot);
        self.take_sealed(slot, now);
        let (partition, mut position) = (&mut self.partitions[slot], 0);
        while let Some(batch) = partition.batches.get(position) {
            match batch.request {
                Some(_) => position += 1,
                None => partition.fail(position, cause.clone(), &mut self.settled),
            }
        }
        self.settle(slot);
    }

    pub(super) fn is_discarding(&self) -> bool {
        self.transaction.as_ref().is_some_and(|share| share.doom.is_some())
    }

    pub(super) fn fail_transaction(&mut self, cause: Error) {
        if let Some(share) = self.transaction.as_mut().filter(|share| share.doom.is_none()) {
            share.doom = Some(Error::TransactionAborted);
            self.control.post(ToControl::Transaction(News::Failed(cause)));
        }
    }

    pub(super) fn produce_versions(&self) -> RangeInclusive<i16> {
        match self.transaction.as_ref().map(|share| share.protocol) {
            None => PRODUCE_VERSIONS,
            Some(Protocol::Classic) => *PRODUCE_VERSIONS.start()..=FIRST_VERSION_OF_V2 - 1,
            Some(Protocol::V2) => FIRST_VERSION_OF_V2..=*PRODUCE_VERSIONS.end(),
        }
    }

    pub(super) fn note_transactional_request(&mut self) {
        if let Some(share) = self.transaction.as_mut().filter(|share| share.protocol == Protocol::V2)
            && !std::mem::replace(&mut share.has_sent, true)
        {
            self.control.post(ToControl::Transaction(News::Started));
        }
    }

    /// Tells the control thread what this turn has brought.
    pub(super) fn report_transaction(&mut self) {
        let Some(share) = &mut self.transaction else { return };
        if !share.to_enrol.is_empty() {
            self.control.post(ToControl::Transaction(News::Enrol(std::mem::take(&mut share.to_enrol))));
        }
        let (partitions, intake) = (&self.partitions, &self.intake);
        let oldest_unsettled = |slot: usize| partitions[slot].oldest_serial().unwrap_or(intake.taken(slot));
        for (_, drain) in share.drains.extract_if(.., |(marks, _)| marks.are_reached(oldest_unsettled)) {
            drain.confirm(partitions.iter().any(|partition| partition.has_gap()));
        }
    }
}
