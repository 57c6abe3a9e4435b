//! What a call for many records hands back when one of them is not accepted.

use std::iter::{Chain, Fuse};
use std::{fmt, option, vec};

use crate::producer::error::Error;

/// A call for many records that stopped at one which was not accepted. `?` turns it into an [`Error`].
#[non_exhaustive]
pub struct SendAllError<I: Iterator> {
    /// Why.
    pub error: Error,
    /// How many records were accepted before that one.
    pub accepted: usize,
    /// That record, and all that follow it.
    pub rest: Unsent<I>,
}

/// The records that a call for many did not accept, in order.
pub struct Unsent<I: Iterator> {
    records: Chain<Drawn<I::Item>, Fuse<I>>,
}

/// The refused record, and those behind it that had left their iterator.
type Drawn<R> = Chain<option::IntoIter<R>, vec::IntoIter<R>>;

impl<I: Iterator> SendAllError<I> {
    /// `drawn` follow `first`, and have left the iterator already.
    #[cold]
    pub(super) fn new(
        error: Error,
        accepted: usize,
        first: Option<I::Item>,
        drawn: Vec<I::Item>,
        others: Fuse<I>,
    ) -> Self {
        Self { error, accepted, rest: Unsent { records: first.into_iter().chain(drawn).chain(others) } }
    }
}

impl<I: Iterator> Iterator for Unsent<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.records.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.records.size_hint()
    }
}

impl<I: Iterator> fmt::Debug for Unsent<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unsent").finish_non_exhaustive()
    }
}

impl<I: Iterator> From<SendAllError<I>> for Error {
    fn from(refused: SendAllError<I>) -> Self {
        refused.error
    }
}

impl<I: Iterator> fmt::Debug for SendAllError<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { error, accepted, .. } = self;
        f.debug_struct("SendAllError").field("error", error).field("accepted", accepted).finish_non_exhaustive()
    }
}

impl<I: Iterator> fmt::Display for SendAllError<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (after {} records were accepted)", self.error, self.accepted)
    }
}

impl<I: Iterator> std::error::Error for SendAllError<I> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}
