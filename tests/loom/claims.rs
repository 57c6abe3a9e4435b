//! Writers racing with each other and with the shard.

use crate::accumulator::{ClaimError, ReservedSlabs};
use crate::rig::{model, rig, sorted};

/// Two writers send a record each, behind one that is already there.
fn two_writers(length: usize, batch_bytes: usize) {
    model(2, move || {
        let (writer, reader) = rig(6, batch_bytes);
        writer.send(1, 3).unwrap();
        let other = writer.spawn(move |writer| writer.send(2, length).unwrap());
        writer.send(3, length).unwrap();
        other.join().unwrap();
        let marks = reader.finish();
        assert_eq!((marks[0], sorted(marks)), (1, vec![1, 2, 3]));
    });
}

#[test]
fn two_writers_share_a_slab() {
    two_writers(3, 200);
}

#[test]
fn two_writers_race_to_add_slabs() {
    two_writers(40, 200);
}

#[test]
fn two_writers_race_to_open_the_next_batch() {
    two_writers(10, 20);
}

#[test]
fn two_writers_each_fill_a_batch_alone() {
    two_writers(30, 20);
}

#[test]
fn batches_come_out_in_order_even_if_they_are_announced_out_of_order() {
    model(2, || {
        let (writer, mut reader) = rig(4, 20);
        let first = writer.spawn(|writer| writer.send(1, 10).unwrap());
        let second = writer.spawn(|writer| [2, 3].map(|mark| writer.send(mark, 10).unwrap()));
        reader.take_ready();
        first.join().unwrap();
        second.join().unwrap();
        let marks = reader.finish();
        assert_eq!(marks.iter().filter(|&&mark| mark != 1).collect::<Vec<_>>(), [&2, &3]);
        assert_eq!(marks.len(), 3);
    });
}

#[test]
fn the_shard_seals_while_a_writer_appends() {
    model(3, || {
        let (writer, mut reader) = rig(4, 200);
        writer.send(1, 3).unwrap();
        let other = writer.spawn(|writer| writer.send(2, 30).unwrap());
        reader.take_ready();
        reader.intake.seal_front(0);
        reader.take_ready();
        other.join().unwrap();
        assert_eq!(reader.finish(), [1, 2]);
    });
}

/// The batch is sent, and its slab starts a batch of the same size with another base timestamp, all between a writer's
/// read of the word and its exchange. Without the slab's generation, that writer's record would get a wrong timestamp.
#[test]
fn a_stale_word_does_not_match_a_reused_slab() {
    model(2, || {
        let (writer, mut reader) = rig(3, 200);
        writer.send(1, 3).unwrap();
        let stale = writer.spawn(|writer| writer.send(2, 3).unwrap());
        reader.intake.seal_all(0);
        reader.take_ready();
        writer.send(9, 3).unwrap();
        stale.join().unwrap();
        assert_eq!(sorted(reader.finish()), [1, 2, 9]);
    });
}

#[test]
fn a_void_claim_harms_neither_neighbour() {
    model(2, || {
        let (writer, reader) = rig(4, 200);
        writer.send(1, 3).unwrap();
        let failing =
            writer.spawn(|writer| drop(writer.claim(2, 30, &mut ReservedSlabs::none(writer.queue.pool())).unwrap()));
        writer.send(3, 3).unwrap();
        failing.join().unwrap();
        assert_eq!(reader.finish(), [1, 3]);
    });
}

#[test]
fn a_send_that_races_with_close_is_refused_or_drained() {
    for already in [0, 1] {
        model(3, move || {
            let (writer, mut reader) = rig(3, 20);
            (0..already).for_each(|_| writer.send(1, 10).unwrap());
            let racing = writer.spawn(|writer| writer.send(2, 10));
            reader.drain();
            let was_drained = reader.records.contains(&(2, 2));
            assert_eq!(racing.join().unwrap(), if was_drained { Ok(()) } else { Err(ClaimError::Closed) });
            assert_eq!(reader.finish().len(), already + usize::from(was_drained));
        });
    }
}

#[test]
fn an_abandoned_batch_keeps_its_slab_until_its_writer_has_finished() {
    model(3, || {
        let (writer, mut reader) = rig(1, 200);
        writer.send(1, 3).unwrap();
        let slow = writer.spawn(|writer| writer.send(2, 3));
        reader.take_ready();
        reader.intake.seal_front(0);
        reader.intake.abandon(0).unwrap();
        reader.take_ready();
        // If the slab came back too early, this would race with the slow writer on its bytes.
        let _ = writer.send(3, 20);
        let _ = slow.join().unwrap();
        assert!(!reader.finish().contains(&1));
    });
}
