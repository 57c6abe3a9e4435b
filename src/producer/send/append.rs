//! The way in for any record: settles its key, time, tag and partition, and hands it to `routed.rs` to be written.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::route::Choice;
use super::routed::Routed;
use super::{Delivery, Record, Refused, Router, Serializer, unassigned};
use crate::accumulator::{Appended, Appender, Cursor, Tag};
use crate::producer::error::Error;
use crate::producer::message::Granted;
use crate::producer::outcome::RecordPlace;
use crate::producer::topic::{SharedTopic, UNASSIGNED};
use crate::protocol::batch::RecordFields;
use crate::runtime::context::NoBlocking;
use crate::runtime::{Instant, clock};

/// A key that has to be serialized before it can be hashed goes on the stack if it fits this.
pub(super) const STACK_KEY_BYTES: usize = 128;

/// What the caller has settled already, and the send need not find out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settled<'a> {
    /// The time of day.
    pub(super) now: Option<i64>,
    pub(super) choice: Option<Choice>,
    /// Memory for the chosen partition.
    pub(super) grant: Option<&'a Granted>,
    /// For a record that was sent before this attempt.
    pub(super) deadline: Option<Instant>,
}

impl<'a> Settled<'a> {
    pub fn granted(partition: u32, grant: &'a Granted) -> Self {
        let choice = if partition == UNASSIGNED { Choice::Unassigned } else { Choice::Partition(partition) };
        Self { choice: Some(choice), grant: Some(grant), ..Self::default() }
    }

    pub fn with_deadline(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }
}

impl<K, V> Record<'_, K, V> {
    /// Its deadline, if it is sent now.
    #[inline]
    pub(crate) fn deadline_in(&self, topic: &SharedTopic) -> Option<Instant> {
        let own = self.deadline_nanos.map(|nanos| Duration::from_nanos(nanos.get()));
        own.or(topic.policy.deadline).map(|after_send| clock::now() + after_send)
    }
}

/// What the sender of an accepted record gets: nothing, or the future of its outcome.
pub(crate) trait Acceptance {
    const IS_TRACKED: bool;

    fn of(appended: Appended, partition: u32, timestamp: i64) -> Self;
}

impl Acceptance for () {
    const IS_TRACKED: bool = false;

    #[inline(always)]
    fn of(appended: Appended, _: u32, _: i64) {
        // It has no signal to drop, which the compiler would see too late.
        std::mem::forget(appended);
    }
}

impl Acceptance for RecordPlace {
    const IS_TRACKED: bool = true;

    #[inline(always)]
    fn of(appended: Appended, partition: u32, _: i64) -> Self {
        Self { signal: appended.signal.expect("it was asked for"), partition, index: appended.index }
    }
}

impl Acceptance for Delivery {
    const IS_TRACKED: bool = true;

    #[inline(always)]
    fn of(appended: Appended, partition: u32, timestamp: i64) -> Self {
        Self::new(RecordPlace::of(appended, partition, timestamp), timestamp)
    }
}

/// Takes any record. [`try_append`](super::try_append) is quicker for the usual ones.
#[inline]
pub(crate) fn append<T: Acceptance>(
    router: Router<'_>,
    appender: &mut impl Appender,
    record: &Record<'_, impl Serializer, impl Serializer>,
    settled: Settled<'_>,
) -> Result<T, Refused> {
    let (mut on_stack, mut on_heap);
    let key = match record.key.as_serialized() {
        Some(key) => Some(key),
        None => match record.key.serialized_len()? {
            None => None,
            Some(length) => {
                check_size(router.topic, length)?;
                let buffer: &mut [u8] = if length <= STACK_KEY_BYTES {
                    on_stack = [0; STACK_KEY_BYTES];
                    &mut on_stack[..length]
                } else {
                    on_heap = vec![0; length];
                    &mut on_heap
                };
                serialize(&record.key, length, &mut Cursor::over(buffer))?;
                Some(&*buffer)
            }
        },
    };
    let timestamp = match record.timestamp {
        Some(timestamp) if timestamp < 0 => return Err(Error::InvalidTimestamp { timestamp }.into()),
        Some(timestamp) => timestamp,
        None => settled.now.unwrap_or_else(clock::unix_millis),
    };
    let deadline = settled.deadline.or_else(|| record.deadline_in(router.topic));
    if deadline.is_some() && !router.topic.has_deadlines.load(Relaxed) {
        router.topic.has_deadlines.store(true, Relaxed);
    }
    let choice = settled.choice.unwrap_or_else(|| router.choose(record.partition, key));
    let fields = RecordFields { key, value_bytes: None, headers: record.headers };
    let tag = Tag::new(record.token, deadline);
    let mut routed = Routed { router, fields, timestamp, tag, choice, grant: settled.grant };
    if choice == Choice::Unassigned || choice == Choice::Sticky && router.topic.partition_count() == 0 {
        if let Some(held) = unassigned::hold(Routed { ..routed }, record.partition, &record.value) {
            return held;
        }
        (routed.choice, routed.grant) = (router.choose(record.partition, key), None);
    }
    match record.value.as_unmeasured() {
        None => routed.append(appender, &record.value),
        Some(value) => routed.append_unmeasured(appender, value),
    }
}

#[inline(always)]
pub(super) fn check_size(topic: &SharedTopic, size: usize) -> Result<(), Error> {
    if size <= topic.limits.content { Ok(()) } else { Err(too_large(topic, size)) }
}

/// For a value that turned out to have `value_bytes`.
pub(super) fn value_too_large(topic: &SharedTopic, fields: RecordFields<'_>, value_bytes: usize) -> Refused {
    too_large(topic, RecordFields { value_bytes: Some(value_bytes), ..fields }.content_bytes()).into()
}

fn too_large(topic: &SharedTopic, size: usize) -> Error {
    Error::RecordTooLarge { size, limit: topic.limits.content, setting: topic.limits.content_setting }
}

/// Holds a user's serializer to the length that it declared, so that no stale byte of a slab can reach the wire.
#[inline(always)]
pub(super) fn serialize(
    serializer: &(impl Serializer + ?Sized),
    declared: usize,
    out: &mut Cursor<'_>,
) -> io::Result<()> {
    let _no_blocking = NoBlocking::enter();
    match out.confine(declared, |out| serializer.write_to(out)) {
        (Ok(()), written) if written == declared => Ok(()),
        (Err(cause), written) if written <= declared => Err(cause),
        (_, written) => Err(wrong_length(declared, written)),
    }
}

#[cold]
fn wrong_length(declared: usize, written: usize) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it declared {declared} bytes, and wrote {written}"))
}
