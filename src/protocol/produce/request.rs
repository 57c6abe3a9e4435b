//! Writes a Produce request around batches that stay where they are.
//!
//! ```text
//! transactional id | acks | timeout | topics: [ name or id | partitions: [ index | length | batch header | records ] ]
//! `----------------------------------------- written here -------------------------------------------'   left out
//! ```

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::BufMut;
use uuid::Uuid;

use crate::protocol::batch::HEADER_BYTES;
use crate::protocol::varint;

pub(crate) const PRODUCE_VERSIONS: RangeInclusive<i16> = 3..=13;

/// Who must have a batch before it counts as delivered (`acks`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Acks {
    /// `0`: nobody. A batch counts as delivered once the kernel has taken it, and gets no offset.
    None,
    /// `1`: the partition's leader.
    Leader,
    /// `all`: every in-sync replica.
    #[default]
    All,
}

/// How a request and its reply name a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TopicKey<'a> {
    Name(&'a [u8]),
    Id(Uuid),
}

impl<'a> TopicKey<'a> {
    pub const FIRST_VERSION_WITH_IDS: i16 = 13;

    pub fn new(version: i16, name: &'a str, id: Uuid) -> Self {
        if version >= Self::FIRST_VERSION_WITH_IDS { Self::Id(id) } else { Self::Name(name.as_bytes()) }
    }
}

/// Call `begin`, write each topic, and call `end`. A topic is `begin_topic`, its batches, and `end`. A batch is
/// `begin_batch`, its records, which the caller adds, and `end`.
#[derive(Clone, Copy)]
pub(crate) struct ProduceEncoder {
    is_flexible: bool,
}

impl ProduceEncoder {
    pub const FIRST_FLEXIBLE_VERSION: i16 = 9;
    /// The most that a request takes besides its topics and batches, with the longest client and transactional ids.
    pub const REQUEST_OVERHEAD: usize = 560;
    /// The most that a batch takes besides its records.
    pub const BATCH_OVERHEAD: usize = 10 + HEADER_BYTES;

    pub fn topic_overhead(name: &str) -> usize {
        name.len().max(16) + 8
    }

    pub fn new(version: i16) -> Self {
        Self { is_flexible: version >= Self::FIRST_FLEXIBLE_VERSION }
    }

    pub fn begin(
        self,
        out: &mut Vec<u8>,
        transactional_id: Option<&str>,
        acks: Acks,
        timeout: Duration,
        topics: usize,
    ) {
        match transactional_id {
            Some(id) => self.string(out, id.as_bytes()),
            None if self.is_flexible => out.put_u8(0),
            None => out.put_i16(-1),
        }
        out.put_i16(match acks {
            Acks::None => 0,
            Acks::Leader => 1,
            Acks::All => -1,
        });
        out.put_i32(timeout.as_millis() as i32);
        self.count(out, topics);
    }

    pub fn begin_topic(self, out: &mut Vec<u8>, topic: TopicKey<'_>, partitions: usize) {
        match topic {
            TopicKey::Name(name) => self.string(out, name),
            TopicKey::Id(id) => out.put_slice(id.as_bytes()),
        }
        self.count(out, partitions);
    }

    pub fn begin_batch(self, out: &mut Vec<u8>, partition: u32, header: &[u8; HEADER_BYTES], record_bytes: usize) {
        out.put_u32(partition);
        self.count(out, HEADER_BYTES + record_bytes);
        out.extend_from_slice(header);
    }

    /// Ends a batch, a topic or the request with an empty set of tagged fields.
    pub fn end(self, out: &mut Vec<u8>) {
        if self.is_flexible {
            out.put_u8(0);
        }
    }

    fn string(self, out: &mut Vec<u8>, text: &[u8]) {
        if self.is_flexible {
            self.count(out, text.len())
        } else {
            out.put_i16(text.len() as i16)
        }
        out.put_slice(text);
    }

    fn count(self, out: &mut Vec<u8>, count: usize) {
        if self.is_flexible { varint::put_unsigned(out, count as u64 + 1) } else { out.put_u32(count as u32) }
    }
}
