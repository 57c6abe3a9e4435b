//! The usual send, which is compiled into its caller: a small record whose bytes exist already joins an open batch.
//! Everything else is one call away, in `new_extent.rs` and `append.rs`, so that it takes neither registers nor
//! instructions from this. `sticky.rs` is shorter still, for records without a key.

use std::borrow::BorrowMut;

use super::new_extent::append_otherwise;
use super::route::Choice;
use super::{Acceptance, Record, Refused, Router, SendError, Serializer};
use crate::accumulator::{Appender, ClaimRequest, Tag};
use crate::producer::error::Error;
use crate::protocol::batch::{PutShort, ShortRecord};
use crate::runtime::clock;

/// A short record that may be sent, with all that has to be found out only once.
#[derive(Clone, Copy)]
pub(super) struct Prepared<'a> {
    pub record: ShortRecord<'a>,
    pub timestamp: i64,
    pub tag: Tag,
    pub choice: Choice,
}

impl<'a> Prepared<'a> {
    /// `now` is for a record without a timestamp. A number needs one of the `buffers` for its bytes. The `choice` may
    /// have been made already.
    #[inline(always)]
    pub fn new(
        router: Router<'_>,
        record: &'a Record<'a, impl Serializer, impl Serializer>,
        buffers: [Option<&'a mut [u8; 8]>; 2],
        now: i64,
        choice: Option<Choice>,
    ) -> Option<Self> {
        let [for_key, for_value] = buffers;
        let (key, value) = (record.key.as_ready(for_key)?, record.value.as_ready(for_value)?);
        let short = ShortRecord::new(key, value, record.headers, router.topic.limits.short_content)?;
        if record.timestamp.is_some_and(|it| it < 0) || record.deadline_nanos.is_some() {
            return None;
        }
        let timestamp = record.timestamp.unwrap_or(now);
        Some(Self {
            record: short,
            timestamp,
            tag: Tag::new(record.token, None),
            choice: match choice {
                Some(choice) => choice,
                None => router.choose(record.partition, key),
            },
        })
    }

    #[inline(always)]
    pub fn request(&self) -> ClaimRequest {
        ClaimRequest {
            content_bytes: self.record.content_bytes(),
            timestamp: self.timestamp,
            may_open: false,
            tag: self.tag,
        }
    }

    /// `None` if the record does not simply join an open batch.
    #[inline(always)]
    pub fn append<T: Acceptance>(&self, router: Router<'_>, appender: &mut impl Appender) -> Option<Result<T, Closed>> {
        let (partition, sticky) = router.known_partition(self.choice)?;
        let Ok(appended) = appender.append_short(partition, self.request(), T::IS_TRACKED, self.record)? else {
            return Some(Err(Closed));
        };
        sticky.inspect(|sticky| sticky.add(appended.bytes));
        Some(Ok(T::of(appended, partition, self.timestamp)))
    }
}

pub(crate) struct Closed;

/// `now` is the time of day, if the caller has it. `on_refusal` may change the error.
///
/// The rare path makes its own `router`, so that the usual one need not keep that.
#[inline(always)]
pub(crate) fn try_append<'a, 'r, A: Appender, K: Serializer, V: Serializer, T: Acceptance>(
    router: impl Fn() -> Router<'r>,
    mut appender: impl BorrowMut<A>,
    record: Record<'a, K, V>,
    now: Option<i64>,
    on_refusal: impl FnOnce(&mut Error),
) -> Result<T, SendError<Record<'a, K, V>>> {
    // A key's partition is found first, so that its cache line comes while the clock is read.
    let key = record.key.as_ready(None).flatten().filter(|_| now.is_none());
    let Some(partition) = router().hashed_partition(record.partition, key) else {
        return append_chosen(router, appender, record, now, None, on_refusal);
    };
    appender.borrow_mut().prefetch(partition);
    append_chosen(router, appender, record, now, Some(Choice::Partition(partition)), on_refusal)
}

/// It is compiled twice, so that records without a key need not carry a `choice` past the clock.
#[inline(always)]
fn append_chosen<'a, 'r, A: Appender, K: Serializer, V: Serializer, T: Acceptance>(
    router: impl Fn() -> Router<'r>,
    mut appender: impl BorrowMut<A>,
    record: Record<'a, K, V>,
    now: Option<i64>,
    choice: Option<Choice>,
    on_refusal: impl FnOnce(&mut Error),
) -> Result<T, SendError<Record<'a, K, V>>> {
    // Early, while there is little else to keep in registers.
    let now = now.or(record.timestamp).unwrap_or_else(clock::unix_millis);
    let (mut for_key, mut for_value) = ([0; 8], [0; 8]);
    let buffers = [Some(&mut for_key), Some(&mut for_value)];
    let choice = match Prepared::new(router(), &record, buffers, now, choice) {
        None => Ok(None),
        Some(prepared) => match prepared.append(router(), appender.borrow_mut()) {
            Some(Ok(accepted)) => return Ok(accepted),
            Some(Err(closed)) => Err(closed),
            None => Ok(Some(prepared.choice)),
        },
    };
    out_of_line(move || {
        let choice = choice.map_err(|Closed| Refused::Error(Error::Closed));
        let sent = choice.and_then(|choice| append_otherwise(router(), appender.borrow_mut(), &record, now, choice));
        sent.map_err(|refused| refused.noted(router().topic, record, on_refusal))
    })
}

/// Runs a rare path as a call that has its own copies of what it captures. Were it given references, or the values as
/// arguments, the usual path would have to keep them in memory too.
#[inline(never)]
pub(crate) fn out_of_line<R>(path: impl FnOnce() -> R) -> R {
    path()
}
