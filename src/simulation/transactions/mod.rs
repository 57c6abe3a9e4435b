//! What transactions add to a run: their calls, the coordinator's troubles, their checks and a random run of their own.

pub(super) mod check;
mod trouble;
mod user;
mod workload;

pub(super) use trouble::CoordinatorTrouble;
pub(super) use user::{Ending, TransactionEntry};

pub(super) const TRANSACTIONAL_ID: &str = "simulation";
/// The topic whose offsets are committed. Transaction `n` sets that of partition `n`, so each can be told apart.
pub(super) const INPUT: &str = "input";
pub(super) const INPUT_PARTITIONS: u32 = 16;
