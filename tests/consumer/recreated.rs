//! No offset of a deleted topic is applied to the next topic of its name, by whatever way it gets there.

use std::time::Duration;

use kafring::Consumer;
use kafring::broker::{Api, Fault};
use kafring::consumer::{Builder, Event, OffsetReset, PartitionErrorKind, Start};

use super::groups::{KINDS, Kind};
use super::support::*;

/// A new topic is believed only after several answers to Metadata.
pub fn hasty(builder: Builder) -> Builder {
    with(with(builder, "retry.backoff.ms", 2), "retry.backoff.max.ms", 10)
}

/// It has read the five records of a topic, and has a group for its offsets.
fn reader(configure: impl FnOnce(Builder) -> Builder) -> (Rig, Consumer) {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..5);
    let mut consumer = rig.open(|it| configure(hasty(it).group_id(GROUP).auto_commit(false)));
    consumer.reads(0..5);
    (rig, consumer)
}

#[track_caller]
fn starts_over(consumer: &mut Consumer, position: i64) {
    let event = consumer.event();
    assert!(matches!(event, Event::Reset { from, to: 0, .. } if from == position), "{event:?}");
    consumer.reads(100..120);
}

#[test]
fn a_fetch_that_meets_only_the_new_topic_gets_none_of_it() {
    let (rig, mut consumer) = reader(|it| it);
    let delay = Fault::Delay(Duration::from_millis(300));
    rig.broker.inject(Api::Fetch, delay, 1);
    eventually(|| rig.broker.fault_count(delay) == 1);
    rig.recreate(100..120);
    starts_over(&mut consumer, 5);
}

#[test]
fn a_broker_that_fetches_by_name_is_followed_through_the_metadata() {
    let rig = Rig::new(1, 1);
    rig.broker.cap_version(Api::Fetch, 12);
    rig.write(0, 0..5);
    let mut consumer = rig.open(hasty);
    consumer.reads(0..5);
    consumer.pause(&partition(0)).unwrap();
    rig.recreate(100..120);
    consumer.partitions(TOPIC).wait().unwrap();
    consumer.stays_quiet();
    consumer.resume(&partition(0)).unwrap();
    starts_over(&mut consumer, 5);
}

#[test]
fn a_pause_or_a_seek_that_drops_the_reset_brings_it_again() {
    for position in [5, 3] {
        let (rig, mut consumer) = reader(|it| it);
        let looked_up = rig.broker.request_count(Api::ListOffsets);
        rig.recreate(100..120);
        eventually(|| rig.broker.request_count(Api::ListOffsets) > looked_up);
        consumer.pause(&partition(0)).unwrap();
        if position != 5 {
            consumer.seek(&partition(0), Start::Offset(position)).unwrap();
        }
        consumer.resume(&partition(0)).unwrap();
        starts_over(&mut consumer, position);
    }
}

#[test]
fn without_a_reset_the_partition_stops_until_a_seek_which_is_into_the_new_topic() {
    let (rig, mut consumer) = reader(|it| it.offset_reset(OffsetReset::None));
    rig.recreate(100..120);
    for _ in 0..2 {
        consumer.resume(&partition(0)).unwrap();
        let error = consumer.partition_error();
        assert_eq!((error.offset, error.kind), (Some(5), PartitionErrorKind::Recreated));
    }
    consumer.seek(&partition(0), Start::Offset(2)).unwrap();
    consumer.reads(102..120);
}

#[test]
fn a_commit_that_is_known_to_be_for_the_old_topic_is_not_sent() {
    let (rig, mut consumer) = reader(|it| it);
    consumer.seek(&partition(0), Start::Beginning).unwrap();
    let Event::Records(old) = consumer.event() else { panic!() };
    rig.recreate(100..120);
    consumer.partitions(TOPIC).wait().unwrap();
    consumer.commit().wait().unwrap();
    consumer.commit_offsets([(partition(0), 3)]).wait().unwrap();
    starts_over(&mut consumer, 5);
    consumer.commit_batch(&old).wait().unwrap();
    assert_eq!(rig.broker.committed_offset(GROUP, TOPIC, 0), None);

    rig.write(0, 120..121);
    let Event::Records(new) = consumer.event() else { panic!() };
    consumer.commit_batch(&new).wait().unwrap();
    assert_eq!(rig.broker.committed_offset(GROUP, TOPIC, 0), Some(21));
}

#[test]
fn a_commit_that_lands_in_the_new_topic_is_not_started_from() {
    let (rig, mut consumer) = reader(|it| it);
    consumer.pause(&partition(0)).unwrap();
    consumer.stays_quiet();
    rig.recreate(100..120);
    consumer.commit().wait().unwrap();
    assert_eq!(rig.broker.committed_offset(GROUP, TOPIC, 0), Some(5));
    for kind in KINDS {
        let mut next = kind.join(&rig, |it| hasty(it).auto_commit(false));
        assert!(matches!(next.event(), Event::Assigned(_)));
        starts_over(&mut next, 5);
        assert!(next.committed([partition(0)]).wait().unwrap().is_empty());
        next.close(PATIENCE).wait().unwrap();
    }
}

#[test]
fn one_stale_answer_does_not_reset_a_position_in_the_new_topic() {
    let rig = Rig::new(1, 1);
    let mut behind = with(rig.builder(), "retry.backoff.ms", 200).group_id(GROUP).build().unwrap();
    behind.partitions(TOPIC).wait().unwrap();
    rig.recreate(100..120);
    let mut ahead = rig.open(|it| it.group_id(GROUP).max_poll_records(7));
    ahead.reads(100..107);
    ahead.close(PATIENCE).wait().unwrap();
    behind.assign(&partition(0), Start::Committed).unwrap();
    behind.reads(107..120);
}

#[test]
fn a_start_is_in_the_new_topic_although_only_the_old_one_was_known() {
    for (start, first) in [(Start::Beginning, 100), (Start::Offset(3), 103), (Start::Committed, 107)] {
        let (rig, mut consumer) = reader(|it| it.offset_reset(OffsetReset::Latest));
        consumer.unassign(&partition(0)).unwrap();
        consumer.stays_quiet();
        rig.recreate(100..120);
        // Like another client's, it names no topic id.
        rig.builder().group_id(GROUP).build().unwrap().commit_offsets([(partition(0), 7)]).wait().unwrap();
        consumer.assign(&partition(0), start).unwrap();
        consumer.reads(first..120);
    }
}

#[test]
fn a_monitor_sees_the_commits_in_the_new_topic() {
    let rig = Rig::new(1, 1);
    let monitor = rig.builder().group_id(GROUP).build().unwrap();
    monitor.partitions(TOPIC).wait().unwrap();
    rig.recreate(100..120);
    let mut consumer = rig.open(|it| it.group_id(GROUP));
    consumer.reads(100..120);
    consumer.commit().wait().unwrap();
    assert_eq!(monitor.committed([partition(0)]).wait().unwrap(), [(partition(0), 20)].into());
}

#[test]
fn pauses_do_not_put_the_reset_off() {
    let (rig, mut consumer) = reader(|it| with(with(it, "retry.backoff.ms", 40), "retry.backoff.max.ms", 40));
    rig.recreate(100..120);
    eventually(|| {
        consumer.pause(&partition(0)).and(consumer.resume(&partition(0))).unwrap();
        matches!(consumer.poll(2 * MOMENT).unwrap(), Some(Event::Reset { from: 5, to: 0, .. }))
    });
}

#[test]
fn under_kip_848_the_new_topic_is_read_only_once_it_is_assigned() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..5);
    let mut consumer = Kind::Incremental.join(&rig, hasty);
    assert!(matches!(consumer.event(), Event::Assigned(_)));
    consumer.reads(0..5);
    let delay = Fault::Delay(Duration::from_millis(500));
    rig.broker.inject(Api::ConsumerGroupHeartbeat, delay, 1);
    eventually(|| rig.broker.fault_count(delay) == 1);
    rig.recreate(100..120);
    assert!(matches!([consumer.event(), consumer.event()], [Event::Revoked(_), Event::Assigned(_)]));
    consumer.reads(100..120);
}
