//! Gets cache lines before they are needed. An address in this file need not be valid: a hint never faults.

mod clearing;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::asm;

pub(crate) use clearing::clear_if_quicker;

const LINE_BYTES: usize = 64;
/// Far enough for a line to come from another die.
const AHEAD_BYTES: usize = 1024;
/// A batch that is no larger is likely one among thousands. It fills so slowly that only the next record's lines are
/// worth asking for: those further ahead would leave the cache unused. A flood with a `batch.size` of 16 KiB needs those.
pub(crate) const SLOW_BATCH_BYTES_MAX: usize = 8 << 10;

/// The records that follow one of `length` bytes, which ended at `end`, are likely to be of its size. Beyond the
/// extent's `room` lie other batches.
///
/// A slab's lines were last read by the shard, on another core, and a store has to wait for them. So does the next
/// locked instruction in a shared batch; without these hints, that wait is most of a send.
#[inline(always)]
pub(crate) fn far_ahead(end: *const u8, length: usize, room: usize) {
    if room > AHEAD_BYTES {
        line_at::<AHEAD_BYTES>(end);
        line_at::<{ AHEAD_BYTES - LINE_BYTES }>(end);
        if length > 2 * LINE_BYTES {
            start_of(end.wrapping_add(AHEAD_BYTES.saturating_sub(length)), length - LINE_BYTES);
        }
    }
}

/// As [`far_ahead`], for a sender that may be going from one batch to another. The batch's extents hold `capacity`.
#[inline(always)]
pub(crate) fn after_record(end: *const u8, length: usize, room: usize, capacity: usize) {
    line_at::<LINE_BYTES>(end);
    line_at::<{ 2 * LINE_BYTES }>(end);
    if capacity > SLOW_BATCH_BYTES_MAX {
        far_ahead(end, length, room);
    } else if length > 2 * LINE_BYTES {
        start_of(end.wrapping_add(3 * LINE_BYTES), length.min(room).saturating_sub(2 * LINE_BYTES));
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

/// Asks for all the lines of a value, which need not exist yet.
#[inline(always)]
pub(crate) fn value<T>(value: *const T) {
    start_of(value.cast(), size_of::<T>());
    if align_of::<T>() < size_of::<T>().min(LINE_BYTES) {
        line_at::<0>(value.wrapping_add(1).cast::<u8>().wrapping_sub(1));
    }
}

/// Asks for the first lines of a range. Later hints, or the processor's own prefetcher, take over from there.
#[inline(always)]
pub(crate) fn start_of(bytes: *const u8, length: usize) {
    (0..length.min(AHEAD_BYTES).div_ceil(LINE_BYTES))
        .for_each(|nth| line_at::<0>(bytes.wrapping_add(nth * LINE_BYTES)));
}

/// Asks for all the lines of a range that starts with one, in order to read them.
#[inline(always)]
pub(crate) fn to_read(bytes: *const u8, length: usize) {
    (0..length.div_ceil(LINE_BYTES)).for_each(|nth| line_to_read(bytes.wrapping_add(nth * LINE_BYTES)));
}
