//! The usual record, encoded with a few wide stores: one of under 8 KiB, within 8 seconds of its batch's first. Its
//! numbers are then so small that its whole placement fits one word. The bytes are those that `record.rs` would write.

use super::{Header, RecordFields};
use crate::protocol::varint;

const PLACEMENT_BYTES_MAX: usize = size_of::<u64>();
/// With less, the placement's store would reach beyond the record.
const CONTENT_BYTES_MIN: usize = 4;
const CONTENT_BYTES_MAX: usize = 8192 - PLACEMENT_BYTES_MAX;

/// A record whose key and value exist already.
#[derive(Clone, Copy)]
pub(crate) struct ShortRecord<'a> {
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: &'a [Header<'a>],
    pub content_bytes: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct ShortPlacement {
    /// Its bytes, lowest first, and how many they are.
    bits: u64,
    bytes: usize,
    pub record_bytes: usize,
}

impl<'a> ShortRecord<'a> {
    #[inline(always)]
    pub fn new(key: Option<&'a [u8]>, value: Option<&'a [u8]>, headers: &'a [Header<'a>]) -> Option<Self> {
        let field_bytes = |field: Option<&[u8]>| field.map_or(1, |it| it.len() + if it.len() < 64 { 1 } else { 2 });
        let content_bytes = field_bytes(key) + field_bytes(value) + RecordFields::headers_only(headers).tail_bytes();
        (CONTENT_BYTES_MIN..=CONTENT_BYTES_MAX).contains(&content_bytes).then_some(Self {
            key,
            value,
            headers,
            content_bytes,
        })
    }
}

/// What the accumulator knows of a short record. A closure would do, but is not sure to be inlined.
pub(crate) trait PutShort {
    /// `out` is as long as the record. No user's code may run, since nothing undoes a claim if this panics.
    fn put(&self, placement: ShortPlacement, out: &mut [u8]);
}

impl PutShort for ShortRecord<'_> {
    #[inline(always)]
    fn put(&self, placement: ShortPlacement, out: &mut [u8]) {
        out[..PLACEMENT_BYTES_MAX].copy_from_slice(&placement.bits.to_le_bytes());
        let out = put_field(&mut out[placement.bytes..], self.key);
        let mut out = put_field(out, self.value);
        match self.headers {
            [] => out[0] = 0,
            headers => RecordFields::headers_only(headers).put_tail(&mut out),
        }
    }
}

/// Places records that follow each other in a batch. While their timestamp stays the same, the deltas of one are those
/// of the one before and an addition.
#[derive(Clone, Copy, Default)]
pub(crate) struct ShortRun {
    /// The next record's attributes and deltas, lowest byte first, if it has `timestamp_delta`; and their length.
    deltas: u64,
    deltas_bytes: usize,
    timestamp_delta: Option<i64>,
    /// What one more of offset delta adds to them.
    step: u64,
}

impl ShortRun {
    /// The next record's placement. `content_bytes` must be a [`ShortRecord`]'s.
    #[inline(always)]
    pub fn place(&mut self, content_bytes: usize, index: u32, timestamp_delta: i64) -> Option<ShortPlacement> {
        // At a multiple of 64, the first byte of the offset delta overflows.
        if self.timestamp_delta != Some(timestamp_delta) || index.is_multiple_of(64) {
            self.encode_deltas(index, timestamp_delta)?;
        }
        let body_bytes = self.deltas_bytes + content_bytes;
        let (bits, length_bytes) = match two_bytes_at_most((body_bytes as u64) << 1) {
            (length, 1) => (length | self.deltas << 8, 1),
            (length, _) => (length | self.deltas << 16, 2),
        };
        Some(ShortPlacement { bits, bytes: length_bytes + self.deltas_bytes, record_bytes: length_bytes + body_bytes })
    }

    /// Moves on past the record that was placed.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.deltas += self.step;
    }

    #[inline(always)]
    fn encode_deltas(&mut self, index: u32, timestamp_delta: i64) -> Option<()> {
        let (delta, index) = (varint::zigzag(timestamp_delta), u64::from(index) << 1);
        let (index, index_bytes) = match index {
            ..0x4000 => two_bytes_at_most(index),
            0x4000..0x20_0000 => (0x8080 | index & 0x7f | index << 1 & 0x7f00 | index << 2 & 0x7f_0000, 3),
            _ => return None,
        };
        // The attributes are 0.
        (self.deltas, self.deltas_bytes, self.step) = match delta {
            ..0x80 => (delta << 8 | index << 16, 2 + index_bytes, 2 << 16),
            0x80..0x4000 => (two_bytes_at_most(delta).0 << 8 | index << 24, 3 + index_bytes, 2 << 24),
            _ => return None,
        };
        self.timestamp_delta = Some(timestamp_delta);
        Some(())
    }
}

/// The varint of a value below 2^14, and its length. Adding the high bits to themselves moves them up by one.
#[inline(always)]
fn two_bytes_at_most(zigzag: u64) -> (u64, usize) {
    if zigzag < 0x80 { (zigzag, 1) } else { ((zigzag + (zigzag & !0x7f)) | 0x80, 2) }
}

/// Something always follows a field, so a store of two bytes stays within the record.
#[inline(always)]
fn put_field<'a>(out: &'a mut [u8], field: Option<&[u8]>) -> &'a mut [u8] {
    let Some(field) = field else {
        out[0] = 1;
        return &mut out[1..];
    };
    let (length, length_bytes) = two_bytes_at_most((field.len() as u64) << 1);
    out[..2].copy_from_slice(&(length as u16).to_le_bytes());
    let (place, rest) = out[length_bytes..].split_at_mut(field.len());
    place.copy_from_slice(field);
    rest
}

#[cfg(test)]
#[test]
fn a_short_record_has_the_bytes_of_any_other() {
    let (mut rng, bytes, mut short) = (fastrand::Rng::with_seed(1), [7; 9000], 0);
    let headers = [Header::new("name", "value"), Header::null("")];
    for _ in 0..20_000 {
        let mut near = |limits: &[i64]| limits[rng.usize(..limits.len())] + rng.i64(-12..12);
        let mut field = || usize::try_from(near(&[0, 0, 64, 8180])).ok().map(|length| &bytes[..length]);
        let (key, value) = (field(), field());
        let (index, delta) = (near(&[12, 64, 8192, 1 << 20]) as u32, near(&[0, 0, 64, -64, 8192, -8192]));
        let headers = &headers[..rng.usize(..3)];
        let Some(record) = ShortRecord::new(key, value, headers) else { continue };
        let Some(placement) = ShortRun::default().place(record.content_bytes, index, delta) else { continue };

        let (fields, mut expected) = (RecordFields { key, value_bytes: value.map(<[u8]>::len), headers }, Vec::new());
        fields.put_with(
            value.unwrap_or_default(),
            super::Placement::new(fields.content_bytes(), index, delta),
            &mut expected,
        );
        let mut out = vec![0xff; placement.record_bytes];
        record.put(placement, &mut out);
        assert_eq!(out, expected);
        short += 1;
    }
    assert!(short > 5_000);
}

#[cfg(test)]
#[test]
fn a_run_places_each_record_as_if_it_were_alone() {
    let (mut rng, mut run, mut delta) = (fastrand::Rng::with_seed(1), ShortRun::default(), 0);
    let parts = |it: ShortPlacement| (it.bits, it.bytes, it.record_bytes);
    for index in 0..1 << 20 {
        if rng.u32(..100) == 0 {
            delta = rng.i64(-8192..8192) >> rng.u32(..12);
        }
        let content_bytes = rng.usize(CONTENT_BYTES_MIN..100);
        let alone = ShortRun::default().place(content_bytes, index, delta).unwrap();
        assert!(
            run.place(content_bytes, index, delta).map(parts) == Some(parts(alone)),
            "record {index}, delta {delta}"
        );
        run.advance();
    }
    assert!(run.place(CONTENT_BYTES_MIN, 1 << 20, delta).is_none());
}
