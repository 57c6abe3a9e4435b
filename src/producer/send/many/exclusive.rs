//! A writer's call for many records. Each is written as soon as it is drawn.

use super::{RunCriteria, SendAllError};
use crate::accumulator::ExclusiveWriter;
use crate::producer::error::Error;
use crate::producer::send::{Record, Refused, Router, Serializer, try_append};
use crate::runtime::clock;

const GROUP_RECORDS: usize = 128;

/// How far a call has got. `admit` says whether records may be sent at all.
struct Call<'c, A> {
    router: Router<'c>,
    writer: &'c mut ExclusiveWriter,
    admit: A,
    accepted: usize,
    /// The group's reading of the clock.
    now: i64,
    /// These two are of the last record that was sent singly and could have begun a run.
    last_criteria: Option<RunCriteria>,
    last_timestamp: i64,
}

#[inline]
pub(crate) fn append_all_exclusive<'a, K: Serializer, V: Serializer, I: Iterator<Item = Record<'a, K, V>>>(
    router: Router<'_>,
    writer: &mut ExclusiveWriter,
    admit: impl Fn() -> Result<(), Refused>,
    records: I,
) -> Result<usize, SendAllError<I>> {
    let (mut call, mut records) =
        (Call { router, writer, admit, accepted: 0, now: 0, last_criteria: None, last_timestamp: 0 }, records.fuse());
    while let Some(record) = records.next() {
        let (error, record) = match call.append(record) {
            Ok(None) => continue,
            Ok(Some(criteria)) => match call.append_runs(criteria, &mut records) {
                Ok(()) => continue,
                Err(refused) => refused,
            },
            Err(refused) => refused,
        };
        return Err(SendAllError::new(error, call.accepted, Some(record), Vec::new(), records));
    }
    Ok(call.accepted)
}

impl<A: Fn() -> Result<(), Refused>> Call<'_, A> {
    /// Takes any record, and gives the criteria of a run to look for, unless they have just changed.
    #[inline(always)]
    fn append<'a, K: Serializer, V: Serializer>(
        &mut self,
        record: Record<'a, K, V>,
    ) -> Result<Option<RunCriteria>, (Error, Record<'a, K, V>)> {
        if self.accepted.is_multiple_of(GROUP_RECORDS) {
            if let Err(refused) = (self.admit)() {
                return Err((refused.tell(self.router.topic), record));
            }
            self.now = clock::unix_millis();
        }
        let (criteria, timestamp) = (RunCriteria::of_first(self.router, &record), record.timestamp);
        let (router, writer) = (self.router, &mut *self.writer);
        if let Err(refused) =
            try_append::<ExclusiveWriter, _, _, ()>(move || router, writer, record, Some(self.now), |_| ())
        {
            return Err((refused.error, refused.record));
        }
        self.accepted += 1;
        let Some(criteria) = criteria else { return Ok(None) };
        self.last_timestamp = timestamp.unwrap_or(self.now);
        Ok(self.last_criteria.replace(criteria).is_none_or(|before| before == criteria).then_some(criteria))
    }

    /// Goes on with a run that has begun, and with any that the record which ends it begins.
    #[inline(never)]
    fn append_runs<'a, K: Serializer, V: Serializer>(
        &mut self,
        first: RunCriteria,
        records: &mut impl Iterator<Item = Record<'a, K, V>>,
    ) -> Result<(), (Error, Record<'a, K, V>)> {
        let (mut next, mut left_over) = (Some(first), None);
        while let Some(criteria) = next {
            let is_closed = self.continue_run(criteria, records, &mut left_over);
            next = match left_over.take() {
                Some(record) if is_closed => {
                    return Err((Refused::from(Error::Closed).tell(self.router.topic), record));
                }
                Some(record) => self.append(record)?,
                None => None,
            };
        }
        Ok(())
    }

    /// Stops when the run is full, or at a record that is then `left_over`. Returns whether that is because a
    /// closing shard has left it behind. It is a call of its own, so that its loop has all the registers.
    #[inline(never)]
    fn continue_run<'a, K: Serializer, V: Serializer>(
        &mut self,
        criteria: RunCriteria,
        records: &mut impl Iterator<Item = Record<'a, K, V>>,
        left_over: &mut Option<Record<'a, K, V>>,
    ) -> bool {
        let Some((partition, sticky)) = criteria.known_partition(self.router) else { return false };
        let timestamp = self.last_timestamp;
        let left_in_group = (self.accepted.next_multiple_of(GROUP_RECORDS) - self.accepted) as u32;
        let Some(mut run) = self.writer.continue_batch(partition, timestamp, left_in_group) else { return false };
        let (limit, mut is_closed) = (self.router.topic.limits.short_content, false);
        while !run.is_full()
            && let Some(record) = records.next()
        {
            let appended = match criteria.member(&record, limit) {
                Some(short) => run.append(short, record.timestamp),
                None => None,
            };
            if appended != Some(Ok(())) {
                // Field by field, or the compiler would put every record together in memory, just in case.
                let Record { key, value, headers, timestamp, partition, token, deadline_nanos } = record;
                *left_over = Some(Record { key, value, headers, timestamp, partition, token, deadline_nanos });
                is_closed = appended.is_some();
                break;
            }
        }
        let (accepted, bytes) = run.accepted();
        sticky.inspect(|sticky| sticky.add(bytes));
        self.accepted += accepted;
        is_closed
    }
}
