//! The time of day for records' timestamps.

use std::time::{Duration, SystemTime};

fn since_epoch() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// Milliseconds since the Unix epoch.
#[inline]
pub fn unix_millis() -> i64 {
    since_epoch().as_millis() as i64
}
