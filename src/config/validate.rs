//! Checks that each setting is in range and that none contradicts another.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Acks, Address, Compression, Config, ConfigError, IDEMPOTENT_WINDOW};

/// Kafka counts time in 32-bit milliseconds. The bound also keeps every deadline from overflowing.
pub(crate) const DURATION_MAX: Duration = Duration::from_millis(i32::MAX as u64);
const MEMORY_PER_SHARD: RangeInclusive<usize> = 16 << 10..=4 << 30;
const REQUEST_BYTES: RangeInclusive<usize> = 1 << 10..=1 << 30;

impl Config {
    pub fn validate(&self) -> Result<(), ConfigError> {
        Address::parse_list(&self.bootstrap_servers)?;
        self.check_ranges()?;
        self.check_agreement()?;
        self.security.validate()
    }

    pub(super) fn obstacle_to_idempotence(&self) -> Option<(&'static str, &'static str)> {
        if self.acks != Acks::All {
            Some(("acks", "idempotence needs acks=all"))
        } else if self.max_in_flight > IDEMPOTENT_WINDOW {
            Some(("max.in.flight.requests.per.connection", "brokers recognise a retry only among the last 5 batches"))
        } else if self.retries == 0 {
            Some(("retries", "idempotence needs at least one retry"))
        } else {
            None
        }
    }

    pub(super) fn check_ranges(&self) -> Result<(), ConfigError> {
        within("shards", self.shard_count(), 1..=1024)?;
        within("connections.per.broker", self.connections_per_broker, 1..=64)?;
        within("max.in.flight.requests.per.connection", self.max_in_flight, 1..=i32::MAX as usize)?;
        within("batch.size", self.batch_size, 0..=i32::MAX as usize)?;
        within("max.request.size", self.request_bytes_max(), REQUEST_BYTES)?;
        if self.client_id.len() > 255 {
            return Err(ConfigError::invalid("client.id", &self.client_id, "at most 255 bytes long"));
        }
        if let Some(id) = self.transactional_id.as_ref().filter(|id| !(1..=255).contains(&id.len())) {
            return Err(ConfigError::invalid("transactional.id", id, "from 1 to 255 bytes long"));
        }
        if !MEMORY_PER_SHARD.contains(&self.memory_per_shard()) {
            let allowed = format!("from 16 KiB to 4 GiB for each of the {} shards", self.shard_count());
            return Err(ConfigError::invalid("buffer.memory", self.buffer_memory, allowed));
        }
        for (setting, value) in [
            ("linger.ms", self.linger),
            ("max.block.ms", self.max_block),
            ("retry.backoff.ms", self.retry_backoff.first),
            ("retry.backoff.max.ms", self.retry_backoff.max),
            ("reconnect.backoff.ms", self.reconnect_backoff.first),
            ("reconnect.backoff.max.ms", self.reconnect_backoff.max),
            ("metadata.max.age.ms", self.metadata_max_age),
        ] {
            within(setting, value, Duration::ZERO..=DURATION_MAX)?;
        }
        for (setting, value) in [
            ("request.timeout.ms", self.request_timeout),
            ("delivery.timeout.ms", self.delivery_timeout),
            ("socket.connection.setup.timeout.ms", self.connection_setup_timeout),
            ("connections.max.idle.ms", self.connection_max_idle),
            ("transaction.timeout.ms", self.transaction_timeout),
        ] {
            within(setting, value, Duration::from_millis(1)..=DURATION_MAX)?;
        }
        self.topic_compression.values().chain([&self.compression]).try_for_each(check_compression)
    }

    fn check_agreement(&self) -> Result<(), ConfigError> {
        let contradiction = |setting, other, reason| Err(ConfigError::Contradiction { setting, other, reason });
        if let (Some(true), Some((other, reason))) = (self.idempotence, self.obstacle_to_idempotence()) {
            return contradiction("enable.idempotence", other, reason.into());
        }
        if self.transactional_id.is_some() && !self.is_idempotent() {
            let (other, reason) = self.obstacle_to_idempotence().unwrap_or(("enable.idempotence", "it is turned off"));
            return contradiction("transactional.id", other, format!("transactions need idempotence, and {reason}"));
        }
        if self.delivery_timeout <= self.linger {
            let reason = format!("a batch would expire after {:?}, while it still lingers", self.delivery_timeout);
            return contradiction("delivery.timeout.ms", "linger.ms", reason);
        }
        if let Some(request_bytes) = self.max_request_size.filter(|&bytes| bytes > self.memory_per_shard()) {
            let share = self.memory_per_shard();
            let reason = format!("a record of {request_bytes} bytes cannot fit one shard's share of {share} bytes");
            return contradiction("max.request.size", "buffer.memory", reason);
        }
        if self.shard_count() < self.cores.len() {
            let reason = format!("{} shards cannot use {} cores", self.shard_count(), self.cores.len());
            return contradiction("shards", "cores", reason);
        }
        Ok(())
    }
}

fn check_compression(compression: &Compression) -> Result<(), ConfigError> {
    match *compression {
        Compression::Zstd | Compression::ZstdLevel(_) if !cfg!(feature = "zstd") => {
            Err(ConfigError::invalid("compression.type", "zstd", "another codec: kafring's `zstd` feature is off"))
        }
        Compression::GzipLevel(level) => within("compression.gzip.level", level, 1..=9),
        Compression::ZstdLevel(level) => within("compression.zstd.level", level, -131_072..=22),
        _ => Ok(()),
    }
}

fn within<T: PartialOrd + Debug>(setting: &str, value: T, range: RangeInclusive<T>) -> Result<(), ConfigError> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(ConfigError::invalid(setting, format!("{value:?}"), format!("from {:?} to {:?}", range.start(), range.end())))
}
