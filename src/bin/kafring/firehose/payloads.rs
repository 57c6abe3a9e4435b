//! The records' keys and values, prepared ahead so that making one costs the sender almost nothing.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use fastrand::Rng;
use kafring::{Cursor, Serializer};
use regex_lite::Regex;

use super::sizes::Sizes;
use super::zipf;
use crate::text_file;

/// Several times the largest usual batch, so that a codec does not meet the same value again and again.
const PREPARED_BYTES: usize = 4 << 20;
const PREPARED_VALUES_MAX: usize = 1 << 18;
const PREPARED_KEYS: usize = 1 << 20;
pub const PAYLOAD_BYTES_MAX: usize = 256 << 20;

#[derive(Debug)]
pub enum Values {
    /// Each span of `bytes` is one value. A sender takes them in order, and starts again after the last.
    Prepared { bytes: Vec<u8>, spans: Vec<Range<u32>> },
    /// The record's number, in decimal.
    Monotonic,
}

impl Values {
    /// Letters from A to Z, as kafka-producer-perf-test sends.
    pub fn random(sizes: &Sizes, rng: &mut Rng) -> Self {
        Self::generate(sizes, rng, |out, size, rng| out.extend((0..size).map(|_| rng.u8(b'A'..=b'Z'))))
    }

    pub fn json(sizes: &Sizes, rng: &mut Rng) -> Self {
        Self::generate(sizes, rng, write_json)
    }

    pub fn read(path: &Path, delimiter: &Regex, rng: &mut Rng) -> Result<Self> {
        let text = text_file::read(path, PAYLOAD_BYTES_MAX)?;
        let mut payloads: Vec<_> = delimiter.split(&text).filter(|payload| !payload.is_empty()).collect();
        payloads.first().context("it holds no payload")?;
        rng.shuffle(&mut payloads);
        let (mut bytes, mut spans) = (Vec::new(), Vec::new());
        // Every payload once, then random ones, so that a short file does not repeat in a fixed order.
        while spans.len() < payloads.len() || (bytes.len() < PREPARED_BYTES && spans.len() < PREPARED_VALUES_MAX) {
            let payload = payloads.get(spans.len()).unwrap_or_else(|| &payloads[rng.usize(..payloads.len())]);
            spans.push(bytes.len() as u32..(bytes.len() + payload.len()) as u32);
            bytes.extend(payload.as_bytes());
        }
        Ok(Self::Prepared { bytes, spans })
    }

    fn generate(sizes: &Sizes, rng: &mut Rng, append: impl Fn(&mut Vec<u8>, usize, &mut Rng)) -> Self {
        let sizes = sizes.draw(PREPARED_BYTES, PREPARED_VALUES_MAX, rng);
        let mut bytes = Vec::with_capacity(sizes.iter().sum());
        let spans = sizes.into_iter().map(|size| {
            append(&mut bytes, size, rng);
            (bytes.len() - size) as u32..bytes.len() as u32
        });
        Self::Prepared { spans: spans.collect(), bytes }
    }

    /// Roughly, for a monotonic payload.
    pub fn mean_size(&self) -> f64 {
        match self {
            Self::Prepared { bytes, spans } => bytes.len() as f64 / spans.len() as f64,
            Self::Monotonic => 7.0,
        }
    }
}

/// Appends exactly `size` bytes: an object that compresses as events do: the same names, with other values.
fn write_json(out: &mut Vec<u8>, size: usize, rng: &mut Rng) {
    const NAMES: [&str; 8] = ["id", "event", "user", "region", "amount", "status", "trace", "device"];
    const WORDS: [&str; 8] = ["created", "paid", "shipped", "eu-west", "us-east", "mobile", "desktop", "pending"];
    if size < "{}".len() {
        return out.resize(out.len() + size, b'0');
    }
    let end = out.len() + size;
    out.push(b'{');
    for field in 0.. {
        let before = out.len();
        let (name, round) = (NAMES[field % NAMES.len()], field / NAMES.len());
        let _ = write!(out, "{}\"{name}{round}\":", if field == 0 { "" } else { "," });
        let _ = match name {
            "id" | "user" => write!(out, "{}", rng.u32(..10_000_000)),
            "amount" => write!(out, "{}.{:02}", rng.u32(..1000), rng.u32(..100)),
            "trace" => write!(out, "\"{:08x}\"", rng.u32(..)),
            _ => write!(out, "\"{}\"", WORDS[rng.usize(..WORDS.len())]),
        };
        if out.len() >= end {
            out.truncate(before);
            break;
        }
    }
    out.resize(end - 1, b' ');
    out.push(b'}');
}

/// Keys are decimal numbers below a bound, as kafka-producer-perf-test's are.
#[derive(Clone, Copy, Debug)]
pub enum Keys {
    None,
    Sequential(u32),
    Random(u32),
    /// A sender takes them by the record's number.
    Prepared(&'static [u32; PREPARED_KEYS]),
}

impl Keys {
    /// They take too long to draw while sending, and are needed until the process ends.
    pub fn zipf(range: u32, skew: f64, rng: &mut Rng) -> Self {
        let keys: Vec<_> = (0..PREPARED_KEYS).map(|_| zipf::draw(range, skew, rng)).collect();
        Self::Prepared(keys.leak().first_chunk().expect("that many were drawn"))
    }
}

/// A key or a value. It does not borrow the generator, so that many can be drawn for one call.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    Bytes(&'a [u8]),
    Decimal { digits: [u8; 20], length: u8 },
}

impl Field<'_> {
    #[inline]
    fn decimal(number: u64) -> Self {
        let (mut text, mut digits) = (itoa::Buffer::new(), [0; 20]);
        let text = text.format(number).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self::Decimal { digits, length: text.len() as u8 }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Decimal { digits, length } => &digits[..usize::from(*length)],
        }
    }
}

impl Serializer for Field<'_> {
    fn serialized_len(&self) -> io::Result<Option<usize>> {
        self.bytes().serialized_len()
    }

    fn write_to(&self, out: &mut Cursor<'_>) -> io::Result<()> {
        self.bytes().write_to(out)
    }

    #[inline]
    fn as_serialized(&self) -> Option<&[u8]> {
        Some(self.bytes())
    }
}

/// Gives one sender its keys and values.
pub struct RecordGenerator<'a> {
    values: &'a Values,
    keys: Keys,
    next_span: usize,
    rng: Rng,
}

impl<'a> RecordGenerator<'a> {
    pub fn new(values: &'a Values, keys: Keys, mut rng: Rng) -> Self {
        let next_span = if let Values::Prepared { spans, .. } = values { rng.usize(..spans.len()) } else { 0 };
        Self { values, keys, next_span, rng }
    }

    #[inline]
    pub fn key_and_value(&mut self, number: u64) -> (Option<Field<'a>>, Field<'a>) {
        let key = match self.keys {
            Keys::None => None,
            Keys::Sequential(range) => Some(number % u64::from(range)),
            Keys::Random(range) => Some(self.rng.u32(..range).into()),
            Keys::Prepared(keys) => Some(keys[number as usize % PREPARED_KEYS].into()),
        };
        let value = match self.values {
            Values::Prepared { bytes, spans } => Field::Bytes(self.next_prepared(bytes, spans)),
            Values::Monotonic => Field::decimal(number),
        };
        (key.map(Field::decimal), value)
    }

    /// Whether its records have no key, and values that are prepared.
    pub fn has_bare_values(&self) -> bool {
        matches!((self.keys, self.values), (Keys::None, Values::Prepared { .. }))
    }

    /// The next values, if it [has such](Self::has_bare_values).
    #[inline]
    pub fn bare_values(&mut self, count: usize) -> impl Iterator<Item = &'a [u8]> {
        let Values::Prepared { bytes, spans } = self.values else { panic!("its values are not prepared") };
        let (bytes, spans) = (&bytes[..], &spans[..]);
        (0..count).map(move |_| self.next_prepared(bytes, spans))
    }

    #[inline(always)]
    fn next_prepared(&mut self, bytes: &'a [u8], spans: &[Range<u32>]) -> &'a [u8] {
        let span = &spans[self.next_span];
        self.next_span = if self.next_span + 1 == spans.len() { 0 } else { self.next_span + 1 };
        &bytes[span.start as usize..span.end as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_has_exactly_the_size_and_parses() {
        let mut rng = Rng::with_seed(1);
        for size in 0..400 {
            let mut out = b"before".to_vec();
            write_json(&mut out, size, &mut rng);
            let json = out.strip_prefix(b"before").unwrap();
            assert_eq!(json.len(), size);
            if size >= 2 {
                let object: serde_json::Map<_, _> = serde_json::from_slice(json).unwrap();
                assert!(object.len() >= size / 25, "{size}: {object:?}");
            }
        }
    }
}
