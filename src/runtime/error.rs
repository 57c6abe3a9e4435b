//! Why a thread or its sockets could not be set up, or broke down.

use std::io;

#[derive(Debug)]
pub(crate) enum RuntimeError {
    /// The operating system refused. The text says what was tried, and completes "cannot ...".
    System(&'static str, io::Error),
    /// A setting, and the core that it names.
    CoreUnavailable(&'static str, usize),
    /// A thread or task ended before its work did.
    Crashed,
}

impl RuntimeError {
    pub fn system(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::System(action, cause)
    }
}
