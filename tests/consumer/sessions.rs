//! When a member loses its place in the group, and when it keeps it.

use std::time::{Duration, Instant};

use kafring::broker::{Api, Fault};
use kafring::consumer::{Error, Event};

use super::groups::{KINDS, Kind, assigned, settle};
use super::support::*;

#[test]
fn a_member_that_stops_polling_leaves_and_cannot_commit_but_one_that_waits_stays() {
    for kind in KINDS {
        let rig = Rig::new(1, 1);
        let mut consumer = kind.join(&rig, |it| it.max_poll_interval(Duration::from_millis(400)).auto_commit(false));
        assigned(&mut consumer);
        assert!(consumer.poll(Duration::from_millis(600)).unwrap().is_none());
        rig.write(0, 0..5);
        consumer.reads(0..5);
        eventually(|| rig.broker.member_count(GROUP) == 0);
        assert!(matches!(consumer.commit().wait(), Err(Error::PartitionsLost)));
        assert!(matches!(consumer.event(), Event::Lost(lost) if lost == [partition(0)]));
        assigned(&mut consumer);
        consumer.reads(0..5);
    }
}

#[test]
fn a_member_that_stops_polling_leaves_although_a_late_heartbeat_confirms_its_partitions() {
    let rig = Rig::new(1, 1);
    let mut consumer = Kind::Incremental.join(&rig, |it| it.max_poll_interval(Duration::from_millis(400)));
    assigned(&mut consumer);
    rig.broker.inject(Api::ConsumerGroupHeartbeat, Fault::Delay(Duration::from_millis(900)), 1);
    eventually(|| rig.broker.member_count(GROUP) == 0);
}

#[test]
fn partitions_are_lost_when_the_coordinator_says_so_or_cannot_be_heard() {
    for kind in KINDS {
        let rig = Rig::new(2, 1);
        let mut consumer = kind.join(&rig, |it| it.session_timeout(Duration::from_millis(700)));
        assigned(&mut consumer);
        for fault in [Fault::Error(if kind == Kind::Incremental { 110 } else { 22 }), Fault::Hang] {
            rig.broker.inject(kind.heartbeat(), fault, 1);
            assert!(matches!(consumer.event(), Event::Lost(_)), "{kind:?}");
            assigned(&mut consumer);
        }
    }
}

#[test]
fn a_cooperative_member_that_is_cut_off_while_it_joins_stops_reading() {
    let rig = Rig::new(1, 1);
    let mut consumer = Kind::Cooperative.join(&rig, |it| it.session_timeout(Duration::from_millis(700)));
    assigned(&mut consumer);
    rig.broker.inject(Api::JoinGroup, Fault::Hang, usize::MAX);
    rig.broker.inject(Api::Heartbeat, Fault::Error(27), 1);
    rig.broker.inject(Api::Heartbeat, Fault::Hang, usize::MAX);
    assert!(matches!(consumer.event(), Event::Lost(_)));
    assert!(rig.broker.fault_count(Fault::Hang) > 0);
}

#[test]
fn a_cooperative_member_keeps_its_partitions_through_a_rebalance_that_outlasts_its_session() {
    let rig = Rig::new(1, 3);
    let join = || Kind::Cooperative.join(&rig, |it| it.session_timeout(Duration::from_millis(900)));
    let mut patient = join();
    let mut slow = Kind::Eager.join(&rig, |it| it);
    let deadline = Instant::now() + PATIENCE;
    while patient.assignment().is_empty()
        || patient.assignment().len() + slow.assignment().len() < 3
        || slow.assignment().is_empty()
    {
        [&mut patient, &mut slow].into_iter().for_each(|it| drop(it.poll(MOMENT).unwrap()));
        assert!(Instant::now() < deadline);
    }
    // The eager member does not poll, so it cannot give up its partitions and join.
    let mut newcomer = join();
    eventually(|| rig.broker.member_count(GROUP) == 3);
    assert!(patient.poll(Duration::from_millis(1500)).unwrap().is_none());
    settle(&mut [&mut patient, &mut slow, &mut newcomer], &[1, 1, 1], 0);
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_a_double_is_fenced() {
    for kind in KINDS {
        let rig = Rig::new(1, 2);
        let [mut a, mut b] = ["a", "b"].map(|id| kind.join(&rig, |it| it.instance_id(id)));
        settle(&mut [&mut a, &mut b], &[1, 1], 0);
        let share = b.assignment();
        b.close(PATIENCE).wait().unwrap();
        let mut b = kind.join(&rig, |it| it.instance_id("b"));
        assert_eq!((settle(&mut [&mut a, &mut b], &[1, 1], 0).1, b.assignment()), (0, share));
        a.stays_quiet();

        let mut double = kind.join(&rig, |it| it.instance_id("b"));
        let loser = if kind == Kind::Incremental { &mut double } else { &mut b };
        let error = std::iter::repeat_with(|| loser.poll(PATIENCE)).take(2).find_map(Result::err).unwrap();
        assert!(error.to_string().contains("the same group.instance.id"), "{error}");
    }
}

#[test]
fn a_static_leader_finds_the_partitions_that_were_added_while_it_was_away() {
    for version in [5, 9] {
        let rig = Rig::new(1, 1);
        rig.broker.cap_version(Api::JoinGroup, version);
        let join = || Kind::Eager.join(&rig, |it| it.instance_id("a"));
        for added in [0, 0, 2] {
            (0..added).for_each(|_| rig.broker.add_partitions(TOPIC, 1).unwrap());
            let mut leader = join();
            assert_eq!(settle(&mut [&mut leader], &[1 + added], 0).1, added.min(1));
            leader.stays_quiet();
            leader.close(PATIENCE).wait().unwrap();
        }
    }
}

#[test]
fn a_static_member_that_restarts_between_two_cooperative_rounds_strands_no_partition() {
    let rig = Rig::new(1, 2);
    let join = |id| Kind::Cooperative.join(&rig, |it| it.instance_id(id));
    let mut a = join("a");
    settle(&mut [&mut a], &[2], 0);
    let mut b = join("b");
    assert!(matches!(a.event(), Event::Revoked(_)));
    a.close(PATIENCE).wait().unwrap();
    settle(&mut [&mut join("a"), &mut b], &[1, 1], 0);
}

#[test]
fn metadata_that_comes_during_a_leave_assigns_nothing() {
    let (rig, delay) = (Rig::new(1, 1), Fault::Delay(Duration::from_millis(400)));
    let configure = |it| with(it, "metadata.max.age.ms", 100).max_poll_interval(Duration::from_secs(1));
    let mut consumer = Kind::Incremental.join(&rig, configure);
    assert!(matches!(consumer.event(), Event::Assigned(_)));
    rig.broker.inject(Api::ConsumerGroupHeartbeat, delay, usize::MAX);
    eventually(|| rig.broker.member_count(GROUP) == 0);
    rig.broker.clear_faults();
    std::thread::sleep(Duration::from_millis(600));
    assert!(matches!([consumer.event(), consumer.event()], [Event::Lost(_), Event::Assigned(_)]));
    consumer.stays_quiet();
    assert_eq!(rig.broker.member_count(GROUP), 1);
}
