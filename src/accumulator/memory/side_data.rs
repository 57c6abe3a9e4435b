//! The parts of a slab's description that a small batch of plain records never touches.

use std::any::Any;
use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;

use bytes::Bytes;

use crate::accumulator::exclusive::Handshake;
use crate::runtime::sync::Signal;
use crate::runtime::sync::primitives::Ordering::{AcqRel, Acquire, Relaxed};
use crate::runtime::sync::primitives::{AtomicPtr, AtomicU32, AtomicU64};
use crate::runtime::table::Zeroable;

/// Carries what became of a batch from its shard to its senders. The accumulator never looks at the value.
pub(crate) type OutcomeSignal = Signal<Box<dyn Any + Send + Sync>>;

/// Meaningful while the slab is the first of a batch.
#[derive(Default)]
pub(crate) struct SideData {
    /// The shard leaves a new one for each that it takes, so a sender makes one only at the slab's first use.
    signal: ArcSlot<OutcomeSignal>,
    /// An exclusive batch's writer leaves this for the shard.
    pub handshake: ArcSlot<Handshake>,
    /// See `checksum.rs`.
    pub checksum: AtomicU64,
    /// The batch's highest page of tags; or, if the slab is such a page, the next. Otherwise 0.
    pub tag_page: AtomicU64,
}

impl SideData {
    /// The signal that will carry the batch's outcome.
    ///
    /// # Safety
    ///
    /// [`Self::renew_signal`] must not run meanwhile.
    pub unsafe fn signal(&self) -> Arc<OutcomeSignal> {
        let mut signal = self.signal.0.load(Acquire);
        if signal.is_null() {
            let new = Arc::into_raw(Signal::new()).cast_mut();
            signal = self.signal.0.compare_exchange(signal, new, AcqRel, Acquire).err().unwrap_or(new);
            if signal != new {
                // SAFETY: another sender was first, so ours was never shared.
                drop(unsafe { Arc::from_raw(new) });
            }
        }
        // SAFETY: the slot owns one count, and the caller rules out that it is given up now.
        Arc::clone(&*ManuallyDrop::new(unsafe { Arc::from_raw(signal) }))
    }

    /// Returns the batch's signal, and leaves a new one for the next batch that starts in this slab.
    pub fn renew_signal(&self) -> Option<Arc<OutcomeSignal>> {
        self.signal.replace(Some(Signal::new()))
    }
}

/// An `Option<Arc<T>>` that is `None` in zeroed memory.
pub(crate) struct ArcSlot<T>(AtomicPtr<T>);

impl<T> ArcSlot<T> {
    pub fn replace(&self, new: Option<Arc<T>>) -> Option<Arc<T>> {
        let old = self.0.swap(new.map_or(ptr::null_mut(), |new| Arc::into_raw(new).cast_mut()), AcqRel);
        // SAFETY: the slot owned one count, and the swap gave it to us alone.
        (!old.is_null()).then(|| unsafe { Arc::from_raw(old) })
    }
}

impl<T> Default for ArcSlot<T> {
    fn default() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }
}

impl<T> Drop for ArcSlot<T> {
    fn drop(&mut self) {
        // Looking first spares a page that was never written.
        if !self.0.load(Relaxed).is_null() {
            self.replace(None);
        }
    }
}

/// A large value that is sent from its own memory. The slabs keep a gap for it, so it counts against the pool. It is
/// noted at the slab in which its gap starts, and belongs to whoever may touch that slab's last byte.
pub(crate) struct Attachment {
    /// One more than the gap's offset in the slab, or 0 if there is no value.
    start: AtomicU32,
    value: UnsafeCell<MaybeUninit<Bytes>>,
}

impl Attachment {
    /// # Safety
    ///
    /// The caller must have the sole right to the slab from `offset` to its end.
    pub unsafe fn set(&self, offset: usize, value: Bytes) {
        // SAFETY: the caller's right. The commit publishes the value.
        unsafe { (*self.value.get()).write(value) };
        self.start.store(offset as u32 + 1, Relaxed);
    }

    /// The value and the offset of its gap, if that starts before `end`.
    ///
    /// # Safety
    ///
    /// The slab's bytes before `end` must be committed, and stay so while the value is borrowed.
    pub unsafe fn get(&self, end: usize) -> Option<(usize, &Bytes)> {
        let offset = (self.start.load(Relaxed) as usize).checked_sub(1).filter(|&offset| offset < end)?;
        // SAFETY: the gap is among the committed bytes, so `set` has finished.
        Some((offset, unsafe { (*self.value.get()).assume_init_ref() }))
    }

    /// Drops the value, if its gap starts before `end`.
    ///
    /// # Safety
    ///
    /// As for [`Self::get`], and nobody may have borrowed the value.
    pub unsafe fn clear(&self, end: usize) {
        // SAFETY: the caller's promise.
        if unsafe { self.get(end) }.is_some() {
            self.start.store(0, Relaxed);
            // SAFETY: there is a value, and it is ours alone.
            let value = unsafe { (*self.value.get()).assume_init_read() };
            // The owner of a `Bytes` is the user's type. The panic hook has reported what its drop did.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
        }
    }
}

impl Default for Attachment {
    fn default() -> Self {
        Self { start: AtomicU32::new(0), value: UnsafeCell::new(MaybeUninit::uninit()) }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: `&mut self` shows that every sender has finished.
        unsafe { self.clear(usize::MAX) };
    }
}

// SAFETY: the rules of its methods give the value one owner at a time.
unsafe impl Sync for Attachment {}
// SAFETY: atomic integers and pointers only.
unsafe impl Zeroable for SideData {}
// SAFETY: a `start` of 0 says that there is no value.
unsafe impl Zeroable for Attachment {}
