//! `fork` without `exec`: the child gets errors, and the parent goes on as if nothing had happened.

use std::io::{self, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use kafring::{Error, IoDriver, Record};
use rustix::process::{Pid, WaitOptions, waitpid};

use super::alone::in_own_process;
use super::support::{LONG, PATIENCE, Rig, TOPIC, eventually, fill, numbered, on_both_drivers, poll_once};

on_both_drivers!(every_call_in_a_child_fails_and_the_parent_delivers_once, a_child_can_build_a_producer_of_its_own);

/// Only the child runs `work`. The parent gets `state` back.
fn fork<T>(state: T, work: impl FnOnce(T)) -> (Pid, T) {
    // SAFETY: the C library keeps its allocator usable in a child, and this one never returns to the test harness.
    let Some(child) = Pid::from_raw(unsafe { libc::fork() }) else {
        // SAFETY: it has no conditions. The signal ends a child that hangs.
        unsafe { libc::alarm(PATIENCE.as_secs() as u32) };
        let has_failed = catch_unwind(AssertUnwindSafe(|| work(state))).is_err();
        // SAFETY: it has no conditions.
        unsafe { libc::_exit(has_failed.into()) }
    };
    (child, state)
}

#[track_caller]
fn assert_succeeds(child: Pid) {
    assert_eq!(waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap().1.exit_status(), Some(0));
}

#[track_caller]
fn assert_forked<T>(result: Result<T, impl Into<Error>>) {
    match result.err().map(Into::into) {
        Some(Error::Delivery(error)) if matches!(error.cause(), Error::Forked) => assert!(error.possibly_written()),
        error => assert!(matches!(error, Some(Error::Forked)), "{error:?}"),
    }
}

fn every_call_in_a_child_fails_and_the_parent_delivers_once(driver: IoDriver) {
    in_own_process(|| {
        let rig = Rig::new(driver, 1, 1);
        let (producer, topic) = rig.open(|b| b.linger(LONG).delivery_timeout(2 * LONG));
        let (transactional, its_topic) = rig.open(|b| b.transactional_id("one"));
        // Both kinds of batch are open, with room to spare.
        let mut writer = topic.writer();
        let delivery = topic.try_send_tracked(Record::new(1u64)).unwrap();
        writer.try_send(Record::new(2u64)).unwrap();
        let state = (writer, delivery, transactional.begin().wait().unwrap());

        let (child, (mut writer, delivery, transaction)) = fork(state, |(mut writer, delivery, transaction)| {
            let record = || Record::new(9u64).partition(0).timestamp(1);
            assert_forked(topic.try_send(record()));
            assert_forked(topic.try_send(Record::new("keyless")));
            assert_forked(topic.try_send(Record::bounded(9, |_| Ok(0))));
            assert_forked(topic.try_send_all([record(), record()]));
            assert_forked(topic.send(record()).wait());
            assert_forked(writer.try_send(Record::new(9u64)));
            assert_forked(writer.try_send_all([record(), record()]));
            assert_forked(topic.writer().send(record()).wait());
            assert_forked(delivery.wait());
            assert_forked(transaction.try_send(&its_topic, record()));
            assert_forked(transaction.commit().wait());
            assert_forked(transactional.begin().wait());
            assert_forked(producer.topic(TOPIC).wait());
            assert_forked(topic.send(record().partition(5)).wait());
            assert_forked(transactional.last_commit().wait());
            assert_forked(topic.flush().wait());
            assert_forked(producer.flush().wait());
            assert_forked(producer.close(LONG).wait());
        });
        assert_succeeds(child);

        writer.try_send(Record::new(3u64)).unwrap();
        producer.flush().wait().unwrap();
        delivery.wait().unwrap();
        transaction.commit().wait().unwrap();
        let mut numbers = rig.numbers(0);
        numbers.sort_unstable();
        assert_eq!(numbers, [1, 2, 3]);
    });
}

fn a_child_can_build_a_producer_of_its_own(driver: IoDriver) {
    in_own_process(|| {
        let rig = Rig::new(driver, 1, 1);
        let (_parents, builder) = (rig.open(|b| b), rig.builder());
        let (child, _) = fork(builder, |builder| {
            let producer = builder.build().unwrap();
            producer.topic(TOPIC).wait().unwrap().writer().try_send(Record::new(7u64)).unwrap();
            producer.close(PATIENCE).wait().unwrap();
        });
        assert_succeeds(child);
        assert_eq!(rig.numbers(0), [7]);
    });
}

#[test]
fn a_send_that_waits_for_memory_fails_in_a_child_whether_or_not_that_has_come() {
    in_own_process(|| {
        let rig = Rig::new(IoDriver::Auto, 1, 1);
        let (producer, topic) = rig.open(|b| b.buffer_memory(64 << 10));
        rig.broker.pause_node(0).unwrap();
        let accepted = fill(&topic, 0);
        let mut sending = topic.send(Record::new(numbered(accepted, 10_000)));
        assert!(poll_once(&mut sending).is_none());
        let (child, sending) = fork(sending, |sending| assert_forked(sending.wait()));
        assert_succeeds(child);

        rig.broker.resume_node(0).unwrap();
        producer.flush().wait().unwrap();
        eventually(|| producer.metrics().total().buffer_bytes_used >= 10_000);
        let (child, sending) = fork(sending, |sending| assert_forked(sending.wait()));
        assert_succeeds(child);
        assert_eq!(sending.wait().unwrap().wait().unwrap().offset, Some(accepted as i64));
    });
}

#[test]
fn the_parent_takes_no_page_faults_in_its_pool() {
    let faults_of_this_thread = || -> u64 {
        let figures = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
        figures.rsplit_once(") ").unwrap().1.split(' ').nth(7).unwrap().parse().unwrap()
    };
    in_own_process(|| {
        // With huge pages there would be few faults either way.
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        let (rig, (mut reader, mut writer)) = (Rig::new(IoDriver::Auto, 1, 1), io::pipe().unwrap());
        let (_producer, topic) = rig.open(|b| b.buffer_memory(16 << 20));
        rig.broker.pause_node(0).unwrap();
        let (child, ()) = fork((), |()| reader.read_exact(&mut [0]).unwrap());
        let before = faults_of_this_thread();
        assert!(fill(&topic, 0) > 12_000);
        let faults = faults_of_this_thread() - before;
        writer.write_all(b"x").unwrap();
        assert_succeeds(child);
        assert!(faults < 100, "{faults} faults in filling 4,096 pages");
    });
}
