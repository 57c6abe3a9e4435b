//! Tokens in their pages, which hold two each here; and the close of an empty partition.

use crate::accumulator::{Account, Grant};
use crate::rig::{Reader, model, rig, sorted};

fn assert_tokens(mut reader: Reader, marks: &[u8]) {
    reader.drain();
    reader.tokens.sort_unstable();
    assert_eq!(reader.tokens, marks.iter().map(|&mark| (mark.into(), mark)).collect::<Vec<_>>());
    reader.finish();
}

#[test]
fn two_senders_race_to_add_the_same_page_or_neighbouring_ones() {
    for has_first in [false, true] {
        model(2, move || {
            let (sender, reader) = rig(5, 200);
            has_first.then(|| sender.send(1, 1).unwrap());
            let other = sender.spawn(|sender| sender.send_tagged(&mut &*sender.queues, 2).unwrap());
            sender.send_tagged(&mut &*sender.queues, 3).unwrap();
            other.join().unwrap();
            assert_tokens(reader, &[2, 3]);
        });
    }
}

#[test]
fn a_page_that_was_found_before_the_claim_may_have_been_freed() {
    model(2, || {
        let (sender, mut reader) = rig(4, 200);
        sender.send_tagged(&mut &*sender.queues, 1).unwrap();
        let other = sender.spawn(|sender| sender.send_tagged(&mut &*sender.queues, 2).unwrap());
        reader.seal_open();
        reader.take_ready();
        other.join().unwrap();
        assert_tokens(reader, &[1, 2]);
    });
}

/// The writer fills the description with numbers of its own, which must lead the other sender to no slab past the last.
#[test]
#[ignore = "it is slow, and `scripts/test loom` runs it"]
fn a_page_may_be_looked_for_in_a_slab_that_has_gone_to_a_writer() {
    model(2, || {
        let (sender, mut reader) = rig(6, 200);
        sender.send_tagged(&mut &*sender.queues, 1).unwrap();
        let other = sender.spawn(|sender| sender.send_tagged(&mut &*sender.queues, 2).unwrap());
        reader.seal_open();
        reader.take_ready();
        // The page's slab is the lowest, and the head's is the next.
        let (lowest, mut writer) = (Grant::take(&reader.pool, 1, Account::LEADERLESS), sender.writer());
        (3..10).for_each(|mark| sender.send_through(&mut writer, mark, 1).unwrap());
        other.join().unwrap();
        drop((lowest, writer));
        assert_tokens(reader, &[1, 2]);
    });
}

#[test]
fn a_writers_straggler_brings_its_token() {
    model(2, || {
        let (sender, mut reader) = rig(5, 200);
        let mut writer = sender.writer();
        sender.send_tagged(&mut writer, 1).unwrap();
        let other = sender.spawn(move |sender| [2, 3].map(|mark| sender.send_tagged(&mut writer, mark).unwrap()));
        reader.seal_open();
        reader.take_ready();
        other.join().unwrap();
        assert_tokens(reader, &[1, 2, 3]);
    });
}

#[test]
fn a_partition_closes_as_empty_only_if_it_accepts_nothing() {
    model(3, || {
        let (sender, mut reader) = rig(2, 200);
        let other = sender.spawn(|sender| sender.send(1, 1).is_ok());
        let has_closed = reader.intake.close_if_empty(0);
        assert_ne!(other.join().unwrap(), has_closed);
        assert_eq!(sorted(reader.finish()).is_empty(), has_closed);
    });
}
