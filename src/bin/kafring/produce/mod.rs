//! `kafring produce`: sends the records in stdin or in files, with kcat's meanings.

mod args;
mod delimiter;
mod feeder;
mod splitter;
mod transaction;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanCount;
use kafring::{Producer, Transaction};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub use args::Args;
use feeder::{Feeder, Tally};

use crate::settings;

/// After Ctrl-C, the records that were read still get this long.
const INTERRUPTED_CLOSE: Duration = Duration::from_secs(5);
/// When nothing more can be sent, the rest of the input is counted. It may be endless, so only for this long.
const COUNTING_TIME: Duration = Duration::from_secs(1);

enum Event {
    /// Nothing more can be sent.
    GaveUp,
    /// The input has ended, or could not be read, and every accepted record has its outcome.
    Finished(Result<()>, Option<Transaction>),
    Interrupted,
}

pub fn run(args: Args) -> Result<()> {
    let properties = args.settings.properties(&[])?;
    let builder = settings::builder(&properties)?;
    if args.settings.print_if_asked(&builder)? {
        return Ok(());
    }
    ensure!(properties.get("bootstrap.servers").is_some(), "name the brokers with -b, or as bootstrap.servers");
    let topic = args.topic.clone().context("name the topic with -t")?;
    feeder::check_files(&args.files)?;
    let bytes_max = settings::number_in_effect(&builder, "max.request.size")?;

    let is_transactional = settings::is_transactional(&builder);

    let tally = Arc::new(Tally::default());
    let reported = tally.clone();
    let producer = builder.on_delivery(move |report| reported.failures.add_if_failed(report)).build()?;

    // A read from stdin cannot be called off, so it gets a thread that this one need not wait for.
    let (events, inbox) = mpsc::channel();
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_interrupted.clone())?;
    }
    let (mut signals, interrupts) = (Signals::new([SIGINT, SIGTERM])?, events.clone());
    thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next().map(|_| interrupts.send(Event::Interrupted));
        signals.next().map(signal_hook::low_level::emulate_default_handler);
    });
    let (sending, counting) = (producer.clone(), tally.clone());
    thread::spawn(move || {
        let topic = sending.topic(&topic).wait();
        let transaction = match (is_transactional && topic.is_ok()).then(|| sending.begin().wait()).transpose() {
            Ok(transaction) => transaction,
            Err(error) => return events.send(Event::Finished(Err(error.into()), None)),
        };
        let result = Feeder::new(&args, topic, transaction.as_ref(), bytes_max, &counting, &events).feed_all();
        // The delivery callback has counted whatever makes this fail.
        let _ = sending.flush().wait();
        events.send(Event::Finished(result, transaction))
    });
    if is_transactional {
        transaction::conclude(&producer, &tally, inbox.recv()?, &is_interrupted)
    } else {
        conclude(&producer, &tally, &inbox)
    }
}

fn conclude(producer: &Producer, tally: &Tally, inbox: &Receiver<Event>) -> Result<()> {
    let event = match inbox.recv()? {
        Event::GaveUp => inbox.recv_timeout(COUNTING_TIME).unwrap_or(Event::GaveUp),
        other => other,
    };
    tally.stop.store(true, Relaxed);
    let _ = producer.close(INTERRUPTED_CLOSE).wait();

    let delivered = producer.metrics().total().records_delivered;
    let failed = tally.failures.count();
    let outcome = match failed {
        0 => format!("{} records were delivered", HumanCount(delivered)),
        _ => tally.failures.among(delivered),
    };
    match event {
        Event::Finished(Ok(()), _) if failed == 0 => Ok(()),
        Event::Finished(Ok(()), _) => bail!("{outcome}"),
        Event::Finished(Err(error), _) => bail!("{error:#}; {outcome}"),
        Event::GaveUp if failed == 0 => bail!("{}", tally.obstacle.get().map_or("", String::as_str)),
        Event::GaveUp => bail!("stopped before the end of the input; {outcome}"),
        Event::Interrupted => bail!("interrupted; {outcome}"),
    }
}
