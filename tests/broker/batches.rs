//! What Produce takes, refuses and keeps.

use std::io::{Read, Write};

use bytes::Bytes;
use kafka_protocol::records::Compression;
use kafring::broker::{Broker, TopicConfig};

use super::client::code::*;
use super::client::*;

const HEADER: usize = 61;

/// Changes a batch, and makes its length and CRC right again.
fn edited(batch: Batch, edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Bytes::from(batch).to_vec();
    edit(&mut bytes);
    let (length, crc) = (bytes.len() as u32 - 12, crc32c::crc32c(&bytes[21..]));
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    bytes
}

fn recoded(batch: Batch, codec: u8, code: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
    edited(batch, |bytes| {
        let records = bytes.split_off(HEADER);
        bytes.extend(code(&records));
        bytes[22] = codec;
    })
}

fn with_wrong_crc() -> Vec<u8> {
    let mut bytes = Bytes::from(Batch::of("a")).to_vec();
    bytes[17] ^= 1;
    bytes
}

#[test]
fn every_version_appends() {
    let (broker, mut client) = start(Broker::builder());
    let mut request = produce_one(Batch::of("ab"));
    request.topic_data[0].topic_id = client.topic(TOPIC).topic_id;
    for version in 3..=13 {
        let answer = client.produce_at(&request, version);
        assert_eq!((answer.error_code, answer.base_offset), (0, i64::from(version - 3) * 2));
    }
    assert_eq!(text(broker.records(TOPIC, 0)), "ab".repeat(11));
}

#[test]
fn every_codec_is_read_back() {
    let (broker, mut client) = start(Broker::builder());
    let values = "0123456789".repeat(1000);
    for codec in [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        client.produce(Batch::of(&values).compressed(codec)).unwrap();
    }
    client
        .produce(recoded(Batch::of(&values), 2, |plain| snap::raw::Encoder::new().compress_vec(plain).unwrap()))
        .unwrap();
    assert_eq!(text(broker.records(TOPIC, 0)), values.repeat(6));
}

#[test]
fn nulls_timestamps_and_repeated_headers_are_kept() {
    let (broker, mut client) = start(Broker::builder());
    let mut batch = Batch::of("ab");
    (batch.0[0].key, batch.0[0].value, batch.0[0].timestamp) = (Some(Bytes::new()), None, 5000);
    batch.0[1].headers.extend([("h".into(), Some(Bytes::from("1"))), ("X".into(), None)]);
    // The encoder cannot repeat a name, so rename the last header.
    client.produce(edited(batch, |bytes| *bytes.iter_mut().rfind(|byte| **byte == b'X').unwrap() = b'h')).unwrap();

    let [first, second] = &broker.records(TOPIC, 0)[..] else { panic!("expected two records") };
    assert_eq!((first.offset, first.timestamp, &first.key, &first.value), (0, 5000, &Some(vec![]), &None));
    assert_eq!((second.offset, second.timestamp, &second.key), (1, 1001, &None));
    assert_eq!(second.headers, [("h".to_owned(), Some(b"1".to_vec())), ("h".to_owned(), None)]);
}

#[test]
fn malformed_batches_are_refused() {
    let (broker, mut client) = start(Broker::builder());
    let set = |at: usize, value: u8| edited(Batch::of("ab"), |bytes| bytes[at] = value);
    let linked_lz4 = |plain: &[u8]| {
        let info = lz4_flex::frame::FrameInfo::new().block_mode(lz4_flex::frame::BlockMode::Linked);
        let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    for (what, bytes) in [
        ("no batch", Vec::new()),
        ("two batches", Bytes::from(Batch::of("a")).repeat(2)),
        ("base offset", set(7, 1)),
        ("magic", set(16, 1)),
        ("unknown codec", set(22, 5)),
        ("plain bytes called gzip", set(22, 1)),
        ("control bit", set(22, 0x20)),
        ("transactional without an id", set(22, 0x10)),
        ("last offset delta", set(26, 2)),
        ("offset delta", set(HEADER + 3, 2)),
        ("record length", set(HEADER, 0x7e)),
        ("missing record", edited(Batch::of("ab"), |bytes| bytes.truncate(HEADER + 8))),
        ("trailing byte", edited(Batch::of("ab"), |bytes| bytes.push(0))),
        ("id without a sequence", Bytes::from(Batch::of("a").by((1, 0), -1)).to_vec()),
        ("linked lz4 blocks", recoded(Batch::of("a"), 3, linked_lz4)),
    ] {
        assert_eq!(client.produce(bytes), Err(INVALID_RECORD), "{what}");
    }
    assert_eq!(client.produce(with_wrong_crc()), Err(CORRUPT_MESSAGE));
    let zstd = produce_one(Batch::of("a").compressed(Compression::Zstd));
    assert_eq!(client.produce_at(&zstd, 6).error_code, UNSUPPORTED_COMPRESSION_TYPE);
    assert_eq!(client.produce_at(&produce_one(Batch::of("a")).with_acks(2), 7).error_code, INVALID_REQUIRED_ACKS);
    assert_eq!(broker.counts().records, 0);
}

#[test]
fn decompression_has_a_limit() {
    let (_broker, mut client) = start(Broker::builder());
    let zeros = |_: &[u8]| zstd::encode_all(std::io::repeat(0).take(1 << 20), 1).unwrap().repeat(129);
    assert_eq!(client.produce(recoded(Batch::of("a"), 4, zeros)), Err(MESSAGE_TOO_LARGE));
    let claims_a_gibibyte = |_: &[u8]| vec![0x80, 0x80, 0x80, 0x80, 0x04];
    assert_eq!(client.produce(recoded(Batch::of("a"), 2, claims_a_gibibyte)), Err(MESSAGE_TOO_LARGE));
}

#[test]
fn a_topic_limits_the_size_of_a_batch_and_may_need_keys() {
    let broker = Broker::builder().start().unwrap();
    let mut batch = Batch::of("abc");
    batch.0[1].key = Some("k".into());
    let bytes = Bytes::from(batch);
    broker.create_topic_with(TOPIC, TopicConfig::new(1).max_message_bytes(bytes.len()).compacted(true)).unwrap();
    let mut client = Client::connect(&broker, 0);

    assert_eq!(client.produce(Batch::of("abcd")), Err(MESSAGE_TOO_LARGE));
    let answer = client.produce_at(&produce_one(bytes), 8);
    assert_eq!(answer.error_code, INVALID_RECORD);
    assert_eq!(answer.record_errors.iter().map(|error| error.batch_index).collect::<Vec<_>>(), [0, 2]);
}

#[test]
fn a_partition_listed_twice_keeps_only_its_last_batch() {
    let (broker, mut client) = start(Broker::builder());
    let request =
        produce_request([(0, "a"), (1, "b"), (0, "c"), (2, "d")].map(|(at, value)| (at, Batch::of(value).into())));
    let answers = client.call(&request, 9).responses.remove(0).partition_responses;
    let answers: Vec<_> = answers.iter().map(|answer| (answer.index, answer.error_code)).collect();
    assert_eq!(answers, [(1, 0), (0, 0), (2, UNKNOWN_TOPIC_OR_PARTITION)]);
    assert_eq!(text(broker.records(TOPIC, 0)), "c");
}

#[test]
fn with_acks_0_success_is_silent_and_failure_closes() {
    let (broker, mut client) = start(Broker::builder());
    client.send(&produce_one(Batch::of("a")).with_acks(0), 9);
    client.send(&produce_one(with_wrong_crc()).with_acks(0), 9);
    assert!(client.is_closed());
    assert_eq!(text(broker.records(TOPIC, 0)), "a");
}

#[test]
fn retention_drops_the_oldest_batches_of_any_partition() {
    let (broker, mut client) = start(Broker::builder().retention_bytes(25_000));
    for (partition, letter) in [(0, "a"), (1, "b"), (1, "c"), (0, "d")] {
        client.call(&produce_request([(partition, Batch::of(&letter.repeat(1000)).into())]), 9);
    }
    assert_eq!([0, 1].map(|partition| text(broker.records(TOPIC, partition))), ["d".repeat(1000), "c".repeat(1000)]);
    assert_eq!(client.fetch(&fetch_request(999)).error_code, OFFSET_OUT_OF_RANGE);
    assert_eq!(client.fetch(&fetch_request(1000)).log_start_offset, 1000);
}

#[test]
fn discarding_counts_and_checks_sequences_but_stores_nothing() {
    let (broker, mut client) = start(Broker::builder().discard(true));
    let first = Bytes::from(Batch::of("abc").by((1, 0), 0));
    assert_eq!(client.produce(first.clone()), Ok(0));
    assert_eq!(client.produce(first.clone()), Ok(0));
    assert_eq!(client.produce(Batch::of("e").by((1, 0), 4)), Err(OUT_OF_ORDER_SEQUENCE));
    let counts = broker.counts();
    assert_eq!((counts.records, counts.batches, counts.bytes, counts.duplicate_batches), (3, 1, first.len() as u64, 1));
    assert_eq!(client.produce(with_wrong_crc()), Ok(3));
    assert_eq!(broker.records(TOPIC, 0), []);

    let (_broker, mut client) = start(Broker::builder().discard(true).check_crc(true));
    assert_eq!(client.produce(with_wrong_crc()), Err(CORRUPT_MESSAGE));
}
