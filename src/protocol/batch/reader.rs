//! Reads back records that we wrote: to leave some out of a batch, or to hand failed ones to the user.

use std::sync::Arc;

use bytes::Buf;

use super::record::ABORTED;
use super::{Header, Placement};
use crate::protocol::varint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timestamps {
    pub base: i64,
    pub max: i64,
}

/// A copy of a record that was not delivered, for keeping elsewhere or [sending again](crate::Topic::resend).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedRecord {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition, if it had been given one.
    pub partition: Option<u32>,
    /// The token, if it had one.
    pub token: Option<u64>,
    /// The key, unless it was null.
    pub key: Option<Vec<u8>>,
    /// The value, unless it was null.
    pub value: Option<Vec<u8>>,
    /// The headers' names and values, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
}

impl FailedRecord {
    /// The headers in the form that [`Record::headers`](crate::Record::headers) takes.
    pub fn borrowed_headers(&self) -> Vec<Header<'_>> {
        let headers = self.headers.iter();
        headers.map(|(name, value)| value.as_ref().map_or(Header::null(name), |v| Header::new(name, v))).collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RawRecord<'a> {
    pub index: u32,
    timestamp: i64,
    content: &'a [u8],
}

impl RawRecord<'_> {
    /// Without the topic, the partition and the token, which are not in these bytes.
    pub fn decode(&self) -> Option<FailedRecord> {
        let input = &mut { self.content };
        let (key, value) = (get_field(input)?, get_field(input)?);
        let count = varint::get(input)?;
        let header = |_| Some((String::from_utf8(get_field(input)??).ok()?, get_field(input)?));
        Some(FailedRecord {
            key,
            value,
            headers: (0..count).map(header).collect::<Option<_>>()?,
            timestamp: self.timestamp,
            ..FailedRecord::default()
        })
    }
}

fn get_field(input: &mut &[u8]) -> Option<Option<Vec<u8>>> {
    match usize::try_from(varint::get(input)?) {
        Ok(length) => input.split_off(..length).map(|field| Some(field.to_vec())),
        Err(_) => Some(None),
    }
}

/// The records in a batch's plain bytes, without the aborted ones.
pub(crate) struct RawRecords<'a> {
    rest: &'a [u8],
    base_timestamp: i64,
}

impl<'a> RawRecords<'a> {
    pub fn new(plain: &'a [u8], base_timestamp: i64) -> Self {
        Self { rest: plain, base_timestamp }
    }

    /// Keeps the records whose indexes are in `sorted`.
    pub fn only(self, sorted: &[u32]) -> impl Iterator<Item = RawRecord<'a>> {
        self.filter(|record| sorted.binary_search(&record.index).is_ok()).take(sorted.len())
    }
}

impl<'a> Iterator for RawRecords<'a> {
    type Item = RawRecord<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let length = varint::get(&mut self.rest)?;
            let mut body = self.rest.split_off(..length as usize)?;
            if body.try_get_u8().ok()? != ABORTED {
                let timestamp = self.base_timestamp.wrapping_add(varint::get(&mut body)?);
                let index = varint::get(&mut body)? as u32;
                return Some(RawRecord { index, timestamp, content: body });
            }
        }
    }
}

/// Of the record that starts with these bytes, which need not go beyond its placement.
pub(crate) fn timestamp_delta(mut start: &[u8]) -> Option<i64> {
    let (_length, _attributes) = (varint::get(&mut start)?, start.try_get_u8().ok()?);
    varint::get(&mut start)
}

/// Replaces `out` with `records`, numbered as a batch of their own.
pub(crate) fn rewrite<'a>(records: impl Iterator<Item = RawRecord<'a>>, out: &mut Vec<u8>) -> Timestamps {
    out.clear();
    let mut records = records.peekable();
    let base = records.peek().map_or(0, |first| first.timestamp);
    let mut max = base;
    for (index, record) in (0..).zip(records) {
        Placement::new(record.content.len(), index, record.timestamp.wrapping_sub(base)).put(out);
        out.extend_from_slice(record.content);
        max = max.max(record.timestamp);
    }
    Timestamps { base, max }
}
