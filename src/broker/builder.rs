//! Choosing what kind of cluster to start.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use super::Broker;
use super::model::{Release, Settings, limits, millis};
use super::server::Server;

/// The settings of a [`Broker`] that is yet to start.
#[derive(Debug, Clone)]
#[must_use]
pub struct BrokerBuilder {
    address: SocketAddr,
    nodes: u32,
    check_crc: Option<bool>,
    settings: Settings,
}

impl BrokerBuilder {
    pub(super) fn new() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 0).into(), nodes: 1, check_crc: None, settings: Settings::default() }
    }

    /// The port of node 0; node *n* listens on `port + n`. The default, 0, gives each node a free port.
    pub fn port(mut self, port: u16) -> Self {
        self.address.set_port(port);
        self
    }

    /// Listens on `[::1]` instead of `127.0.0.1`.
    pub fn ipv6(mut self, on: bool) -> Self {
        self.address.set_ip(if on { IpAddr::V6(Ipv6Addr::LOCALHOST) } else { IpAddr::V4(Ipv4Addr::LOCALHOST) });
        self
    }

    /// How many nodes the cluster has (default 1). Their ids count from 0.
    pub fn nodes(mut self, nodes: u32) -> Self {
        self.nodes = nodes;
        self
    }

    /// How many partitions an automatically created topic gets (default 1).
    pub fn default_partitions(mut self, partitions: u32) -> Self {
        self.settings.default_partitions = partitions;
        self
    }

    /// Whether a client that asks for an unknown topic creates it (default true).
    pub fn auto_create_topics(mut self, on: bool) -> Self {
        self.settings.auto_create_topics = on;
        self
    }

    /// Acknowledges batches without opening or storing them, for benchmarks (default false). Offsets are still
    /// assigned, sequences checked and [`Broker::counts`] kept.
    pub fn discard(mut self, on: bool) -> Self {
        self.settings.checks.discard = on;
        self
    }

    /// Whether each batch's CRC is checked. By default it is, unless batches are [discarded](Self::discard).
    pub fn check_crc(mut self, on: bool) -> Self {
        self.check_crc = Some(on);
        self
    }

    /// The largest batch, as compressed, for topics that set no limit of their own (default 1,048,588, as in Kafka).
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_message_bytes = bytes;
        self
    }

    /// How much memory the batches of all topics may take before the oldest go (default 256 MiB).
    pub fn retention_bytes(mut self, bytes: usize) -> Self {
        self.settings.retention_bytes = bytes;
        self
    }

    /// Which Kafka release to imitate (default [`Release::Kafka4`]).
    pub fn release(mut self, release: Release) -> Self {
        self.settings.release = release;
        self
    }

    /// Whether the cluster has finalized KIP-890's transactions, `transaction.version` 2 (default true). Classic
    /// transactions work either way.
    pub fn transactions_v2(mut self, on: bool) -> Self {
        self.settings.transactions_v2 = on;
        self
    }

    /// Adds the quirks of Azure Event Hubs (default false): it hangs up on a request of more than 1,046,528 bytes and
    /// on ApiVersions v4, answers `acks=0`, takes no codec but gzip, and offers Produce v13 but no topic ids.
    pub fn event_hubs(mut self, on: bool) -> Self {
        self.settings.is_event_hubs = on;
        self
    }

    /// The heartbeat interval and the session timeout of groups under KIP-848 (default 100 ms and 45 s).
    pub fn consumer_group_timing(mut self, heartbeat: Duration, session: Duration) -> Self {
        (self.settings.consumer_heartbeat, self.settings.consumer_session) = (millis(heartbeat), millis(session));
        self
    }

    /// Opens the ports and starts serving.
    ///
    /// # Errors
    /// If a port is taken, or the number of nodes or partitions is zero or above its limit.
    pub fn start(mut self) -> io::Result<Broker> {
        limits::check("nodes", self.nodes, limits::NODES)?;
        limits::check("partitions", self.settings.default_partitions, limits::PARTITIONS)?;
        self.settings.checks.crc = self.check_crc.unwrap_or(!self.settings.checks.discard);
        Ok(Broker { server: Server::start(self.address, self.nodes, self.settings)? })
    }
}
