//! A doorbell that wakes its loop through an eventfd.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{EventfdFlags, eventfd};

use crate::error::Error;
use crate::handoff::Doorbell;

#[derive(Clone)]
pub(crate) struct Bell {
    pub doorbell: Arc<Doorbell>,
    pub(super) eventfd: Arc<OwnedFd>,
}

impl Bell {
    pub fn new() -> Result<Self, Error> {
        let eventfd =
            eventfd(0, EventfdFlags::CLOEXEC).map_err(Into::into).map_err(Error::system("make an eventfd"))?;
        let eventfd = Arc::new(eventfd);
        let writer = eventfd.clone();
        // The write could fail or block only if the counter were near 2^64.
        let doorbell = Doorbell::new(move || _ = rustix::io::write(&writer, &1u64.to_ne_bytes()));
        Ok(Self { doorbell: Arc::new(doorbell), eventfd })
    }
}
