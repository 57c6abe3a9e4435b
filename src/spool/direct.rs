//! Writes that go past the page cache. To fill the cache and to free it again is most of the processor's work for a
//! spool, and pushes out what the rest of the machine has there.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use memmap2::{Advice, MmapMut};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::Errno;

/// Less than this is faster through the cache, since the disk then takes it along with the sync.
pub(super) const DIRECT_BYTES_MIN: usize = 512 << 10;
/// Whole huge pages, with room for a shard's largest usual write.
const PIECE_BYTES_MAX: usize = 6 << 20;
/// Where pages are larger, the kernel first writes out the one that the cache has a part of.
const PAGE_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct DirectWriter {
    /// The kernel takes only aligned memory, and entries start anywhere.
    aligned: Option<MmapMut>,
    /// The file system has no such writes, or there is no memory for them.
    is_refused: bool,
}

impl DirectWriter {
    /// Writes the front of `bytes`, up to the end of a page, if that is worth it. Returns how many it has written.
    pub fn write(&mut self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        let mut written = (offset.next_multiple_of(PAGE_BYTES as u64) - offset) as usize;
        if self.is_refused || bytes.len() < written + DIRECT_BYTES_MIN {
            return Ok(0);
        }
        file.write_all_at(&bytes[..written], offset)?;
        let pages = &bytes[written..][..(bytes.len() - written) / PAGE_BYTES * PAGE_BYTES];
        for piece in pages.chunks(PIECE_BYTES_MAX).take_while(|piece| piece.len() >= DIRECT_BYTES_MIN) {
            match self.write_pages(file, offset + written as u64, piece) {
                Err(cause) if matches!(Errno::from_io_error(&cause), Some(Errno::INVAL | Errno::NOMEM)) => {
                    self.is_refused = true;
                    break;
                }
                result => written += result.map(|()| piece.len())?,
            }
        }
        Ok(written)
    }

    fn write_pages(&mut self, file: &File, offset: u64, pages: &[u8]) -> io::Result<()> {
        let aligned = self.aligned.take().map_or_else(map_huge_pages, Ok)?;
        let copy = &mut self.aligned.insert(aligned)[..pages.len()];
        copy.copy_from_slice(pages);
        fcntl_setfl(file, OFlags::DIRECT)?;
        let written = file.write_all_at(copy, offset);
        fcntl_setfl(file, OFlags::empty())?;
        written
    }
}

/// With them, the disk gets three runs of memory and not a thousand. It works without them.
fn map_huge_pages() -> io::Result<MmapMut> {
    MmapMut::map_anon(PIECE_BYTES_MAX).inspect(|memory| _ = memory.advise(Advice::HugePage))
}
