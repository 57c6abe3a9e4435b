//! Keeps a write to a broken socket from ending the process, for calls that have no `MSG_NOSIGNAL`.

use std::{io, mem, ptr};

/// A SIGPIPE that `write` raises is discarded. It must return an error whenever it may have raised one.
pub(super) fn without_sigpipe<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // SAFETY: zeros are an empty set, and the calls use their arguments only while they last.
    let (sigpipe, before) = unsafe {
        let (mut sigpipe, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut before);
        (sigpipe, before)
    };
    let result = write();
    // SAFETY: as above, and zeros are a timeout that has passed.
    unsafe {
        if result.is_err() {
            libc::sigtimedwait(&sigpipe, ptr::null_mut(), &mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
    result
}
