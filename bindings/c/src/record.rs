//! A record as C describes it.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use arrayvec::ArrayVec;
use kafring::{Header, Record};

use crate::argument::{Growing, array, read_struct, utf8};
use crate::error::Failure;

/// The record's `partition` counts, and not its key.
pub const KAFRING_HAS_PARTITION: u32 = 1;
/// The record's `timestamp_ms` counts, and not the time of its send.
pub const KAFRING_HAS_TIMESTAMP: u32 = 2;
/// The record's `token` comes back with its outcome.
pub const KAFRING_HAS_TOKEN: u32 = 4;

const FLAGS: u32 = KAFRING_HAS_PARTITION | KAFRING_HAS_TIMESTAMP | KAFRING_HAS_TOKEN;
const STACK_HEADERS: usize = 32;

/// One header of a record. Its name is UTF-8, and needs no final zero. Its value may be null.
#[repr(C)]
pub struct kafring_header_t {
    pub(crate) name: *const c_char,
    pub(crate) name_length: usize,
    pub(crate) value: *const c_void,
    pub(crate) value_length: usize,
}

/// All that a record can have. A field that needs a flag is refused if it is set without that.
#[repr(C)]
pub struct kafring_record_t {
    pub(crate) size: usize,
    /// Null for none, which is not the same as an empty key.
    pub(crate) key: *const c_void,
    pub(crate) key_length: usize,
    /// Null for a tombstone.
    pub(crate) value: *const c_void,
    pub(crate) value_length: usize,
    /// With more than 32, the send allocates.
    pub(crate) headers: *const kafring_header_t,
    pub(crate) header_count: usize,
    /// KAFRING_HAS_..., joined with |.
    pub(crate) flags: u32,
    pub(crate) partition: u32,
    /// Since the Unix epoch.
    pub(crate) timestamp_ms: i64,
    /// Any number of yours, or a pointer. It is not sent.
    pub(crate) token: u64,
    /// How long after this send the record may still join a request, or 0 for the topic's record.deadline.ms.
    pub(crate) deadline_us: u64,
}

// SAFETY: it starts with its size.
unsafe impl Growing for kafring_record_t {
    const NAME: &'static str = "record";
}

pub(crate) type Bytes<'a> = Option<&'a [u8]>;
pub(crate) type Borrowed<'a> = Record<'a, Bytes<'a>, Bytes<'a>>;

/// The record of the calls that take no struct.
#[inline(always)]
pub(crate) unsafe fn plain<'a>(
    key: *const c_void,
    key_length: usize,
    value: *const c_void,
    value_length: usize,
) -> Result<Borrowed<'a>, Failure> {
    Ok(Record::new(array(value.cast(), value_length, "value")?).key(array(key.cast(), key_length, "key")?))
}

/// Lends `send` the record.
#[inline(always)]
pub(crate) unsafe fn with_record(
    given: *const kafring_record_t,
    send: impl FnOnce(Borrowed<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let (given, mut headers) = (read_struct(given)?, Headers::default());
    send(given.around(Record::new(array(given.value.cast(), given.value_length, "value")?), &mut headers)?)
}

impl kafring_record_t {
    /// Adds all else to a record that has only its value.
    #[inline(always)]
    pub(crate) unsafe fn around<'h, 'a: 'h, K, V>(
        &'a self,
        record: Record<'h, K, V>,
        headers: &'h mut Headers<'a>,
    ) -> Result<Record<'h, Bytes<'a>, V>, Failure> {
        if self.flags & !FLAGS != 0 {
            return Err(Failure::Argument("record", "has a flag that this release of the library does not know"));
        }
        let mut record = record.key(array(self.key.cast(), self.key_length, "key")?);
        if let Some(given) = array(self.headers, self.header_count, "headers")? {
            record = record.headers(headers.convert(given)?);
        }
        if self.has(KAFRING_HAS_PARTITION, self.partition != 0, "has a partition, but not KAFRING_HAS_PARTITION")? {
            record = record.partition(self.partition);
        }
        if self.has(KAFRING_HAS_TIMESTAMP, self.timestamp_ms != 0, "has a timestamp, but not KAFRING_HAS_TIMESTAMP")? {
            record = record.timestamp(self.timestamp_ms);
        }
        if self.has(KAFRING_HAS_TOKEN, self.token != 0, "has a token, but not KAFRING_HAS_TOKEN")? {
            record = record.token(self.token);
        }
        Ok(if self.deadline_us == 0 { record } else { record.deadline(Duration::from_micros(self.deadline_us)) })
    }

    #[inline(always)]
    fn has(&self, flag: u32, is_set: bool, problem: &'static str) -> Result<bool, Failure> {
        let has_flag = self.flags & flag != 0;
        if is_set && !has_flag { Err(Failure::Argument("record", problem)) } else { Ok(has_flag) }
    }
}

/// Room for a record's headers in Rust's form.
#[derive(Default)]
pub(crate) struct Headers<'a> {
    few: ArrayVec<Header<'a>, STACK_HEADERS>,
    many: Vec<Header<'a>>,
}

impl<'a> Headers<'a> {
    unsafe fn convert(&mut self, given: &'a [kafring_header_t]) -> Result<&[Header<'a>], Failure> {
        let is_few = given.len() <= STACK_HEADERS;
        for header in given {
            let name = array(header.name.cast(), header.name_length, "a header's name")?;
            let name = utf8(name.unwrap_or_default(), "a header's name")?;
            let value = array::<u8>(header.value.cast(), header.value_length, "a header's value")?;
            let header = value.map_or(Header::null(name), |value| Header::new(name, value));
            if is_few { self.few.push(header) } else { self.many.push(header) }
        }
        Ok(if is_few { &self.few } else { &self.many })
    }
}
