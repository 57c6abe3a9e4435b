//! Everything that can go wrong, by cause.

mod delivery;
mod message;
mod recovery;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use delivery::DeliveryError;
pub(super) use message::list_topics;
pub use recovery::Recovery;

use crate::client::settings::ConfigError;
use crate::client::{ClientError, ConnectionError};
use crate::protocol::ErrorCode;
use crate::runtime::RuntimeError;
use crate::runtime::sync::BrokenPromise;
use crate::spool::SpoolError;

/// Why an operation failed. Each message names the cause, and the setting if there is one to change.
///
/// A message includes those of its causes, so it is enough to print this one. `source()` leads to the causes as values,
/// and so do the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, or contradicts another.
    Config(Arc<ConfigError>),
    /// A thread cannot be pinned to this core.
    #[non_exhaustive]
    CoreUnavailable {
        /// The core that was asked for.
        core: usize,
        /// The setting that names it.
        setting: &'static str,
    },
    /// The operating system refused something that the producer needs.
    #[non_exhaustive]
    System {
        /// What the producer tried to do.
        action: &'static str,
        /// What the system answered.
        cause: Arc<io::Error>,
    },
    /// Kafka does not allow this name.
    #[non_exhaustive]
    InvalidTopic {
        /// The name that was given.
        name: String,
    },
    /// The record, or the user's partitioner, chose a partition that the topic does not have.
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
    #[non_exhaustive]
    InvalidTimestamp {
        /// The timestamp that was given.
        timestamp: i64,
    },
    /// The record could never be sent with these settings.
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
    #[non_exhaustive]
    BufferFull {
        /// How long the send waited: `max.block.ms`, or zero.
        waited: Duration,
        /// The limit that it met: `buffer.memory` or `max.backlog.bytes`.
        setting: &'static str,
    },
    /// A key's or value's serializer failed, or wrote another length than it had declared.
    #[non_exhaustive]
    Serialize {
        /// The serializer's own error, or the two lengths.
        cause: Arc<io::Error>,
    },
    /// A broker answered with an error.
    #[non_exhaustive]
    Broker {
        /// Kafka's error code.
        code: ErrorCode,
        /// The broker's own words, if it gave any.
        message: Option<Arc<str>>,
    },
    /// A connection could not be made, or was lost.
    Connection(Arc<ConnectionError>),
    /// A deadline passed.
    #[non_exhaustive]
    TimedOut {
        /// The setting or argument that set the deadline.
        setting: &'static str,
        /// Its value.
        after: Duration,
        /// What had stood in the way, if that is known.
        last: Option<Arc<Error>>,
    },
    /// The record's [deadline](crate::Record::deadline) passed, or that of another in a batch that may have been
    /// written.
    #[non_exhaustive]
    Expired {
        /// What had stood in the way, if that is known.
        last: Option<Arc<Error>>,
    },
    /// An earlier record of a [gapless](crate::Builder::gapless) topic has failed, and its partition has not been
    /// [resumed](crate::Topic::resume).
    #[non_exhaustive]
    PartitionStopped {
        /// The partition.
        partition: u32,
        /// Why that record failed. A refused send is not told.
        cause: Option<Arc<Error>>,
    },
    /// A record with a token was refused, because the [`Outcomes`](crate::Outcomes) that wait to be polled take as much
    /// as `buffer.memory`.
    OutcomesFull,
    /// A record was accepted, but not delivered.
    Delivery(DeliveryError),
    /// Some of the records that a flush or close waited for were not delivered.
    #[non_exhaustive]
    Undelivered {
        /// How many.
        records: u64,
        /// Why the first of them failed; or, from [`Topic::flush`](crate::Topic::flush), the last.
        first: DeliveryError,
        /// Their topics, in alphabetical order.
        topics: Arc<[Arc<str>]>,
    },
    /// The spool cannot be opened, written or read.
    Spool(SpoolError),
    /// The producer has closed with the record safe in its spool. The next one that opens the spool will send it.
    Spooled,
    /// A transaction could not begin, go on or end.
    #[non_exhaustive]
    Transaction {
        /// What to do about it.
        recovery: Recovery,
        /// What went wrong.
        cause: Arc<Error>,
    },
    /// The record was given up because its transaction was aborted.
    TransactionAborted,
    /// The call cannot work as it was made, whatever the cluster does.
    Misuse(&'static str),
    /// The producer has been closed.
    Closed,
    /// The topic has been [closed](crate::Topic::close).
    TopicClosed,
    /// `wait` was called where it would hold up the very work that it waits for.
    WouldDeadlock,
    /// There is no such shard, or it cannot run tasks.
    #[non_exhaustive]
    NoExecutor {
        /// The shard that was asked for.
        shard: usize,
        /// Why not.
        reason: &'static str,
    },
    /// One of the producer's threads or tasks ended before its work did.
    Crashed,
    /// The producer was built before a `fork`, and this is the child.
    Forked,
}

impl Error {
    /// The broker's error code behind this error, if there is one, however deeply it is wrapped.
    pub fn code(&self) -> Option<ErrorCode> {
        if let Self::Broker { code, .. } = self { Some(*code) } else { self.wrapped()?.code() }
    }

    fn wrapped(&self) -> Option<&Self> {
        match self {
            Self::TimedOut { last, .. } | Self::Expired { last } => last.as_deref(),
            Self::PartitionStopped { cause, .. } => cause.as_deref(),
            Self::Delivery(error) | Self::Undelivered { first: error, .. } => Some(error.cause()),
            Self::Transaction { cause, .. } => Some(cause),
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

/// By hand, so that a source is the cause itself and not an `Arc` of it, and can be downcast.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::System { cause, .. } | Self::Serialize { cause } => Some(&**cause),
            Self::Connection(error) => error.source(),
            Self::Spool(error) => error.source(),
            Self::Undelivered { first, .. } => Some(first),
            _ => Some(self.wrapped()?),
        }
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

impl From<SpoolError> for Error {
    fn from(error: SpoolError) -> Self {
        Self::Spool(error)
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
