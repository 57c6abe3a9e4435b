//! A thread-per-core Kafka producer for Linux.

mod config;

pub use config::{Acks, Compression, ConfigError, Idle, IoDriver, KeyHash, Keyless, Properties, Sasl, Tls, Token};
