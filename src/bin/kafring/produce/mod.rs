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
use feeder::{Feeder, FeederState};

use crate::settings;

/// After Ctrl-C, the records that were read still get this long.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// After a fatal error the rest of the input is read, to count the unsent records. It may be endless, hence this limit.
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
    let mut builder = settings::builder(&properties)?;
    // Most inputs are small, and nobody times their first records.
    if properties.get("buffer.memory.resident").is_none() {
        builder = builder.resident_memory(false);
    }
    if args.settings.print_if_asked(&builder)? {
        return Ok(());
    }
    ensure!(properties.get("bootstrap.servers").is_some(), "name the brokers with -b, or as bootstrap.servers");
    let topic = args.topic.clone().context("name the topic with -t")?;
    feeder::check_files(&args.files)?;
    let bytes_max = settings::number_in_effect(&builder, "max.request.size")?;
    let is_transactional = settings::is_transactional(&builder);

    let state = Arc::new(FeederState::default());
    let callback_state = state.clone();
    let producer = builder.on_delivery(move |report| callback_state.failures.add_if_failed(report)).build()?;

    // A read from stdin cannot be cancelled, so it gets a thread that this one need not wait for.
    let (events, received) = mpsc::channel();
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
    let (feeder_producer, feeder_state) = (producer.clone(), state.clone());
    thread::spawn(move || {
        let topic = feeder_producer.topic(&topic).wait();
        let transaction = match (is_transactional && topic.is_ok()).then(|| feeder_producer.begin().wait()).transpose()
        {
            Ok(transaction) => transaction,
            Err(error) => return events.send(Event::Finished(Err(error.into()), None)),
        };
        let result = Feeder::new(&args, topic, transaction.as_ref(), bytes_max, &feeder_state, &events).feed_all();
        // The delivery callback has counted whatever makes this fail.
        let _ = feeder_producer.flush().wait();
        events.send(Event::Finished(result, transaction))
    });
    if is_transactional {
        transaction::finish(&producer, &state, received.recv()?, &is_interrupted)
    } else {
        finish(&producer, &state, &received)
    }
}

fn finish(producer: &Producer, state: &FeederState, received: &Receiver<Event>) -> Result<()> {
    let event = match received.recv()? {
        Event::GaveUp => received.recv_timeout(COUNTING_TIME).unwrap_or(Event::GaveUp),
        other => other,
    };
    state.stop.store(true, Relaxed);
    let _ = producer.close(CLOSE_TIMEOUT).wait();

    let delivered = producer.metrics().total().records_delivered;
    let failed = state.failures.count();
    let outcome = match failed {
        0 => format!("{} records were delivered", HumanCount(delivered)),
        _ => state.failures.describe(delivered),
    };
    match event {
        Event::Finished(Ok(()), _) if failed == 0 => Ok(()),
        Event::Finished(Ok(()), _) => bail!("{outcome}"),
        Event::Finished(Err(error), _) => bail!("{error:#}; {outcome}"),
        Event::GaveUp if failed == 0 => bail!("{}", state.fatal_error.get().map_or("", String::as_str)),
        Event::GaveUp => bail!("stopped before the end of the input; {outcome}"),
        Event::Interrupted => bail!("interrupted; {outcome}"),
    }
}
