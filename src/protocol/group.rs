//! What the members of a classic group say to their leader, and it to them. The coordinator passes it on unread.
//!
//! Each message is a version and then fields. A newer version only adds fields at the end.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};

use super::{Malformed, Reader};

/// Partitions' numbers, by topic.
pub(crate) type PartitionsByTopic = BTreeMap<String, Vec<u32>>;

const VERSION: i16 = 3;
const NULL: i32 = -1;
const COUNTS_MARK: &[u8] = b"kafring counts";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Subscription {
    pub topics: Vec<String>,
    /// What the member still reads while it joins, and the generation in which it last joined, or -1.
    pub owned: PartitionsByTopic,
    pub generation: i32,
    pub rack: Option<String>,
}

impl Subscription {
    pub fn encode(&self) -> Bytes {
        let mut out = VERSION.to_be_bytes().to_vec();
        out.put_i32(self.topics.len() as i32);
        self.topics.iter().for_each(|topic| put_string(&mut out, topic));
        // Clients disagree on the form of this user data, and all that read the generation below can do without.
        out.put_i32(NULL);
        put_partitions(&mut out, &self.owned);
        out.put_i32(self.generation);
        match &self.rack {
            Some(rack) => put_string(&mut out, rack),
            None => out.put_i16(NULL as i16),
        }
        out.into()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let reader = &mut Reader::new(bytes, false);
        let version = reader.i16()?;
        let topics = (0..reader.count()?).map(|_| get_string(reader)).collect::<Result<_, _>>()?;
        let _user_data = reader.count().and_then(|length| reader.take(length))?;
        let owned = if version >= 1 { get_partitions(reader)? } else { PartitionsByTopic::new() };
        let generation = if version >= 2 { reader.i32()? } else { -1 };
        let rack = if version >= 3 { Some(get_string(reader)?).filter(|rack| !rack.is_empty()) } else { None };
        Ok(Self { topics, owned, generation, rack })
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Assignment {
    pub partitions: PartitionsByTopic,
    /// What a leader of ours notes in its own user data: how many partitions of each topic it has shared out.
    pub counts: Option<BTreeMap<String, u32>>,
}

impl Assignment {
    pub fn encode(&self) -> Bytes {
        let mut out = VERSION.to_be_bytes().to_vec();
        put_partitions(&mut out, &self.partitions);
        match &self.counts {
            Some(counts) => {
                let mut data = COUNTS_MARK.to_vec();
                put_partitions(&mut data, &counts.iter().map(|(topic, &count)| (topic.clone(), vec![count])).collect());
                out.put_i32(data.len() as i32);
                out.extend(data);
            }
            None => out.put_i32(NULL),
        }
        out.into()
    }

    /// A member that the leader left out gets no bytes at all.
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let reader = &mut Reader::new(bytes, false);
        let partitions = reader.i16().and_then(|_| get_partitions(reader))?;
        let user_data = reader.count().and_then(|length| reader.take(length)).unwrap_or_default();
        let counts =
            user_data.strip_prefix(COUNTS_MARK).and_then(|it| get_partitions(&mut Reader::new(it, false)).ok());
        let counts =
            counts.map(|it| it.into_iter().filter_map(|(topic, count)| Some((topic, *count.first()?))).collect());
        Ok(Self { partitions, counts })
    }
}

fn put_string(out: &mut Vec<u8>, text: &str) {
    out.put_i16(text.len() as i16);
    out.put_slice(text.as_bytes());
}

fn get_string(reader: &mut Reader<'_>) -> Result<String, Malformed> {
    String::from_utf8(reader.string()?.to_vec()).map_err(|_| Malformed("a name is not UTF-8"))
}

fn put_partitions(out: &mut Vec<u8>, partitions: &PartitionsByTopic) {
    out.put_i32(partitions.len() as i32);
    for (topic, numbers) in partitions {
        put_string(out, topic);
        out.put_i32(numbers.len() as i32);
        numbers.iter().for_each(|&number| out.put_u32(number));
    }
}

fn get_partitions(reader: &mut Reader<'_>) -> Result<PartitionsByTopic, Malformed> {
    let mut partitions = PartitionsByTopic::new();
    for _ in 0..reader.count()? {
        let numbers = partitions.entry(get_string(reader)?).or_default();
        for _ in 0..reader.count()? {
            numbers.push(reader.i32()?.try_into().map_err(|_| Malformed("a partition's number is negative"))?);
        }
    }
    Ok(partitions)
}

#[cfg(test)]
#[test]
fn kafka_protocol_reads_our_messages_and_we_read_older_and_newer_ones() {
    use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
    use kafka_protocol::protocol::{Decodable, Encodable};

    let owned = PartitionsByTopic::from([("a".into(), vec![0, 2])]);
    let ours = Subscription { topics: vec!["a".into(), "b".into()], owned, generation: 7, rack: Some("r".into()) };
    let theirs = ConsumerProtocolSubscription::decode(&mut ours.encode().slice(2..), VERSION).unwrap();
    for version in 0..=4_i16 {
        let mut bytes = version.to_be_bytes().to_vec();
        theirs.encode(&mut bytes, version.min(VERSION)).unwrap();
        bytes.extend((version > VERSION).then_some(9));
        let read = Subscription::decode(&bytes).unwrap();
        let kept = [read.topics == ours.topics, read.owned == ours.owned, read.generation == 7, read.rack.is_some()];
        assert_eq!(kept, [0, 1, 2, 3].map(|since| version >= since));
    }
    for counts in [None, Some([("a".into(), 3), ("b".into(), 0)].into())] {
        let assignment = Assignment { partitions: ours.owned.clone(), counts };
        let theirs = ConsumerProtocolAssignment::decode(&mut assignment.encode().slice(2..), VERSION).unwrap();
        assert_eq!(theirs.assigned_partitions[0].partitions, [0, 2]);
        assert_eq!(Assignment::decode(&assignment.encode()), Ok(assignment));
    }
}
