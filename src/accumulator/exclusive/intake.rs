//! The shard's side of one partition's exclusive batches: cutting them, and taking what their writers have published.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::handshake::{Handshake, State};
use crate::accumulator::announcements::{Announcement, Event};
use crate::accumulator::memory::{Size, flag};
use crate::accumulator::payload::{LocalPool, Payload};
use crate::accumulator::{OutcomeSignal, SealedBatch, Tracking};
use crate::prefetch;
use crate::protocol::batch::Timestamps;
use crate::runtime::Instant;
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed};
use crate::runtime::sync::{AsymmetricFence, Signal};

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Open {
        since: Instant,
    },
    Cut {
        at: Instant,
    },
    /// It was cut, and a heavy fence found its writer inside. That writer is sure to see the cut as it leaves.
    Leaving,
    /// All records that will ever be taken have been. Only the writer's announcement is missing.
    Drained,
}

/// A batch that its writer has not finished with. It has a hold on the slabs, which it keeps even if it is dropped:
/// the writer may still be in them.
struct WritersBatch {
    head: u32,
    handshake: Arc<Handshake>,
    /// As its writer knows it. The slot may have gone to another topic by the time that a slow writer is heard of.
    partition: u32,
    phase: Phase,
    taken: Size,
    /// Carries the outcome of the next records to be taken, once the head's own signal has gone with earlier ones.
    signal: Option<Arc<OutcomeSignal>>,
}

/// What the shard knows and wants when it takes slabs back from writers.
#[derive(Clone, Copy)]
pub(crate) struct Revocation {
    /// Batches that were cut later are left alone.
    pub cut_by: Instant,
    /// Whether a heavy fence has been issued since then.
    pub is_fenced: bool,
    /// If so, a record that a writer is in the middle of is refused.
    pub is_closing: bool,
}

pub(crate) struct ExclusiveIntake {
    /// A writer announces the end of a batch before the start of its next, so it never has two here.
    batches: Vec<WritersBatch>,
    ready: VecDeque<SealedBatch>,
    taken: u64,
}

impl Default for ExclusiveIntake {
    /// With room for what one writer needs, and no more: there may be thousands of these.
    fn default() -> Self {
        Self { batches: Vec::with_capacity(1), ready: VecDeque::with_capacity(1), taken: 0 }
    }
}

impl ExclusiveIntake {
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// What [`Self::taken`] will be once all that has been cut or sealed so far is taken.
    pub fn next_serial(&self) -> u64 {
        self.taken + self.ready.len() as u64
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Asks for what it has of its first writer.
    #[inline]
    pub fn prefetch(&self) {
        prefetch::value(self.batches.as_ptr());
        prefetch::value(self.ready.as_slices().0.as_ptr());
    }

    /// For batches that are about to be cut.
    pub fn prefetch_batches(&self, pool: &LocalPool) {
        for batch in self.batches.iter().filter(|batch| matches!(batch.phase, Phase::Open { .. })) {
            pool.prefetch_head(batch.head);
            prefetch::value(batch.handshake.gate(batch.partition));
        }
    }

    #[inline]
    pub fn take(&mut self) -> Option<SealedBatch> {
        self.ready.pop_front().inspect(|_| self.taken += 1)
    }

    pub fn note(&mut self, Announcement { head, event }: Announcement, pool: &Rc<LocalPool>, opened_at: Instant) {
        if event == Event::Opened {
            let handshake = pool.side_data(head).handshake.replace(None).expect("a writer leaves its handshake");
            let (phase, partition) = (Phase::Open { since: opened_at }, pool.slab(head).serial.load(Relaxed));
            pool.hold(head, false);
            return self.batches.push(WritersBatch {
                head,
                handshake,
                partition,
                phase,
                taken: Size::default(),
                signal: None,
            });
        }
        let position = self.batches.iter().position(|batch| batch.head == head).expect("it was announced as open");
        self.ready.extend(self.batches.remove(position).finish(pool, opened_at));
    }

    /// When the oldest batch that has not been cut opened.
    pub fn open_since(&self) -> Option<Instant> {
        self.batches.iter().find_map(|batch| if let Phase::Open { since } = batch.phase { Some(since) } else { None })
    }

    /// When each batch opened that has not been cut, and how many of its bytes are published.
    pub fn open_batches(&self, pool: &LocalPool) -> impl Iterator<Item = (Instant, usize)> {
        self.batches.iter().filter_map(|batch| match batch.phase {
            Phase::Open { since } => Some((since, batch.published(pool).bytes())),
            _ => None,
        })
    }

    pub fn has_cut_batches(&self) -> bool {
        self.batches.iter().any(|batch| matches!(batch.phase, Phase::Cut { .. } | Phase::Leaving))
    }

    /// When each batch was cut whose writer may never answer.
    pub fn cut_times(&self) -> impl Iterator<Item = Instant> {
        self.batches.iter().filter_map(|batch| if let Phase::Cut { at } = batch.phase { Some(at) } else { None })
    }

    /// The fence whose heavy half [`Self::revoke`] needs, if there is any writer.
    pub fn fence(&self) -> Option<AsymmetricFence> {
        self.batches.first().map(|batch| batch.handshake.fence)
    }

    /// Cuts the open batches that are due by the time at which they opened, and says whether there were any. It also
    /// takes the stragglers of earlier cuts.
    pub fn cut(&mut self, is_due: impl Fn(Instant) -> bool, pool: &Rc<LocalPool>, now: Instant) -> bool {
        let mut has_cut = false;
        for batch in &mut self.batches {
            let (head, partition, was_open) = (batch.head, batch.partition, matches!(batch.phase, Phase::Open { .. }));
            match batch.phase {
                Phase::Open { since } if !is_due(since) => continue,
                // If the writer has just ended it, its announcement is on the way.
                Phase::Open { .. } => _ = batch.handshake.change(partition, State::Open { head }, State::Cut { head }),
                _ => {}
            }
            self.ready.extend(batch.take_up_to(batch.published(pool), false, pool, now));
            if was_open {
                (batch.phase, has_cut) = (Phase::Cut { at: now }, true);
            }
        }
        has_cut
    }

    /// Takes back the slabs of cut batches whose writers are not in them.
    pub fn revoke(&mut self, revocation: Revocation, pool: &Rc<LocalPool>, now: Instant) {
        let mut position = 0;
        while let Some(batch) = self.batches.get_mut(position) {
            position += 1;
            match batch.phase {
                Phase::Cut { at } if at <= revocation.cut_by => {}
                Phase::Leaving if revocation.is_closing => {}
                _ => continue,
            }
            let (cut, handshake, partition) = (State::Cut { head: batch.head }, &batch.handshake, batch.partition);
            if revocation.is_fenced
                && !handshake.is_inside(partition)
                && handshake.change(partition, cut, State::Revoked)
            {
                position -= 1;
                self.ready.extend(self.batches.remove(position).finish(pool, now));
            } else if revocation.is_closing {
                let published = batch.published(pool);
                let is_shut = handshake.change(partition, cut, State::Shut { records: published.records() });
                // Otherwise the writer has ended the batch, and counts on all of it being taken.
                let end = if is_shut { published } else { batch.published(pool) };
                self.ready.extend(batch.take_up_to(end, false, pool, now));
                batch.phase = Phase::Drained;
            } else {
                batch.phase = if revocation.is_fenced { Phase::Leaving } else { Phase::Cut { at: now } };
            }
        }
    }
}

impl WritersBatch {
    /// Acquire pairs with the writer's commit, and so makes the records' bytes visible.
    fn published(&self, pool: &LocalPool) -> Size {
        Size(pool.slab(self.head).head.size.load(Acquire))
    }

    /// For a batch that its writer will never touch again.
    fn finish(mut self, pool: &Rc<LocalPool>, now: Instant) -> Option<SealedBatch> {
        let rest = self.take_up_to(self.published(pool), true, pool, now);
        if pool.slab(self.head).head.commits.load(Relaxed) & flag::TRACKED != 0 {
            pool.side_data(self.head).renew_signal();
        }
        // SAFETY: this is the hold that was taken for the writer.
        unsafe { pool.release(self.head, false) };
        rest
    }

    /// The records from those taken so far up to `end`, which must have been published.
    fn take_up_to(&mut self, end: Size, is_finished: bool, pool: &Rc<LocalPool>, now: Instant) -> Option<SealedBatch> {
        if end == self.taken || self.phase == Phase::Drained {
            return None;
        }
        let (start, slab) = (std::mem::replace(&mut self.taken, end), pool.slab(self.head));
        let (flags, max) = (slab.head.commits.load(Acquire), slab.head.max_timestamp.load(Acquire) as i64);
        let tracking = (flags & flag::TRACKED != 0).then(|| {
            // SAFETY: only `finish` renews the signal, on this thread.
            let signal = self.signal.take().unwrap_or_else(|| unsafe { pool.side_data(self.head).signal() });
            self.signal = (!is_finished).then(Signal::new);
            Tracking { signal, rest: self.signal.clone().map(|next| (end.records(), next)) }
        });
        let is_being_read = !is_finished && self.handshake.is_checksummed;
        Some(SealedBatch {
            // SAFETY: the records are published, each is taken once, and we hold the batch for its writer.
            payload: unsafe { Payload::new(pool.clone(), self.head, start.bytes()..end.bytes(), flags, is_being_read) },
            opened_at: if let Phase::Open { since } = self.phase { since } else { now },
            records: end.records() - start.records(),
            needs_rewrite: start.records() > 0 || slab.latest_record().load(Relaxed) >= end.records().into(),
            timestamps: Timestamps { base: slab.tail.base_timestamp(), max },
            opened_empty: false,
            tracking,
        })
    }
}
