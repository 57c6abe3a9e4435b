//! The requests that are served, and their versions.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

/// A kind of request that the broker serves, by its name in Kafka's protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Api {
    /// Appends batches.
    Produce,
    /// Reads batches.
    Fetch,
    /// Finds the offset of a partition's start, its end or a time.
    ListOffsets,
    /// Describes nodes and topics.
    Metadata,
    /// Lists the versions that are served.
    ApiVersions,
    /// Gives out a producer id and epoch.
    InitProducerId,
    /// Finds the node that coordinates a transaction or a group.
    FindCoordinator,
    /// Adds partitions to a classic transaction.
    AddPartitionsToTxn,
    /// Adds a consumer group to a classic transaction.
    AddOffsetsToTxn,
    /// Adds a group's offsets to a transaction.
    TxnOffsetCommit,
    /// Commits or aborts a transaction.
    EndTxn,
    /// Gives the settings of a topic.
    DescribeConfigs,
    /// Reads a group's committed offsets.
    OffsetFetch,
    /// Finds where a leader epoch ended.
    OffsetForLeaderEpoch,
    /// Stores a group's offsets.
    OffsetCommit,
    /// Joins a classic group.
    JoinGroup,
    /// Hands out a classic group's assignment.
    SyncGroup,
    /// Keeps a member in a classic group.
    Heartbeat,
    /// Leaves a classic group.
    LeaveGroup,
    /// Does all for a member under KIP-848.
    ConsumerGroupHeartbeat,
}

/// The Kafka release whose protocol versions and rules the broker follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Release {
    /// Kafka 2.1: no flexible versions, topic ids, leader hints or per-record errors. A producer that a partition does
    /// not know must start at sequence 0.
    Kafka2_1,
    /// Kafka 4.1 and later.
    Kafka4,
}

impl Api {
    pub(crate) const ALL: [Self; 20] = [
        Self::Produce,
        Self::Fetch,
        Self::ListOffsets,
        Self::Metadata,
        Self::ApiVersions,
        Self::InitProducerId,
        Self::FindCoordinator,
        Self::AddPartitionsToTxn,
        Self::AddOffsetsToTxn,
        Self::TxnOffsetCommit,
        Self::EndTxn,
        Self::DescribeConfigs,
        Self::OffsetFetch,
        Self::OffsetForLeaderEpoch,
        Self::OffsetCommit,
        Self::JoinGroup,
        Self::SyncGroup,
        Self::Heartbeat,
        Self::LeaveGroup,
        Self::ConsumerGroupHeartbeat,
    ];

    /// The key, the versions that are served, and the highest version of Kafka 2.1.
    fn row(self) -> (ApiKey, RangeInclusive<i16>, i16) {
        match self {
            Self::Produce => (ApiKey::Produce, 3..=13, 7),
            Self::Fetch => (ApiKey::Fetch, 4..=13, 10),
            Self::ListOffsets => (ApiKey::ListOffsets, 1..=6, 4),
            Self::Metadata => (ApiKey::Metadata, 0..=13, 7),
            Self::ApiVersions => (ApiKey::ApiVersions, 0..=4, 2),
            Self::InitProducerId => (ApiKey::InitProducerId, 0..=5, 1),
            Self::FindCoordinator => (ApiKey::FindCoordinator, 0..=6, 2),
            Self::AddPartitionsToTxn => (ApiKey::AddPartitionsToTxn, 0..=3, 1),
            Self::AddOffsetsToTxn => (ApiKey::AddOffsetsToTxn, 0..=4, 1),
            Self::TxnOffsetCommit => (ApiKey::TxnOffsetCommit, 0..=5, 2),
            Self::EndTxn => (ApiKey::EndTxn, 0..=5, 1),
            Self::DescribeConfigs => (ApiKey::DescribeConfigs, 1..=4, 2),
            Self::OffsetFetch => (ApiKey::OffsetFetch, 1..=7, 5),
            Self::OffsetForLeaderEpoch => (ApiKey::OffsetForLeaderEpoch, 2..=4, 2),
            Self::OffsetCommit => (ApiKey::OffsetCommit, 2..=9, 6),
            Self::JoinGroup => (ApiKey::JoinGroup, 1..=9, 3),
            Self::SyncGroup => (ApiKey::SyncGroup, 0..=5, 2),
            Self::Heartbeat => (ApiKey::Heartbeat, 0..=4, 2),
            Self::LeaveGroup => (ApiKey::LeaveGroup, 0..=2, 2),
            Self::ConsumerGroupHeartbeat => (ApiKey::ConsumerGroupHeartbeat, 0..=1, -1),
        }
    }

    pub(crate) fn from_key(key: i16) -> Option<Self> {
        Self::ALL.into_iter().find(|api| api.key() as i16 == key)
    }

    pub(crate) fn key(self) -> ApiKey {
        self.row().0
    }

    pub(super) fn served(self) -> RangeInclusive<i16> {
        self.row().1
    }
}

/// The versions that the cluster advertises: those of its release, less any that a test has capped.
pub(super) struct Versions {
    pub release: Release,
    pub caps: BTreeMap<Api, i16>,
}

impl Versions {
    /// Empty if the cap is below the lowest version.
    pub fn advertised(&self, api: Api) -> RangeInclusive<i16> {
        let (_, served, max_on_2_1) = api.row();
        // Kafka 4 lists Produce v0 too, because librdkafka will not compress without it.
        let min = if api == Api::Produce { 0 } else { *served.start() };
        let max = match self.release {
            Release::Kafka2_1 => max_on_2_1,
            Release::Kafka4 if api == Api::AddPartitionsToTxn => 5,
            Release::Kafka4 => *served.end(),
        };
        min..=self.caps.get(&api).map_or(max, |&cap| cap.min(max))
    }
}
