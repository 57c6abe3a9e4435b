//! The first of several times, any of which may be absent.

use std::time::Instant;

/// It is used several times for each batch, and the minimum of a flattened iterator compiles to far more.
#[inline(always)]
pub(crate) fn earliest(times: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    times.into_iter().fold(None, |one, other| one.zip(other).map(|(one, other)| one.min(other)).or(one).or(other))
}
