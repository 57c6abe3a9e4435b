//! The control batch that ends a transaction in a partition.

use bytes::{Bytes, BytesMut};
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType};

use super::Header;
use crate::broker::model::transactions::{ProducerEpoch, TxnResult};

pub(in crate::broker::model) fn marker(
    producer: ProducerEpoch,
    result: TxnResult,
    timestamp: i64,
) -> (Header, BytesMut) {
    let record = Record {
        transactional: true,
        control: true,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence: -1,
        timestamp,
        // Version 0, then the type.
        key: Some(Bytes::from(vec![0, 0, 0, u8::from(result == TxnResult::Commit)])),
        // Version 0, then the coordinator's epoch.
        value: Some(Bytes::from_static(&[0; 6])),
        headers: Default::default(),
    };
    let mut bytes = BytesMut::new();
    RecordBatchEncoder::encode(
        &mut bytes,
        [&record],
        &RecordEncodeOptions { version: 2, compression: Compression::None },
    )
    .expect("one small record can always be encoded");
    (Header::of_marker(producer, timestamp), bytes)
}
