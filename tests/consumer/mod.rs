//! The consumer's public API, on real threads against the embedded broker.

mod bad_input;
mod exactly_once;
mod fetching;
mod groups;
mod memory;
mod positions;
mod recreated;
mod sessions;
mod settings;
mod support;
mod transactions;
