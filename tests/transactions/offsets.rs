//! A consumer group's offsets in a transaction.

use kafring::broker::{Api, Fault};
use kafring::{ErrorCode, GroupOffsets, Recovery};

use super::support::*;

under_both_protocols!(offsets_share_the_fate_of_the_records, refused_offsets_fail_the_commit);

fn offsets(group: &str, next: i64) -> GroupOffsets {
    GroupOffsets::new(group).member("member-1", 3).offset(TOPIC, 0, next).offset(TOPIC, 3, next + 1)
}

fn offsets_share_the_fate_of_the_records(protocol: Protocol) {
    let rig = Rig::new(protocol);
    let committed = |group| [0, 3].map(|partition| rig.broker.committed_offset(group, TOPIC, partition));
    let transaction = rig.begin_with(1);
    rig.broker.inject(Api::TxnOffsetCommit, Fault::Error(ErrorCode::NOT_COORDINATOR.number()), 1);
    rig.broker.inject(Api::TxnOffsetCommit, Fault::DropReply, 1);
    transaction.add_offsets(offsets("readers", 10)).wait().unwrap();
    transaction.add_offsets(GroupOffsets::new("idle")).wait().unwrap();
    assert_eq!(committed("readers"), [None, None]);
    drop(transaction.add_offsets(offsets("others", 50)));
    transaction.commit().wait().unwrap();
    eventually(|| committed("readers") == [Some(10), Some(11)]);
    assert_eq!(committed("others"), [Some(50), Some(51)]);

    let transaction = rig.begin_with(2);
    transaction.add_offsets(offsets("readers", 20)).wait().unwrap();
    transaction.abort().wait().unwrap();

    let without_records = rig.producer.begin().wait().unwrap();
    without_records.add_offsets(offsets("others", 60)).wait().unwrap();
    without_records.commit().wait().unwrap();
    eventually(|| committed("others") == [Some(60), Some(61)]);
    assert_eq!(committed("readers"), [Some(10), Some(11)]);
    rig.assert_committed(&[1]);
    assert_eq!(rig.broker.request_count(Api::AddOffsetsToTxn) > 0, protocol == Protocol::Classic);
}

fn refused_offsets_fail_the_commit(protocol: Protocol) {
    let rig = Rig::new(protocol);
    rig.broker.inject(Api::TxnOffsetCommit, Fault::Error(ErrorCode::ILLEGAL_GENERATION.number()), 1);
    let refused = [
        (offsets("readers", 10), "ILLEGAL_GENERATION"),
        (offsets("readers", 10).member("", -1), "not in its group"),
        (offsets("", 10), "cannot be empty"),
        (offsets(&"g".repeat(40_000), 10), "32767"),
        (offsets("readers", -1001), "negative"),
        (offsets("readers", 10).offset("no such name", 0, 0), "not a topic name"),
    ];
    for (offsets, words) in refused {
        let transaction = rig.begin_with(1);
        let error = failure(transaction.add_offsets(offsets).wait(), Recovery::Abort);
        assert!(error.to_string().contains(words), "{error}");
        failure(transaction.commit().wait(), Recovery::Abort);
    }
    rig.commit(2);
    rig.assert_committed(&[2]);
    assert_eq!(rig.broker.committed_offset("readers", TOPIC, 0), None);
}
