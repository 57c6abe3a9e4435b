//! A thread-per-core Kafka producer for Linux.

#[cfg(feature = "broker")]
pub mod broker;
mod config;
mod security;

pub use config::{Acks, Compression, ConfigError, Idle, IoDriver, KeyHash, Keyless, Properties, Sasl, Tls, Token};
