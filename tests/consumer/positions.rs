//! Where reading starts, and how seeks, pauses, retention and truncation move it.

use kafring::broker::{Api, Broker, Fault};
use kafring::consumer::{Error, Event, OffsetReset, PartitionErrorKind, Start};
use kafring::{Compression, Consumer};

use super::support::*;

#[test]
fn each_start_finds_its_record_even_within_a_batch() {
    for codec in [Compression::None, Compression::Lz4] {
        let rig = Rig::around(Broker::builder().start().unwrap(), 1, codec);
        [0..10, 10..20].into_iter().for_each(|numbers| rig.write(0, numbers));
        let mut consumer = rig.open(|it| it.report_ends(true));
        for (start, first) in [
            (Start::Offset(7), 7),
            (Start::End, 20),
            (Start::Offset(20), 20),
            (Start::Time(125), 13),
            (Start::Time(1000), 20),
            (Start::BeforeEnd(3), 17),
            (Start::BeforeEnd(u64::MAX), 0),
            (Start::Beginning, 0),
        ] {
            consumer.seek(&partition(0), start).unwrap();
            consumer.reads(first..20);
            assert!(matches!(consumer.event(), Event::End { offset: 20, .. }), "{start:?}");
            assert_eq!((consumer.position(&partition(0)), consumer.lag(&partition(0))), (Some(20), Some(0)));
        }
        consumer.stays_quiet();
    }
}

#[test]
fn the_position_follows_what_was_given_and_not_what_was_fetched() {
    let rig = Rig::new(1, 1);
    [0..4, 4..6, 6..20].into_iter().for_each(|numbers| rig.write(0, numbers));
    let mut consumer = rig.open(|it| it.max_poll_records(3));
    for first in [0, 3, 6] {
        consumer.reads(first..first + 3);
        assert_eq!(
            (consumer.position(&partition(0)), consumer.lag(&partition(0))),
            (Some(first + 3), Some(17 - first as u64))
        );
    }
    consumer.pause(&partition(0)).unwrap();
    consumer.stays_quiet();
    consumer.resume(&partition(0)).unwrap();
    consumer.reads(9..12);

    consumer.seek(&partition(0), Start::Offset(1)).unwrap();
    consumer.pause(&partition(0)).unwrap();
    consumer.resume(&partition(0)).unwrap();
    consumer.reads(1..4);
    consumer.pause(&partition(0)).unwrap();
    consumer.seek(&partition(0), Start::BeforeEnd(2)).unwrap();
    consumer.stays_quiet();
    consumer.resume(&partition(0)).unwrap();
    consumer.reads(18..20);

    consumer.unassign(&partition(0)).unwrap();
    rig.write(0, 20..21);
    consumer.stays_quiet();
    assert!(matches!(consumer.seek(&partition(0), Start::End), Err(Error::NotAssigned(_))));
}

#[test]
fn an_offset_out_of_range_is_reset_aloud_or_stops_the_partition() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..5);
    let open = |reset| {
        let mut consumer = rig.builder().offset_reset(reset).build().unwrap();
        consumer.assign(&partition(0), Start::Offset(99)).unwrap();
        consumer
    };
    assert!(matches!(open(OffsetReset::Latest).event(), Event::Reset { from: 99, to: 5, .. }));
    assert!(matches!(open(OffsetReset::Earliest).event(), Event::Reset { from: 99, to: 0, .. }));
    let mut consumer = open(OffsetReset::None);
    let error = consumer.partition_error();
    assert_eq!((error.offset, error.kind), (Some(99), PartitionErrorKind::OutOfRange));
    consumer.seek(&error.partition, error.resume_at).unwrap();
    consumer.reads(0..5);
}

/// The new log is longer than the position by the time that the consumer looks, so only the epochs show the loss.
fn truncate_behind(rig: &Rig, consumer: &mut Consumer) {
    [0..5, 5..10].into_iter().for_each(|numbers| rig.write(0, numbers));
    consumer.reads(0..10);
    consumer.pause(&partition(0)).unwrap();
    rig.broker.truncate(TOPIC, 0, 5).unwrap();
    rig.write(0, 105..120);
    consumer.resume(&partition(0)).unwrap();
}

#[test]
fn a_truncation_moves_to_where_the_logs_part_even_if_the_look_ups_fail_at_first() {
    let rig = Rig::new(1, 1);
    for api in [Api::OffsetForLeaderEpoch, Api::ListOffsets] {
        [Fault::DropRequest, Fault::Error(78)].into_iter().for_each(|fault| rig.broker.inject(api, fault, 1));
    }
    let mut consumer = rig.open(|it| with(it, "retry.backoff.ms", 5).offset_reset(OffsetReset::Latest));
    truncate_behind(&rig, &mut consumer);
    assert!(matches!(consumer.event(), Event::Reset { from: 10, to: 5, .. }));
    consumer.reads(105..120);
    assert_eq!(rig.broker.fault_count(Fault::Error(78)), 2);
}

#[test]
fn without_a_reset_a_truncation_stops_the_partition() {
    let rig = Rig::new(1, 1);
    let mut consumer = rig.open(|it| it.offset_reset(OffsetReset::None));
    truncate_behind(&rig, &mut consumer);
    let error = consumer.partition_error();
    assert_eq!((error.offset, error.kind), (Some(10), PartitionErrorKind::Truncated(5)));
    consumer.seek(&error.partition, error.resume_at).unwrap();
    consumer.reads(105..120);
}

#[test]
fn a_truncation_is_noticed_after_a_seek_back_from_the_end_and_by_the_next_owner() {
    let rig = Rig::new(1, 1);
    [0..5, 5..10].into_iter().for_each(|numbers| rig.write(0, numbers));
    let [mut sought, mut at_end, mut committer, mut next] = [(); 4].map(|()| rig.open(|it| it.group_id(GROUP)));
    sought.reads(0..10);
    at_end.seek(&partition(0), Start::End).unwrap();
    poll_until(&mut at_end, |it| it.position(&partition(0)) == Some(10));
    committer.reads(0..10);
    committer.commit_offsets([(partition(0), 8)]).wait().unwrap();
    [&mut sought, &mut at_end].into_iter().for_each(|it| it.pause(&partition(0)).unwrap());
    sought.seek(&partition(0), Start::Offset(7)).unwrap();

    rig.broker.truncate(TOPIC, 0, 5).unwrap();
    rig.write(0, 105..120);
    next.seek(&partition(0), Start::Committed).unwrap();
    for (mut consumer, position) in [(sought, 7), (at_end, 10), (next, 8)] {
        consumer.resume(&partition(0)).unwrap();
        assert!(matches!(consumer.event(), Event::Reset { from, to: 5, .. } if from == position));
        consumer.reads(105..120);
    }
}

#[test]
fn what_compaction_has_removed_is_passed_over() {
    let rig = Rig::new(1, 1);
    [0..3, 3..6, 6..9].into_iter().for_each(|numbers| rig.write(0, numbers));
    for (offset, kept) in [(0, 1_u32), (3, 0), (6, 0)] {
        rig.rewrite(offset, |batch| {
            batch.truncate(61 + (batch.len() - 61) / 3 * kept as usize);
            batch[57..61].copy_from_slice(&kept.to_be_bytes());
        });
    }
    // A batch in each reply.
    let mut consumer = rig.open(|it| with(it, "max.partition.fetch.bytes", 1).report_ends(true));
    consumer.reads(0..1);
    assert!(matches!(consumer.event(), Event::End { offset: 9, .. }));
    consumer.seek(&partition(0), Start::Offset(2)).unwrap();
    assert!(matches!(consumer.event(), Event::End { offset: 9, .. }));
}
