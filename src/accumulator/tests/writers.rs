//! When a writer's records are taken, and when it loses its slabs.

use std::time::Duration;

use super::small_rig::*;
use crate::accumulator::*;

fn rig_and_writer(batch_bytes: usize) -> (SmallRig, std::sync::Arc<Pool>, ExclusiveWriter) {
    let rig = SmallRig::new(batch_bytes);
    let (pool, writer) = (rig.pool.clone(), ExclusiveWriter::new(rig.queues.clone()));
    (rig, pool, writer)
}

#[test]
fn a_silent_writer_keeps_its_slabs_for_ten_seconds_unless_it_holds_half_the_pool() {
    for (bytes, kept_for, freed_after) in [(POOL_BYTES / 4, 9_900, 200), (POOL_BYTES * 3 / 4, 0, 2)] {
        let (mut rig, pool, mut writer) = rig_and_writer(POOL_BYTES);
        send(&mut writer, &pool, bytes).unwrap();
        assert_eq!(rig.seal_and_take(), [1]);
        for step in [0, kept_for / 2, kept_for / 2] {
            rig.turn(step);
            assert!(pool.used_bytes() >= bytes && rig.intake.cuts_due(false).is_some_and(|due| rig.now < due));
        }
        rig.turn(freed_after);
        assert_eq!((pool.used_bytes(), rig.intake.cuts_due(true)), (0, None));
    }
}

#[test]
fn a_sender_who_is_short_of_memory_gets_a_silent_writers_slabs() {
    let (mut rig, pool, mut writer) = rig_and_writer(POOL_BYTES);
    send(&mut writer, &pool, 10).unwrap();
    rig.seal_and_take();
    rig.intake.watch_cuts(true, rig.intake.cuts_due(true).unwrap());
    assert_eq!(pool.used_bytes(), 0);
}

#[test]
fn only_a_batch_that_is_due_is_cut_and_its_straggler_counts_alone() {
    let (mut rig, pool, mut writer) = rig_and_writer(POOL_BYTES);
    (0..3).for_each(|_| send(&mut writer, &pool, 10).unwrap());
    rig.turn(0);
    rig.intake.seal_due(0, |_| false, rig.now);
    assert!(rig.turn(0).is_empty());

    let straggler = claim(&mut writer, &pool, 10).unwrap();
    assert_eq!(rig.seal_and_take(), [3]);
    straggler.commit().unwrap();
    assert_eq!((rig.turn(0), pool.used_bytes()), (vec![1], 0));
}

#[test]
fn each_cut_gets_a_second_look_that_finds_a_straggler_without_its_announcement() {
    let (mut rig, pool, mut writer) = rig_and_writer(POOL_BYTES);
    for _ in 0..2 {
        send(&mut writer, &pool, 10).unwrap();
        let straggler = claim(&mut writer, &pool, 10).unwrap();
        assert_eq!(rig.seal_and_take(), [1]);
        straggler.commit().unwrap();

        // Nothing is collected, as if the writer had left without seeing the cut.
        let due = rig.intake.cuts_due(false).unwrap();
        assert_eq!(due - rig.now, Duration::from_millis(10));
        rig.intake.watch_cuts(false, due - Duration::from_millis(1));
        assert_eq!(rig.intake.next_changed(due), None);
        rig.intake.watch_cuts(false, due);
        assert_eq!(rig.intake.next_changed(due), Some(0));
        assert_eq!(rig.intake.take(0).map(|(_, sealed)| sealed.records), Some(1));
        assert_eq!((rig.turn(10), pool.used_bytes()), (vec![], 0));
    }
}

#[test]
fn a_record_that_is_unfinished_at_the_close_is_refused_and_the_earlier_ones_are_taken() {
    for is_cut_long_before in [false, true] {
        let (mut rig, pool, mut writer) = rig_and_writer(POOL_BYTES);
        (0..2).for_each(|_| send(&mut writer, &pool, 10).unwrap());
        let unfinished = claim(&mut writer, &pool, 10).unwrap();
        let before = if is_cut_long_before { [rig.seal_and_take(), rig.turn(20_000)].concat() } else { Vec::new() };
        rig.intake.close(rig.now, rig.now);
        assert_eq!([before, rig.turn(0)].concat(), [2]);
        assert_eq!(unfinished.commit(), Err(ClaimError::Closed));
        assert_eq!(send(&mut writer, &pool, 10), Err(ClaimError::Closed));
        assert_eq!((rig.turn(0), pool.used_bytes()), (vec![], 0));
    }
}

#[test]
fn a_writer_that_finds_no_memory_or_gives_up_its_first_record_holds_nothing_back() {
    let (mut rig, pool, mut writer) = rig_and_writer(2 * POOL_BYTES);
    drop(claim(&mut writer, &pool, 10));
    assert_eq!((rig.turn(0), pool.used_bytes()), (vec![], 0));

    send(&mut writer, &pool, 10).unwrap();
    assert_eq!(send(&mut writer, &pool, POOL_BYTES), Err(ClaimError::NoMemory));
    send(&mut writer, &pool, 10).unwrap();
    assert_eq!(rig.seal_and_take(), [2], "it goes on in its batch");
}
