//! Reads, splits and checks the lines on a thread of its own, since that is as much work as sending them.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde::de::IgnoredAny;

use super::search::{Found, explain, find};
use crate::produce::delimiter::Delimiter;
use crate::produce::input::Failure;
use crate::produce::input::splitter::{RawRecord, Splitter};

/// How many reads it may be ahead.
const BLOCKS_AHEAD: usize = 4;

/// The lines that one read has completed.
#[derive(Default)]
pub struct Block {
    pub text: Vec<u8>,
    pub lines: Vec<Line>,
    /// For each line, an item for each name.
    pub found: Vec<Found>,
}

pub enum Line {
    TooLong,
    /// Without the blanks around it, and with what is wrong if it is not empty.
    Text(Range<usize>, Option<Box<Failure>>),
}

/// `None` follows the last block. The thread ends when it finds the receiver gone, and nobody waits for that, because
/// a read from stdin cannot be cancelled.
pub fn start(
    input: impl Read + Send + 'static,
    delimiter: Delimiter,
    bytes_max: usize,
    names: Vec<String>,
) -> io::Result<Receiver<io::Result<Option<Block>>>> {
    let (sender, blocks) = mpsc::sync_channel(BLOCKS_AHEAD);
    thread::Builder::new().name("kafring-json".into()).spawn(move || {
        let mut splitter = Splitter::new(input, &delimiter, bytes_max);
        loop {
            let block = splitter.fill().map(|has_more| has_more.then(|| scan(&mut splitter, &names)));
            let is_last = !matches!(block, Ok(Some(_)));
            if sender.send(block).is_err() || is_last {
                return;
            }
        }
    })?;
    Ok(blocks)
}

fn scan(splitter: &mut Splitter<'_, impl Read>, names: &[String]) -> Block {
    let Block { mut text, mut lines, mut found } = Block::default();
    text.reserve(splitter.buffered_bytes());
    while let Some(record) = splitter.next_record() {
        let first = found.len();
        found.resize(first + names.len(), None);
        lines.push(match record {
            RawRecord::TooLong => Line::TooLong,
            RawRecord::Bytes(line) => {
                // Files that were joined have a byte order mark each.
                let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
                text.extend_from_slice(line);
                Line::Text(
                    text.len() - line.len()..text.len(),
                    check(line, names, &mut found[first..]).err().map(Box::new),
                )
            }
        });
    }
    Block { text, lines, found }
}

#[inline]
fn check(line: &[u8], names: &[String], found: &mut [Found]) -> Result<(), Failure> {
    match str::from_utf8(line).map_err(|_| Failure::not_utf8())? {
        "" => Ok(()),
        json if names.is_empty() => serde_json::from_str::<IgnoredAny>(json).map(drop).map_err(explain),
        json => find(json, names, found).map_err(explain),
    }
}
