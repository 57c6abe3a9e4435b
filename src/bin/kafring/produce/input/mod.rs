//! Turns an input's bytes into records, in memory that does not grow with it.

mod csv;
mod fields;
mod json_lines;
mod open;
mod raw;
mod rows;
mod splitter;
mod timestamp;

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::Result;

pub use open::check_files;
pub use timestamp::TimeUnit;

use super::args::{Args, Format};

/// A record that is too long to send is still read up to this size, to keep it or to find its end.
pub const KEPT_BYTES_MAX: usize = 32 << 20;

/// Call `next_item` until it gives `None`, then `fill`, until that gives `false`. Only `fill` can block. An error of
/// either ends the input.
pub trait Reader {
    fn next_item(&mut self) -> Result<Option<Item<'_>>>;
    fn fill(&mut self) -> io::Result<bool>;
}

/// A line, a table's row, or a whole file.
pub struct Item<'a> {
    /// As it is in the input, without what ends it.
    pub source: &'a [u8],
    pub line: u64,
    pub next_line: u64,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    Empty,
    /// The names of a table's columns.
    Header,
    Record(Parts<'a>),
    Failed(Failure),
}

#[derive(Default)]
pub struct Parts<'a> {
    pub key: Option<Cow<'a, [u8]>>,
    pub value: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
    pub headers: Vec<(&'a str, Option<Cow<'a, [u8]>>)>,
}

/// Why one record fails. Those of one kind share a line of the summary.
#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Cow<'static, str>,
    pub message: String,
}

impl Failure {
    pub fn new(kind: impl Into<Cow<'static, str>>, message: impl ToString) -> Self {
        Self { kind: kind.into(), message: message.to_string() }
    }

    fn not_utf8() -> Self {
        Self::new("encoding", "not UTF-8 text; name the encoding, as in --encoding windows-1252")
    }
}

impl<'a> From<Result<Parts<'a>, Failure>> for Content<'a> {
    fn from(result: Result<Parts<'a>, Failure>) -> Self {
        result.map_or_else(Self::Failed, Self::Record)
    }
}

/// How long a record may be for the reader.
#[derive(Clone, Copy)]
struct Limit {
    bytes: usize,
    request_bytes: usize,
    has_reject_file: bool,
}

impl Limit {
    fn passed(self) -> Content<'static> {
        let unkept = if self.has_reject_file { ", and too long for the reject file" } else { "" };
        let message = format!("longer than max.request.size ({} bytes){unkept}", self.request_bytes);
        Content::Failed(Failure::new("max.request.size", message))
    }
}

/// `bytes_read` counts the bytes as they are stored, before they are decompressed.
pub fn open<'a>(
    args: &'a Args,
    input: usize,
    request_bytes: usize,
    bytes_read: Arc<AtomicU64>,
) -> Result<Box<dyn Reader + 'a>> {
    let has_reject_file = args.reject.is_some();
    let bytes = if has_reject_file { request_bytes.max(KEPT_BYTES_MAX) } else { request_bytes };
    let (limit, stream) = (Limit { bytes, request_bytes, has_reject_file }, open::open(args, input, bytes_read)?);
    let Some(format) = args.fields.format else {
        return Ok(match args.is_one_record(input) {
            true => Box::new(raw::WholeFile::new(stream, limit)),
            false => Box::new(raw::Delimited::new(stream, args, limit)),
        });
    };
    let (mut stream, skipped) = (BufReader::with_capacity(64 << 10, stream), args.fields.skip_lines.unwrap_or(0));
    for _ in 0..skipped {
        if !skip_line(&mut stream)? {
            break;
        }
    }
    let first_line = skipped.saturating_add(1);
    Ok(match format {
        Format::Csv => Box::new(csv::Table::new(stream, args, first_line, request_bytes.max(KEPT_BYTES_MAX))?),
        Format::Jsonl => Box::new(json_lines::JsonLines::new(stream, args, first_line, limit)?),
    })
}

/// A line ends with CR, LF or both. Returns false if the input ends first.
fn skip_line(stream: &mut impl BufRead) -> io::Result<bool> {
    let end = stream.bytes().find(|byte| matches!(byte, Ok(b'\r' | b'\n') | Err(_))).transpose()?;
    if end == Some(b'\r') && stream.fill_buf()?.starts_with(b"\n") {
        stream.consume(1);
    }
    Ok(end.is_some())
}

/// The user's text in a message: short, and with no control character.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
