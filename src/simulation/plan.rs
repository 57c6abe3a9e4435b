//! The settings of a run: the producer's, the cluster's and the network's.

use std::time::Duration;

use super::record::RecordSpec;
use super::service::Service;
use super::transactions::TRANSACTIONAL_ID;
use super::world::BOOTSTRAP;
use super::{ms, one_in, pick};
use crate::broker::model::{Api, Release, Settings, TopicConfig};
use crate::client::settings::Backoff;
use crate::{Acks, Builder, Compression, Keyless, Producer};

pub(super) const ORDERS: &str = "orders";
pub(super) const EVENTS: &str = "events";
/// The limit of a topic that makes batches split.
pub(super) const SMALL_TOPIC_BYTES: usize = 2000;

/// What a run has to face, and so what can be expected of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    /// No faults. Only records that a topic refuses may fail, and none is repeated.
    Calm,
    /// Faults that retries get over, and time enough for that. Nothing may fail.
    Benign,
    /// Any fault, and short deadlines. Records fail, but every outcome is true.
    Harsh,
    /// Replies tell lies too. Nothing is known of the logs, but the producer keeps its deadlines and recovers.
    Lying,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub severity: Severity,
    pub producer: Builder,
    pub cluster: Settings,
    pub version_caps: Vec<(Api, i16)>,
    pub nodes: u32,
    pub topics: Vec<(&'static str, TopicConfig)>,
    /// `ORDERS` refuses records without a key, and batches over `SMALL_TOPIC_BYTES`.
    pub is_compacted: bool,
    pub is_small: bool,
    pub advertises_names: bool,
    pub latency: Duration,
    pub window: usize,
    pub bytes_per_second: Option<u32>,
    /// By their timestamps.
    pub age_of_records: Duration,
    /// Starting near their ends makes epochs run out, and sequences wrap.
    pub first_epoch: i16,
    pub first_sequence: i32,
    pub service: Service,
}

impl Default for Plan {
    /// The producer's defaults, but for a small buffer; and three nodes that lead one partition of `ORDERS` each.
    fn default() -> Self {
        Self {
            severity: Severity::Harsh,
            producer: Producer::builder(BOOTSTRAP).buffer_memory(1 << 20),
            cluster: Settings { auto_create_topics: false, ..Settings::default() },
            version_caps: Vec::new(),
            nodes: 3,
            topics: vec![(ORDERS, TopicConfig::new(3))],
            is_compacted: false,
            is_small: false,
            advertises_names: false,
            latency: ms(1),
            window: 1 << 20,
            bytes_per_second: None,
            age_of_records: Duration::ZERO,
            first_epoch: 0,
            first_sequence: 0,
            service: Service::default(),
        }
    }
}

impl Plan {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        use Severity::*;
        let severity = pick(rng, &[Calm, Benign, Benign, Benign, Harsh, Harsh, Harsh, Harsh, Harsh, Lying]);
        let release = if one_in(rng, 5) { Release::Kafka2_1 } else { Release::Kafka4 };
        let mut version_caps = Vec::new();
        if release == Release::Kafka4 && one_in(rng, 2) {
            version_caps = vec![(Api::Produce, rng.i16(8..=12)), (Api::Metadata, rng.i16(9..=13))];
        }
        let mut producer = random_producer(severity, rng);
        // The largest records then take longer than a request may.
        let bytes_per_second = one_in(rng, 10).then_some(40_000);
        if bytes_per_second.is_some() && producer.settings.acks == Acks::None {
            // Or a connection would close as idle with bytes still to send, and the next one overtake it.
            producer.settings.client.connection.max_idle = ms(540_000);
        }
        // With acks=0, and on Kafka 2.1 for a missing key, a refusal says too little to save the other records.
        let may_refuse = severity > Benign || producer.settings.acks != Acks::None;
        let is_compacted = may_refuse && severity != Benign && (severity, release) != (Calm, Release::Kafka2_1);
        let (is_compacted, is_small) = (is_compacted && one_in(rng, 5), may_refuse && one_in(rng, 5));
        let mut orders = TopicConfig::new(rng.u32(1..=4)).compacted(is_compacted);
        if is_small {
            orders = orders.max_message_bytes(SMALL_TOPIC_BYTES);
        }
        let mut topics = vec![(ORDERS, orders), (EVENTS, TopicConfig::new(rng.u32(1..=3)))];
        topics.truncate(rng.usize(1..=2));
        Self {
            severity,
            producer,
            cluster: Settings { release, auto_create_topics: one_in(rng, 4), ..Settings::default() },
            version_caps,
            nodes: rng.u32(1..=3),
            topics,
            is_compacted,
            is_small,
            advertises_names: rng.bool(),
            latency: Duration::from_micros(pick(rng, &[50, 500, 2000])),
            window: pick(rng, &[1500, 8000, 1 << 20]),
            bytes_per_second,
            age_of_records: Duration::from_secs(if one_in(rng, 10) { 7 * 86_400 } else { 0 }),
            first_epoch: if one_in(rng, 6) { i16::MAX - rng.i16(1..=3) } else { 0 },
            first_sequence: if release == Release::Kafka4 && one_in(rng, 6) { i32::MAX - rng.i32(0..20) } else { 0 },
            service: Service::default(),
        }
    }

    pub fn random_with_transactions(rng: &mut fastrand::Rng) -> Self {
        // Only the coordinator gives out epochs, and each starts at sequence 0.
        let mut plan = Self { first_epoch: 0, first_sequence: 0, ..Self::random(rng) };
        plan.producer.settings.retries = plan.producer.settings.retries.max(1);
        if plan.severity > Severity::Benign {
            plan.producer = plan.producer.transaction_timeout(ms(pick(rng, &[500, 3000, 60_000])));
        }
        let v2 = plan.can_have_transactions_v2() && !one_in(rng, 5);
        plan.service.token_odds = pick(rng, &[0, 1, 3]);
        plan.with_transactions(v2)
    }

    pub fn with_transactions(self, transactions_v2: bool) -> Self {
        let producer = self.producer.acks(Acks::All).idempotence(true).transactional_id(TRANSACTIONAL_ID);
        Self { producer, cluster: Settings { transactions_v2, ..self.cluster }, ..self }
    }

    pub fn is_transactional(&self) -> bool {
        self.producer.settings.transactional_id.is_some()
    }

    pub fn can_have_transactions_v2(&self) -> bool {
        let is_too_old = |&(api, version): &(Api, i16)| api == Api::Produce && version < 12;
        self.cluster.release == Release::Kafka4 && !self.version_caps.iter().any(is_too_old)
    }

    /// Whether its topic may refuse the record, even without faults.
    pub fn may_refuse(&self, spec: RecordSpec) -> bool {
        spec.topic == ORDERS
            && (self.is_compacted && !spec.has_key || self.is_small && spec.bytes > SMALL_TOPIC_BYTES / 2)
    }
}

fn random_producer(severity: Severity, rng: &mut fastrand::Rng) -> Builder {
    use Compression::{Gzip, Lz4, Snappy};
    let zstd = if cfg!(feature = "zstd") { Compression::ZstdLevel(1) } else { Lz4 };
    let (plain, shards) = (Compression::None, pick(rng, &[1, 1, 2, 3]));
    let mut builder = Producer::builder(pick(rng, &[BOOTSTRAP, "192.0.2.0,kafka", "gone,kafka"]))
        .shards(shards)
        .buffer_memory(shards * pick(rng, &[16 << 10, 40 << 10, 256 << 10]))
        .max_backlog(pick(rng, &[0, 0, 0, 1, 5000]))
        .connections_per_broker(pick(rng, &[1, 1, 2]))
        .batch_size(pick(rng, &[0, 300, 3000, 256 << 10]))
        .linger(ms(pick(rng, &[0, 0, 1, 5, 30])))
        .compression(pick(rng, &[plain, plain, plain, plain, Lz4, Compression::Lz4Flex, Snappy, Gzip, zstd]))
        .keyless(pick(rng, &[Keyless::Adaptive, Keyless::Sticky, Keyless::RoundRobin]))
        .max_in_flight(pick(rng, &[1, 2, 5, 5, 5]))
        .request_timeout(ms(pick(rng, &[300, 1000])));
    builder = match rng.u8(..10) {
        0 => builder.acks(Acks::None),
        1 => builder.acks(Acks::Leader),
        2 => builder.idempotence(false),
        _ => builder,
    };
    let settings = &mut builder.settings;
    settings.max_request_size = one_in(rng, 4).then_some(6000);
    settings.client.retry_backoff = Backoff { first: ms(pick(rng, &[2, 20, 100])), max: ms(400) };
    settings.client.connection.reconnect_backoff = Backoff { first: ms(pick(rng, &[2, 50])), max: ms(400) };
    settings.client.connection.setup_timeout = ms(500);
    settings.client.connection.max_idle = ms(pick(rng, &[200, 540_000, 540_000]));
    settings.client.metadata_max_age = ms(pick(rng, &[1500, 300_000]));
    if severity > Severity::Benign {
        settings.delivery_timeout = ms(pick(rng, &[60, 250, 800, 3000]));
        settings.max_block = ms(pick(rng, &[0, 100, 2000]));
        settings.retries = pick(rng, &[0, 2, u32::MAX, u32::MAX, u32::MAX, u32::MAX]);
    }
    builder
}
