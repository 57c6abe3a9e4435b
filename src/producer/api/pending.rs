//! What the producer's calls return when they have to wait.

use crate::producer::error::Error;
use crate::runtime::pending::define_pending;
use crate::runtime::process::Process;

define_pending!();

impl<T> Pending<T> {
    pub(crate) fn new(future: impl Future<Output = Result<T, Error>> + Send + 'static) -> Self {
        Self::from_threads_of(Process::current(), future)
    }
}
