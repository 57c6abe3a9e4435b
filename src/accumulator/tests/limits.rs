//! How large batches get, and who may have how much of the pool.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};

use super::small_rig::*;
use crate::accumulator::*;
use crate::protocol::batch::{PutShort, ShortLimit, ShortRecord};

/// With the four bytes around its content.
const RECORD_BYTES: usize = 50;

#[test]
fn an_empty_batch_takes_any_first_record_and_does_not_shrink_the_next() {
    let mut rig = SmallRig::new(8 * SLAB_BYTES);
    let (pool, queues) = (rig.pool.clone(), rig.queues.clone());
    rig.intake.open_empty(0, 0);
    send(&mut &*queues, &pool, 16 * SLAB_BYTES).unwrap();
    assert_eq!(rig.seal_and_take(), [1]);

    for _ in 0..2 {
        rig.intake.open_empty(0, 0);
        assert_eq!(pool.used_bytes(), 8 * SLAB_BYTES);
        assert_eq!((rig.seal_and_take(), pool.used_bytes()), (vec![0], 0));
    }
}

#[test]
fn a_batch_ends_at_its_limit_and_a_sender_who_may_not_open_the_next_is_told_so() {
    fn check(rig: &mut SmallRig, appender: &mut impl Appender) {
        let pool = rig.pool.clone();
        let mut send = |may_open| {
            let request = ClaimRequest { may_open, ..request(RECORD_BYTES - 4) };
            appender.claim(0, request, ReservedSlabs::none(&pool)).and_then(Claim::commit)
        };
        assert_eq!(send(false), Err(ClaimError::WouldOpen));
        (0..8).for_each(|_| send(true).unwrap());
        assert_eq!(send(false), Err(ClaimError::WouldOpen));
        assert_eq!(rig.turn(0), [4, 4]);
    }
    for batch_bytes in [4 * RECORD_BYTES, 5 * RECORD_BYTES - 1] {
        let mut rig = SmallRig::new(batch_bytes);
        let queues = rig.queues.clone();
        check(&mut rig, &mut &*queues);
        check(&mut rig, &mut ExclusiveWriter::new(queues));
    }
}

#[test]
fn a_partition_that_no_shard_serves_refuses_records() {
    let rig = SmallRig::new(100);
    rig.queues[0].close_unused();
    assert_eq!(send(&mut &*rig.queues, &rig.pool, 10), Err(ClaimError::Closed));
    assert_eq!(send(&mut ExclusiveWriter::new(rig.queues.clone()), &rig.pool, 10), Err(ClaimError::Closed));
}

#[test]
fn a_refusal_names_the_accounts_that_are_in_the_way() {
    let (mut rig, [ours, theirs]) = (
        SmallRig::new(0),
        [Bottleneck::Leader, Bottleneck::Compression].map(|it| Reservations::default().account(None, Some(7), it)),
    );
    let (pool, queues) = (rig.pool.clone(), rig.queues.clone());
    let fill = |account| {
        queues[0].set_account(account);
        std::iter::from_fn(|| send(&mut &*queues, &pool, 10).ok()).count()
    };
    pool.set_shared(true);
    // Twice, since all that was charged must have been refunded.
    for _ in 0..2 {
        assert_eq!((fill(ours), pool.starved()), (48, ours.bit()));
        assert_eq!((fill(theirs), pool.starved()), (12, ours.bit() | theirs.bit()));
        assert_eq!((send(&mut &*queues, &pool, 5 * SLAB_BYTES), pool.starved()), (Err(ClaimError::NoMemory), u64::MAX));
        rig.turn(0);
        pool.clear_starved();
    }
    pool.set_awaited(ours.bit());
    assert_eq!((fill(ours), fill(theirs)), (0, 48), "nobody overtakes a sender who waits");
}

#[test]
fn a_batch_that_changed_its_leader_is_refunded_to_both() {
    let (mut rig, accounts) = (
        SmallRig::new(POOL_BYTES),
        [0, 1].map(|it| Reservations::default().account(None, Some(it), Bottleneck::Leader)),
    );
    rig.pool.set_shared(true);
    for account in accounts {
        rig.queues[0].set_account(account);
        send(&mut &*rig.queues, &rig.pool, 4 * SLAB_BYTES).unwrap();
    }
    rig.seal_and_take();
    // Only an account that holds nothing may take it all.
    assert!(accounts.iter().all(|&account| Grant::take(&rig.pool, POOL_BYTES, account).is_some()));
}

#[test]
fn a_stall_is_limited_even_if_it_began_behind_another_and_until_its_batch_is_abandoned() {
    let mut rig = SmallRig::new(100);
    let (pool, queues) = (rig.pool.clone(), rig.queues.clone());
    let (mut one, mut other) = (&*queues, &*queues);
    let (first, second) = (claim(&mut one, &pool, 100).unwrap(), claim(&mut other, &pool, 100).unwrap());
    let _signal = second.track();
    send(&mut &*queues, &pool, 10).unwrap();
    first.commit().unwrap();
    assert_eq!(rig.turn(0), [1]);
    assert_eq!(rig.intake.growing_since(0), Some(rig.now), "the batch behind the stall ages too");

    let behind = std::iter::from_fn(|| send(&mut &*queues, &pool, 100).ok()).count();
    assert!((28..=32).contains(&behind), "{behind}");
    rig.turn(0);
    assert_eq!(rig.intake.abandon(0).unwrap().records, 1);
    send(&mut &*queues, &pool, 100).unwrap();
}

#[test]
fn a_missing_commit_is_looked_for_ever_less_often_and_no_longer_once_it_has_come() {
    let mut rig = SmallRig::new(8 * SLAB_BYTES);
    let (queues, pool) = (rig.queues.clone(), rig.pool.clone());
    let mut appender = &*queues;
    let stuck = claim(&mut appender, &pool, 10).unwrap();
    assert_eq!(rig.intake.plan_look_for_commits(rig.now), None);
    assert!(rig.seal_and_take().is_empty());
    let micros = [(); 10].map(|()| {
        let due = rig.intake.plan_look_for_commits(rig.now).unwrap();
        assert_eq!(rig.intake.plan_look_for_commits(due - Duration::from_micros(1)), Some(due));
        assert!(rig.intake.take(0).is_none());
        (due - std::mem::replace(&mut rig.now, due)).as_micros()
    });
    assert_eq!(micros, [100, 200, 400, 800, 1600, 3200, 6400, 12_800, 20_000, 20_000]);
    stuck.commit().unwrap();
    assert_eq!(rig.turn(0), [1]);
    assert_eq!(rig.intake.plan_look_for_commits(rig.now), None);
}

#[test]
fn compressing_in_place_frees_slabs_but_only_where_nobody_else_reads() {
    let mut rig = SmallRig::new(0);
    send(&mut &*rig.queues, &rig.pool, 10 * SLAB_BYTES).unwrap();
    rig.intake.catch_up(rig.now);
    let mut payload = rig.intake.take(0).unwrap().1.payload;
    let in_a_request = payload.clone();
    assert!(!payload.shrink_to(b"small"));
    drop(in_a_request);
    assert!(!payload.shrink_to(&[0; 11 * SLAB_BYTES]) && payload.shrink_to(b"small"));
    assert_eq!(rig.pool.used_bytes(), SLAB_BYTES);
}

#[test]
fn a_value_and_a_signal_that_were_never_sent_go_with_the_pool() {
    let (rig, value) = (SmallRig::new(POOL_BYTES), Bytes::from(vec![7; 3 * SLAB_BYTES]));
    let mut queues = &*rig.queues;
    let mut claim = queues.claim(0, request(value.len()), ReservedSlabs::none(&rig.pool)).unwrap();
    claim.cursor().attach(&value);
    let signal = claim.track();
    claim.commit().unwrap();
    assert!(!value.is_unique());
    drop(rig);
    assert!(value.is_unique() && Arc::strong_count(&signal) == 1);
}

#[test]
fn a_cursor_takes_just_what_was_declared() {
    let mut buffer = [0; 10];
    let mut out = Cursor::over(&mut buffer);
    let write = |out: &mut Cursor<'_>| {
        out.put(&b"ab"[..]);
        out.put_bytes(b'c', 2);
        (out.remaining_mut(), out.write(b"too long").is_err())
    };
    assert_eq!(out.confine(5, write), ((1, true), 12));
    assert_eq!((out.remaining_mut(), out.write(b"rest").unwrap()), (6, 4));
    assert_eq!(&buffer, b"abccrest\0\0");
}

#[test]
fn only_a_value_that_is_longer_than_a_slab_is_attached() {
    for (length, is_attached) in [(SLAB_BYTES, false), (SLAB_BYTES + 1, true)] {
        let (rig, value) = (SmallRig::new(POOL_BYTES), Bytes::from(vec![7; length]));
        let mut queues = &*rig.queues;
        let mut claim = queues.claim(0, request(length), ReservedSlabs::none(&rig.pool)).unwrap();
        claim.cursor().attach(&value);
        assert_eq!(!value.is_unique(), is_attached);
    }
}

#[test]
fn the_short_ways_into_an_open_batch_are_taken_and_keep_its_greatest_timestamp() {
    fn check(rig: &mut SmallRig, appender: &mut impl Appender) {
        let record = ShortRecord::new(None, Some(b"short"), &[], ShortLimit::MAX).unwrap();
        let first = request(record.content_bytes());
        send(appender, &rig.pool, 10).unwrap();
        for timestamp in [first.timestamp + 9, first.timestamp + 4] {
            assert!(matches!(
                appender.append_short(0, ClaimRequest { timestamp, ..first }, false, record),
                Some(Ok(_))
            ));
        }
        appender.claim_in_tail(0, first).unwrap().commit().unwrap();
        rig.intake.seal_all(rig.now, rig.now);
        let (_, sealed) = rig.intake.take(0).unwrap();
        assert_eq!((sealed.records, sealed.timestamps.max), (4, first.timestamp + 9));
    }
    let mut rig = SmallRig::new(POOL_BYTES);
    let queues = rig.queues.clone();
    check(&mut rig, &mut &*queues);
    check(&mut rig, &mut ExclusiveWriter::new(queues));
}
