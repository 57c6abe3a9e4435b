//! What the user's threads, the control thread and the shards say to each other.

mod offsets;
pub(crate) mod transaction;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use offsets::GroupOffsets;
use transaction::{TransactionCommand, TransactionEvent};

use crate::accumulator::{Grant, Pool};
use crate::producer::error::{DeliveryError, Error};
use crate::producer::metrics::LiveMetrics;
use crate::producer::topic::SharedTopic;
use crate::protocol::batch::ProducerId;
use crate::protocol::{Address, TopicMetadata};
use crate::runtime::sync::Mailbox;

/// One that is dropped answers [`Error::Closed`].
pub(crate) type Promise<T> = crate::runtime::sync::Promise<T, Error>;

/// How other threads reach one shard.
pub(crate) struct ShardHandle {
    pub mailbox: Mailbox<ToShard>,
    pub pool: Arc<Pool>,
    pub metrics: LiveMetrics,
    /// The same for all of a producer's shards.
    pub has_warned_of_memory: Arc<AtomicBool>,
}

pub(crate) type Shards = Arc<[Arc<ShardHandle>]>;

pub(crate) fn broadcast(shards: &Shards, message: impl Fn() -> ToShard) {
    shards.iter().for_each(|shard| _ = shard.mailbox.post(message()));
}

pub(crate) enum ToShard {
    /// Sent before any sender can see these partitions.
    AddPartitions(Arc<SharedTopic>, Vec<u32>),
    Metadata(Arc<MetadataUpdate>),
    /// Connect to the leaders of this topic, then drop the message.
    WarmUp(Arc<OpeningTopic>),
    ProducerId(ProducerId),
    WaitForMemory(MemoryRequest),
    Flush(Promise<Failures>),
    Transaction(TransactionCommand),
    Close(Duration),
}

pub(crate) enum ToControl {
    OpenTopic(String, Promise<Arc<SharedTopic>>),
    RefreshMetadata,
    /// This producer id has run out of epochs.
    ReplaceProducerId(i64),
    Transaction(TransactionEvent),
    Close(Duration),
    ShardStopped {
        failures: Failures,
        is_orderly: bool,
    },
}

pub(crate) struct MetadataUpdate {
    pub brokers: BTreeMap<i32, Address>,
    /// Each with its [number](SharedTopic::number).
    pub topics: Vec<(usize, TopicMetadata)>,
}

pub(crate) struct MemoryRequest {
    pub slot: usize,
    pub bytes: usize,
    pub promise: Promise<Grant>,
}

/// Hands a topic to those who asked for it, once the last shard has let go of this.
pub(crate) struct OpeningTopic {
    pub topic: Arc<SharedTopic>,
    pub promises: Vec<Promise<Arc<SharedTopic>>>,
}

impl OpeningTopic {
    pub fn finish(&self) {
        self.promises.iter().for_each(|promise| promise.keep(Ok(self.topic.clone())));
    }
}

impl Drop for OpeningTopic {
    fn drop(&mut self) {
        self.finish();
    }
}

/// The records that failed since someone was last told.
#[derive(Clone, Default)]
pub(crate) struct Failures {
    count_and_first: Option<(u64, DeliveryError)>,
    /// Set when these failures reach the user, which they do not if the future of their flush is dropped.
    is_reported: Vec<Arc<AtomicBool>>,
}

impl Failures {
    pub fn add(&mut self, records: u64, error: &DeliveryError) {
        self.count_and_first.get_or_insert_with(|| (0, error.clone())).0 += records;
    }

    pub fn merge(&mut self, other: Self) {
        self.is_reported.extend(other.is_reported);
        if let Some((records, error)) = other.count_and_first {
            self.add(records, &error);
        }
    }

    /// A copy that sets `is_reported` when it reaches the user.
    pub fn marking_on_report(&self, is_reported: Arc<AtomicBool>) -> Self {
        Self { is_reported: vec![is_reported], ..self.clone() }
    }

    pub fn into_result(self) -> Result<(), Error> {
        self.is_reported.iter().for_each(|is_reported| is_reported.store(true, Ordering::Relaxed));
        self.count_and_first.map_or(Ok(()), |(records, first)| Err(Error::Undelivered { records, first }))
    }
}
