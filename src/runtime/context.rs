//! What is known of the current thread: which shards run on it, and whether it may block.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};

/// One shard of one runtime.
#[derive(Clone, Copy, PartialEq)]
pub struct ShardId {
    pub runtime: u64,
    pub index: usize,
}

/// What a send asks for. In a shared library, each thread-local variable costs a call to find.
struct ForSends {
    first_shard: Cell<Option<ShardId>>,
    number: Cell<Option<usize>>,
}

thread_local! {
    /// A user's executor can host several shards.
    static SHARDS: RefCell<Vec<ShardId>> = const { RefCell::new(Vec::new()) };
    static FOR_SENDS: ForSends = const { ForSends { first_shard: Cell::new(None), number: Cell::new(None) } };
    static REASONS_NOT_TO_BLOCK: Cell<u32> = const { Cell::new(0) };
}

/// Which of `runtime`'s shards runs on this thread.
#[inline]
pub fn shard_of(runtime: u64) -> Option<usize> {
    let first = FOR_SENDS.with(|it| it.first_shard.get())?;
    if first.runtime == runtime { Some(first.index) } else { search_shards(runtime) }
}

#[cold]
fn search_shards(runtime: u64) -> Option<usize> {
    SHARDS.try_with(|shards| Some(shards.borrow().iter().find(|id| id.runtime == runtime)?.index)).ok()?
}

fn change_shards(change: impl FnOnce(&mut Vec<ShardId>)) {
    let first = SHARDS.try_with(|shards| {
        change(&mut shards.borrow_mut());
        shards.borrow().first().copied()
    });
    FOR_SENDS.with(|it| it.first_shard.set(first.ok().flatten()));
}

/// Threads are numbered in the order in which they first ask.
#[inline]
pub fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    FOR_SENDS.with(|it| it.number.get()).unwrap_or_else(|| {
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        FOR_SENDS.with(|it| it.number.set(Some(number)));
        number
    })
}

/// Makes a simulated run independent of the thread that it is on.
#[cfg(all(test, feature = "broker"))]
pub fn set_thread_number(number: usize) {
    FOR_SENDS.with(|it| it.number.set(Some(number)));
}

/// Whether nobody is waiting for this thread.
pub fn may_block() -> bool {
    REASONS_NOT_TO_BLOCK.get() == 0
}

/// Blocks this thread until `future` is done, or returns `None` at once if others may be waiting for this thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> Option<T> {
    may_block().then(|| futures_lite::future::block_on(future))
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
    id: ShardId,
    _no_blocking: NoBlocking,
}

impl OnShard {
    pub fn enter(id: ShardId) -> Self {
        change_shards(|shards| shards.push(id));
        Self { id, _no_blocking: NoBlocking::enter() }
    }
}

impl Drop for OnShard {
    fn drop(&mut self) {
        change_shards(|shards| shards.retain(|id| *id != self.id));
    }
}
