//! A value of unknown length, such as `Json`, is written to a buffer first. From there on its record is a usual one, and
//! so can take the short ways.

use super::append::too_large;
use super::unmeasured::with_bytes;
use super::{Record, Refused, SendError, Serializer, out_of_line};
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

/// Gives `send` the same record with its value's bytes. `on_refusal` may change an error that comes before that.
#[inline(always)]
pub(crate) fn try_append_buffered<'a, K: Serializer, V: Serializer, T>(
    topic: &SharedTopic,
    record: Record<'a, K, V>,
    send: impl FnOnce(Record<'_, &K, &[u8]>) -> Result<T, Error>,
    on_refusal: impl FnOnce(&mut Error),
) -> Result<T, SendError<Record<'a, K, V>>> {
    let Record { ref key, ref value, headers, timestamp, partition, token, deadline_nanos } = record;
    let value = value.as_unmeasured().expect("the record needs a buffer");
    let sent = with_bytes(
        value,
        topic.limits.content,
        #[inline(always)]
        |bytes| {
            bytes.map(
                #[inline(always)]
                |value| send(Record { key, value, headers, timestamp, partition, token, deadline_nanos }),
            )
        },
    );
    if let Ok(Ok(Ok(accepted))) = sent {
        return Ok(accepted);
    }
    out_of_line(move || match sent {
        Ok(Ok(sent)) => sent.map_err(|error| SendError { error, topic: topic.name.clone(), record }),
        Ok(Err(length)) => {
            let mut for_key = [0; 8];
            let key = record.key.as_ready(Some(&mut for_key)).flatten();
            let size = RecordFields { key, value_bytes: Some(length), headers }.content_bytes();
            Err(Refused::from(too_large(topic, size)).noted(topic, record, on_refusal))
        }
        Err(cause) => Err(Refused::from(cause).noted(topic, record, on_refusal)),
    })
}
