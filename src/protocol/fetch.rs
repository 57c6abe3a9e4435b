//! Reads a Fetch reply, and leaves its records where they lie.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{ErrorCode, Malformed, Reader};

/// Later ones bring a consumer nothing that it needs.
pub(crate) const FETCH_VERSIONS: RangeInclusive<i16> = 4..=13;
pub(crate) const FIRST_VERSION_WITH_SESSIONS: i16 = 7;
const FIRST_FLEXIBLE_VERSION: i16 = 12;
/// By name, a fetch cannot tell a topic from the one that has replaced it.
pub(crate) const FIRST_VERSION_WITH_IDS: i16 = 13;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TopicKey<'a> {
    Name(&'a [u8]),
    Id(Uuid),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AbortedTransaction {
    pub first_offset: i64,
    pub producer_id: i64,
}

#[derive(Debug, PartialEq)]
pub(crate) struct PartitionData<'a> {
    pub index: i32,
    pub error: Option<ErrorCode>,
    pub high_watermark: i64,
    pub last_stable_offset: i64,
    pub aborted: Vec<AbortedTransaction>,
    pub preferred_replica: Option<i32>,
    pub records: &'a [u8],
    /// Whether the reply ends before the records do. They are then the last thing that is visited.
    pub is_cut: bool,
}

/// What a reply says besides its partitions' data.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct FetchReply {
    pub error: Option<ErrorCode>,
    pub session_id: i32,
}

impl FetchReply {
    /// Hands each partition's data to `visit`, with its topic.
    pub fn decode<'a>(
        body: &'a [u8],
        version: i16,
        mut visit: impl FnMut(TopicKey<'a>, PartitionData<'a>),
    ) -> Result<Self, Malformed> {
        let (mut reader, mut reply) = (Reader::new(body, version >= FIRST_FLEXIBLE_VERSION), Self::default());
        let _throttle = reader.i32()?;
        if version >= FIRST_VERSION_WITH_SESSIONS {
            (reply.error, reply.session_id) = (ErrorCode::new(reader.i16()?), reader.i32()?);
        }
        for _ in 0..reader.count()? {
            let topic = match version {
                FIRST_VERSION_WITH_IDS.. => {
                    TopicKey::Id(Uuid::from_u64_pair(reader.i64()? as u64, reader.i64()? as u64))
                }
                _ => TopicKey::Name(reader.string()?),
            };
            for _ in 0..reader.count()? {
                let data = read_partition(&mut reader, version)?;
                let is_cut = data.is_cut;
                visit(topic, data);
                if is_cut {
                    return Err(Malformed("it ends within a partition's records"));
                }
                reader.skip_tags()?;
            }
            reader.skip_tags()?;
        }
        reader.skip_tags().map(|()| reply)
    }
}

fn read_partition<'a>(reader: &mut Reader<'a>, version: i16) -> Result<PartitionData<'a>, Malformed> {
    let (index, error) = (reader.i32()?, ErrorCode::new(reader.i16()?));
    let (high_watermark, last_stable_offset) = (reader.i64()?, reader.i64()?);
    let _log_start_offset = reader.take(if version >= 5 { 8 } else { 0 })?;
    let mut aborted = Vec::new();
    for _ in 0..reader.count()? {
        aborted.push(AbortedTransaction { producer_id: reader.i64()?, first_offset: reader.i64()? });
        reader.skip_tags()?;
    }
    let preferred_replica = Some(if version >= 11 { reader.i32()? } else { -1 }).filter(|&node| node >= 0);
    let length = reader.length()?;
    let records = reader.take(length.min(reader.rest().len()))?;
    let is_cut = records.len() < length;
    Ok(PartitionData { index, error, high_watermark, last_stable_offset, aborted, preferred_replica, records, is_cut })
}

#[cfg(test)]
#[test]
fn reads_what_kafka_protocol_writes_in_every_version() {
    use kafka_protocol::messages::fetch_response as theirs;
    use kafka_protocol::protocol::Encodable;

    for version in FETCH_VERSIONS {
        let (session_id, replica) = (if version >= 7 { 77 } else { 0 }, (version >= 11).then_some(2));
        let aborted = theirs::AbortedTransaction::default().with_producer_id(5.into()).with_first_offset(6);
        let data = theirs::PartitionData::default()
            .with_partition_index(3)
            .with_high_watermark(9)
            .with_last_stable_offset(8)
            .with_aborted_transactions(Some(vec![aborted]))
            .with_preferred_read_replica(replica.unwrap_or(-1).into())
            .with_records(Some(b"records"[..].into()));
        let topic = theirs::FetchableTopicResponse::default().with_topic(super::topic_name("t"));
        let id = Uuid::from_u128(u128::MAX - 1);
        let key = if version >= 13 { TopicKey::Id(id) } else { TopicKey::Name(b"t") };
        let topics = vec![topic.with_topic_id(id).with_partitions(vec![data; 2])];
        let mut body = Vec::new();
        let response = theirs::FetchResponse::default().with_session_id(session_id).with_responses(topics);
        response.encode(&mut body, version).unwrap();

        let expected = PartitionData {
            index: 3,
            error: None,
            high_watermark: 9,
            last_stable_offset: 8,
            aborted: vec![AbortedTransaction { first_offset: 6, producer_id: 5 }],
            preferred_replica: replica,
            records: b"records",
            is_cut: false,
        };
        let mut seen = Vec::new();
        let reply = FetchReply::decode(&body, version, |topic, data| seen.push(topic == key && data == expected));
        assert_eq!((reply, seen), (Ok(FetchReply { error: None, session_id }), vec![true; 2]));
        assert!((0..body.len()).all(|end| FetchReply::decode(&body[..end], version, |_, _| ()).is_err()));
    }
}
