//! Checks that each setting is in range and that none contradicts another.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{IDEMPOTENT_WINDOW, Linger, ProducerSettings, SpoolMode, TopicPolicy};
use crate::accumulator::RESERVATIONS_MAX;
use crate::client::settings::{ConfigError, check_durations, shortened, within};
use crate::protocol::batch::Compression;
use crate::protocol::produce::Acks;

const MEMORY_PER_SHARD: RangeInclusive<usize> = 16 << 10..=4 << 30;
const RESERVED_BYTES_MIN: usize = 4 << 10;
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
        check_compression(&self.compression)?;
        self.topics.iter().try_for_each(|(topic, own)| {
            let name = |setting| format!("{setting}.{topic}");
            if own.delivery_timeout.is_some_and(|timeout| timeout < Duration::from_millis(1)) {
                return Err(ConfigError::invalid(&name("delivery.timeout.ms"), "less than 1", "at least 1"));
            } else if let Some(bytes) = own.batch_size.filter(|&bytes| bytes > i32::MAX as usize) {
                return Err(ConfigError::invalid(&name("batch.size"), bytes, "below 2 GiB"));
            }
            own.compression.iter().try_for_each(check_compression)
        })
    }

    /// `topic` is empty for those without settings of their own.
    fn check_topic(&self, topic: &str) -> Result<(), ConfigError> {
        let of_topic = if topic.is_empty() { String::new() } else { format!(" (topic {})", shortened(topic)) };
        let contradiction = |setting, other, reason: String| {
            Err(ConfigError::Contradiction { setting, other, reason: reason + &of_topic })
        };
        let TopicPolicy { linger, delivery_timeout, is_gapless, spool_mode, .. } = self.policy_of(topic);
        if matches!(linger, Linger::Fixed(linger) if delivery_timeout <= linger) {
            let reason = format!("a batch would expire after {delivery_timeout:?}, while it still lingers");
            return contradiction("delivery.timeout.ms", "linger.ms", reason);
        }
        if is_gapless && spool_mode != SpoolMode::Off {
            let reason = "a partition that has stopped would go on at the next start".into();
            return contradiction("enable.gapless.guarantee", "spool.mode", reason);
        }
        if is_gapless && !self.is_idempotent() {
            let (other, reason) = self.why_not_idempotent();
            return contradiction("enable.gapless.guarantee", other, format!("it needs idempotence, and {reason}"));
        }
        Ok(())
    }

    pub(super) fn why_not_idempotent(&self) -> (&'static str, &'static str) {
        self.obstacle_to_idempotence().unwrap_or(("enable.idempotence", "it is turned off"))
    }

    fn check_reservations(&self) -> Result<(), ConfigError> {
        let total = self.reservations().fold(0, |total: usize, (_, bytes)| total.saturating_add(bytes));
        let reason = if self.reservations().count() > RESERVATIONS_MAX {
            format!("at most {RESERVATIONS_MAX} topics can reserve a part of it")
        } else if total > self.memory_per_shard() / 4 * 3 {
            format!("topics can reserve three quarters of it, which is {} bytes", self.buffer_memory / 4 * 3)
        } else if let Some((topic, _)) = self.reservations().find(|&(_, bytes)| bytes < RESERVED_BYTES_MIN) {
            format!("topic {} must reserve {RESERVED_BYTES_MIN} bytes or more for each shard", shortened(topic))
        } else {
            return Ok(());
        };
        Err(ConfigError::Contradiction { setting: "buffer.memory.reserved", other: "buffer.memory", reason })
    }

    fn check_agreement(&self) -> Result<(), ConfigError> {
        let contradiction = |setting, other, reason| Err(ConfigError::Contradiction { setting, other, reason });
        if let (Some(true), Some((other, reason))) = (self.idempotence, self.obstacle_to_idempotence()) {
            return contradiction("enable.idempotence", other, reason.into());
        }
        if self.transactional_id.is_some() && !self.is_idempotent() {
            let (other, reason) = self.why_not_idempotent();
            return contradiction("transactional.id", other, format!("transactions need idempotence, and {reason}"));
        }
        [""].into_iter().chain(self.topics.keys().map(String::as_str)).try_for_each(|topic| self.check_topic(topic))?;
        self.check_reservations()?;
        self.check_spool()?;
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
