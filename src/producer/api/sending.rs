//! The future of a send that may have to wait for memory.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::transaction::noting_refusal;
use super::{Topic, Transaction};
use crate::producer::error::Error;
use crate::producer::message::{Granted, MemoryRequest, Promise, ToControl, ToShard};
use crate::producer::send::{Delivery, Record, Refused, SendError, Serializer, Settled, append};
use crate::runtime::sync::Listener;
use crate::runtime::{Instant, clock, context};

pub(super) type Sent<'a, K, V> = Result<Delivery, SendError<Record<'a, K, V>>>;

/// A record that has not been accepted yet. See [`Topic::send`].
#[must_use = "nothing is sent until this is awaited or waited for"]
pub struct Sending<'t, 'a, K, V> {
    record: WaitingRecord<'t, 'a, K, V>,
}

/// The record is only ever moved, never pinned.
impl<K, V> Unpin for Sending<'_, '_, K, V> {}

impl<'t, 'a, K: Serializer, V: Serializer> Sending<'t, 'a, K, V> {
    pub(super) fn new(topic: &'t Topic, transaction: Option<&'t Transaction>, record: Record<'a, K, V>) -> Self {
        Self { record: WaitingRecord::new(topic, transaction, record) }
    }

    /// Blocks this thread until the record is accepted. On a shard's thread it fails with [`Error::WouldDeadlock`].
    pub fn wait(mut self) -> Result<Delivery, SendError<Record<'a, K, V>>> {
        context::block_on(&mut self).unwrap_or_else(|| self.record.refuse_to_block())
    }
}

impl<'a, K: Serializer, V: Serializer> Future for Sending<'_, 'a, K, V> {
    type Output = Result<Delivery, SendError<Record<'a, K, V>>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let topic = self.record.topic;
        self.record.poll(cx, |record, settled| append(topic.router(), &mut &*topic.shared.queues, record, settled))
    }
}

impl<K, V> Drop for Sending<'_, '_, K, V> {
    fn drop(&mut self) {
        self.record.stop_waiting();
    }
}

impl<K, V> fmt::Debug for Sending<'_, '_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").field("topic", &self.record.topic.name()).finish_non_exhaustive()
    }
}

/// A record that asks its shard for memory whenever it is refused for lack of it.
pub(super) struct WaitingRecord<'t, 'a, K, V> {
    pub topic: &'t Topic,
    transaction: Option<&'t Transaction>,
    is_of_writer: bool,
    record: Option<Record<'a, K, V>>,
    deadline: Option<Instant>,
    blocked_since: Option<Instant>,
    /// The partition that was chosen, and its shard's answer to our request for memory.
    request: Option<(u32, Listener<Result<Granted, Error>>)>,
    /// Set once the record has named a partition that the topic is not known to have, and a broker is being asked.
    description: Option<Listener<Result<(), Error>>>,
}

impl<'t, 'a, K, V> WaitingRecord<'t, 'a, K, V> {
    pub fn new(topic: &'t Topic, transaction: Option<&'t Transaction>, record: Record<'a, K, V>) -> Self {
        let deadline = record.deadline_in(&topic.shared);
        Self {
            topic,
            transaction,
            is_of_writer: false,
            record: Some(record),
            deadline,
            blocked_since: None,
            request: None,
            description: None,
        }
    }

    pub fn of_writer(self) -> Self {
        Self { is_of_writer: true, ..self }
    }

    pub fn poll(
        &mut self,
        cx: &Context<'_>,
        append: impl FnMut(&Record<'a, K, V>, Settled<'_>) -> Result<Delivery, Refused>,
    ) -> Poll<Sent<'a, K, V>> {
        let written = ready!(self.poll_accept(cx, append));
        self.request = None;
        Poll::Ready(self.finish(written))
    }

    pub fn refuse_to_block(&mut self) -> Sent<'a, K, V> {
        self.finish(Err(Error::WouldDeadlock.into()))
    }

    fn finish(&mut self, written: Result<Delivery, Refused>) -> Sent<'a, K, V> {
        let record = self.record.take().expect("polled after completion");
        noting_refusal(
            self.transaction,
            written.map_err(|refused| refused.with(&self.topic.shared, record)),
            |refused| &mut refused.error,
        )
    }

    /// Others may not overtake a sender that waits, so the shard must hear that this one has left.
    pub fn stop_waiting(&mut self) {
        if let Some(partition) = self.request.take().map(|(partition, _)| partition) {
            self.topic.producer.shards[self.topic.shared.shard_of(partition)].mailbox.ring();
        }
    }

    fn poll_accept(
        &mut self,
        cx: &Context<'_>,
        mut append: impl FnMut(&Record<'a, K, V>, Settled<'_>) -> Result<Delivery, Refused>,
    ) -> Poll<Result<Delivery, Refused>> {
        let (Topic { shared, producer, .. }, record) =
            (self.topic, self.record.as_ref().expect("polled after completion"));
        self.topic.admit(self.transaction)?;
        loop {
            if (self.request.is_some() || self.description.is_some()) && producer.process.is_left_behind() {
                return Poll::Ready(Err(Error::Forked.into()));
            }
            if let Some(description) = &mut self.description {
                _ = ready!(description.poll(cx));
            }
            let settled = match &mut self.request {
                None => Settled::default(),
                Some((partition, answer)) => {
                    Settled::granted(*partition, ready!(answer.poll(cx)).as_ref().map_err(Error::clone)?)
                }
            };
            match append(record, settled.with_deadline(self.deadline)) {
                Err(Refused::NoMemory { partition, bytes, has_tag, had_turn })
                    if !shared.policy.max_block.is_zero() =>
                {
                    let (promise, answer) = Promise::new();
                    let request = MemoryRequest {
                        topic: shared.clone(),
                        slot: shared.queue(partition).expect("it has just refused the record").slot(),
                        bytes,
                        has_tag,
                        blocked_since: *self.blocked_since.get_or_insert_with(clock::now),
                        deadline: self.deadline,
                        is_of_writer: self.is_of_writer,
                        promise,
                    };
                    producer.shards[shared.shard_of(partition)].mailbox.post(ToShard::WaitForMemory(request));
                    self.request = Some((partition, answer));
                    // The record was not refused after all, so it uses the round-robin turn that it gave back.
                    if had_turn {
                        shared.keyless.take_turn(1);
                    }
                }
                Err(Refused::Error(Error::InvalidPartition { .. }))
                    if self.description.is_none() && !shared.policy.max_block.is_zero() =>
                {
                    let (promise, answer) = Promise::new();
                    let (name, timeout) = (shared.name.clone(), shared.policy.max_block);
                    producer.control.post(ToControl::DescribeTopic(name, timeout, promise));
                    self.description = Some(answer);
                }
                written => return Poll::Ready(written),
            }
        }
    }
}
