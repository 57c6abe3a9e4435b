//! Batches and requests from the real accumulator and encoder, read back by `kafka-protocol`.

mod free_slabs;
mod kept_places;
mod limits;
mod lone_commits;
mod runs;
mod small_rig;
mod writers;

use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::protocol::Decodable;
use kafka_protocol::records::RecordBatchDecoder;
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;

use super::*;
use crate::protocol::batch::*;
use crate::protocol::produce::{Acks, PRODUCE_VERSIONS, ProduceEncoder, TopicKey};
use crate::runtime::sync::Doorbell;
use crate::runtime::{Frame, Instant, Spans};

const ID: uuid::Uuid = uuid::Uuid::from_u128(0x0102_0304_0506_0708_090a_0b0c_0d0e_0f10);

/// Sizes cluster around those at which a varint grows or a slab ends.
fn field() -> impl Strategy<Value = Option<Vec<u8>>> {
    let length =
        prop_oneof![6 => 0..80usize, 1 => 4_000..4_200usize, 1 => 8_100..8_300usize, 1 => 60_000..140_000usize];
    option::of((length, any::<u64>(), any::<bool>()).prop_map(|(length, seed, is_random)| {
        let mut bytes = vec![seed as u8; length];
        if is_random {
            fastrand::Rng::with_seed(seed).fill(&mut bytes);
        }
        bytes
    }))
}

fn records() -> impl Strategy<Value = Vec<FailedRecord>> {
    // `kafka-protocol` keeps headers in a map, so names do not repeat here.
    let headers = btree_map("\\PC{0,6}", option::of(vec(any::<u8>(), 0..70)), 0..3);
    let timestamp = prop_oneof![1_700_000_000_000..1_700_000_010_000i64, 0..i64::MAX];
    let record = (field(), field(), headers, timestamp).prop_map(|(key, value, headers, timestamp)| FailedRecord {
        key,
        value,
        headers: Vec::from_iter(headers),
        timestamp,
        ..FailedRecord::default()
    });
    vec(record, 1..12)
}

struct Rig {
    pool: Arc<Pool>,
    queues: Arc<Queues>,
    intake: Intake,
}

impl Rig {
    fn new(is_checksummed: bool) -> (Self, ExclusiveWriter) {
        let pool = Arc::new(Pool::new(8 << 20, Arc::new(Doorbell::new(|| {}))).unwrap());
        let (queues, mut intake) = (Arc::new(Queues::default()), Intake::new(pool.clone()));
        queues.extend(vec![PartitionQueue::new(pool.clone(), 0, 4 << 20, is_checksummed)]);
        intake.add(QueueRef { queues: queues.clone(), partition: 0 });
        let mut rig = Self { pool, queues, intake };
        // Senders checksum only where batches have been large.
        let large = FailedRecord { value: Some(vec![0; 1 << 20]), ..FailedRecord::default() };
        let mut writer = ExclusiveWriter::new(rig.queues.clone());
        write(&mut writer, &rig.pool, 0, &large, || true);
        write(&mut &*rig.queues, &rig.pool, 0, &large, || true);
        while rig.take().is_some() {}
        (rig, writer)
    }

    fn take(&mut self) -> Option<SealedBatch> {
        self.intake.seal_all(Instant::now(), Instant::now());
        self.intake.take(0).map(|(_, sealed)| sealed)
    }
}

/// Every third value is attached instead of copied, if it is long enough. `commits` runs when the record is written.
fn write(
    appender: &mut impl Appender,
    pool: &Arc<Pool>,
    position: usize,
    record: &FailedRecord,
    commits: impl FnOnce() -> bool,
) {
    let headers = record.borrowed_headers();
    let value_bytes = record.value.as_ref().map(Vec::len);
    let fields = RecordFields { key: record.key.as_deref(), value_bytes, headers: &headers };
    let request = ClaimRequest::new(fields.content_bytes(), record.timestamp);
    // Holding slabs for a moment leaves the batch's extents apart in memory.
    let _gap = Grant::take(pool, position % 3 * 4096 + 1, Account::LEADERLESS);
    let mut claim = appender.claim(0, request, ReservedSlabs::none(pool)).unwrap();
    if !commits() {
        return;
    }
    let (placement, value) = (claim.placement(), Bytes::from(record.value.clone().unwrap_or_default()));
    let mut out = claim.cursor();
    fields.put_head(placement, &mut out);
    if position % 3 == 2 {
        out.attach(&value)
    } else {
        out.put_slice(&value)
    }
    fields.put_tail(&mut out);
    assert_eq!(out.remaining_mut(), 0);
    claim.commit().unwrap();
}

#[derive(Clone, Copy, Debug)]
struct Way {
    is_exclusive: bool,
    is_checksummed: bool,
}

fn way() -> impl Strategy<Value = Way> {
    any::<(bool, bool)>().prop_map(|(is_exclusive, is_checksummed)| Way { is_exclusive, is_checksummed })
}

/// Writes `records` into one batch.
fn accumulate(records: &[FailedRecord], way: Way, is_aborted: impl Fn(usize) -> bool) -> SealedBatch {
    let (mut rig, mut writer) = Rig::new(way.is_checksummed);
    for (position, record) in records.iter().enumerate() {
        match way.is_exclusive {
            true => write(&mut writer, &rig.pool, position, record, || !is_aborted(position)),
            false => write(&mut &*rig.queues, &rig.pool, position, record, || !is_aborted(position)),
        }
    }
    drop(writer);
    rig.take().unwrap()
}

fn bytes_of(payload: &Payload) -> Vec<u8> {
    payload.contiguous(0..payload.len(), &mut Vec::new()).to_vec()
}

/// Checks the CRC, and that the offsets count from 0.
fn decode(mut batch: Bytes) -> Vec<FailedRecord> {
    let set = RecordBatchDecoder::decode(&mut batch).unwrap();
    assert!(batch.is_empty() && set.records.iter().zip(0..).all(|(record, offset)| record.offset == offset));
    let copy = |bytes: Option<Bytes>| bytes.map(Vec::from);
    let convert = |record: kafka_protocol::records::Record| FailedRecord {
        key: copy(record.key),
        value: copy(record.value),
        headers: record.headers.into_iter().map(|(name, value)| (name.to_string(), copy(value))).collect(),
        timestamp: record.timestamp,
        ..FailedRecord::default()
    };
    set.records.into_iter().map(convert).collect()
}

fn with_header(codec: Codec, records: usize, timestamps: Timestamps, payload: &[u8]) -> Bytes {
    let header = BatchHeader { codec, records: records as u32, timestamps, sequence: None, transactional: false };
    [&header.encode(payload.len(), |crc| crc32c::crc32c_append(crc, payload)), payload].concat().into()
}

fn compression() -> impl Strategy<Value = Compression> {
    let plain = [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4].to_vec();
    prop_oneof![4 => proptest::sample::select(plain), 1 => (1..=9).prop_map(Compression::GzipLevel), 2 => (-5..6).prop_map(Compression::ZstdLevel)]
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_batch_decodes_to_the_records_that_went_in(records in records(), way in way(), compression in compression()) {
        let SealedBatch { mut payload, timestamps, .. } = accumulate(&records, way, |_| false);
        prop_assert_eq!(Some(timestamps.max), records.iter().map(|record| record.timestamp).max());
        let (mut compressor, mut codec) = (Compressor::default(), Codec::None);
        let plain = bytes_of(&payload);
        // A context that has been used before must not carry anything over.
        compressor.compress(compression, &[7; 500]);
        if let Some((used, smaller)) = compressor.compress(compression, &plain) {
            prop_assert!(payload.shrink_to(smaller));
            codec = used;
        }
        let (stored, mut restored) = (&bytes_of(&payload)[..], Vec::new());
        prop_assert_eq!(payload.continue_crc(7), crc32c::crc32c_append(7, stored));
        codec.decompress(stored, &mut restored).unwrap();
        prop_assert!(restored == plain);
        prop_assert!(decode(with_header(codec, records.len(), timestamps, stored)) == records);
    }

    #[test]
    fn a_rewrite_keeps_just_the_chosen_records(records in records(), aborted in any::<u16>(), chosen in any::<u16>()) {
        let is_aborted = |position: usize| aborted >> position & 3 == 0;
        let indexes: Vec<u32> = (0..records.len() as u32).filter(|&i| chosen >> i & 1 == 1 && !is_aborted(i as usize)).collect();
        prop_assume!(!indexes.is_empty());
        let expected: Vec<_> = indexes.iter().map(|&index| records[index as usize].clone()).collect();

        let shared = Way { is_exclusive: false, is_checksummed: true };
        let (sealed, mut rewritten) = (accumulate(&records, shared, is_aborted), Vec::new());
        let plain = &bytes_of(&sealed.payload);
        let kept = || RawRecords::new(plain, sealed.timestamps.base).only(&indexes);
        let timestamps = rewrite(kept(), &mut rewritten);
        prop_assert!(decode(with_header(Codec::None, indexes.len(), timestamps, &rewritten)) == expected);
        prop_assert!(kept().map(|record| record.decode().unwrap()).eq(expected));
    }

    #[test]
    fn a_writers_failed_claims_leave_no_trace(records in records(), aborted in 0..u16::MAX) {
        let is_aborted = |position: usize| position > 0 && aborted >> position & 1 == 0;
        let mut sealed = accumulate(&records, Way { is_exclusive: true, is_checksummed: true }, is_aborted);
        let kept: Vec<_> = (0..).zip(records).filter(|&(position, _)| !is_aborted(position)).map(|(_, it)| it).collect();
        let plain = bytes_of(&sealed.payload);
        prop_assert_eq!(sealed.payload.continue_crc(0), crc32c::crc32c(&plain));
        prop_assert!(!sealed.needs_rewrite && decode(with_header(Codec::None, kept.len(), sealed.timestamps, &plain)) == kept);
    }

    /// The shard cuts the batch while the last record is being written, and compresses what it has taken in place.
    #[test]
    fn a_straggler_is_taken_later_and_unharmed(records in records(), last in records(), is_compressed: bool) {
        let (mut rig, mut writer) = Rig::new(!is_compressed);
        let (pool, mut first) = (rig.pool.clone(), None);
        records.iter().enumerate().for_each(|(position, record)| write(&mut writer, &pool, position, record, || true));
        write(&mut writer, &pool, records.len(), &last[0], || {
            let mut sealed = rig.take().unwrap();
            let plain = bytes_of(&sealed.payload);
            assert_eq!(sealed.payload.shrink_to(&plain[..plain.len() / 2]), is_compressed);
            first = Some((sealed, plain));
            true
        });
        let ((mut first, plain), straggler) = (first.unwrap(), rig.take().unwrap());
        prop_assert!(!first.needs_rewrite && decode(with_header(Codec::None, records.len(), first.timestamps, &plain)) == records);
        prop_assert_eq!(first.payload.continue_crc(0), crc32c::crc32c(&plain[..first.payload.len()]));
        let plain = bytes_of(&straggler.payload);
        let read = RawRecords::new(&plain, straggler.timestamps.base).map(|record| record.decode().unwrap());
        prop_assert!(straggler.needs_rewrite && read.eq([last[0].clone()]));
        drop((first, straggler));
        prop_assert_eq!(pool.used_bytes(), 0);
    }

    #[test]
    fn a_bounded_record_is_the_same_as_a_plain_one(key in field(), bound in 0..10_000usize, shift in 0..12, index in 0..100u32) {
        let (value, headers) = (vec![7; bound >> shift], [Header::new("name", "value")]);
        let fields = |length| RecordFields { key: key.as_deref(), value_bytes: Some(length), headers: &headers };
        let place = |length| Placement::new(fields(length).content_bytes(), index, -70);
        let (mut expected, mut out) = (Vec::new(), vec![0xff; place(bound).record_bytes()]);
        fields(value.len()).put_with(&value, place(value.len()), &mut expected);
        let placement = fields(bound).put_bounded(place(bound), &mut out, |mut out| {
            assert_eq!(out.len(), bound);
            std::io::Write::write(&mut out, &value)
        });
        prop_assert!(out[..placement.unwrap().record_bytes()] == expected);
    }

    #[test]
    fn a_request_decodes_to_what_went_in(records in records(), way in way(), version in PRODUCE_VERSIONS, transactional: bool, sequence in 0..i32::MAX) {
        let mut sealed = accumulate(&records, way, |_| false);
        let numbered = Some(BatchSequence { producer: ProducerId { id: 77, epoch: 3 }, base: sequence / 2 });
        let header = BatchHeader { codec: Codec::None, records: sealed.records, timestamps: sealed.timestamps, sequence: numbered, transactional };
        let header = header.encode(sealed.payload.len(), |crc| sealed.payload.continue_crc(crc));
        let (encoder, mut frame, mut bytes) = (ProduceEncoder::new(version), Frame::default(), Vec::new());
        encoder.begin(&mut frame.bytes, transactional.then_some("tx"), Acks::All, Duration::from_secs(30), 1);
        encoder.begin_topic(&mut frame.bytes, TopicKey::new(version, "orders", ID), 2);
        encoder.begin_batch(&mut frame.bytes, 4, &header, sealed.payload.len());
        frame.push_payload(sealed.payload.clone());
        encoder.end(&mut frame.bytes);
        encoder.begin_batch(&mut frame.bytes, 9, &header, sealed.payload.len());
        frame.bytes.put_slice(&bytes_of(&sealed.payload));
        (0..3).for_each(|_| encoder.end(&mut frame.bytes));
        frame.for_each_span(|span| bytes.extend_from_slice(span));
        prop_assert_eq!(bytes.len(), frame.len());

        let mut bytes = Bytes::from(bytes);
        let request = ProduceRequest::decode(&mut bytes, version).unwrap();
        prop_assert_eq!((bytes.len(), request.acks, request.timeout_ms), (0, -1, 30_000));
        prop_assert_eq!(request.transactional_id.as_ref().map(|id| id.as_str()), transactional.then_some("tx"));
        let topic = &request.topic_data[0];
        prop_assert_eq!(TopicKey::new(version, &topic.name, topic.topic_id), TopicKey::new(version, "orders", ID));
        prop_assert!(topic.partition_data.iter().map(|partition| partition.index).eq([4, 9]));
        for batch in topic.partition_data.iter().map(|partition| partition.records.clone().unwrap()) {
            let info = &RecordBatchDecoder::decode_batch_info(&mut batch.clone()).unwrap()[0];
            prop_assert_eq!((info.producer_id, info.producer_epoch, info.base_sequence, info.transactional), (77, 3, sequence / 2, transactional));
            prop_assert!(decode(batch) == records);
        }
    }
}

#[test]
fn records_that_do_not_shrink_are_sent_plain() {
    let mut noise = vec![0; 100_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for compression in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        assert!(Compressor::default().compress(compression, &noise).is_none(), "{compression:?}");
    }
}

#[test]
fn a_sender_checksums_all_but_the_last_extent() {
    let record = FailedRecord { value: Some(vec![7; 100]), ..FailedRecord::default() };
    for is_exclusive in [false, true] {
        let sealed = accumulate(&vec![record.clone(); 2000], Way { is_exclusive, is_checksummed: true }, |_| false);
        assert!(sealed.payload.len() - sealed.payload.checksummed_bytes() <= EXTENT_SLABS_MAX as usize * SLAB_BYTES);
    }
}

#[test]
fn a_writer_checksums_all_of_a_batch_that_it_has_filled() {
    let (mut rig, mut writer) = Rig::new(true);
    for (length, position) in [(3_000_000, 0), (20_000, 1), (2_000_000, 3)] {
        let record = FailedRecord { value: Some(vec![position as u8; length]), ..FailedRecord::default() };
        write(&mut writer, &rig.pool, position, &record, || true);
    }
    let mut payload = rig.take().unwrap().payload;
    assert_eq!(payload.checksummed_bytes(), payload.len());
    assert_eq!(payload.continue_crc(0), crc32c::crc32c(&bytes_of(&payload)));
}

#[test]
fn a_producer_that_keeps_up_stays_in_the_lowest_slabs() {
    let (mut rig, _) = Rig::new(true);
    // This frees the batch of the writer that was just dropped.
    assert!(rig.take().is_none());
    let record = FailedRecord { value: Some(vec![7; 100]), ..FailedRecord::default() };
    for _ in 0..200 {
        (0..500).for_each(|_| write(&mut &*rig.queues, &rig.pool, 0, &record, || true));
        let (start, sealed) = (rig.pool.bytes(0).addr(), rig.take().unwrap());
        sealed.payload.for_each_span(|span| assert!(span.as_ptr_range().end.addr() - start < 128 << 10));
    }
}
