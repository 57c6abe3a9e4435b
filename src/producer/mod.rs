//! The producer. Each module here imports only from the rows above it.
//!
//! | Module | Job |
//! |---|---|
//! | `partitioner`, `error`, `metrics` | Key hashes and sticky choice; what can go wrong; counters and histograms |
//! | `settings`, `outcome` | Every setting; what became of a record |
//! | `topic` | A topic as all threads see it |
//! | `health` | What cannot be written to, as the control thread has heard |
//! | `message` | What the threads say to each other |
//! | `send` | On the user's thread: from a record to a committed claim |
//! | `shard` | On each shard's thread: from a sealed batch to its outcome |
//! | `control` | On the control thread: metadata, the producer id, transactions and the close |
//! | `spooler` | On the spool's thread: the shards' writes and reads |
//! | `api` | The public handles, which start those threads and talk to them |

pub(crate) mod api;
mod control;
pub(crate) mod error;
pub(crate) mod health;
pub(crate) mod message;
pub(crate) mod metrics;
pub(crate) mod outcome;
pub(crate) mod partitioner;
pub(crate) mod send;
pub(crate) mod settings;
pub(crate) mod shard;
mod spooler;
mod topic;
