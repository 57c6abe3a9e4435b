//! With `transactional.id`, the whole input is one transaction.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow, bail};
use indicatif::HumanCount;
use kafring::{Producer, Recovery};

use super::feeder::Tally;
use super::{Event, INTERRUPTED_CLOSE};

/// Commits if all went well. Otherwise the close aborts.
///
/// Ctrl-C also ends the process that writes our input, and the end of that input can be the first event. So
/// `is_interrupted` is set by the signal handler itself.
pub fn conclude(producer: &Producer, tally: &Tally, event: Event, is_interrupted: &AtomicBool) -> Result<()> {
    tally.stop.store(true, Relaxed);
    let cause = match event {
        Event::Finished(Ok(()), Some(transaction)) if !is_interrupted.load(Relaxed) => {
            match transaction.commit().wait() {
                Ok(()) => return Ok(()),
                Err(error) if error.recovery() == Some(Recovery::OutcomeUnknown) => {
                    bail!("{error}; it has {} records", HumanCount(producer.metrics().total().records_delivered))
                }
                Err(error) => error.into(),
            }
        }
        Event::Finished(Err(error), _) => error,
        Event::GaveUp => anyhow!("{}", tally.obstacle.get().map_or("", String::as_str)),
        Event::Finished(Ok(()), _) | Event::Interrupted => anyhow!("interrupted"),
    };
    match producer.close(INTERRUPTED_CLOSE).wait() {
        Ok(()) => bail!("{cause:#}; nothing was committed"),
        Err(_) => bail!("{cause:#}; nothing was committed, and the cluster will abort after transaction.timeout.ms"),
    }
}
