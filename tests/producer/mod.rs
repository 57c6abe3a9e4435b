//! The public API on real threads and sockets, against the embedded broker.

pub mod alone;
mod back_pressure;
mod bad_input;
mod batching;
mod closing;
mod confined;
mod event_hubs;
#[cfg(target_env = "gnu")]
mod executors;
mod extremes;
mod forking;
mod host;
mod keyless;
mod many;
mod outcomes;
mod partitioning;
mod prometheus;
mod record_tokens;
mod sending;
mod slow_link;
mod spool;
mod stress;
mod support;
#[cfg(feature = "oidc")]
mod tokens;
mod topics;
mod unmeasured;
mod wakers;
mod writers;
