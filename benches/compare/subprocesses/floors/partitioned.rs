//! The leanest producer of keyed records: one thread, and a buffer of a fixed size for each partition. It has no
//! atomics, no clock and no sequences, so a batch leaves only when it is full.

use std::io::IoSlice;
use std::iter;

use bytes::Bytes;
use kafka_protocol::records::RecordBatchDecoder;
use memmap2::{Advice, MmapMut};

use super::batch::{Output, complete_header};
use super::wire::{self, BATCH_HEADER_BYTES, Connection, PARTITION_HEADER_BYTES};
use crate::driver::Job;
use crate::murmur2::java_hash;
use crate::prefetch;

/// For all open batches. With 10,000 partitions, it is slower with twice as much, and no faster with less.
const OPEN_BYTES: usize = 16 << 20;
const BUFFER_BYTES_MAX: usize = 256 << 10;
const REQUEST_BYTES: usize = 1 << 20;
/// More than a record takes beyond its key and value.
const RECORD_OVERHEAD: usize = 24;

/// A batch's place in the memory, with the headers that go before it.
#[derive(Clone, Copy)]
struct Batch {
    start: u32,
    end: u32,
    records: u32,
    /// The partition's last batch is in the next request, which can take only one.
    is_behind_another: bool,
}

impl Batch {
    fn empty(start: u32, is_behind_another: bool) -> Batch {
        let end = start + (PARTITION_HEADER_BYTES + BATCH_HEADER_BYTES) as u32;
        Batch { start, end, records: 0, is_behind_another }
    }

    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub struct PartitionedProducer {
    memory: MmapMut,
    buffer_bytes: usize,
    /// By partition.
    open: Vec<Batch>,
    /// Each with its partition. They make the next request.
    full: Vec<(u32, Batch)>,
    /// Where the unused buffers start.
    spare: Vec<u32>,
    /// Some batch, for the fields that all have alike.
    model: Bytes,
    is_checked: bool,
    topic: String,
    connection: Connection,
}

impl PartitionedProducer {
    pub fn new(job: &Job) -> PartitionedProducer {
        let buffer_bytes = (OPEN_BYTES / job.partitions).min(BUFFER_BYTES_MAX).next_multiple_of(64);
        let buffers = job.partitions + REQUEST_BYTES / buffer_bytes;
        let memory = MmapMut::map_anon(buffers * buffer_bytes).unwrap();
        let _ = memory.advise(Advice::HugePage);
        let mut starts = (0..buffers).map(|nth| (nth * buffer_bytes) as u32);
        PartitionedProducer {
            memory,
            buffer_bytes,
            open: starts.by_ref().take(job.partitions).map(|start| Batch::empty(start, false)).collect(),
            full: Vec::new(),
            spare: starts.collect(),
            model: wire::batch(&mut job.records(0), 1),
            is_checked: false,
            topic: job.topic.clone(),
            connection: Connection::open(job),
        }
    }

    #[inline(always)]
    pub fn send(&mut self, key: &[u8], value: &[u8]) {
        let (partition, bytes) = (self.partition_of(key), key.len() + value.len());
        if self.open[partition].range().len() + bytes + RECORD_OVERHEAD > self.buffer_bytes {
            self.seal(partition);
        }
        let batch = &mut self.open[partition];
        let mut out = Output { bytes: &mut self.memory, end: batch.end as usize };
        out.put_record(batch.records as usize, Some(key), value);
        (batch.end, batch.records) = (out.end as u32, batch.records + 1);
        let room = self.buffer_bytes - batch.range().len();
        prefetch::after_record(self.memory.as_ptr().wrapping_add(batch.end as usize), bytes, room, self.buffer_bytes);
    }

    /// Sends every record, and waits for the replies.
    pub fn flush(&mut self) {
        for partition in 0..self.open.len() {
            if self.open[partition].records > 0 {
                self.seal(partition);
            }
        }
        self.send_request();
        self.connection.flush();
    }

    #[inline(always)]
    fn partition_of(&self, key: &[u8]) -> usize {
        (java_hash(key) % self.open.len() as u32) as usize
    }

    #[inline(never)]
    fn seal(&mut self, partition: usize) {
        if self.open[partition].is_behind_another || self.spare.is_empty() {
            self.send_request();
        }
        let next = Batch::empty(self.spare.pop().unwrap(), true);
        self.full.push((partition as u32, std::mem::replace(&mut self.open[partition], next)));
    }

    /// A blocking write leaves the buffers free.
    fn send_request(&mut self) {
        for (nth, &(partition, batch)) in self.full.iter().enumerate() {
            if let Some((_, next)) = self.full.get(nth + 1) {
                prefetch::to_read(&self.memory[next.start as usize], next.range().len().min(4096));
            }
            let (before, bytes) = self.memory[batch.range()].split_first_chunk_mut().unwrap();
            *before = wire::partition_header(partition, bytes.len());
            bytes[..BATCH_HEADER_BYTES].copy_from_slice(&self.model[..BATCH_HEADER_BYTES]);
            complete_header(bytes, batch.records);
        }
        if !std::mem::replace(&mut self.is_checked, true) {
            self.check_batches();
        }
        let batches = self.full.iter().map(|(_, batch)| &self.memory[batch.range()]);
        let before = wire::frame_before(&self.topic, batches.len(), batches.clone().map(<[u8]>::len).sum());
        self.connection.send(&mut Vec::from_iter(iter::once(&before[..]).chain(batches).map(IoSlice::new)));
        for (partition, batch) in self.full.drain(..) {
            self.open[partition as usize].is_behind_another = false;
            self.spare.push(batch.start);
        }
    }

    /// The discarding broker reads neither the records nor the CRC.
    fn check_batches(&self) {
        for &(partition, batch) in &self.full {
            let mut bytes = Bytes::copy_from_slice(&self.memory[batch.range()][PARTITION_HEADER_BYTES..]);
            let records = RecordBatchDecoder::decode(&mut bytes).unwrap().records;
            assert!(bytes.is_empty() && records.len() == batch.records as usize);
            assert!(records.iter().all(|it| self.partition_of(it.key.as_ref().unwrap()) == partition as usize));
        }
    }
}
