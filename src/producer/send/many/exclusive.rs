//! A writer's call for many records. Each is written as soon as it is drawn.

use super::{Destination, SendAllError};
use crate::accumulator::{Appended, ClaimRequest, ExclusiveWriter};
use crate::producer::error::Error;
use crate::producer::send::{Record, Refused, Router, SendError, Serializer, try_append};
use crate::runtime::clock;

const GROUP_RECORDS: usize = 128;

/// `admit` says whether records may be sent at all.
#[inline]
pub(crate) fn append_all_exclusive<'a, K: Serializer, V: Serializer, I: Iterator<Item = Record<'a, K, V>>>(
    router: Router<'_>,
    writer: &mut ExclusiveWriter,
    admit: impl Fn() -> Result<(), Refused>,
    records: I,
) -> Result<usize, SendAllError<I>> {
    let (mut records, mut accepted, mut group_end, mut now) = (records.fuse(), 0, 0, 0);
    let mut left_over = None;
    while let Some(record) = left_over.take().or_else(|| records.next()) {
        if accepted == group_end {
            if let Err(refused) = admit() {
                return Err(SendAllError::new(refused.tell(router.topic), accepted, Some(record), Vec::new(), records));
            }
            (now, group_end) = (clock::unix_millis(), group_end + GROUP_RECORDS);
        }
        let destination = Destination::of_first(router, &record);
        if let Err(SendError { error, record, .. }) = try_append::<_, _, ()>(router, writer, record, Some(now), |_| ())
        {
            return Err(SendAllError::new(error, accepted, Some(record), Vec::new(), records));
        }
        accepted += 1;
        let Some(destination) = destination else { continue };
        let (more, is_closed) =
            continue_run(router, writer, (destination, now), &mut records, group_end - accepted, &mut left_over);
        accepted += more;
        if is_closed {
            let error = Refused::Error(Error::Closed).tell(router.topic);
            return Err(SendAllError::new(error, accepted, left_over, Vec::new(), records));
        }
    }
    Ok(accepted)
}

/// Adds up to `most` records to a run that has begun. Says how many, and whether a closing shard has left one behind.
/// That one, or one that does not belong, is `left_over`. It is a call of its own, so its loop has all the registers.
#[inline(never)]
fn continue_run<'a, K: Serializer, V: Serializer>(
    router: Router<'_>,
    writer: &mut ExclusiveWriter,
    (destination, now): (Destination, i64),
    records: &mut impl Iterator<Item = Record<'a, K, V>>,
    most: usize,
    left_over: &mut Option<Record<'a, K, V>>,
) -> (usize, bool) {
    let Some((partition, sticky)) = destination.partition(router) else { return (0, false) };
    let Some(mut run) = writer.run(partition) else { return (0, false) };
    let content_max = router.topic.limits.short_content;
    let (mut accepted, mut bytes, mut is_closed) = (0, 0, false);
    while accepted < most
        && let Some(record) = records.next()
    {
        let appended = match destination.member(&record, content_max, now) {
            Some(it) => run.append(ClaimRequest::new(it.content_bytes, it.timestamp), false, it.record),
            None => None,
        };
        let appended = appended.map(|appended| appended.map(Appended::untracked_bytes));
        let Some(Ok(more)) = appended else {
            // Field by field, or the compiler would put every record together in memory, just in case.
            let Record { key, value, headers, timestamp, partition, token, deadline_nanos } = record;
            (*left_over, is_closed) =
                (Some(Record { key, value, headers, timestamp, partition, token, deadline_nanos }), appended.is_some());
            break;
        };
        (accepted, bytes) = (accepted + 1, bytes + more);
    }
    sticky.inspect(|sticky| sticky.add(bytes));
    (accepted, is_closed)
}
