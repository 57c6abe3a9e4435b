//! Names each record that fails alone, on stderr.

use std::sync::Arc;

use super::Args;
use super::args::Position;
use super::input::Failure;
use super::progress::Progress;

/// After this many, neighbours that fail alike share a line.
const SINGLY_NAMED_MAX: u32 = 10;

pub struct Skips {
    args: Arc<Args>,
    progress: Progress,
    named: u32,
    /// Neighbours that are yet to be named: the first one's place and failure, and the last one's line.
    run: Option<(Position, Arc<Failure>, u64)>,
}

impl Skips {
    pub fn new(args: Arc<Args>, progress: Progress) -> Self {
        Self { args, progress, named: 0, run: None }
    }

    /// Records must come in the order of the input, and any other record must `end_run`.
    pub fn add(&mut self, position: Position, failure: Arc<Failure>) {
        match &mut self.run {
            Some((start, first, last)) if start.input == position.input && first.kind == failure.kind => {
                *last = position.line;
            }
            _ => {
                self.end_run();
                self.run = Some((position, failure, position.line));
            }
        }
        if self.named < SINGLY_NAMED_MAX {
            self.named += 1;
            self.end_run();
        }
    }

    pub fn end_run(&mut self) {
        if let Some((start, first, last)) = self.run.take() {
            let remark = match self.args.is_one_record(start.input) {
                true => " (as one record, since -l was not given)",
                false if last > start.line => " (the first of them)",
                false => "",
            };
            self.progress.complain(format_args!("{}: {}{remark}", self.args.places(start, last), first.message));
        }
    }
}
