//! An exclusive writer's handshake with the shard. loom stops the writer at each of its steps, and lets the shard run.

use std::time::Duration;

use loom::thread::JoinHandle;

use crate::accumulator::{Appender, ClaimError, ExclusiveWriter};
use crate::rig::{Reader, Sender, model, request, rig};
use crate::runtime::sync::WakeOn;

/// Lengths of a second record: in the batch's first extent, into a new one, and into a new batch.
const LENGTHS: [usize; 3] = [3, 30, 60];

/// A writer that has sent record 1.
fn started(slabs: usize) -> (Sender, ExclusiveWriter, Reader) {
    let (sender, reader) = rig(slabs, 75);
    let mut writer = sender.writer();
    sender.send_through(&mut writer, 1, 3).unwrap();
    (sender, writer, reader)
}

/// Sends record 2 on another thread, which then hands the writer back.
fn send_second(
    sender: &Sender,
    mut writer: ExclusiveWriter,
    length: usize,
) -> JoinHandle<Result<ExclusiveWriter, ClaimError>> {
    sender.spawn(move |sender| sender.send_through(&mut writer, 2, length).map(|()| writer))
}

impl Reader {
    /// Lets time pass with memory short, so that the shard takes back what it can.
    fn revoke(&mut self) {
        self.now += Duration::from_secs(1);
        self.intake.watch_cuts(true, self.now);
        self.take_ready();
    }
}

#[test]
fn a_cut_takes_what_is_published_without_the_writers_help() {
    for length in LENGTHS {
        model(3, move || {
            let (sender, writer, mut reader) = started(6);
            let racing = send_second(&sender, writer, length);
            reader.seal_open();
            reader.take_ready();
            assert_eq!(reader.marks()[0], 1);
            let mut writer = racing.join().unwrap().unwrap();
            sender.send_through(&mut writer, 3, 3).unwrap();
            drop(writer);
            assert_eq!(reader.finish(), [1, 2, 3]);
        });
    }
}

#[test]
fn a_run_ends_where_its_batch_is_cut_or_taken_back() {
    model(3, || {
        let (sender, mut writer, mut reader) = started(6);
        let racing = sender.spawn(move |sender| {
            let mut run = writer.continue_batch(0, 1, 2).unwrap();
            let mut append = |&mark: &u8| run.append(sender.short(mark, 1), Some(mark.into())).is_some();
            let unsent = [2, 3].into_iter().skip_while(&mut append).collect::<Vec<_>>();
            unsent.into_iter().for_each(|mark| sender.send_through(&mut writer, mark, 1).unwrap());
        });
        reader.seal_open();
        reader.revoke();
        racing.join().unwrap();
        assert_eq!(reader.finish(), [1, 2, 3]);
    });
}

#[test]
fn a_flush_takes_all_that_was_accepted_before_it() {
    for length in LENGTHS {
        model(3, move || {
            let (sender, writer, mut reader) = started(6);
            let racing = send_second(&sender, writer, length);
            reader.seal_open();
            let _silent = racing.join().unwrap().unwrap();
            let end = reader.seal_all();
            reader.take_ready();
            assert!(reader.intake.taken(0).includes(end));
            assert_eq!(reader.marks(), [1, 2]);
            reader.finish();
        });
    }
}

/// The shadow cells fail this if the writer touches a slab after it has gone to the other sender.
#[test]
fn slabs_are_taken_back_only_from_a_writer_that_will_not_touch_them() {
    for length in LENGTHS {
        model(3, move || {
            let (sender, writer, mut reader) = started(7);
            let racing = send_second(&sender, writer, length);
            reader.seal_open();
            reader.revoke();
            sender.send(9, 20).unwrap();
            let _silent = racing.join().unwrap().unwrap();
            let marks = reader.finish();
            assert!(marks == [1, 2, 9] || marks == [1, 9, 2], "{marks:?}");
        });
    }
}

/// The reader checks each CRC.
#[test]
fn a_full_batch_has_the_right_crc_whenever_it_is_cut() {
    model(3, || {
        let (sender, mut reader) = rig(6, 75);
        let mut writer = sender.writer();
        sender.send_through(&mut writer, 1, 40).unwrap();
        let racing = sender.spawn(move |sender| {
            [(2, 3), (3, 30)].map(|(mark, length)| sender.send_through(&mut writer, mark, length).unwrap())
        });
        reader.seal_open();
        reader.revoke();
        racing.join().unwrap();
        assert_eq!(reader.finish(), [1, 2, 3]);
    });
}

/// Either the shard takes the slab back, or the writer wakes it to say that it has left. Else loom finds a deadlock.
#[test]
fn a_cut_batch_is_freed_whether_or_not_its_writer_goes_on() {
    for commits in [true, false] {
        model(3, move || {
            let (sender, mut writer, mut reader) = started(1);
            let racing = sender.spawn(move |sender| {
                let claim = writer.claim_in_tail(0, request(2, 3).1).filter(|_| commits);
                (claim.map(|claim| sender.write(claim, 2, 3).unwrap()).is_some(), writer)
            });
            reader.seal_open();
            reader.revoke();
            reader.run_until(WakeOn::AnyWork, |reader| reader.pool.used_bytes() == 0);
            let (was_accepted, _silent) = racing.join().unwrap();
            assert_eq!(reader.marks(), [1, 2][..1 + usize::from(was_accepted)]);
        });
    }
}

/// The close does not wait for the writer: the reader takes only what is ready at once.
#[test]
fn a_record_that_races_with_the_close_is_refused_or_taken() {
    for length in LENGTHS {
        model(3, move || {
            let (sender, mut writer, mut reader) = started(6);
            let racing = sender.spawn(move |sender| sender.send_through(&mut writer, 2, length));
            let end = reader.intake.close(reader.now, reader.now)[0];
            reader.take_ready();
            let marks = reader.marks();
            assert!(reader.intake.taken(0).includes(end) && marks[0] == 1);
            assert_eq!(racing.join().unwrap(), if marks == [1, 2] { Ok(()) } else { Err(ClaimError::Closed) });
            assert_eq!(reader.finish(), marks);
        });
    }
}

#[test]
fn a_writers_first_record_wakes_a_parked_shard() {
    model(3, || {
        let (sender, mut reader) = rig(2, 200);
        let racing = sender.spawn(|sender| {
            let mut writer = sender.writer();
            sender.send_through(&mut writer, 1, 3).map(|()| writer)
        });
        reader.run_until(WakeOn::AnyWork, |reader| {
            reader.seal_open();
            reader.take_ready();
            !reader.records.is_empty()
        });
        let _silent = racing.join().unwrap().unwrap();
        assert_eq!(reader.finish(), [1]);
    });
}
