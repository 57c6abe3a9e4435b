//! A single visit to every broker, as a state machine: first the bootstrap servers, then the brokers that they name.

use std::time::Duration;

use kafka_protocol::messages::{ApiKey, MetadataRequest};

use super::ADDRESSES_MAX;
use super::visit::{Visit, sleep_until};
use crate::client::{ConnectionError, Connector};
use crate::protocol::produce::PRODUCE_VERSIONS;
use crate::protocol::{Address, printable};
use crate::runtime::{Event, Instant, Io, Machine, Sleep, SocketId, earliest};

/// What [`Builder::probe`](crate::Builder::probe) found at one address.
#[derive(Debug)]
#[non_exhaustive]
pub struct BrokerProbe {
    /// The host and port.
    pub address: String,
    /// The broker that the cluster advertises at this address. `None` for an entry of `bootstrap.servers`.
    pub node_id: Option<i32>,
    /// The broker's answer, or the step that failed.
    pub outcome: Result<BrokerInfo, ConnectionError>,
}

/// A broker that kafring can produce to: its name resolved, and TLS, SASL and a request for metadata succeeded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BrokerInfo {
    /// The id of its cluster.
    pub cluster_id: Option<String>,
    /// The newest version of the Produce request that both sides speak.
    pub produce_version: i16,
    /// How long it took to answer the request for metadata.
    pub round_trip: Duration,
}

pub(crate) struct Probe {
    connector: Connector,
    rng: fastrand::Rng,
    /// Each with the broker that is advertised there.
    visits: Vec<(Visit<BrokerInfo>, Option<i32>)>,
}

impl Probe {
    pub fn new(bootstrap: Vec<Address>, connector: Connector) -> Self {
        let mut probe = Self { connector, rng: fastrand::Rng::new(), visits: Vec::new() };
        bootstrap.into_iter().for_each(|address| probe.add(address, None));
        probe
    }

    pub fn into_results(mut self) -> Vec<BrokerProbe> {
        self.visits.sort_by_key(|(_, node_id)| *node_id);
        let result = |(Visit { connection, outcome, .. }, node_id)| {
            Some(BrokerProbe { address: connection.address().to_string(), node_id, outcome: outcome? })
        };
        self.visits.into_iter().filter_map(result).collect()
    }

    fn add(&mut self, address: Address, node_id: Option<i32>) {
        let is_known = |(visit, id): &(Visit<_>, _)| *id == node_id && *visit.connection.address() == address;
        if self.visits.len() < ADDRESSES_MAX && !self.visits.iter().any(is_known) {
            let connection = self.connector.connection(self.visits.len(), address, &mut self.rng);
            self.visits.push((Visit::new(connection), node_id));
        }
    }
}

impl Machine for Probe {
    fn handle(&mut self, socket: SocketId, event: Event<'_>, now: Instant, io: &mut Io) {
        let (visit, node_id) = &mut self.visits[socket.connection];
        let mut named = Vec::new();
        visit.handle((socket, event), now, io, |visit, reply| {
            let metadata = reply.decode::<MetadataRequest>()?;
            let info = BrokerInfo {
                cluster_id: metadata.cluster_id.map(|id| printable(id.as_bytes())),
                produce_version: visit.connection.versions().pick(ApiKey::Produce as i16, PRODUCE_VERSIONS)?,
                round_trip: now - visit.asked_at.unwrap_or(now),
            };
            let brokers = metadata.brokers.iter().filter(|_| node_id.is_none());
            named.extend(brokers.filter_map(|it| Some((Address::advertised(&it.host, it.port)?, it.node_id.0))));
            Ok(Some(info))
        });
        named.into_iter().for_each(|(address, node_id)| self.add(address, Some(node_id)));
    }

    fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Sleep> {
        let no_topics = MetadataRequest::default().with_topics(Some(Vec::new()));
        let visits = self.visits.iter_mut();
        let until = earliest(visits.map(|(visit, _)| visit.advance(now, io, |it, io| it.request(&no_topics, now, io))));
        self.visits.iter().any(|(visit, _)| visit.outcome.is_none()).then_some(sleep_until(until))
    }
}
