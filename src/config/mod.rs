//! Typed settings, their defaults and their validation.

mod address;
mod choices;
mod error;
mod properties;
mod sasl;
mod security;
mod tls;
mod validate;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use address::Address;
pub use choices::{Acks, Compression, Idle, IoDriver, KeyHash, Keyless};
pub use error::ConfigError;
pub use properties::Properties;
pub(crate) use properties::read_at_most;
pub(crate) use sasl::{Mechanism, TokenSource};
pub use sasl::{Sasl, Token};
pub(crate) use security::{Secret, Security};
pub use tls::Tls;
pub(crate) use tls::{Source, TlsVersion};
pub(crate) use validate::DURATION_MAX;

/// Every setting of one producer. `None` means that the user left it alone, so it may yield to another setting.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub bootstrap_servers: String,
    pub client_id: String,

    pub shards: Option<usize>,
    pub cores: Vec<usize>,
    pub idle: Idle,
    pub io_driver: IoDriver,
    pub zero_copy_send: bool,

    pub acks: Acks,
    pub idempotence: Option<bool>,
    pub max_in_flight: usize,
    pub retries: u32,
    pub retry_backoff: Backoff,
    pub request_timeout: Duration,
    pub delivery_timeout: Duration,

    pub batch_size: usize,
    pub linger: Duration,
    pub max_request_size: Option<usize>,
    pub buffer_memory: usize,
    pub max_block: Duration,
    pub compression: Compression,
    pub topic_compression: BTreeMap<String, Compression>,

    pub key_hash: KeyHash,
    pub keyless: Keyless,

    pub metadata_max_age: Duration,
    pub auto_create_topics: bool,
    pub connections_per_broker: usize,
    pub connection_setup_timeout: Duration,
    pub connection_max_idle: Duration,
    pub reconnect_backoff: Backoff,
    /// `None` leaves the size to the kernel, which tunes it by itself.
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,

    pub transactional_id: Option<String>,
    pub transaction_timeout: Duration,

    pub security: Security,
    qualifiers: properties::Qualifiers,
}

impl Config {
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        Self {
            bootstrap_servers: bootstrap_servers.into(),
            client_id: "kafring".into(),
            shards: None,
            cores: Vec::new(),
            idle: Idle::default(),
            io_driver: IoDriver::default(),
            zero_copy_send: false,
            acks: Acks::default(),
            idempotence: None,
            max_in_flight: IDEMPOTENT_WINDOW,
            retries: i32::MAX as u32,
            retry_backoff: Backoff { first: Duration::from_millis(100), max: Duration::from_secs(1) },
            request_timeout: Duration::from_secs(30),
            delivery_timeout: Duration::from_secs(120),
            batch_size: 256 << 10,
            linger: Duration::from_millis(5),
            max_request_size: None,
            buffer_memory: 32 << 20,
            max_block: Duration::from_secs(60),
            compression: Compression::default(),
            topic_compression: BTreeMap::new(),
            key_hash: KeyHash::default(),
            keyless: Keyless::default(),
            metadata_max_age: Duration::from_secs(300),
            auto_create_topics: true,
            connections_per_broker: 1,
            connection_setup_timeout: Duration::from_secs(10),
            connection_max_idle: Duration::from_secs(540),
            reconnect_backoff: Backoff { first: Duration::from_millis(50), max: Duration::from_secs(1) },
            send_buffer: None,
            receive_buffer: None,
            transactional_id: None,
            transaction_timeout: Duration::from_secs(60),
            security: Security::default(),
            qualifiers: properties::Qualifiers::default(),
        }
    }

    pub fn shard_count(&self) -> usize {
        self.shards.unwrap_or(self.cores.len().max(1))
    }

    /// Shards take the listed cores in turn.
    pub fn core_of(&self, shard: usize) -> Option<usize> {
        self.cores.iter().cycle().nth(shard).copied()
    }

    pub fn memory_per_shard(&self) -> usize {
        self.buffer_memory / self.shard_count()
    }

    pub fn request_bytes_max(&self) -> usize {
        self.max_request_size.unwrap_or(1 << 20)
    }

    /// As in Java, idempotence is on unless a setting that the user chose rules it out.
    pub fn is_idempotent(&self) -> bool {
        self.idempotence.unwrap_or_else(|| self.obstacle_to_idempotence().is_none())
    }

    pub fn compression_of(&self, topic: &str) -> Compression {
        self.topic_compression.get(topic).copied().unwrap_or(self.compression)
    }
}

/// A leader remembers this many batches of each producer and partition, and recognises a retry only among those.
pub(crate) const IDEMPOTENT_WINDOW: usize = 5;

/// A pause that doubles with each failure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub first: Duration,
    pub max: Duration,
}

impl Backoff {
    /// The pause after `failures` in a row, a fifth more or less at random so that clients do not return in step.
    pub fn pause(&self, failures: u32, rng: &mut fastrand::Rng) -> Duration {
        let doubled = self.first.saturating_mul(1 << failures.saturating_sub(1).min(20));
        doubled.min(self.max.max(self.first)).mul_f64(0.8 + 0.4 * rng.f64())
    }
}
