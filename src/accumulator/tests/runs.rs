//! Where a run of short records ends.

use super::small_rig::*;
use crate::accumulator::*;
use crate::protocol::batch::{ShortLimit, ShortRecord};

/// It takes 12 bytes among the first 64 of a batch.
fn record() -> ShortRecord<'static> {
    ShortRecord::new(None, Some(b"short"), &[], ShortLimit::MAX).unwrap()
}

fn append_shared(rig: &SmallRig, timestamp_deltas: &[i64]) -> Option<(usize, usize)> {
    let record = record();
    rig.queues[0].append_run(timestamp_deltas.iter().map(|delta| (&record, request(0).timestamp + delta)))
}

#[test]
fn a_shared_run_keeps_the_greatest_timestamp_of_the_records_that_fit() {
    let mut rig = SmallRig::new(14 + 5 * 12 - 1);
    send(&mut &*rig.queues, &rig.pool, 10).unwrap();
    assert_eq!(append_shared(&rig, &[4, 9_000]), Some((1, 12)));
    assert_eq!(append_shared(&rig, &[4, 9, -2, 30]), Some((3, 3 * 12)));
    assert_eq!(append_shared(&rig, &[40, 40]), None);
    rig.intake.seal_all(rig.now, rig.now);
    let (_, sealed) = rig.intake.take(0).unwrap();
    assert_eq!((sealed.records, sealed.timestamps.max), (5, request(0).timestamp + 9));
}

#[test]
fn a_run_ends_where_the_offset_delta_grows_by_a_byte() {
    let (rig, timestamp) = (SmallRig::new(POOL_BYTES), request(0).timestamp);
    send(&mut &*rig.queues, &rig.pool, 10).unwrap();
    assert_eq!(append_shared(&rig, &[0; 70]), Some((63, 63 * 12)));
    assert_eq!(append_shared(&rig, &[0; 2]), Some((2, 2 * 13)));

    let mut writer = ExclusiveWriter::new(rig.queues.clone());
    send(&mut writer, &rig.pool, 10).unwrap();
    for (most, accepted) in [(3, (3, 3 * 12)), (70, (60, 60 * 12)), (2, (2, 2 * 13))] {
        let mut run = writer.continue_batch(0, timestamp, most).unwrap();
        while !run.is_full() {
            assert_eq!(run.append(record(), None), Some(Ok(())));
        }
        assert_eq!(run.accepted(), accepted);
    }
}

#[test]
fn a_writers_run_gets_a_new_greatest_timestamp_only_from_a_record_that_brings_one() {
    let (mut rig, timestamp) = (SmallRig::new(POOL_BYTES), request(0).timestamp);
    let mut writer = ExclusiveWriter::new(rig.queues.clone());
    send(&mut writer, &rig.pool, 10).unwrap();
    assert!(writer.continue_batch(0, timestamp + 1, 3).is_none());
    let mut run = writer.continue_batch(0, timestamp, 3).unwrap();
    let appended = [9, 4, 9_000].map(|delta| run.append(record(), Some(timestamp + delta)));
    assert_eq!(appended, [Some(Ok(())), Some(Ok(())), None]);
    rig.intake.seal_all(rig.now, rig.now);
    let (_, sealed) = rig.intake.take(0).unwrap();
    assert_eq!((sealed.records, sealed.timestamps.max), (3, timestamp + 9));
}
