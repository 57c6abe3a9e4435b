//! Our reading of a Produce reply against `kafka-protocol`'s, in every version.

use std::time::Duration;

use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceResponse, TopicName};
use kafka_protocol::protocol::{Encodable, StrBytes};
use uuid::Uuid;

use super::*;
use crate::protocol::{Address, ErrorCode, Leader};

const ID: Uuid = Uuid::from_u128(0x0102_0304_0506_0708_090a_0b0c_0d0e_0f10);

#[test]
fn a_reply_reads_as_it_was_written_and_no_prefix_of_it_reads_at_all() {
    for version in PRODUCE_VERSIONS {
        let (names_records, has_hints) = (version >= 8, version >= 10);
        let text = StrBytes::from_static_str;
        let accepted =
            PartitionProduceResponse::default().with_index(1).with_base_offset(40).with_log_append_time_ms(7);
        let mut refused =
            PartitionProduceResponse::default().with_index(2).with_error_code(87).with_log_start_offset(0);
        let mut reply = ProduceResponse::default().with_throttle_time_ms(25);
        if names_records {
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
            message: names_records.then(|| "no key".into()),
            invalid_records: Vec::from_iter(names_records.then_some(5)),
            leader_hint: has_hints.then_some(Leader { node: 3, epoch: 8 }),
        };
        let (error, detail) = (Some(ErrorCode::INVALID_RECORD), Some(Box::new(detail)));
        let accepted = PartitionReply { error: None, base_offset: 40, log_append_time: 7, detail: None };
        assert_eq!(seen, [(1, accepted), (2, PartitionReply { error, base_offset: 0, log_append_time: -1, detail })]);
        assert!((0..bytes.len()).all(|end| ProduceReply::decode(&bytes[..end], version, |_, _, _| Ok(())).is_err()));
    }
}
