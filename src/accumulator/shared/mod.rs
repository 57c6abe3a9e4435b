//! Batches that any thread may add to. Each partition has one open at a time.
//!
//! A sender claims its record's place with one exchange of the partition's [word](word), and [commits](commits) by adding
//! to a count. The shard takes a batch once it is sealed and all of its records are counted.
//!
//! `next_place.rs` has the usual send from end to end, and `appender.rs` the claims that add an extent or open a batch.

mod appender;
mod claim;
mod commits;
mod intake;
mod kept_place;
mod lone;
mod next_place;
mod preemption;
mod queue;
mod run;
mod stall;
mod word;

pub(super) use intake::{KnownBatch, SharedIntake};
pub(crate) use kept_place::KeptPlace;
#[cfg(all(test, feature = "broker"))]
pub(crate) use preemption::hook::preempting;
pub(crate) use queue::PartitionQueue;
