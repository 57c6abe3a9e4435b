//! kafring against Apache Kafka. `scripts/test kafka` installs and builds what these tests need, and runs them.

#[allow(dead_code, reason = "the comparison under benches/ shares it, and each uses a part")]
mod harness;
mod kcat;
mod load;
mod samples;
mod turns;

mod command;
mod consumer;
mod exactly_once;
mod faults;
mod groups;
mod judges;
mod keys;
mod oldest;
mod records;
mod replication;
mod security;
mod service;
mod spool;
mod topics;
mod transactions;
mod ways;
