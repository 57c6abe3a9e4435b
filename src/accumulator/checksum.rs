//! The CRC of a batch's records, computed by its senders while the bytes are still in their cache.
//!
//! A sender whose record has taken the batch into a new extent checksums the extents before that one. A writer also
//! does the last extent, when it finds the batch full. The shard does what is left, and joins the result to the header's
//! CRC. The state is one word in the head's side data: the CRC so far, and the first extent that it leaves out.

use super::memory::{Chain, Size, flag};
use super::{CHECKSUM_BYTES_MIN, Pool};
use crate::crc;
use crate::runtime::sync::primitives::Ordering::{Acquire, Relaxed, Release};

/// The CRC-32C of a batch's first `bytes`.
#[derive(Clone, Copy, Default)]
pub(super) struct Checksum {
    pub crc: u32,
    pub bytes: u32,
}

/// In place of an extent: the CRC leaves nothing out.
const WHOLE_BATCH: u32 = u32::MAX;

/// The checksum so far, and the extent at which it goes on. `flags` must have been read with acquire ordering.
#[inline]
pub(super) fn so_far(pool: &Pool, head: u32, flags: u32) -> (Checksum, u32) {
    if flags & flag::CHECKSUMMED == 0 {
        return (Checksum::default(), head);
    }
    let state = pool.side_data(head).checksum.load(Acquire);
    let extent = state as u32;
    (Checksum { crc: (state >> 32) as u32, bytes: bytes_before(pool, head, extent) }, extent)
}

fn bytes_before(pool: &Pool, head: u32, extent: u32) -> u32 {
    match extent {
        WHOLE_BATCH => Size(pool.slab(head).head.size.load(Relaxed)).bytes() as u32,
        _ => pool.slab(extent).tail.before_and_capacity().0.bytes() as u32,
    }
}

/// Checksums the rest of an exclusive batch.
///
/// # Safety
///
/// The caller must be its writer, be in it, and add nothing to it afterwards.
pub(super) unsafe fn finish(pool: &Pool, head: u32) {
    // SAFETY: the caller's promise.
    unsafe { advance(pool, head, WHOLE_BATCH) };
}

/// Checksums the batch up to the start of the extent `tail`, whose description must be set, or [`WHOLE_BATCH`].
///
/// # Safety
///
/// The caller's claim must reach into `tail` and be written in full, and all claims before it must be committed.
/// For the whole batch, see [`finish`]. So nobody writes those bytes, and nobody else is in this function for it.
pub(super) unsafe fn advance(pool: &Pool, head: u32, tail: u32) {
    let flags = pool.slab(head).head.commits.load(Acquire);
    let (checksum, first) = so_far(pool, head, flags);
    let bytes = (bytes_before(pool, head, tail) - checksum.bytes) as usize;
    // The slabs of an aborted or an attached record do not hold the bytes that will be sent.
    if bytes < CHECKSUM_BYTES_MIN || flags & (flag::ABORTED | flag::ATTACHED) != 0 {
        return;
    }
    let crc = pool.extents(Chain { first, bytes }).fold(checksum.crc, |crc, extent| {
        let length = extent.capacity.min(bytes - extent.start);
        // SAFETY: the caller's promise.
        crc::append(crc, unsafe { std::slice::from_raw_parts(pool.bytes(extent.index), length) })
    });
    pool.side_data(head).checksum.store(u64::from(crc) << 32 | u64::from(tail), Release);
    if flags & flag::CHECKSUMMED == 0 {
        pool.slab(head).head.commits.fetch_or(flag::CHECKSUMMED, Release);
    }
}
