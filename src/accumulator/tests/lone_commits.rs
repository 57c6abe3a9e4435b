//! Where a shared batch's commits are counted, as senders do and do not overlap.

use super::small_rig::*;
use crate::accumulator::*;

/// Of the first batch of a new rig.
fn counted_in_head(rig: &SmallRig) -> u32 {
    rig.pool.slab(0).head.committed()
}

fn send_small(rig: &SmallRig, records: usize) {
    (0..records).for_each(|_| send(&mut &*rig.queues, &rig.pool, 10).unwrap());
}

#[test]
fn a_partition_takes_one_cache_line() {
    assert_eq!(size_of::<PartitionQueue>(), 64);
}

#[test]
fn senders_that_take_turns_count_in_the_head_only_as_they_add_an_extent() {
    let mut rig = SmallRig::new(POOL_BYTES);
    send_small(&rig, 5);
    assert_eq!(counted_in_head(&rig), 1);
    send(&mut &*rig.queues, &rig.pool, SLAB_BYTES).unwrap();
    send_small(&rig, 5);
    assert_eq!(counted_in_head(&rig), 6);
    assert_eq!(rig.seal_and_take(), [11]);
    assert!(rig.queues[0].is_lone_word_free());
}

#[test]
fn a_sender_that_finds_the_holder_at_work_waits_for_it_and_inherits_the_lone_word() {
    for is_in_tail in [false, true] {
        let mut rig = SmallRig::new(POOL_BYTES);
        send_small(&rig, 3);
        let (mut first, mut second) = (&*rig.queues, &*rig.queues);
        let mut holder = Some(claim(&mut first, &rig.pool, 10).unwrap());
        let mut finish = || holder.take().into_iter().for_each(|claim| claim.commit().unwrap());
        let sent = preempting(&mut finish, || match is_in_tail {
            true => second.claim_in_tail(0, request(10)).unwrap().commit(),
            false => send(&mut second, &rig.pool, 10),
        });
        assert!(sent.is_ok() && holder.is_none());
        drop(holder);
        send_small(&rig, 1);
        assert_eq!(counted_in_head(&rig), 1);
        assert_eq!(rig.seal_and_take(), [6]);
    }
}

/// The long way takes a slab for a record's tag, and so could refuse one that has its place and its page.
#[test]
fn a_holder_that_is_stuck_sends_nobody_the_long_way_and_only_one_waits_for_it() {
    let rig = SmallRig::new(POOL_BYTES);
    send_small(&rig, 3);
    let (mut first, mut others, mut waits) = (&*rig.queues, &*rig.queues, 0);
    let _stuck = claim(&mut first, &rig.pool, 10).unwrap();
    for _ in 0..3 {
        preempting(&mut || waits += 1, || others.claim_in_tail(0, request(10))).unwrap().commit().unwrap();
    }
    assert_eq!(waits, 1);
}

#[test]
fn after_an_overlap_they_count_in_the_head_until_the_next_extent() {
    let mut rig = SmallRig::new(POOL_BYTES);
    send_small(&rig, 3);
    let mut queues = &*rig.queues;
    let slow = claim(&mut queues, &rig.pool, 10).unwrap();
    send_small(&rig, 1);
    slow.commit().unwrap();
    send_small(&rig, 1);
    assert_eq!(counted_in_head(&rig), 6);
    send(&mut &*rig.queues, &rig.pool, SLAB_BYTES).unwrap();
    send_small(&rig, 5);
    assert_eq!(counted_in_head(&rig), 7);
    assert_eq!(rig.seal_and_take(), [12]);
}

#[test]
fn a_lone_word_that_a_seal_has_passed_is_freed_with_its_batch() {
    let mut rig = SmallRig::new(POOL_BYTES);
    send_small(&rig, 3);
    let (queues, pool) = (rig.queues.clone(), rig.pool.clone());
    preempting(&mut || assert!(rig.seal_and_take().is_empty()), || send(&mut &*queues, &pool, 10)).unwrap();
    assert!(!queues[0].is_lone_word_free());
    // The next batch does without.
    send_small(&rig, 2);
    assert_eq!(rig.turn(0), [4]);
    assert!(queues[0].is_lone_word_free());
    assert_eq!(rig.seal_and_take(), [2]);
}

#[test]
fn an_abandoned_batch_counts_the_lone_commits_before_the_stuck_one() {
    let mut rig = SmallRig::new(60);
    send_small(&rig, 3);
    let (queues, pool, mut abandoned) = (rig.queues.clone(), rig.pool.clone(), None);
    let mut stuck_sender = &*queues;
    let stuck = claim(&mut stuck_sender, &pool, 10).unwrap();
    let mut abandon = || {
        rig.turn(0);
        rig.intake.seal_unannounced(0, rig.now);
        abandoned = abandoned.or_else(|| rig.intake.abandon(0).map(|batch| batch.records));
    };
    // It seals the batch, and stops before it has said how large that is.
    preempting(&mut abandon, || send(&mut &*queues, &pool, 10)).unwrap();
    drop(stuck);
    assert_eq!(abandoned, Some(3));
}

#[test]
fn the_greatest_timestamp_is_right_however_far_it_is_from_the_base() {
    let edges = [0, 1, 65_534, 65_535, 65_536, 65_537, 1 << 40];
    let deltas = Vec::from_iter(edges.into_iter().flat_map(|delta: i64| [delta, -delta]));
    for (first, second) in deltas.iter().flat_map(|&first| deltas.iter().map(move |&second| (first, second))) {
        let (mut rig, base) = (SmallRig::new(POOL_BYTES), request(0).timestamp);
        // The base of an empty batch is no record's timestamp.
        rig.intake.open_empty(0, base);
        for delta in [first, second] {
            let request = ClaimRequest { timestamp: base + delta, ..request(10) };
            (&*rig.queues).claim_in_tail(0, request).unwrap().commit().unwrap();
        }
        rig.intake.seal_all(rig.now, rig.now);
        assert_eq!(rig.intake.take(0).unwrap().1.timestamps.max, base + first.max(second), "{first} and {second}");
    }
}
