//! Records for a topic whose partitions are not known yet: into its unassigned partition, and later out of it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrayvec::ArrayVec;

use super::append::{STACK_KEY_BYTES, check_size};
use super::route::{Choice, place_at};
use super::routed::Routed;
use super::{Acceptance, Partitioning, Record, Refused, Router, Serializer, Settled, append};
use crate::accumulator::{ClaimError, ExclusiveWriter, UNASSIGNED_SIZE_DIVISOR};
use crate::producer::error::Error;
use crate::producer::outcome::RecordPlace;
use crate::producer::topic::{Admission, SharedTopic, UNASSIGNED, Unassigned};
use crate::protocol::batch::{FailedRecord, unassigned_prefix};
use crate::runtime::Instant;

/// `None` if the topic has its partitions by now. `named` is the one that the record asks for.
#[inline(never)]
pub(super) fn hold<T: Acceptance>(
    routed: Routed<'_>,
    named: Option<u32>,
    value: &dyn Serializer,
) -> Option<Result<T, Refused>> {
    let topic = routed.router.topic;
    let unassigned = topic.unassigned.as_ref().filter(|_| topic.partition_count() == 0)?;
    let held = append_to(unassigned, routed, named, value);
    let is_over = matches!(held, Err(Refused::Error(Error::Closed))) && unassigned.admission() != Admission::Closing;
    if is_over && topic.reveal_partitions() { None } else { Some(held) }
}

fn append_to<T: Acceptance>(
    unassigned: &Unassigned,
    mut routed: Routed<'_>,
    named: Option<u32>,
    value: &dyn Serializer,
) -> Result<T, Refused> {
    let (topic, pool, ready) = (routed.router.topic, unassigned.queues[0].pool(), value.as_serialized());
    routed.fields.value_bytes = ready.map_or_else(|| value.serialized_len(), |ready| Ok(Some(ready.len())))?;
    let size = routed.fields.content_bytes();
    let usable = pool.capacity_bytes() - pool.reservations.bytes_of_others(topic.policy.reservation);
    let limit = usable / UNASSIGNED_SIZE_DIVISOR;
    check_size(topic, size)?;
    routed.check_admission(pool)?;
    if size > limit {
        return Err(Error::RecordTooLarge { size, limit, setting: "buffer.memory" }.into());
    } else if named == Some(UNASSIGNED) {
        return Err(topic.invalid_partition(UNASSIGNED, 0).into());
    }

    let prefix = unassigned_prefix(named, routed.fields.key.is_some());
    let (mut on_stack, key) =
        (ArrayVec::<u8, STACK_KEY_BYTES>::from_iter(prefix), routed.fields.key.unwrap_or_default());
    let key = if on_stack.try_extend_from_slice(key).is_ok() { &on_stack[..] } else { &[&prefix, key].concat() };
    let (mut routed, mut written) = (routed, None);
    routed.fields.key = Some(key);
    place_at(UNASSIGNED, routed.request(), &mut |partition, request| {
        written = Some(match unassigned.admission() {
            Admission::Open => routed.claim_and_write(&mut &*unassigned.queues, partition, request, ready, value)?,
            Admission::Paused => return Err(ClaimError::NoMemory),
            Admission::Closing => return Err(ClaimError::Closed),
        });
        Ok(())
    })?;
    written.expect("a record that was placed has been written").map(|(accepted, _)| accepted)
}

/// Moves held records to their partitions. They go in batches of its own, which are sealed when it is dropped, and so
/// are ahead of whatever is sent after that.
pub(crate) struct Assigner<'a> {
    router: Router<'a>,
    partitions: u32,
    writer: ExclusiveWriter,
    sticky: Option<u32>,
}

impl<'a> Assigner<'a> {
    pub fn new(topic: &'a SharedTopic, rules: &'a Partitioning, partitions: u32) -> Self {
        let router = Router { topic, rules, sticky: None, is_assigning: true };
        Self { router, partitions, writer: ExclusiveWriter::new(topic.queues.clone()), sticky: None }
    }

    /// Returns the record's new place, if it `is_tracked`.
    pub fn assign(
        &mut self,
        held: &FailedRecord,
        deadline: Option<Instant>,
        is_tracked: bool,
    ) -> Result<Option<RecordPlace>, Refused> {
        let (choice, headers) = (Some(Choice::Partition(self.choose(held)?)), held.borrowed_headers());
        let (record, settled) = (Record::again(held, &headers), Settled { choice, deadline, ..Settled::default() });
        match is_tracked {
            true => append(self.router, &mut self.writer, &record, settled).map(Some),
            false => append(self.router, &mut self.writer, &record, settled).map(|()| None),
        }
    }

    pub fn choose(&mut self, held: &FailedRecord) -> Result<u32, Error> {
        let (router, partitions) = (self.router, self.partitions);
        let choose = AssertUnwindSafe(|| router.choose_among(partitions, held.partition, held.key.as_deref()));
        let mut turns = (0..partitions).map(|_| router.topic.keyless.take_turn(partitions));
        match catch_unwind(choose).or(Err(Error::Misuse("the partitioner panicked")))? {
            Choice::Partition(partition) => Ok(partition),
            Choice::Invalid(partition) => Err(router.topic.invalid_partition(partition, partitions)),
            Choice::RoundRobin => Ok(turns.next().unwrap_or(0)),
            Choice::Sticky | Choice::Unassigned => {
                Ok(*self.sticky.get_or_insert_with(|| turns.find(|&it| router.suits(it, None)).unwrap_or(0)))
            }
        }
    }
}
