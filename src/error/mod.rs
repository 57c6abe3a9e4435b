//! Everything that can go wrong, by cause.

mod code;
mod connection;
mod delivery;
mod recovery;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

pub use code::ErrorCode;
pub(crate) use code::Remedy;
pub use connection::{ConnectionError, ConnectionErrorKind};
pub(crate) use connection::{Malformed, Problem, REPLY_BYTES_MAX};
pub use delivery::DeliveryError;
pub use recovery::Recovery;

use crate::config::ConfigError;

/// No more of a broker's own words is kept, so that errors stay small.
const QUOTED_BYTES_MAX: usize = 512;

/// Why an operation failed. Each message names the cause, and the setting if there is one to change.
///
/// A message includes those of its causes, so `source()` adds nothing. The fields hold the causes as values.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, or contradicts another.
    #[error(transparent)]
    Config(Arc<ConfigError>),
    /// A shard cannot be pinned to this core.
    #[error("cores names core {core}, which is offline or outside this process's cpuset")]
    #[non_exhaustive]
    CoreUnavailable {
        /// The core that was asked for.
        core: usize,
    },
    /// The operating system refused something that the producer needs.
    #[error("cannot {action}: {cause}")]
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
    #[error("buffer.memory is full{}", Waited(*waited))]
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
    #[error("the broker answered {code}{}", Detail(": ", message))]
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
    #[error("{setting} passed after {after:?}{}", Detail("; the last problem: ", last))]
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
    #[error("{records} records were not delivered; the first was {first}")]
    #[non_exhaustive]
    Undelivered {
        /// How many.
        records: u64,
        /// Why the first of them failed.
        first: DeliveryError,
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

    pub(crate) fn system(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::System { action, cause: Arc::new(cause) }
    }

    pub(crate) fn timed_out(setting: &'static str, after: Duration, last: Option<&Self>) -> Self {
        Self::TimedOut { setting, after, last: last.cloned().map(Arc::new) }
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

/// A broker's own words, cut short and made safe to print.
pub(crate) fn quoted(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(QUOTED_BYTES_MAX)]).replace(char::is_control, " ")
}

struct Detail<'a, T>(&'static str, &'a Option<T>);

impl<T: fmt::Display> fmt::Display for Detail<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |detail| write!(f, "{}{detail}", self.0))
    }
}

struct Waited(Duration);

impl fmt::Display for Waited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_zero() { Ok(()) } else { write!(f, ", and stayed so for max.block.ms ({:?})", self.0) }
    }
}

#[cfg(test)]
#[test]
fn a_brokers_words_can_neither_forge_a_log_line_nor_steer_a_terminal() {
    assert_eq!(quoted(b"no\nERROR \x1b[2J\xff"), "no ERROR  [2J\u{fffd}");
    assert_eq!(quoted(&[b'x'; 100_000]).len(), QUOTED_BYTES_MAX);
}
