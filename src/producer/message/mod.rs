//! What the user's threads, the control thread and the shards say to each other.

mod failures;
mod offsets;
pub(crate) mod spool;
pub(crate) mod transaction;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub(crate) use failures::{FailedBatch, Failures};
pub use offsets::GroupOffsets;
use spool::{SpoolReply, ToSpooler};
use transaction::{TransactionCommand, TransactionEvent};

use crate::accumulator::{Grant, Pool};
use crate::client::ConnectionError;
use crate::producer::error::Error;
use crate::producer::metrics::{Backlogs, LiveBrokerMetrics, LiveMetrics};
use crate::producer::outcome::{OutcomeQueue, TopicFailure};
use crate::producer::topic::SharedTopic;
use crate::protocol::batch::ProducerId;
use crate::protocol::{Address, TopicMetadata};
use crate::runtime::Instant;
use crate::runtime::sync::Mailbox;

/// One that is dropped answers [`Error::Closed`].
pub(crate) type Promise<T> = crate::runtime::sync::Promise<T, Error>;

/// How other threads reach one shard.
pub(crate) struct ShardHandle {
    pub index: usize,
    pub mailbox: Mailbox<ToShard>,
    pub pool: Arc<Pool>,
    pub metrics: LiveMetrics,
    pub broker_metrics: boxcar::Vec<Arc<LiveBrokerMetrics>>,
    pub backlogs: Backlogs,
    /// This and the next two are the same for all of a producer's shards.
    pub spooler: Option<Arc<Mailbox<ToSpooler>>>,
    pub outcomes: Arc<OutcomeQueue>,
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
    /// `None` while a used-up one is being replaced.
    ProducerId(Option<ProducerId>),
    /// Connect to all leaders, to see whether that works. These brokers are thought to be out of reach.
    CheckConnections(Vec<i32>),
    WaitForMemory(MemoryRequest),
    Spool(SpoolReply),
    Flush(Goal, Promise<Failures>),
    FlushTopic(Arc<SharedTopic>, Goal, Promise<Option<TopicFailure>>),
    /// For the partition's own shard.
    Resume(Arc<SharedTopic>, u32, Promise<()>),
    /// By the topic's [number](SharedTopic::number).
    CloseTopic(usize),
    /// The start of a close, while other topics' records are still waiting for their partitions.
    CloseAssignedTopics,
    Transaction(TransactionCommand),
    /// The timeout, and when it passes.
    Close(Duration, Instant),
}

/// What a flush waits for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    Outcome,
    /// Or an outcome, if that comes first.
    Disk,
}

pub(crate) enum ToControl {
    OpenTopic(String, Promise<Arc<SharedTopic>>),
    /// Without waiting for a broker.
    OpenTopicNow(String, Promise<Arc<SharedTopic>>),
    /// The answer only says that the close has begun.
    CloseTopic(Arc<SharedTopic>, Promise<()>),
    /// The topic's unassigned partition is closed and empty.
    Assigned(Arc<str>),
    TopicReleased(ReleasedTopic),
    /// Answer once a broker has described this open topic anew, or after so long.
    DescribeTopic(Arc<str>, Duration, Promise<()>),
    RefreshMetadata,
    /// Records wait for this topic, which the cluster does not have.
    CreateTopic(Arc<str>),
    /// This and the next three are for the log and the health. Brokers go by their ids.
    ConnectionFailed(i32, Arc<ConnectionError>),
    Connected(i32, Address),
    /// Each partition that has begun or ceased to refuse records: its topic, its number, and why.
    Refusals(Vec<(Arc<str>, u32, Option<Error>)>),
    BatchesFailed(Vec<FailedBatch>),
    /// A user has looked at the health, and will want it to be fresh the next time.
    CheckHealth,
    /// This producer id has run out of epochs.
    ReplaceProducerId(i64),
    Transaction(TransactionEvent),
    Close(Duration),
    ShardStopped {
        failures: Failures,
        is_orderly: bool,
    },
    SpoolerStopped {
        is_orderly: bool,
    },
}

pub(crate) struct MetadataUpdate {
    pub brokers: BTreeMap<i32, Address>,
    /// Each with its [number](SharedTopic::number).
    pub topics: Vec<(usize, TopicMetadata)>,
}

pub(crate) struct MemoryRequest {
    pub topic: Arc<SharedTopic>,
    pub slot: usize,
    pub bytes: usize,
    pub has_tag: bool,
    pub is_of_writer: bool,
    /// When `max.block.ms` began. A record that was unassigned may have to ask twice.
    pub blocked_since: Instant,
    pub deadline: Option<Instant>,
    pub promise: Promise<Granted>,
}

pub(crate) struct Granted {
    pub record: Grant,
    pub tag_page: Option<Grant>,
}

/// A shard's last word on a closed topic.
pub(crate) struct ReleasedTopic {
    pub name: Arc<str>,
    pub failure: Option<TopicFailure>,
    /// The highest epoch of the current producer id that its partitions have used.
    pub last_epoch: Option<ProducerId>,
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
