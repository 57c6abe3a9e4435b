//! What each error says.

use std::fmt;
use std::sync::Arc;

use super::Error;
use crate::runtime::limit_behind;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = |last: &Option<Arc<Error>>| optional("; the last problem: ", last.as_ref());
        match self {
            Self::Config(error) => error.fmt(f),
            Self::CoreUnavailable { core, setting } => {
                write!(f, "{setting} names core {core}, which is offline or outside this process's cpuset")
            }
            Self::System { action, cause } => write!(f, "cannot {action}: {cause}{}", limit_behind(action, cause)),
            Self::InvalidTopic { name } => write!(
                f,
                "{name:?} is not a topic name: use 1 to 249 of a-z, A-Z, 0-9, '.', '_' and '-', other than \".\" and \"..\""
            ),
            Self::InvalidPartition { topic, partition, partitions } => {
                write!(f, "topic {topic} has no partition {partition}: it has {partitions}, numbered from 0")
            }
            Self::InvalidTimestamp { timestamp } => {
                write!(f, "a record's timestamp cannot be negative, but this one is {timestamp}")
            }
            Self::RecordTooLarge { size, limit, setting } => {
                write!(f, "the record takes {size} bytes, but {setting} leaves room for only {limit}")
            }
            Self::BufferFull { waited, setting } if waited.is_zero() => write!(f, "{setting} is full"),
            Self::BufferFull { waited, setting } => {
                write!(f, "{setting} is full, and stayed so for max.block.ms ({waited:?})")
            }
            Self::Serialize { cause } => write!(f, "cannot serialize the record: {cause}"),
            Self::Broker { code, message } => {
                let (message, advice) = (optional(": ", message.as_ref()), optional("; ", code.advice()));
                write!(f, "the broker answered {code}{message}{advice}")
            }
            Self::Connection(error) => error.fmt(f),
            Self::TimedOut { setting, after, last } => write!(f, "{setting} passed after {after:?}{}", problem(last)),
            Self::Expired { last } => write!(f, "a record's deadline passed{}", problem(last)),
            Self::PartitionStopped { partition, cause } => {
                let cause = optional("; that record failed because ", cause.as_ref());
                write!(f, "partition {partition} has stopped behind a failed record, until it is resumed{cause}")
            }
            Self::OutcomesFull => f.write_str("outcomes as large as buffer.memory wait to be polled"),
            Self::Delivery(error) => error.fmt(f),
            Self::Undelivered { records, first, topics } => {
                let topics = list_topics(topics.iter());
                write!(f, "{records} records were not delivered to {topics}; one of them was {first}")
            }
            Self::Spool(error) => error.fmt(f),
            Self::Spooled => f.write_str("the producer has closed, and left records in its spool for the next start"),
            Self::Transaction { recovery, cause } => write!(f, "{recovery}: {cause}"),
            Self::TransactionAborted => f.write_str("the transaction was aborted"),
            Self::Misuse(reason) => f.write_str(reason),
            Self::Closed => f.write_str("the producer is closed"),
            Self::TopicClosed => f.write_str("the topic is closed: open it again"),
            Self::WouldDeadlock => {
                f.write_str("wait() on a shard's thread or inside a serializer would deadlock: use .await or try_send")
            }
            Self::NoExecutor { shard, reason } => write!(f, "cannot run a task on shard {shard}: {reason}"),
            Self::Crashed => f.write_str("a thread or task of the producer ended before its work did"),
            Self::Forked => f.write_str(
                "the producer's threads stayed in the parent of this forked process: build another one here",
            ),
        }
    }
}

/// Names the first few, and counts the rest.
pub(in crate::producer) fn list_topics<'a>(mut topics: impl Iterator<Item = &'a Arc<str>>) -> String {
    let named = topics.by_ref().take(5).map(|name| &**name).collect::<Vec<_>>().join(", ");
    match topics.count() {
        0 => named,
        others => format!("{named} and {others} more"),
    }
}

fn optional(prefix: &str, detail: Option<impl fmt::Display>) -> String {
    detail.map_or(String::new(), |detail| format!("{prefix}{detail}"))
}
