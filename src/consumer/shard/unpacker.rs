//! Checks and decompresses what was fetched, a step at a time, and hands it to the user in order.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::chunk::{Chunk, Run};
use crate::consumer::error::PartitionErrorKind::{self, Corrupt, OldFormat, TooLarge, UnknownCodec};
use crate::consumer::message::{Delivery, Reading, UserInbox};
use crate::consumer::settings::ConsumerSettings;
use crate::protocol::Malformed;
use crate::protocol::batch::fetched::{FetchedBatch, NotABatch, check_records};
use crate::protocol::batch::{DecompressError, Decompressor, HEADER_BYTES};
use crate::runtime::BufferPool;

/// About this many bytes of records are dealt with between two looks at the sockets.
const STEP_BYTES: usize = 256 << 10;
/// To wake the user costs as much as a step does, so while there is more work it is done only after this many.
const STEPS_PER_WAKE: u32 = 8;
/// A batch is first given room to grow by this factor, and then as much again each time that it needs more.
const GROWTH: usize = 4;

enum Job {
    Unpack(Chunk),
    Deliver(Reading, Delivery),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Finished,
    Unfinished,
    NeedsMemory,
}

pub(super) struct Unpacker {
    jobs: VecDeque<Job>,
    user: Arc<UserInbox>,
    steps_since_wake: u32,
    checks_crcs: bool,
    batch_max_bytes: usize,
    decompressor: Decompressor,
    /// Apart from that of the replies, which could otherwise fill the memory that they need to leave it.
    pool: BufferPool,
}

impl Unpacker {
    pub fn new(settings: &ConsumerSettings, pool: BufferPool, user: Arc<UserInbox>) -> Self {
        let ConsumerSettings { checks_crcs, batch_max_bytes, .. } = *settings;
        Self {
            jobs: VecDeque::new(),
            user,
            steps_since_wake: 0,
            checks_crcs,
            batch_max_bytes,
            decompressor: Decompressor::default(),
            pool,
        }
    }

    pub fn push_chunk(&mut self, chunk: Chunk) {
        self.jobs.push_back(Job::Unpack(chunk));
    }

    pub fn push(&mut self, reading: Reading, delivery: Delivery) {
        self.jobs.push_back(Job::Deliver(reading, delivery));
    }

    /// Saves the work on what the user would drop.
    pub fn discard(&mut self, slot: usize) {
        self.jobs.retain(|job| !matches!(job, Job::Unpack(chunk) if chunk.reading.slot == slot));
    }

    pub fn step(&mut self) -> Step {
        let (mut budget, mut step) = (STEP_BYTES, Step::Finished);
        self.steps_since_wake += u32::from(!self.jobs.is_empty());
        while step == Step::Finished
            && let Some(job) = self.jobs.pop_front()
        {
            match job {
                Job::Deliver(reading, delivery) => self.user.deliver(reading, delivery),
                Job::Unpack(mut chunk) => {
                    step = self.unpack(&mut chunk, &mut budget);
                    if step != Step::Finished {
                        self.jobs.push_front(Job::Unpack(chunk));
                    }
                }
            }
        }
        if self.steps_since_wake >= if step == Step::Unfinished { STEPS_PER_WAKE } else { 1 } {
            self.steps_since_wake = 0;
            self.user.wake();
        }
        step
    }

    fn unpack(&mut self, chunk: &mut Chunk, budget: &mut usize) -> Step {
        let mut pending = Pending::default();
        let outcome = self.walk(chunk, &mut pending, budget);
        if !pending.hand_over(chunk, &self.user) && !matches!(outcome, Ok(Step::Unfinished | Step::NeedsMemory)) {
            self.user.deliver(chunk.reading, chunk.progress());
        }
        outcome.unwrap_or_else(|kind| {
            self.user.deliver(chunk.reading, chunk.failure(kind));
            Step::Finished
        })
    }

    fn walk(
        &mut self,
        chunk: &mut Chunk,
        pending: &mut Pending,
        budget: &mut usize,
    ) -> Result<Step, PartitionErrorKind> {
        let bytes = chunk.bytes.clone();
        while let Some(batch) = FetchedBatch::first_of(&bytes[chunk.done..]).map_err(explain)? {
            if *budget == 0 {
                return Ok(Step::Unfinished);
            } else if batch.codec() != 0 && self.pool.used() > self.pool.capacity() / 2 {
                return Ok(Step::NeedsMemory);
            } else if batch.len() > self.batch_max_bytes {
                return Err(TooLarge(self.batch_max_bytes));
            } else if self.checks_crcs && !batch.has_right_crc() {
                return Err(Corrupt("its CRC is wrong"));
            } else if chunk.done == 0 && chunk.claimed_end().is_none() && batch.next_offset() <= chunk.position.offset {
                return Err(Corrupt("it ends before the offset that was asked for"));
            }
            *budget = budget.saturating_sub(batch.len());
            let wanted_delta = chunk.position.offset.saturating_sub(batch.base_offset());
            let check =
                |records| check_records(records, batch.count(), wanted_delta).map_err(|Malformed(it)| Corrupt(it));
            if !chunk.shows(batch) {
                pending.hand_over(chunk, &self.user);
                chunk.pass(batch);
            } else if batch.codec() == 0 {
                let (skipped, records) = check(batch.payload())?;
                if skipped > 0 {
                    pending.hand_over(chunk, &self.user);
                }
                pending.0.get_or_insert((chunk.done, skipped, 0)).2 += records;
                chunk.pass(batch);
            } else {
                pending.hand_over(chunk, &self.user);
                let plain = self.decompress(batch)?;
                *budget = budget.saturating_sub(plain.len());
                let (skipped, records) = check(&plain[HEADER_BYTES..])?;
                chunk.pass(batch);
                self.user.deliver(chunk.reading, chunk.deliver(Run { bytes: plain.clone(), skipped, records }));
            }
        }
        Ok(Step::Finished)
    }

    /// The same batch, as it would be if it had not been compressed.
    fn decompress(&mut self, batch: FetchedBatch<'_>) -> Result<Bytes, PartitionErrorKind> {
        let (limit, mut wanted) = (self.batch_max_bytes, batch.len());
        loop {
            let mut buffer = self.pool.take_at_least(wanted.saturating_mul(GROWTH).min(limit));
            let room = buffer.room();
            wanted = room.len().min(limit);
            let (header, records) = room[..wanted].split_at_mut(HEADER_BYTES);
            match self.decompressor.decompress(batch.codec(), batch.payload(), records) {
                Ok(length) => {
                    header.copy_from_slice(&batch.plain_header(length));
                    buffer.advance(HEADER_BYTES + length);
                    self.pool.shrink(&mut buffer, HEADER_BYTES + length);
                    return Ok(buffer.freeze());
                }
                Err(DecompressError::OutputFull) if wanted < limit => {}
                Err(DecompressError::OutputFull) => return Err(TooLarge(limit)),
                Err(DecompressError::Corrupt) => return Err(Corrupt("it does not decompress")),
                Err(DecompressError::UnknownCodec) => return Err(UnknownCodec(batch.codec())),
            }
        }
    }
}

/// The plain batches that lie just behind a chunk's cursor: where they start, the bytes of records to skip there, and
/// how many records follow.
#[derive(Default)]
struct Pending(Option<(usize, usize, usize)>);

impl Pending {
    /// Returns whether there were any.
    fn hand_over(&mut self, chunk: &Chunk, user: &UserInbox) -> bool {
        let Some((start, skipped, records)) = self.0.take() else { return false };
        user.deliver(
            chunk.reading,
            chunk.deliver(Run { bytes: chunk.bytes.slice(start..chunk.done), skipped, records }),
        );
        true
    }
}

fn explain(error: NotABatch) -> PartitionErrorKind {
    match error {
        NotABatch::OtherFormat { magic: magic @ ..2, .. } => OldFormat(magic),
        NotABatch::OtherFormat { .. } => Corrupt("its format is unknown"),
        NotABatch::TooShort => Corrupt("it is shorter than its header"),
    }
}
