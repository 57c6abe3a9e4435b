//! The usual record, encoded with a few wide stores: one of under 8 KiB, within 8 seconds of its batch's base. Its
//! numbers are then so small that its whole placement fits one word. The bytes are those that `record.rs` would write.

use super::{Header, RecordFields};
use crate::protocol::varint;

const PLACEMENT_BYTES_MAX: usize = size_of::<u64>();
/// With less, the placement's store would reach beyond the record.
const CONTENT_BYTES_MIN: usize = 4;
const RECORD_BYTES_MAX: usize = 8192;
const CONTENT_BYTES_MAX: usize = RECORD_BYTES_MAX - PLACEMENT_BYTES_MAX;

/// The most content that a short record may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ShortLimit(u16);

impl ShortLimit {
    pub const MAX: Self = Self(CONTENT_BYTES_MAX as u16);

    pub fn at_most(content_bytes: usize) -> Self {
        Self(content_bytes.min(CONTENT_BYTES_MAX) as u16)
    }
}

/// A record whose key and value exist already.
#[derive(Clone, Copy)]
pub(crate) struct ShortRecord<'a> {
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: &'a [Header<'a>],
    content_bytes: usize,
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
    pub fn new(
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        headers: &'a [Header<'a>],
        limit: ShortLimit,
    ) -> Option<Self> {
        // Implied by the limit below, but this way the compiler sees that no sum overflows, and drops checks in `put`.
        if [key, value].iter().flatten().any(|field| field.len() > CONTENT_BYTES_MAX) {
            return None;
        }
        let record = Self::of(key, value, headers);
        (CONTENT_BYTES_MIN..=limit.0.into()).contains(&record.content_bytes).then_some(record)
    }

    /// Its fields, and the bytes of its value.
    #[inline(always)]
    pub fn parts(&self) -> (RecordFields<'a>, &'a [u8]) {
        let Self { key, value, headers, .. } = *self;
        (RecordFields { key, value_bytes: value.map(<[u8]>::len), headers }, value.unwrap_or_default())
    }

    #[inline(always)]
    fn of(key: Option<&'a [u8]>, value: Option<&'a [u8]>, headers: &'a [Header<'a>]) -> Self {
        let field_bytes = |field: Option<&[u8]>| field.map_or(1, |it| it.len() + count_varint(it.len()).1);
        let tail_bytes = if headers.is_empty() { 1 } else { RecordFields::headers_only(headers).tail_bytes() };
        Self { key, value, headers, content_bytes: field_bytes(key) + field_bytes(value) + tail_bytes }
    }
}

/// What the accumulator knows of a short record. A closure would do, but is not sure to be inlined.
pub(crate) trait PutShort {
    /// The size of everything after the placement.
    fn content_bytes(&self) -> usize;

    /// `out` is as long as the record. No user's code may run, since nothing undoes a claim if this panics.
    fn put(&self, placement: ShortPlacement, out: &mut [u8]);
}

impl PutShort for ShortRecord<'_> {
    #[inline(always)]
    fn content_bytes(&self) -> usize {
        self.content_bytes
    }

    #[inline(always)]
    fn put(&self, placement: ShortPlacement, out: &mut [u8]) {
        out[..PLACEMENT_BYTES_MAX].copy_from_slice(&placement.bits.to_le_bytes());
        // The count of no headers, written early so that no register has to last across the value's copy.
        out[out.len() - 1] = 0;
        let out = put_field(&mut out[placement.bytes..], self.key);
        let mut out = put_field(out, self.value);
        if !self.headers.is_empty() {
            RecordFields::headers_only(self.headers).put_tail(&mut out);
        }
    }
}

/// A short record that has nothing but a value. A loop over these has less to carry and to check.
#[derive(Clone, Copy)]
pub(crate) struct ShortValue<'a>(&'a [u8]);

impl<'a> ShortValue<'a> {
    #[inline(always)]
    pub fn new(value: &'a [u8], limit: ShortLimit) -> Option<Self> {
        ShortRecord::new(None, Some(value), &[], limit).map(|_| Self(value))
    }

    #[inline(always)]
    fn as_record(self) -> ShortRecord<'a> {
        // The remainder changes nothing, but shows the compiler that no sum overflows, as the check in `new` did.
        ShortRecord::of(None, Some(&self.0[..self.0.len() % RECORD_BYTES_MAX]), &[])
    }
}

impl PutShort for ShortValue<'_> {
    #[inline(always)]
    fn content_bytes(&self) -> usize {
        self.as_record().content_bytes
    }

    #[inline(always)]
    fn put(&self, placement: ShortPlacement, out: &mut [u8]) {
        self.as_record().put(placement, out);
    }
}

/// Places records that follow each other in a batch. While their timestamp stays the same, the deltas of one are those
/// of the one before and an addition.
///
/// What changes with each record comes first, so that an owner can keep it in the cache line of its own such fields.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ShortRun {
    /// The next record's attributes and deltas, behind two bytes for its length, and by how many bytes they exceed the
    /// least. Told that way, the compiler sees that a record has room for the placement's store.
    deltas: u64,
    extra_bytes: u8,
    /// What one more of offset delta adds to them, and that varint's "more" bits. A carry passes through such a bit to
    /// the next byte, and clears it.
    step: u64,
    more_bits: u64,
    timestamp_delta: i64,
    /// From this index on, the offset delta needs another byte, and so another run.
    pub end: u32,
}

impl ShortRun {
    pub const ENDED: Self = Self { deltas: 0, extra_bytes: 0, step: 0, more_bits: 0, timestamp_delta: 0, end: 0 };

    /// `None` if a record there cannot be a short one.
    #[inline(always)]
    pub fn starting_at(index: u32, timestamp_delta: i64) -> Option<Self> {
        match varint::zigzag(timestamp_delta) {
            delta @ ..0x80 => Self::behind::<1>(delta, timestamp_delta, index),
            delta @ 0x80..0x4000 => Self::behind::<2>(two_byte_varint(delta), timestamp_delta, index),
            _ => None,
        }
    }

    /// `varint` is the timestamp delta's, and has so many `BYTES`. The attributes before it are 0.
    #[inline(always)]
    fn behind<const BYTES: u8>(varint: u64, timestamp_delta: i64, index: u32) -> Option<Self> {
        let (zigzag, shift) = (u64::from(index) << 1, 24 + 8 * BYTES);
        let with = |index: u64, index_bytes: u8, more_bits: u64, end| {
            let (deltas, extra_bytes) = (varint << 24 | index << shift, BYTES - 1 + index_bytes - 1);
            Some(Self { deltas, extra_bytes, step: 2 << shift, more_bits: more_bits << shift, timestamp_delta, end })
        };
        match index {
            0x40..0x2000 => with(two_byte_varint(zigzag), 2, 0x80, 0x2000),
            ..0x40 => with(zigzag, 1, 0, 0x40),
            0x2000..0x10_0000 => {
                with(two_byte_varint(zigzag & 0x3fff) | 0x8000 | zigzag >> 14 << 16, 3, 0x8080, 0x10_0000)
            }
            _ => None,
        }
    }

    /// For the next record, whose `index` must be below `end`. Fails as [`Self::starting_at`] does.
    #[inline(always)]
    pub fn set_timestamp_delta(&mut self, index: u32, timestamp_delta: i64) -> Option<()> {
        if timestamp_delta != self.timestamp_delta {
            *self = Self::starting_at(index, timestamp_delta)?;
        }
        Some(())
    }

    /// The next record's placement. `content_bytes` must be a [`ShortRecord`]'s.
    #[inline(always)]
    pub fn place(&self, content_bytes: usize) -> ShortPlacement {
        let deltas_bytes = 3 + usize::from(self.extra_bytes);
        let (bits, bytes) = match count_varint(deltas_bytes + content_bytes) {
            (length, 1) => (length + (self.deltas >> 8), 1 + deltas_bytes),
            (length, _) => (length + self.deltas, 2 + deltas_bytes),
        };
        ShortPlacement { bits, bytes, record_bytes: bytes + content_bytes }
    }

    /// Moves on past the record that was placed.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.deltas = self.deltas.wrapping_add(self.step) | self.more_bits;
    }
}

/// The varint of a count below 2^13, and its length.
#[inline(always)]
fn count_varint(count: usize) -> (u64, usize) {
    let zigzag = (count as u64) << 1;
    if count < 64 { (zigzag, 1) } else { (two_byte_varint(zigzag), 2) }
}

/// Adding the high bits to themselves moves them up by one, which makes room for the bit that says "more".
#[inline(always)]
fn two_byte_varint(zigzag: u64) -> u64 {
    zigzag + (zigzag & !0x7f) + 0x80
}

/// Something always follows a field, so a store of two bytes stays within the record. After an empty value its
/// second byte, which is 0, falls on the count of headers.
#[inline(always)]
fn put_field<'a>(out: &'a mut [u8], field: Option<&[u8]>) -> &'a mut [u8] {
    let Some(field) = field else {
        out[0] = 1;
        return &mut out[1..];
    };
    let (length, length_bytes) = count_varint(field.len());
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
        let Some(record) = ShortRecord::new(key, value, headers, ShortLimit::MAX) else { continue };
        let Some(placement) = ShortRun::starting_at(index, delta).map(|run| run.place(record.content_bytes)) else {
            continue;
        };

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
    let (mut rng, parts) = (fastrand::Rng::with_seed(1), |it: ShortPlacement| (it.bits, it.bytes, it.record_bytes));
    let (mut start, mut delta) = (0, 0);
    while let Some(mut run) = ShortRun::starting_at(start, delta) {
        for index in start..run.end {
            if rng.u32(..300) == 0 {
                delta = rng.i64(-8192..8192) >> rng.u32(..12);
            }
            let content_bytes = rng.usize(CONTENT_BYTES_MIN..100);
            let alone = ShortRun::starting_at(index, delta).unwrap().place(content_bytes);
            run.set_timestamp_delta(index, delta).unwrap();
            assert!(parts(run.place(content_bytes)) == parts(alone), "record {index}, delta {delta}");
            run.advance();
        }
        start = run.end;
    }
    assert_eq!(start, 1 << 20);
}
