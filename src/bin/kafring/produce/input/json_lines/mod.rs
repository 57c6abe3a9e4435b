//! A JSON value on each line, which is sent as it was written.

mod scanner;
mod search;

use std::io::{self, Read};
use std::ops::Range;
use std::sync::mpsc::Receiver;

use anyhow::{Result, ensure};

use scanner::{Block, Line};
use search::{Found, explain, find};

use super::fields::{Field, Selection};
use super::{Content, Failure, Item, Limit, Reader};
use crate::produce::Args;

pub struct JsonLines<'a> {
    blocks: Receiver<io::Result<Option<Block>>>,
    block: Block,
    lines_taken: usize,
    selection: Selection<'a>,
    /// For each selected field, its name at the top, and the JSON pointer below that.
    outer_names: Vec<String>,
    pointers: Vec<&'a str>,
    limit: Limit,
    next_line: u64,
    has_had_value: bool,
}

impl<'a> JsonLines<'a> {
    pub(super) fn new(
        input: impl Read + Send + 'static,
        args: &'a Args,
        next_line: u64,
        limit: Limit,
    ) -> io::Result<Self> {
        let selection = Selection::new(args);
        let (outer_names, pointers): (Vec<_>, _) = selection.names.iter().map(|name| first_step(name)).unzip();
        let (blocks, block) =
            (scanner::start(input, args.delimiter.clone(), limit.bytes, outer_names.clone())?, Block::default());
        Ok(Self {
            blocks,
            block,
            lines_taken: 0,
            selection,
            outer_names,
            pointers,
            limit,
            next_line,
            has_had_value: false,
        })
    }
}

impl Reader for JsonLines<'_> {
    fn next_item(&mut self) -> Result<Option<Item<'_>>> {
        let Block { text, lines, found, .. } = &mut self.block;
        let (source, content) = match lines.get_mut(self.lines_taken) {
            None => return Ok(None),
            Some(Line::TooLong) => (&[][..], self.limit.passed()),
            Some(Line::Text(range, _)) if Range::is_empty(range) => (&[][..], Content::Empty),
            Some(Line::Text(range, failure)) => {
                let (line, found) = (&text[range.clone()], &found[self.lines_taken * self.pointers.len()..]);
                // Some lines of such a file would pass for records.
                let opens_document = line == b"{" || line.starts_with(b"[") && !line.ends_with(b"]");
                ensure!(
                    std::mem::replace(&mut self.has_had_value, true) || !opens_document,
                    "its JSON is spread over many lines; put each record on one, as jq -c . or jq -c '.[]' does"
                );
                let explain_line_ends = |mut failure: Failure| {
                    failure.message += if line.contains(&b'\r') { r"; a \r alone does not end a line" } else { "" };
                    failure
                };
                let parts = match failure.take() {
                    Some(failure) => Err(*failure),
                    None => self.selection.parts(line, |index| follow(line, found[index], self.pointers[index])),
                };
                (line, parts.map_err(explain_line_ends).into())
            }
        };
        (self.lines_taken, self.next_line) = (self.lines_taken + 1, self.next_line + 1);
        Ok(Some(Item { source, line: self.next_line - 1, next_line: self.next_line, content }))
    }

    fn fill(&mut self) -> io::Result<bool> {
        let Some(block) = self.blocks.recv().map_err(io::Error::other)?? else { return Ok(false) };
        (self.block, self.lines_taken) = (block, 0);
        self.block.check(&self.outer_names);
        Ok(true)
    }
}

/// The field that `pointer` leads to, from a value at the top of the line.
#[inline]
fn follow<'a>(line: &'a [u8], outer: Found, mut pointer: &str) -> Result<Field<'a>, Failure> {
    let Some((start, end)) = outer else { return Ok(Field::Missing) };
    let mut json = str::from_utf8(&line[start..end]).map_err(|_| Failure::not_utf8())?;
    while !pointer.is_empty() {
        let ((name, rest), mut found) = (first_step(pointer), [None]);
        let (Ok(()), [Some((start, end))]) = (find(json, &[name], &mut found), found) else {
            return Ok(Field::Missing);
        };
        (json, pointer) = (&json[start..end], rest);
    }
    to_field(json).map_err(explain)
}

/// A name that starts with a slash is a JSON pointer (RFC 6901).
fn first_step(name: &str) -> (String, &str) {
    let Some(pointer) = name.strip_prefix('/') else { return (name.into(), "") };
    let (step, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
    (step.replace("~1", "/").replace("~0", "~"), rest)
}

fn to_field(json: &str) -> serde_json::Result<Field<'_>> {
    Ok(match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(contents) if contents.contains('\\') => Field::Text(serde_json::from_str::<String>(json)?.into()),
        None if json == "null" => Field::Null,
        contents => Field::Text(contents.unwrap_or(json).into()),
    })
}
