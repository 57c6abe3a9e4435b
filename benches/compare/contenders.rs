//! Who is measured: kafring and its variants, the other clients (peers), and the floors, which do only the part of the
//! work that no client can avoid.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    Kafring,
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
    /// No client: a loop that writes ready-made requests to a socket
    Bare,
    /// No client: kafring's compression library on ready-made batches
    Codec,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kafring => "kafring",
            Self::Spinning => "kafring, spinning",
            Self::Polling => "kafring, polling",
            Self::FourConnections => "kafring, 4 conns",
            Self::Librdkafka => "librdkafka",
            Self::Java => "Java client",
            Self::FranzGo => "franz-go",
            Self::Barnabas => "barnabas-glommio",
            Self::Bare => "bare send loop",
            Self::Codec => "the codec alone",
        }
    }

    pub fn is_floor(self) -> bool {
        matches!(self, Self::Bare | Self::Codec)
    }

    pub fn is_peer(self) -> bool {
        self != Self::Kafring && self.setting().is_none() && !self.is_floor()
    }

    /// What makes this a variant of kafring, if it is one.
    pub fn setting(self) -> Option<&'static str> {
        match self {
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
