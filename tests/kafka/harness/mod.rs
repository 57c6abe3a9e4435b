//! Runs Apache Kafka on loopback, with Kafka's own Java clients as the judge of what was written.
//!
//! It needs `java`, `javac` and `mvn`, and knows nothing of kafring. Whatever goes wrong in it panics.

mod cluster;
pub mod java;
pub mod judge;
mod node;
pub mod process;
pub mod proxy;

use std::time::{Duration, Instant};

pub use cluster::Cluster;

/// Longer than anything takes on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls `condition` until it holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
