//! Calls for many records. They go in groups that share one reading of the clock. In a shared batch, the records of a
//! group that follow each other into one partition, a *run*, also share one claim and one commit.

use std::iter::{Chain, Fuse};
use std::{fmt, io, option, vec};

use arrayvec::ArrayVec;

use super::route::Choice;
use super::{Record, Refused, Router, Serializer, Settled, append};
use crate::accumulator::{ClaimRequest, ExclusiveWriter};
use crate::producer::error::Error;
use crate::protocol::batch::RecordFields;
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
pub struct Unsent<I: Iterator>(Chain<Chain<option::IntoIter<I::Item>, vec::IntoIter<I::Item>>, Fuse<I>>);

impl<I: Iterator> SendAllError<I> {
    /// `drawn` follow `first`, and have left the iterator already.
    #[cold]
    fn new(refused: Refused, accepted: usize, first: Option<I::Item>, drawn: Vec<I::Item>, others: Fuse<I>) -> Self {
        Self { error: refused.into_error(), accepted, rest: Unsent(first.into_iter().chain(drawn).chain(others)) }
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
    let (mut records, mut accepted, mut settled) = (records.fuse(), 0, Settled::default());
    while let Some(record) = records.next() {
        let mut admitted = Ok(());
        if accepted % GROUP_RECORDS == 0 {
            (admitted, settled.now) = (admit(), Some(clock::unix_millis()));
        }
        if let Err(refused) = admitted.and_then(|()| append::<()>(router, writer, &record, settled)) {
            return Err(SendAllError::new(refused, accepted, Some(record), Vec::new(), records));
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
            return Err(SendAllError::new(refused, accepted + position, drawn.next(), drawn.collect(), records));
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
    let now = clock::unix_millis();
    let choose = |record: &Record<'_, K, V>| Some(router.choose(record.partition, ready(&record.key)?));
    let choices: ArrayVec<_, GROUP_RECORDS> = group.iter().map(choose).collect();
    let mut position = 0;
    while let Some(&choice) = choices.get(position) {
        let alike = choices[position..].iter().take_while(|&&other| other == choice).count();
        let (run, fail) = (&group[position..position + alike], |refused| (position, refused));
        let in_run = choice.filter(|_| alike > 1).map_or(Ok(0), |choice| append_run(router, choice, run, now));
        let accepted = in_run.map_err(fail)?;
        position += accepted;
        // What ended the run, as a rule a full extent, is for the usual path to deal with.
        if accepted < alike {
            let settled = Settled { now: Some(now), choice, grant: None };
            let written = append::<()>(router, &mut &*router.topic.queues, &group[position], settled);
            written.map_err(|refused| (position, refused))?;
            position += 1;
        }
    }
    Ok(())
}

/// Writes as many of the first records as are ready and fit the last extent of the open batch, and says how many.
#[inline]
fn append_run<K: Serializer, V: Serializer>(
    router: Router<'_>,
    choice: Choice,
    records: &[Record<'_, K, V>],
    now: i64,
) -> Result<usize, Refused> {
    let content_bytes_max = router.topic.limits.content;
    let measured = records.iter().map_while(|record| {
        let (key, value) = (ready(&record.key)?, ready(&record.value)?);
        let fields = RecordFields { key, value_bytes: value.map(<[u8]>::len), headers: record.headers };
        let (content_bytes, timestamp) = (fields.content_bytes(), record.timestamp.unwrap_or(now));
        let request = ClaimRequest { content_bytes, timestamp, may_open: false };
        (timestamp >= 0 && content_bytes <= content_bytes_max).then_some((request, fields, value.unwrap_or_default()))
    });
    let queue = router.known_partition(choice).and_then(|partition| router.topic.queues.get(partition));
    let Some(mut claim) = queue.and_then(|queue| queue.claim_run(measured.clone().map(|(request, ..)| request))) else {
        return Ok(0);
    };
    let (placer, count, bytes) = (claim.placer(), claim.records(), claim.first_part().len());
    let (mut out, mut written) = (claim.first_part(), 0);
    for (request, fields, value) in measured.take(count as usize) {
        let placement = placer(written, request);
        let Some(mut place) = out.split_off_mut(..placement.record_bytes()) else { break };
        fields.put_with(value, placement, &mut place);
        written += 1;
    }
    if written < count || !out.is_empty() {
        return Err(io::Error::other("its bytes changed between two calls of `as_serialized`").into());
    }
    claim.commit();
    router.count(choice, bytes);
    Ok(count as usize)
}

/// A key's or a value's bytes, or that it is null; `None` if it has to be serialized.
#[inline(always)]
fn ready(field: &impl Serializer) -> Option<Option<&[u8]>> {
    match field.as_serialized() {
        Some(bytes) => Some(Some(bytes)),
        None if field.as_unmeasured().is_some() => None,
        None => matches!(field.serialized_len(), Ok(None)).then_some(None),
    }
}

impl<I: Iterator> Iterator for Unsent<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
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

impl<I: Iterator> std::error::Error for SendAllError<I> {}
