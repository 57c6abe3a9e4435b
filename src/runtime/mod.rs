//! Threads, sockets and the clock. It drives the state machines with io_uring or epoll.

mod bell;
pub(crate) mod clock;
pub(crate) mod context;
mod driver;
mod epoll;
mod errands;
mod event_loop;
#[cfg(feature = "glommio")]
mod executor;
mod foreground;
mod host;
mod ring;
mod threads;

pub(crate) use bell::Bell;
pub(crate) use driver::choose_driver;
pub(crate) use errands::Errands;
#[cfg(feature = "glommio")]
pub use executor::HostedShard;
pub(crate) use foreground::run_to_end;
pub(crate) use host::{ShardHost, Task};
pub(crate) use threads::{start_control, start_shards};
