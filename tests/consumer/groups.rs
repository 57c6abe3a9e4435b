//! Membership and commits, under the eager, the cooperative and KIP-848's protocol.

use std::time::{Duration, Instant};

use kafring::broker::{Api, Broker, Fault, Release};
use kafring::consumer::{Assignor, Builder, Event, GroupProtocol, OffsetReset, PartitionErrorKind, Start};
use kafring::{Compression, Consumer, ErrorCode, GroupOffsets, Producer};

use super::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Eager,
    Cooperative,
    Incremental,
}

pub const KINDS: [Kind; 3] = [Kind::Eager, Kind::Cooperative, Kind::Incremental];

impl Kind {
    pub fn join(self, rig: &Rig, configure: impl FnOnce(Builder) -> Builder) -> Consumer {
        let builder = with(rig.builder(), "retry.backoff.ms", 5).group_id(GROUP).heartbeat_interval(MOMENT);
        let builder = match self {
            Self::Eager => builder,
            Self::Cooperative => builder.assignors([Assignor::CooperativeSticky]),
            Self::Incremental => builder.group_protocol(GroupProtocol::Consumer),
        };
        let mut consumer = configure(builder).build().unwrap();
        consumer.subscribe([TOPIC]).unwrap();
        consumer
    }

    pub fn heartbeat(self) -> Api {
        if self == Self::Incremental { Api::ConsumerGroupHeartbeat } else { Api::Heartbeat }
    }
}

#[track_caller]
pub fn assigned(consumer: &mut Consumer) -> usize {
    match consumer.event() {
        Event::Assigned(partitions) => partitions.len(),
        other => panic!("{other:?}"),
    }
}

/// Polls all until each has that many partitions and `records` have been read, and checks that no partition ever has
/// two owners. Gives the records' numbers, sorted, and how many partitions were revoked.
#[track_caller]
pub fn settle(members: &mut [&mut Consumer], sizes: &[usize], records: usize) -> (Vec<i64>, usize) {
    let (deadline, mut numbers, mut revoked) = (Instant::now() + PATIENCE, Vec::new(), 0);
    loop {
        for member in members.iter_mut() {
            match member.poll(Duration::from_millis(1)).unwrap() {
                Some(Event::Records(batch)) => numbers.extend(batch.iter().map(|record| number(record.value()))),
                Some(Event::Revoked(partitions)) => revoked += partitions.len(),
                None | Some(Event::Assigned(_)) => {}
                Some(other) => panic!("{other:?}"),
            }
        }
        let shares: Vec<_> = members.iter().map(|member| member.assignment()).collect();
        let all = shares.concat();
        assert_eq!(all.iter().collect::<std::collections::BTreeSet<_>>().len(), all.len(), "{shares:?}");
        if shares.iter().map(Vec::len).eq(sizes.iter().copied()) && numbers.len() >= records {
            numbers.sort_unstable();
            return (numbers, revoked);
        }
        assert!(Instant::now() < deadline, "{shares:?}, {numbers:?}");
    }
}

fn write_round(rig: &Rig, round: i64) -> Vec<i64> {
    (0..4).for_each(|partition| {
        rig.write(partition as u32, 40 * round + 10 * partition..40 * round + 10 * partition + 10)
    });
    (40 * round..40 * round + 40).collect()
}

#[test]
fn members_come_and_go_and_each_record_is_read_once() {
    for (kind, release) in
        KINDS.map(|kind| (kind, Release::Kafka4)).into_iter().chain([(Kind::Eager, Release::Kafka2_1)])
    {
        let rig = Rig::around(Broker::builder().nodes(3).release(release).start().unwrap(), 4, Compression::None);
        let (written, mut a) = (write_round(&rig, 0), kind.join(&rig, |it| it));
        assert_eq!(settle(&mut [&mut a], &[4], 40), (written, 0));

        let mut b = kind.join(&rig, |it| it);
        let moved = if kind == Kind::Eager { 4 } else { 2 };
        assert_eq!(settle(&mut [&mut a, &mut b], &[2, 2], 0), (vec![], moved), "{kind:?}");
        rig.broker.move_coordinator(1).unwrap();
        let written = write_round(&rig, 1);
        assert_eq!(settle(&mut [&mut a, &mut b], &[2, 2], 40), (written, 0));

        a.close(PATIENCE).wait().unwrap();
        assert_eq!(rig.broker.member_count(GROUP), 1);
        let written = write_round(&rig, 2);
        assert_eq!(settle(&mut [&mut b], &[4], 40).0, written);

        b.unsubscribe();
        settle(&mut [&mut b], &[0], 0);
        eventually(|| rig.broker.member_count(GROUP) == 0);
        assert!((0..4).all(|partition| rig.broker.committed_offset(GROUP, TOPIC, partition) == Some(30)));
    }
}

#[test]
fn an_automatic_commit_never_passes_the_batch_that_is_being_processed() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..30);
    let mut consumer = Kind::Eager.join(&rig, |it| with(it, "auto.commit.interval.ms", 10).max_poll_records(10));
    assigned(&mut consumer);
    consumer.reads(0..10);
    std::thread::sleep(10 * MOMENT);
    assert!(rig.broker.committed_offset(GROUP, TOPIC, 0) <= Some(0));
    consumer.reads(10..20);
    eventually(|| rig.broker.committed_offset(GROUP, TOPIC, 0) == Some(10));
    drop(consumer);
    eventually(|| rig.broker.member_count(GROUP) == 0);
    assert_eq!(rig.broker.committed_offset(GROUP, TOPIC, 0), Some(10));
}

#[test]
fn records_that_wait_behind_a_revocation_go_to_the_next_owner_alone() {
    for kind in KINDS {
        let rig = Rig::new(1, 1);
        rig.write(0, 0..30);
        let mut consumer = kind.join(&rig, |it| it.max_poll_records(10).auto_commit(false));
        assigned(&mut consumer);
        consumer.reads(0..10);
        consumer.unsubscribe();
        // It is answered after the call before it has had its effect.
        consumer.committed([partition(0)]).wait().unwrap();
        assert!(matches!(consumer.event(), Event::Revoked(_)));
        consumer.commit_offsets([(partition(0), 7)]).wait().unwrap();
        consumer.stays_quiet();

        let mut next = kind.join(&rig, |it| it);
        assigned(&mut next);
        next.reads(7..30);
    }
}

#[test]
fn a_commit_that_is_refused_between_the_two_joins_of_a_cooperative_rebalance_loses_nothing() {
    let rig = Rig::new(1, 4);
    let (written, mut a) = (write_round(&rig, 0), Kind::Cooperative.join(&rig, |it| it));
    assert_eq!(settle(&mut [&mut a], &[4], 40).0, written);
    rig.broker.inject(Api::OffsetCommit, Fault::Error(22), 1);
    let mut b = Kind::Cooperative.join(&rig, |it| it);
    assert_eq!(settle(&mut [&mut a, &mut b], &[2, 2], 20).1, 2);
    assert_eq!(rig.broker.fault_count(Fault::Error(22)), 1);
}

#[test]
fn new_topics_and_partitions_are_found() {
    for kind in KINDS {
        let rig = Rig::new(1, 1);
        let mut consumer = kind.join(&rig, |it| with(it, "metadata.max.age.ms", 100));
        consumer.subscribe_pattern("event.").unwrap();
        settle(&mut [&mut consumer], &[1], 0);
        ["eventx", "events-too-long"].iter().for_each(|topic| rig.broker.create_topic(topic, 1).unwrap());
        settle(&mut [&mut consumer], &[2], 0);
        rig.broker.add_partitions("eventx", 2).unwrap();
        rig.write_to("eventx", 2, 0..3);
        assert_eq!(settle(&mut [&mut consumer], &[4], 3).0, [0, 1, 2]);
    }
}

#[test]
fn a_topic_that_is_assigned_before_our_metadata_has_it_is_read_once_known() {
    let rig = Rig::new(1, 1);
    let mut consumer = Kind::Incremental.join(&rig, |it| with(it, "retry.backoff.max.ms", 20));
    rig.broker.freeze_metadata(0, true).unwrap();
    rig.broker.create_topic("later", 1).unwrap();
    consumer.subscribe([TOPIC, "later"]).unwrap();
    settle(&mut [&mut consumer], &[1], 0);
    consumer.stays_quiet();
    rig.broker.freeze_metadata(0, false).unwrap();
    rig.write_to("later", 0, 0..3);
    assert_eq!(settle(&mut [&mut consumer], &[2], 3).0, [0, 1, 2]);
}

#[test]
fn a_start_waits_for_an_offset_in_an_open_transaction_for_longer_than_any_timeout() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..10);
    let producer = Producer::builder(rig.broker.bootstrap_servers()).transactional_id("t").build().unwrap();
    let transaction = producer.begin().wait().unwrap();
    transaction.add_offsets(GroupOffsets::new(GROUP).offset(TOPIC, 0, 6)).wait().unwrap();
    let mut consumer = Kind::Eager.join(&rig, |it| it.api_timeout(MOMENT));
    assigned(&mut consumer);
    poll_until(&mut consumer, |_| rig.broker.request_count(Api::OffsetFetch) > 4);
    transaction.commit().wait().unwrap();
    consumer.reads(6..10);
}

#[test]
fn commits_outlast_faults_and_work_without_a_subscription() {
    let rig = Rig::new(2, 1);
    rig.write(0, 0..10);
    let mut consumer =
        with(rig.builder(), "retry.backoff.ms", 5).group_id(GROUP).offset_reset(OffsetReset::None).build().unwrap();
    consumer.assign(&partition(0), Start::Committed).unwrap();
    assert_eq!(consumer.partition_error().kind, PartitionErrorKind::NoOffset);

    for fault in [Fault::Error(16), Fault::DropReply, Fault::Error(14)] {
        [Api::OffsetCommit, Api::OffsetFetch].into_iter().for_each(|api| rig.broker.inject(api, fault, 1));
    }
    drop([2, 8, 4].map(|offset| consumer.commit_offsets([(partition(0), offset)])));
    assert_eq!(consumer.committed([partition(0), partition(1)]).wait().unwrap(), [(partition(0), 4)].into());
    consumer.resume(&partition(0)).unwrap();
    consumer.reads(4..10);
    rig.broker.inject(Api::OffsetCommit, Fault::Error(30), 2);
    assert_eq!(consumer.commit().wait().unwrap_err().code(), Some(ErrorCode::GROUP_AUTHORIZATION_FAILED));
    assert_eq!(consumer.close(PATIENCE).wait().unwrap_err().code(), Some(ErrorCode::GROUP_AUTHORIZATION_FAILED));
}

#[test]
fn a_group_that_cannot_be_joined_says_why() {
    let rig = Rig::around(Broker::builder().release(Release::Kafka2_1).start().unwrap(), 1, Compression::None);
    assert!(Kind::Incremental.join(&rig, |it| it).error().to_string().contains("group.protocol=consumer 4.0"));
    assert!(Kind::Eager.join(&rig, |it| it.instance_id("a")).error().to_string().contains("needs Kafka 2.3"));
    let mut first = Kind::Cooperative.join(&rig, |it| it);
    assigned(&mut first);
    let mut second = Kind::Eager.join(&rig, |it| it.assignors([Assignor::RoundRobin]));
    assert!(second.error().to_string().contains("partition.assignment.strategy in common"));
    second.close(PATIENCE).wait().unwrap();
}

#[test]
fn a_close_does_not_sit_out_a_rebalance() {
    let rig = Rig::new(1, 1);
    let mut slow = Kind::Eager.join(&rig, |it| it);
    assigned(&mut slow);
    let newcomer = Kind::Eager.join(&rig, |it| it);
    eventually(|| rig.broker.member_count(GROUP) == 2);
    newcomer.close(PATIENCE).wait().unwrap();
    assert_eq!(rig.broker.member_count(GROUP), 1);
}
