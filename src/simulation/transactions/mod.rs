//! What transactions add to a run: their calls, the coordinator's faults, their checks and a random run of their own.

pub(super) mod check;
mod faults;
mod user;
mod workload;

pub(super) use faults::CoordinatorFault;
pub(super) use user::{Ending, TransactionHistory};

pub(super) const TRANSACTIONAL_ID: &str = "simulation";
/// The topic whose offsets are committed. Transaction `n` sets that of partition `n`, so each can be told apart.
pub(super) const INPUT: &str = "input";
pub(super) const INPUT_PARTITIONS: u32 = 16;
