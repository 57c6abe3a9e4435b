//! What a workload of the comparison is made of. Each gives one table.

mod table;

use clap::ValueEnum;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use table::WORKLOADS;

use crate::contenders::Contender;
use crate::driver::{Feature, Pace};
use crate::payloads::Content;
use crate::results::Metric;

/// Where a workload's records go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The embedded broker, discarding what is sent to it. This shows the client's own cost.
    Discard,
    /// One Apache Kafka broker. This shows what a user gets.
    Kafka,
    /// The same over TLS 1.3 with AES-128-GCM. Only kafring and librdkafka take part.
    KafkaTls,
    /// The discarding broker behind a relay that delays each way by 30 ms.
    LongLink,
    /// Three brokers, each with a replica of every partition.
    KafkaCluster,
}

/// A topic that another thread floods, through the producer that is measured.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub content: Content,
    pub value_bytes: usize,
    pub partitions: u32,
    pub has_zstd: bool,
}

#[derive(Debug)]
pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub destination: Destination,
    pub content: Content,
    pub value_bytes: usize,
    /// Whether each value is a struct, which the send serializes.
    pub serializes: bool,
    pub keyed: bool,
    pub partitions: u32,
    pub threads: u32,
    pub codec: &'static str,
    pub linger_ms: u32,
    /// How often a transaction commits, if there are any. Only kafring and the Java client take part then.
    pub commit_ms: Option<u32>,
    /// The batch size and the buffer's size in bytes, or `None` for each client's defaults.
    pub memory: Option<(usize, usize)>,
    /// If not, each client may have 100 requests in flight, of one partition too.
    pub is_idempotent: bool,
    pub pace: Pace,
    /// Records a second, if the pace is steady.
    pub rate: u32,
    pub neighbour: Option<Neighbour>,
    pub feature: Option<Feature>,
    /// Whether `kafring produce` and kcat send a file of the values, in place of drivers.
    pub loads_file: bool,
    /// How many of the partitions hold records to be read, if the pace is that.
    pub stored_partitions: Option<u32>,
    /// Whether other clients take part.
    pub has_peers: bool,
    /// What is measured beside the clients, to show the least that the work can cost.
    pub floors: &'static [Contender],
    /// The other calls and settings of kafring that are measured too.
    pub variants: &'static [Contender],
}

impl Workload {
    /// Who takes part in it.
    pub fn contenders(&self) -> impl Iterator<Item = Contender> {
        Contender::value_variants().iter().copied().filter(|&contender| match contender {
            Contender::Kafring => true,
            Contender::Kcat => self.loads_file,
            _ if contender.is_floor() => self.floors.contains(&contender),
            _ if !contender.is_peer() => self.variants.contains(&contender),
            _ if !self.has_peers => false,
            Contender::Barnabas if !self.is_idempotent || matches!(self.pace, Pace::Read | Pace::TimeToRead) => false,
            _ if self.feature == Some(Feature::Tokens) => contender == Contender::Librdkafka,
            _ if self.variants.contains(&Contender::Durable) => contender == Contender::Librdkafka,
            _ if self.destination == Destination::KafkaTls => contender == Contender::Librdkafka,
            _ => self.commit_ms.is_none() || contender == Contender::Java,
        })
    }

    /// Whether kafring limits its backlog, as librdkafka and franz-go do their queues. A long link needs a long queue,
    /// and a spool is there to take one.
    pub fn limits_backlog(&self) -> bool {
        self.pace == Pace::Flood
            && self.destination != Destination::LongLink
            && !self.variants.contains(&Contender::Durable)
    }

    /// Whether a producer floods beside its peers, and does nothing else. kafring then has a program of its own.
    pub fn is_plain_flood(&self) -> bool {
        self.limits_backlog() && self.has_peers && self.feature.is_none()
    }

    /// The columns of its table. The chart shows the first.
    pub fn metrics(&self) -> &'static [Metric] {
        match (self.pace, self.destination) {
            _ if self.loads_file => &[Metric::Cpu, Metric::Rate],
            (Pace::Flood, Destination::Discard) => &[Metric::Cpu, Metric::Rate, Metric::Wire, Metric::Memory],
            (Pace::Flood, Destination::LongLink) => &[Metric::Rate, Metric::Cpu],
            (Pace::Flood, _) => &[Metric::Cpu, Metric::Rate, Metric::Memory],
            (Pace::TimeCalls, _) if self.commit_ms.is_some() => &[Metric::P50, Metric::P99],
            (Pace::TimeCalls, _) => &[Metric::P99, Metric::P999, Metric::P50],
            (Pace::TimeToAck, _) if self.feature == Some(Feature::Orders) => {
                &[Metric::P99, Metric::P50, Metric::Refused]
            }
            // The pause at the end of each lap says nothing of a client, so there is no rate.
            (Pace::Read, _) => &[Metric::Cpu, Metric::Memory],
            (Pace::TimeToAck | Pace::TimeToRead, _) => &[Metric::P99, Metric::P50, Metric::Load],
            (Pace::Idle, _) => &[Metric::Load],
        }
    }
}

/// A results file holds only the name.
impl Serialize for Workload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for &'static Workload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        WORKLOADS.iter().find(|it| it.name == name).ok_or_else(|| D::Error::custom(format!("no workload is {name}")))
    }
}

/// The workloads, for `--help`.
pub fn list() -> String {
    let lines: String =
        WORKLOADS.iter().map(|workload| format!("\n  {:19} {}", workload.name, workload.title)).collect();
    format!("Workloads:{lines}")
}
