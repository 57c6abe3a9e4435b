//! Tells a process from a child that it has forked, which has a copy of its memory and none of its threads.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use memmap2::MmapRaw;

/// How many forks lie between the process that began to count and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made. Unlike a process id, it is checked without a system call.
#[derive(Clone, Copy)]
pub(crate) struct Process(u32);

impl Process {
    /// Call before starting a thread that a child would miss.
    pub fn count_forks() {
        static IS_COUNTING: AtomicBool = AtomicBool::new(false);

        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }

        // To count twice is harmless, whereas a `Once` could be left locked in a child.
        if !IS_COUNTING.load(Ordering::Acquire) {
            // SAFETY: the handler only adds to an atomic, which is allowed between `fork` and `exec`.
            IS_COUNTING.store(unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0, Ordering::Release);
        }
    }

    #[inline]
    pub fn current() -> Self {
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// Whether the caller is in a child of this process, and not in the process itself.
    #[inline]
    pub fn is_left_behind(self) -> bool {
        self.0 != Self::current().0
    }
}

/// A child gets zeros in place of this memory. The parent thus shares no page with it, and takes no fault to copy one.
///
/// # Safety
///
/// All that a child may do with the memory must be sound if it has turned to zeros.
pub(crate) unsafe fn wipe_on_fork(memory: &MmapRaw) {
    // SAFETY: the range is one mapping, and nothing changes in this process. Linux has the advice since 4.14.
    unsafe { libc::madvise(memory.as_mut_ptr().cast(), memory.len(), libc::MADV_WIPEONFORK) };
}
