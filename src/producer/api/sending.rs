//! The future of a send that may have to wait for memory.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::{Topic, Transaction};
use crate::accumulator::Grant;
use crate::producer::error::Error;
use crate::producer::message::{MemoryRequest, Promise, ToShard};
use crate::producer::send::{Delivery, Record, Refused, SendError, Serializer, append, track};
use crate::runtime::context;
use crate::runtime::sync::Listener;

/// A record that has not been accepted yet. See [`Topic::send`].
#[must_use = "nothing is sent until this is awaited or waited for"]
pub struct Sending<'t, 'a, K, V> {
    topic: &'t Topic,
    transaction: Option<&'t Transaction>,
    record: Option<Record<'a, K, V>>,
    /// The partition that was chosen, and its shard's answer to our request for memory.
    waiting: Option<(u32, Listener<Result<Grant, Error>>)>,
}

/// The record is only ever moved, never pinned.
impl<K, V> Unpin for Sending<'_, '_, K, V> {}

impl<'t, 'a, K: Serializer, V: Serializer> Sending<'t, 'a, K, V> {
    pub(super) fn new(topic: &'t Topic, transaction: Option<&'t Transaction>, record: Record<'a, K, V>) -> Self {
        Self { topic, transaction, record: Some(record), waiting: None }
    }

    /// Blocks this thread until the record is accepted. On a shard's thread it fails with [`Error::WouldDeadlock`].
    pub fn wait(mut self) -> Result<Delivery, SendError<Record<'a, K, V>>> {
        context::block_on(&mut self)
            .unwrap_or_else(|| Err(Refused::Error(Error::WouldDeadlock).with(self.take_record())))
    }

    fn poll_accept(&mut self, cx: &Context<'_>) -> Poll<Result<Delivery, Refused>> {
        let (topic, record) = (self.topic, self.record.as_ref().expect("polled after completion"));
        topic.admit(self.transaction)?;
        loop {
            let written = match &mut self.waiting {
                None => append(topic.router(), record, None, track),
                Some((partition, answer)) => match ready!(answer.poll(cx)) {
                    Ok(grant) => append(topic.router(), record, Some((*partition, grant.redeem())), track),
                    Err(error) => Err(Refused::Error(error.clone())),
                },
            };
            match written {
                Err(Refused::NoMemory { partition, bytes, had_turn })
                    if !topic.producer.settings.max_block.is_zero() =>
                {
                    let (promise, answer) = Promise::new();
                    let request = MemoryRequest { slot: topic.shared.queue(partition).slot(), bytes, promise };
                    topic.producer.shards[topic.shared.shard_of(partition)]
                        .mailbox
                        .post(ToShard::WaitForMemory(request));
                    self.waiting = Some((partition, answer));
                    // The record was not refused after all, so it uses the round-robin turn that it gave back.
                    if had_turn {
                        topic.shared.keyless.take_turn(1);
                    }
                }
                written => return Poll::Ready(written),
            }
        }
    }

    fn take_record(&mut self) -> Record<'a, K, V> {
        self.waiting = None;
        self.record.take().expect("polled after completion")
    }
}

impl<'a, K: Serializer, V: Serializer> Future for Sending<'_, 'a, K, V> {
    type Output = Result<Delivery, SendError<Record<'a, K, V>>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let written = ready!(self.poll_accept(cx));
        let record = self.take_record();
        Poll::Ready(written.map_err(|refused| refused.with(record)))
    }
}

impl<K, V> Drop for Sending<'_, '_, K, V> {
    /// Others may not overtake a sender that waits, so the shard must hear that this one has left.
    fn drop(&mut self) {
        if let Some(partition) = self.waiting.take().map(|(partition, _)| partition) {
            self.topic.producer.shards[self.topic.shared.shard_of(partition)].mailbox.ring();
        }
    }
}

impl<K, V> fmt::Debug for Sending<'_, '_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").field("topic", &self.topic.name()).finish_non_exhaustive()
    }
}
