//! The shipped producer, without its threads and sockets, against a model cluster on a simulated clock and network.
//!
//! ```text
//! workload --> user --> Producer, Topic --> Shard, Control --> network --> servers --> broker::model::Cluster
//!               |                             (in hosts)          ^--- faults ---^                 |
//!               `--> history -----------------------> check <-------------------------------------'
//! ```
//!
//! `consumers` adds the members of a group, each with threads of its own, and `spool` a disk and a producer that
//! crashes.
//!
//! A run depends on nothing but its seed. Any broken promise is a panic. `seeds` says how to replay one.

mod check;
#[cfg(feature = "consumer")]
mod consumers;
mod faults;
mod fuzz;
mod history;
mod plan;
mod record;
mod scenarios;
mod seeds;
mod service;
#[cfg(all(feature = "consumer", feature = "spool"))]
mod spool;
mod transactions;
mod user;
mod workload;
mod world;
mod writers;

use std::time::Duration;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn pick<T: Clone>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn one_in(rng: &mut fastrand::Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}
