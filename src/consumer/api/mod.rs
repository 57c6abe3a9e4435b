//! What the user holds and calls.

pub(crate) mod assembly;
mod builder;
mod committing;
mod consumer;
mod event;
mod polling;
mod slots;

pub use builder::Builder;
pub use consumer::Consumer;
pub use event::Event;

use super::error::Error;

crate::runtime::pending::define_pending!();
