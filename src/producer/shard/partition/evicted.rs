//! A partition's batches that are on disk alone: dropping them from memory, and taking them back in order. Those that
//! an earlier producer has left come the same way.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::{Contents, Context, Partition, Spooled};
use crate::accumulator::Serial;
use crate::producer::error::{DeliveryError, Error};
use crate::producer::outcome::BatchOutcome;
use crate::producer::settings::IDEMPOTENT_WINDOW;
use crate::producer::shard::batch::{Batch, Stub};
use crate::runtime::Instant;
use crate::runtime::clock::WallClock;
use crate::spool::{Loaded, Part, SpoolError, Waiting};

pub(in crate::producer::shard) struct Evicted {
    pub numbers: Range<u64>,
    /// What is left of those that are listed. If there is any, the front is empty.
    pub parts: Vec<Part>,
    /// The first of them opened then, or later.
    pub oldest: Instant,
}

/// By their entries' numbers. Batches that follow each other and have no `Delivery` share one, with their count, so an
/// outage takes no memory for each batch.
#[derive(Default)]
pub(super) struct Stubs(BTreeMap<u64, (Stub, u64)>);

impl Stubs {
    /// The first of each that share one.
    pub fn serials(&self) -> impl Iterator<Item = Serial> {
        self.0.values().map(|(stub, _)| stub.serial)
    }

    fn add(&mut self, number: u64, stub: Stub) {
        let is_next = |&(&first, (before, count)): &(&u64, &(Stub, u64))| {
            first + count == number && before.serial.plus(*count) == stub.serial && !before.is_tracked()
        };
        match self.0.range(..number).next_back().filter(is_next).map(|(&first, _)| first) {
            _ if stub.is_tracked() => _ = self.0.insert(number, (stub, 1)),
            _ if stub.serial == Serial::Restored => {}
            Some(first) => _ = self.0.entry(first).and_modify(|(_, count)| *count += 1),
            None => _ = self.0.insert(number, (stub, 1)),
        }
    }

    /// Gives `outcome` to those before `number`.
    fn end_before(&mut self, number: u64, outcome: &BatchOutcome) {
        while let Some((first, (stub, count))) =
            self.0.first_entry().filter(|it| *it.key() < number).map(|it| it.remove_entry())
        {
            if first + count > number {
                self.0.insert(number, (Stub::untracked(stub.serial.plus(number - first)), first + count - number));
            }
            stub.record_outcome(outcome);
        }
    }

    /// There must be none before `number`.
    fn take(&mut self, number: u64) -> Stub {
        let (stub, count) = self.0.remove(&number).unwrap_or((Stub::untracked(Serial::Restored), 1));
        if count > 1 {
            self.0.insert(number + 1, (Stub::untracked(stub.serial.plus(1)), count - 1));
        }
        stub
    }
}

impl Spooled {
    pub fn evicted(&self) -> Option<&Evicted> {
        self.evicted.as_ref()
    }

    pub fn attach(&mut self, Waiting { checkpoint, numbers, next_number, .. }: Waiting, oldest: Instant) {
        (self.next_number, self.safe_before, self.restored_before) = (next_number, next_number, next_number);
        self.evicted = (!numbers.is_empty()).then(|| Evicted { numbers, parts: checkpoint.parts.clone(), oldest });
        (self.listed_before, self.saved, self.is_attached) = (checkpoint.next, checkpoint, true);
    }

    /// For an entry that a move has added. The partition has had no batch of its own yet.
    pub fn add_restored(&mut self, number: u64, stub: Stub, oldest: Instant) {
        self.stubs.add(number, stub);
        (self.next_number, self.safe_before, self.restored_before) = (number + 1, number + 1, number + 1);
        self.evicted.get_or_insert(Evicted { numbers: number..0, parts: Vec::new(), oldest }).numbers.end = number + 1;
    }
}

impl Partition {
    #[inline]
    pub(super) fn is_front_evicted(&self) -> bool {
        self.spooled.as_ref().is_some_and(|spooled| spooled.evicted.is_some() && self.front_count() == 0)
    }

    /// Frees the memory of the front's batches. With `keeps_first`, not that of those which can be sent next.
    pub fn evict(&mut self, keeps_first: bool) {
        let Some(spooled) = self.spooled.as_deref().filter(|it| it.loading.is_none() && it.moving.is_none()) else {
            return;
        };
        let (end, mut start) = (self.front_count(), 0);
        if keeps_first || self.in_flight > 0 {
            let listed = self.batches.partition_point(|it| it.number().is_some_and(|it| it < spooled.listed_before));
            // Those that were loaded have no memory that a sender could use.
            let loaded = self.batches.range(..end).rposition(Batch::is_loaded).map_or(0, |last| last + 1);
            start = IDEMPOTENT_WINDOW.max(listed).max(loaded);
        }
        // Such a batch could not be listed behind evicted ones.
        let is_begun = |batch: &Batch| batch.sequence.is_some() || batch.maybe_written;
        if start < end && spooled.safe_before == spooled.next_number && !self.batches.range(end..).any(is_begun) {
            self.evict_range(start..end);
        }
    }

    /// They must be safe, and next to the evicted ones if there are any.
    pub(super) fn evict_range(&mut self, positions: Range<usize>) {
        let Some(spooled) = self.spooled.as_deref_mut() else { return };
        for batch in self.batches.drain(positions) {
            let Some(part) = batch.part() else { continue };
            let (number, oldest) = (part.number, batch.opened_at);
            let evicted = spooled.evicted.get_or_insert(Evicted { numbers: number..0, parts: Vec::new(), oldest });
            evicted.numbers = evicted.numbers.start.min(number)..evicted.numbers.end.max(number + 1);
            evicted.oldest = evicted.oldest.min(oldest);
            evicted.parts.extend((number < spooled.listed_before).then_some(part));
            spooled.stubs.add(number, batch.into_stub());
        }
    }

    /// Puts loaded entries at the end of the front. Returns whether any has a deadline.
    pub fn add_loaded(
        &mut self,
        loaded: Loaded,
        bytes: &Rc<Cell<usize>>,
        clock: WallClock,
        now: Instant,
        context: &mut Context,
    ) -> bool {
        let (start, Some(spooled)) = (self.front_count(), self.spooled.as_deref_mut()) else { return false };
        let Some(evicted) = &mut spooled.evicted else { return false };
        let (damaged, mut behind) =
            (Err(DeliveryError::new(SpoolError::Damaged.into(), true)), self.batches.split_off(start));
        let parts = std::mem::take(&mut evicted.parts);
        let ends_in_gap = loaded.entries.last().is_none_or(|last| last.head.number + 1 < loaded.end);
        for entry in loaded.entries {
            let number = entry.head.number;
            spooled.stubs.end_before(number, &damaged);
            let whole = Batch::load(entry, spooled.stubs.take(number), bytes, clock, now);
            evicted.oldest = whole.opened_at;
            let restore = |part| whole.restore(part, clock.unix_millis_at(now), &mut context.scratch);
            self.batches.extend(parts.iter().filter(|part| part.number == number).filter_map(restore));
            self.batches.extend((number >= spooled.listed_before).then_some(whole));
        }
        spooled.stubs.end_before(loaded.end, &damaged);
        evicted.numbers.start = loaded.end;
        spooled.evicted.take_if(|evicted| evicted.numbers.is_empty());
        // No later batch may come to take the checkpoint past a damaged one.
        spooled.listed_before = spooled.listed_before.max(if ends_in_gap { loaded.end } else { 0 });
        // The producer that saved them was about to start a new epoch.
        let mut from_unnumbered = self.batches.iter().skip_while(|batch| batch.sequence.is_some());
        self.sequencer.has_gap |= !parts.is_empty() && from_unnumbered.any(|batch| batch.sequence.is_some());
        let has_deadlines = self.batches.range(start..).any(|batch| batch.deadline.is_some());
        self.batches.append(&mut behind);
        if loaded.lost_records > 0 {
            // Their sequences may never be filled.
            self.sequencer.has_gap |= !parts.is_empty();
            self.complete(Contents::Damaged(loaded.lost_records.try_into().unwrap_or(u32::MAX)), damaged, context);
        }
        has_deadlines
    }

    /// Lets go of all that is safe, for the next producer to send.
    pub fn leave_to_spool(&mut self) {
        let Some(mut spooled) = self.spooled.take() else { return };
        let (left, safe) =
            (Err(DeliveryError::new(Error::Spooled, true)), self.batches.partition_point(|it| spooled.is_safe(it)));
        let moving = spooled.moving.take().into_iter().flat_map(|moving| moving.batches);
        moving.chain(self.batches.drain(..safe)).for_each(|batch| batch.record_outcome(&left));
        spooled.stubs.end_before(u64::MAX, &left);
        // The disk has not answered, and may have them all the same.
        self.batches.iter_mut().for_each(|batch| batch.may_repeat |= batch.stored.take().is_some());
    }
}
