//! A value of unknown length, such as `Json`, is written to a buffer first. From there on its record is a usual one, and
//! so can take the short ways.

use std::io;

use super::append::value_too_large;
use super::unmeasured::with_bytes;
use super::{Record, Refused, SendError, Serializer};
use crate::producer::error::Error;
use crate::producer::topic::SharedTopic;
use crate::protocol::batch::RecordFields;

impl<K: Serializer, V: Serializer> Record<'_, K, V> {
    /// Whether it is for [`try_append_buffered`]. For most callers the compiler knows the answer.
    #[inline(always)]
    pub(crate) fn needs_buffer(&self) -> bool {
        self.value.as_unmeasured().is_some_and(|value| value.bound().is_none())
            && self.key.as_ready(Some(&mut [0; 8])).is_some()
    }
}

/// Gives `send` the same record with its value's bytes, unless those are far beyond `limit`.
#[inline(always)]
pub(crate) fn try_append_buffered<K: Serializer, V: Serializer, T>(
    record: &Record<'_, K, V>,
    limit: usize,
    send: impl FnOnce(Record<'_, &K, &[u8]>) -> Result<T, Error>,
) -> Result<T, NotAccepted> {
    let Record { ref key, ref value, headers, timestamp, partition, token, deadline_nanos } = *record;
    with_bytes(
        value.as_unmeasured().expect("the record needs a buffer"),
        limit,
        #[inline(always)]
        |bytes| {
            let value = bytes.map_err(NotAccepted::ValueTooLarge)?;
            let record = Record { key, value, headers, timestamp, partition, token, deadline_nanos };
            send(record).map_err(NotAccepted::Refused)
        },
    )
    .map_err(NotAccepted::Unserializable)?
}

pub(crate) enum NotAccepted {
    Unserializable(io::Error),
    /// With its length.
    ValueTooLarge(usize),
    /// By the send, which has noted that already.
    Refused(Error),
}

impl NotAccepted {
    /// As [`Refused::noted`].
    #[inline(never)]
    pub fn noted<'a, K: Serializer, V>(
        self,
        topic: &SharedTopic,
        record: Record<'a, K, V>,
        note: impl FnOnce(&mut Error),
    ) -> SendError<Record<'a, K, V>> {
        let refused = match self {
            Self::Unserializable(cause) => Refused::from(cause),
            Self::ValueTooLarge(length) => {
                let mut for_key = [0; 8];
                let key = record.key.as_ready(Some(&mut for_key)).flatten();
                value_too_large(topic, RecordFields { key, value_bytes: None, headers: record.headers }, length)
            }
            Self::Refused(error) => return SendError { error, topic: topic.name.clone(), record },
        };
        refused.noted(topic, record, note)
    }
}
