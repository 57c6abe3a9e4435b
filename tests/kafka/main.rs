//! kafring against Apache Kafka. `scripts/test` installs what these tests need; `cargo test --test kafka` runs them.

#[allow(dead_code, reason = "the comparison under benches/ shares it, and each uses a part")]
mod harness;
mod kcat;
mod load;
mod samples;

mod command;
mod exactly_once;
mod faults;
mod judges;
mod keys;
mod oldest;
mod records;
mod replication;
mod security;
mod topics;
mod transactions;
