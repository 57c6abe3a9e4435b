//! Reads the input, and sends each record in it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Stdout, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use futures_lite::future::block_on;
use kafring::{Delivery, Error, Header, Producer, Record, Topic, Transaction};

use super::args::STDIN;
use super::ledger::{Ledger, Position};
use super::splitter::{RawRecord, Splitter};
use super::{Args, Event};
use crate::destination::Destination;
use crate::failures::{Failures, kind_of};
use crate::lock;
use crate::output::{complain, note, unless_closed};

/// The first few skipped records are named on stderr as they come. All are counted.
const NAMED_SKIPS_MAX: u32 = 10;
/// If the topic cannot be opened, this much is read to count the records of a small input. A pipe holds as much, which
/// is lost anyway when its reader ends.
const COUNTED_BYTES_MAX: usize = 64 << 10;

/// What the feeder shares with the main thread, which reports the result.
#[derive(Default)]
pub struct FeederState {
    pub failures: Failures,
    /// Why nothing more can be sent.
    pub fatal_error: OnceLock<String>,
    /// Nothing more is to be read.
    pub stop: AtomicBool,
    pub has_read_all: AtomicBool,
    /// Locked during a send, so that it has every accepted record by the time that the main thread sees it.
    pub ledger: Mutex<Ledger>,
}

/// A mistyped name should send nothing, rather than some of the files.
pub fn check_files(files: &[PathBuf]) -> Result<()> {
    files.iter().filter(|path| *path != Path::new(STDIN)).try_for_each(|path| {
        let metadata = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!metadata.is_dir(), "cannot read {}: it is a directory", path.display());
        Ok(())
    })
}

pub struct Feeder<'a> {
    args: &'a Args,
    producer: &'a Producer,
    /// `None` if the topic could not be opened. Records are then only counted.
    writer: Option<Destination<'a>>,
    transaction: Option<&'a Transaction>,
    headers: Vec<Header<'a>>,
    bytes_max: usize,
    records_left: u64,
    counted_bytes: usize,
    named_skips: u32,
    tee: Option<BufWriter<Stdout>>,
    state: &'a FeederState,
    events: &'a Sender<Event>,
}

impl<'a> Feeder<'a> {
    pub fn new(
        args: &'a Args,
        producer: &'a Producer,
        topic: Result<Topic, Error>,
        transaction: Option<&'a Transaction>,
        bytes_max: usize,
        state: &'a FeederState,
        events: &'a Sender<Event>,
    ) -> Self {
        let header = |(name, value): &'a (String, Option<Vec<u8>>)| match value {
            Some(value) => Header::new(name, value),
            None => Header::null(name),
        };
        let mut feeder = Self {
            args,
            producer,
            writer: None,
            transaction,
            headers: args.header.iter().map(header).collect(),
            bytes_max,
            records_left: args.count.unwrap_or(u64::MAX),
            counted_bytes: 0,
            named_skips: 0,
            tee: args.tee.then(|| BufWriter::new(io::stdout())),
            state,
            events,
        };
        match topic {
            Ok(topic) => feeder.writer = Some(Destination::writer(&topic, transaction)),
            Err(error) => feeder.give_up(format_args!("cannot open the topic: {error}")),
        }
        feeder
    }

    pub fn feed_all(mut self) -> Result<()> {
        let inputs = self.args.inputs();
        let mut finished = 0;
        while let Some(&path) = inputs.get(finished).filter(|_| self.wants_more()) {
            let has_ended = if path == Path::new(STDIN) {
                self.feed_split(io::stdin().lock(), finished, "stdin")?
            } else {
                let name = path.display().to_string();
                let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
                if self.args.split {
                    self.feed_split(file, finished, &name)
                } else {
                    self.feed_whole(file, finished, &name)
                }?
            };
            if !has_ended {
                break;
            }
            finished += 1;
            self.move_on((finished < inputs.len()).then_some(Position::start_of(finished)));
        }
        if finished == inputs.len() || self.records_left == 0 {
            self.move_on(None);
            self.state.has_read_all.store(true, Relaxed);
        }
        self.write_tee(|tee| tee.flush())
    }

    fn wants_more(&self) -> bool {
        self.records_left > 0 && self.counted_bytes < COUNTED_BYTES_MAX && !self.state.stop.load(Relaxed)
    }

    /// Notes that all before `unsent` is dealt with.
    fn move_on(&self, unsent: Option<Position>) {
        if self.writer.is_some() {
            lock(&self.state.ledger).unsent = unsent;
        }
    }

    /// This, `feed_split` and `feed` return whether they got through what they were given.
    fn feed_whole(&mut self, file: File, input: usize, name: &str) -> Result<bool> {
        let mut bytes = Vec::new();
        file.take(self.bytes_max as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        let record = if bytes.len() > self.bytes_max { RawRecord::TooLong } else { RawRecord::Bytes(&bytes) };
        let origin = format!("{name} (as one record, since -l was not given)");
        self.feed(record, Position::start_of(input), false, &origin)
    }

    fn feed_split(&mut self, reader: impl Read, input: usize, name: &str) -> Result<bool> {
        let mut splitter = Splitter::new(reader, &self.args.delimiter, self.bytes_max);
        let mut position = Position::start_of(input);
        while self.wants_more() {
            if let Some(record) = splitter.next_record() {
                if position.record == 1 {
                    self.remark_on_line_ends(&record, name);
                }
                if !self.feed(record, position, true, &format_args!("record {} of {name}", position.record))? {
                    break;
                }
                position.record += 1;
                continue;
            }
            // The next read may take a long time.
            self.write_tee(|tee| tee.flush())?;
            if !splitter.fill().with_context(|| format!("cannot read {name}"))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The bytes are sent as they are, as kcat does, but this is seldom what was meant.
    fn remark_on_line_ends(&self, first: &RawRecord<'_>, name: &str) {
        let (RawRecord::Bytes(bytes), b"\n") = (first, self.args.delimiter.bytes()) else { return };
        if bytes.contains(&b'\r') && str::from_utf8(bytes).is_ok() {
            let delimiter =
                if bytes.iter().position(|&byte| byte == b'\r') == Some(bytes.len() - 1) { r"\r\n" } else { r"\r" };
            note(format_args!(
                r"kafring: line 1 of {name} has a \r, which is kept; if it ends lines, give -D '{delimiter}'"
            ));
        }
    }

    fn feed(&mut self, record: RawRecord<'_>, at: Position, is_split: bool, origin: &dyn Display) -> Result<bool> {
        let bytes = match record {
            RawRecord::Bytes(bytes) => Some(bytes),
            RawRecord::TooLong => None,
        };
        if self.writer.is_none() {
            self.count_as_unsent(bytes.map_or(self.bytes_max, <[u8]>::len));
            return Ok(true);
        }
        let mut ledger = lock(&self.state.ledger);
        let mut sent = None;
        match bytes.filter(|bytes| !bytes.is_empty()).map(|bytes| self.send(bytes, is_split)) {
            None if bytes.is_some() => {}
            None => {
                let cause = format!("longer than max.request.size ({} bytes)", self.bytes_max);
                self.skip(origin, "max.request.size", cause);
            }
            Some(Ok(delivery)) => {
                ledger.add(at, delivery, || drop(self.producer.flush().wait()));
                sent = bytes;
            }
            Some(Err(error @ Error::RecordTooLarge { .. })) => self.skip(origin, &kind_of(&error), error),
            Some(Err(error)) => {
                // Otherwise the reason for the stop is known, and the refusal only follows from it.
                if !self.state.stop.swap(true, Relaxed) {
                    self.give_up(error);
                    self.count_as_unsent(1);
                }
                return Ok(false);
            }
        }
        self.records_left -= u64::from(bytes != Some(b""));
        ledger.unsent = match is_split {
            true => Some(Position { record: at.record + 1, ..at }),
            false => (at.input + 1 < self.args.files.len()).then_some(Position::start_of(at.input + 1)),
        };
        drop(ledger);
        if let Some(bytes) = sent {
            let delimiter = self.args.delimiter.bytes();
            self.write_tee(|tee| tee.write_all(bytes).and_then(|()| tee.write_all(delimiter)))?;
        }
        Ok(true)
    }

    fn send(&mut self, bytes: &[u8], may_have_key: bool) -> Result<Delivery, Error> {
        let Args { key_delimiter, key: fixed_key, null_empty, partition, .. } = self.args;
        let is_not_null = |part: &&[u8]| !(*null_empty && part.is_empty());
        let (key, value) = match key_delimiter.as_ref().filter(|_| may_have_key).and_then(|it| it.split_once(bytes)) {
            Some((key, value)) => (Some(key).filter(is_not_null), Some(value).filter(is_not_null)),
            None => (None, Some(bytes)),
        };
        let mut record = Record::new(value).key(key.or(fixed_key.as_deref().map(OsStrExt::as_bytes)));
        if let Ok(partition) = u32::try_from(*partition) {
            record = record.partition(partition);
        }
        let writer = self.writer.as_mut().ok_or(Error::Closed)?;
        writer.try_send_tracked(record.headers(&self.headers)).or_else(|refusal| {
            block_on(writer.resend_when_room(refusal.error, refusal.record, || self.state.stop.load(Relaxed)))
        })
    }

    /// This record fails alone, unless the input is one transaction.
    fn skip(&mut self, origin: &dyn Display, kind: &str, cause: impl Display) {
        if self.transaction.is_some() {
            self.state.stop.store(true, Relaxed);
            return self.give_up(format_args!("{origin}: {cause}"));
        }
        if self.named_skips < NAMED_SKIPS_MAX {
            self.named_skips += 1;
            complain(format_args!("skipping {origin}: {cause}"));
        }
        self.state.failures.add(1, kind, cause);
    }

    fn give_up(&mut self, cause: impl Display) {
        self.writer = None;
        self.state.fatal_error.get_or_init(|| format!("not sent: {cause}"));
        let _ = self.events.send(Event::GaveUp);
    }

    fn count_as_unsent(&mut self, bytes: usize) {
        self.counted_bytes += bytes + 1;
        if let Some(fatal_error) = self.state.fatal_error.get().filter(|_| bytes > 0) {
            self.records_left -= 1;
            self.state.failures.add(1, "not sent", fatal_error);
        }
    }

    /// Writes the copy that `-T` asks for. If the reader of stdout goes away, the copying ends and the sending goes on.
    fn write_tee(&mut self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<()> {
        let written = self.tee.as_mut().map_or(Ok(()), write);
        if written.is_err() {
            self.tee = None;
        }
        unless_closed(written)
    }
}
