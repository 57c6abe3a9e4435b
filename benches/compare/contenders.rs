//! Who is measured: kafring and its variants, the other clients (peers), and the floors, which do only the part of the
//! work that no client can avoid.

use serde::{Deserialize, Serialize};

/// Every row of kafring has this setting, unless its own replaces it.
pub const POOL_FOLLOWS_USE: &str = "buffer.memory.resident=false";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// Topic::try_send for each record
    Kafring,
    /// kafring with a Writer for each sending thread
    Writer,
    /// kafring with Topic::try_send_all
    TopicBatch,
    /// kafring with Writer::try_send_all
    WriterBatch,
    /// kafring with a Writer in a task on the shard's executor
    OnShard,
    /// kafring with buffer.memory.resident=true
    Resident,
    /// kafring with idle.policy=spin_then_park
    Spinning,
    /// kafring with idle.policy=busy_poll
    Polling,
    /// kafring with connections.per.broker=4
    FourConnections,
    Librdkafka,
    Java,
    FranzGo,
    Barnabas,
    /// No client: a loop that encodes, checksums and sends the records
    Floor,
    /// No client: a loop that writes ready-made requests to a socket
    Bare,
    /// No client: lz4_flex or zstd on ready-made batches
    Codec,
    /// No client: serde_json::to_writer into a reused buffer
    SerdeJson,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kafring => "kafring",
            Self::Writer => "kafring, Writer",
            Self::TopicBatch => "kafring, Topic batch",
            Self::WriterBatch => "kafring, Writer batch",
            Self::OnShard => "kafring, on the shard",
            Self::Resident => "kafring, resident pool",
            Self::Spinning => "kafring, spinning",
            Self::Polling => "kafring, polling",
            Self::FourConnections => "kafring, 4 conns",
            Self::Librdkafka => "librdkafka",
            Self::Java => "Java client",
            Self::FranzGo => "franz-go",
            Self::Barnabas => "barnabas-glommio",
            Self::Floor => "floor",
            Self::Bare => "bare send loop",
            Self::Codec => "the codec alone",
            Self::SerdeJson => "serde_json alone",
        }
    }

    pub fn is_floor(self) -> bool {
        matches!(self, Self::Floor | Self::Bare | Self::Codec | Self::SerdeJson)
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::Librdkafka | Self::Java | Self::FranzGo | Self::Barnabas)
    }

    /// Whether its records reach the broker.
    pub fn sends(self) -> bool {
        !matches!(self, Self::Codec | Self::SerdeJson)
    }

    /// The setting that makes this a variant of kafring, if one does.
    pub fn setting(self) -> Option<&'static str> {
        match self {
            Self::Resident => Some("buffer.memory.resident=true"),
            Self::Spinning => Some("idle.policy=spin_then_park"),
            Self::Polling => Some("idle.policy=busy_poll"),
            Self::FourConnections => Some("connections.per.broker=4"),
            _ => None,
        }
    }

    /// Long enough for buffers to be touched, and for the JVM to have compiled its hot paths.
    pub fn warm_up_seconds(self) -> f64 {
        if self == Self::Java { 6.0 } else { 0.5 }
    }
}
