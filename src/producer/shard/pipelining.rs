//! Whether a connection's next request should wait for a reply, although there is room for it.
//!
//! Kafka serves a connection's requests one at a time, so pipelining hides only the time on the wire. Where that is
//! short, further small requests just queue at the broker. Their records are answered sooner if they wait here, in
//! batches that still grow, and go in one request.

use std::time::Duration;

use crate::runtime::Instant;

/// In a larger request the bytes cost the broker more than the request does, so there is little to save.
const SMALL_REQUEST_BYTES: usize = 64 << 10;
/// A broker that never answers faster is far away, or writes to an object store and works on many requests at once.
pub(super) const NEAR: Duration = Duration::from_millis(5);
/// A full batch loses at most a round trip by waiting for a reply, so that must be as short as this.
const VERY_NEAR: Duration = Duration::from_millis(1);
/// The route may change, so the fastest round trip is forgotten.
const FASTEST_MEMORY: Duration = Duration::from_secs(10);
const SMOOTHING_REPLIES: f32 = 32.0;
/// In requests. Below this the broker would often be left idle.
const QUEUED_MAX: f32 = 0.5;

#[derive(Default)]
pub(super) struct Pipelining {
    /// The fastest round trip of late, which is taken to have had no wait in it, and when it ended.
    fastest: Option<(Duration, Instant)>,
    /// The part of a round trip that is beyond the fastest, on average.
    queued_share: f32,
    may_wait: bool,
    /// When a request of any size was last answered within [`NEAR`].
    was_near_at: Option<Instant>,
    /// And within [`VERY_NEAR`].
    was_very_near_at: Option<Instant>,
}

impl Pipelining {
    /// Only a small request that leaves nothing due behind it can make the next one wait.
    pub fn note_request(&mut self, request_bytes: usize, left_nothing: impl FnOnce() -> bool) {
        self.may_wait = request_bytes < SMALL_REQUEST_BYTES && left_nothing();
    }

    /// A wait here could cost a record its deadline, which no longer applies once it is in flight.
    pub fn note_deadlines(&mut self) {
        self.may_wait = false;
    }

    pub fn note_reply(&mut self, request_bytes: usize, took: Duration, now: Instant) {
        if took < NEAR {
            self.was_near_at = Some(now);
        }
        if took < VERY_NEAR {
            self.was_very_near_at = Some(now);
        }
        if request_bytes >= SMALL_REQUEST_BYTES {
            return;
        }
        let kept = self.fastest.filter(|&(fastest, at)| fastest < took && is_recent(Some(at), now));
        let share = kept.map_or(0.0, |(fastest, _)| 1.0 - fastest.div_duration_f32(took));
        self.fastest = kept.or(Some((took, now)));
        self.queued_share += (share - self.queued_share) / SMOOTHING_REPLIES;
    }

    pub fn is_near(&self, now: Instant) -> bool {
        is_recent(self.was_near_at, now)
    }

    pub fn is_very_near(&self, now: Instant) -> bool {
        is_recent(self.was_very_near_at, now)
    }

    /// Whether the broker will still have a request to work on when the next reply comes.
    pub fn is_busy(&self, in_flight: usize, now: Instant) -> bool {
        in_flight >= 2 && self.is_very_near(now)
    }

    /// Never with nothing in flight, so a reply or a timeout always ends the wait.
    pub fn should_wait(&self, in_flight: usize) -> bool {
        self.may_wait
            && self.fastest.is_some_and(|(fastest, _)| fastest < NEAR)
            && in_flight as f32 * self.queued_share >= QUEUED_MAX
    }
}

fn is_recent(reply_at: Option<Instant>, now: Instant) -> bool {
    reply_at.is_some_and(|at| now < at + FASTEST_MEMORY)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many requests may be in flight, of five, after these round trips in microseconds, a hundred of each.
    fn depth_after(request_bytes: usize, round_trips: &[u64]) -> usize {
        let (mut pipelining, mut now) = (Pipelining::default(), Instant::now());
        pipelining.note_request(1000, || true);
        for took in round_trips.iter().flat_map(|&micros| [Duration::from_micros(micros); 100]) {
            now += took;
            pipelining.note_reply(request_bytes, took, now);
        }
        (0..5).take_while(|&in_flight| !pipelining.should_wait(in_flight)).count()
    }

    #[test]
    fn small_requests_are_pipelined_as_far_as_their_time_is_the_wires() {
        assert_eq!(depth_after(1000, &[100, 1000]), 1);
        assert_eq!(depth_after(1000, &[700, 1000]), 2);
        assert_eq!(depth_after(1000, &[950, 1000]), 5);
        assert_eq!(depth_after(1000, &[100, 1000, 100]), 5);
        assert_eq!(depth_after(1000, &[0]), 5);
    }

    #[test]
    fn large_requests_and_a_far_broker_are_left_alone() {
        assert_eq!(depth_after(SMALL_REQUEST_BYTES, &[100, 1000]), 5);
        assert_eq!(depth_after(1000, &[6000, 60_000]), 5);
    }

    #[test]
    fn a_route_that_has_become_longer_is_learnt() {
        assert_eq!(depth_after(1000, &[100, 60_000]), 1);
        assert_eq!(depth_after(1000, &[100, 60_000, 60_000]), 5);
    }
}
