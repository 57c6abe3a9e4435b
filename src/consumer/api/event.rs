//! What a poll gives.

use crate::consumer::batch::Batch;
use crate::consumer::partition::TopicPartition;

/// What has happened to a [`Consumer`](super::Consumer). Many need only [`Records`](Self::Records).
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The next records of one partition.
    Records(Batch),
    /// The group has added these partitions. They start at their committed offsets, unless you seek.
    Assigned(Vec<TopicPartition>),
    /// The group wants these back. No more of their records come, and they are yours until the next poll: finish their
    /// work and commit.
    Revoked(Vec<TopicPartition>),
    /// These may have another owner already, so it is too late to commit. The consumer joins again by itself.
    Lost(Vec<TopicPartition>),
    /// All of a partition has been read, for now. It needs `enable.partition.eof`.
    #[non_exhaustive]
    End {
        /// The partition.
        partition: TopicPartition,
        /// The offset that its next record will have.
        offset: i64,
    },
    /// A position was out of range, truncated away or in a deleted topic, and `auto.offset.reset` has allowed a new one.
    #[non_exhaustive]
    Reset {
        /// The partition.
        partition: TopicPartition,
        /// The position that it had.
        from: i64,
        /// The position that it has now.
        to: i64,
    },
}
