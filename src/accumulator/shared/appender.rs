//! How senders claim room in a partition's open batch, add extents to it, and open the next.

use super::claim::{ClaimedRange, SharedClaim};
use super::commits::Words;
use super::next_place::NextPlace;
use super::word::{OpenBatch, Word};
use super::{PartitionQueue, preemption};
use crate::accumulator::announcements::{Announcement, Event};
use crate::accumulator::memory::{Chain, Extent, Size};
use crate::accumulator::{Appended, Appender, ClaimError, ClaimRequest, Queues, ReservedSlabs};
use crate::protocol::batch::{Placement, PutShort};
use crate::runtime::sync::primitives::Ordering::Relaxed;

impl Appender for &Queues {
    type Claim<'a>
        = SharedClaim<'a>
    where
        Self: 'a;

    #[inline(always)]
    fn prefetch(&self, partition: u32) {
        Queues::prefetch(self, partition);
    }

    #[inline(always)]
    fn append_short(
        &mut self,
        partition: u32,
        request: ClaimRequest,
        is_tracked: bool,
        record: impl PutShort,
    ) -> Option<Result<Appended, ClaimError>> {
        let queue = self.get(partition)?;
        let (words, batch) = queue.open_batch()?;
        let mut place = NextPlace::find(queue, (words, batch), request.timestamp)?;
        // SAFETY: it has just been found.
        unsafe { place.append(request, is_tracked, record, Some(batch.capacity())) }.map(Ok)
    }

    #[inline(always)]
    fn claim_in_tail(&mut self, partition: u32, request: ClaimRequest) -> Option<SharedClaim<'_>> {
        let queue = self.get(partition)?;
        let before = queue.words_after_wait(queue.open_word()?);
        let batch = queue.batch_of(before);
        let room = batch.room.min(queue.batch_bytes_max());
        let placement = queue.place(request, batch).filter(|placement| placement.record_bytes() <= room)?;
        if !request.tag.is_empty() {
            queue.pool().tag_page(queue.pool().head_of(batch.tail), batch.records)?;
        }
        let words = queue.try_add(before, 1, placement.record_bytes())?;
        Some(queue.claimed(batch, placement, request, Some(words)))
    }

    fn claim<'a>(
        &'a mut self,
        partition: u32,
        request: ClaimRequest,
        mut reserved: ReservedSlabs<'a>,
    ) -> Result<SharedClaim<'a>, ClaimError> {
        // Lock-free: an attempt is repeated only because another thread's succeeded.
        loop {
            if let Some(claim) = self[partition].try_claim(request, &mut reserved)? {
                return Ok(claim);
            }
        }
    }
}

impl PartitionQueue {
    /// Opens a batch without a record, if none is open, and returns its serial. It is announced like any other.
    pub(super) fn open_empty(&self, base_timestamp: i64) -> Option<u32> {
        let (bits, pool) = (self.word(), self.pool());
        let Word::Vacant { serial } = Word::unpack(bits) else { return None };
        // With some to spare, since a batch of a steady flow is as often larger than the last as smaller.
        let (mut reserved, last_bytes) = (ReservedSlabs::none(pool), self.last_batch_bytes());
        let head = self.reserve_unless_blocked(&mut reserved, 1, 0, last_bytes + last_bytes / 8).ok()?;
        let (batch, extent) = (self.start_batch(head, serial, base_timestamp), pool.extent(head, 0));
        // The base may be later than all of its records.
        pool.slab(head).head.max_timestamp.store(0, Relaxed);
        self.install(bits, self.describe_tail(extent, batch, 0, Size::default())).then(|| {
            reserved.hand_over(extent);
            Announcement { head, event: Event::Opened }.push(pool);
            pool.doorbell.ring_lazily();
            serial
        })
    }

    /// The record's place in `batch`, unless that is full. Any record may be the first.
    #[inline(always)]
    fn place(&self, request: ClaimRequest, batch: OpenBatch) -> Option<Placement> {
        let placement = Placement::new(request.content_bytes, batch.records, request.timestamp - batch.base_timestamp);
        (batch.bytes + placement.record_bytes() <= self.batch_bytes_max() || batch.records == 0).then_some(placement)
    }

    #[inline(always)]
    fn claimed(
        &self,
        batch: OpenBatch,
        placement: Placement,
        request: ClaimRequest,
        words: Option<Words>,
    ) -> SharedClaim<'_> {
        let (bytes, max_timestamp) = (placement.record_bytes(), request.timestamp);
        let range = ClaimedRange { queue: self, batch, records: 1, bytes, max_timestamp, words };
        SharedClaim { range, placement, checksum_to: None }
    }

    /// `None` if another thread got in first. Its steps are inlined, since each would return the claim through memory.
    #[inline(always)]
    fn try_claim(
        &self,
        request: ClaimRequest,
        reserved: &mut ReservedSlabs<'_>,
    ) -> Result<Option<SharedClaim<'_>>, ClaimError> {
        let bits = self.word();
        let words = match Word::unpack(bits) {
            Word::Closed { .. } => return Err(ClaimError::Closed),
            _ if self.is_stopped() => return Err(ClaimError::Stopped),
            Word::Vacant { .. } if !request.may_open => return Err(ClaimError::WouldOpen),
            Word::Vacant { serial } => return self.try_open(request, bits, serial, None, reserved),
            Word::Open { .. } => self.words_after_wait(bits),
        };
        let batch = self.batch_of(words);
        self.pool().prefetch_end(batch.tail, batch.used);
        let next_serial = || self.serial_of(batch).wrapping_add(1);
        match self.place(request, batch) {
            Some(placement) if placement.record_bytes() <= batch.room => {
                let Some(words) = self.try_add(words, 1, placement.record_bytes()) else { return Ok(None) };
                self.seal_if_filled(words.word, batch, placement.record_bytes());
                Ok(Some(self.claimed(batch, placement, request, Some(words))))
            }
            Some(placement) => self.try_grow(request, bits, batch, placement, reserved),
            None if request.may_open => self.try_open(request, bits, next_serial(), Some(batch), reserved),
            None => {
                if self.vacate(bits, Word::Vacant { serial: next_serial() }) {
                    self.announce_full(batch);
                }
                Ok(None)
            }
        }
    }

    /// One exchange adds extents to the batch, and claims a place that reaches into the last of them.
    #[inline(always)]
    fn try_grow(
        &self,
        request: ClaimRequest,
        bits: u64,
        batch: OpenBatch,
        placement: Placement,
        reserved: &mut ReservedSlabs<'_>,
    ) -> Result<Option<SharedClaim<'_>>, ClaimError> {
        let (needed, held) = (placement.record_bytes() - batch.room, batch.capacity());
        let last_batch_bytes = self.last_batch_bytes();
        let first = self.reserve_unless_blocked(reserved, needed, held, last_batch_bytes)?;
        let last = self.pool().last_extent(Chain { first, bytes: needed });
        let grown = self.describe_tail(last, batch, held, Size::new(1, needed));
        if !self.install(bits, grown) {
            return Ok(None);
        }
        reserved.hand_over(last);
        // Only our own claim crosses this link before our commit publishes it.
        self.pool().link(batch.tail, first);
        let mut claim = self.claimed(batch, placement, request, None);
        let is_only_claim = || self.is_only_claim(self.pool().head_of(batch.tail), batch.records, grown);
        claim.checksum_to =
            (self.wants_checksum(held + needed, last_batch_bytes) && is_only_claim()).then_some(last.index);
        self.seal_if_filled(grown, batch, placement.record_bytes());
        Ok(Some(claim))
    }

    #[inline(always)]
    fn reserve_unless_blocked(
        &self,
        reserved: &mut ReservedSlabs<'_>,
        needed: usize,
        held: usize,
        last_batch_bytes: u32,
    ) -> Result<u32, ClaimError> {
        if !reserved.holds(needed) && self.is_blocked() {
            return Err(ClaimError::NoMemory);
        }
        self.reserve(reserved, needed, held, last_batch_bytes)
    }

    /// One exchange seals the `full` batch, opens the next and makes its first claim.
    #[inline(always)]
    fn try_open(
        &self,
        request: ClaimRequest,
        bits: u64,
        serial: u32,
        full: Option<OpenBatch>,
        reserved: &mut ReservedSlabs<'_>,
    ) -> Result<Option<SharedClaim<'_>>, ClaimError> {
        let placement = Placement::new(request.content_bytes, 0, 0);
        let bytes = placement.record_bytes();
        let last_batch_bytes = full.map_or_else(|| self.last_batch_bytes(), |full| full.bytes as u32);
        let head = self.reserve_unless_blocked(reserved, bytes, 0, last_batch_bytes)?;
        let batch = self.start_batch(head, serial, request.timestamp);
        let last = self.pool().last_extent(Chain { first: head, bytes });
        let opened = self.describe_tail(last, batch, 0, Size::new(1, bytes));
        if !self.install(bits, opened) {
            return Ok(None);
        }
        reserved.hand_over(last);
        preemption::may_happen_here();
        Announcement { head, event: Event::Opened }.push(self.pool());
        preemption::may_happen_here();
        match full {
            Some(full) => self.announce_full(full),
            None => self.pool().doorbell.ring_lazily(),
        }
        self.seal_if_filled(opened, batch, bytes);
        let mut claim = self.claimed(batch, placement, request, None);
        claim.checksum_to = (self.wants_checksum(bytes, last_batch_bytes) && last.index != head).then_some(last.index);
        Ok(Some(claim))
    }

    /// A record that fills a batch by itself has nothing to linger for. Its claim in `batch` has left the word `ours`.
    fn seal_if_filled(&self, ours: u64, batch: OpenBatch, bytes: usize) {
        let vacant = || Word::Vacant { serial: self.serial_of(batch).wrapping_add(1) };
        if batch.records == 0 && bytes >= self.batch_bytes_max() && self.vacate(ours, vacant()) {
            self.announce_full(OpenBatch { records: 1, bytes, ..batch });
        }
    }

    fn start_batch(&self, head: u32, serial: u32, base_timestamp: i64) -> OpenBatch {
        let slab = self.pool().slab(head);
        slab.start_batch(self.slot() as u32, base_timestamp, 0);
        slab.serial.store(serial, Relaxed);
        slab.batch_head.store(head, Relaxed);
        let room = self.pool().extent(head, 0).capacity;
        OpenBatch { base_timestamp, records: 0, bytes: 0, tail: head, used: 0, room }
    }

    /// Describes `last`, which ends a chain that will follow the batch's `held` bytes and of which `claimed` is in use.
    /// Returns the word that installs it.
    #[inline(always)]
    fn describe_tail(&self, last: Extent, batch: OpenBatch, held: usize, claimed: Size) -> u64 {
        let slab = self.pool().slab(last.index);
        slab.serial.store(self.serial_of(batch), Relaxed);
        slab.generation.store(slab.generation.load(Relaxed).wrapping_add(1), Relaxed);
        slab.batch_head.store(self.pool().head_of(batch.tail), Relaxed);
        let before = Size::new(batch.records + claimed.records(), held + last.start);
        slab.tail.set(batch.base_timestamp, before, last.capacity);
        Word::Open { slab_id: self.pool().slab_id(last.index), used: claimed.bytes() - last.start, records: 0 }.pack()
    }
}
