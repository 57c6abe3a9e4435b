//! kafring against Apache Kafka. `scripts/test` installs what these tests need; `cargo test --test kafka` runs them.

#[allow(dead_code, reason = "the comparison under benches/ shares it, and each uses a part")]
mod harness;
mod kcat;

#[cfg(feature = "cli")]
mod command;
mod judges;
#[cfg(feature = "keystores")]
mod security;
