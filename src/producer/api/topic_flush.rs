//! The flush of one topic, which answers to each handle by itself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::{Pending, Topic};
use crate::producer::error::Error;
use crate::producer::message::{ToShard, TopicFailure};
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
        let answers = self.producer.ask_shards(|promise| ToShard::FlushTopic(self.shared.number, promise));
        let told = self.told.since.get_or_init(|| Arc::new(self.told.at_first.into())).clone();
        let (told_before, name) = (told.load(Relaxed), self.shared.name.clone());
        self.producer.pending(async move {
            let mut failures = Vec::new();
            for answer in answers {
                failures.extend(answer.value().await?.filter(|failure| failure.failed_records > told_before));
            }
            let newest = failures.into_iter().max_by_key(|failure| failure.failed_records);
            let Some(TopicFailure { failed_records, error }) = newest else { return Ok(()) };
            told.fetch_max(failed_records, Relaxed);
            Err(Error::Undelivered { records: failed_records - told_before, first: error, topics: [name].into() })
        })
    }
}
