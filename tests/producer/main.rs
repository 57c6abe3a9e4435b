//! The public API on real threads and sockets, against the embedded broker.

mod sending;
mod support;
