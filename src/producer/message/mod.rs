//! What the user's threads, the control thread and the shards say to each other.

mod failures;
mod offsets;
pub(crate) mod transaction;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub(crate) use failures::{FailedBatch, Failures, TopicFailure};
pub use offsets::GroupOffsets;
use transaction::{TransactionCommand, TransactionEvent};

use crate::accumulator::{Grant, Pool};
use crate::client::ConnectionError;
use crate::producer::error::Error;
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
    /// Why the control thread has no newer metadata.
    ClusterOutage(Error),
    /// Connect to the leaders of this topic, then drop the message.
    WarmUp(Arc<OpeningTopic>),
    ProducerId(ProducerId),
    WaitForMemory(MemoryRequest),
    Flush(Promise<Failures>),
    /// By the topic's [number](SharedTopic::number).
    FlushTopic(usize, Promise<Option<TopicFailure>>),
    Transaction(TransactionCommand),
    Close(Duration),
}

pub(crate) enum ToControl {
    OpenTopic(String, Promise<Arc<SharedTopic>>),
    /// Answer once a broker has described this open topic anew, or after so long.
    DescribeTopic(Arc<str>, Duration, Promise<()>),
    RefreshMetadata,
    /// Records wait for this topic, which the cluster does not have.
    CreateTopic(Arc<str>),
    /// This and the next two are for the log.
    ConnectionFailed(Arc<ConnectionError>),
    Connected(Address),
    BatchesFailed(Vec<FailedBatch>),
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
    pub is_of_writer: bool,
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
