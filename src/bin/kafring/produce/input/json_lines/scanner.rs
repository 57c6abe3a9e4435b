//! Reads and splits the lines on a thread of its own. To check them is twice the work of sending them, so both threads
//! share that: this one checks a block whenever the other has enough to do.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, TrySendError};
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
    is_checked: bool,
}

impl Block {
    /// Finds each line's fields or its failure, unless that has been done.
    pub fn check(&mut self, names: &[String]) {
        if std::mem::replace(&mut self.is_checked, true) {
            return;
        }
        self.found.resize(self.lines.len() * names.len(), None);
        for (nth, line) in self.lines.iter_mut().enumerate() {
            if let Line::Text(range, failure) = line {
                let found = &mut self.found[nth * names.len()..][..names.len()];
                *failure = check_line(&self.text[range.clone()], names, found).err().map(Box::new);
            }
        }
    }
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
            let block = splitter.fill().map(|has_more| has_more.then(|| split(&mut splitter)));
            let is_last = !matches!(block, Ok(Some(_)));
            let is_sent = match sender.try_send(block) {
                Err(TrySendError::Full(mut block)) => {
                    block.iter_mut().flatten().for_each(|block| block.check(&names));
                    sender.send(block).is_ok()
                }
                sent => sent.is_ok(),
            };
            if !is_sent || is_last {
                return;
            }
        }
    })?;
    Ok(blocks)
}

fn split(splitter: &mut Splitter<'_, impl Read>) -> Block {
    let (mut text, mut lines) = (Vec::with_capacity(splitter.buffered_bytes()), Vec::new());
    while let Some(record) = splitter.next_record() {
        lines.push(match record {
            RawRecord::TooLong => Line::TooLong,
            RawRecord::Bytes(line) => {
                // Files that were joined have a byte order mark each.
                let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
                text.extend_from_slice(line);
                Line::Text(text.len() - line.len()..text.len(), None)
            }
        });
    }
    Block { text, lines, ..Block::default() }
}

#[inline]
fn check_line(line: &[u8], names: &[String], found: &mut [Found]) -> Result<(), Failure> {
    match str::from_utf8(line).map_err(|_| Failure::not_utf8())? {
        "" => Ok(()),
        json if names.is_empty() => serde_json::from_str::<IgnoredAny>(json).map(drop).map_err(explain),
        json => find(json, names, found).map_err(explain),
    }
}
