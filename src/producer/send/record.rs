//! A record on its way in.

use std::io;
use std::num::NonZeroU64;
use std::time::Duration;

use super::serializer::{InPlace, Null, Serializer};
use super::unmeasured::Bounded;
use crate::accumulator::Cursor;
use crate::client::settings::DURATION_MAX;
use crate::protocol::batch::{FailedRecord, Header};

/// What to send: a value, and optionally a key, headers, a timestamp, a partition, a token and a deadline.
///
/// Keys and values are anything that is a [`Serializer`]. They are read during the send, and not kept.
///
/// ```
/// use kafring::{Header, Record};
///
/// let headers = [Header::new("trace-id", "4bf92f35")];
/// let record = Record::new("paid").key(17u64).headers(&headers);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Record<'a, K, V> {
    pub(super) key: K,
    pub(super) value: V,
    pub(super) headers: &'a [Header<'a>],
    pub(super) timestamp: Option<i64>,
    pub(super) partition: Option<u32>,
    pub(super) token: Option<u64>,
    pub(super) deadline_nanos: Option<NonZeroU64>,
}

impl<V: Serializer> Record<'_, Null, V> {
    /// A record with this value, and no key.
    #[inline]
    pub fn new(value: V) -> Self {
        Self { key: Null, value, headers: &[], timestamp: None, partition: None, token: None, deadline_nanos: None }
    }
}

impl Record<'_, Null, Null> {
    /// A record whose value is null, which deletes its key from a compacted topic.
    pub fn tombstone() -> Self {
        Self::new(Null)
    }
}

impl<F: FnOnce(&mut Cursor<'_>) -> io::Result<()>> Record<'_, Null, InPlace<F>> {
    /// A record whose value is written by `write`, straight into the memory that the kernel sends from.
    ///
    /// `write` must produce exactly `length` bytes. If it does not, or fails or panics, the send fails and no other
    /// record is harmed. It holds up its partition while it runs, so it should not wait for anything.
    ///
    /// ```
    /// use bytes::BufMut;
    ///
    /// let (sensor, celsius) = (7u32, 21.5f64);
    /// let record = kafring::Record::in_place(12, |out| {
    ///     out.put_u32(sensor);
    ///     out.put_f64(celsius);
    ///     Ok(())
    /// });
    /// ```
    pub fn in_place(length: usize, write: F) -> Self {
        Self::new(InPlace::new(length, write))
    }
}

impl<F: Fn(&mut [u8]) -> io::Result<usize>> Record<'_, Null, Bounded<F>> {
    /// A record whose value `write` encodes into a plain slice of `max` zeros, and whose length it then returns. That
    /// suits prost, SBE, and whatever else knows an upper bound more cheaply than the length.
    ///
    /// With a [`Writer`](crate::Writer) the slice is, as a rule, the memory that the kernel sends from. A
    /// [`Topic`](crate::Topic) copies it from a buffer, since others may claim right behind the record.
    /// `write` runs once, or again if the record has to wait for memory. It should not wait for anything.
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// let celsius = 21.5;
    /// let record = kafring::Record::bounded(64, |mut out| {
    ///     write!(out, "temperature={celsius}")?;
    ///     Ok(64 - out.len())
    /// });
    /// ```
    pub fn bounded(max: usize, write: F) -> Self {
        Self::new(Bounded::new(max, write))
    }
}

impl<'a> Record<'a, Option<&'a [u8]>, Option<&'a [u8]>> {
    /// `headers` are the record's own.
    pub(crate) fn again(failed: &'a FailedRecord, headers: &'a [Header<'a>]) -> Self {
        let record = Record::new(failed.value.as_deref()).key(failed.key.as_deref());
        Self { headers, timestamp: Some(failed.timestamp), partition: failed.partition, token: failed.token, ..record }
    }
}

impl<'a, K, V> Record<'a, K, V> {
    /// Sets the key, which picks the partition. An empty key is not the same as none.
    #[inline]
    pub fn key<Key: Serializer>(self, key: Key) -> Record<'a, Key, V> {
        let Self { value, headers, timestamp, partition, token, deadline_nanos, .. } = self;
        Record { key, value, headers, timestamp, partition, token, deadline_nanos }
    }

    /// Sets the headers.
    #[inline]
    pub fn headers(self, headers: &'a [Header<'a>]) -> Self {
        Self { headers, ..self }
    }

    /// Sets the timestamp, in milliseconds since the Unix epoch. Without one, the record gets the time of its send.
    #[inline]
    pub fn timestamp(self, unix_millis: i64) -> Self {
        Self { timestamp: Some(unix_millis), ..self }
    }

    /// Sends the record to this partition, whatever its key.
    #[inline]
    pub fn partition(self, partition: u32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Gives the record an id of your own, which is not sent. If the record is accepted, the id comes back once, with
    /// its offset or its error: in the [`Outcomes`](crate::Outcomes), and in the callback's [`Report`](crate::Report).
    #[inline]
    pub fn token(self, token: u64) -> Self {
        Self { token: Some(token), ..self }
    }

    /// From this long after its send, the record joins no request, and fails with
    /// [`Error::Expired`](crate::Error::Expired). If it is in one by then, the broker's answer decides.
    #[inline]
    pub fn deadline(self, after_send: Duration) -> Self {
        Self { deadline_nanos: NonZeroU64::new((after_send.min(DURATION_MAX).as_nanos() as u64).max(1)), ..self }
    }

    /// The key and the value, as they were given.
    pub fn into_parts(self) -> (K, V) {
        (self.key, self.value)
    }
}
