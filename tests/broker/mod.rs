//! The embedded broker, seen through its sockets by a client made of `kafka-protocol` alone.

mod batches;
mod client;
mod cluster;
mod faults;
mod fetch;
mod frames;
mod idempotence;
mod transactions;
