//! Reads the input, and sends each record in it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Stdout, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result, anyhow, ensure};
use futures_lite::future::block_on;
use kafring::{Error, Header, Record, Topic, Transaction};

use super::splitter::{RawRecord, Splitter};
use super::{Args, Event};
use crate::destination::Destination;
use crate::failures::Failures;
use crate::output::{complain, unless_closed};

/// The first few skipped records are named on stderr as they come. All are counted.
const NAMED_SKIPS_MAX: u32 = 10;
const STDIN: &str = "-";

/// What the feeder shares with the main thread, which reports the result.
#[derive(Default)]
pub struct FeederState {
    pub failures: Failures,
    /// Why nothing more can be sent.
    pub fatal_error: OnceLock<String>,
    pub stop: AtomicBool,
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
    /// `None` once there is a fatal error. Records are then only counted.
    writer: Option<Destination<'a>>,
    transaction: Option<&'a Transaction>,
    headers: Vec<Header<'a>>,
    bytes_max: usize,
    records_left: u64,
    named_skips: u32,
    tee: Option<BufWriter<Stdout>>,
    state: &'a FeederState,
    events: &'a Sender<Event>,
}

impl<'a> Feeder<'a> {
    pub fn new(
        args: &'a Args,
        topic: Result<Topic, Error>,
        transaction: Option<&'a Transaction>,
        bytes_max: usize,
        state: &'a FeederState,
        events: &'a Sender<Event>,
    ) -> Self {
        let header = |text: &'a String| match text.split_once('=') {
            Some((name, value)) => Header::new(name, value.as_bytes()),
            None => Header::null(text),
        };
        let mut feeder = Self {
            args,
            writer: None,
            transaction,
            headers: args.header.iter().map(header).collect(),
            bytes_max,
            records_left: args.count.unwrap_or(u64::MAX),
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
        let stdin = [PathBuf::from(STDIN)];
        for path in if self.args.files.is_empty() { &stdin[..] } else { &self.args.files } {
            if path == Path::new(STDIN) {
                self.feed_split(io::stdin().lock(), "stdin")?;
            } else if self.wants_more() {
                let name = path.display().to_string();
                let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
                if self.args.split { self.feed_split(file, &name) } else { self.feed_whole(file, &name) }?;
            }
        }
        self.write_tee(|tee| tee.flush())?;
        // Even without a record to fail, a topic that could not be opened is no success.
        let unreported = self.state.fatal_error.get().filter(|_| self.state.failures.count() == 0);
        unreported.map_or(Ok(()), |fatal_error| Err(anyhow!("{fatal_error}")))
    }

    fn wants_more(&self) -> bool {
        self.records_left > 0 && !self.state.stop.load(Relaxed)
    }

    fn feed_whole(&mut self, file: File, name: &str) -> Result<()> {
        let mut bytes = Vec::new();
        file.take(self.bytes_max as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        let record = if bytes.len() > self.bytes_max { RawRecord::TooLong } else { RawRecord::Bytes(&bytes) };
        self.feed(record, false, &format_args!("{name} (as one record, since -l was not given)"))
    }

    fn feed_split(&mut self, input: impl Read, name: &str) -> Result<()> {
        let mut splitter = Splitter::new(input, &self.args.delimiter, self.bytes_max);
        let mut number = 0_u64;
        while self.wants_more() {
            if let Some(record) = splitter.next_record() {
                number += 1;
                self.feed(record, true, &format_args!("record {number} of {name}"))?;
                continue;
            }
            // The next read may take a long time.
            self.write_tee(|tee| tee.flush())?;
            if !splitter.fill().with_context(|| format!("cannot read {name}"))? {
                break;
            }
        }
        Ok(())
    }

    fn feed(&mut self, record: RawRecord<'_>, may_have_key: bool, origin: &dyn Display) -> Result<()> {
        if record == RawRecord::Bytes(b"") {
            return Ok(());
        }
        self.records_left -= 1;
        if self.writer.is_none() {
            self.count_as_unsent();
            return Ok(());
        }
        let RawRecord::Bytes(bytes) = record else {
            self.skip(origin, format!("longer than max.request.size ({} bytes)", self.bytes_max));
            return Ok(());
        };
        match self.send(bytes, may_have_key) {
            Ok(()) => {
                let delimiter = self.args.delimiter.bytes();
                self.write_tee(|tee| tee.write_all(bytes).and_then(|()| tee.write_all(delimiter)))?;
            }
            Err(error @ Error::RecordTooLarge { .. }) => self.skip(origin, error),
            Err(error) => {
                self.give_up(error);
                self.count_as_unsent();
            }
        }
        Ok(())
    }

    fn send(&mut self, bytes: &[u8], may_have_key: bool) -> Result<(), Error> {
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
        let Err(refusal) = writer.try_send(record.headers(&self.headers)) else { return Ok(()) };
        block_on(writer.resend_when_room(refusal.error, refusal.record, &self.state.failures)).map(drop)
    }

    /// This record fails alone, unless the input is one transaction.
    fn skip(&mut self, origin: &dyn Display, cause: impl Display) {
        if self.transaction.is_some() {
            return self.give_up(format_args!("{origin}: {cause}"));
        }
        if self.named_skips < NAMED_SKIPS_MAX {
            self.named_skips += 1;
            complain(format_args!("skipping {origin}: {cause}"));
        }
        self.state.failures.add(1, cause);
    }

    fn give_up(&mut self, cause: impl Display) {
        self.writer = None;
        self.state.fatal_error.get_or_init(|| format!("not sent: {cause}"));
        let _ = self.events.send(Event::GaveUp);
    }

    fn count_as_unsent(&self) {
        if let Some(fatal_error) = self.state.fatal_error.get() {
            self.state.failures.add(1, fatal_error);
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
