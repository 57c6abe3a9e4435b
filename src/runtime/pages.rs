//! The pages that lie wholly within some memory.

use std::io;
use std::ops::Range;

use memmap2::MmapMut;

pub(super) fn page_size() -> usize {
    // SAFETY: it takes only a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// As a range of the `length` bytes at `start`.
pub(super) fn whole_pages(start: *const u8, length: usize) -> Range<usize> {
    let page = page_size();
    let first = (start.addr().next_multiple_of(page) - start.addr()).min(length);
    first..length - (length - first) % page
}

/// New memory. It fails where a seccomp profile would defeat [`replace_whole_pages`].
pub(super) fn map_replaceable(length: usize) -> io::Result<MmapMut> {
    let memory = MmapMut::map_anon(length)?;
    // SAFETY: it holds nothing yet.
    unsafe { discard(memory.as_ptr().cast_mut(), length) }.map(|()| memory)
}

/// Puts new pages in place of the whole ones. Whatever in the kernel refers to the old ones keeps them as they are.
///
/// # Safety
///
/// The memory must be private and anonymous, and the caller's alone. Its contents are lost.
pub(crate) unsafe fn replace_whole_pages(start: *mut u8, length: usize) {
    let pages = whole_pages(start, length);
    // SAFETY: the range is within the caller's.
    if unsafe { discard(start.add(pages.start), pages.len()) }.is_ok() {
        // SAFETY: as above. Each is touched now, so that its next user takes no fault.
        pages.step_by(page_size()).for_each(|page| unsafe { start.add(page).write_volatile(0) });
    }
}

/// # Safety
///
/// As for [`replace_whole_pages`].
unsafe fn discard(start: *mut u8, length: usize) -> io::Result<()> {
    // SAFETY: the caller's promise.
    let advise = |advice| unsafe { libc::madvise(start.cast(), length, advice) } == 0;
    // The second is for a process that has called `mlockall`.
    if advise(libc::MADV_DONTNEED) || advise(libc::MADV_DONTNEED_LOCKED) {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
