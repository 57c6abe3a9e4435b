//! How tests wait for another thread or process.

use std::time::{Duration, Instant};

/// For what should happen at once, on a machine that may be very busy.
pub const PATIENCE: Duration = Duration::from_secs(30);

#[track_caller]
pub fn eventually(condition: impl FnMut() -> bool) {
    wait_at_most(PATIENCE, "the condition holds", condition);
}

#[track_caller]
pub fn wait_at_most(limit: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
