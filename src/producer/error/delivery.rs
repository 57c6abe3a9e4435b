//! Why an accepted record was not delivered.

use std::sync::Arc;

use super::Error;

/// Why an accepted record was not delivered, and whether it may be in the log all the same.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {cause}", if *possibly_written { "possibly written" } else { "not written" })]
pub struct DeliveryError {
    cause: Arc<Error>,
    possibly_written: bool,
}

impl DeliveryError {
    pub(crate) fn new(cause: Error, possibly_written: bool) -> Self {
        Self { cause: Arc::new(cause), possibly_written }
    }

    /// What went wrong.
    pub fn cause(&self) -> &Error {
        &self.cause
    }

    /// If false, the record is certainly not in the log and never will be, so sending it again cannot repeat it.
    pub fn possibly_written(&self) -> bool {
        self.possibly_written
    }
}
