//! The records' keys and values, prepared ahead so that making one costs the sender almost nothing.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use arrayvec::ArrayVec;
use fastrand::Rng;
use regex_lite::Regex;

use super::sizes::Sizes;
use super::zipf;
use crate::text_file;

/// A sender sends this many records before it reads the clock and the stop flag, collects latencies and yields.
pub const STEP_RECORDS: usize = 256;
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

/// For each of a step's records.
pub type PerRecord<T> = ArrayVec<T, STEP_RECORDS>;

/// Room for a step's keys and values that are numbers.
pub struct Digits([[itoa::Buffer; STEP_RECORDS]; 2]);

impl Digits {
    pub fn new() -> Self {
        Self([[itoa::Buffer::new(); STEP_RECORDS]; 2])
    }
}

/// A step's keys and values. They are all made before the first is sent: to read one just after its digits were written
/// would take longer than the send.
#[derive(Default)]
pub struct Drawn<'a> {
    /// Empty, if records have none.
    pub keys: PerRecord<&'a [u8]>,
    pub values: PerRecord<&'a [u8]>,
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

    /// For the records with these `numbers`, which are a step's at most.
    pub fn draw<'d>(&mut self, numbers: impl Iterator<Item = u64> + Clone, digits: &'d mut Digits, out: &mut Drawn<'d>)
    where
        'a: 'd,
    {
        let [for_keys, for_values] = &mut digits.0;
        let decimal = |(number, buffer): (u64, &'d mut itoa::Buffer)| buffer.format(number).as_bytes();
        out.keys.extend(numbers.clone().map_while(|number| self.key(number)).zip(for_keys).map(decimal));
        match self.values {
            Values::Prepared { bytes, spans } => {
                let mut next = self.next_span;
                out.values.extend(numbers.map(|_| {
                    let span = &spans[next];
                    next = if next + 1 == spans.len() { 0 } else { next + 1 };
                    &bytes[span.start as usize..span.end as usize]
                }));
                self.next_span = next;
            }
            Values::Monotonic => out.values.extend(numbers.zip(for_values).map(decimal)),
        }
    }

    fn key(&mut self, number: u64) -> Option<u64> {
        match self.keys {
            Keys::None => None,
            Keys::Sequential(range) => Some(number % u64::from(range)),
            Keys::Random(range) => Some(self.rng.u32(..range).into()),
            Keys::Prepared(keys) => Some(keys[number as usize % PREPARED_KEYS].into()),
        }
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
