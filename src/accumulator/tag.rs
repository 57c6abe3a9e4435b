//! What a record carries for its producer alone, and not for the wire: a token and a deadline.

use crate::runtime::Instant;

pub(super) const HAS_TOKEN: u64 = 1;

/// Zeros are the tag of a record that has neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tag {
    pub(super) token: u64,
    /// The deadline's bits, above [`HAS_TOKEN`].
    pub(super) bits: u64,
}

impl Tag {
    #[inline(always)]
    pub fn new(token: Option<u64>, deadline: Option<Instant>) -> Self {
        Self { token: token.unwrap_or(0), bits: Instant::to_bits(deadline) << 1 | u64::from(token.is_some()) }
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.bits == 0
    }

    #[inline]
    pub fn token(self) -> Option<u64> {
        (self.bits & HAS_TOKEN != 0).then_some(self.token)
    }

    #[inline]
    pub fn deadline(self) -> Option<Instant> {
        Instant::from_bits(self.bits >> 1)
    }

    #[inline(always)]
    pub fn has_deadline(self) -> bool {
        self.bits > HAS_TOKEN
    }
}
