//! A coordinator that is busy, moves, dies or keeps silent.

use std::time::Duration;

use kafring::broker::{Api, Broker, Fault, Release};
use kafring::{ErrorCode, Recovery};

use super::support::*;

under_both_protocols!(
    passing_trouble_is_ridden_out,
    a_coordinator_can_move_or_die_in_a_transaction,
    slow_markers_only_delay_the_next_transaction,
    a_late_end_does_not_touch_the_next_transaction,
    an_unanswered_commit_is_unknown_until_the_next_begin,
    a_commit_that_is_fenced_after_a_lost_reply_is_unknown,
    a_commit_that_the_coordinator_calls_abortable_is_aborted,
    begin_and_abort_have_deadlines,
    close_says_if_it_leaves_a_transaction_open,
);

fn passing_trouble_is_ridden_out(protocol: Protocol) {
    let rig = Rig::new(protocol);
    let faults = [
        Fault::Error(ErrorCode::COORDINATOR_NOT_AVAILABLE.number()),
        Fault::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.number()),
        Fault::DropReply,
    ];
    for api in [Api::FindCoordinator, Api::InitProducerId, Api::AddPartitionsToTxn, Api::EndTxn] {
        faults.into_iter().for_each(|fault| rig.broker.inject(api, fault, 1));
    }
    rig.commit(1);
    rig.broker.inject(Api::EndTxn, Fault::ErrorAfter(ErrorCode::NOT_COORDINATOR.number()), 1);
    rig.begin_written(2).abort().wait().unwrap();
    rig.commit(3);
    rig.assert_committed(&[1, 3]);
}

fn a_coordinator_can_move_or_die_in_a_transaction(protocol: Protocol) {
    let rig = Rig::new(protocol);
    let transaction = rig.begin_written(1);
    rig.broker.move_coordinator(1).unwrap();
    transaction.commit().wait().unwrap();
    let transaction = rig.begin_written(2);
    rig.broker.stop_node(1).unwrap();
    transaction.commit().wait().unwrap();
    rig.assert_committed(&[1, 2]);
}

fn slow_markers_only_delay_the_next_transaction(protocol: Protocol) {
    let rig = Rig::new(protocol);
    rig.broker.delay_markers(Duration::from_millis(100));
    rig.commit(1);
    rig.begin_with(2).abort().wait().unwrap();
    rig.commit(3);
    rig.assert_committed(&[1, 3]);
}

fn a_late_end_does_not_touch_the_next_transaction(protocol: Protocol) {
    let rig = Rig::with(protocol, |b| b.request_timeout(BRIEF / 2));
    rig.broker.inject(Api::EndTxn, Fault::Delay(BRIEF), 1);
    rig.commit(1);
    let transaction = rig.begin_written(2);
    std::thread::sleep(BRIEF);
    transaction.abort().wait().unwrap();
    rig.commit(3);
    rig.assert_committed(&[1, 3]);
}

fn an_unanswered_commit_is_unknown_until_the_next_begin(protocol: Protocol) {
    let rig = Rig::with(protocol, |b| b.max_block(BRIEF));
    let transaction = rig.begin_written(1);
    rig.broker.inject(Api::EndTxn, Fault::DropRequest, usize::MAX);
    failure(transaction.commit().wait(), Recovery::OutcomeUnknown);
    rig.assert_committed(&[]);
    rig.broker.clear_faults();
    eventually(|| rig.producer.begin().wait().is_ok());
    rig.assert_committed(&[1]);
}

fn a_commit_that_is_fenced_after_a_lost_reply_is_unknown(protocol: Protocol) {
    let rig = Rig::new(protocol);
    rig.broker.inject(Api::EndTxn, Fault::DropReply, 1);
    rig.broker.inject(Api::EndTxn, Fault::Error(ErrorCode::PRODUCER_FENCED.number()), 1);
    failure(rig.begin_with(1).commit().wait(), Recovery::OutcomeUnknown);
    failure(rig.producer.begin().wait(), Recovery::GiveUp);
    rig.assert_committed(&[1]);
}

fn a_commit_that_the_coordinator_calls_abortable_is_aborted(protocol: Protocol) {
    let rig = Rig::new(protocol);
    rig.broker.inject(Api::EndTxn, Fault::Error(ErrorCode::TRANSACTION_ABORTABLE.number()), 1);
    failure(rig.begin_with(1).commit().wait(), Recovery::Abort);
    rig.commit(2);
    rig.assert_committed(&[2]);
}

fn begin_and_abort_have_deadlines(protocol: Protocol) {
    let rig = Rig::with(protocol, |b| b.max_block(BRIEF));
    let loading = ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
    let transaction = rig.begin_written(1);
    rig.broker.inject(Api::EndTxn, Fault::Error(loading.number()), usize::MAX);
    let (abort, begin) = (transaction.abort(), rig.producer.begin());
    assert_eq!(failure(abort.wait(), Recovery::Retry).code(), Some(loading));
    assert_eq!(failure(begin.wait(), Recovery::Retry).code(), Some(loading));
    rig.broker.clear_faults();
    eventually(|| rig.producer.begin().wait().is_ok());
    rig.commit(2);
    rig.assert_committed(&[2]);
}

fn close_says_if_it_leaves_a_transaction_open(protocol: Protocol) {
    let rig = Rig::new(protocol);
    let transaction = rig.begin_written(1);
    rig.broker.inject(Api::EndTxn, Fault::Hang, 1);
    let commit = transaction.commit();
    eventually(|| rig.broker.request_count(Api::EndTxn) == 1);
    failure(rig.producer.close(Duration::from_millis(100)).wait(), Recovery::OutcomeUnknown);
    failure(commit.wait(), Recovery::OutcomeUnknown);
}

#[test]
fn a_refused_id_or_timeout_is_final() {
    let rig = Rig::with(Protocol::V2, |b| b.transaction_timeout(Duration::from_secs(3600)));
    let error = failure(rig.producer.begin().wait(), Recovery::GiveUp);
    assert_eq!(error.code(), Some(ErrorCode::INVALID_TRANSACTION_TIMEOUT));

    let (rig, refusal) = (Rig::new(Protocol::V2), ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
    rig.broker.inject(Api::FindCoordinator, Fault::Error(refusal.number()), 1);
    assert_eq!(failure(rig.producer.begin().wait(), Recovery::GiveUp).code(), Some(refusal));
}

#[test]
fn an_upgrade_takes_effect_between_transactions() {
    let rig = Rig::new(Protocol::Classic);
    let transaction = rig.begin_written(1);
    rig.broker.upgrade_transactions();
    // A broker lists its features only to a new connection.
    rig.broker.move_coordinator(1).unwrap();
    transaction.commit().wait().unwrap();
    let enrolments = rig.broker.request_count(Api::AddPartitionsToTxn);
    rig.commit(2);
    rig.assert_committed(&[1, 2]);
    assert_eq!(rig.broker.request_count(Api::AddPartitionsToTxn), enrolments);
}

#[test]
fn a_broker_that_cannot_renew_an_epoch_ends_the_producer() {
    let rig = Rig::around(Broker::builder().release(Release::Kafka2_1).start().unwrap(), |b| b);
    rig.broker.inject(Api::EndTxn, Fault::DropReply, 1);
    rig.commit(1);
    failure(rig.producer.begin().wait(), Recovery::GiveUp);
    rig.assert_committed(&[1]);
}
