//! Batches that one writer fills. It needs no locked instruction for a record, since nobody else adds to them.
//!
//! The writer keeps its place in a cache line of its own, and *publishes* each record by storing the batch's new size.
//! The shard never waits for it. When the batch is due, the shard *cuts* it: it raises a flag and takes what is
//! published. The writer sees the flag at its next record, and seals the batch. A record that raced with the flag is a
//! *straggler*, which the shard takes later and encodes anew. [`handshake`] has the rules.

mod claim;
mod handshake;
mod intake;
mod own_batch;
mod run;
mod writer;

pub(super) use handshake::Handshake;
pub(super) use intake::{ExclusiveIntake, Revocation};
pub(crate) use writer::ExclusiveWriter;
