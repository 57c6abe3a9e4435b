//! Reads and checks the records of a fetched batch, in place.

use crate::prefetch;
use crate::protocol::Malformed;
use crate::protocol::varint::{self, signed};

/// How far ahead a record's line is asked for.
const RECORDS_AHEAD: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RecordView<'a> {
    pub timestamp_delta: i64,
    pub offset_delta: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Their count, and then each.
    headers: &'a [u8],
}

impl<'a> RecordView<'a> {
    /// Takes one record off the front of `records`.
    #[inline(always)]
    pub fn read(records: &mut &'a [u8]) -> Option<Self> {
        let record;
        (record, *records) = match Self::read_short(records) {
            Some(read) => read,
            None => Self::read_any(records)?,
        };
        Some(record)
    }

    /// For the usual record, whose lengths have one or two bytes and whose deltas up to three. All before its key then
    /// lies within bytes whose bounds are checked once.
    #[inline(always)]
    fn read_short(records: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let front = records.first_chunk::<11>()?;
        let (length, start) = short_zigzag(front, 0)?;
        let (timestamp_delta, at) = delta_zigzag(front, start + 1)?;
        let (offset_delta, at) = delta_zigzag(front, at)?;
        let (key_length, at) = short_zigzag(front, at)?;
        let (record, following) = records.split_at_checked(start + unsigned(length)?)?;
        // Each record's place depends on the length of the one before, so without a guess each would wait for its line.
        prefetch::line_to_read(following.as_ptr().wrapping_add(RECORDS_AHEAD * record.len()));
        let (key, rest) = split_field(record.get(at..)?, key_length)?;
        // The count of headers follows, so there is a second byte.
        let (value_length, at) = short_zigzag(rest.first_chunk::<2>()?, 0)?;
        let (value, headers) = split_field(&rest[at..], value_length)?;
        let (timestamp_delta, offset_delta) = (signed(timestamp_delta), signed(offset_delta));
        Some((Self { timestamp_delta, offset_delta, key, value, headers }, following))
    }

    /// Were a reference to the caller's slice to pass through this call, that would have to live in memory.
    #[cold]
    #[inline(never)]
    fn read_any(mut records: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (_attributes, mut body) = get_field(&mut records)??.split_first()?;
        let (timestamp_delta, offset_delta) = (get_number(&mut body)?, get_number(&mut body)?);
        let (key, value) = (get_field(&mut body)?, get_field(&mut body)?);
        Some((Self { timestamp_delta, offset_delta, key, value, headers: body }, records))
    }

    /// Each header's name and value.
    #[inline]
    pub fn headers(self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone {
        let mut rest = self.headers;
        (0..get_number(&mut rest).unwrap_or(0)).map_while(move |_| get_header(&mut rest))
    }

    #[inline(always)]
    fn has_sound_headers(self) -> bool {
        matches!(self.headers, [0]) || are_sound_headers(self.headers)
    }
}

fn are_sound_headers(mut rest: &[u8]) -> bool {
    let count = get_number(&mut rest).filter(|&count| count >= 0);
    count.is_some_and(|count| (0..count).all(|_| get_header(&mut rest).is_some())) && rest.is_empty()
}

/// Checks that `records` are `count` whole records and no more, so that reading them later cannot fail. Returns where
/// the first with an offset delta of `wanted_delta` or more starts, and how many there are from it on.
#[inline(never)]
pub(crate) fn check_records(records: &[u8], count: u32, wanted_delta: i64) -> Result<(usize, usize), Malformed> {
    let (mut rest, mut start, mut wanted) = (records, 0, count);
    while wanted > 0 && pass_record(&mut rest)? < wanted_delta {
        (start, wanted) = (records.len() - rest.len(), wanted - 1);
    }
    // The first that is wanted has been passed.
    for _ in 1..wanted {
        pass_record(&mut rest)?;
    }
    if rest.is_empty() { Ok((start, wanted as usize)) } else { Err(Malformed("bytes follow its last record")) }
}

/// Returns the record's offset delta.
#[inline(always)]
fn pass_record(records: &mut &[u8]) -> Result<i64, Malformed> {
    match RecordView::read(records) {
        Some(record) if record.has_sound_headers() => Ok(record.offset_delta),
        _ => Err(Malformed("a record's lengths do not add up")),
    }
}

#[inline(always)]
fn get_header<'a>(input: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((get_field(input)??, get_field(input)?))
}

/// The inner `None` is a null.
#[inline(always)]
fn get_field<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let length = get_zigzag(input)?;
    let field;
    (field, *input) = split_field(input, length)?;
    Some(field)
}

/// The field that has this zigzag `length`, and what follows it.
#[inline(always)]
fn split_field(input: &[u8], length: u64) -> Option<(Option<&[u8]>, &[u8])> {
    if length & 1 == 1 {
        return Some((None, input));
    }
    input.split_at_checked(unsigned(length)?).map(|(field, rest)| (Some(field), rest))
}

#[inline(always)]
fn get_number(input: &mut &[u8]) -> Option<i64> {
    get_zigzag(input).map(signed)
}

#[inline(always)]
fn unsigned(zigzag: u64) -> Option<usize> {
    usize::try_from(zigzag >> 1).ok().filter(|_| zigzag & 1 == 0)
}

/// The varint at `at` and its end, if it has one or two bytes.
#[inline(always)]
fn short_zigzag(bytes: &[u8], at: usize) -> Option<(u64, usize)> {
    match *bytes.get(at..)? {
        [low @ ..0x80, ..] => Some((low.into(), at + 1)),
        [low, high @ ..0x80, ..] => Some((u64::from(low) - 0x80 + (u64::from(high) << 7), at + 2)),
        _ => None,
    }
}

/// As [`short_zigzag`], or with a third byte.
#[inline(always)]
fn delta_zigzag(bytes: &[u8], at: usize) -> Option<(u64, usize)> {
    short_zigzag(bytes, at).or_else(|| {
        let (high, end) = short_zigzag(bytes, at + 1)?;
        Some((u64::from(bytes[at] & 0x7f) | high << 7, end))
    })
}

#[inline(always)]
fn get_zigzag(input: &mut &[u8]) -> Option<u64> {
    let (value, length) = short_zigzag(input, 0).unwrap_or_else(|| long_zigzag(input));
    *input = input.get(length..)?;
    Some(value)
}

/// The value and its length, which is past any end if there is none. Were a reference to pass through this call, the
/// caller's slices would have to live in memory.
#[cold]
#[inline(never)]
fn long_zigzag(bytes: &[u8]) -> (u64, usize) {
    let mut rest = bytes;
    varint::get_unsigned(&mut rest, 10).map_or((0, usize::MAX), |value| (value, bytes.len() - rest.len()))
}

#[cfg(test)]
#[test]
fn the_short_way_reads_a_record_as_the_long_way_does_or_not_at_all() {
    use crate::protocol::batch::{Header, Placement, RecordFields};

    let (mut rng, bytes, mut short) = (fastrand::Rng::with_seed(1), [7; 9000], 0);
    let headers = [Header::new("name", "value"), Header::null("")];
    for _ in 0..30_000 {
        let mut near = |limits: &[i64]| limits[rng.usize(..limits.len())] + rng.i64(-12..12);
        let mut field = || usize::try_from(near(&[0, 0, 64, 8180])).ok().map(|length| &bytes[..length]);
        let (key, value) = (field(), field());
        let (index, delta) = (near(&[12, 64, 8192, 1 << 20]) as u32, near(&[0, 64, -64, 8192, -8192, 1 << 20]));
        let fields = RecordFields { key, value_bytes: value.map(<[u8]>::len), headers: &headers[..rng.usize(..3)] };
        let mut records = Vec::new();
        fields.put_with(value.unwrap_or_default(), Placement::new(fields.content_bytes(), index, delta), &mut records);
        records.resize(records.len() + rng.usize(..12) - rng.usize(..2), 0);
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..records.len().min(12));
            records[at] ^= 1 << rng.u8(..8);
        }
        if let Some(read) = RecordView::read_short(&records) {
            assert!(RecordView::read_any(&records) == Some(read), "{:?}", &records[..9]);
            short += 1;
        }
    }
    assert!(short > 3_000, "{short}");
}
