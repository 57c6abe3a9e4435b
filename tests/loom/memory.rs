//! The pool, when slabs are taken and given back at once.

use crate::accumulator::SLAB_BYTES;
use crate::accumulator::{Account, ClaimError, Grant};
use crate::rig::{model, rig};

/// One thread stops between reading the free map and exchanging it, while another takes two slabs and gives one back.
#[test]
fn no_slab_is_handed_out_twice() {
    model(2, || {
        let (sender, reader) = rig(4, 20);
        let pool = reader.pool.clone();
        let other = sender.spawn(|sender| sender.send(1, 20).unwrap());
        let [first, second] = [(); 2].map(|()| Grant::take(&pool, SLAB_BYTES, Account::LEADERLESS).unwrap());
        drop(first);
        other.join().unwrap();
        sender.send(2, 20).unwrap();
        sender.send_with(&mut &*sender.queues, 3, 20, second.redeem()).unwrap();
        sender.send(4, 20).unwrap();
        assert_eq!(reader.finish(), [1, 2, 3, 4]);
    });
}

#[test]
fn a_large_record_gets_all_of_its_slabs_or_none() {
    model(3, || {
        let (sender, reader) = rig(3, 20);
        let other = sender.spawn(|sender| sender.send(1, 40));
        let results = [sender.send(2, 40), other.join().unwrap()];
        assert!(results.contains(&Ok(())) && results.contains(&Err(ClaimError::NoMemory)), "{results:?}");
        assert_eq!(reader.finish().len(), 1);
    });
}

/// The shadow cells fail this if the shard's reads are not ordered before the next sender's writes.
#[test]
fn a_slab_is_reused_only_after_the_shard_has_read_it() {
    model(3, || {
        let (sender, mut reader) = rig(1, 20);
        sender.send(1, 20).unwrap();
        let next = sender.spawn(|sender| sender.send(2, 20));
        reader.take_ready();
        let expected = if next.join().unwrap().is_ok() { vec![1, 2] } else { vec![1] };
        assert_eq!(reader.finish(), expected);
    });
}
