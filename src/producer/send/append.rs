//! The send path: measure the record, claim its place, write it there, commit.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;

use super::route::Choice;
use super::{Delivery, Record, Router, SendError, Serializer};
use crate::accumulator::{Claim, ClaimRequest, Cursor, ReservedSlabs};
use crate::producer::error::Error;
use crate::producer::topic::SharedTopic;
use crate::protocol::batch::RecordFields;
use crate::runtime::clock;
use crate::runtime::context::NoBlocking;

/// From this size on, a `Bytes` value is cheaper to point to than to copy.
const BY_REFERENCE_BYTES_MIN: usize = 16 << 10;
/// A key that has to be serialized before it can be hashed goes on the stack if it fits this.
const STACK_KEY_BYTES: usize = 128;

pub(crate) enum Refused {
    /// `bytes` of memory on the shard of `partition` would be enough.
    NoMemory {
        partition: u32,
        bytes: usize,
        /// The record had a round-robin turn, and has given it back.
        had_turn: bool,
    },
    Error(Error),
}

impl Refused {
    #[cold]
    pub fn with<R>(self, record: R) -> SendError<R> {
        match self {
            Self::NoMemory { .. } => SendError { error: Error::BufferFull { waited: Duration::ZERO }, record },
            Self::Error(error) => SendError { error, record },
        }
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

pub(crate) fn track(claim: &Claim<'_>, partition: u32, timestamp: i64) -> Delivery {
    Delivery::new(claim.track(), partition, claim.placement.index, timestamp)
}

/// `granted` is a partition that was chosen earlier, with memory for it. `receipt` runs just before the commit.
#[inline]
pub(crate) fn append<K: Serializer, V: Serializer, T>(
    router: Router<'_>,
    record: &Record<'_, K, V>,
    granted: Option<(u32, ReservedSlabs<'_>)>,
    receipt: impl FnOnce(&Claim<'_>, u32, i64) -> T,
) -> Result<T, Refused> {
    let (mut on_stack, mut on_heap);
    let key = match record.key.as_serialized() {
        Some(key) => Some(key),
        None => match record.key.serialized_len()? {
            None => None,
            Some(length) => {
                check_size(router.topic, length)?;
                let buffer: &mut [u8] = if length <= STACK_KEY_BYTES {
                    on_stack = [0; STACK_KEY_BYTES];
                    &mut on_stack[..length]
                } else {
                    on_heap = vec![0; length];
                    &mut on_heap
                };
                serialize(&record.key, length, &mut Cursor::over(buffer))?;
                Some(&*buffer)
            }
        },
    };
    let value = record.value.as_serialized();
    let value_bytes = value.map_or_else(|| record.value.serialized_len(), |value| Ok(Some(value.len())))?;
    let fields = RecordFields { key, value_bytes, headers: record.headers };
    let request =
        ClaimRequest { content_bytes: fields.content_bytes(), timestamp: timestamp_of(record)?, may_open: true };
    check_size(router.topic, request.content_bytes)?;

    let choice = match &granted {
        Some((partition, _)) => Choice::Partition(*partition),
        None => router.choose(record.partition, key)?,
    };
    if let Some(value) = value
        && let Some((partition, mut claim)) = router.claim_in_tail(choice, request)
    {
        fields.put_with(value, claim.placement, &mut claim.first_part());
        let receipt = receipt(&claim, partition, request.timestamp);
        claim.commit();
        return Ok(receipt);
    }

    let (partition, mut claim) = match granted {
        Some((partition, mut reserved)) => (partition, router.claim_granted(partition, request, &mut reserved)?),
        None => router.claim(choice, request)?,
    };
    write_across_slabs(&mut claim, fields, value, &record.value)?;
    let receipt = receipt(&claim, partition, request.timestamp);
    claim.commit();
    Ok(receipt)
}

#[inline]
fn check_size(topic: &SharedTopic, size: usize) -> Result<(), Error> {
    let limits = &topic.limits;
    if size <= limits.content {
        return Ok(());
    }
    Err(Error::RecordTooLarge { size, limit: limits.content, setting: limits.content_setting })
}

#[inline]
fn timestamp_of<K, V>(record: &Record<'_, K, V>) -> Result<i64, Error> {
    match record.timestamp {
        Some(timestamp) if timestamp < 0 => Err(Error::InvalidTimestamp { timestamp }),
        Some(timestamp) => Ok(timestamp),
        None => Ok(clock::unix_millis()),
    }
}

/// `bytes` are those that the value was measured by, if it has them ready.
#[inline(never)]
fn write_across_slabs(
    claim: &mut Claim<'_>,
    fields: RecordFields<'_>,
    bytes: Option<&[u8]>,
    value: &impl Serializer,
) -> io::Result<()> {
    let placement = claim.placement;
    let mut out = claim.cursor();
    fields.put_head(placement, &mut out);
    let shared = value.as_shared().filter(|shared| shared.len() >= BY_REFERENCE_BYTES_MIN);
    match (fields.value_bytes, shared, bytes) {
        (None, ..) => {}
        (Some(length), Some(shared), _) if shared.len() == length => out.attach(shared),
        (_, _, Some(bytes)) => out.put_slice(bytes),
        (Some(length), ..) => serialize(value, length, &mut out)?,
    }
    fields.put_tail(&mut out);
    Ok(())
}

/// Holds a user's serializer to the length that it declared, so that no stale byte of a slab can reach the wire.
#[inline]
fn serialize(serializer: &impl Serializer, declared: usize, out: &mut Cursor<'_>) -> io::Result<()> {
    let _no_blocking = NoBlocking::enter();
    match out.confine(declared, |out| serializer.write_to(out)) {
        (Ok(()), written) if written == declared => Ok(()),
        (Err(cause), written) if written <= declared => Err(cause),
        (_, written) => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("it declared {declared} bytes, and wrote {written}"),
        )),
    }
}
