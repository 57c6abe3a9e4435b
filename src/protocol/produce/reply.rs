//! Reads a Produce reply. One in which all went well is read without allocating.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::{ProduceEncoder, TopicKey};
use crate::protocol::{Address, ErrorCode, Leader, Malformed, Reader, printable};

#[derive(Debug, PartialEq)]
pub(crate) struct PartitionReply {
    pub error: Option<ErrorCode>,
    pub base_offset: i64,
    pub log_append_time: i64,
    pub detail: Option<Box<ErrorDetail>>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ErrorDetail {
    pub log_start_offset: i64,
    pub message: Option<Arc<str>>,
    /// The positions of the records that were refused. The first one's reason replaces `message`.
    pub invalid_records: Vec<u32>,
    pub leader_hint: Option<Leader>,
}

/// What a reply says besides its partitions' results.
#[derive(Debug, PartialEq)]
pub(crate) struct ProduceReply {
    pub throttle: Duration,
    /// Where the hinted leaders are.
    pub endpoints: Vec<(i32, Address)>,
}

impl ProduceReply {
    /// Hands each partition's result to `visit`, which can refuse one that was not asked for.
    pub fn decode<'a>(
        body: &'a [u8],
        version: i16,
        mut visit: impl FnMut(TopicKey<'a>, u32, PartitionReply) -> Result<(), Malformed>,
    ) -> Result<Self, Malformed> {
        let mut reader = Reader::new(body, version >= ProduceEncoder::FIRST_FLEXIBLE_VERSION);
        for _ in 0..reader.count()? {
            let topic = if version >= TopicKey::FIRST_VERSION_WITH_IDS {
                TopicKey::Id(Uuid::from_u64_pair(reader.i64()? as u64, reader.i64()? as u64))
            } else {
                TopicKey::Name(reader.string()?)
            };
            for _ in 0..reader.count()? {
                visit(topic, reader.i32()? as u32, read_partition(&mut reader, version)?)?;
            }
            reader.skip_tags()?;
        }
        let throttle = Duration::from_millis(reader.i32()?.max(0) as u64);
        let mut endpoints = Vec::new();
        reader.tags(|tag, value| if tag == 0 { read_endpoints(value, &mut endpoints) } else { Ok(()) })?;
        reader.finish().map(|()| Self { throttle, endpoints })
    }
}

fn read_partition(reader: &mut Reader<'_>, version: i16) -> Result<PartitionReply, Malformed> {
    let (error, base_offset, log_append_time) = (ErrorCode::new(reader.i16()?), reader.i64()?, reader.i64()?);
    let mut detail =
        ErrorDetail { log_start_offset: if version >= 5 { reader.i64()? } else { 0 }, ..Default::default() };
    if version >= 8 {
        for _ in 0..reader.count()? {
            detail.invalid_records.push(reader.i32()? as u32);
            read_message(reader, &mut detail.message)?;
            reader.skip_tags()?;
        }
        read_message(reader, &mut detail.message)?;
    }
    reader.tags(|tag, mut value| {
        if tag == 0 {
            detail.leader_hint = Leader::new(value.i32()?, value.i32()?);
        }
        Ok(())
    })?;
    Ok(PartitionReply { error, base_offset, log_append_time, detail: error.map(|_| Box::new(detail)) })
}

fn read_message(reader: &mut Reader<'_>, first: &mut Option<Arc<str>>) -> Result<(), Malformed> {
    let text = reader.string()?;
    if first.is_none() && !text.is_empty() {
        *first = Some(printable(text).into());
    }
    Ok(())
}

fn read_endpoints(mut reader: Reader<'_>, endpoints: &mut Vec<(i32, Address)>) -> Result<(), Malformed> {
    for _ in 0..reader.count()? {
        let (node, host, port, _rack) = (reader.i32()?, reader.string()?, reader.i32()?, reader.string()?);
        reader.skip_tags()?;
        endpoints.extend(Address::advertised(&String::from_utf8_lossy(host), port).map(|address| (node, address)));
    }
    Ok(())
}
