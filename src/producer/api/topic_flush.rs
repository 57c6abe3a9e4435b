//! The flush and the close of one topic, which answer to each handle by itself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::{Pending, Topic};
use crate::producer::error::Error;
use crate::producer::message::{Goal, Promise, ToControl, ToShard};
use crate::producer::outcome::TopicFailure;
use crate::producer::topic::SharedTopic;

/// How many of the topic's failed records one handle need not be told of.
pub(super) struct FailuresTold {
    at_first: u64,
    /// Made by the first flush, so that a clone allocates nothing.
    since: OnceLock<Arc<AtomicU64>>,
}

impl FailuresTold {
    pub fn all_of(topic: &SharedTopic) -> Self {
        Self { at_first: topic.failed_records.load(Relaxed), since: OnceLock::new() }
    }
}

impl Topic {
    /// Sends the topic's records that were accepted before this call without lingering, and waits for their outcomes.
    ///
    /// It fails with [`Error::Undelivered`] if any record of the topic has failed since this handle was made, or was
    /// last told so. No other handle's flush takes that news away. So as long as each flush of this handle says `Ok`,
    /// all that was sent through it and its writers is delivered. A clone starts afresh: flush the handle that sent.
    ///
    /// An error may be about any record of the topic that was sent before the error came, even another sender's. Only a
    /// [`Delivery`](crate::Delivery) speaks of one record.
    pub fn flush(&self) -> Pending<()> {
        self.flush_until(Goal::Outcome)
    }

    /// As [`flush`](Self::flush), but a record that is safe in the [spool](crate::Builder::spool) need not be
    /// delivered. After `Ok`, all that this handle has sent outlasts a crash and a power cut.
    pub fn sync(&self) -> Pending<()> {
        self.flush_until(Goal::Disk)
    }

    fn flush_until(&self, goal: Goal) -> Pending<()> {
        let (topic, asked) = (self.shared.clone(), self.shared.clone());
        let message = move |promise| ToShard::FlushTopic(asked.clone(), goal, promise);
        let (has_unassigned, closed) = (self.partition_count() == 0, self.producer.flushed_by_close(goal));
        let answers = self.producer.flush_shards(has_unassigned, Vec::new(), message);
        let told = self.told.since.get().map_or(self.told.at_first, |told| told.load(Relaxed));
        self.tell_of(async move {
            let failures = match answers.await {
                // Failures that the close tells of are not this handle's, if the topic has had none.
                Err(Error::Closed) if has_unassigned => {
                    return match closed.await {
                        _ if topic.failed_records.load(Relaxed) > told => Err(Error::Closed),
                        Ok(()) | Err(Error::Undelivered { .. }) => Ok(Vec::new()),
                        Err(error) => Err(error),
                    };
                }
                answers => answers?.into_iter().flatten().collect(),
            };
            if topic.is_closed() { topic.closed.clone().value().await } else { Ok(failures) }
        })
    }

    /// Refuses new records with [`Error::TopicClosed`], flushes, frees the topic's state and stops asking for its
    /// metadata. It closes the topic for all its handles and writers, and fails as [`flush`](Self::flush) does.
    /// [`Producer::topic`](crate::Producer::topic) opens it anew.
    ///
    /// A producer with a `transactional.id` can do this only between transactions.
    pub fn close(&self) -> Pending<()> {
        let ((promise, begun), closed) = (Promise::new(), self.shared.closed.clone());
        self.producer.control.post(ToControl::CloseTopic(self.shared.clone(), promise));
        self.tell_of(async move {
            begun.value().await?;
            closed.value().await
        })
    }

    /// `failures` are the newest of each shard.
    fn tell_of(
        &self,
        failures: impl Future<Output = Result<Vec<TopicFailure>, Error>> + Send + 'static,
    ) -> Pending<()> {
        let told = self.told.since.get_or_init(|| Arc::new(self.told.at_first.into())).clone();
        let (told_before, name) = (told.load(Relaxed), self.shared.name.clone());
        self.producer.pending(async move {
            let untold = failures.await?.into_iter().filter(|failure| failure.failed_records > told_before);
            let newest = untold.max_by_key(|failure| failure.failed_records);
            let Some(TopicFailure { failed_records, error }) = newest else { return Ok(()) };
            told.fetch_max(failed_records, Relaxed);
            Err(Error::Undelivered { records: failed_records - told_before, first: error, topics: [name].into() })
        })
    }
}
