//! Our Produce request and reply against `kafka-protocol`'s, in every version.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use kafka_protocol::records::RecordBatchDecoder;
use proptest::prelude::*;
use uuid::Uuid;

use super::*;
use crate::batch::tests::{accumulate, decode, records, seeded};
use crate::batch::{BatchHeader, Codec, ProducerId, Stamp};
use crate::cluster::Leader;
use crate::config::{Acks, Address};
use crate::error::ErrorCode;

const ID: Uuid = Uuid::from_u128(0x0102_0304_0506_0708_090a_0b0c_0d0e_0f10);

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_request_decodes_to_what_went_in(records in records(), version in PRODUCE_VERSIONS, transactional: bool, sequence in 0..i32::MAX) {
        let filled = accumulate(&records, |_| false);
        let stamp = Some(Stamp { producer: ProducerId { id: 77, epoch: 3 }, sequence: sequence / 2 });
        let header = BatchHeader { codec: Codec::None, records: filled.records, timestamps: filled.timestamps, stamp, transactional };
        let (mut frame, mut bytes) = (Frame::default(), Vec::new());
        let mut out = ProduceEncoder::new(&mut frame, version);
        out.begin(transactional.then_some("tx"), Acks::All, Duration::from_secs(30), 1);
        out.begin_topic(TopicKey::new(version, "orders", ID), 2);
        out.batch_by_reference(4, &header, &filled.payload);
        out.batch_by_copy(9, &header, filled.payload.contiguous(&mut Vec::new()));
        out.end();
        out.end();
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
fn a_reply_reads_as_it_was_written_and_no_prefix_of_it_reads_at_all() {
    for version in PRODUCE_VERSIONS {
        let (has_culprits, has_hints) = (version >= 8, version >= 10);
        let text = StrBytes::from_static_str;
        let accepted =
            PartitionProduceResponse::default().with_index(1).with_base_offset(40).with_log_append_time_ms(7);
        let mut refused =
            PartitionProduceResponse::default().with_index(2).with_error_code(87).with_log_start_offset(0);
        let mut reply = ProduceResponse::default().with_throttle_time_ms(25);
        if has_culprits {
            let culprit = BatchIndexAndErrorMessage::default().with_batch_index(5);
            refused.record_errors = vec![culprit.with_batch_index_error_message(Some(text("no key")))];
            refused.error_message = Some(text("one record is bad"));
        }
        if has_hints {
            refused.current_leader = LeaderIdAndEpoch::default().with_leader_id(3.into()).with_leader_epoch(8);
            reply.node_endpoints =
                vec![NodeEndpoint::default().with_node_id(3.into()).with_host(text("b3")).with_port(9)];
        }
        let topic = TopicProduceResponse::default().with_name(TopicName(text("orders"))).with_topic_id(ID);
        let mut bytes = Vec::new();
        reply
            .with_responses(vec![topic.with_partition_responses(vec![accepted, refused])])
            .encode(&mut bytes, version)
            .unwrap();

        let mut seen = Vec::new();
        let rest = ProduceReply::decode(&bytes, version, |topic, partition, answer| {
            assert_eq!(topic, TopicKey::new(version, "orders", ID));
            seen.push((partition, answer));
            Ok(())
        });
        let endpoints = Vec::from_iter(has_hints.then(|| (3, Address { host: "b3".into(), port: 9 })));
        assert_eq!(rest, Ok(ProduceReply { throttle: Duration::from_millis(25), endpoints }));
        let detail = ErrorDetail {
            log_start_offset: 0,
            message: has_culprits.then(|| "no key".into()),
            culprits: Vec::from_iter(has_culprits.then_some(5)),
            leader_hint: has_hints.then_some(Leader { node: 3, epoch: 8 }),
        };
        let (error, detail) = (Some(ErrorCode::INVALID_RECORD), Some(Box::new(detail)));
        let accepted = PartitionReply { error: None, base_offset: 40, log_append_time: 7, detail: None };
        assert_eq!(seen, [(1, accepted), (2, PartitionReply { error, base_offset: 0, log_append_time: -1, detail })]);
        assert!((0..bytes.len()).all(|end| ProduceReply::decode(&bytes[..end], version, |_, _, _| Ok(())).is_err()));
    }
}
