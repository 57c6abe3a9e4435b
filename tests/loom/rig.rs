use std::sync::Arc;
use std::time::Instant;

use bytes::BufMut;
use loom::cell::UnsafeCell;
use loom::sync::Notify;

use crate::accumulator::SLAB_BYTES;
use crate::accumulator::{Claim, ClaimError, ClaimRequest, Intake, PartitionQueue, Pool, ReservedSlabs};
use crate::protocol::batch::{RawRecords, RecordFields};
use crate::runtime::Spans;
use crate::runtime::sync::{Doorbell, WakeOn};

/// The pool starts at a page and is smaller than one, so an address modulo this is an offset in the pool.
const PAGE_BYTES: usize = 4096;

pub fn model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(test);
}

/// loom cannot see the slabs' bytes, so every access to one is mirrored on a cell that it can see. It then fails the
/// model if two accesses to the same byte are not ordered.
struct Shadow {
    bytes: Vec<UnsafeCell<()>>,
}

// SAFETY: the cells hold nothing; they exist so that loom checks who touches them.
unsafe impl Sync for Shadow {}

/// The senders' side: one partition of one pool.
#[derive(Clone)]
pub struct Writer {
    pub queue: Arc<PartitionQueue>,
    shadow: Arc<Shadow>,
}

/// The shard's side.
pub struct Reader {
    pub pool: Arc<Pool>,
    pub intake: Intake,
    doorbell: Arc<Doorbell>,
    woken: Arc<Notify>,
    shadow: Arc<Shadow>,
    /// Each record's first byte and timestamp, in the order in which they would be sent.
    pub records: Vec<(u8, i64)>,
}

pub fn rig(slabs: usize, batch_bytes: usize) -> (Writer, Reader) {
    let woken = Arc::new(Notify::new());
    let doorbell = Arc::new(Doorbell::new({
        let woken = woken.clone();
        move || woken.notify()
    }));
    let pool = Arc::new(Pool::new(slabs * SLAB_BYTES, doorbell.clone()).unwrap());
    let queue = Arc::new(PartitionQueue::new(pool.clone(), 0, batch_bytes));
    let mut intake = Intake::new(pool.clone());
    intake.add(queue.clone());
    let shadow = Arc::new(Shadow { bytes: (0..slabs * SLAB_BYTES).map(|_| UnsafeCell::new(())).collect() });
    (Writer { queue, shadow: shadow.clone() }, Reader { pool, intake, doorbell, woken, shadow, records: Vec::new() })
}

impl Writer {
    /// Sends a record of `7 + length` bytes whose value repeats `mark`, and whose timestamp is `mark` too.
    pub fn send(&self, mark: u8, length: usize) -> Result<(), ClaimError> {
        self.send_with(mark, length, &mut ReservedSlabs::none(self.queue.pool()))
    }

    pub fn send_with(&self, mark: u8, length: usize, reserved: &mut ReservedSlabs<'_>) -> Result<(), ClaimError> {
        let (fields, mut claim) = self.claim(mark, length, reserved)?;
        let (placement, mut bytes) = (claim.placement, Vec::new());
        fields.put_head(placement, &mut bytes);
        bytes.put_bytes(mark, length);
        fields.put_tail(&mut bytes);
        let mut cursor = claim.cursor();
        for byte in bytes {
            self.shadow.bytes[cursor.chunk_mut().as_mut_ptr() as usize % PAGE_BYTES].with_mut(|_| ());
            cursor.put_u8(byte);
        }
        claim.commit();
        Ok(())
    }

    pub fn claim(
        &self,
        mark: u8,
        length: usize,
        reserved: &mut ReservedSlabs<'_>,
    ) -> Result<(RecordFields<'static>, Claim<'_>), ClaimError> {
        let fields = RecordFields { key: None, value_bytes: Some(length), headers: &[] };
        let request = ClaimRequest { content_bytes: fields.content_bytes(), timestamp: mark.into(), may_open: true };
        Ok((fields, self.queue.claim_in_tail(request).map_or_else(|| self.queue.claim(request, reserved), Ok)?))
    }

    pub fn spawn<T: 'static>(&self, work: impl FnOnce(Self) -> T + 'static) -> loom::thread::JoinHandle<T> {
        let writer = self.clone();
        loom::thread::spawn(move || work(writer))
    }
}

impl Reader {
    /// Reads and frees every batch that is ready.
    pub fn take_ready(&mut self) {
        self.intake.collect();
        while self.intake.next_changed(Instant::now()).is_some() {}
        while let Some(sealed) = self.intake.take(0) {
            sealed.payload.for_each_span(|span| {
                span.iter().for_each(|byte| self.shadow.bytes[byte as *const u8 as usize % PAGE_BYTES].with(|_| ()));
            });
            let mut scratch = Vec::new();
            let before = self.records.len();
            for raw in RawRecords::new(sealed.payload.contiguous(&mut scratch), sealed.timestamps.base) {
                let (record, position) = (raw.decode().unwrap(), self.records.len() - before);
                let value = record.value.unwrap();
                assert!(value.iter().all(|&byte| byte == value[0]), "a torn record");
                assert!(sealed.has_aborted || raw.index as usize == position, "a wrong offset delta");
                assert!(record.timestamp <= sealed.timestamps.max);
                self.records.push((value[0], record.timestamp));
            }
            assert_eq!(sealed.has_aborted, self.records.len() - before < sealed.records as usize);
        }
    }

    /// The shard's loop. A lost wake-up leaves it asleep, which loom reports as a deadlock.
    pub fn run_until(&mut self, wake_on: WakeOn, mut is_done: impl FnMut(&mut Self) -> bool) {
        loop {
            self.doorbell.reset();
            self.take_ready();
            if is_done(self) {
                return;
            }
            if self.doorbell.try_sleep(wake_on) {
                self.woken.wait();
            }
        }
    }

    /// Closes the partition and takes all that it had accepted.
    pub fn drain(&mut self) {
        let end = self.intake.close(0);
        self.run_until(WakeOn::AnyWork, |reader| reader.intake.taken(0) == end);
    }

    /// The records' marks, after checking that each has its own timestamp and that every slab is back.
    pub fn finish(mut self) -> Vec<u8> {
        self.drain();
        assert_eq!(self.pool.used_bytes(), 0);
        assert!(self.records.iter().all(|&(mark, timestamp)| i64::from(mark) == timestamp), "{:?}", self.records);
        self.records.into_iter().map(|(mark, _)| mark).collect()
    }
}

pub fn sorted(mut marks: Vec<u8>) -> Vec<u8> {
    marks.sort_unstable();
    marks
}
