//! Claims a record's place, writes it there and commits. It is the same for both kinds of batch.

use std::io;

use bytes::BufMut;

use super::append::{check_size, serialize, value_too_large};
use super::route::Choice;
use super::short::{Closed, Prepared};
use super::unmeasured::{self, Unmeasured};
use super::{Acceptance, Refused, Router, Serializer};
use crate::accumulator::{
    Appended, Appender, Claim, ClaimError, ClaimRequest, Cursor, Grant, Pool, ReservedSlabs, Tag,
};
use crate::producer::error::Error;
use crate::producer::message::Granted;
use crate::producer::topic::UNASSIGNED;
use crate::protocol::batch::{RecordFields, ShortLimit, ShortRecord};

/// From this size on, a `Bytes` value is cheaper to point to than to copy.
const BY_REFERENCE_BYTES_MIN: usize = 16 << 10;
/// Up to this size, a record that lies in two extents is cheaper to put together first than to write field by field.
const ASSEMBLED_BYTES_MAX: usize = 256;

/// A record of which all is known but its value.
#[derive(Clone, Copy)]
pub(super) struct Routed<'a> {
    pub router: Router<'a>,
    pub fields: RecordFields<'a>,
    pub timestamp: i64,
    pub tag: Tag,
    pub choice: Choice,
    pub grant: Option<&'a Granted>,
}

impl Routed<'_> {
    #[inline(always)]
    pub fn append<T: Acceptance>(
        mut self,
        appender: &mut impl Appender,
        value: &impl Serializer,
    ) -> Result<T, Refused> {
        let ready = value.as_serialized();
        self.fields.value_bytes = ready.map_or_else(|| value.serialized_len(), |ready| Ok(Some(ready.len())))?;
        let request = self.request();
        check_size(self.router.topic, request.content_bytes)?;
        let is_attached = value.as_shared().is_some_and(|shared| shared.len() >= BY_REFERENCE_BYTES_MIN);
        if let Some((partition, _)) = self.router.known_partition(self.choice).filter(|_| !is_attached)
            && let Some(mut claim) = appender.claim_in_tail(partition, request)
        {
            let (placement, mut out) = (claim.placement(), claim.first_part());
            self.fields.put_head(placement, &mut out);
            match (ready, self.fields.value_bytes) {
                (Some(ready), _) => out.put_slice(ready),
                (None, Some(length)) => {
                    let place;
                    (place, out) = out.split_at_mut(length);
                    serialize(value, length, &mut Cursor::over(place))?;
                }
                (None, None) => {}
            }
            self.fields.put_tail(&mut out);
            return self.commit(claim, partition);
        }
        // A copy, so that the usual path need not keep the original in memory.
        Self { ..self }.append_anywhere(appender, ready, value)
    }

    /// A writer lends the value its place in the batch. Otherwise it is written to a buffer, and copied from there.
    #[inline(always)]
    pub fn append_unmeasured<A: Appender, T: Acceptance>(
        mut self,
        appender: &mut A,
        value: &dyn Unmeasured,
    ) -> Result<T, Refused> {
        if let Some(bound) = value.bound().filter(|&bound| A::CAN_SHORTEN && bound <= self.router.topic.limits.content)
        {
            self.fields.value_bytes = Some(bound);
            if let Some((partition, _)) = self.router.known_partition(self.choice)
                && self.request().content_bytes <= self.router.topic.limits.content
                && let Some(mut claim) = appender.claim_in_tail(partition, self.request())
            {
                let placement = claim.placement();
                let placement =
                    self.fields.put_bounded(placement, claim.first_part(), |out| value.write_within(out))?;
                claim.shorten(placement);
                return self.commit(claim, partition);
            }
        }
        check_size(self.router.topic, value.bound().unwrap_or(0))?;
        unmeasured::with_bytes(value, self.router.topic.limits.content, |bytes| match bytes {
            Ok(bytes) => self.append_bytes(appender, bytes),
            Err(length) => Err(value_too_large(self.router.topic, self.fields, length)),
        })?
    }

    #[inline(always)]
    fn append_bytes<T: Acceptance>(self, appender: &mut impl Appender, value: &[u8]) -> Result<T, Refused> {
        let short = ShortRecord::new(
            self.fields.key,
            Some(value),
            self.fields.headers,
            ShortLimit::at_most(self.router.topic.limits.content),
        );
        let prepared =
            short.map(|record| Prepared { record, timestamp: self.timestamp, tag: self.tag, choice: self.choice });
        match prepared.and_then(|prepared| prepared.append(self.router, appender)) {
            Some(appended) => Ok(appended.map_err(|Closed| Error::Closed)?),
            None => self.append(appender, &value),
        }
    }

    /// For a record that opens a batch, adds an extent to one, or has lost a race.
    #[inline(never)]
    fn append_anywhere<T: Acceptance>(
        &self,
        appender: &mut impl Appender,
        ready: Option<&[u8]>,
        value: &dyn Serializer,
    ) -> Result<T, Refused> {
        self.check_admission(self.router.topic.queues[0].pool())?;
        let mut written = None;
        self.router.place(self.choice, self.request(), &mut |partition, request| {
            written = Some(self.claim_and_write(appender, partition, request, ready, value)?);
            Ok(())
        })?;
        let (accepted, bytes) = written.expect("a record that was placed has been written")?;
        self.router.count(self.choice, bytes);
        Ok(accepted)
    }

    /// These are too rare to look at for each record. One that opens a batch comes this way, and one for each page of tags.
    pub fn check_admission(&self, pool: &Pool) -> Result<(), Error> {
        let (topic, size) = (self.router.topic, self.fields.content_bytes());
        // In a forked child no batch has room.
        if pool.process.is_left_behind() {
            Err(Error::Forked)
        } else if self.router.is_assigning {
            Ok(())
        } else if topic.is_closed() {
            Err(Error::TopicClosed)
        } else if self.tag.token().is_some() && topic.outcomes.is_full() {
            Err(Error::OutcomesFull)
        } else if !self.tag.is_empty() && size > topic.limits.tagged_content {
            Err(Error::RecordTooLarge { size, limit: topic.limits.tagged_content, setting: "buffer.memory" })
        } else {
            Ok(())
        }
    }

    /// Fails if there is no place. Otherwise it says how the writing went, and how many bytes the record has.
    pub fn claim_and_write<T: Acceptance>(
        &self,
        appender: &mut impl Appender,
        partition: u32,
        request: ClaimRequest,
        ready: Option<&[u8]>,
        value: &dyn Serializer,
    ) -> Result<Result<(T, usize), Refused>, ClaimError> {
        let queue = self.router.topic.queue(partition).ok_or(ClaimError::Closed)?;
        let none = if self.router.is_assigning { ReservedSlabs::none_for_move } else { ReservedSlabs::none };
        let redeem = |grant: Option<_>| grant.map_or_else(|| none(queue.pool()), Grant::redeem);
        let reserved = redeem(self.grant.map(|it| &it.record));
        let mut page = redeem(self.grant.and_then(|it| it.tag_page.as_ref()));
        // Before the claim, which could only be given up at a cost to its whole batch.
        if !self.tag.is_empty() {
            page.ensure_tag_page(queue.account())?;
        }
        let mut claim = appender.claim(if partition == UNASSIGNED { 0 } else { partition }, request, reserved)?;
        let bytes = claim.placement().record_bytes();
        if let Err(cause) = write_across_extents(&mut claim, self.fields, ready, value) {
            return Ok(Err(cause.into()));
        } else if !self.tag.is_empty() {
            claim.put_tag(self.tag, &mut page);
        }
        Ok(accept(claim, partition, self.timestamp).map(|accepted| (accepted, bytes)))
    }

    #[inline(always)]
    pub fn request(&self) -> ClaimRequest {
        ClaimRequest { tag: self.tag, ..ClaimRequest::new(self.fields.content_bytes(), self.timestamp) }
    }

    #[inline(always)]
    fn commit<T: Acceptance>(&self, mut claim: impl Claim, partition: u32) -> Result<T, Refused> {
        if !self.tag.is_empty() {
            claim.put_tag(self.tag, &mut ReservedSlabs::none(self.router.topic.queues[partition].pool()));
        }
        self.router.count(self.choice, claim.placement().record_bytes());
        accept(claim, partition, self.timestamp)
    }
}

#[inline(always)]
pub(super) fn accept<T: Acceptance>(claim: impl Claim, partition: u32, timestamp: i64) -> Result<T, Refused> {
    let (placement, signal) = (claim.placement(), T::IS_TRACKED.then(|| claim.track()));
    let appended = Appended { index: placement.index, bytes: placement.record_bytes(), signal };
    claim.commit().map(|()| T::of(appended, partition, timestamp)).map_err(|_: ClaimError| Error::Closed.into())
}

#[inline]
pub(super) fn write_ready(claim: &mut impl Claim, fields: RecordFields<'_>, value: &[u8]) {
    let placement = claim.placement();
    let bytes = placement.record_bytes();
    if claim.first_part().len() == bytes {
        fields.put_with(value, placement, &mut claim.first_part());
    } else if bytes <= ASSEMBLED_BYTES_MAX {
        let mut record = [0; ASSEMBLED_BYTES_MAX];
        fields.put_with(value, placement, &mut &mut record[..]);
        claim.cursor().put_slice(&record[..bytes]);
    } else {
        fields.put_with(value, placement, &mut claim.cursor());
    }
}

/// `ready` are the bytes that the value was measured by, if it has them.
fn write_across_extents(
    claim: &mut impl Claim,
    fields: RecordFields<'_>,
    ready: Option<&[u8]>,
    value: &dyn Serializer,
) -> io::Result<()> {
    let placement = claim.placement();
    let shared = fields.value_bytes.filter(|&length| length >= BY_REFERENCE_BYTES_MIN).and_then(|_| value.as_shared());
    if let (Some(ready), None) = (ready, shared) {
        write_ready(claim, fields, ready);
        return Ok(());
    }
    let mut out = claim.cursor();
    fields.put_head(placement, &mut out);
    match (fields.value_bytes, shared, ready) {
        (None, ..) => {}
        (Some(length), Some(shared), _) if shared.len() == length => out.attach(shared),
        (_, _, Some(ready)) => out.put_slice(ready),
        (Some(length), ..) => serialize(value, length, &mut out)?,
    }
    fields.put_tail(&mut out);
    Ok(())
}
