//! Where records wait for their shard: a pool of slabs, and one open batch for each partition. **Start reading here.**
//!
//! Any thread [claims](PartitionQueue::claim) room in a partition's open batch, writes its record there in wire format,
//! and commits. The shard's [`Intake`] takes a batch once it is sealed and every claim in it is committed. The kernel
//! then sends it from those same slabs. No step takes a lock or allocates.
//!
//! | A slab is | Who may touch its bytes | Read |
//! |---|---|---|
//! | free, or in `ReservedSlabs` | nobody | `pool.rs`, `slab.rs` |
//! | in an open or sealed batch | each `Claim`, its own range | `word.rs`, `queue.rs`, `claim.rs`, `cursor.rs` |
//! | in a `Payload`, once all claims are committed | the shard and the kernel | `intake.rs`, `payload.rs` |

mod claim;
mod cursor;
mod intake;
mod payload;
mod pool;
mod prefetch;
mod queue;
mod slab;
#[cfg(all(test, feature = "broker"))]
mod tests;
mod word;

pub(crate) use claim::Claim;
pub use cursor::Cursor;
pub(crate) use intake::{AbandonedBatch, Intake, SealedBatch};
pub(crate) use payload::Payload;
pub(crate) use pool::{Account, Grant, Pool, ReservedSlabs};
pub(crate) use queue::{ClaimError, ClaimRequest, PartitionQueue};
pub(crate) use slab::OutcomeSignal;

/// Small, so that the memory in use follows the data and not the number of partitions.
const SLAB_BYTES: usize = 4096;
