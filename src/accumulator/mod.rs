//! Where records wait for their shard. **Start reading here.**
//!
//! A sender [claims](Appender::claim) room in an open batch, writes its record there in wire format, and commits. The
//! shard's [`Intake`] takes the batch, and the kernel sends it from that same memory. No step takes a lock.
//!
//! | Read | For |
//! |---|---|
//! | `memory/` | The pool of slabs that batches are made of |
//! | `claim.rs`, `cursor.rs` | What a sender sees: one record's place |
//! | `exclusive/` | Batches that one writer fills, with plain stores |
//! | `shared/` | Batches that any thread may add to, with one exchange for a claim, and a count of commits |
//! | `announcements.rs`, `intake/`, `payload.rs` | What the shard sees: batches in order, and their bytes |
//! | `tag.rs`, `memory/tag_pages.rs` | A record's token and deadline, which lie beside its batch |
//! | `checksum.rs` | The CRC, computed while the bytes are in the sender's cache |
//!
//! A slab's bytes are written only by their one owner:
//!
//! | Bytes that are | May be touched by |
//! |---|---|
//! | free, or in `ReservedSlabs` | nobody |
//! | claimed | that claim |
//! | committed | a later claim, to read them for the CRC |
//! | in a `Payload` | the shard and the kernel; and an exclusive writer's later claim, as above, unless they get compressed |
//! | lent to a socket | the kernel, until the reply; without one for good, and other pages take their place |

mod announcements;
mod checksum;
mod claim;
mod cursor;
mod exclusive;
mod intake;
mod memory;
mod payload;
mod queues;
mod sealed;
mod shared;
mod tag;
#[cfg(all(test, feature = "broker"))]
mod tests;

pub(crate) use claim::{Appended, Appender, Claim, ClaimError, ClaimRequest};
pub use cursor::Cursor;
pub(crate) use exclusive::ExclusiveWriter;
pub(crate) use intake::Intake;
pub(crate) use memory::{
    Account, BacklogLimit, Bottleneck, Grant, OutcomeSignal, Pool, RESERVATIONS_MAX, Reservations, ReservedSlabs,
    UNASSIGNED_SIZE_DIVISOR,
};
pub(crate) use payload::Payload;
pub(crate) use queues::{QueueRef, Queues};
pub(crate) use sealed::{AbandonedBatch, SealedBatch, Serial, Tracking, Watermark};
#[cfg(all(test, feature = "broker"))]
pub(crate) use shared::preempting;
pub(crate) use shared::{KeptPlace, PartitionQueue};
pub(crate) use tag::Tag;

/// The least that a batch takes of the pool. Small, so that tens of thousands of partitions can each have a batch.
pub(crate) const SLAB_BYTES: usize = 1024;
/// The longest extent, a word of the free map. The send that adds one is ten times slower than the usual one.
const EXTENT_SLABS_MAX: u32 = 64;
/// Fewer bytes than this are left for the shard to checksum.
const CHECKSUM_BYTES_MIN: usize = 4096;
