//! Lets the simulation stop a sender where no code of the user's runs: between an exchange and its announcement or
//! commit, and in a wait for the lone word.

/// Does nothing outside the tests.
#[inline(always)]
pub(super) fn may_happen_here() {
    #[cfg(all(test, feature = "broker"))]
    hook::run();
}

#[cfg(all(test, feature = "broker"))]
pub(crate) mod hook {
    use std::cell::Cell;
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

    thread_local!(static HOOK: Cell<Option<&'static mut dyn FnMut()>> = const { Cell::new(None) });

    /// Calls `meanwhile` at each point at which `send` could be preempted.
    pub fn preempting<T>(meanwhile: &mut dyn FnMut(), send: impl FnOnce() -> T) -> T {
        // SAFETY: only the lifetime changes, and the reference is removed before this function ends, however it does.
        HOOK.set(Some(unsafe { std::mem::transmute::<&mut dyn FnMut(), &'static mut dyn FnMut()>(meanwhile) }));
        let sent = catch_unwind(AssertUnwindSafe(send));
        HOOK.take();
        sent.unwrap_or_else(|panic| resume_unwind(panic))
    }

    pub(super) fn run() {
        if let Some(meanwhile) = HOOK.take() {
            meanwhile();
            HOOK.set(Some(meanwhile));
        }
    }
}
