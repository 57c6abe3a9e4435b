//! No wake-up and no message is lost. loom reports a shard that sleeps for ever as a deadlock.

use std::sync::Arc;

use crate::accumulator::SLAB_BYTES;
use crate::accumulator::{Account, Grant};
use crate::rig::{model, rig, sorted};
use crate::runtime::sync::{Inbox, WakeOn};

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
