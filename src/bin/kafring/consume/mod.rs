//! `kafring consume`: prints records, as `kcat -C` and `kcat -G` do.

mod args;
mod format;
mod unpack;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kafring::consumer::{Batch, Error, Event, PartitionErrorKind, Start, TopicPartition};
use kafring::{Consumer, Properties};

pub use args::Args;
use format::Format;

use crate::interrupt::{self, GRACE};
use crate::output::{note, say, unless_closed};
use crate::settings::{self, Setting};

/// How often a consumer with nothing to print looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(100);

pub fn run(args: &Args) -> Result<()> {
    let mut properties = args.settings.properties(&[])?;
    if let Some(group) = &args.group {
        properties.set("group.id", group);
    } else if args.start() != Some(Start::Committed) {
        // A look at a topic must not move the offsets of the group in a service's file.
        properties.set("enable.auto.commit", false);
    }
    let builder = settings::consumer_builder(&properties)?.report_ends(true);
    if args.settings.setting.contains(&Setting::List) {
        return say(
            Properties::consumer_reference() + "\nThose of connections and security are in `kafring produce -X list`."
        );
    } else if args.settings.setting.contains(&Setting::Dump) {
        return say(builder.dump().trim_end());
    }
    let topics: BTreeSet<_> = args.topic.iter().chain(&args.topics).map(String::as_str).collect();
    ensure!(properties.get("bootstrap.servers").is_some(), "name the brokers with -b, or as bootstrap.servers in -F");
    ensure!(!topics.is_empty(), "name a topic with -t");

    let mut consumer = builder.build()?;
    match args.group {
        Some(_) => subscribe(&mut consumer, &topics)?,
        None => topics.iter().try_for_each(|topic| assign(&mut consumer, topic, args))?,
    }
    let mut printer = Printer::new(args, consumer);
    let is_interrupted = interrupt::watch(|| ())?;
    while !printer.is_done() && !is_interrupted.load(Ordering::Relaxed) {
        if let Some(batch) = printer.next_batch()?
            && let Err(error) = printer.print(&batch)
        {
            // Without a close, so that what may not have been printed is not committed.
            printer.consumer.leave(GRACE).wait()?;
            return unless_closed(Err(error));
        }
    }
    if !printer.from_group.is_empty() {
        printer.note_gone(&printer.from_group.clone());
    }
    printer.consumer.close(GRACE).wait()?;
    printer.misfit.map_or(Ok(()), |misfit| bail!("{misfit}; -E goes on past it"))
}

/// Fails early for a mistyped name or address, which the library would wait for.
fn partitions(consumer: &Consumer, topic: &str) -> Result<Vec<TopicPartition>> {
    consumer.partitions(topic).wait().with_context(|| format!("cannot read the topic {topic:?}"))
}

fn subscribe(consumer: &mut Consumer, topics: &BTreeSet<&str>) -> Result<()> {
    topics
        .iter()
        .filter(|topic| !topic.starts_with('^'))
        .try_for_each(|topic| partitions(consumer, topic).map(drop))?;
    if !topics.iter().any(|topic| topic.starts_with('^')) {
        return Ok(consumer.subscribe(topics.iter().copied())?);
    }
    let pattern =
        |topic: &&str| if topic.starts_with('^') { format!("(?:{topic}).*") } else { regex_lite::escape(topic) };
    Ok(consumer.subscribe_pattern(&topics.iter().map(pattern).collect::<Vec<_>>().join("|"))?)
}

fn assign(consumer: &mut Consumer, topic: &str, args: &Args) -> Result<()> {
    let all = partitions(consumer, topic)?;
    let chosen = match usize::try_from(args.partition) {
        Ok(number) if number >= all.len() => {
            bail!("topic {topic} has no partition {number}: it has {}, numbered from 0", all.len())
        }
        Ok(number) => &all[number..=number],
        Err(_) => &all,
    };
    Ok(chosen.iter().try_for_each(|partition| consumer.assign(partition, args.start().unwrap_or(Start::Beginning)))?)
}

struct Printer<'a> {
    args: &'a Args,
    consumer: Consumer,
    format: Format,
    out: BufWriter<io::StdoutLock<'static>>,
    left: u64,
    /// The record at which `-s` has stopped it.
    misfit: Option<String>,
    /// The partitions that have not reached their ends. `None` while the group has yet to assign.
    unfinished: Option<BTreeSet<TopicPartition>>,
    /// Those that the group has assigned before, to which `-o` no longer applies.
    started: BTreeSet<TopicPartition>,
    /// Those that it has assigned and not taken back.
    from_group: Vec<TopicPartition>,
}

impl<'a> Printer<'a> {
    fn new(args: &'a Args, consumer: Consumer) -> Self {
        Self {
            format: Format::of(args),
            out: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            misfit: None,
            left: args.count.unwrap_or(u64::MAX),
            unfinished: args.group.is_none().then(|| consumer.assignment().into_iter().collect()),
            started: BTreeSet::new(),
            from_group: Vec::new(),
            args,
            consumer,
        }
    }

    fn is_done(&self) -> bool {
        self.left == 0 || self.misfit.is_some() || self.unfinished.as_ref().is_some_and(BTreeSet::is_empty)
    }

    /// Deals with one event.
    fn next_batch(&mut self) -> Result<Option<Batch>> {
        match self.consumer.poll(TICK) {
            Ok(Some(Event::Records(batch))) => return Ok(Some(batch)),
            Ok(Some(Event::Assigned(partitions))) => {
                note(format_args!("Assigned: {}", listed(&partitions)));
                self.from_group.extend_from_slice(&partitions);
                for partition in partitions {
                    if let Some(start) = self.args.start().filter(|_| self.started.insert(partition.clone())) {
                        self.consumer.seek(&partition, start)?;
                    }
                    self.unfinished.get_or_insert_default().insert(partition);
                }
            }
            Ok(Some(Event::Revoked(partitions) | Event::Lost(partitions))) => {
                self.note_gone(&partitions);
                self.unfinished.iter_mut().for_each(|unfinished| unfinished.retain(|it| !partitions.contains(it)));
                if self.from_group.is_empty() {
                    self.unfinished = None;
                }
            }
            Ok(Some(Event::End { partition, .. })) if self.args.exit_at_end => self.finish(&partition),
            Ok(_) => {}
            Err(Error::Partition(bad)) if is_of_a_batch(bad.kind) => {
                ensure!(self.args.skip_bad_batches, "{bad}; -E goes on past it");
                tracing::warn!("skipping: {bad}");
                self.consumer.seek(&bad.partition, bad.resume_at)?;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }

    /// It flushes, since the next poll may commit these records.
    fn print(&mut self, batch: &Batch) -> io::Result<()> {
        let end_time = self.args.end_time();
        for record in batch {
            if self.left == 0 || end_time.is_some_and(|end| record.timestamp() >= end) {
                return self.stop_before(batch, record.offset());
            }
            match self.format.unpack(record) {
                Ok(unpacked) => {
                    self.format.print(batch, record, &unpacked, &mut self.out)?;
                    self.left -= 1;
                }
                Err(error) => {
                    let misfit = format!("{} at offset {}: {error:#}", batch.partition(), record.offset());
                    if !self.args.skip_bad_batches {
                        self.misfit = Some(misfit);
                        return self.stop_before(batch, record.offset());
                    }
                    tracing::warn!("skipping: {misfit}");
                }
            }
        }
        self.out.flush()
    }

    fn stop_before(&mut self, batch: &Batch, offset: i64) -> io::Result<()> {
        self.finish(batch.partition());
        self.consumer.seek(batch.partition(), Start::Offset(offset)).map_err(io::Error::other)?;
        self.out.flush()
    }

    fn note_gone(&mut self, partitions: &[TopicPartition]) {
        note(format_args!("No longer assigned: {}", listed(partitions)));
        self.from_group.retain(|it| !partitions.contains(it));
    }

    fn finish(&mut self, partition: &TopicPartition) {
        self.unfinished.iter_mut().for_each(|unfinished| _ = unfinished.remove(partition));
        // Its event has just come, so it is assigned.
        let _ = self.consumer.pause(partition);
    }
}

fn listed(partitions: &[TopicPartition]) -> String {
    partitions.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn is_of_a_batch(kind: PartitionErrorKind) -> bool {
    use PartitionErrorKind::{Corrupt, OldFormat, TooLarge, UnknownCodec};
    matches!(kind, Corrupt(_) | OldFormat(_) | TooLarge(_) | UnknownCodec(_))
}
