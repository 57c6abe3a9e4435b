//! What the current thread is to the producer: a shard, a sender inside a serializer, or anything else.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::Error;

/// One shard of one producer.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub producer: u64,
    pub shard: usize,
}

thread_local! {
    /// A user's executor can host several shards.
    static PLACES: RefCell<Vec<Place>> = const { RefCell::new(Vec::new()) };
    /// The first of those, where a send finds it cheaply.
    static PLACE: Cell<Option<Place>> = const { Cell::new(None) };
    static REASONS_NOT_TO_BLOCK: Cell<u32> = const { Cell::new(0) };
    static NUMBER: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Which of `producer`'s shards runs on this thread.
#[inline]
pub fn shard_of(producer: u64) -> Option<usize> {
    let first = PLACE.get()?;
    if first.producer == producer { Some(first.shard) } else { search_places(producer) }
}

#[cold]
fn search_places(producer: u64) -> Option<usize> {
    PLACES.try_with(|places| Some(places.borrow().iter().find(|place| place.producer == producer)?.shard)).ok()?
}

fn change_places(change: impl FnOnce(&mut Vec<Place>)) {
    let first = PLACES.try_with(|places| {
        change(&mut places.borrow_mut());
        places.borrow().first().copied()
    });
    PLACE.set(first.ok().flatten());
}

/// Threads are numbered in the order in which they first ask.
#[inline]
pub fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NUMBER.get().unwrap_or_else(|| {
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        NUMBER.set(Some(number));
        number
    })
}

/// Makes a simulated run independent of the thread that it is on.
#[cfg(all(test, feature = "broker"))]
pub fn set_thread_number(number: usize) {
    NUMBER.set(Some(number));
}

/// Blocks this thread until `future` is done, unless the producer depends on this thread to get there.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T, Error> {
    if REASONS_NOT_TO_BLOCK.get() > 0 { Err(Error::WouldDeadlock) } else { Ok(futures_lite::future::block_on(future)) }
}

/// While this lives, [`block_on`] refuses. It must be dropped on the thread that made it.
pub struct NoBlocking(());

impl NoBlocking {
    #[inline]
    pub fn enter() -> Self {
        REASONS_NOT_TO_BLOCK.set(REASONS_NOT_TO_BLOCK.get() + 1);
        Self(())
    }
}

impl Drop for NoBlocking {
    #[inline]
    fn drop(&mut self) {
        REASONS_NOT_TO_BLOCK.set(REASONS_NOT_TO_BLOCK.get() - 1);
    }
}

/// While this lives, the thread counts as a shard's.
pub(super) struct OnShard {
    place: Place,
    _no_blocking: NoBlocking,
}

impl OnShard {
    pub fn enter(place: Place) -> Self {
        change_places(|places| places.push(place));
        Self { place, _no_blocking: NoBlocking::enter() }
    }
}

impl Drop for OnShard {
    fn drop(&mut self) {
        change_places(|places| places.retain(|place| *place != self.place));
    }
}
