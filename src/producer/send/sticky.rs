//! Short records that go where the sticky choice is, with the clock's time. Most go right behind the sender's last.

use super::route::Choice;
use super::short::{Closed, Prepared};
use super::{Acceptance, Record, Router, Serializer};
use crate::accumulator::{ExclusiveWriter, KeptPlace, Tag};
use crate::protocol::batch::{ShortLimit, ShortRecord};

impl<K: Serializer, V: Serializer> Record<'_, K, V> {
    /// Whether it is for the functions below. For most callers the compiler knows the answer.
    #[inline(always)]
    pub(crate) fn is_plain_keyless(&self) -> bool {
        matches!(self, Record { partition: None, timestamp: None, deadline_nanos: None, .. })
            && matches!(self.key.as_ready(None), Some(None))
            && self.value.as_ready(Some(&mut [0; 8])).is_some()
    }

    #[inline(always)]
    fn prepared<'r>(&'r self, for_value: &'r mut [u8; 8], limit: ShortLimit, now: i64) -> Option<Prepared<'r>> {
        let record = ShortRecord::new(None, self.value.as_ready(Some(for_value))?, self.headers, limit)?;
        Some(Prepared { record, timestamp: now, tag: Tag::new(self.token, None), choice: Choice::Sticky })
    }
}

/// A writer has its place in each batch anyway.
#[inline(always)]
pub(crate) fn append_exclusive<T: Acceptance>(
    router: Router<'_>,
    writer: &mut ExclusiveWriter,
    record: &Record<'_, impl Serializer, impl Serializer>,
    now: i64,
) -> Option<Result<T, Closed>> {
    let mut for_value = [0; 8];
    let prepared = record.prepared(&mut for_value, router.topic.limits.short_content, now)?;
    if router.is_sticky() { prepared.append(router, writer) } else { None }
}

/// In a shared batch the thread keeps its place. The topic's rules are checked only when that has to be found anew.
#[inline(always)]
pub(crate) fn append_shared<T: Acceptance>(
    router: Router<'_>,
    record: &Record<'_, impl Serializer, impl Serializer>,
    now: i64,
) -> Option<T> {
    let (mut for_value, topic, choices) = ([0; 8], router.topic, router.topic.keyless.choices());
    let (prepared, mut kept) = (record.prepared(&mut for_value, ShortLimit::MAX, now)?, KeptPlace::of_thread()?);
    // The place may be another topic's, which `append` finds out.
    let is_chosen = choices.get(kept.choice).is_some_and(|sticky| sticky.current().0 == kept.partition);
    let choose = || {
        let choice = router.choice_of_thread();
        (router.is_sticky() && topic.limits.short_content == ShortLimit::MAX)
            .then(|| (choices[choice].current().0, choice))
    };
    let appended =
        kept.append(&topic.queues, (is_chosen, choose), prepared.request(), T::IS_TRACKED, prepared.record)?;
    let (bytes, accepted) = (appended.bytes, T::of(appended, kept.partition, now));
    choices[kept.choice].add(bytes);
    Some(accepted)
}
