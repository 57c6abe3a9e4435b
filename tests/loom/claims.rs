//! Senders racing with each other and with the shard.

use crate::accumulator::{Appender, ClaimError, KeptPlace};
use crate::rig::{Sender, model, request, rig, sorted};

/// Two senders send a record each, behind one that is already there.
fn two_senders(length: usize, batch_bytes: usize) {
    model(2, move || {
        let (sender, reader) = rig(6, batch_bytes);
        sender.send(1, 3).unwrap();
        let other = sender.spawn(move |sender| sender.send(2, length).unwrap());
        sender.send(3, length).unwrap();
        other.join().unwrap();
        let marks = reader.finish();
        assert_eq!((marks[0], sorted(marks)), (1, vec![1, 2, 3]));
    });
}

#[test]
fn two_senders_share_a_slab() {
    two_senders(3, 200);
}

/// With the last one's commit in the count, the middle one could take itself for the only sender, as the first has.
#[test]
fn three_senders_lose_no_commit() {
    model(2, || {
        let (sender, reader) = rig(3, 200);
        sender.send(1, 1).unwrap();
        let others = [2, 3].map(|mark| sender.spawn(move |sender| sender.send(mark, 1).unwrap()));
        sender.send(4, 1).unwrap();
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(sorted(reader.finish()), [1, 2, 3, 4]);
    });
}

/// The fourth record adds an extent, or opens the next batch. The fifth finds the lone word as the race has left it.
#[test]
fn a_lone_commit_races_with_a_new_extent() {
    for batch_bytes in [200, 40] {
        model(2, move || {
            let (sender, reader) = rig(4, batch_bytes);
            [1, 2].into_iter().for_each(|mark| sender.send(mark, 1).unwrap());
            let lone = sender.spawn(|sender| sender.send(3, 1).unwrap());
            sender.send(4, 20).unwrap();
            lone.join().unwrap();
            sender.send(5, 1).unwrap();
            assert_eq!(sorted(reader.finish()), [1, 2, 3, 4, 5]);
        });
    }
}

/// Were the shard to see the lone commits in both places, they would make up for the claim that is still open.
#[test]
fn the_shard_counts_while_lone_commits_move_to_the_head() {
    for (length, preemptions) in [(1, 4), (20, 2)] {
        model(preemptions, move || {
            let (sender, mut reader) = rig(4, 200);
            [1, 2].into_iter().for_each(|mark| sender.send(mark, 1).unwrap());
            let other = sender.spawn(move |sender| sender.send(3, length).unwrap());
            let mut queues = &*sender.queues;
            let open = queues.claim(0, request(4, 1).1, sender.no_slabs()).unwrap();
            reader.seal_open();
            reader.take_ready();
            assert!(reader.records.is_empty());
            sender.write(open, 4, 1).unwrap();
            other.join().unwrap();
            assert_eq!(sorted(reader.finish()), [1, 2, 3, 4]);
        });
    }
}

#[test]
fn two_senders_race_to_add_slabs() {
    two_senders(40, 200);
}

#[test]
#[ignore = "it is slow, and `scripts/test loom` runs it"]
fn two_senders_race_to_open_the_next_batch() {
    two_senders(10, 20);
}

#[test]
#[ignore = "it is slow, and `scripts/test loom` runs it"]
fn two_senders_each_fill_a_batch_alone() {
    two_senders(30, 20);
}

#[test]
#[ignore = "it is slow, and `scripts/test loom` runs it"]
fn batches_come_out_in_order_even_if_they_are_announced_out_of_order() {
    model(2, || {
        let (sender, mut reader) = rig(4, 20);
        sender.send(2, 10).unwrap();
        let other = sender.spawn(|sender| sender.send(1, 10).unwrap());
        sender.send(3, 10).unwrap();
        reader.take_ready();
        other.join().unwrap();
        let marks = reader.finish();
        assert_eq!(marks.iter().filter(|&&mark| mark != 1).collect::<Vec<_>>(), [&2, &3]);
        assert_eq!(marks.len(), 3);
    });
}

#[test]
fn the_shard_seals_while_a_sender_appends() {
    model(3, || {
        let (sender, mut reader) = rig(4, 200);
        sender.send(1, 3).unwrap();
        let other = sender.spawn(|sender| sender.send(2, 30).unwrap());
        reader.seal_open();
        reader.take_ready();
        other.join().unwrap();
        assert_eq!(reader.finish(), [1, 2]);
    });
}

/// Its base timestamp is later than the records'. The second outgrows its first slab.
#[test]
#[ignore = "it is slow, and `scripts/test loom` runs it"]
fn the_shard_opens_an_empty_batch_while_a_sender_appends() {
    model(3, || {
        let (sender, mut reader) = rig(4, 200);
        sender.send(1, 3).unwrap();
        let other = sender.spawn(|sender| [(2, 3), (3, 30)].map(|(mark, length)| sender.send(mark, length).unwrap()));
        reader.seal_open();
        reader.intake.open_empty(0, 9);
        other.join().unwrap();
        assert_eq!(reader.finish(), [1, 2, 3]);
    });
}

#[test]
fn the_shard_gives_up_an_empty_batch_while_a_sender_appends() {
    model(3, || {
        let (sender, mut reader) = rig(3, 200);
        reader.intake.open_empty(0, 9);
        reader.take_ready();
        let other = sender.spawn(|sender| sender.send(1, 3).unwrap());
        reader.intake.seal_if_empty(0);
        reader.take_ready();
        other.join().unwrap();
        assert_eq!(reader.finish(), [1]);
    });
}

/// The batch is sent, and its slab starts a batch of the same size with another base timestamp, all between a sender's
/// read of the word and its exchange. Without the slab's generation, that sender's record would get a wrong timestamp.
#[test]
fn a_stale_word_does_not_match_a_reused_slab() {
    model(2, || {
        let (sender, mut reader) = rig(3, 200);
        sender.send(1, 3).unwrap();
        let stale = sender.spawn(|sender| sender.send(2, 3).unwrap());
        reader.seal_all();
        reader.take_ready();
        sender.send(9, 3).unwrap();
        stale.join().unwrap();
        assert_eq!(sorted(reader.finish()), [1, 2, 9]);
    });
}

/// The records are of one size, so a sender that loses its place finds the word that it had meant to leave.
#[test]
fn two_senders_keep_their_places() {
    model(2, || {
        let (sender, reader) = rig(4, 200);
        sender.send(1, 1).unwrap();
        let twice = |sender: &Sender, mark| {
            let mut kept = KeptPlace::NONE;
            (0..2).for_each(|_| sender.send_keeping(&mut kept, mark, 1));
        };
        let other = sender.spawn(move |sender| twice(&sender, 2));
        twice(&sender, 3);
        other.join().unwrap();
        assert_eq!(sorted(reader.finish()), [1, 2, 2, 3, 3]);
    });
}

/// Its slab starts another batch with the same counts.
#[test]
fn a_kept_place_does_not_outlast_its_batch() {
    model(2, || {
        let (sender, mut reader) = rig(3, 200);
        let mut kept = KeptPlace::NONE;
        [1, 2].into_iter().for_each(|mark| sender.send_keeping(&mut kept, mark, 1));
        let keeper = sender.spawn(move |sender| sender.send_keeping(&mut kept, 2, 1));
        reader.seal_all();
        reader.take_ready();
        [8, 9].into_iter().for_each(|mark| sender.send(mark, 1).unwrap());
        keeper.join().unwrap();
        assert_eq!(sorted(reader.finish()), [1, 2, 2, 8, 9]);
    });
}

#[test]
fn an_aborted_claim_harms_neither_neighbour() {
    model(2, || {
        let (sender, reader) = rig(4, 200);
        sender.send(1, 3).unwrap();
        let failing =
            sender.spawn(|sender| drop((&*sender.queues).claim(0, request(2, 30).1, sender.no_slabs()).unwrap()));
        sender.send(3, 3).unwrap();
        failing.join().unwrap();
        assert_eq!(reader.finish(), [1, 3]);
    });
}

#[test]
fn a_send_that_races_with_close_is_refused_or_drained() {
    for already in [0, 1] {
        model(3, move || {
            let (sender, mut reader) = rig(3, 20);
            (0..already).for_each(|_| sender.send(1, 10).unwrap());
            let racing = sender.spawn(|sender| sender.send(2, 10));
            reader.drain();
            let was_drained = reader.records.contains(&(2, 2));
            assert_eq!(racing.join().unwrap(), if was_drained { Ok(()) } else { Err(ClaimError::Closed) });
            assert_eq!(reader.finish().len(), already + usize::from(was_drained));
        });
    }
}

#[test]
#[ignore = "it is slow, and `scripts/test loom` runs it"]
fn an_abandoned_batch_keeps_its_slab_until_its_sender_has_finished() {
    model(3, || {
        let (sender, mut reader) = rig(1, 200);
        sender.send(1, 3).unwrap();
        let slow = sender.spawn(|sender| sender.send(2, 3));
        reader.seal_open();
        reader.intake.abandon(0).unwrap();
        reader.take_ready();
        // If the slab came back too early, this would race with the slow sender on its bytes.
        let _ = sender.send(3, 20);
        let _ = slow.join().unwrap();
        assert!(!reader.finish().contains(&1));
    });
}

/// One sender stops with its record unwritten, and two more commit behind it. The count of commits is then what it
/// would be if the middle one, which adds an extent, could checksum all before it.
#[test]
fn a_sender_checksums_only_what_is_committed() {
    model(2, || {
        let (sender, reader) = rig(4, 200);
        sender.send(1, 3).unwrap();
        let mut queues = &*sender.queues;
        let slow = queues.claim_in_tail(0, request(2, 3).1).unwrap();
        let later = sender.spawn(|sender| sender.send(4, 3).unwrap());
        sender.send(3, 10).unwrap();
        later.join().unwrap();
        sender.write(slow, 2, 3).unwrap();
        assert_eq!(sorted(reader.finish()), [1, 2, 3, 4]);
    });
}

#[test]
fn a_run_stays_together_beside_another_sender_and_the_shard() {
    model(2, || {
        let (sender, mut reader) = rig(3, 200);
        sender.send(1, 1).unwrap();
        let run = sender.spawn(|sender| {
            let records = [2, 3].map(|mark| sender.short(mark, 1));
            sender.queues[0].append_run(records.iter().zip([2, 3])).map(|it| it.0)
        });
        sender.send(4, 1).unwrap();
        reader.seal_open();
        let (run, marks) = (&[2, 3][..run.join().unwrap().unwrap_or(0)], reader.finish());
        assert!(marks == [&[1], run, &[4]].concat() || marks == [&[1, 4], run].concat(), "{marks:?}");
    });
}

/// Wherever the sender is between opening the batch and committing to it.
#[test]
fn a_batch_that_is_abandoned_before_its_announcement_comes_back_once() {
    // The second record fills a batch by itself, so its sender seals that too.
    for length in [3, 30] {
        model(3, move || {
            let (sender, mut reader) = rig(2, 20);
            let slow = sender.spawn(move |sender| sender.send(1, length));
            reader.take_ready();
            reader.intake.seal_unannounced(0, reader.now);
            let abandoned = reader.intake.abandon(0).map_or(0, |batch| batch.records);
            reader.take_ready();
            slow.join().unwrap().unwrap();
            reader.take_ready();
            assert_eq!(reader.finish().len() + abandoned as usize, 1);
        });
    }
}
