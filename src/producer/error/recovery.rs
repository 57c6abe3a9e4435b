//! What the caller can do about a transaction that failed.

use std::fmt;
use std::sync::Arc;

use super::Error;

/// What to do after an [`Error::Transaction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovery {
    /// The cluster did not answer in time, and nothing was committed. Call `begin` again.
    Retry,
    /// This transaction will never commit. Abort it if you still hold it, and send its records again in a new one.
    Abort,
    /// This transaction will never commit, and this producer can begin no other: as a rule, because a newer one has
    /// taken its `transactional.id`. Close it.
    GiveUp,
    /// The commit may have taken effect, so do not send its records again. The producer keeps asking: if a later
    /// `begin` succeeds, so did the commit.
    OutcomeUnknown,
}

impl Recovery {
    pub(crate) fn because(self, cause: Error) -> Error {
        Error::Transaction { recovery: self, cause: Arc::new(cause) }
    }
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Retry => "the transaction's coordinator is not ready",
            Self::Abort => "the transaction cannot commit",
            Self::GiveUp => "this producer can commit no more transactions",
            Self::OutcomeUnknown => "the transaction may or may not have committed",
        })
    }
}
