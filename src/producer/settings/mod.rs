//! Every setting of one producer, with its default.

mod spool;
mod topic;
mod validate;

use std::collections::BTreeMap;
use std::time::Duration;

pub use spool::SpoolMode;
use spool::SpoolSettings;
pub(crate) use topic::{Linger, TopicPolicy};
pub use topic::{Priority, TopicSettings};

use crate::client::settings::ClientSettings;
use crate::producer::partitioner::{KeyHash, Keyless};
use crate::protocol::batch::Compression;
use crate::protocol::produce::Acks;
use crate::runtime::RuntimeSettings;

/// `None` means that the user left a setting alone, so it may yield to another.
#[derive(Clone, Debug)]
pub(crate) struct ProducerSettings {
    pub runtime: RuntimeSettings,
    pub client: ClientSettings,
    pub connections_per_broker: usize,

    pub acks: Acks,
    pub idempotence: Option<bool>,
    pub partition_in_flight: Option<usize>,
    pub retries: u32,
    pub delivery_timeout: Duration,
    /// Zero for none, as with the latency budget.
    pub deadline: Duration,
    pub is_gapless: bool,
    pub transactional_id: Option<String>,
    pub transaction_timeout: Duration,
    pub aborts_on_refusal: bool,
    pub api_timeout: Option<Duration>,

    pub batch_size: usize,
    pub linger: Duration,
    pub latency_budget: Duration,
    pub max_request_size: Option<usize>,
    pub buffer_memory: usize,
    pub is_memory_resident: bool,
    /// Zero for no limit.
    pub max_backlog: usize,
    pub max_block: Duration,
    pub compression: Compression,
    pub key_hash: KeyHash,
    pub keyless: Keyless,
    pub spool: SpoolSettings,

    pub topics: BTreeMap<String, TopicSettings>,
    pub qualifiers: Qualifiers,
}

/// Properties that refine another: each codec's level, and how long to spin. They are kept, so that it makes no
/// difference which of the two is set first.
#[derive(Clone, Debug)]
pub(crate) struct Qualifiers {
    pub gzip: Compression,
    pub zstd: Compression,
    pub spin: Duration,
}

impl ProducerSettings {
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        Self {
            runtime: RuntimeSettings::default(),
            client: ClientSettings::new(bootstrap_servers.into()),
            connections_per_broker: 1,
            acks: Acks::default(),
            idempotence: None,
            partition_in_flight: None,
            retries: i32::MAX as u32,
            delivery_timeout: Duration::from_secs(120),
            deadline: Duration::ZERO,
            is_gapless: false,
            transactional_id: None,
            transaction_timeout: Duration::from_secs(60),
            aborts_on_refusal: false,
            api_timeout: None,
            batch_size: 256 << 10,
            linger: Duration::from_millis(5),
            latency_budget: Duration::ZERO,
            max_request_size: None,
            buffer_memory: 32 << 20,
            is_memory_resident: true,
            max_backlog: 0,
            max_block: Duration::from_secs(60),
            compression: Compression::default(),
            key_hash: KeyHash::default(),
            keyless: Keyless::default(),
            spool: SpoolSettings::default(),
            topics: BTreeMap::new(),
            qualifiers: Qualifiers {
                gzip: Compression::Gzip,
                zstd: Compression::Zstd,
                spin: Duration::from_micros(100),
            },
        }
    }

    pub fn memory_per_shard(&self) -> usize {
        self.buffer_memory / self.runtime.shard_count()
    }

    /// How long opening a topic or a transaction's call may wait, and the setting that says so.
    pub fn call_timeout(&self) -> (&'static str, Duration) {
        match self.api_timeout {
            Some(timeout) => ("default.api.timeout.ms", timeout),
            None if self.max_block <= BLOCK_FOR_SENDS_MAX || self.delivery_timeout < self.max_block => {
                ("delivery.timeout.ms", self.delivery_timeout)
            }
            None => ("max.block.ms", self.max_block),
        }
    }

    /// Without idempotence, a retry would let the batches behind it pass.
    pub fn partition_in_flight_max(&self) -> usize {
        match self.is_idempotent() {
            true => self.partition_in_flight.unwrap_or(IDEMPOTENT_WINDOW).min(IDEMPOTENT_WINDOW),
            false => self.partition_in_flight.unwrap_or(1),
        }
    }

    pub fn request_bytes_max(&self) -> usize {
        self.max_request_size.unwrap_or(1 << 20).min(REQUEST_BYTES_MAX).min(self.client.request_bytes_max())
    }

    /// As in Java, idempotence is on unless a setting that the user chose rules it out.
    pub fn is_idempotent(&self) -> bool {
        self.idempotence.unwrap_or_else(|| self.obstacle_to_idempotence().is_none())
    }
}

/// Leaves room in Kafka's 32-bit lengths for what compression can add.
const REQUEST_BYTES_MAX: usize = 1 << 30;

/// A `max.block.ms` up to this is meant for sends: few clusters could be reached and asked in so short a time.
const BLOCK_FOR_SENDS_MAX: Duration = Duration::from_millis(100);

/// A leader remembers this many batches of each producer and partition, and recognises a retry only among those.
pub(crate) const IDEMPOTENT_WINDOW: usize = 5;
