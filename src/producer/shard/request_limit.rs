//! How large a connection's requests may be, so that one crosses a slow link within `request.timeout.ms`.
//!
//! The limit starts modest and grows with each quick answer. It falls only after a request that took too long, because
//! smaller requests would just starve a broker that is slow for other reasons.

use std::time::Duration;

use crate::runtime::Instant;

/// One batch of the default size.
const FIRST_BYTES: usize = 256 << 10;
const BYTES_MIN: usize = 16 << 10;
/// A small request says little of a link: it may have passed in one burst.
const GROWTH_MAX: usize = 8;

pub(super) struct RequestLimit {
    bytes: usize,
    /// When the broker was last free to start on another request.
    free_since: Option<Instant>,
}

impl Default for RequestLimit {
    fn default() -> Self {
        Self { bytes: FIRST_BYTES, free_since: None }
    }
}

impl RequestLimit {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether a batch beyond the limit is worth the cost of dividing it.
    pub fn is_link_slow(&self) -> bool {
        self.bytes < FIRST_BYTES
    }

    pub fn note_reply(&mut self, bytes: usize, sent_at: Instant, timeout: Duration, now: Instant) {
        let took = now - self.free_since.map_or(sent_at, |since| since.max(sent_at));
        self.free_since = self.free_since.max(Some(now));
        // What would take three quarters of the timeout.
        let suitable = (bytes as f64 * (timeout * 3 / 4).div_duration_f64(took)) as usize;
        self.bytes = if took > timeout && bytes > BYTES_MIN {
            suitable.max(BYTES_MIN)
        } else {
            self.bytes.max(suitable.min(bytes * GROWTH_MAX))
        };
    }

    pub fn note_throttle(&mut self, until: Instant) {
        self.free_since = Some(until);
    }

    pub fn note_timeout(&mut self, bytes: usize) {
        if bytes > BYTES_MIN {
            self.bytes = (bytes / 4).max(BYTES_MIN);
        }
    }
}
