//! Walks the records of a batch without allocating.

use super::{BatchError, Header};

/// A record as a consumer would read it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// Its place in the partition.
    pub offset: i64,
    /// The producer's timestamp, in milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// `None` is a null key, which differs from an empty one.
    pub key: Option<Vec<u8>>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    /// Names and values in the order sent. A name may come more than once.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

pub(super) struct RecordView<'a> {
    pub offset_delta: i32,
    timestamp_delta: i64,
    pub key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    /// Known to be whole headers and nothing else.
    headers: Fields<'a>,
}

impl RecordView<'_> {
    pub fn timestamp(&self, header: &Header) -> i64 {
        header.base_timestamp.wrapping_add(self.timestamp_delta)
    }

    pub fn to_stored(&self, header: &Header, base_offset: i64) -> StoredRecord {
        let mut fields = self.headers;
        let headers = std::iter::from_fn(|| fields.header());
        StoredRecord {
            offset: base_offset + i64::from(self.offset_delta),
            timestamp: self.timestamp(header),
            key: self.key.map(Vec::from),
            value: self.value.map(Vec::from),
            headers: headers.map(|(name, value)| (name.to_owned(), value.map(Vec::from))).collect(),
        }
    }
}

/// Ends after the first malformed record.
pub(super) struct Records<'a>(Fields<'a>);

impl<'a> Records<'a> {
    pub fn new(plain: &'a [u8]) -> Self {
        Self(Fields(plain))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<RecordView<'a>, BatchError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.0.is_empty()).then(|| {
            self.0.record().ok_or_else(|| {
                self.0 = Fields(&[]);
                BatchError::invalid("a record is malformed")
            })
        })
    }
}

/// Bytes yet to be read. Each method gives `None` if they are not what it reads. Inlining keeps the slice in registers.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline(always)]
    fn record(&mut self) -> Option<RecordView<'a>> {
        let mut body = Self(self.nullable_bytes()??);
        let _attributes = body.0.split_off_first()?;
        let (timestamp_delta, offset_delta) = (body.varlong()?, body.varint()?);
        let (key, value) = (body.nullable_bytes()?, body.nullable_bytes()?);
        let header_count = u32::try_from(body.varint()?).ok()?;
        let headers = body;
        for _ in 0..header_count {
            body.header()?;
        }
        body.0.is_empty().then_some(RecordView { offset_delta, timestamp_delta, key, value, headers })
    }

    #[inline(always)]
    fn header(&mut self) -> Option<(&'a str, Option<&'a [u8]>)> {
        Some((str::from_utf8(self.nullable_bytes()??).ok()?, self.nullable_bytes()?))
    }

    #[inline(always)]
    fn nullable_bytes(&mut self) -> Option<Option<&'a [u8]>> {
        match self.varint()? {
            -1 => Some(None),
            length => self.0.split_off(..usize::try_from(length).ok()?).map(Some),
        }
    }

    #[inline(always)]
    fn varint(&mut self) -> Option<i32> {
        self.zigzag(5)?.try_into().ok()
    }

    #[inline(always)]
    fn varlong(&mut self) -> Option<i64> {
        self.zigzag(10)
    }

    #[inline(always)]
    fn zigzag(&mut self, bytes_max: usize) -> Option<i64> {
        let value;
        (value, self.0) = match *self.0 {
            [low @ ..0x80, ref rest @ ..] => (u64::from(low), rest),
            [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
            _ => {
                let (bytes, rest) = self.0.split_at(self.0.iter().take(bytes_max).position(|&byte| byte < 0x80)? + 1);
                (bytes.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)), rest)
            }
        };
        Some((value >> 1) as i64 ^ -((value & 1) as i64))
    }
}
