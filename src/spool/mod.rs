//! The spool: batches on disk, which outlast an outage and the process. [`Builder::spool`](crate::Builder::spool) gives
//! a producer one, and [`Spool`] looks into it. `docs/spool.md` has the guarantees and the format.
//!
//! | File | Job |
//! |---|---|
//! | `entry`, `state`, `segment` | The format: a batch; how far each partition has come; a file of batches |
//! | `store/` | What is where, and the order of writes and syncs that makes a crash harmless |
//! | `disk`, `files`, `direct`, `read_ahead` | All that the store needs of a file system, and the real one |

#[cfg(feature = "spool")]
mod direct;
mod disk;
mod encoding;
mod entry;
mod error;
#[cfg(feature = "spool")]
mod files;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
#[cfg(feature = "spool")]
mod inspect;
#[cfg(any(test, fuzzing))]
pub(crate) mod memory;
mod queue;
#[cfg(feature = "spool")]
mod read_ahead;
mod segment;
mod state;
mod store;
#[cfg(test)]
mod tests;

pub(crate) use disk::Disk;
pub(crate) use entry::{Entries, Entry, Head, StoredTag};
pub use error::SpoolError;
#[cfg(feature = "spool")]
pub(crate) use files::Files;
#[cfg(feature = "spool")]
pub use inspect::{Spool, SpooledPartition};
pub(crate) use state::{Checkpoint, Part, PartitionId};
pub(crate) use store::{Loaded, Store, Waiting};
