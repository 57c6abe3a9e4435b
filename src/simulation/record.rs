//! A record of the simulation. All its bytes follow from its number and its `RecordSpec`, so any copy can be verified.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;

use crate::broker::StoredRecord;
use crate::runtime::clock::SIMULATED_UNIX_MILLIS;
use crate::{FailedRecord, Header, Null, Record, Serializer};

const FIRST_TIMESTAMP: i64 = 1_700_000_000_000;
const VALUE_BYTES_MAX: usize = 64 << 10;

/// Stretches that compress well alternate with stretches that do not.
static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut rng = fastrand::Rng::with_seed(0);
    (0..2 * VALUE_BYTES_MAX).map(|at| if at & 0x1000 == 0 { b"kafring"[at % 7] } else { rng.u8(..) }).collect()
});

static HEADERS: LazyLock<[Header<'static>; 2]> = LazyLock::new(|| [Header::new("trace", "4bf9"), Header::null("none")]);

pub(super) type Addressed<V> = Record<'static, Option<Vec<u8>>, V>;

#[derive(Clone, Copy, Debug)]
pub(super) struct RecordSpec {
    pub topic: &'static str,
    pub partition: Option<u32>,
    pub has_key: bool,
    pub has_headers: bool,
    pub bytes: usize,
    /// The number of the writer that sends it. Records of different writers have no order.
    pub writer: Option<u32>,
    /// The token is its number.
    pub has_token: bool,
    pub deadline: Option<Duration>,
}

impl RecordSpec {
    pub fn to(topic: &'static str, partition: u32) -> Self {
        let (partition, (has_headers, writer, has_token, deadline)) = (Some(partition), Default::default());
        Self { topic, partition, has_key: true, has_headers, bytes: 40, writer, has_token, deadline }
    }

    pub fn of_size(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    pub fn within(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    pub fn value(&self, number: usize) -> Bytes {
        let start = number * 769 % VALUE_BYTES_MAX;
        NOISE.slice(start..start + self.bytes)
    }

    pub fn record(&self, number: usize) -> Addressed<Bytes> {
        self.address(number, Record::new(self.value(number)))
    }

    /// Two records in three get their timestamp from the clock, since those take other paths through a send.
    pub fn send<T>(&self, number: usize, send: impl FnOnce(Addressed<Bytes>) -> T) -> T {
        if number.is_multiple_of(3) {
            return send(self.record(number));
        }
        SIMULATED_UNIX_MILLIS.set(Some(timestamp_of(number)));
        let sent = send(self.address_without_timestamp(number, Record::new(self.value(number))));
        SIMULATED_UNIX_MILLIS.set(None);
        sent
    }

    /// `meanwhile` runs with the value half written. If it returns false, the serializer fails.
    pub fn in_place<M: FnOnce() -> bool>(&self, number: usize, meanwhile: M) -> Addressed<impl Serializer + use<M>> {
        let value = self.value(number);
        let record = Record::in_place(value.len(), move |out| {
            let (first, second) = value.split_at(value.len() / 2);
            out.write_all(first)?;
            if meanwhile() { out.write_all(second) } else { Err(io::Error::other("it changed its mind")) }
        });
        self.address(number, record)
    }

    pub fn bounded(&self, number: usize, slack: usize) -> Addressed<impl Serializer + use<>> {
        let value = self.value(number);
        self.address(number, Record::bounded(value.len() + slack, move |mut out| out.write(&value)))
    }

    fn address<V>(&self, number: usize, record: Record<'static, Null, V>) -> Addressed<V> {
        self.address_without_timestamp(number, record).timestamp(timestamp_of(number))
    }

    fn address_without_timestamp<V>(&self, number: usize, record: Record<'static, Null, V>) -> Addressed<V> {
        let headers = if self.has_headers { &HEADERS[..] } else { &[] };
        let record = record.key(self.key(number)).headers(headers);
        let record = self.partition.into_iter().fold(record, Record::partition);
        let record = self.has_token.then_some(number as u64).into_iter().fold(record, Record::token);
        self.deadline.into_iter().fold(record, Record::deadline)
    }

    pub fn is_stored_as(&self, number: usize, stored: &StoredRecord) -> bool {
        stored.key == self.key(number)
            && stored.value.as_deref() == Some(&self.value(number))
            && stored.headers.len() == if self.has_headers { HEADERS.len() } else { 0 }
    }

    pub fn is_copied_as(&self, number: usize, copy: &FailedRecord) -> bool {
        (&*copy.topic, &copy.key) == (self.topic, &self.key(number))
            && self.partition.is_none_or(|named| copy.partition == Some(named))
            && copy.value.as_deref() == Some(&self.value(number))
            && copy.headers.len() == if self.has_headers { HEADERS.len() } else { 0 }
    }

    fn key(&self, number: usize) -> Option<Vec<u8>> {
        self.has_key.then(|| number.to_be_bytes().into())
    }
}

/// Neighbours swap places, so that batches have negative deltas too.
pub(super) fn timestamp_of(number: usize) -> i64 {
    FIRST_TIMESTAMP + (number as i64 ^ 1) * 100
}

pub(super) fn number_of(timestamp: i64) -> usize {
    let number = (((timestamp - FIRST_TIMESTAMP) / 100) ^ 1) as usize;
    assert_eq!(timestamp_of(number), timestamp, "no record was given this timestamp");
    number
}
