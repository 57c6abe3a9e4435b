//! The handle of one transaction.

use std::fmt;
use std::future::ready;
use std::sync::{Arc, PoisonError};

use super::producer::ProducerShared;
use super::{Pending, Producer, Sending, Topic, Writer};
use crate::producer::error::{Error, Recovery};
use crate::producer::message::transaction::{EndPromises, TransactionEvent, TransactionResult, TransactionStatus};
use crate::producer::message::{GroupOffsets, Promise, ToControl};
use crate::producer::send::{Delivery, Record, Refused, SendAllError, SendError, Serializer, append_all_shared};
use crate::runtime::sync::Listener;

/// Records, to any topics and from any threads, that `read_committed` consumers see all of or none of.
///
/// Dropping it aborts it. Each call that waits ends within `default.api.timeout.ms`, and [`Error::recovery`] says
/// what to do if it fails.
///
/// ```
/// # #[cfg(feature = "broker")] {
/// use kafring::{Producer, Record};
///
/// # let broker = kafring::broker::Broker::builder().start().unwrap();
/// # let servers = broker.bootstrap_servers();
/// let producer = Producer::builder(servers).transactional_id("transfers-1").build()?;
/// let (debits, credits) = (producer.topic("debits").wait()?, producer.topic("credits").wait()?);
///
/// let transaction = producer.begin().wait()?;
/// transaction.try_send(&debits, Record::new("100").key("alice"))?;
/// transaction.try_send(&credits, Record::new("100").key("bob"))?;
/// transaction.commit().wait()?;
/// # }
/// # Ok::<(), kafring::Error>(())
/// ```
///
/// Sends borrow it, so none can race with its end:
///
/// ```compile_fail,E0505
/// # fn misuse(transaction: kafring::Transaction, topic: &kafring::Topic) {
/// let sending = transaction.send(topic, kafring::Record::new("late"));
/// let committing = transaction.commit();
/// sending.wait();
/// # }
/// ```
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction {
    shared: Arc<ProducerShared>,
    status: TransactionStatus,
    has_ended: bool,
}

impl Producer {
    /// Begins a transaction, once the one before has ended. The producer needs a `transactional.id`, and can have one
    /// transaction open at a time: while you hold one, this fails with [`Error::Misuse`].
    ///
    /// The first call takes the id over: it fences older producers that have it, and aborts what they left open.
    pub fn begin(&self) -> Pending<Transaction> {
        if self.shared.settings.transactional_id.is_none() {
            return Pending::new(ready(Err(Error::Misuse("begin() needs a transactional.id"))));
        }
        // Made now, so that dropping the future aborts what the control thread has begun.
        let transaction =
            Transaction { shared: self.shared.clone(), status: TransactionStatus::default(), has_ended: false };
        let begun = transaction.ask(TransactionEvent::Begin);
        Pending::new(async move { begun.await.map(|()| transaction) })
    }

    /// The offsets that `group` has committed for these topics' partitions. One that has none is left out.
    ///
    /// Like [`begin`](Self::begin), it first waits for the last transaction to end and takes the `transactional.id`
    /// over, so no earlier producer with that id can change the answer. It needs Kafka 2.5 or later, and fails with
    /// [`Error::Misuse`] while you hold a transaction. Kafka forgets an offset after `offsets.retention.minutes`.
    ///
    /// ```
    /// # fn resume(producer: &kafring::Producer) -> Result<i64, kafring::Error> {
    /// let offsets = producer.committed_offsets("outbox", [("invoices", 0)]).wait()?;
    /// let next_row = offsets.get("invoices", 0).unwrap_or(0);
    /// # Ok(next_row)
    /// # }
    /// ```
    pub fn committed_offsets(
        &self,
        group: impl Into<String>,
        partitions: impl IntoIterator<Item = (impl Into<String>, u32)>,
    ) -> Pending<GroupOffsets> {
        if self.shared.settings.transactional_id.is_none() {
            return Pending::new(ready(Err(Error::Misuse("committed_offsets() needs a transactional.id"))));
        }
        let add = |wanted: GroupOffsets, (topic, partition)| wanted.offset(topic, partition, 0);
        let wanted = partitions.into_iter().fold(GroupOffsets::new(group), add);
        if let Err(error) = wanted.validate() {
            return Pending::new(ready(Err(error)));
        }
        let (promise, answer) = Promise::new();
        self.shared.control.post(ToControl::Transaction(TransactionEvent::FetchOffsets(wanted, promise)));
        pending(&self.shared, answer)
    }

    /// What became of the newest [`commit`](Transaction::commit): for when its future was dropped, or said
    /// [`Recovery::OutcomeUnknown`]. It waits for as long as the producer keeps asking, and works after a close too.
    pub fn last_commit(&self) -> Pending<()> {
        match self.shared.last_commit.lock().unwrap_or_else(PoisonError::into_inner).clone() {
            Some(outcome) => pending(&self.shared, outcome),
            None => Pending::new(ready(Err(Error::Misuse("last_commit() needs an earlier commit()")))),
        }
    }
}

impl Transaction {
    /// As [`Topic::try_send`]: no lock, no allocation and no waiting. A record that is refused is no part of the
    /// transaction, and keeps it from committing only with `transaction.abort.on.refusal`.
    #[inline(always)]
    pub fn try_send<'a, K: Serializer, V: Serializer>(
        &self,
        topic: &Topic,
        record: Record<'a, K, V>,
    ) -> Result<(), SendError<Record<'a, K, V>>> {
        topic.try_append(Some(self), record)
    }

    /// As [`Topic::try_send_tracked`]. The receipt says where the record is, but only the commit makes it visible.
    #[inline(always)]
    pub fn try_send_tracked<'a, K: Serializer, V: Serializer>(
        &self,
        topic: &Topic,
        record: Record<'a, K, V>,
    ) -> Result<Delivery, SendError<Record<'a, K, V>>> {
        topic.try_append(Some(self), record)
    }

    /// As [`Topic::try_send_all`].
    pub fn try_send_all<'a, K: Serializer, V: Serializer, I: IntoIterator<Item = Record<'a, K, V>>>(
        &self,
        topic: &Topic,
        records: I,
    ) -> Result<usize, SendAllError<I::IntoIter>> {
        let sent = append_all_shared(topic.router(), || topic.admit(Some(self)), records.into_iter());
        noting_refusal(Some(self), sent, |refused| &mut refused.error)
    }

    /// As [`Topic::writer`]. It borrows the transaction, so all that it has accepted is part of the commit.
    pub fn writer(&self, topic: &Topic) -> Writer<'_> {
        Writer::new(topic.clone(), Some(self))
    }

    /// As [`Topic::send`], which waits for memory.
    pub fn send<'t, 'a, K: Serializer, V: Serializer>(
        &'t self,
        topic: &'t Topic,
        record: Record<'a, K, V>,
    ) -> Sending<'t, 'a, K, V> {
        Sending::new(topic, Some(self), record)
    }

    /// Makes a consumer group's offsets part of the transaction. The commit waits for this, and fails if this does.
    pub fn add_offsets(&self, offsets: GroupOffsets) -> Pending<()> {
        self.ask(|status, promise| TransactionEvent::AddOffsets(status, offsets, promise))
    }

    /// Sends all records without lingering, and commits if every one was delivered. Otherwise it aborts, and fails.
    pub fn commit(self) -> Pending<()> {
        self.end(TransactionResult::Commit)
    }

    /// Fails the records that have not been sent yet, and hides the others from `read_committed` consumers for good.
    pub fn abort(self) -> Pending<()> {
        self.end(TransactionResult::Abort)
    }

    /// Why it cannot commit, if that is known.
    pub(crate) fn failure(&self) -> Option<&Error> {
        self.status.get()
    }

    fn end(mut self, result: TransactionResult) -> Pending<()> {
        self.has_ended = true;
        let (outcome, listener) = Promise::new();
        if result == TransactionResult::Commit {
            *self.shared.last_commit.lock().unwrap_or_else(PoisonError::into_inner) = Some(listener);
        }
        self.ask(|status, answer| TransactionEvent::End(status, result, Some(EndPromises { answer, outcome })))
    }

    fn ask(&self, event: impl FnOnce(TransactionStatus, Promise<()>) -> TransactionEvent) -> Pending<()> {
        let (promise, answer) = Promise::new();
        self.shared.control.post(ToControl::Transaction(event(self.status.clone(), promise)));
        pending(&self.shared, answer)
    }

    /// Aborts, and says so in `error`, if the settings call for that.
    #[cold]
    pub(super) fn note_refusal(&self, error: &mut Error) {
        if self.shared.settings.aborts_on_refusal && error.recovery().is_none() {
            let cause = error.clone();
            *error = self.status.get_or_init(|| Recovery::Abort.because(cause.clone())).clone();
            self.shared.control.post(ToControl::Transaction(TransactionEvent::Refused(self.status.clone(), cause)));
        }
    }
}

fn pending<T: Clone + Send + Sync + 'static>(
    producer: &ProducerShared,
    answer: Listener<Result<T, Error>>,
) -> Pending<T> {
    producer.pending(async move {
        answer.value().await.map_err(|error| match error {
            Error::Closed => Recovery::GiveUp.because(error),
            error => error,
        })
    })
}

/// Passes a send's result on, after its transaction has heard of a refusal.
#[inline(always)]
pub(super) fn noting_refusal<T, E>(
    transaction: Option<&Transaction>,
    mut sent: Result<T, E>,
    error_of: impl FnOnce(&mut E) -> &mut Error,
) -> Result<T, E> {
    if let (Err(refused), Some(transaction)) = (&mut sent, transaction) {
        transaction.note_refusal(error_of(refused));
    }
    sent
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.has_ended {
            self.shared.control.post(ToControl::Transaction(TransactionEvent::End(
                self.status.clone(),
                TransactionResult::Abort,
                None,
            )));
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("failure", &self.status.get()).finish_non_exhaustive()
    }
}

impl Topic {
    /// Whether a record may be sent in this transaction, or in none.
    #[inline]
    pub(super) fn admit(&self, transaction: Option<&Transaction>) -> Result<(), Refused> {
        if self.admits(transaction) { Ok(()) } else { Err(Refused::Error(refusal(transaction))) }
    }

    #[inline(always)]
    pub(super) fn admits(&self, transaction: Option<&Transaction>) -> bool {
        match transaction {
            None => !self.is_transactional,
            Some(transaction) => Arc::ptr_eq(&transaction.shared, &self.producer) && transaction.status.get().is_none(),
        }
    }
}

#[inline]
pub(super) fn note_refusal(transaction: Option<&Transaction>, error: &mut Error) {
    transaction.into_iter().for_each(|it| it.note_refusal(error));
}

#[cold]
pub(super) fn refusal(transaction: Option<&Transaction>) -> Error {
    match transaction.map(|transaction| transaction.status.get()) {
        None => Error::Misuse("a producer with a transactional.id sends through the Transaction that begin() gives"),
        Some(None) => Error::Misuse("the topic was opened by another producer than the transaction's"),
        Some(Some(failure)) => failure.clone(),
    }
}
