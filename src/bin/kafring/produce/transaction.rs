//! With `transactional.id`, the whole input is one transaction.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow, bail};
use indicatif::HumanCount;
use kafring::{Producer, Recovery};

use super::{Event, Load, summary};
use crate::interrupt::GRACE;

/// Commits if all went well. Otherwise the close aborts.
///
/// Ctrl-C also ends the process that writes our input, so the input may end before [`Event::Stopped`] comes. That
/// must not commit half the input, so the signal handler itself sets `is_interrupted`.
pub fn finish(load: &Load, producer: &Producer, event: Event, is_interrupted: &AtomicBool) -> Result<()> {
    load.stop.store(true, Relaxed);
    let cause = match event {
        Event::Finished(Ok(()), Some(transaction)) if !is_interrupted.load(Relaxed) => {
            match transaction.commit().wait() {
                Ok(()) => {
                    summary::note_success(load, producer.metrics().total().records_delivered);
                    return Ok(());
                }
                Err(error) if error.recovery() == Some(Recovery::OutcomeUnknown) => {
                    bail!("{error}; it has {} records", HumanCount(producer.metrics().total().records_delivered))
                }
                Err(error) => error.into(),
            }
        }
        Event::Finished(Err(error), _) => error,
        Event::GaveUp => anyhow!("{}", load.fatal_error.get().map_or("", String::as_str)),
        Event::Finished(Ok(()), _) | Event::Stopped => anyhow!("interrupted"),
    };
    let cause = crate::output::with_causes(&cause);
    let closed = producer.close(GRACE).wait();
    // This names a record that the cluster has refused.
    load.ledger.lock_blocking().close(false)?;
    match closed {
        Ok(()) => bail!("{cause}; nothing was committed"),
        Err(_) => bail!("{cause}; nothing was committed, and the cluster will abort after transaction.timeout.ms"),
    }
}
