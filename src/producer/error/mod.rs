//! Everything that can go wrong, by cause.

mod delivery;
mod recovery;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use delivery::DeliveryError;
pub use recovery::Recovery;

use crate::client::settings::ConfigError;
use crate::client::{ClientError, ConnectionError};
use crate::protocol::ErrorCode;
use crate::runtime::sync::BrokenPromise;
use crate::runtime::{RuntimeError, limit_behind};

/// Why an operation failed. Each message names the cause, and the setting if there is one to change.
///
/// A message includes those of its causes, so `source()` adds nothing. The fields hold the causes as values.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, or contradicts another.
    #[error(transparent)]
    Config(Arc<ConfigError>),
    /// A thread cannot be pinned to this core.
    #[error("{setting} names core {core}, which is offline or outside this process's cpuset")]
    #[non_exhaustive]
    CoreUnavailable {
        /// The core that was asked for.
        core: usize,
        /// The setting that names it.
        setting: &'static str,
    },
    /// The operating system refused something that the producer needs.
    #[error("cannot {action}: {cause}{}", limit_behind(action, cause))]
    #[non_exhaustive]
    System {
        /// What the producer tried to do.
        action: &'static str,
        /// What the system answered.
        cause: Arc<io::Error>,
    },
    /// Kafka does not allow this name.
    #[error(
        "{name:?} is not a topic name: use 1 to 249 of a-z, A-Z, 0-9, '.', '_' and '-', other than \".\" and \"..\""
    )]
    #[non_exhaustive]
    InvalidTopic {
        /// The name that was given.
        name: String,
    },
    /// The record, or the user's partitioner, chose a partition that the topic does not have.
    #[error("topic {topic} has no partition {partition}: it has {partitions}, numbered from 0")]
    #[non_exhaustive]
    InvalidPartition {
        /// The topic's name.
        topic: Arc<str>,
        /// The partition that was chosen.
        partition: u32,
        /// How many the topic has.
        partitions: u32,
    },
    /// The record's timestamp is before 1970.
    #[error("a record's timestamp cannot be negative, but this one is {timestamp}")]
    #[non_exhaustive]
    InvalidTimestamp {
        /// The timestamp that was given.
        timestamp: i64,
    },
    /// The record could never be sent with these settings.
    #[error("the record takes {size} bytes, but {setting} leaves room for only {limit}")]
    #[non_exhaustive]
    RecordTooLarge {
        /// The record's key, value and headers, as encoded.
        size: usize,
        /// The largest size that fits.
        limit: usize,
        /// The setting to raise.
        setting: &'static str,
    },
    /// No memory is free for this record now. Some will be when a batch gets its outcome.
    #[error("buffer.memory is full{}", waited_for(*waited))]
    #[non_exhaustive]
    BufferFull {
        /// How long the send waited: `max.block.ms`, or zero.
        waited: Duration,
    },
    /// A key's or value's serializer failed, or wrote another length than it had declared.
    #[error("cannot serialize the record: {cause}")]
    #[non_exhaustive]
    Serialize {
        /// The serializer's own error, or the two lengths.
        cause: Arc<io::Error>,
    },
    /// A broker answered with an error.
    #[error("the broker answered {code}{}{}", optional(": ", message.as_ref()), optional("; ", code.advice()))]
    #[non_exhaustive]
    Broker {
        /// Kafka's error code.
        code: ErrorCode,
        /// The broker's own words, if it gave any.
        message: Option<Arc<str>>,
    },
    /// A connection could not be made, or was lost.
    #[error(transparent)]
    Connection(Arc<ConnectionError>),
    /// A deadline passed.
    #[error("{setting} passed after {after:?}{}", optional("; the last problem: ", last.as_ref()))]
    #[non_exhaustive]
    TimedOut {
        /// The setting or argument that set the deadline.
        setting: &'static str,
        /// Its value.
        after: Duration,
        /// What had stood in the way, if that is known.
        last: Option<Arc<Error>>,
    },
    /// A record was accepted, but not delivered.
    #[error(transparent)]
    Delivery(DeliveryError),
    /// Some of the records that a flush or close waited for were not delivered.
    #[error("{records} records were not delivered to {}; one of them was {first}", list_topics(topics.iter()))]
    #[non_exhaustive]
    Undelivered {
        /// How many.
        records: u64,
        /// Why the first of them failed; or, from [`Topic::flush`](crate::Topic::flush), the last.
        first: DeliveryError,
        /// Their topics, in alphabetical order.
        topics: Arc<[Arc<str>]>,
    },
    /// A transaction could not begin, go on or end.
    #[error("{recovery}: {cause}")]
    #[non_exhaustive]
    Transaction {
        /// What to do about it.
        recovery: Recovery,
        /// What went wrong.
        cause: Arc<Error>,
    },
    /// The record was given up because its transaction was aborted.
    #[error("the transaction was aborted")]
    TransactionAborted,
    /// The call cannot work as it was made, whatever the cluster does.
    #[error("{0}")]
    Misuse(&'static str),
    /// The producer has been closed.
    #[error("the producer is closed")]
    Closed,
    /// `wait` was called where it would hold up the very work that it waits for.
    #[error("wait() on a shard's thread or inside a serializer would deadlock: use .await or try_send")]
    WouldDeadlock,
    /// There is no such shard, or it cannot run tasks.
    #[error("cannot run a task on shard {shard}: {reason}")]
    #[non_exhaustive]
    NoExecutor {
        /// The shard that was asked for.
        shard: usize,
        /// Why not.
        reason: &'static str,
    },
    /// One of the producer's threads or tasks ended before its work did.
    #[error("a thread or task of the producer ended before its work did")]
    Crashed,
    /// The producer was built before a `fork`, and this is the child.
    #[error("the producer's threads stayed in the parent of this forked process: build another one here")]
    Forked,
}

impl Error {
    /// The broker's error code behind this error, if there is one, however deeply it is wrapped.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Broker { code, .. } => Some(*code),
            Self::TimedOut { last, .. } => last.as_ref()?.code(),
            Self::Delivery(error) | Self::Undelivered { first: error, .. } => error.cause().code(),
            Self::Transaction { cause, .. } => cause.code(),
            _ => None,
        }
    }

    /// What to do next, if this is the failure of a transaction.
    pub fn recovery(&self) -> Option<Recovery> {
        match self {
            Self::Transaction { recovery, .. } => Some(*recovery),
            _ => None,
        }
    }

    pub(crate) fn invalid_topic(name: &str) -> Self {
        Self::InvalidTopic { name: name.chars().take(300).collect() }
    }

    /// A broker's refusal, with what we know of its reason.
    pub(crate) fn refusal(code: ErrorCode, message: String) -> Self {
        Self::Broker { code, message: Some(message.into()) }
    }

    pub(crate) fn timed_out(setting: &'static str, after: Duration, last: Option<Self>) -> Self {
        Self::TimedOut { setting, after, last: last.map(Arc::new) }
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::Config(Arc::new(error))
    }
}

impl From<ConnectionError> for Error {
    fn from(error: ConnectionError) -> Self {
        Self::Connection(Arc::new(error))
    }
}

impl From<ClientError> for Error {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Connection(error) => Self::Connection(error),
            ClientError::Broker(code) => code.into(),
        }
    }
}

impl From<RuntimeError> for Error {
    fn from(error: RuntimeError) -> Self {
        match error {
            RuntimeError::System(action, cause) => Self::System { action, cause: Arc::new(cause) },
            RuntimeError::CoreUnavailable(setting, core) => Self::CoreUnavailable { core, setting },
            RuntimeError::Crashed => Self::Crashed,
        }
    }
}

impl From<BrokenPromise> for Error {
    fn from(_: BrokenPromise) -> Self {
        Self::Closed
    }
}

impl From<DeliveryError> for Error {
    fn from(error: DeliveryError) -> Self {
        Self::Delivery(error)
    }
}

impl From<ErrorCode> for Error {
    fn from(code: ErrorCode) -> Self {
        Self::Broker { code, message: None }
    }
}

/// Names the first few, and counts the rest.
pub(super) fn list_topics<'a>(mut topics: impl Iterator<Item = &'a Arc<str>>) -> String {
    let named = topics.by_ref().take(5).map(|name| &**name).collect::<Vec<_>>().join(", ");
    match topics.count() {
        0 => named,
        others => format!("{named} and {others} more"),
    }
}

fn optional(prefix: &str, detail: Option<impl std::fmt::Display>) -> String {
    detail.map_or(String::new(), |detail| format!("{prefix}{detail}"))
}

fn waited_for(span: Duration) -> String {
    if span.is_zero() { String::new() } else { format!(", and stayed so for max.block.ms ({span:?})") }
}
