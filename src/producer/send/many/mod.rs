//! Calls for many records. They go in groups that share one reading of the clock.
//!
//! Within a group, short records that are sure to follow each other into one batch make a *run*. A writer finds their
//! batch once, and in a shared batch they have one claim and one commit.

mod exclusive;
mod shared;
mod unsent;

pub(crate) use exclusive::append_all_exclusive;
pub(crate) use shared::append_all_shared;
pub use unsent::{SendAllError, Unsent};

use super::{Record, Router, Serializer};
use crate::accumulator::RunRecord;
use crate::producer::partitioner::StickyChoice;
use crate::protocol::batch::ShortRecord;

/// The partition that all the records of a run name. If they name none, they have no key either.
#[derive(Clone, Copy, PartialEq)]
struct Destination(Option<u32>);

impl Destination {
    /// `None` if no run can begin with the record.
    #[inline(always)]
    fn of_first(router: Router<'_>, record: &Record<'_, impl Serializer, impl Serializer>) -> Option<Self> {
        let is_ready = || record.key.as_ready(None).and(record.value.as_ready(None)).is_some();
        Self::of(record).filter(|it| !router.asks_partitioner(it.0) && is_ready())
    }

    #[inline(always)]
    fn of(record: &Record<'_, impl Serializer, impl Serializer>) -> Option<Self> {
        let has_tag = record.token.is_some() || record.deadline_nanos.is_some();
        let needs_hash = record.partition.is_none() && record.key.as_ready(None) != Some(None);
        (!has_tag && !needs_hash).then_some(Self(record.partition))
    }

    /// As [`Router::known_partition`].
    #[inline(always)]
    fn partition(self, router: Router<'_>) -> Option<(u32, Option<&StickyChoice>)> {
        router.known_partition(router.choose(self.0, None))
    }

    /// The record, if it belongs in the run. `now` is for one without a timestamp.
    #[inline(always)]
    fn member<'a>(
        self,
        record: &'a Record<'a, impl Serializer, impl Serializer>,
        content_max: usize,
        now: i64,
    ) -> Option<RunRecord<ShortRecord<'a>>> {
        if Self::of(record) != Some(self) || record.timestamp.is_some_and(|it| it < 0) {
            return None;
        }
        let timestamp = record.timestamp.unwrap_or(now);
        let record = ShortRecord::new(record.key.as_ready(None)?, record.value.as_ready(None)?, record.headers)?;
        let content_bytes = record.content_bytes;
        (content_bytes <= content_max).then_some(RunRecord { record, content_bytes, timestamp })
    }
}
