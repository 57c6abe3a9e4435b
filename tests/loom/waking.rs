//! No wake-up and no message is lost. loom reports a shard that sleeps for ever as a deadlock.

use std::sync::Arc;

use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::atomic::{AtomicBool, AtomicU32};
use loom::sync::{Mutex, Notify};

use crate::accumulator::SLAB_BYTES;
use crate::accumulator::{Account, Appender, BacklogLimit, Grant, PartitionQueue, Pool, Queues, ReservedSlabs};
use crate::rig::{model, request, rig, rig_with_limit, sorted};
use crate::runtime::sync::{Doorbell, Inbox, WakeOn};

#[test]
fn a_batch_that_opens_wakes_a_parked_shard() {
    model(3, || {
        let (sender, mut reader) = rig(2, 200);
        sender.spawn(|sender| sender.send(1, 3).unwrap());
        reader.run_until(WakeOn::AnyWork, |reader| reader.intake.oldest(0).is_some());
        assert_eq!(reader.finish(), [1]);
    });
}

#[test]
fn a_batch_that_fills_wakes_a_dozing_shard() {
    model(3, || {
        let (sender, mut reader) = rig(2, 20);
        sender.spawn(|sender| [1, 2].map(|mark| sender.send(mark, 10).unwrap()));
        reader.run_until(WakeOn::UrgentWork, |reader| !reader.records.is_empty());
        assert_eq!(reader.finish(), [1, 2]);
    });
}

#[test]
fn the_last_commit_wakes_a_shard_that_waits_for_it() {
    model(3, || {
        let (sender, mut reader) = rig(3, 200);
        sender.send(1, 3).unwrap();
        // It adds an extent, and so commits in the head.
        let other = sender.spawn(|sender| sender.send(2, 30).unwrap());
        reader.has_timer = false;
        reader.seal_all();
        reader.run_until(WakeOn::UrgentWork, |reader| !reader.records.is_empty());
        other.join().unwrap();
        assert_eq!(reader.finish(), [1, 2]);
    });
}

#[test]
fn a_lone_commit_that_races_with_the_seal_is_found_without_a_wake_up() {
    model(3, || {
        let (sender, mut reader) = rig(2, 200);
        sender.send(1, 3).unwrap();
        let other = sender.spawn(|sender| sender.send(2, 3).unwrap());
        reader.seal_all();
        reader.run_until(WakeOn::UrgentWork, |reader| !reader.records.is_empty());
        other.join().unwrap();
        assert_eq!(reader.finish(), [1, 2]);
    });
}

#[test]
fn a_dry_pool_wakes_a_dozing_shard() {
    model(3, || {
        let (sender, mut reader) = rig(1, 200);
        sender.send(1, 3).unwrap();
        sender.spawn(|sender| sender.send(2, 30).unwrap_err());
        reader.run_until(WakeOn::UrgentWork, |reader| reader.pool.starved() != 0);
    });
}

#[test]
fn a_sender_that_reaches_its_threshold_wakes_a_dozing_shard() {
    model(3, || {
        let (sender, mut reader) = rig_with_limit(4, 200, Some(BacklogLimit::new(2 * SLAB_BYTES)));
        sender.send(1, 3).unwrap();
        sender.spawn(|sender| sender.send(2, 30).unwrap());
        reader.run_until(WakeOn::UrgentWork, |reader| reader.pool.backlog_limit.as_ref().unwrap().take_due() != 0);
    });
}

#[test]
fn slabs_from_a_cancelled_send_wake_a_shard_that_has_other_waiters() {
    model(3, || {
        let (_, mut reader) = rig(1, 200);
        let grant = Grant::take(&reader.pool, SLAB_BYTES, Account::LEADERLESS).unwrap();
        loom::thread::spawn(move || drop(grant));
        reader
            .run_until(WakeOn::AnyWork, |reader| Grant::take(&reader.pool, SLAB_BYTES, Account::LEADERLESS).is_some());
    });
}

#[test]
fn a_message_that_races_with_close_is_refused_or_received() {
    model(3, || {
        let inbox = Arc::new(Inbox::new());
        let push = |mark: u8| {
            let inbox = inbox.clone();
            loom::thread::spawn(move || inbox.push(mark).err())
        };
        let senders = [push(1), push(2)];
        let mut marks = inbox.drain();
        marks.extend(inbox.close());
        marks.extend(senders.into_iter().filter_map(|sender| sender.join().unwrap()));
        assert_eq!(sorted(marks), [1, 2]);
    });
}

/// The first sender to find the shard asleep is stopped just before it would wake it, and never goes on.
#[test]
fn a_sender_that_is_stopped_at_the_doorbell_keeps_nobody_else_from_ringing() {
    let (ring, ring_lazily) = (Doorbell::ring as fn(&Doorbell), Doorbell::ring_lazily as fn(&Doorbell));
    for (wake_on, first, second) in [
        (WakeOn::AnyWork, ring, ring),
        (WakeOn::AnyWork, ring, ring_lazily),
        (WakeOn::AnyWork, ring_lazily, ring),
        (WakeOn::AnyWork, ring_lazily, ring_lazily),
        (WakeOn::UrgentWork, ring, ring),
        (WakeOn::AnyWork, ring_lazily, Doorbell::ring_unless_about_to_wake),
        (WakeOn::UrgentWork, Doorbell::ring_unless_about_to_wake, ring),
        (WakeOn::WorkThatCannotWait, ring, ring),
    ] {
        model(3, move || {
            let (woken, may_go_on) = (Arc::new(Notify::new()), Arc::new(Mutex::new(())));
            let (has_been_woken, has_stopped_one) = (Arc::new(AtomicBool::new(false)), AtomicBool::new(false));
            let doorbell = Arc::new(Doorbell::new({
                let (woken, has_been_woken, may_go_on) = (woken.clone(), has_been_woken.clone(), may_go_on.clone());
                move || {
                    if !has_stopped_one.swap(true, Relaxed) {
                        drop(may_go_on.lock());
                    }
                    has_been_woken.store(true, Relaxed);
                    woken.notify();
                }
            }));
            let _stopped = may_go_on.lock();
            assert!(doorbell.try_sleep(wake_on));
            for ring in [first, second] {
                let doorbell = doorbell.clone();
                loom::thread::spawn(move || ring(&doorbell));
            }
            while !has_been_woken.load(Relaxed) {
                woken.wait();
            }
        });
    }
}

#[test]
fn a_sender_that_goes_on_after_its_wake_up_does_not_mark_a_later_sleep_as_ended() {
    model(3, || {
        let (woken, calls) = (Arc::new(Notify::new()), Arc::new(AtomicU32::new(0)));
        let doorbell = Arc::new(Doorbell::new({
            let (woken, calls) = (woken.clone(), calls.clone());
            move || {
                calls.fetch_add(1, Relaxed);
                woken.notify();
            }
        }));
        assert!(doorbell.try_sleep(WakeOn::AnyWork));
        let late = doorbell.clone();
        let late = loom::thread::spawn(move || late.ring());
        while calls.load(Relaxed) == 0 {
            woken.wait();
        }
        assert!(doorbell.reset() && doorbell.try_sleep(WakeOn::AnyWork));
        late.join().unwrap();
        // One call ends this sleep, and those who ring after it make none.
        (0..2).for_each(|_| doorbell.ring());
        assert_eq!(calls.load(Relaxed), 2);
    });
}

#[test]
fn a_refused_sender_has_woken_the_shard_wherever_another_is_stopped() {
    model(3, || {
        // Not loom's, so that it says what has happened, and not what a thread may see.
        let has_been_woken = Arc::new(std::sync::atomic::AtomicBool::new(false));
        let woken = has_been_woken.clone();
        let doorbell = Arc::new(Doorbell::new(move || woken.store(true, Relaxed)));
        let (pool, queues) = (Arc::new(Pool::new(SLAB_BYTES, doorbell.clone()).unwrap()), Arc::new(Queues::default()));
        queues.extend(vec![PartitionQueue::new(pool.clone(), 0, 200, true)]);
        assert!(doorbell.try_sleep(WakeOn::UrgentWork));
        let be_refused = move || {
            assert!((&*queues).claim(0, request(1, 2 * SLAB_BYTES).1, ReservedSlabs::none(&pool)).is_err());
            assert!(has_been_woken.load(Relaxed));
        };
        loom::thread::spawn(be_refused.clone());
        be_refused();
    });
}
