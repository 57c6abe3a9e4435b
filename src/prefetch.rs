//! Asks for cache lines before they are needed. An address need not be valid: a hint never faults.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::asm;

const LINE_BYTES: usize = 64;
/// Far enough for a line to come from another die.
const AHEAD_BYTES: usize = 1024;

/// The records that follow one of `length` bytes, which ended at `end`, are likely to be of its size. Beyond the
/// extent's `room` lie other batches.
///
/// A slab's lines were last read by the shard, on another core, and a store has to wait for them. So does a commit in a
/// shared batch, which is a locked instruction; without these hints, that wait is most of a send.
#[inline(always)]
pub(crate) fn after_record(end: *const u8, length: usize, room: usize) {
    if room > AHEAD_BYTES {
        line_at::<AHEAD_BYTES>(end);
        line_at::<{ AHEAD_BYTES - LINE_BYTES }>(end);
        if length > 2 * LINE_BYTES {
            start_of(end.wrapping_add(AHEAD_BYTES.saturating_sub(length)), length - LINE_BYTES);
        }
    }
}

/// Asks for the line `OFFSET` bytes beyond an address, in order to write to it.
#[inline(always)]
fn line_at<const OFFSET: usize>(_address: *const u8) {
    // SAFETY: neither instruction changes memory, a register or a flag, and processors that lack one ignore it.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetchw [{} + {}]", in(reg) _address, const OFFSET, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pstl1keep, [{}, #{}]", in(reg) _address, const OFFSET, options(nostack, readonly, preserves_flags));
    }
}

/// Asks for a line that other cores may keep too.
#[inline(always)]
pub(crate) fn line_to_read(_address: *const u8) {
    // SAFETY: neither instruction changes memory, a register or a flag.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetcht0 [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// Asks for the lines of a value that starts at one.
#[inline(always)]
pub(crate) fn value<T>(value: &T) {
    start_of(std::ptr::from_ref(value).cast(), size_of::<T>());
}

/// Asks for the first lines of a range. Later hints, or the processor's own prefetcher, take over from there.
#[inline(always)]
pub(crate) fn start_of(bytes: *const u8, length: usize) {
    (0..length.min(AHEAD_BYTES).div_ceil(LINE_BYTES))
        .for_each(|nth| line_at::<0>(bytes.wrapping_add(nth * LINE_BYTES)));
}
