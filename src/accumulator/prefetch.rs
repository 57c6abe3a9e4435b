//! Asks for cache lines before they are needed.
//!
//! A slab's lines were last read by the shard, on another core. A commit is a locked instruction, which waits until the
//! record's bytes have reached the cache; without these hints, that wait is most of a send.

const LINE_BYTES: usize = 64;

/// The range need not be valid: a hint never faults.
#[inline]
pub(super) fn for_writing(start: *const u8, length: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..length).step_by(LINE_BYTES) {
        // SAFETY: the instruction changes no memory, register or flag, and processors that lack it ignore it.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) start.wrapping_add(offset), options(nostack, readonly, preserves_flags))
        };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, length, LINE_BYTES);
}
