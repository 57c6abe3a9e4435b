//! `kafring produce`: sends the records in stdin or in files, with kcat's meanings, or those of CSV and JSON lines.
//!
//! One thread reads and sends ([`feeder`]). The main thread shows the progress, saves the checkpoint, and reports.

mod args;
mod avro;
mod checkpoint;
pub mod delimiter;
mod feeder;
mod hints;
mod input;
mod ledger;
mod progress;
mod reject;
mod sender;
mod skips;
mod summary;
mod transaction;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use async_lock::Mutex;
use kafring::{Builder, Producer, Transaction};

pub use args::Args;
use avro::ToAvro;
use checkpoint::{Checkpoint, Done};
use feeder::Feeder;
use ledger::{BatchOutcome, Ledger, Outcome};
use progress::Progress;
use reject::RejectFile;
use sender::Sender;
use skips::Skips;

use crate::destination::Destination;
use crate::failures::Failures;
use crate::interrupt::{self, GRACE};
use crate::settings;

/// If the topic cannot be opened, the feeder gets this long to count a small input. It may be waiting for a line.
const COUNTING_TIME: Duration = Duration::from_secs(1);
/// How often the progress is shown and the checkpoint is saved.
const TICK: Duration = Duration::from_millis(100);

enum Event {
    /// Nothing more can be sent.
    GaveUp,
    /// The input has ended, and every accepted record has its outcome; or there was an error.
    Finished(Result<()>, Option<Transaction>),
    /// There was a signal, or records failed through no fault of their own.
    Stopped,
}

/// What the threads of one run share.
struct Load {
    args: Arc<Args>,
    started: Instant,
    request_bytes_max: usize,
    is_transactional: bool,
    /// What the checkpoint said at the start.
    earlier: Done,
    /// This mutex is fair, so the main thread gets its turn although the feeder seldom lets go.
    ledger: Mutex<Ledger>,
    failures: Failures,
    /// Why nothing more can be sent.
    fatal_error: OnceLock<String>,
    /// Nothing more is to be read.
    stop: AtomicBool,
    has_read_all: AtomicBool,
    bytes_read: Arc<AtomicU64>,
    progress: Progress,
    events: mpsc::Sender<Event>,
}

pub fn run(args: Args) -> Result<()> {
    let properties = args.settings.properties(&[])?;
    let mut builder = settings::builder(&properties)?;
    // Most inputs are small, and nobody times their first records.
    if properties.get("buffer.memory.resident").is_none() {
        builder = builder.resident_memory(false);
    }
    // A load waits whenever it must, so to read far ahead of the brokers would only cost memory.
    if properties.get("max.backlog.bytes").is_none() {
        builder = builder.max_backlog(2 << 20);
    }
    if args.settings.print_if_asked(&builder)? {
        return Ok(());
    }
    ensure!(properties.get("bootstrap.servers").is_some(), "name the brokers with -b, or as bootstrap.servers");
    ensure!(
        properties.get("spool.dir").is_none(),
        "a load answers for each line, which a spool would outlast: leave spool.dir out, and give --checkpoint to resume"
    );
    let topic = args.topic.clone().context("name the topic with -t")?;
    let progress = Progress::new(&args, input::check_files(&args)?);
    let is_transactional = settings::is_transactional(&builder);
    ensure!(
        !is_transactional || args.checkpoint.is_none() && args.reject.is_none(),
        "a transaction delivers all or nothing, so it takes neither --checkpoint nor --reject"
    );
    let mut checkpoint = args.checkpoint.as_deref().map(|path| Checkpoint::open(path, &topic)).transpose()?;
    let earlier = checkpoint.as_ref().and_then(|checkpoint| checkpoint.earlier);
    let reject = args.reject.as_deref().map(|path| RejectFile::open(path, &args, earlier.is_some())).transpose()?;
    checkpoint.as_mut().map(|checkpoint| checkpoint.save(Done::default())).transpose()?;
    let to_avro = avro::prepare(&args.avro, &properties, &topic)?;

    let (args, (events, received), (outcomes, batches)) = (Arc::new(args), mpsc::channel(), mpsc::channel());
    let load = Arc::new(Load {
        ledger: Mutex::new(Ledger::new(batches, Skips::new(args.clone(), progress.clone()), reject)),
        args,
        started: Instant::now(),
        request_bytes_max: settings::number_in_effect(&builder, "max.request.size")?,
        is_transactional,
        earlier: earlier.unwrap_or_default(),
        failures: Failures::default(),
        fatal_error: OnceLock::new(),
        stop: AtomicBool::new(false),
        has_read_all: AtomicBool::new(false),
        bytes_read: Arc::default(),
        progress,
        events,
    });
    let producer = report_to(load.clone(), outcomes, builder).build()?;

    let (signal_producer, signal_load) = (producer.clone(), load.clone());
    let is_interrupted = interrupt::watch(move || {
        signal_load.stop.store(true, Relaxed);
        let _ = signal_load.events.send(Event::Stopped);
        drop(signal_producer.close(GRACE));
    })?;
    // A read from stdin cannot be cancelled, so it gets a thread that this one need not wait for.
    let (feeder_producer, feeder_load) = (producer.clone(), load.clone());
    thread::spawn(move || feeder_load.events.send(feed(&feeder_load, &feeder_producer, &topic, to_avro)));

    let event = watch(&load, &producer, checkpoint.as_mut(), &received);
    load.progress.clear();
    if is_transactional {
        return transaction::finish(&load, &producer, event, &is_interrupted);
    }
    let event = match event {
        Event::GaveUp => received.recv_timeout(COUNTING_TIME).unwrap_or(Event::GaveUp),
        other => other,
    };
    load.stop.store(true, Relaxed);
    // What was accepted keeps its own deadline, unless a signal shortens this.
    let _ = producer.close(Duration::MAX).wait();
    summary::finish(&load, &producer, checkpoint.as_mut(), event, is_interrupted.load(Relaxed))
}

/// The callback runs on a shard, so it leaves the ledger and its files to other threads.
fn report_to(load: Arc<Load>, outcomes: mpsc::Sender<BatchOutcome>, builder: Builder) -> Builder {
    builder.on_delivery(move |report| {
        load.failures.add_if_failed(report);
        let batch = BatchOutcome::of(report);
        // What is read from now on would only share that fate. A transaction refuses the next send by itself.
        let must_stop = !load.is_transactional && matches!(batch.1, Outcome::NotWritten | Outcome::PossiblyWritten);
        let _ = outcomes.send(batch);
        if must_stop && !load.stop.swap(true, Relaxed) {
            let _ = load.events.send(Event::Stopped);
        }
    })
}

fn feed(load: &Load, producer: &Producer, topic: &str, to_avro: Option<ToAvro>) -> Event {
    let topic = producer.topic(topic).wait();
    let transaction = match (load.is_transactional && topic.is_ok()).then(|| producer.begin().wait()).transpose() {
        Ok(transaction) => transaction,
        Err(error) => return Event::Finished(Err(error.into()), None),
    };
    let sender = topic.map(|topic| Sender::new(&load.args, Destination::writer(&topic, transaction.as_ref()), to_avro));
    let result = Feeder::new(load, producer, sender).feed_all();
    // The delivery callback has counted whatever makes this fail.
    let _ = producer.flush().wait();
    Event::Finished(result, transaction)
}

/// Keeps the bar and the files up to date until the first event.
fn watch(load: &Load, producer: &Producer, mut checkpoint: Option<&mut Checkpoint>, events: &Receiver<Event>) -> Event {
    loop {
        match events.recv_timeout(TICK) {
            Ok(event) => return event,
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(error) => return Event::Finished(Err(anyhow!(error)), None),
        }
        let done = load.ledger.lock_blocking().done();
        if let Err(error) = done.and_then(|done| checkpoint.as_mut().map_or(Ok(()), |it| it.save(done))) {
            return Event::Finished(Err(error), None);
        }
        let delivered = producer.metrics().total().records_delivered;
        load.progress.show(load.bytes_read.load(Relaxed), delivered, load.failures.count());
    }
}
