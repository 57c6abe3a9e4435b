//! The pool, when slabs are taken and given back at once.

use crate::accumulator::SLAB_BYTES;
use crate::accumulator::{Account, ClaimError};
use crate::rig::{model, rig};

/// One thread stops between reading the stack's top and exchanging it, while another takes two slabs and gives the
/// first back. Without the tag, the second would then be handed out twice.
#[test]
fn the_free_stack_survives_aba() {
    model(2, || {
        let (writer, reader) = rig(4, 20);
        let pool = reader.pool.clone();
        let other = writer.spawn(|writer| writer.send(1, 20).unwrap());
        let [first, second] = [(); 2].map(|()| pool.grant(SLAB_BYTES, Account::LEADERLESS).unwrap());
        drop(first);
        other.join().unwrap();
        writer.send(2, 20).unwrap();
        writer.send_with(3, 20, &mut second.redeem()).unwrap();
        writer.send(4, 20).unwrap();
        assert_eq!(reader.finish(), [1, 2, 3, 4]);
    });
}

#[test]
fn a_large_record_gets_all_of_its_slabs_or_none() {
    model(3, || {
        let (writer, reader) = rig(3, 20);
        let other = writer.spawn(|writer| writer.send(1, 40));
        let results = [writer.send(2, 40), other.join().unwrap()];
        assert!(results.contains(&Ok(())) && results.contains(&Err(ClaimError::NoMemory)), "{results:?}");
        assert_eq!(reader.finish().len(), 1);
    });
}

/// The shadow cells fail this if the shard's reads are not ordered before the next writer's writes.
#[test]
fn a_slab_is_reused_only_after_the_shard_has_read_it() {
    model(3, || {
        let (writer, mut reader) = rig(1, 20);
        writer.send(1, 20).unwrap();
        let next = writer.spawn(|writer| writer.send(2, 20));
        reader.take_ready();
        let expected = if next.join().unwrap().is_ok() { vec![1, 2] } else { vec![1] };
        assert_eq!(reader.finish(), expected);
    });
}
