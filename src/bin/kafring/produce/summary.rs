//! The end of a run that is no transaction: the last checkpoint, the counts, and how to go on.

use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};
use indicatif::HumanCount;
use kafring::Producer;

use super::args::Format;
use super::checkpoint::Checkpoint;
use super::{Event, Load};
use crate::output::with_causes;

/// For after the close.
pub fn finish(
    load: &Load,
    producer: &Producer,
    checkpoint: Option<&mut Checkpoint>,
    event: Event,
    is_interrupted: bool,
) -> Result<()> {
    let Load { args, earlier, failures, .. } = load;
    let (mut ledger, has_read_all) = (load.ledger.lock_blocking(), load.has_read_all.load(Relaxed));
    let saved = ledger.done().and_then(|done| checkpoint.map_or(Ok(()), |checkpoint| checkpoint.save(done)));
    let resumption = ledger.resumption(has_read_all);
    let mut result = saved.and_then(|()| ledger.close(args.checkpoint.is_none()));
    let rejected = ledger.reject.as_ref().map_or(0, |reject| reject.count);
    let rejected = args.reject.as_ref().filter(|_| rejected > 0 && result.is_ok()).map(|path| (rejected, path));
    if let Event::Finished(Err(error), _) = event {
        result = Err(error);
    }

    let (delivered, failed) = (producer.metrics().total().records_delivered, failures.count());
    let cause = match (result, load.fatal_error.get()) {
        _ if is_interrupted => "interrupted; ".into(),
        (Err(error), _) if delivered + failed == 0 => return Err(error),
        (Err(error), _) => format!("{}; ", with_causes(&error)),
        (_, Some(fatal_error)) if failed == 0 => bail!("{fatal_error}"),
        _ if !has_read_all => "stopped before the end of the input; ".into(),
        _ if failed + earlier.failed == 0 => {
            note_success(load, delivered);
            return Ok(());
        }
        _ => String::new(),
    };
    let mut lines = vec![match failed {
        0 => format!("{cause}{} records were delivered", HumanCount(delivered)),
        _ => format!("{cause}{}", failures.describe(delivered)),
    }];
    if earlier.failed > 0 {
        let (delivered, failed) = (HumanCount(earlier.delivered), HumanCount(earlier.failed));
        lines.push(format!("in earlier runs, {delivered} records were delivered and {failed} failed"));
    }
    lines.extend(
        rejected.map(|(count, path)| format!("{} records were added to {}", HumanCount(count), path.display())),
    );
    lines.extend(resumption.map(|resumption| {
        let how = if args.checkpoint.is_some() { "run the same command, which starts" } else { "start" };
        let needs_header = args.checkpoint.is_none() && args.fields.format == Some(Format::Csv);
        let header = if needs_header { ", with the header before it" } else { "" };
        format!("to resume, {how} at {}{header}; {}", args.place(resumption.position), resumption.describe_repeats())
    }));
    bail!("{}", lines.join("\nkafring: "))
}

/// A script that was written for kcat gets its silence.
pub fn note_success(load: &Load, delivered: u64) {
    let Load { args, earlier, started, progress, .. } = load;
    if args.fields.format.is_some() || args.checkpoint.is_some() || io::stderr().is_terminal() {
        let before =
            (earlier.delivered > 0).then(|| format!(", after {} in earlier runs", HumanCount(earlier.delivered)));
        let (count, seconds) = (HumanCount(delivered), started.elapsed().as_secs_f64());
        progress.note(format_args!("{count} records were delivered in {seconds:.1} s{}", before.unwrap_or_default()));
    }
}
