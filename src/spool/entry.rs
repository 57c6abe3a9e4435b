//! One batch in a segment: a head, its records as they go on the wire, and their tokens and deadlines.

use std::ops::Range;

use bytes::{Buf, BufMut};

use super::PartitionId;
use super::segment::Position;
use crate::crc;
use crate::protocol::batch::{Codec, Timestamps};

pub(super) const MAGIC: [u8; 4] = *b"KFRB";
/// The magic and the head's CRC.
const PREFIX_BYTES: usize = 8;
const FIXED_HEAD_BYTES: usize = 67;
pub(super) const HEAD_BYTES_MAX: usize = FIXED_HEAD_BYTES + 249;
const TAG_BYTES: usize = 21;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Head {
    pub partition: PartitionId,
    /// It rises from each of a partition's entries to the next, though not always by one.
    pub number: u64,
    pub records: u32,
    pub codec: Codec,
    pub plain_bytes: u32,
    pub timestamps: Timestamps,
    /// When its first record was sent, in milliseconds since the Unix epoch.
    pub opened_at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StoredTag {
    pub index: u32,
    pub token: Option<u64>,
    /// In milliseconds since the Unix epoch.
    pub deadline: Option<i64>,
}

/// A head, with what it says of the body behind it.
#[derive(Clone, Debug)]
pub(super) struct Outline {
    pub head: Head,
    payload_bytes: u32,
    tags: u32,
    body_crc: u32,
}

impl Outline {
    fn head_bytes(&self) -> usize {
        FIXED_HEAD_BYTES + self.head.partition.topic.len()
    }

    pub fn entry_bytes(&self) -> u64 {
        (self.head_bytes() + self.payload_bytes as usize + self.tags as usize * TAG_BYTES) as u64
    }

    /// The CRC covers the position too, so that a record whose value is a segment is never taken for entries.
    fn crc(position: Position, fields: &[u8]) -> u32 {
        crc::append(crc::append(0, &[position.segment, position.offset].map(u64::to_be_bytes).concat()), fields)
    }

    fn encode(&self, position: Position, entry: &mut [u8]) {
        let Head { partition, number, records, codec, plain_bytes, timestamps, opened_at } = &self.head;
        let (mut prefix, fields) = entry[..self.head_bytes()].split_at_mut(PREFIX_BYTES);
        let mut out = &mut fields[..];
        [self.payload_bytes, self.tags, self.body_crc, *records, *plain_bytes]
            .into_iter()
            .for_each(|it| out.put_u32(it));
        out.put_u64(*number);
        [*opened_at, timestamps.base, timestamps.max].into_iter().for_each(|it| out.put_i64(it));
        out.put_u8(*codec as u8);
        partition.put(&mut out);
        prefix.put_slice(&MAGIC);
        prefix.put_u32(Self::crc(position, fields));
    }

    /// Whether `bytes` are the start of a head, and end before that does.
    pub fn is_cut_short(bytes: &[u8]) -> bool {
        let topic_bytes = bytes.get(FIXED_HEAD_BYTES - 1).map_or(0, |&it| usize::from(it));
        bytes.len() < HEAD_BYTES_MAX.min(FIXED_HEAD_BYTES + topic_bytes)
            && bytes.iter().zip(&MAGIC).all(|(a, b)| a == b)
    }

    /// `None` unless `bytes` start with a head that was written at `position`.
    pub fn decode(position: Position, bytes: &[u8]) -> Option<Self> {
        let (outline, head_crc) = Self::parse(bytes)?;
        (Self::crc(position, &bytes[PREFIX_BYTES..outline.head_bytes()]) == head_crc).then_some(outline)
    }

    /// With the CRC that the head claims.
    fn parse(bytes: &[u8]) -> Option<(Self, u32)> {
        let input = &mut bytes.get(..FIXED_HEAD_BYTES).and(bytes.strip_prefix(&MAGIC))?;
        let [head_crc, payload_bytes, tags, body_crc, records, plain_bytes] = [(); 6].map(|()| input.get_u32());
        let (number, [opened_at, base, max]) = (input.get_u64(), [(); 3].map(|()| input.get_i64()));
        let (codec, partition) = (Codec::numbered(input.get_u8())?, PartitionId::get(input)?);
        let head =
            Head { partition, number, records, codec, plain_bytes, timestamps: Timestamps { base, max }, opened_at };
        let outline = Self { head, payload_bytes, tags, body_crc };
        let is_sound = (1..=plain_bytes).contains(&records) && payload_bytes > 0 && number < u64::MAX / 2;
        is_sound.then_some((outline, head_crc))
    }

    #[cfg(any(test, fuzzing))]
    pub fn mend_checksums(position: Position, bytes: &mut [u8]) {
        if let Some((outline, _)) = Self::parse(bytes) {
            let body = bytes.get(outline.head_bytes()..outline.entry_bytes() as usize).unwrap_or_default();
            Self { body_crc: crc::append(0, body), ..outline }.encode(position, bytes);
        }
    }
}

/// Entries that are to be written together. Their heads are filled in once their positions are known.
#[derive(Default)]
pub(crate) struct Entries {
    pub(super) outlines: Vec<Outline>,
    bytes: Vec<u8>,
}

impl Entries {
    pub fn push(&mut self, head: Head, tags: &[StoredTag], payload_crc: u32, put_payload: impl FnOnce(&mut Vec<u8>)) {
        let out = &mut self.bytes;
        out.put_bytes(0, FIXED_HEAD_BYTES + head.partition.topic.len());
        let start = out.len();
        put_payload(out);
        let end = out.len();
        for tag in tags {
            out.put_u32(tag.index);
            out.put_u8(u8::from(tag.token.is_some()) | u8::from(tag.deadline.is_some()) << 1);
            out.put_u64(tag.token.unwrap_or(0));
            out.put_i64(tag.deadline.unwrap_or(0));
        }
        let (payload_bytes, body_crc) = ((end - start) as u32, crc::append(payload_crc, &out[end..]));
        self.outlines.push(Outline { head, payload_bytes, tags: tags.len() as u32, body_crc });
    }

    pub fn heads(&self) -> impl Iterator<Item = &Head> {
        self.outlines.iter().map(|outline| &outline.head)
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn clear(&mut self) {
        self.outlines.clear();
        self.bytes.clear();
    }

    /// The bytes to write at `position`.
    pub(super) fn place(&mut self, position: Position) -> &[u8] {
        let mut start = 0;
        for outline in &self.outlines {
            outline.encode(position.plus(start), &mut self.bytes[start as usize..]);
            start += outline.entry_bytes();
        }
        &self.bytes
    }
}

/// An entry that was read back, and found whole.
pub(crate) struct Entry {
    pub head: Head,
    /// By their indexes.
    pub tags: Vec<StoredTag>,
    pub payload_crc: u32,
    bytes: Vec<u8>,
    payload: Range<usize>,
}

impl Entry {
    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.payload.clone()]
    }

    pub(super) fn decode(position: Position, bytes: Vec<u8>) -> Option<Self> {
        let outline = Outline::decode(position, &bytes).filter(|it| it.entry_bytes() == bytes.len() as u64)?;
        let payload = outline.head_bytes()..outline.head_bytes() + outline.payload_bytes as usize;
        let (payload_crc, tags) = (crc::append(0, &bytes[payload.clone()]), &bytes[payload.end..]);
        if crc::append(payload_crc, tags) != outline.body_crc {
            return None;
        }
        let tag = |mut input: &[u8]| {
            let (index, flags, token, deadline) = (input.get_u32(), input.get_u8(), input.get_u64(), input.get_i64());
            let (token, deadline) = ((flags & 1 != 0).then_some(token), (flags & 2 != 0).then_some(deadline));
            (index < outline.head.records).then_some(StoredTag { index, token, deadline })
        };
        let tags = tags.chunks_exact(TAG_BYTES).map(tag).collect::<Option<_>>()?;
        Some(Self { head: outline.head, tags, payload_crc, bytes, payload })
    }
}
