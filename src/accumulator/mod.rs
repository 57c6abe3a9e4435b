//! Where records wait for their shard: a pool of slabs, and one open batch for each partition.
//!
//! Any thread [claims](Queue::claim) room in a partition's open batch, writes its record there and commits. The shard's
//! [`Intake`] takes a batch once it is sealed and every claim is committed. Who may touch a slab's bytes:
//!
//! ```text
//! free --take--> Spare ----install----> open, then sealed --commits = claims--> Payload --last drop--> free
//! nobody         nobody                 each Claim its own range                the shard and the kernel
//! ```

mod claim;
mod cursor;
mod intake;
mod payload;
mod pool;
mod prefetch;
mod queue;
mod slab;
mod word;

pub(crate) use claim::Claim;
pub use cursor::Cursor;
pub(crate) use intake::{Filled, Intake};
pub(crate) use payload::Payload;
pub(crate) use pool::{Account, Grant, Pool, Spare};
pub(crate) use queue::{Entry, Queue, Refusal};
