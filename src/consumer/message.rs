//! What the user's thread, the shards and the control thread say to each other.
//!
//! A partition has one *slot* for the consumer's life, and each start of it has a new *serial*. Whatever carries an
//! older serial is dropped, so a seek, a pause or a revocation takes effect at once, and no thread waits for another.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use atomic_waker::AtomicWaker;
use bytes::Bytes;
use uuid::Uuid;

use super::batch::Batch;
use super::commit_metadata::CommitMetadata;
use super::error::{Error, PartitionError};
use super::partition::{Position, Start, TopicPartition};
use crate::client::ConnectionError;
use crate::protocol::{Address, ErrorCode, TopicMetadata};
use crate::runtime::sync::{Inbox, Mailbox};

pub(super) type Promise<T> = crate::runtime::sync::Promise<T, Error>;
pub(super) type Shards = Arc<[Arc<Mailbox<ToShard>>]>;
pub(super) type Offsets = Vec<(TopicPartition, Position)>;

/// The cluster, as the last metadata showed it.
#[derive(Default)]
pub(super) struct Layout {
    /// The number of the request that it answers.
    pub request: u64,
    pub brokers: BTreeMap<i32, Address>,
    pub topics: BTreeMap<String, TopicMetadata>,
}

impl Layout {
    pub fn partition_count(&self, topic: &str) -> Option<u32> {
        Some(self.topics.get(topic)?.leaders.as_ref().ok()?.len() as u32)
    }

    /// Nil if it is not known.
    pub fn topic_id(&self, topic: &str) -> Uuid {
        self.topics.get(topic).map_or(Uuid::nil(), |topic| topic.id)
    }
}

/// One start of one partition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Reading {
    pub slot: usize,
    pub serial: u64,
}

pub(super) enum ToShard {
    /// `start` counts only without a `position`, and is then neither an offset nor [`Start::Committed`].
    Start {
        reading: Reading,
        partition: TopicPartition,
        start: Start,
        position: Option<Position>,
    },
    Stop {
        slot: usize,
    },
    Layout(Arc<Layout>),
    Close,
}

#[derive(Clone)]
pub(super) enum Subscription {
    Topics(BTreeSet<String>),
    Pattern(regex_lite::Regex),
}

pub(super) enum ToControl {
    /// The shards need this topic's leaders from now on.
    Watch(Arc<str>),
    RefreshMetadata,
    /// For the log, which must not hold up a shard.
    Warn(String),
    ConnectionFailed(ConnectionError),
    CountPartitions(Arc<str>, Promise<u32>),
    Subscribe(Option<Subscription>),
    Commit(Commit),
    /// Answered with [`Notice::Committed`].
    FindStarts(Vec<(TopicPartition, Reading)>),
    FetchOffsets(Vec<TopicPartition>, Promise<BTreeMap<TopicPartition, i64>>),
    Close(Duration, Option<Promise<()>>),
    ShardStopped,
}

pub(super) struct Commit {
    pub offsets: Offsets,
    /// How many [`Notice::Lost`] the user had seen. If there has been another, the partitions are no longer ours.
    pub losses: u64,
    pub purpose: CommitPurpose,
}

pub(super) enum CommitPurpose {
    User(Promise<()>),
    /// The answer to [`Notice::CommitDue`].
    Interval,
    /// The answer to [`Notice::Revoke`]. The partitions are released once it is over.
    Revocation,
    Close,
}

/// From the control thread to the user's.
pub(super) enum Notice {
    Assign(Vec<TopicPartition>),
    Revoke(Vec<TopicPartition>),
    /// All partitions are gone.
    Lost,
    /// The member's id and generation.
    Member(String, i32),
    Committed(Vec<(Reading, Result<Option<Position>, ErrorCode>)>),
    CommitDue,
    Failed(Error),
    Stopped,
}

/// From a shard to the user's thread.
pub(super) enum Delivery {
    /// With the offset at which the partition ends.
    Records(Batch, i64),
    /// The position has moved past no record. It holds on to the reply, so that back pressure bounds these too.
    Progress {
        position: Position,
        end: Option<i64>,
        _reply: Bytes,
    },
    /// The position was lost, and has been found again.
    Reset {
        from: i64,
        to: Position,
    },
    Failed(PartitionError),
}

/// What the user's thread reads when it polls.
pub(super) struct UserInbox {
    pub notices: Inbox<Notice>,
    pub deliveries: Inbox<(Reading, Delivery)>,
    pub waker: AtomicWaker,
    /// How often it has.
    pub polls: AtomicU64,
    /// It is set by the first metadata.
    pub commit_metadata: OnceLock<CommitMetadata>,
}

impl UserInbox {
    pub fn new() -> Self {
        let (waker, polls, commit_metadata) = Default::default();
        Self { notices: Inbox::new(), deliveries: Inbox::new(), waker, polls, commit_metadata }
    }

    /// The text to commit with a position.
    pub fn metadata_of(&self, position: Position) -> String {
        self.commit_metadata.get().map(|it| it.encode(position.topic_id)).unwrap_or_default()
    }

    pub fn notify(&self, notice: Notice) {
        let _ = self.notices.push(notice);
        self.wake();
    }

    pub fn deliver(&self, reading: Reading, delivery: Delivery) {
        let _ = self.deliveries.push((reading, delivery));
    }

    pub fn wake(&self) {
        if catch_unwind(AssertUnwindSafe(|| self.waker.wake())).is_err() {
            tracing::error!("a waker panicked, so its task may not hear of the consumer's events");
        }
    }
}
