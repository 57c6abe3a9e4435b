//! Reads the traffic back: for traces, and for scenarios that check what was on the wire.

use std::fmt;
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, HeaderVersion};
use kafka_protocol::records::RecordBatchDecoder;

use crate::broker::model::{Api, NodeId, Outcome};

/// A request that a node has read.
#[derive(Clone)]
pub(in crate::simulation) struct Seen {
    pub at: Duration,
    pub node: NodeId,
    /// Later connections have higher numbers.
    pub socket: usize,
    pub api: Api,
    pub version: i16,
    /// Without its length.
    pub(super) frame: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) struct SeenBatch {
    /// A hash of its name or its id, whichever the request has.
    pub topic: u32,
    pub partition: i32,
    pub producer: i64,
    pub epoch: i16,
    pub sequence: i32,
    pub records: i32,
    pub base_timestamp: i64,
}

impl Seen {
    pub fn mentions(&self, text: &str) -> bool {
        self.frame.windows(text.len()).any(|bytes| bytes == text.as_bytes())
    }

    pub fn batches(&self) -> Vec<SeenBatch> {
        self.batches_with_bytes().into_iter().map(|(batch, _)| batch).collect()
    }

    /// The batch that has a record with this timestamp.
    pub fn batch_with(&self, timestamp: i64) -> Option<SeenBatch> {
        self.batches_with_bytes().into_iter().find_map(|(batch, mut bytes)| {
            let records = RecordBatchDecoder::decode(&mut bytes).unwrap().records;
            records.iter().any(|record| record.timestamp == timestamp).then_some(batch)
        })
    }

    fn batches_with_bytes(&self) -> Vec<(SeenBatch, Bytes)> {
        if self.api != Api::Produce {
            return Vec::new();
        }
        let frame = &mut self.frame.clone();
        RequestHeader::decode(frame, ProduceRequest::header_version(self.version)).unwrap();
        let mut batches = Vec::new();
        for topic in ProduceRequest::decode(frame, self.version).unwrap().topic_data {
            let key = crc32c::crc32c_append(crc32c::crc32c(topic.name.as_bytes()), topic.topic_id.as_bytes());
            for data in topic.partition_data {
                let bytes = data.records.unwrap();
                let mut header = bytes.slice(27..);
                let (base_timestamp, _max_timestamp) = (header.get_i64(), header.get_i64());
                let (producer, epoch) = (header.get_i64(), header.get_i16());
                let (sequence, records) = (header.get_i32(), header.get_i32());
                let partition = data.index;
                batches.push((
                    SeenBatch { topic: key, partition, producer, epoch, sequence, records, base_timestamp },
                    bytes,
                ));
            }
        }
        batches
    }
}

/// Costs nothing unless it is printed.
pub(super) struct Exchange<'a>(pub &'a Seen, pub &'a Outcome);

impl fmt::Display for Exchange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(seen, outcome) = self;
        write!(f, "{:?} v{} {:?} -> ", seen.api, seen.version, seen.batches())?;
        match outcome {
            Outcome::Done { reply: Some(reply), .. } if seen.api == Api::Produce => {
                let reply = &mut reply.slice(4..);
                ResponseHeader::decode(reply, ProduceResponse::header_version(seen.version)).unwrap();
                let topics = ProduceResponse::decode(reply, seen.version).unwrap().responses;
                let mut answers = topics.iter().flat_map(|topic| &topic.partition_responses);
                answers
                    .try_for_each(|answer| write!(f, "(error {}, offset {}) ", answer.error_code, answer.base_offset))
            }
            // Their replies are short, and have the error code at one end or the other.
            Outcome::Done { reply: Some(reply), .. }
                if ![Api::Metadata, Api::ApiVersions, Api::Fetch].contains(&seen.api) =>
            {
                write!(f, "{:?}", reply.get(12..).unwrap_or_default())
            }
            Outcome::Done { .. } => f.write_str("done"),
            other => write!(f, "{other:?}"),
        }
    }
}
