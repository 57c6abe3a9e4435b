//! Kafka's protocol for the floors: what they encode before the clock starts, and their connection.

use std::io::{BufReader, IoSlice, Read, Write};
use std::net::{SocketAddr, TcpStream};

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ApiKey, ProduceRequest, RequestHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType};
use socket2::{Domain, Socket, Type};

use crate::driver::{Job, Records};

pub const BATCH_HEADER_BYTES: usize = 61;
pub const PARTITION_HEADER_BYTES: usize = 8;
const IN_FLIGHT: usize = 5;
const PRODUCE_VERSION: i16 = 9;
/// The last in which counts and lengths have four bytes, and nothing follows a batch.
const FIXED_WIDTH_VERSION: i16 = 8;

/// A batch of the next `count` records. It has no producer id, so it can be sent again.
pub fn batch(source: &mut Records, count: usize) -> Bytes {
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
    let records: Vec<Record> = (0..count as i32).zip(source).map(record).collect();
    let mut bytes = bytes::BytesMut::new();
    let options = RecordEncodeOptions { version: 2, compression: Compression::None };
    RecordBatchEncoder::encode(&mut bytes, &records, &options).unwrap();
    bytes.freeze()
}

/// Full batches of the job's records, and how many each holds.
pub fn ready_made_batches(job: &Job) -> (Vec<Bytes>, u64) {
    const BATCHES: usize = 16;
    let per_batch = job.records_per_batch(job.memory.expect("this floor needs a batch size").0);
    let mut source = job.records(0);
    ((0..BATCHES).map(|_| batch(&mut source, per_batch)).collect(), per_batch as u64)
}

/// A Produce request with a batch for each of the first partitions.
pub fn frame(topic: &str, batches: &[Bytes]) -> Vec<u8> {
    let partition = |(index, batch): (i32, &Bytes)| {
        PartitionProduceData::default().with_index(index).with_records(Some(batch.clone()))
    };
    let topic = TopicProduceData::default()
        .with_name(StrBytes::from_string(topic.to_owned()).into())
        .with_partition_data((0..).zip(batches).map(partition).collect());
    let body = body(topic, PRODUCE_VERSION);
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
}

fn body(topic: TopicProduceData, version: i16) -> Vec<u8> {
    let header = RequestHeader::default().with_request_api_key(ApiKey::Produce as i16);
    let mut body = Vec::new();
    header.with_request_api_version(version).encode(&mut body, ProduceRequest::header_version(version)).unwrap();
    let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(30_000).with_topic_data(vec![topic]);
    request.encode(&mut body, version).unwrap();
    body
}

/// What comes before and after a request's only batch. It fits any batch of the same length.
pub fn frame_around(topic: &str, batch: &[u8]) -> (Vec<u8>, Vec<u8>) {
    /// The partition, the topic and the request each end with an empty list of tagged fields.
    const BYTES_AFTER: usize = 3;
    let mut before = frame(topic, &[Bytes::copy_from_slice(batch)]);
    let after = before.split_off(before.len() - BYTES_AFTER);
    assert!(before.ends_with(batch));
    before.truncate(before.len() - batch.len());
    (before, after)
}

/// What comes before the last `bytes` of a request, which are so many `batches`, each behind its [`partition_header`].
pub fn frame_before(topic: &str, batches: usize, bytes: usize) -> Vec<u8> {
    let topic = TopicProduceData::default().with_name(StrBytes::from_string(topic.to_owned()).into());
    let mut body = body(topic, FIXED_WIDTH_VERSION);
    *body.last_chunk_mut().unwrap() = (batches as u32).to_be_bytes();
    [&((body.len() + bytes) as u32).to_be_bytes(), &body[..]].concat()
}

pub fn partition_header(partition: u32, batch_bytes: usize) -> [u8; PARTITION_HEADER_BYTES] {
    (u64::from(partition) << 32 | batch_bytes as u64).to_be_bytes()
}

/// Sends with blocking calls, and reads the replies without looking at them.
pub struct Connection {
    socket: BufReader<TcpStream>,
    reply: Vec<u8>,
    in_flight: usize,
}

impl Connection {
    pub fn open(job: &Job) -> Connection {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        // kafring does the same for a broker on loopback.
        if socket.tcp_congestion().unwrap().starts_with(b"bbr") {
            socket.set_tcp_congestion(b"reno").unwrap();
        }
        socket.connect(&job.bootstrap.parse::<SocketAddr>().unwrap().into()).unwrap();
        let socket = TcpStream::from(socket);
        socket.set_nodelay(true).unwrap();
        Connection { socket: BufReader::new(socket), reply: Vec::new(), in_flight: 0 }
    }

    pub fn send(&mut self, mut request: &mut [IoSlice<'_>]) {
        if self.in_flight == IN_FLIGHT {
            self.skip_reply();
        }
        while !request.is_empty() {
            let written = self.socket.get_mut().write_vectored(request).unwrap();
            IoSlice::advance_slices(&mut request, written);
        }
        self.in_flight += 1;
    }

    /// Waits for every reply.
    pub fn flush(&mut self) {
        while self.in_flight > 0 {
            self.skip_reply();
        }
    }

    fn skip_reply(&mut self) {
        let mut length = [0; 4];
        self.socket.read_exact(&mut length).unwrap();
        self.reply.resize(u32::from_be_bytes(length) as usize, 0);
        self.socket.read_exact(&mut self.reply).unwrap();
        self.in_flight -= 1;
    }
}
