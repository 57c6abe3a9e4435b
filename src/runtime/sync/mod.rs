//! How threads wake each other and pass each other values. None of it takes a lock.

mod doorbell;
mod inbox;
mod mailbox;
pub(crate) mod primitives;
mod signal;

pub(crate) use doorbell::{Doorbell, WakeOn};
use inbox::Inbox;
pub(crate) use mailbox::Mailbox;
pub(crate) use signal::{BrokenPromise, Listener, Promise, Signal};
