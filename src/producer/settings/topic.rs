//! The settings in which one topic can differ from its producer.

use std::time::Duration;

use super::{ProducerSettings, SpoolMode};
use crate::client::settings::DURATION_MAX;
use crate::protocol::batch::Compression;

/// Whose records go first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// In turn with the others.
    #[default]
    Normal,
    /// Ahead of the others, and on connections apart from theirs.
    High,
}

/// One topic's own settings, for [`Builder::topic_settings`](crate::Builder::topic_settings). What is left out is as
/// for the producer. As a property, each is its name, a dot and the topic's: `linger.ms.orders=0`.
///
/// ```
/// use std::time::Duration;
/// use kafring::{Compression, Priority, Producer, TopicSettings};
///
/// let orders = TopicSettings::new().priority(Priority::High).reserved_memory(1 << 20).linger(Duration::ZERO);
/// let logs = TopicSettings::new().linger(Duration::from_millis(100)).compression(Compression::Lz4);
/// let builder = Producer::builder("localhost:9092").topic_settings("orders", orders).topic_settings("logs", logs);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct TopicSettings {
    pub(crate) linger: Option<Duration>,
    pub(crate) latency_budget: Option<Duration>,
    pub(crate) batch_size: Option<usize>,
    pub(crate) compression: Option<Compression>,
    pub(crate) delivery_timeout: Option<Duration>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) max_block: Option<Duration>,
    pub(crate) gapless: Option<bool>,
    pub(crate) priority: Option<Priority>,
    pub(crate) reserved_memory: Option<usize>,
    pub(crate) spool_mode: Option<SpoolMode>,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty) => $stored:expr;)*) => {
        $($(#[$doc])*
        pub fn $name(self, $value: $type) -> Self {
            Self { $name: Some($stored), ..self }
        })*

        /// These, and where they say nothing, `others`.
        pub(crate) fn or(self, others: Self) -> Self {
            Self { $($name: self.$name.or(others.$name)),* }
        }
    };
}

impl TopicSettings {
    /// All as for the producer.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// As [`Builder::linger`](crate::Builder::linger). It replaces a latency budget of the producer's.
        linger(linger: Duration) => linger.min(DURATION_MAX);
        /// As [`Builder::latency_budget`](crate::Builder::latency_budget).
        latency_budget(budget: Duration) => budget.min(DURATION_MAX);
        /// As [`Builder::batch_size`](crate::Builder::batch_size).
        batch_size(bytes: usize) => bytes;
        /// As [`Builder::compression`](crate::Builder::compression).
        compression(compression: Compression) => compression;
        /// As [`Builder::delivery_timeout`](crate::Builder::delivery_timeout).
        delivery_timeout(timeout: Duration) => timeout.min(DURATION_MAX);
        /// As [`Builder::deadline`](crate::Builder::deadline).
        deadline(deadline: Duration) => deadline.min(DURATION_MAX);
        /// As [`Builder::max_block`](crate::Builder::max_block).
        max_block(timeout: Duration) => timeout.min(DURATION_MAX);
        /// As [`Builder::gapless`](crate::Builder::gapless).
        gapless(enabled: bool) => enabled;
        /// `priority`. Each shard has one more connection to each broker for the topics whose priority is high.
        priority(priority: Priority) => priority;
        /// `buffer.memory.reserved`: a part of `buffer.memory` that other topics cannot take. Like the whole, it is
        /// divided among the shards. The topic may use more. Eight topics can reserve, and three quarters in all.
        reserved_memory(bytes: usize) => bytes;
        /// As [`Builder::spool_mode`](crate::Builder::spool_mode).
        spool_mode(mode: SpoolMode) => mode;
    }
}

/// When a batch that is not full is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linger {
    Fixed(Duration),
    /// As late as keeps the latency within this.
    Budget(Duration),
}

/// The settings that are in effect for one topic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TopicPolicy {
    pub linger: Linger,
    pub batch_size: usize,
    pub compression: Compression,
    pub delivery_timeout: Duration,
    pub deadline: Option<Duration>,
    pub max_block: Duration,
    pub is_gapless: bool,
    pub priority: Priority,
    pub spool_mode: SpoolMode,
    /// Its place among [`ProducerSettings::reservations`].
    pub reservation: Option<usize>,
}

impl ProducerSettings {
    pub fn policy_of(&self, topic: &str) -> TopicPolicy {
        let own = self.topics.get(topic).copied().unwrap_or_default();
        let budget = own.latency_budget.or(own.linger.map(|_| Duration::ZERO)).unwrap_or(self.latency_budget);
        TopicPolicy {
            linger: match budget {
                Duration::ZERO => Linger::Fixed(own.linger.unwrap_or(self.linger)),
                budget => Linger::Budget(budget),
            },
            batch_size: own.batch_size.unwrap_or(self.batch_size),
            compression: own.compression.unwrap_or(self.compression),
            delivery_timeout: own.delivery_timeout.unwrap_or(self.delivery_timeout),
            deadline: Some(own.deadline.unwrap_or(self.deadline)).filter(|deadline| !deadline.is_zero()),
            max_block: own.max_block.unwrap_or(self.max_block),
            // A failure ends a transaction, which leaves no gap either.
            is_gapless: own.gapless.unwrap_or(self.is_gapless) && self.transactional_id.is_none(),
            priority: own.priority.unwrap_or_default(),
            spool_mode: own.spool_mode.unwrap_or(self.spool_mode()),
            reservation: self.reservations().position(|(name, _)| name == topic),
        }
    }

    /// Each topic that has reserved memory, and its bytes on each shard.
    pub fn reservations(&self) -> impl Iterator<Item = (&str, usize)> {
        let all = self.topics.iter().map(|(name, own)| (name.as_str(), own.reserved_memory.unwrap_or(0)));
        all.filter(|&(_, bytes)| bytes > 0).map(|(name, bytes)| (name, bytes / self.runtime.shard_count()))
    }

    pub fn has_priorities(&self) -> bool {
        self.topics.values().any(|own| own.priority == Some(Priority::High))
    }

    pub fn shortest_delivery_timeout(&self) -> Duration {
        self.topics.values().filter_map(|own| own.delivery_timeout).fold(self.delivery_timeout, Duration::min)
    }

    /// By then every record has its outcome, whatever its topic.
    pub fn longest_delivery_timeout(&self) -> Duration {
        self.topics.values().filter_map(|own| own.delivery_timeout).fold(self.delivery_timeout, Duration::max)
    }
}
