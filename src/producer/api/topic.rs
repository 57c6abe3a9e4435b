//! The handle through which records are sent.

use std::borrow::BorrowMut;
use std::fmt;
use std::sync::Arc;

use super::producer::ProducerShared;
use super::topic_flush::FailuresTold;
use super::transaction::{note_refusal, refusal};
use super::{Pending, Sending, Transaction, Writer};
use crate::accumulator::{Appender, Queues};
use crate::producer::error::Error;
use crate::producer::message::{Promise, ToShard};
use crate::producer::send::{
    Acceptance, Delivery, Record, Refused, Router, SendAllError, SendError, Serializer, append_all_shared, out_of_line,
    sticky, try_append, try_append_buffered,
};
use crate::producer::topic::{SharedTopic, UNASSIGNED};
use crate::protocol::batch::FailedRecord;
use crate::runtime::{clock, context};

/// A topic that is open for sending, from any thread or task. Clones are cheap, and keep the producer running.
///
/// | Method | When the buffer is full | The record's outcome goes to |
/// |---|---|---|
/// | [`try_send`](Self::try_send) | hands the record back | the callback, and the next flush |
/// | [`try_send_tracked`](Self::try_send_tracked) | hands the record back | those, and a [`Delivery`] |
/// | [`try_send_all`](Self::try_send_all) | hands the rest back | the callback, and the next flush |
/// | [`send`](Self::send) | waits, up to `max.block.ms` | those, and a [`Delivery`] |
///
/// One thread or task that sends much is better served by a [`Writer`].
///
/// A producer with a `transactional.id` refuses these, and sends through its [`Transaction`](crate::Transaction).
pub struct Topic {
    pub(super) shared: Arc<SharedTopic>,
    pub(super) producer: Arc<ProducerShared>,
    pub(super) is_transactional: bool,
    pub(super) told: FailuresTold,
}

impl Clone for Topic {
    fn clone(&self) -> Topic {
        Self::new(self.shared.clone(), self.producer.clone())
    }
}

impl Topic {
    /// Stands for the partition of a record that has none yet. See [`Producer::topic_now`](crate::Producer::topic_now).
    pub const UNASSIGNED: u32 = UNASSIGNED;

    pub(super) fn new(shared: Arc<SharedTopic>, producer: Arc<ProducerShared>) -> Self {
        let (is_transactional, told) = (producer.settings.transactional_id.is_some(), FailuresTold::all_of(&shared));
        Self { shared, producer, is_transactional, told }
    }

    #[inline(always)]
    pub(crate) fn router(&self) -> Router<'_> {
        Router { topic: &self.shared, rules: &self.producer.partitioning, sticky: None, is_assigning: false }
    }

    #[inline(always)]
    pub(super) fn try_append<'a, K: Serializer, V: Serializer, T: Acceptance>(
        &self,
        transaction: Option<&Transaction>,
        record: Record<'a, K, V>,
    ) -> Result<T, SendError<Record<'a, K, V>>> {
        if !record.needs_buffer() {
            return self.try_append_as_it_is(transaction, record);
        }
        try_append_buffered(
            &record,
            self.shared.limits.content,
            #[inline(always)]
            |record| self.try_append_as_it_is(transaction, record).map_err(|refused| refused.error),
        )
        .map_err(|cause| cause.noted(&self.shared, record, |error| note_refusal(transaction, error)))
    }

    #[inline(always)]
    fn try_append_as_it_is<'a, K: Serializer, V: Serializer, T: Acceptance>(
        &self,
        transaction: Option<&Transaction>,
        record: Record<'a, K, V>,
    ) -> Result<T, SendError<Record<'a, K, V>>> {
        if !record.is_plain_keyless() {
            return self.try_append_shared(transaction, record, None);
        }
        let now = clock::unix_millis();
        if self.admits(transaction)
            && let Some(accepted) = sticky::append_shared(self.router(), &record, now)
        {
            return Ok(accepted);
        }
        out_of_line(move || self.try_append_shared(transaction, record, Some(now)))
    }

    #[inline(always)]
    fn try_append_shared<'a, K: Serializer, V: Serializer, T: Acceptance>(
        &self,
        transaction: Option<&Transaction>,
        record: Record<'a, K, V>,
        now: Option<i64>,
    ) -> Result<T, SendError<Record<'a, K, V>>> {
        self.try_append_through::<&Queues, _, _, _>(
            move || self.router(),
            &*self.shared.queues,
            transaction,
            record,
            now,
        )
    }

    /// The result goes straight to the caller. It has room for a whole record, so a look at it here would cost a copy.
    #[inline(always)]
    pub(super) fn try_append_through<'a, 'r, A: Appender, K: Serializer, V: Serializer, T: Acceptance>(
        &self,
        router: impl Fn() -> Router<'r>,
        appender: impl BorrowMut<A>,
        transaction: Option<&Transaction>,
        record: Record<'a, K, V>,
        now: Option<i64>,
    ) -> Result<T, SendError<Record<'a, K, V>>> {
        match self.admits(transaction) {
            true => try_append(router, appender, record, now, move |error| note_refusal(transaction, error)),
            false => out_of_line(move || Err(self.refuse(transaction, refusal(transaction), record))),
        }
    }

    pub(super) fn refuse<R>(&self, transaction: Option<&Transaction>, error: Error, record: R) -> SendError<R> {
        Refused::Error(error).noted(&self.shared, record, |error| note_refusal(transaction, error))
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// How many partitions the topic had when a broker last described it, or 0 if none has yet.
    pub fn partition_count(&self) -> u32 {
        self.shared.partition_count()
    }

    /// The partitions of the shard that runs on this thread; none, if no shard does.
    pub fn local_partitions(&self) -> Vec<u32> {
        let here = context::shard_of(self.producer.partitioning.runtime);
        (0..self.partition_count()).filter(|&partition| Some(self.shared.shard_of(partition)) == here).collect()
    }

    /// Writes the record into its partition's batch. It takes no lock, allocates nothing and never waits.
    #[inline(always)]
    pub fn try_send<'a, K: Serializer, V: Serializer>(
        &self,
        record: Record<'a, K, V>,
    ) -> Result<(), SendError<Record<'a, K, V>>> {
        self.try_append(None, record)
    }

    /// As [`try_send`](Self::try_send), and returns the future of the record's outcome.
    #[inline(always)]
    pub fn try_send_tracked<'a, K: Serializer, V: Serializer>(
        &self,
        record: Record<'a, K, V>,
    ) -> Result<Delivery, SendError<Record<'a, K, V>>> {
        self.try_append(None, record)
    }

    /// As [`try_send`](Self::try_send) for each record in turn, until one is refused. Returns how many there were.
    ///
    /// Up to 32 records may be drawn at a time, and get one timestamp, so the iterator should not wait for anything. It is
    /// fastest for neighbours that name one partition or have no key, and are plain bytes with no token or deadline.
    ///
    /// ```
    /// # fn example(topic: kafring::Topic, lines: Vec<String>) -> Result<(), kafring::Error> {
    /// use kafring::{Error, Record};
    ///
    /// match topic.try_send_all(lines.iter().map(Record::new)) {
    ///     Ok(_) => {}
    ///     Err(refused) if matches!(refused.error, Error::BufferFull { .. }) => {
    ///         for record in refused.rest {
    ///             topic.send(record).wait()?;
    ///         }
    ///     }
    ///     Err(refused) => return Err(refused.error),
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn try_send_all<'a, K: Serializer, V: Serializer, I: IntoIterator<Item = Record<'a, K, V>>>(
        &self,
        records: I,
    ) -> Result<usize, SendAllError<I::IntoIter>> {
        append_all_shared(self.router(), || self.admit(None), records.into_iter())
    }

    /// A handle with batches of its own, which makes a record cheaper still. Keep it for many records: making one
    /// maps 72 bytes for each partition, a page at least, and the first in a process takes some milliseconds.
    pub fn writer(&self) -> Writer<'static> {
        Writer::new(self.clone(), None)
    }

    /// As [`try_send_tracked`](Self::try_send_tracked), but waits for memory. `.await` it, or [`wait`](Sending::wait).
    ///
    /// Senders that wait for one broker's share of the memory are served in order, and before any `try_send` to that
    /// broker. The record is accepted only in the poll that completes the future, so dropping it earlier sends nothing.
    pub fn send<'a, K: Serializer, V: Serializer>(&self, record: Record<'a, K, V>) -> Sending<'_, 'a, K, V> {
        Sending::new(self, None, record)
    }

    /// As [`try_send`](Self::try_send) for a record that has failed, with its partition, timestamp, headers and token.
    /// A deadline of its own is gone, and the topic's starts again. A record of another topic is refused.
    pub fn resend(&self, record: &FailedRecord) -> Result<(), Error> {
        if record.topic != self.shared.name {
            return Err(Error::Misuse("resend() was given a record of another topic"));
        }
        Ok(self.try_send(Record::again(record, &record.borrowed_headers()))?)
    }

    /// Lets a partition that has [stopped at a gap](crate::Builder::gapless) take records again. It is done once all
    /// that the partition had accepted have their outcomes, so look at those before you send more. For a
    /// partition that has not stopped it does nothing.
    pub fn resume(&self, partition: u32) -> Pending<()> {
        let (promise, answer) = Promise::new();
        match self.shared.queue(partition) {
            Some(_) => {
                let shard = &self.producer.shards[self.shared.shard_of(partition)];
                shard.mailbox.post(ToShard::Resume(self.shared.clone(), partition, promise));
            }
            None => promise.keep(Err(self.shared.invalid_partition(partition, self.partition_count()))),
        }
        self.producer.pending(answer.value())
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topic").field("name", &self.name()).field("partitions", &self.partition_count()).finish()
    }
}
