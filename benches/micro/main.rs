//! The parts of the data path, each by itself: `cargo bench --bench micro`.
//!
//! They are private to the library, so its files are compiled into this program.

#![allow(dead_code, unused_imports, missing_docs, missing_debug_implementations)]

#[path = "../../src/accumulator/mod.rs"]
mod accumulator;
#[path = "../../src/crc/mod.rs"]
mod crc;
#[path = "../../src/prefetch/mod.rs"]
mod prefetch;
#[path = "../../src/protocol/mod.rs"]
mod protocol;

#[path = "../../src/runtime"]
mod runtime {
    mod frame;
    mod instant;
    pub mod pages;
    pub mod process;
    pub mod sync;
    pub mod table;

    pub(crate) use frame::{Frame, Spans};
    pub(crate) use instant::{Instant, earliest};
}

mod partition;

use std::hint::black_box;
use std::time::{Duration, Instant};

use accumulator::ExclusiveWriter;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use partition::{BATCH_BYTES, Partition, send};
use protocol::batch::{BatchHeader, Codec, Compression, Compressor};
use runtime::Spans;

const VALUE: [u8; 100] = [7; 100];
/// As many as the pool holds with room to spare.
const RECORDS_PER_FILL: u64 = 60_000;

/// The time for each record, with all senders at work on one partition: in one shared batch, or each in its own.
fn claim_and_commit(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("claim_and_commit");
    group.throughput(Throughput::Elements(RECORDS_PER_FILL));
    for (kind, senders) in ["shared", "exclusive"].into_iter().flat_map(|kind| [1, 2, 4].map(|senders| (kind, senders)))
    {
        let mut partition = Partition::new();
        let mut fill = || {
            let (queues, start) = (&partition.queues, Instant::now());
            let write = || {
                let (mut writer, records) = (ExclusiveWriter::new(queues.clone()), 0..RECORDS_PER_FILL / senders);
                match kind {
                    "shared" => records.for_each(|_| send(queues, &mut &**queues, black_box(&VALUE))),
                    _ => records.for_each(|_| send(queues, &mut writer, black_box(&VALUE))),
                }
            };
            std::thread::scope(|scope| (0..senders).for_each(|_| _ = scope.spawn(write)));
            let elapsed = start.elapsed();
            partition.seal_and_take().for_each(drop);
            elapsed
        };
        group.bench_function(format!("{senders}_{kind}"), |b| b.iter_custom(|fills| (0..fills).map(|_| fill()).sum()));
    }
}

/// From an open batch to one that is ready to send: sealed, taken, checksummed and freed.
fn seal(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("seal");
    for records in [1, 2_000] {
        let mut partition = Partition::new();
        let mut seal_one = || -> Duration {
            (0..records).for_each(|_| send(&partition.queues, &mut &*partition.queues, &VALUE));
            let start = Instant::now();
            for mut sealed in partition.seal_and_take() {
                let (records, timestamps) = (sealed.records, sealed.timestamps);
                let header =
                    BatchHeader { codec: Codec::None, records, timestamps, sequence: None, transactional: false };
                black_box(header.encode(sealed.payload.len(), |crc| sealed.payload.continue_crc(crc)));
            }
            start.elapsed()
        };
        group.bench_function(format!("{records}_records"), |b| {
            b.iter_custom(|count| (0..count).map(|_| seal_one()).sum())
        });
    }
}

fn codecs(criterion: &mut Criterion) {
    let (mut rng, mut json) = (fastrand::Rng::with_seed(1), String::new());
    while json.len() < BATCH_BYTES {
        let (user, event, cents) = (rng.u32(..100_000), ["view", "search", "checkout"][rng.usize(..3)], rng.u16(..));
        json += &format!(r#"{{"user":{user},"event":"{event}","cents":{cents},"session":"{:x}"}}"#, rng.u64(..));
    }
    let mut group = criterion.benchmark_group("compress_json");
    group.throughput(Throughput::Bytes(json.len() as u64));
    for compression in
        [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::ZstdLevel(1), Compression::Zstd]
    {
        let mut compressor = Compressor::default();
        let mut compress = || compressor.compress(compression, json.as_bytes()).expect("JSON shrinks").1.len();
        group.bench_function(format!("{compression:?}"), |b| b.iter(&mut compress));
    }
}

criterion_group!(benches, claim_and_commit, seal, codecs);
criterion_main!(benches);
