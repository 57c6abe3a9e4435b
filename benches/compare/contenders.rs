//! Who is measured: kafring and its variants, the other clients (peers), and the floors, which do only the part of the
//! work that no client can avoid.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Every row of kafring has this setting, unless its own replaces it.
pub const POOL_FOLLOWS_USE: &str = "buffer.memory.resident=false";
/// And this one, in a workload that [limits the backlog](crate::workloads::Workload::limits_backlog).
pub const BACKLOG_LIMIT: &str = "max.backlog.bytes=2097152";
/// One batch: the least memory, for more wake-ups.
pub const SMALL_BACKLOG_LIMIT: &str = "max.backlog.bytes=262144";

/// What a latency budget is measured against.
pub const FIXED_LINGERS: &[Contender] = {
    use Contender::*;
    &[NoLinger, Linger500us, Linger1000us, Linger1250us, Linger1500us, Linger1750us]
};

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
    /// kafring on the shard's own thread: a Writer in a task on its executor, or else a polled shard
    OnShard,
    /// kafring with the library's defaults for buffer.memory.resident and max.backlog.bytes
    DefaultPool,
    /// kafring with a max.backlog.bytes of one batch
    SmallBacklog,
    /// kafring with zero.copy.send=false
    Copying,
    /// kafring with idle.policy=spin_then_park
    Spinning,
    /// kafring with idle.policy=busy_poll
    Polling,
    /// kafring with connections.per.broker=4
    FourConnections,
    /// kafring without the workload's tokens
    NoTokens,
    /// kafring_topic_try_send for each record, through the shared library
    FromC,
    /// The same through the static library
    FromCStatic,
    /// kafring with linger.ms=0, in place of the workload's budget
    NoLinger,
    /// The same with linger.ms=0.5
    Linger500us,
    /// The same with linger.ms=1
    Linger1000us,
    /// The same with linger.ms=1.25
    Linger1250us,
    /// The same with linger.ms=1.5
    Linger1500us,
    /// The same with linger.ms=1.75
    Linger1750us,
    /// kafring with high priority and reserved memory for the timed topic
    Priority,
    /// The same with linger.ms=0 for that topic
    PriorityNoLinger,
    /// kafring with a spool for overflow
    Overflow,
    /// kafring with spool.mode=durable
    Durable,
    /// kafring sending what is in a spool of ten times its memory, which is in the page cache
    Draining,
    /// The same with a spool that is only on the disk
    DrainingUncached,
    Librdkafka,
    Java,
    FranzGo,
    Barnabas,
    /// The command, which only loads files
    Kcat,
    /// No client: a loop that encodes, checksums and sends the records
    Floor,
    /// The same with a batch for each partition, which a record's key picks
    PartitionedFloor,
    /// No client: a loop that writes ready-made requests to a socket
    Bare,
    /// No client: a call that only copies the value into a reused buffer
    BareCopy,
    /// No client: a loop that receives and checksums a Fetch reply
    BareReceive,
    /// No client: a loop that writes ready-made batches to files, and syncs them
    BareDisk,
    /// No client: a loop that reads ready-made batches from the disk
    BareDiskRead,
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
            Self::DefaultPool => "kafring, default pool",
            Self::SmallBacklog => "kafring, small backlog",
            Self::Copying => "kafring, copying",
            Self::Spinning => "kafring, spinning",
            Self::Polling => "kafring, polling",
            Self::FourConnections => "kafring, 4 conns",
            Self::NoTokens => "kafring, no tokens",
            Self::FromC => "kafring, from C",
            Self::FromCStatic => "kafring, from C, static",
            Self::NoLinger => "linger 0",
            Self::Linger500us => "linger 0.5 ms",
            Self::Linger1000us => "linger 1 ms",
            Self::Linger1250us => "linger 1.25 ms",
            Self::Linger1500us => "linger 1.5 ms",
            Self::Linger1750us => "linger 1.75 ms",
            Self::Priority => "priority, linger 5 ms",
            Self::PriorityNoLinger => "priority, linger 0",
            Self::Overflow => "kafring, overflow",
            Self::Durable => "kafring, durable",
            Self::Draining => "kafring, draining, cached",
            Self::DrainingUncached => "kafring, draining, uncached",
            Self::Librdkafka => "librdkafka",
            Self::Java => "Java client",
            Self::FranzGo => "franz-go",
            Self::Barnabas => "barnabas-glommio",
            Self::Kcat => "kcat",
            Self::Floor => "floor",
            Self::PartitionedFloor => "floor, partitioned",
            Self::Bare => "bare send loop",
            Self::BareCopy => "bare copy",
            Self::BareReceive => "bare receive loop",
            Self::BareDisk => "bare disk writes",
            Self::BareDiskRead => "bare disk reads",
            Self::Codec => "the codec alone",
            Self::SerdeJson => "serde_json alone",
        }
    }

    pub fn is_floor(self) -> bool {
        matches!(self, Self::Floor | Self::PartitionedFloor | Self::Bare | Self::BareReceive) || !self.sends()
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::Librdkafka | Self::Java | Self::FranzGo | Self::Barnabas | Self::Kcat)
    }

    /// Whether its records reach the broker.
    pub fn sends(self) -> bool {
        !matches!(self, Self::BareCopy | Self::BareDisk | Self::BareDiskRead | Self::Codec | Self::SerdeJson)
    }

    /// The setting that makes this a variant of kafring, if one does.
    pub fn setting(self) -> Option<&'static str> {
        match self {
            Self::SmallBacklog => Some(SMALL_BACKLOG_LIMIT),
            Self::Copying => Some("zero.copy.send=false"),
            Self::Spinning => Some("idle.policy=spin_then_park"),
            Self::Polling => Some("idle.policy=busy_poll"),
            Self::FourConnections => Some("connections.per.broker=4"),
            _ => None,
        }
    }

    /// How a row of kafring sends, as its driver's argument.
    pub fn call(self) -> &'static str {
        match self {
            Self::Writer => "call=writer",
            Self::TopicBatch => "call=topic-batch",
            Self::WriterBatch => "call=writer-batch",
            _ => "call=topic",
        }
    }

    /// Its linger, if it is one of [`FIXED_LINGERS`].
    pub fn linger(self) -> Option<Duration> {
        Some(Duration::from_micros(match self {
            Self::NoLinger => 0,
            Self::Linger500us => 500,
            Self::Linger1000us => 1000,
            Self::Linger1250us => 1250,
            Self::Linger1500us => 1500,
            Self::Linger1750us => 1750,
            _ => return None,
        }))
    }

    /// Long enough for buffers to be touched, and for the JVM to have compiled its hot paths.
    pub fn warm_up_seconds(self) -> f64 {
        if self == Self::Java { 6.0 } else { 0.5 }
    }
}
