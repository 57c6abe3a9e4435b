//! Writes a Produce request around batches that stay where they are.
//!
//! ```text
//! transactional id | acks | timeout | topics: [ name or id | partitions: [ index | length | batch header | records ] ]
//! `-------------------------------------- the frame's own bytes -------------------------------------'   slabs
//! ```

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::BufMut;
use uuid::Uuid;

use super::Frame;
use crate::accumulator::Payload;
use crate::batch::{BatchHeader, HEADER_BYTES, varint};
use crate::config::Acks;

pub(crate) const PRODUCE_VERSIONS: RangeInclusive<i16> = 3..=13;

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

/// Call `begin`; for each topic `begin_topic`, a batch for each partition, and `end`; then `end`.
pub(crate) struct ProduceEncoder<'a> {
    frame: &'a mut Frame,
    is_flexible: bool,
}

impl<'a> ProduceEncoder<'a> {
    pub const FIRST_FLEXIBLE_VERSION: i16 = 9;
    /// The most that a request takes besides its topics and batches, with the longest client and transactional ids.
    pub const REQUEST_OVERHEAD: usize = 560;
    /// The most that a batch takes besides its records.
    pub const BATCH_OVERHEAD: usize = 10 + HEADER_BYTES;

    pub fn topic_overhead(name: &str) -> usize {
        name.len().max(16) + 8
    }

    pub fn new(frame: &'a mut Frame, version: i16) -> Self {
        Self { frame, is_flexible: version >= Self::FIRST_FLEXIBLE_VERSION }
    }

    pub fn begin(&mut self, transactional_id: Option<&str>, acks: Acks, timeout: Duration, topics: usize) {
        match transactional_id {
            Some(id) => self.string(id.as_bytes()),
            None if self.is_flexible => self.frame.bytes.put_u8(0),
            None => self.frame.bytes.put_i16(-1),
        }
        self.frame.bytes.put_i16(match acks {
            Acks::None => 0,
            Acks::Leader => 1,
            Acks::All => -1,
        });
        self.frame.bytes.put_i32(timeout.as_millis() as i32);
        self.count(topics);
    }

    pub fn begin_topic(&mut self, topic: TopicKey<'_>, partitions: usize) {
        match topic {
            TopicKey::Name(name) => self.string(name),
            TopicKey::Id(id) => self.frame.bytes.put_slice(id.as_bytes()),
        }
        self.count(partitions);
    }

    /// The records are sent from their slabs.
    pub fn batch_by_reference(&mut self, partition: u32, header: &BatchHeader, records: &Payload) {
        let header = header.encode(records.len(), |crc| records.continue_crc(crc));
        self.begin_batch(partition, &header, records.len());
        self.frame.push_payload(records.clone());
        self.end();
    }

    /// The records, which were rewritten, are copied into the frame.
    pub fn batch_by_copy(&mut self, partition: u32, header: &BatchHeader, records: &[u8]) {
        let header = header.encode(records.len(), |crc| crc32c::crc32c_append(crc, records));
        self.begin_batch(partition, &header, records.len());
        self.frame.bytes.put_slice(records);
        self.end();
    }

    /// Ends a partition, a topic or the request with an empty set of tagged fields.
    pub fn end(&mut self) {
        if self.is_flexible {
            self.frame.bytes.put_u8(0);
        }
    }

    fn begin_batch(&mut self, partition: u32, header: &[u8; HEADER_BYTES], record_bytes: usize) {
        self.frame.bytes.put_u32(partition);
        self.count(HEADER_BYTES + record_bytes);
        self.frame.bytes.extend_from_slice(header);
    }

    fn string(&mut self, text: &[u8]) {
        if self.is_flexible {
            self.count(text.len())
        } else {
            self.frame.bytes.put_i16(text.len() as i16)
        }
        self.frame.bytes.put_slice(text);
    }

    fn count(&mut self, count: usize) {
        let out = &mut self.frame.bytes;
        if self.is_flexible { varint::put_unsigned(out, count as u64 + 1) } else { out.put_u32(count as u32) }
    }
}
