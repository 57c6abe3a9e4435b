//! Threads, sockets, clocks and wake-ups. It runs any [`Machine`] on io_uring or epoll, and knows nothing of what the
//! bytes mean.

// Only glommio's executors run users' tasks.
#![cfg_attr(not(all(feature = "glommio", target_env = "gnu")), allow(dead_code, unused_imports))]

mod blocking;
mod buffers;
pub(crate) mod clock;
pub(crate) mod context;
mod cores;
mod driver;
mod error;
mod event_loop;
mod eventfd;
#[cfg(all(feature = "glommio", target_env = "gnu"))]
mod executor;
mod frame;
mod instant;
#[cfg(feature = "kerberos")]
pub(crate) mod kerberos;
mod limits;
mod loan;
mod machine;
pub(crate) mod pages;
pub(crate) mod pending;
mod polled;
pub(crate) mod process;
mod settings;
mod shard;
mod spares;
pub(crate) mod sync;
pub(crate) mod table;
mod tasks;
mod threads;
#[cfg(feature = "spool")]
pub(crate) mod writeback;

pub(crate) use buffers::{Buffer, BufferPool};
pub(crate) use driver::choose_driver;
pub(crate) use error::RuntimeError;
pub(crate) use frame::{Frame, Spans};
pub(crate) use instant::{Instant, earliest};
pub(crate) use limits::limit_behind;
pub(crate) use loan::Loan;
pub(crate) use machine::{Action, BlockingTask, Event, Io, Machine, MakeMachine, Progress, Sleep, SocketId};
pub(crate) use polled::PolledLoop;
pub(crate) use settings::RuntimeSettings;
pub use settings::{Idle, IoDriver};
pub(crate) use shard::UnstartedShard;
pub(crate) use tasks::{Spawner, TaskError};
pub(crate) use threads::{Runtime, Worker, run_on_this_thread, start_shards};
