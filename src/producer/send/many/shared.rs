//! A topic's call for many records. A group is drawn first, since a claim must know all that it is for.
//! Among few partitions, a record with a key is better sent as soon as it is drawn.

use arrayvec::ArrayVec;

use super::{RunCriteria, SendAllError};
use crate::accumulator::Queues;
use crate::producer::error::Error;
use crate::producer::send::new_extent::append_otherwise;
use crate::producer::send::route::Choice;
use crate::producer::send::short::{Closed, Prepared};
use crate::producer::send::{Record, Refused, Router, SendError, Serializer, out_of_line, try_append};
use crate::protocol::batch::ShortValue;
use crate::runtime::clock;

/// Three cache lines hold a small record, wherever it starts.
const PREFETCHED_BYTES: usize = 192;
const GROUP_RECORDS: usize = 32;
/// The cache holds all that a send needs of so many, so there is nothing to gain from asking for it ahead.
const FEW_PARTITIONS: u32 = 256;

/// `admit` says whether records may be sent at all.
#[inline]
pub(crate) fn append_all_shared<'a, K: Serializer, V: Serializer, I: Iterator<Item = Record<'a, K, V>>>(
    router: Router<'_>,
    admit: impl Fn() -> Result<(), Refused>,
    records: I,
) -> Result<usize, SendAllError<I>> {
    let (mut records, mut accepted) = (records.fuse(), 0);
    let (has_few_partitions, mut now, mut left_at_now) = (router.topic.partition_count() <= FEW_PARTITIONS, 0, 0);
    let mut group: ArrayVec<_, GROUP_RECORDS> = ArrayVec::new();
    while let Some(record) = records.next() {
        if has_few_partitions && record.needs_hash() {
            if left_at_now == 0 {
                if let Err(refused) = admit() {
                    return Err(SendAllError::new(
                        refused.tell(router.topic),
                        accepted,
                        Some(record),
                        Vec::new(),
                        records,
                    ));
                }
                (now, left_at_now) = (clock::unix_millis(), GROUP_RECORDS);
            }
            let sent =
                try_append::<&Queues, _, _, ()>(move || router, &*router.topic.queues, record, Some(now), |_| ());
            if let Err(SendError { error, record, .. }) = sent {
                return Err(SendAllError::new(error, accepted, Some(record), Vec::new(), records));
            }
            (accepted, left_at_now) = (accepted + 1, left_at_now - 1);
            continue;
        }
        // Noted as they are drawn, where the compiler often knows the answer.
        let partition = record.partition;
        let mut are_bare = record.is_bare(partition);
        group.clear();
        group.push(record);
        while !group.is_full()
            && let Some(record) = records.next()
        {
            are_bare &= record.is_bare(partition);
            group.push(record);
        }
        if let Err((position, refused)) =
            admit().map_err(|refused| (0, refused)).and_then(|()| append_group(router, &group, are_bare))
        {
            let mut drawn = group.drain(position..);
            return Err(SendAllError::new(
                refused.tell(router.topic),
                accepted + position,
                drawn.next(),
                drawn.collect(),
                records,
            ));
        }
        (accepted, left_at_now) = (accepted + group.len(), 0);
    }
    Ok(accepted)
}

/// Fails with the position of the first record that was not accepted.
#[inline]
fn append_group(
    router: Router<'_>,
    group: &[Record<'_, impl Serializer, impl Serializer>],
    are_bare: bool,
) -> Result<(), (usize, Refused)> {
    let (now, mut position) = (clock::unix_millis(), 0);
    while let rest @ [_, ..] = &group[position..] {
        let criteria = run_at_start(router, rest);
        position += match criteria.and_then(|criteria| append_run(router, (criteria, now), rest, are_bare)) {
            Some(accepted) => accepted,
            None => {
                let next_run = (1..rest.len()).find(|&nth| run_at_start(router, &rest[nth..]).is_some());
                let count = next_run.unwrap_or(rest.len());
                append_scattered(router, &rest[..count], now).map_err(|(nth, refused)| (position + nth, refused))?;
                count
            }
        };
    }
    Ok(())
}

/// A run of one would cost more than a single send.
#[inline(always)]
fn run_at_start(router: Router<'_>, records: &[Record<'_, impl Serializer, impl Serializer>]) -> Option<RunCriteria> {
    let [first, second, ..] = records else { return None };
    RunCriteria::of_first(router, first).filter(|&criteria| RunCriteria::of(second) == Some(criteria))
}

/// Writes as many of the first records as make a run and fit the last extent of their open batch, if any do.
#[inline(never)]
fn append_run(
    router: Router<'_>,
    (criteria, now): (RunCriteria, i64),
    records: &[Record<'_, impl Serializer, impl Serializer>],
    are_bare: bool,
) -> Option<usize> {
    let (partition, sticky) = criteria.known_partition(router)?;
    let (queue, limit) = (router.topic.queues.get(partition)?, router.topic.limits.short_content);
    let mut values = ArrayVec::<_, GROUP_RECORDS>::new();
    if are_bare {
        values.extend(records.iter().map_while(|record| ShortValue::new(record.value.as_ready(None)??, limit)));
    }
    let (accepted, bytes) = if values.len() == records.len() {
        queue.append_run(values.iter().map(|value| (value, now)))?
    } else {
        let mut run = ArrayVec::<_, GROUP_RECORDS>::new();
        for record in records {
            let Some(short) = criteria.member(record, limit) else { break };
            run.push(short);
        }
        match criteria.has_timestamp {
            true => queue.append_run(run.iter().zip(records.iter().map(|record| record.timestamp.unwrap_or(now))))?,
            false => queue.append_run(run.iter().map(|short| (short, now)))?,
        }
    };
    sticky.inspect(|sticky| sticky.add(bytes));
    Some(accepted)
}

/// For records that go to different partitions, whose cache lines can all be on their way at once.
#[inline(never)]
fn append_scattered(
    router: Router<'_>,
    records: &[Record<'_, impl Serializer, impl Serializer>],
    now: i64,
) -> Result<(), (usize, Refused)> {
    let (mut choices, mut queues) = ([None; GROUP_RECORDS], &*router.topic.queues);
    for (record, choice) in records.iter().zip(&mut choices).filter(|it| !router.asks_partitioner(it.0.partition)) {
        *choice = record.key.as_ready(Some(&mut [0; 8])).map(|key| router.choose(record.partition, key));
        if let Some(Choice::Partition(partition)) = *choice {
            queues.prefetch(partition);
        }
    }
    for choice in &choices[..records.len()] {
        if let Some(Choice::Partition(partition)) = *choice {
            queues.get(partition).inspect(|queue| queue.prefetch_place(PREFETCHED_BYTES));
        }
    }
    for (nth, (record, choice)) in records.iter().zip(choices).enumerate() {
        let (mut for_key, mut for_value) = ([0; 8], [0; 8]);
        let prepared = Prepared::new(router, record, [Some(&mut for_key), Some(&mut for_value)], now, choice);
        let choice = match prepared {
            None => choice,
            Some(prepared) => match prepared.append::<()>(router, &mut queues) {
                Some(Ok(())) => continue,
                Some(Err(Closed)) => return Err((nth, Error::Closed.into())),
                None => Some(prepared.choice),
            },
        };
        out_of_line(|| append_otherwise::<()>(router, &mut { queues }, record, now, choice)).map_err(|it| (nth, it))?;
    }
    Ok(())
}
