//! A doorbell that wakes its loop through an eventfd.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{EventfdFlags, eventfd};

use super::RuntimeError;
use super::sync::Doorbell;

#[derive(Clone)]
pub(super) struct EventFd {
    pub doorbell: Arc<Doorbell>,
    pub fd: Arc<OwnedFd>,
}

impl EventFd {
    pub fn new() -> Result<Self, RuntimeError> {
        let made = eventfd(0, EventfdFlags::CLOEXEC);
        let fd = Arc::new(made.map_err(|cause| RuntimeError::System("make an eventfd", cause.into()))?);
        let writer = fd.clone();
        // The write could fail or block only if the counter were near 2^64.
        let doorbell = Doorbell::new(move || _ = rustix::io::write(&writer, &1u64.to_ne_bytes()));
        Ok(Self { doorbell: Arc::new(doorbell), fd })
    }
}
