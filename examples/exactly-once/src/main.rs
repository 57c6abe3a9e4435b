//! Copies one topic to another in upper case, exactly once: rdkafka consumes, and kafring produces.
//!
//! ```sh
//! cargo run --manifest-path examples/exactly-once/Cargo.toml -- localhost:9092 input output worker-1
//! ```
//!
//! Start several with different names, and kill them as you like. Each transaction holds some output together with the
//! offsets of its input, so that either both count or neither does.

mod input;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use input::Input;
use kafring::{Error, GroupOffsets, Header, Producer, Record, Recovery, Topic, Transaction};
use rdkafka::Message;

const GROUP: &str = "upper-case";
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [servers, from, to, name] = &arguments[..] else { bail!("usage: exactly-once BROKERS FROM TO NAME") };
    let producer = Producer::builder(servers)
        // The same after a restart, so that the first `begin` aborts what the last run left open.
        .transactional_id(format!("{GROUP}-{name}"))
        // If this process dies for good, the group waits this long for its offsets.
        .transaction_timeout(Duration::from_secs(10))
        .build()?;
    let output = producer.topic(to).wait()?;
    let input = Input::join(servers, GROUP, name, from)?;

    loop {
        let copied = producer.begin().wait().map_err(Into::into).and_then(|it| copy(&input, it, &output, name));
        let Err(error) = copied else { continue };
        eprintln!("{name}: {error}");
        match error.downcast_ref().and_then(Error::recovery) {
            // If the next `begin` succeeds, an unknown outcome was a commit.
            Some(Recovery::Retry | Recovery::OutcomeUnknown) => {}
            Some(Recovery::Abort) => input.rewind()?,
            _ => return Err(error),
        }
    }
}

/// An early return drops the transaction, which aborts it.
fn copy(input: &Input, transaction: Transaction, output: &Topic, name: &str) -> Result<()> {
    let Some(first) = input.next(COMMIT_INTERVAL) else { return Ok(()) };
    // Taken now: after a rebalance in mid-transaction, the group must refuse these offsets.
    let (member, generation) = input.membership()?;
    let mut offsets = GroupOffsets::new(GROUP).member(member, generation).instance_id(name);

    let deadline = Instant::now() + COMMIT_INTERVAL;
    let rest = std::iter::from_fn(|| input.next(deadline.checked_duration_since(Instant::now())?));
    let headers = [Header::new("worker", name)];
    for message in std::iter::once(first).chain(rest) {
        let record = Record::new(message.payload().map(<[u8]>::to_ascii_uppercase)).key(message.key());
        transaction.send(output, record.headers(&headers)).wait().map_err(Error::from)?;
        offsets = offsets.offset(message.topic(), message.partition().try_into()?, message.offset() + 1);
    }
    transaction.add_offsets(offsets).wait()?;
    Ok(transaction.commit().wait()?)
}
