//! The handle with one owner.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::sending::WaitingRecord;
use super::transaction::{note_refusal, noting_refusal};
use super::{Pending, Topic, Transaction};
use crate::accumulator::ExclusiveWriter;
use crate::producer::error::Error;
use crate::producer::partitioner::StickyChoice;
use crate::producer::send::{
    Acceptance, Delivery, Record, Router, SendAllError, SendError, Serializer, append, append_all_exclusive,
    out_of_line, sticky, try_append_buffered,
};
use crate::runtime::{clock, context};

/// Sends to one topic for one owner, and so needs no locked instruction for a record. Get one from [`Topic::writer`] or
/// [`Transaction::writer`]. It can move between threads and tasks, and keeps the producer running.
///
/// ```
/// # fn example(topic: kafring::Topic) -> Result<(), kafring::Error> {
/// let mut writer = topic.writer();
/// for price in [101u32, 102, 99] {
///     writer.try_send(kafring::Record::new(price).key("ACME"))?;
/// }
/// # Ok(())
/// # }
/// ```
///
/// Its calls, guarantees and back pressure are those of [`Topic`]. It need not be flushed: the shard takes what
/// it has accepted at the end of the linger, at a flush or at the close, even if it is never used again.
///
/// **Order.** One writer's records keep their order within a partition. They have no order with those of other writers
/// or of the `Topic`, even on the same thread, unless the earlier one was flushed or acknowledged first.
///
/// **Batches.** Each writer fills batches of its own, so many writers that send little to the same partitions make
/// smaller batches than one shared `Topic` would.
pub struct Writer<'t> {
    // Dropped first, while the producer still runs.
    batches: ExclusiveWriter,
    sticky: StickyChoice,
    topic: Topic,
    transaction: Option<&'t Transaction>,
}

impl<'t> Writer<'t> {
    pub(super) fn new(topic: Topic, transaction: Option<&'t Transaction>) -> Self {
        let (batches, sticky) = (ExclusiveWriter::new(topic.shared.queues.clone()), topic.shared.keyless.new_choice());
        Self { batches, sticky, topic, transaction }
    }

    /// The topic that it sends to.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// As [`Topic::flush`], for the failures since this writer was made or last flushed.
    pub fn flush(&self) -> Pending<()> {
        self.topic.flush()
    }

    /// As [`Topic::sync`].
    pub fn sync(&self) -> Pending<()> {
        self.topic.sync()
    }

    /// As [`Topic::try_send`].
    #[inline(always)]
    pub fn try_send<'a, K: Serializer, V: Serializer>(
        &mut self,
        record: Record<'a, K, V>,
    ) -> Result<(), SendError<Record<'a, K, V>>> {
        self.try_append(record)
    }

    /// As [`Topic::try_send_tracked`].
    #[inline(always)]
    pub fn try_send_tracked<'a, K: Serializer, V: Serializer>(
        &mut self,
        record: Record<'a, K, V>,
    ) -> Result<Delivery, SendError<Record<'a, K, V>>> {
        self.try_append(record)
    }

    /// As [`try_send`](Self::try_send) for each record in turn, until one is refused. Returns how many there were.
    ///
    /// The clock is read once for 128 records, so the iterator should not wait for anything.
    #[inline]
    pub fn try_send_all<'a, K: Serializer, V: Serializer, I: IntoIterator<Item = Record<'a, K, V>>>(
        &mut self,
        records: I,
    ) -> Result<usize, SendAllError<I::IntoIter>> {
        let Self { batches, sticky, topic, transaction } = self;
        let router = Router { sticky: Some(sticky), ..topic.router() };
        let sent = append_all_exclusive(router, batches, || topic.admit(*transaction), records.into_iter());
        noting_refusal(*transaction, sent, |refused| &mut refused.error)
    }

    /// As [`Topic::send`], which waits for memory.
    pub fn send<'a, K: Serializer, V: Serializer>(&mut self, record: Record<'a, K, V>) -> WriterSending<'_, 'a, K, V> {
        let Self { batches, sticky, topic, transaction } = self;
        WriterSending { batches, sticky, record: WaitingRecord::new(topic, *transaction, record).of_writer() }
    }

    #[inline(always)]
    fn try_append<'a, K: Serializer, V: Serializer, T: Acceptance>(
        &mut self,
        record: Record<'a, K, V>,
    ) -> Result<T, SendError<Record<'a, K, V>>> {
        if !record.needs_buffer() {
            return self.try_append_as_it_is(record);
        }
        try_append_buffered(
            &record,
            self.topic.shared.limits.content,
            #[inline(always)]
            |record| self.try_append_as_it_is(record).map_err(|refused| refused.error),
        )
        .map_err(|cause| cause.noted(&self.topic.shared, record, |error| note_refusal(self.transaction, error)))
    }

    #[inline(always)]
    fn try_append_as_it_is<'a, K: Serializer, V: Serializer, T: Acceptance>(
        &mut self,
        record: Record<'a, K, V>,
    ) -> Result<T, SendError<Record<'a, K, V>>> {
        if !record.is_plain_keyless() {
            return self.try_append_anywhere(record, None);
        }
        let (now, mut is_closed) = (clock::unix_millis(), false);
        if self.topic.admits(self.transaction) {
            let router = Router { sticky: Some(&self.sticky), ..self.topic.router() };
            match sticky::append_exclusive(router, &mut self.batches, &record, now) {
                Some(Ok(accepted)) => return Ok(accepted),
                missed => is_closed = missed.is_some(),
            }
        }
        out_of_line(move || match is_closed {
            true => Err(self.topic.refuse(self.transaction, Error::Closed, record)),
            false => self.try_append_anywhere(record, Some(now)),
        })
    }

    #[inline(always)]
    fn try_append_anywhere<'a, K: Serializer, V: Serializer, T: Acceptance>(
        &mut self,
        record: Record<'a, K, V>,
        now: Option<i64>,
    ) -> Result<T, SendError<Record<'a, K, V>>> {
        let (sticky, topic) = (&self.sticky, &self.topic);
        let router = move || Router { sticky: Some(sticky), ..topic.router() };
        topic.try_append_through::<ExclusiveWriter, _, _, _>(router, &mut self.batches, self.transaction, record, now)
    }
}

impl fmt::Debug for Writer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("topic", &self.topic.name()).finish_non_exhaustive()
    }
}

/// A record that has not been accepted yet. See [`Writer::send`].
#[must_use = "nothing is sent until this is awaited or waited for"]
pub struct WriterSending<'w, 'a, K, V> {
    batches: &'w mut ExclusiveWriter,
    sticky: &'w StickyChoice,
    record: WaitingRecord<'w, 'a, K, V>,
}

/// The record is only ever moved, never pinned.
impl<K, V> Unpin for WriterSending<'_, '_, K, V> {}

impl<'a, K: Serializer, V: Serializer> WriterSending<'_, 'a, K, V> {
    /// As [`Sending::wait`](crate::Sending::wait).
    pub fn wait(mut self) -> Result<Delivery, SendError<Record<'a, K, V>>> {
        context::block_on(&mut self).unwrap_or_else(|| self.record.refuse_to_block())
    }
}

impl<'a, K: Serializer, V: Serializer> Future for WriterSending<'_, 'a, K, V> {
    type Output = Result<Delivery, SendError<Record<'a, K, V>>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { batches, sticky, record } = self.get_mut();
        let router = Router { sticky: Some(sticky), ..record.topic.router() };
        record.poll(cx, |record, settled| append(router, *batches, record, settled))
    }
}

impl<K, V> Drop for WriterSending<'_, '_, K, V> {
    fn drop(&mut self) {
        self.record.stop_waiting();
    }
}

impl<K, V> fmt::Debug for WriterSending<'_, '_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriterSending").field("topic", &self.record.topic.name()).finish_non_exhaustive()
    }
}
