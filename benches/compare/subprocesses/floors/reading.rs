//! The least that reading can cost: the kernel's copy with the CRC, and the codec's share.

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{ApiKey, FetchRequest, FetchResponse, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use kafka_protocol::records::RecordBatchDecoder;
use rustix::event::{PollFd, PollFlags, poll};

use super::wire::{self, BATCH_HEADER_BYTES};
use crate::driver::{Job, Outcome, serve};

const FETCH_VERSION: i16 = 4;
const CORRELATION_BYTES: usize = 4;

/// Asks for the same MiB again and again, receives it into one buffer, and checksums that.
pub fn bare_receive_loop(job: &Job) {
    let partition = FetchPartition::default().with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default().with_topic(StrBytes::from_string(job.stored().topic.clone()).into());
    let header =
        RequestHeader::default().with_request_api_key(ApiKey::Fetch as i16).with_request_api_version(FETCH_VERSION);
    let mut body = Vec::new();
    header.encode(&mut body, FetchRequest::header_version(FETCH_VERSION)).unwrap();
    let request = FetchRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
    request.encode(&mut body, FETCH_VERSION).unwrap();
    let frame = [&(body.len() as u32).to_be_bytes(), &body[..]].concat();

    let (mut socket, mut reply) = (TcpStream::connect(&job.bootstrap).unwrap(), Vec::new());
    socket.set_nodelay(true).unwrap();
    let mut fetch = |reply: &mut Vec<u8>| {
        let mut length = [0; 4];
        socket.write_all(&frame).and_then(|()| socket.read_exact(&mut length)).unwrap();
        reply.resize(u32::from_be_bytes(length) as usize, 0);
        receive_once_gathered(&socket, reply);
    };
    fetch(&mut reply);
    let mut first =
        FetchResponse::decode(&mut Bytes::copy_from_slice(&reply[CORRELATION_BYTES..]), FETCH_VERSION).unwrap();
    let batches = RecordBatchDecoder::decode_all(first.responses[0].partitions[0].records.as_mut().unwrap()).unwrap();
    let per_reply = batches.into_iter().map(|batch| batch.records.len() as u64).sum::<u64>();
    serve(|span| {
        let (end, mut outcome) = (Instant::now() + span.length, Outcome::default());
        while Instant::now() < end {
            fetch(&mut reply);
            black_box(crate::crc::append(0, &reply));
            outcome.records += per_reply;
        }
        outcome
    });
}

/// Fills `reply`, and is not woken for each piece that comes. That takes a quarter less CPU than `read_exact` does.
fn receive_once_gathered(mut socket: &TcpStream, mut reply: &mut [u8]) {
    let fd = socket.as_raw_fd();
    let wake_at = |bytes: usize| {
        let bytes = bytes as libc::c_int;
        // SAFETY: the value is valid for its length, and is only read during the call.
        unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_RCVLOWAT, (&raw const bytes).cast(), 4) }
    };
    while !reply.is_empty() {
        assert_eq!(wake_at(reply.len()), 0);
        poll(&mut [PollFd::new(socket, PollFlags::IN)], None).unwrap();
        let count = socket.read(reply).unwrap();
        assert!(count > 0, "the broker has closed the connection");
        reply = &mut reply[count..];
    }
    assert_eq!(wake_at(1), 0);
}

/// Decompresses ready-made batches into one reused buffer, with one reused context.
pub fn decompression_alone(job: &Job) {
    let ((batches, per_batch), is_lz4) = (wire::ready_made_batches(job), job.codec == "lz4");
    let compress = |batch: &Bytes| -> Vec<Vec<u8>> {
        let plain = &batch[BATCH_HEADER_BYTES..];
        if is_lz4 {
            plain.chunks(64 << 10).map(lz4_flex::compress).collect()
        } else {
            vec![zstd::bulk::compress(plain, 3).unwrap()]
        }
    };
    let (compressed, mut out) = (batches.iter().map(compress).collect::<Vec<_>>(), vec![0; 2 * batches[0].len()]);
    let mut zstd = zstd::bulk::Decompressor::new().unwrap();
    serve(|span| {
        let (end, mut outcome) = (Instant::now() + span.length, Outcome::default());
        for blocks in compressed.iter().cycle().take_while(|_| Instant::now() < end) {
            black_box(blocks.iter().fold(0, |at, block| match is_lz4 {
                true => at + lz4_flex::decompress_into(block, &mut out[at..]).unwrap(),
                false => at + zstd.decompress_to_buffer(block, &mut out[at..]).unwrap(),
            }));
            outcome.records += per_batch;
        }
        outcome
    });
}
