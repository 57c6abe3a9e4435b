//! A list that any thread pushes to, and that is only ever emptied whole, which rules out ABA.

use std::marker::PhantomData;
use std::ptr;

use super::primitives::{AtomicPtr, Ordering};

struct Node<T> {
    item: T,
    older: *mut Node<T>,
}

pub(crate) struct Inbox<T> {
    newest: AtomicPtr<Node<T>>,
    items: PhantomData<T>,
}

// SAFETY: items only move from one thread to another; no reference to one is ever shared.
unsafe impl<T: Send> Sync for Inbox<T> {}

impl<T> Inbox<T> {
    /// No node can live at an odd address.
    const CLOSED: *mut Node<T> = ptr::without_provenance_mut(1);

    pub fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), items: PhantomData }
    }

    /// Hands the item back if the inbox is closed.
    pub fn push(&self, item: T) -> Result<(), T> {
        let node = Box::into_raw(Box::new(Node { item, older: ptr::null_mut() }));
        let pushed = self.newest.fetch_update(Ordering::AcqRel, Ordering::Acquire, |newest| {
            // SAFETY: the node is ours until the exchange succeeds.
            unsafe { (*node).older = newest };
            (newest != Self::CLOSED).then_some(node)
        });
        // SAFETY: a node that was not published is still ours, and came from a box.
        pushed.map(drop).map_err(|_| unsafe { Box::from_raw(node) }.item)
    }

    /// Takes everything, oldest first. Allocates only if there is something.
    pub fn drain(&self) -> Vec<T> {
        self.take(|newest| (!newest.is_null()).then_some(ptr::null_mut()))
    }

    /// Takes everything, and refuses all that comes later.
    pub fn close(&self) -> Vec<T> {
        self.take(|_| Some(Self::CLOSED))
    }

    fn take(&self, replace: impl Fn(*mut Node<T>) -> Option<*mut Node<T>>) -> Vec<T> {
        let unless_closed = |newest| replace(newest).filter(|_| newest != Self::CLOSED);
        let taken = self.newest.fetch_update(Ordering::AcqRel, Ordering::Acquire, unless_closed);
        let mut next = taken.unwrap_or(ptr::null_mut());
        let mut items = Vec::new();
        while !next.is_null() {
            // SAFETY: the exchange made the whole list ours, and every node came from a box.
            let node = unsafe { Box::from_raw(next) };
            next = node.older;
            items.push(node.item);
        }
        items.reverse();
        items
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        self.close();
    }
}
