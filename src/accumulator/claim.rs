//! What a sender asks of the accumulator, whichever kind of batch it writes to.

use std::sync::Arc;

use super::{Cursor, OutcomeSignal, ReservedSlabs, Tag};
use crate::protocol::batch::{Placement, PutShort};

/// What a claim needs to know of a record.
#[derive(Clone, Copy)]
pub(crate) struct ClaimRequest {
    pub content_bytes: usize,
    /// Not negative.
    pub timestamp: i64,
    /// If not, the record may only join an open batch.
    pub may_open: bool,
    pub tag: Tag,
}

impl ClaimRequest {
    /// For a record without a tag, which may open a batch.
    #[inline(always)]
    pub fn new(content_bytes: usize, timestamp: i64) -> Self {
        Self { content_bytes, timestamp, may_open: true, tag: Tag::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClaimError {
    NoMemory,
    /// The record needs a new batch, and `may_open` forbids that.
    WouldOpen,
    Stopped,
    Closed,
}

/// A record that [`Appender::append_short`] has written.
pub(crate) struct Appended {
    pub index: u32,
    pub bytes: usize,
    /// The signal that will carry the batch's outcome, if it was asked for.
    pub signal: Option<Arc<OutcomeSignal>>,
}

/// A way into one topic's batches. Each method takes more cases than the one before, and costs more.
pub(crate) trait Appender {
    type Claim<'a>: Claim
    where
        Self: 'a;

    /// Whether [`Claim::shorten`] may be called.
    const CAN_SHORTEN: bool = false;

    /// Asks for the line that a record for the partition reads first. The partition need not exist.
    fn prefetch(&self, partition: u32);

    /// Claims, writes and commits, if the record has a short placement in the last extent of the open batch, and no
    /// other sender is in the way. The partition need not exist. Fails as a commit does.
    fn append_short(
        &mut self,
        partition: u32,
        request: ClaimRequest,
        is_tracked: bool,
        record: impl PutShort,
    ) -> Option<Result<Appended, ClaimError>>;

    /// The usual case of [`Self::claim`], tried once: the record fits the last extent of the open batch, and so its
    /// place is in one piece; and there is a page for its tag. The partition need not exist.
    fn claim_in_tail(&mut self, partition: u32, request: ClaimRequest) -> Option<Self::Claim<'_>>;

    /// Reserves a record's place, with slabs from `reserved` or else from the pool.
    fn claim<'a>(
        &'a mut self,
        partition: u32,
        request: ClaimRequest,
        reserved: ReservedSlabs<'a>,
    ) -> Result<Self::Claim<'a>, ClaimError>;
}

/// The sole right to one record's place in a batch.
///
/// Dropping a claim without committing it, as a failed or panicking serializer does, harms no other record.
pub(crate) trait Claim: Sized {
    fn placement(&self) -> Placement;

    /// The part of the place that lies in its first extent: all of it, for a claim in the tail.
    fn first_part(&mut self) -> &mut [u8];

    fn cursor(&mut self) -> Cursor<'_>;

    /// Gives up the end of a claim in the tail, for a record that has turned out shorter.
    fn shorten(&mut self, _placement: Placement) {
        unreachable!("others may have claimed behind this place");
    }

    /// Call just before the commit. Unless the claim is in the tail, `spare` must hold a page.
    fn put_tag(&mut self, tag: Tag, spare: &mut ReservedSlabs<'_>);

    /// The signal that will carry the batch's outcome.
    fn track(&self) -> Arc<OutcomeSignal>;

    /// The whole place must have been written. Fails only if the shard has closed and left the record behind.
    fn commit(self) -> Result<(), ClaimError>;
}
