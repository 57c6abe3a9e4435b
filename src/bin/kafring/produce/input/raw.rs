//! Records that are any bytes, as kcat takes them.

use std::io::{self, Read};

use anyhow::Result;

use super::splitter::{RawRecord, Splitter};
use super::{Content, Item, Limit, Parts, Reader};
use crate::produce::Args;

pub struct Delimited<'a, R> {
    splitter: Splitter<'a, R>,
    args: &'a Args,
    limit: Limit,
    line: u64,
}

impl<'a, R: Read> Delimited<'a, R> {
    pub(super) fn new(input: R, args: &'a Args, limit: Limit) -> Self {
        Self { splitter: Splitter::new(input, &args.delimiter, limit.bytes), args, limit, line: 0 }
    }
}

impl<R: Read> Reader for Delimited<'_, R> {
    fn next_item(&mut self) -> Result<Option<Item<'_>>> {
        let Some(record) = self.splitter.next_record() else { return Ok(None) };
        self.line += 1;
        // Each arm makes its own, so that it is written in place.
        let item = |source, content| Ok(Some(Item { source, line: self.line, next_line: self.line + 1, content }));
        match record {
            RawRecord::TooLong => item(&[], self.limit.passed()),
            RawRecord::Bytes(bytes @ []) => item(bytes, Content::Empty),
            RawRecord::Bytes(bytes) => item(bytes, Content::Record(split_key(bytes, self.args))),
        }
    }

    fn fill(&mut self) -> io::Result<bool> {
        self.splitter.fill()
    }
}

fn split_key<'a>(bytes: &'a [u8], args: &Args) -> Parts<'a> {
    let is_not_null = |part: &&[u8]| !(args.null_empty && part.is_empty());
    let (key, value) = match args.key_delimiter.as_ref().and_then(|delimiter| delimiter.split_once(bytes)) {
        Some((key, value)) => (Some(key).filter(is_not_null), Some(value).filter(is_not_null)),
        None => (None, Some(bytes)),
    };
    Parts { key: key.map(Into::into), value, ..Parts::default() }
}

pub struct WholeFile<R> {
    unread: Option<R>,
    bytes: Vec<u8>,
    is_ready: bool,
    limit: Limit,
}

impl<R: Read> WholeFile<R> {
    pub(super) fn new(input: R, limit: Limit) -> Self {
        Self { unread: Some(input), bytes: Vec::new(), is_ready: false, limit }
    }
}

impl<R: Read> Reader for WholeFile<R> {
    fn next_item(&mut self) -> Result<Option<Item<'_>>> {
        let content = match self.bytes.len() {
            _ if !std::mem::take(&mut self.is_ready) => return Ok(None),
            0 => Content::Empty,
            length if length > self.limit.bytes => self.limit.passed(),
            _ => Content::Record(Parts { value: Some(&self.bytes), ..Parts::default() }),
        };
        Ok(Some(Item { source: &self.bytes, line: 1, next_line: 2, content }))
    }

    fn fill(&mut self) -> io::Result<bool> {
        let Some(input) = self.unread.take() else { return Ok(false) };
        input.take(self.limit.bytes as u64 + 1).read_to_end(&mut self.bytes)?;
        self.is_ready = true;
        Ok(true)
    }
}
