//! Asks for cache lines before they are needed.
//!
//! A slab's lines were last read by the shard, on another core. A commit is a locked instruction, which waits until the
//! record's bytes have reached the cache; without these hints, that wait is most of a send.

const LINE_BYTES: usize = 64;
const AHEAD_BYTES: usize = 320;
const BYTES_MAX: usize = 1024;

/// The records that follow one of `length` bytes, which ended at `end`, are likely to be of its size.
#[inline(always)]
pub(super) fn after_record(end: *const u8, length: usize) {
    for_writing(end.wrapping_add(AHEAD_BYTES), length.min(BYTES_MAX));
}

/// The range need not be valid: a hint never faults.
#[inline(always)]
pub(super) fn for_writing(start: *const u8, length: usize) {
    for _line in (0..length).step_by(LINE_BYTES).map(|offset| start.wrapping_add(offset)) {
        // SAFETY: neither instruction changes memory, a register or a flag, and processors that lack one ignore it.
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}
