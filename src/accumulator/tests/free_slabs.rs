//! Which of the free slabs a sender gets.

use std::sync::Arc;

use crate::accumulator::memory::free_map::FreeMap;
use crate::accumulator::{Account, Pool, ReservedSlabs, SLAB_BYTES};
use crate::runtime::sync::Doorbell;

#[test]
fn short_gaps_are_passed_over_until_nothing_else_is_near() {
    let pool = Pool::new(8 << 20, Arc::new(Doorbell::new(|| ()))).unwrap();
    let mut held = Vec::new();
    let mut take = |wanted: usize| {
        let mut reserved = ReservedSlabs::none(&pool);
        let first = reserved.ensure(&pool, 1, wanted * SLAB_BYTES, Account::LEADERLESS).unwrap();
        held.push(reserved);
        (first, pool.extent(first, 0).capacity / SLAB_BYTES)
    };
    assert_eq!([take(30), take(30), take(30), take(3), take(21)], [(0, 30), (30, 30), (64, 30), (60, 3), (94, 21)]);
    (2..8).for_each(|word| assert_eq!(take(64), (word * 64, 64)));
    assert_eq!([take(32), take(32), take(32)], [(63, 1), (115, 13), (512, 32)]);
}

#[test]
fn the_guess_is_where_the_next_short_extent_starts() {
    let (map, mut taken) = (FreeMap::all_free(200), 0);
    while let Some(guess) = map.lowest_free() {
        let (first, slabs) = map.take(3);
        assert_eq!(first, guess);
        taken += slabs;
    }
    map.give_back(70, 2);
    assert_eq!((taken, map.lowest_free()), (200, Some(70)));
}

#[test]
fn a_sender_may_clear_its_first_extent_and_nothing_else() {
    let pool = Pool::new(8 << 20, Arc::new(Doorbell::new(|| ()))).unwrap();
    let mut held = [(); 3].map(|()| ReservedSlabs::none(&pool));
    for (reserved, slabs) in held.iter_mut().zip([20, 100]) {
        reserved.ensure(&pool, slabs * SLAB_BYTES, 0, Account::LEADERLESS).unwrap();
    }
    let [short, long, empty] = held.each_mut().map(|reserved| reserved.first_extent().as_mut_ptr_range());
    assert_eq!([short, long], [pool.bytes(0)..pool.bytes(20), pool.bytes(64)..pool.bytes(128)]);
    assert!(empty.is_empty());
}
