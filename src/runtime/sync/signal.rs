//! A value that is set once, and that any number of futures can wait for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use atomic_waker::AtomicWaker;

use super::Inbox;
use crate::runtime::process::Process;

pub(crate) struct Signal<T> {
    value: OnceLock<T>,
    wakers: Inbox<Arc<AtomicWaker>>,
    process: Process,
}

impl<T> Signal<T> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { value: OnceLock::new(), wakers: Inbox::new(), process: Process::current() })
    }

    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The first value wins.
    pub fn set(&self, value: T) {
        if self.value.set(value).is_err() {
            return;
        }
        for waker in self.wakers.close() {
            // This is the one place where our threads run, or drop, a user's waker.
            if catch_unwind(AssertUnwindSafe(|| waker.wake())).is_err() {
                tracing::error!("a waker panicked, so its task may not hear of its result");
            }
        }
    }
}

/// One future's interest in a signal. It allocates only when it has to wait.
pub(crate) struct Listener<T> {
    signal: Arc<Signal<T>>,
    waker: Option<Arc<AtomicWaker>>,
}

impl<T> Listener<T> {
    pub fn new(signal: Arc<Signal<T>>) -> Self {
        Self { signal, waker: None }
    }

    pub fn get(&self) -> Option<&T> {
        self.signal.get()
    }

    /// Whether this is a forked child, in which the value will never come.
    pub fn is_left_behind(&self) -> bool {
        self.signal.process.is_left_behind() && self.get().is_none()
    }

    pub fn poll(&mut self, cx: &Context<'_>) -> Poll<&T> {
        if self.get().is_none() {
            let is_new = self.waker.is_none();
            let waker = self.waker.get_or_insert_default();
            waker.register(cx.waker());
            if is_new {
                // A refusal means that the value has been set, which the second look sees.
                let _ = self.signal.wakers.push(waker.clone());
            }
        }
        self.get().map_or(Poll::Pending, Poll::Ready)
    }

    pub async fn value(mut self) -> T
    where
        T: Clone,
    {
        std::future::poll_fn(|cx| self.poll(cx).map(T::clone)).await
    }
}

impl<T> Clone for Listener<T> {
    fn clone(&self) -> Self {
        Self::new(self.signal.clone())
    }
}

impl<T> Drop for Listener<T> {
    /// A cancelled future's task must not be kept alive, or woken, by the signal.
    fn drop(&mut self) {
        if let Some(waker) = &self.waker {
            waker.take();
        }
    }
}

/// The answer of a [`Promise`] that was dropped without one.
pub(crate) struct BrokenPromise;

/// The duty to answer a waiting future. One that is dropped answers with an error, so nobody waits for ever.
pub(crate) struct Promise<T, E: From<BrokenPromise>>(Arc<Signal<Result<T, E>>>);

impl<T, E: From<BrokenPromise>> Promise<T, E> {
    pub fn new() -> (Self, Listener<Result<T, E>>) {
        let signal = Signal::new();
        (Self(signal.clone()), Listener::new(signal))
    }

    /// Only the first answer counts.
    pub fn keep(&self, answer: Result<T, E>) {
        self.0.set(answer);
    }

    /// Whether the future has been dropped.
    pub fn is_unwanted(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl<T, E: From<BrokenPromise>> Drop for Promise<T, E> {
    fn drop(&mut self) {
        self.keep(Err(BrokenPromise.into()));
    }
}
