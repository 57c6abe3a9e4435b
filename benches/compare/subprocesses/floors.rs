//! The least that a workload can cost: the kernel's share, and the codec's. Batches are encoded before the clock
//! starts.

use std::hint::black_box;
use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ApiKey, ProduceRequest, RequestHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType};

use crate::driver::{Job, Outcome, serve};

const BATCHES: usize = 16;
const BATCHES_PER_REQUEST: usize = 4;
const BATCH_HEADER_BYTES: usize = 61;
const IN_FLIGHT: usize = 5;
const PRODUCE_VERSION: i16 = 9;

/// Full batches of the job's records, and how many each holds. They have no producer id, so they can be sent again.
fn batches(job: &Job) -> (Vec<Bytes>, u64) {
    let per_batch = job.records_per_batch(job.memory.expect("a floor needs a batch size").0);
    let mut source = job.records(0);
    let mut batch = || {
        let record = |(index, (key, value)): (i32, (Option<_>, _))| Record {
            transactional: false,
            control: false,
            delete_horizon: false,
            partition_leader_epoch: -1,
            producer_id: -1,
            producer_epoch: -1,
            timestamp_type: TimestampType::Creation,
            offset: index.into(),
            sequence: index - 1,
            timestamp: 0,
            key: key.map(Bytes::from_static),
            value: Some(Bytes::from_static(value)),
            headers: Default::default(),
        };
        let records: Vec<Record> = (0..per_batch as i32).zip(&mut source).map(record).collect();
        let mut bytes = bytes::BytesMut::new();
        let options = RecordEncodeOptions { version: 2, compression: Compression::None };
        RecordBatchEncoder::encode(&mut bytes, &records, &options).unwrap();
        bytes.freeze()
    };
    ((0..BATCHES).map(|_| batch()).collect(), per_batch as u64)
}

fn request_frame(topic: &str, batches: &[Bytes]) -> Vec<u8> {
    let partition = |(index, batch): (i32, &Bytes)| {
        PartitionProduceData::default().with_index(index).with_records(Some(batch.clone()))
    };
    let topic = TopicProduceData::default()
        .with_name(StrBytes::from_string(topic.to_owned()).into())
        .with_partition_data((0..).zip(batches).map(partition).collect());
    let header = RequestHeader::default().with_request_api_key(ApiKey::Produce as i16);
    let mut body = Vec::new();
    (header.with_request_api_version(PRODUCE_VERSION))
        .encode(&mut body, ProduceRequest::header_version(PRODUCE_VERSION))
        .unwrap();
    let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(30_000).with_topic_data(vec![topic]);
    request.encode(&mut body, PRODUCE_VERSION).unwrap();
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
}

/// Writes requests of about 1 MiB with blocking calls on one thread, and reads the replies without looking at them.
pub fn bare_loop(job: &Job) {
    let (batches, per_batch) = batches(job);
    let frames: Vec<_> = batches.chunks(BATCHES_PER_REQUEST).map(|some| request_frame(&job.topic, some)).collect();
    let socket = TcpStream::connect(&job.bootstrap).unwrap();
    socket.set_nodelay(true).unwrap();
    let (mut replies, mut reply) = (BufReader::new(&socket), Vec::new());
    let mut skip_reply = || {
        let mut length = [0; 4];
        replies.read_exact(&mut length).unwrap();
        reply.resize(u32::from_be_bytes(length) as usize, 0);
        replies.read_exact(&mut reply).unwrap();
    };
    serve(|span| {
        let (end, mut sent) = (Instant::now() + span.length, 0);
        for frame in frames.iter().cycle().take_while(|_| Instant::now() < end) {
            if sent >= IN_FLIGHT {
                skip_reply();
            }
            (&socket).write_all(frame).unwrap();
            sent += 1;
        }
        (0..sent.min(IN_FLIGHT)).for_each(|_| skip_reply());
        Outcome { records: (sent * BATCHES_PER_REQUEST) as u64 * per_batch, timings: Vec::new() }
    });
}

/// Compresses the records of each batch into one reused buffer, with one reused context.
pub fn codec_alone(job: &Job) {
    /// Kafka's LZ4 frames have independent blocks, and its own client makes them this long.
    const LZ4_BLOCK_BYTES: usize = 64 << 10;
    let (batches, per_batch) = batches(job);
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
