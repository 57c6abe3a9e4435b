//! The least that a workload can cost: the kernel's share, the codec's, the serializer's, and a whole producer's.

mod batch;
mod disk;
mod partitioned;
mod reading;
mod wire;

use std::hint::black_box;
use std::io::IoSlice;
use std::time::Instant;

use batch::ReusedBatch;
pub use disk::{bare_disk_reads, bare_disk_writes, drop_from_cache};
use partitioned::PartitionedProducer;
pub use reading::{bare_receive_loop, decompression_alone};
use wire::{BATCH_HEADER_BYTES, Connection};

use super::events;
use crate::driver::{Job, Outcome, RUN, Sender, repeat_runs, serve, steady};

/// Encodes, checksums and sends, on one thread. A blocking write leaves the batch free, so one buffer is enough.
pub fn encode_and_send(job: &Job) {
    /// Nearly the most that a broker takes by default. Smaller requests cost more, in system calls and wake-ups.
    const BATCH_BYTES: usize = 960 << 10;
    let per_batch = job.records_per_batch(BATCH_BYTES);
    let mut batch = ReusedBatch::new(job.records(0), per_batch);
    let (before, after) = wire::frame_around(&job.topic, batch.refill());
    let mut connection = Connection::open(job);
    serve(|span| {
        let (end, mut outcome) = (Instant::now() + span.length, Outcome::default());
        while Instant::now() < end {
            connection.send(&mut [&before, batch.refill(), &after].map(IoSlice::new));
            outcome.records += per_batch as u64;
        }
        connection.flush();
        outcome
    });
}

/// As [`encode_and_send`], but each record goes to the partition of its key.
pub fn partition_and_send(job: &Job) {
    let (mut producer, mut source) = (PartitionedProducer::new(job), job.records(0));
    serve(|span| {
        let records = repeat_runs(span.length, || {
            source.by_ref().take(RUN).for_each(|(key, value)| producer.send(key.expect("this floor needs keys"), value))
        });
        producer.flush();
        Outcome { records, ..Outcome::default() }
    });
}

/// Writes ready-made requests of about 1 MiB.
pub fn bare_loop(job: &Job) {
    const BATCHES_PER_REQUEST: usize = 4;
    let (batches, per_batch) = wire::ready_made_batches(job);
    let frames: Vec<_> = batches.chunks(BATCHES_PER_REQUEST).map(|some| wire::frame(&job.topic, some)).collect();
    let mut connection = Connection::open(job);
    serve(|span| {
        let (end, mut outcome) = (Instant::now() + span.length, Outcome::default());
        for frame in frames.iter().cycle().take_while(|_| Instant::now() < end) {
            connection.send(&mut [IoSlice::new(frame)]);
            outcome.records += BATCHES_PER_REQUEST as u64 * per_batch;
        }
        connection.flush();
        outcome
    });
}

/// Times a call that puts each value behind the last, in as much memory as two batches of a steady flow take.
pub fn bare_copy(job: &Job) {
    const BUFFER_BYTES: usize = 128 << 10;
    struct Copier(Vec<u8>);
    impl Sender for Copier {
        fn send(&mut self, _key: Option<&'static [u8]>, value: &'static [u8]) {
            if self.0.len() + value.len() > BUFFER_BYTES {
                self.0.clear();
            }
            black_box(&mut self.0).extend_from_slice(value);
        }
    }
    let mut copier = Copier(Vec::with_capacity(BUFFER_BYTES));
    serve(|span| steady(job, &mut copier, || {}, span));
}

/// Compresses the records of ready-made batches into one reused buffer, with one reused context.
pub fn codec_alone(job: &Job) {
    /// Kafka's LZ4 frames have independent blocks, and its own client makes them this long.
    const LZ4_BLOCK_BYTES: usize = 64 << 10;
    let (batches, per_batch) = wire::ready_made_batches(job);
    let mut out = vec![0; 2 * batches[0].len()];
    let mut zstd = zstd::bulk::Compressor::new(3).unwrap();
    let mut compress = |plain: &[u8]| match job.codec.as_str() {
        "lz4" => plain.chunks(LZ4_BLOCK_BYTES).map(|block| lz4_flex::compress_into(block, &mut out).unwrap()).sum(),
        "zstd" => zstd.compress_to_buffer(plain, &mut out[..]).unwrap(),
        other => panic!("no floor for the codec {other}"),
    };
    serve(|span| {
        let (end, mut outcome) = (Instant::now() + span.length, Outcome::default());
        for batch in batches.iter().cycle().take_while(|_| Instant::now() < end) {
            black_box(compress(&batch[BATCH_HEADER_BYTES..]));
            outcome.records += per_batch;
        }
        outcome
    });
}

/// Serializes each event into one reused buffer.
pub fn serde_json_alone(job: &Job) {
    let (events, mut out) = (events::parse(job), Vec::new());
    serve(|span| {
        events::flood(&events, span, |event| {
            out.clear();
            serde_json::to_writer(&mut out, event).unwrap();
            black_box(&out);
        })
    });
}
