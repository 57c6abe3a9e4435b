//! A short record that opens a batch, or adds an extent to one. Among thousands of partitions that is one in eight, so
//! if its partition is settled, it is spared the steps of `append.rs`.

use super::route::{Choice, refusal_at};
use super::routed::{accept, write_ready};
use super::short::Prepared;
use super::{Acceptance, Record, Refused, Router, Serializer, Settled, append};
use crate::accumulator::{Appender, ClaimRequest, ReservedSlabs};
use crate::protocol::batch::PutShort;

/// For a record that has not joined an open batch. Its `choice` may have been made already.
#[inline(always)]
pub(super) fn append_otherwise<T: Acceptance>(
    router: Router<'_>,
    appender: &mut impl Appender,
    record: &Record<'_, impl Serializer, impl Serializer>,
    now: i64,
    choice: Option<Choice>,
) -> Result<T, Refused> {
    let (mut for_key, mut for_value) = ([0; 8], [0; 8]);
    if let Some(Choice::Partition(partition)) = choice
        && let Some(prepared) = Prepared::new(router, record, [Some(&mut for_key), Some(&mut for_value)], now, choice)
        && let Some(sent) = append_in_new_extent(router, appender, partition, &prepared)
    {
        return sent;
    }
    append(router, appender, record, Settled { now: Some(now), choice, ..Settled::default() })
}

/// `None` if the record needs a page for its tag, or may not be admitted.
#[inline(never)]
fn append_in_new_extent<T: Acceptance>(
    router: Router<'_>,
    appender: &mut impl Appender,
    partition: u32,
    &Prepared { ref record, timestamp, tag, .. }: &Prepared<'_>,
) -> Option<Result<T, Refused>> {
    let pool = router.topic.queues.get(partition)?.pool();
    if !tag.is_empty() || pool.process.is_left_behind() || router.topic.is_closed() {
        return None;
    }
    let (request, (fields, value)) = (ClaimRequest::new(record.content_bytes(), timestamp), record.parts());
    let claim = appender.claim(partition, request, ReservedSlabs::none(pool));
    Some(claim.map_err(|refusal| refusal_at(partition, request, refusal)).and_then(|mut claim| {
        write_ready(&mut claim, fields, value);
        accept(claim, partition, timestamp)
    }))
}
