//! Checks that each setting is in range and that none contradicts another.

use std::ops::RangeInclusive;

use super::{IDEMPOTENT_WINDOW, ProducerSettings};
use crate::client::settings::{ConfigError, check_durations, within};
use crate::protocol::batch::Compression;
use crate::protocol::produce::Acks;

const MEMORY_PER_SHARD: RangeInclusive<usize> = 16 << 10..=4 << 30;
const REQUEST_BYTES: RangeInclusive<usize> = 1 << 10..=i32::MAX as usize;

impl ProducerSettings {
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.client.bootstrap_addresses()?;
        self.check_ranges()?;
        self.check_agreement()?;
        self.client.security.validate()
    }

    pub(super) fn obstacle_to_idempotence(&self) -> Option<(&'static str, &'static str)> {
        if self.acks != Acks::All {
            Some(("acks", "idempotence needs acks=all"))
        } else if self.client.connection.max_in_flight > IDEMPOTENT_WINDOW {
            Some(("max.in.flight.requests.per.connection", "brokers recognise a retry only among the last 5 batches"))
        } else if self.retries == 0 {
            Some(("retries", "idempotence needs at least one retry"))
        } else {
            None
        }
    }

    pub fn check_ranges(&self) -> Result<(), ConfigError> {
        within("shards", self.runtime.shard_count(), 1..=1024)?;
        within("connections.per.broker", self.connections_per_broker, 1..=64)?;
        self.client.check_ranges()?;
        within("max.in.flight.requests.per.partition", self.partition_in_flight_max(), 1..=i32::MAX as usize)?;
        within("batch.size", self.batch_size, 0..=i32::MAX as usize)?;
        self.max_request_size.map_or(Ok(()), |bytes| within("max.request.size", bytes, REQUEST_BYTES))?;
        if let Some(id) = self.transactional_id.as_ref().filter(|id| !(1..=255).contains(&id.len())) {
            return Err(ConfigError::invalid("transactional.id", id, "from 1 to 255 bytes long"));
        }
        if !MEMORY_PER_SHARD.contains(&self.memory_per_shard()) {
            let allowed = format!("from 16 KiB to 4 GiB for each of the {} shards", self.runtime.shard_count());
            return Err(ConfigError::invalid("buffer.memory", self.buffer_memory, allowed));
        }
        check_durations([
            ("linger.ms", 0, self.linger),
            ("max.block.ms", 0, self.max_block),
            ("delivery.timeout.ms", 1, self.delivery_timeout),
            ("transaction.timeout.ms", 1, self.transaction_timeout),
            ("default.api.timeout.ms", 1, self.call_timeout().1),
        ])?;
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
        if self.runtime.shard_count() < self.runtime.cores.len() {
            let reason = format!("{} shards cannot use {} cores", self.runtime.shard_count(), self.runtime.cores.len());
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
