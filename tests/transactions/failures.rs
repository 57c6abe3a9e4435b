//! Records that fail, transactions that take too long, and rivals for the id.

use kafring::broker::{Api, Fault};
use kafring::{Error, ErrorCode, Record, Recovery};

use super::support::*;

under_both_protocols!(
    a_failed_record_fails_the_commit,
    a_failure_refuses_later_records_and_aborts_at_once,
    retried_batches_are_committed_once,
    records_that_expire_before_any_enrolment_fail_the_commit,
    a_deleted_topic_fails_its_records_and_the_abort_works,
    an_overdue_transaction_is_aborted,
    a_zombie_gives_up,
    a_zombie_does_not_disturb_its_successor,
);

fn a_failed_record_fails_the_commit(protocol: Protocol) {
    let rig = Rig::new(protocol);
    let faults = [
        (Fault::Error as fn(i16) -> Fault, ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        (Fault::Error, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
        (Fault::Error, ErrorCode::INVALID_RECORD),
        (Fault::Error, ErrorCode::TRANSACTION_ABORTABLE),
        (Fault::ErrorAfter, ErrorCode::UNKNOWN_SERVER_ERROR),
    ];
    for (number, (fault, code)) in (0..).zip(faults) {
        rig.broker.inject_at_partition(TOPIC, 2, fault(code.number()), 1);
        assert_eq!(failure(rig.begin_with(99).commit().wait(), Recovery::Abort).code(), Some(code));
        rig.commit(number);
    }
    rig.assert_committed(&[0, 1, 2, 3, 4]);
}

fn a_failure_refuses_later_records_and_aborts_at_once(protocol: Protocol) {
    let rig = Rig::new(protocol);
    let transaction = rig.begin_written(1);
    rig.broker.inject(Api::Produce, Fault::Error(ErrorCode::TOPIC_AUTHORIZATION_FAILED.number()), 1);
    transaction.try_send(&rig.topic, Record::new(1u64)).unwrap();
    // A flush that tells of the failure must not take it from the commit.
    rig.producer.flush().wait().unwrap_err();
    eventually(|| rig.broker.request_count(Api::EndTxn) == 1);
    failure(transaction.try_send(&rig.topic, Record::new(1u64)).map_err(Error::from), Recovery::Abort);
    failure(transaction.commit().wait(), Recovery::Abort);
    rig.commit(2);
    rig.assert_committed(&[2]);
}

fn retried_batches_are_committed_once(protocol: Protocol) {
    let rig = Rig::new(protocol);
    rig.broker.inject(Api::Produce, Fault::DropReply, 2);
    rig.commit(1);
    let transaction = rig.begin_written(2);
    rig.broker.fail_over(TOPIC, 0, 1).unwrap();
    send_to_all(&transaction, &rig.topic, 3);
    transaction.commit().wait().unwrap();
    rig.assert_committed(&[1, 2, 3]);
    assert!(rig.broker.counts().duplicate_batches > 0);
}

fn records_that_expire_before_any_enrolment_fail_the_commit(protocol: Protocol) {
    let rig = Rig::with(protocol, |b| b.delivery_timeout(BRIEF).request_timeout(BRIEF / 2));
    let transaction = rig.producer.begin().wait().unwrap();
    (0..3).for_each(|node| rig.broker.stop_node(node).unwrap());
    let delivery = transaction.try_send_tracked(&rig.topic, Record::new(1u64)).unwrap();
    let commit = transaction.commit();
    delivery.wait().unwrap_err();
    failure(commit.wait(), Recovery::Abort);

    (0..3).for_each(|node| rig.broker.start_node(node).unwrap());
    eventually(|| rig.producer.begin().wait().is_ok());
    rig.commit(2);
    rig.assert_committed(&[2]);
}

fn a_deleted_topic_fails_its_records_and_the_abort_works(protocol: Protocol) {
    let broker = kafring::broker::Broker::builder().auto_create_topics(false).transactions_v2(protocol == Protocol::V2);
    let rig = Rig::around(broker.start().unwrap(), |b| b.delivery_timeout(BRIEF).request_timeout(BRIEF / 2));
    rig.broker.create_topic("doomed", 1).unwrap();
    let doomed = rig.producer.topic("doomed").wait().unwrap();
    let transaction = rig.begin_written(1);
    rig.broker.delete_topic("doomed").unwrap();
    transaction.try_send(&doomed, Record::new(1u64)).unwrap();
    rig.producer.flush().wait().unwrap_err();
    transaction.abort().wait().unwrap();
    rig.commit(2);
    rig.assert_committed(&[2]);
}

/// Whether the producer survives depends on who is first to abort, so the simulation tests that, with its own clock.
fn an_overdue_transaction_is_aborted(protocol: Protocol) {
    let rig = Rig::with(protocol, |b| b.transaction_timeout(BRIEF));
    let transaction = rig.begin_written(1);
    eventually(|| rig.broker.request_count(Api::EndTxn) > 0);
    let error = transaction.commit().wait().unwrap_err();
    assert!(error.to_string().contains("transaction.timeout.ms"), "{error}");
    assert_ne!(error.recovery(), Some(Recovery::OutcomeUnknown));
    rig.assert_committed(&[]);
}

fn a_zombie_gives_up(protocol: Protocol) {
    for sends_again in [false, true] {
        let rig = Rig::new(protocol);
        let zombie = rig.begin_written(1);
        let successor = builder(&rig.broker).build().unwrap();
        let transaction = successor.begin().wait().unwrap();
        if sends_again {
            send_to_all(&zombie, &rig.topic, 2);
        }
        let error = failure(zombie.commit().wait(), Recovery::GiveUp);
        assert!(error.to_string().contains("a newer producer"), "{error}");
        failure(rig.producer.begin().wait(), Recovery::GiveUp);

        send_to_all(&transaction, &successor.topic(TOPIC).wait().unwrap(), 3);
        transaction.commit().wait().unwrap();
        rig.assert_committed(&[3]);
    }
}

fn a_zombie_does_not_disturb_its_successor(protocol: Protocol) {
    let rig = Rig::new(protocol);
    rig.commit(1);
    let successor = builder(&rig.broker).build().unwrap();
    let transaction = successor.begin().wait().unwrap();
    send_to_all(&transaction, &successor.topic(TOPIC).wait().unwrap(), 2);
    successor.flush().wait().unwrap();

    failure(rig.begin_with(3).commit().wait(), Recovery::GiveUp);
    rig.producer.close(PATIENCE).wait().unwrap();
    transaction.commit().wait().unwrap();
    rig.assert_committed(&[1, 2]);
}
