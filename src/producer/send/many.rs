//! Calls for many records. They go in groups that share one reading of the clock. In a shared batch, the records of a
//! group that follow each other into one partition, a *run*, also share one claim and one commit.

use std::iter::{Chain, Fuse};
use std::{fmt, option, vec};

use arrayvec::ArrayVec;

use super::route::Choice;
use super::short::Prepared;
use super::{Record, Refused, Router, SendError, Serializer, Settled, append, try_append};
use crate::accumulator::ExclusiveWriter;
use crate::producer::error::Error;
use crate::runtime::clock;

const GROUP_RECORDS: usize = 32;

/// A call for many records that stopped at one which was not accepted. `?` turns it into an [`Error`].
#[non_exhaustive]
pub struct SendAllError<I: Iterator> {
    /// Why.
    pub error: Error,
    /// How many records were accepted before that one.
    pub accepted: usize,
    /// That record, and all that follow it.
    pub rest: Unsent<I>,
}

/// The records that a call for many did not accept, in order.
pub struct Unsent<I: Iterator> {
    records: Chain<Drawn<I::Item>, Fuse<I>>,
}

/// The refused record, and those behind it that had left their iterator.
type Drawn<R> = Chain<option::IntoIter<R>, vec::IntoIter<R>>;

impl<I: Iterator> SendAllError<I> {
    /// `drawn` follow `first`, and have left the iterator already.
    #[cold]
    fn new(error: Error, accepted: usize, first: Option<I::Item>, drawn: Vec<I::Item>, others: Fuse<I>) -> Self {
        Self { error, accepted, rest: Unsent { records: first.into_iter().chain(drawn).chain(others) } }
    }
}

/// `admit` says whether records may be sent at all.
#[inline]
pub(crate) fn append_all_exclusive<'a, K: Serializer, V: Serializer, I: Iterator<Item = Record<'a, K, V>>>(
    router: Router<'_>,
    writer: &mut ExclusiveWriter,
    admit: impl Fn() -> Result<(), Refused>,
    records: I,
) -> Result<usize, SendAllError<I>> {
    let (mut records, mut accepted, mut now) = (records.fuse(), 0, 0);
    while let Some(record) = records.next() {
        if accepted % GROUP_RECORDS == 0 {
            if let Err(refused) = admit() {
                return Err(SendAllError::new(refused.tell(router.topic), accepted, Some(record), Vec::new(), records));
            }
            now = clock::unix_millis();
        }
        if let Err(SendError { error, record, .. }) = try_append::<_, _, ()>(router, writer, record, Some(now), |_| ())
        {
            return Err(SendAllError::new(error, accepted, Some(record), Vec::new(), records));
        }
        accepted += 1;
    }
    Ok(accepted)
}

/// `admit` says whether records may be sent at all.
#[inline]
pub(crate) fn append_all_shared<'a, K: Serializer, V: Serializer, I: Iterator<Item = Record<'a, K, V>>>(
    router: Router<'_>,
    admit: impl Fn() -> Result<(), Refused>,
    records: I,
) -> Result<usize, SendAllError<I>> {
    let (mut records, mut accepted) = (records.fuse(), 0);
    let mut group: ArrayVec<_, GROUP_RECORDS> = ArrayVec::new();
    loop {
        group.clear();
        group.extend(records.by_ref().take(GROUP_RECORDS));
        if group.is_empty() {
            return Ok(accepted);
        }
        if let Err((position, refused)) =
            admit().map_err(|refused| (0, refused)).and_then(|()| append_group(router, &group))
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
        accepted += group.len();
    }
}

/// Fails with the position of the first record that was not accepted.
#[inline]
fn append_group<K: Serializer, V: Serializer>(
    router: Router<'_>,
    group: &[Record<'_, K, V>],
) -> Result<(), (usize, Refused)> {
    let (now, appender) = (clock::unix_millis(), &mut &*router.topic.queues);
    let mut position = 0;
    while position < group.len() {
        // Partitions are chosen ahead only for records whose bytes exist, so the user's code runs in the usual order.
        let mut short = ArrayVec::<_, GROUP_RECORDS>::new();
        for record in &group[position..] {
            let Some(prepared) = Prepared::new(router, record, [None, None], now) else { break };
            if let Choice::Partition(partition) = prepared.choice {
                router.topic.queues.prefetch(partition);
            }
            short.push(prepared);
        }
        let mut rest = &short[..];
        while let Some(first) = rest.first() {
            let run = &rest[..rest.iter().take_while(|other| other.choice == first.choice).count()];
            let accepted = match append_run(router, run) {
                Some(accepted) => accepted,
                None => append::<()>(router, appender, &group[position], first.settled())
                    .map(|()| 1)
                    .map_err(|it| (position, it))?,
            };
            (rest, position) = (&rest[accepted..], position + accepted);
        }
        if let Some(record) = group.get(position) {
            append::<()>(router, appender, record, Settled { now: Some(now), ..Settled::default() })
                .map_err(|it| (position, it))?;
            position += 1;
        }
    }
    Ok(())
}

/// Writes as many of the first records as fit the last extent of their open batch, if any do, and says how many.
#[inline(always)]
fn append_run(router: Router<'_>, run: &[Prepared<'_>]) -> Option<usize> {
    if let [alone] = run {
        return alone.append::<()>(router, &mut &*router.topic.queues)?.ok().map(|()| 1);
    }
    let (partition, sticky) = router.known_partition(run.first()?.choice)?;
    let (accepted, bytes) = router.topic.queues.get(partition)?.append_run(run, |it| (it.request(), it.record))?;
    sticky.inspect(|sticky| sticky.add(bytes));
    Some(accepted)
}

impl<I: Iterator> Iterator for Unsent<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.records.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.records.size_hint()
    }
}

impl<I: Iterator> fmt::Debug for Unsent<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unsent").finish_non_exhaustive()
    }
}

impl<I: Iterator> From<SendAllError<I>> for Error {
    fn from(refused: SendAllError<I>) -> Self {
        refused.error
    }
}

impl<I: Iterator> fmt::Debug for SendAllError<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { error, accepted, .. } = self;
        f.debug_struct("SendAllError").field("error", error).field("accepted", accepted).finish_non_exhaustive()
    }
}

impl<I: Iterator> fmt::Display for SendAllError<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (after {} records were accepted)", self.error, self.accepted)
    }
}

impl<I: Iterator> std::error::Error for SendAllError<I> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}
