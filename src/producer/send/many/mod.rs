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
use crate::producer::partitioner::StickyChoice;
use crate::protocol::batch::{ShortLimit, ShortRecord};

impl<K: Serializer, V> Record<'_, K, V> {
    #[inline(always)]
    fn needs_hash(&self) -> bool {
        self.partition.is_none() && self.key.as_ready(None) != Some(None)
    }

    /// Whether it has nothing but a value, and this `partition`.
    #[inline(always)]
    fn is_bare(&self, partition: Option<u32>) -> bool {
        matches!(self, Record { headers: [], timestamp: None, token: None, deadline_nanos: None, .. })
            && self.partition == partition
            && self.key.as_ready(None) == Some(None)
    }
}

/// What all the records of a run have in common. If they name no partition, they have no key either.
#[derive(Clone, Copy, PartialEq)]
struct RunCriteria {
    partition: Option<u32>,
    /// Records that bring none all get the same, so their loop has no timestamps to look at.
    has_timestamp: bool,
}

impl RunCriteria {
    /// `None` if no run can begin with the record.
    #[inline(always)]
    fn of_first(router: Router<'_>, record: &Record<'_, impl Serializer, impl Serializer>) -> Option<Self> {
        let is_ready = || record.key.as_ready(None).and(record.value.as_ready(None)).is_some();
        Self::of(record).filter(|it| !router.asks_partitioner(it.partition) && is_ready())
    }

    #[inline(always)]
    fn of(record: &Record<'_, impl Serializer, impl Serializer>) -> Option<Self> {
        let Record { partition, timestamp, .. } = *record;
        let has_tag = record.token.is_some() || record.deadline_nanos.is_some();
        let is_before_1970 = timestamp.is_some_and(|it| it < 0);
        (!has_tag && !record.needs_hash() && !is_before_1970)
            .then_some(Self { partition, has_timestamp: timestamp.is_some() })
    }

    /// As [`Router::known_partition`].
    #[inline(always)]
    fn known_partition(self, router: Router<'_>) -> Option<(u32, Option<&StickyChoice>)> {
        router.known_partition(router.choose(self.partition, None))
    }

    /// The record, if it belongs in the run.
    #[inline(always)]
    fn member<'a>(
        self,
        record: &'a Record<'a, impl Serializer, impl Serializer>,
        limit: ShortLimit,
    ) -> Option<ShortRecord<'a>> {
        if Self::of(record) != Some(self) {
            return None;
        }
        ShortRecord::new(record.key.as_ready(None)?, record.value.as_ready(None)?, record.headers, limit)
    }
}
