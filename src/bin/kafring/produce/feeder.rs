//! Reads the inputs in turn, and has each record sent and followed.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use async_lock::{Mutex, MutexGuard};
use kafring::Producer;

use super::args::Position;
use super::checkpoint::Prefix;
use super::hints::Hints;
use super::input::{self, Content, Failure, Item};
use super::ledger::{Ledger, Mark, Outcome};
use super::sender::{Refusal, Sender};
use super::{Event, Load};
use crate::output::unless_closed;

/// If the topic cannot be opened, this much is read to count the records of a small input. A pipe holds as much, which
/// is lost anyway when its reader ends.
const COUNTED_BYTES_MAX: usize = 64 << 10;
const CHANGED: &str = "the input has changed since the checkpoint was written; to send all of it, remove that file";

pub struct Feeder<'a> {
    load: &'a Load,
    producer: &'a Producer,
    ledger: HeldLedger<'a>,
    /// `None` if nothing more can be sent. Records are then only counted.
    sender: Option<Sender<'a>>,
    /// What has been read, if there is a checkpoint.
    prefix: Prefix,
    records_left: u64,
    counted_bytes: usize,
    hints: Hints,
    tee: Option<BufWriter<Stdout>>,
}

/// Stays locked from record to record, since to lock it for each would cost as much as the send. The main thread needs
/// it for the checkpoint and after a signal, so release it before anything that can block.
struct HeldLedger<'a> {
    mutex: &'a Mutex<Ledger>,
    guard: Option<MutexGuard<'a, Ledger>>,
}

impl HeldLedger<'_> {
    #[inline]
    fn get(&mut self) -> &mut Ledger {
        self.guard.get_or_insert_with(|| self.mutex.lock_blocking())
    }

    fn release(&mut self) {
        self.guard = None;
    }
}

impl<'a> Feeder<'a> {
    pub fn new(load: &'a Load, producer: &'a Producer, sender: Result<Sender<'a>, kafring::Error>) -> Self {
        let mut feeder = Self {
            load,
            producer,
            ledger: HeldLedger { mutex: &load.ledger, guard: None },
            sender: None,
            prefix: Prefix::default(),
            records_left: load.args.count.unwrap_or(u64::MAX),
            counted_bytes: 0,
            hints: Hints::new(&load.args),
            tee: load.args.tee.then(|| BufWriter::new(io::stdout())),
        };
        match sender {
            Ok(sender) => feeder.sender = Some(sender),
            Err(error) => feeder.give_up(format_args!("cannot open the topic: {error}")),
        }
        feeder
    }

    pub fn feed_all(mut self) -> Result<()> {
        let Load { args, earlier, progress, has_read_all, .. } = self.load;
        let (count, mut finished) = (args.inputs().len(), 0);
        while finished < count && self.wants_more() && self.feed_input(finished)? {
            finished += 1;
        }
        ensure!(finished < count || self.prefix.items >= earlier.prefix.items, CHANGED);
        has_read_all.store(finished == count || self.records_left == 0, Relaxed);
        self.hints.at_end(args).inspect(|hint| progress.note(hint));
        self.write_tee(|tee| tee.flush())
    }

    fn wants_more(&self) -> bool {
        self.records_left > 0 && self.counted_bytes < COUNTED_BYTES_MAX && !self.load.stop.load(Relaxed)
    }

    /// This and `feed` return whether they got through what they were given.
    fn feed_input(&mut self, input: usize) -> Result<bool> {
        let Load { args, request_bytes_max, bytes_read, .. } = self.load;
        let cannot_read = || format!("cannot read {}", args.name(input));
        if self.sender.is_some() {
            self.ledger.get().unread.position = Position::start_of(input);
        }
        self.ledger.release();
        let mut reader = input::open(args, input, *request_bytes_max, bytes_read.clone()).with_context(cannot_read)?;
        while self.wants_more() {
            // `with_context` would copy each item.
            match reader.next_item() {
                Ok(Some(ref item)) => match self.feed(input, item)? {
                    true => continue,
                    false => break,
                },
                Ok(None) => {}
                Err(error) => return Err(error.context(cannot_read())),
            }
            // The next read may take a long time.
            self.ledger.release();
            self.write_tee(|tee| tee.flush())?;
            if !reader.fill().with_context(cannot_read)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn feed(&mut self, input: usize, item: &Item<'_>) -> Result<bool> {
        let Load { args, progress, stop, .. } = self.load;
        if let Content::Header = item.content
            && let Some(reject) = &mut self.ledger.get().reject
        {
            reject.set_header(item.source).with_context(|| format!("cannot go on with {}", args.name(input)))?;
        }
        let is_new = args.checkpoint.is_none() || self.follow_checkpoint(input, item)?;
        if is_new && let Some(hint) = self.hints.on_item(args, input, item) {
            progress.note(hint);
        }
        let next = match args.is_one_record(input) && input + 1 < args.files.len() {
            true => Position::start_of(input + 1),
            false => Position { input, line: item.next_line },
        };
        let end = Mark { position: next, prefix: self.prefix };
        let record = match &item.content {
            Content::Record(parts) if is_new => Ok(parts),
            Content::Failed(failure) if is_new => Err(failure),
            _ => {
                self.sender.is_some().then(|| self.ledger.get().unread = end);
                return Ok(true);
            }
        };
        let Some(sender) = &mut self.sender else {
            self.count_as_unsent(item.source.len());
            return Ok(true);
        };
        let token = self.ledger.get().add(item.line, item.source, end)?;
        let is_full = self.ledger.get().is_full();
        let sent = match record {
            Ok(parts) => sender.send(parts, token, || self.ledger.release(), || stop.load(Relaxed)),
            Err(failure) => Err(Refusal::OfThisRecord(failure.clone())),
        };
        match sent {
            Ok(()) => self.write_tee(|tee| tee.write_all(item.source).and(tee.write_all(args.delimiter.bytes())))?,
            Err(Refusal::OfThisRecord(failure)) => self.skip(Position { input, line: item.line }, token, failure),
            Err(Refusal::OfAll(error)) => {
                // Otherwise the reason for the stop is known, and the refusal only follows from it.
                if !stop.swap(true, Relaxed) {
                    self.give_up(error);
                    self.count_as_unsent(0);
                }
                return Ok(false);
            }
        }
        self.records_left -= 1;
        if is_full {
            self.ledger.release();
            // The delivery callback has counted whatever makes this fail.
            let _ = self.producer.flush().wait();
            self.ledger.get().advance()?;
        }
        Ok(true)
    }

    /// Returns whether this item lies behind all that earlier runs have dealt with.
    fn follow_checkpoint(&mut self, input: usize, item: &Item<'_>) -> Result<bool> {
        let Load { args, earlier, progress, .. } = self.load;
        self.prefix.add(item.source);
        if self.prefix.items == earlier.prefix.items {
            ensure!(self.prefix == earlier.prefix, CHANGED);
            progress.note(format_args!("going on after {}", args.place(Position { input, line: item.next_line - 1 })));
        }
        Ok(self.prefix.items > earlier.prefix.items)
    }

    /// This record fails alone, unless the input is one transaction.
    fn skip(&mut self, position: Position, token: u64, failure: Failure) {
        let Load { args, is_transactional, failures, stop, .. } = self.load;
        if *is_transactional {
            stop.store(true, Relaxed);
            return self.give_up(format_args!("{}: {}", args.place(position), failure.message));
        }
        failures.add(1, &failure.kind, &failure.message);
        self.ledger.get().settle(token, Outcome::Skipped(failure.into()));
    }

    fn give_up(&mut self, cause: impl Display) {
        self.sender = None;
        self.load.fatal_error.get_or_init(|| format!("not sent: {cause}"));
        let _ = self.load.events.send(Event::GaveUp);
    }

    fn count_as_unsent(&mut self, bytes: usize) {
        // A record that was too long has no bytes.
        self.counted_bytes += if bytes == 0 { COUNTED_BYTES_MAX } else { bytes + 1 };
        if let Some(fatal_error) = self.load.fatal_error.get() {
            self.records_left -= 1;
            self.load.failures.add(1, "not sent", fatal_error);
        }
    }

    /// Writes the copy that `-T` asks for. If the reader of stdout goes away, the copying ends and the sending goes on.
    #[inline]
    fn write_tee(&mut self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<()> {
        let Some(tee) = &mut self.tee else { return Ok(()) };
        self.ledger.release();
        let Err(error) = write(tee) else { return Ok(()) };
        self.tee = None;
        unless_closed(Err(error))
    }
}
