//! A record on its way back out, because it was not accepted.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::append::serialize;
use super::{Record, Serializer};
use crate::accumulator::{Cursor, SLAB_BYTES};
use crate::producer::error::Error;
use crate::producer::topic::{SharedTopic, UNASSIGNED};
use crate::protocol::batch::{FailedRecord, Header};
use crate::runtime::clock;

pub(crate) enum Refused {
    /// `bytes` of memory on the shard of `partition` would be enough, and a page if the record has a tag.
    NoMemory {
        partition: u32,
        bytes: usize,
        has_tag: bool,
        /// The record had a round-robin turn, and has given it back.
        had_turn: bool,
    },
    Error(Error),
}

impl Refused {
    /// For a refusal that the user is about to hear of.
    #[cold]
    pub fn tell(self, topic: &SharedTopic) -> Error {
        topic.metrics.count_refusal();
        match self {
            Self::NoMemory { partition, bytes, has_tag, .. } => {
                let queue = topic.queue(partition).filter(|_| partition != UNASSIGNED);
                let bytes = bytes + usize::from(has_tag) * SLAB_BYTES;
                let is_backlog =
                    queue.is_some_and(|it| it.pool().was_refused_for_backlog(bytes, it.account()) && !it.is_blocked());
                let setting = if is_backlog { "max.backlog.bytes" } else { "buffer.memory" };
                Error::BufferFull { waited: Duration::ZERO, setting }
            }
            Self::Error(Error::Closed) if topic.is_closed() => Error::TopicClosed,
            Self::Error(error) => error,
        }
    }

    #[inline]
    pub fn with<R>(self, topic: &SharedTopic, record: R) -> SendError<R> {
        SendError { error: self.tell(topic), topic: topic.name.clone(), record }
    }

    pub fn noted<R>(self, topic: &SharedTopic, record: R, note: impl FnOnce(&mut Error)) -> SendError<R> {
        let mut refused = self.with(topic, record);
        note(&mut refused.error);
        refused
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<io::Error> for Refused {
    #[cold]
    fn from(cause: io::Error) -> Self {
        Self::Error(Error::Serialize { cause: Arc::new(cause) })
    }
}

/// A record that was not accepted, and why. Nothing of it was sent.
///
/// `?` turns it into an [`Error`]. For an error type that must own its contents, such as `anyhow`'s, use
/// `.map_err(kafring::Error::from)?` when the record borrows, or is written in place.
#[non_exhaustive]
pub struct SendError<R> {
    /// Why.
    pub error: Error,
    /// The topic that it was meant for.
    pub topic: Arc<str>,
    /// The record, to try again or keep.
    pub record: R,
}

impl<K: Serializer, V: Serializer> SendError<Record<'_, K, V>> {
    /// A copy of the whole record, in the form in which those that fail later are reported. So one piece of code can
    /// keep both kinds. It fails if a serializer does.
    pub fn into_failed_record(self) -> io::Result<FailedRecord> {
        let Record { key, value, headers, timestamp, partition, token, .. } = self.record;
        let copy = |header: &Header<'_>| (header.name().into(), header.value().map(Vec::from));
        Ok(FailedRecord {
            topic: self.topic,
            partition,
            token,
            key: to_bytes(&key)?,
            value: to_bytes(&value)?,
            headers: headers.iter().map(copy).collect(),
            timestamp: timestamp.unwrap_or_else(clock::unix_millis),
        })
    }
}

fn to_bytes(serializer: &impl Serializer) -> io::Result<Option<Vec<u8>>> {
    if let Some(bytes) = serializer.as_serialized() {
        return Ok(Some(bytes.into()));
    }
    let (Some(length), mut bytes) = (serializer.serialized_len()?, Vec::new()) else { return Ok(None) };
    bytes.try_reserve_exact(length)?;
    bytes.resize(length, 0);
    serialize(serializer, length, &mut Cursor::over(&mut bytes))?;
    Ok(Some(bytes))
}

impl<R> From<SendError<R>> for Error {
    fn from(refused: SendError<R>) -> Self {
        refused.error
    }
}

impl<R> fmt::Debug for SendError<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<R> fmt::Display for SendError<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<R> std::error::Error for SendError<R> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}
